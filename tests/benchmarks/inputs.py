"""A small and a large input for every command, made once. No setting was chosen on either."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from tests import dicom
from tests.benchmarks.common import ANGIOFLOW, CACHE, full_size_study, measured

SMALL_SEED = 9100
MANY_SCANS = 20
LSA_MODEL_STEPS = 200
_LSA = CACHE / "inputs_lsa"


@dataclass(frozen=True)
class Inputs:
    cohort: Path
    """Small: two phantoms, one of them held out. Large: one hybrid study."""
    study: Path
    """The cohort's first."""
    dicom: Path
    """That study's first, arterial and venous frame."""
    scan: Path
    """Its arterial frame."""
    angiogram: Path
    """Its arteries, without bone and with noise."""
    labels: Path
    truth: Path
    scans: Path
    """A folder of MANY_SCANS copies of `scan`, each with one voxel changed. See `make_scans`."""
    lsa_images: Path = _LSA / "cohort/images"
    """Two black-blood phantoms, at either size. `make_black_blood` writes this and the rest."""
    lsa_labels: Path = _LSA / "cohort/labels"
    lsa_scan: Path = _LSA / f"cohort/images/sub-{SMALL_SEED}.nii.gz"
    lsa_model: Path = _LSA / "model"
    """`connected`, trained briefly on one of them."""


def inputs_of(size):
    folder = CACHE / f"inputs_{size}"
    small = folder / "cohort", folder / f"cohort/studies/phantom_{SMALL_SEED}"
    cohort, study = small if size == "small" else [full_size_study() / "frames"] * 2
    volumes = [folder / f"{name}.nii.gz" for name in ("scan", "angiogram", "labels", "truth")]
    inputs = Inputs(cohort, study, folder / "dicom", *volumes, folder / "scans")
    if not (folder / ".complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (_write_phantoms if size == "small" else _write_hybrid_truth)(inputs)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            _derive(inputs, Path(scratch))
        (folder / ".complete").touch()
    return inputs


def make_scans(inputs):
    if len(list(inputs.scans.glob("*"))) < MANY_SCANS:
        inputs.scans.mkdir(exist_ok=True)
        scan = read_volume(inputs.scan)
        for number in range(MANY_SCANS):
            scan.voxels[tuple(np.floor_divide(scan.grid.shape, 2))] = number
            write_nifti(inputs.scans / f"scan{number:02}.nii.gz", scan)


def make_black_blood(inputs):
    if (inputs.lsa_model / "plans.json").exists():
        return
    shutil.rmtree(_LSA, ignore_errors=True)
    _LSA.mkdir(parents=True)
    options = ["--seed", SMALL_SEED, "--subjects", 2]
    measured([ANGIOFLOW, "lsa", "phantom", "-o", inputs.lsa_images.parent, *options])
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        angioflow = partial(_angioflow, Path(scratch))
        options = ["--methods", "connected", "--steps", LSA_MODEL_STEPS, "--json"]
        (line,) = angioflow("lsa", "run", inputs.lsa_images, inputs.lsa_labels, *options)
        angioflow("models", "export", json.loads(line)["model"], inputs.lsa_model)


def _angioflow(scratch, *words):
    command = [ANGIOFLOW, *words, "-o", scratch / "workspace"]
    return measured(command, ANGIOFLOW_HOME=str(scratch / "home")).output.splitlines()


def _write_phantoms(inputs):
    options = ["--seed", SMALL_SEED, "--studies", 2, "--held-out", 1]
    measured([ANGIOFLOW, "phantom", "-o", inputs.cohort, *options])
    shutil.copy(inputs.cohort / f"labels/{inputs.study.name}.nii.gz", inputs.truth)
    shutil.rmtree(inputs.cohort / "truth")
    (inputs.cohort / f"labels/{inputs.study.name}.nii.gz").unlink()


def _write_hybrid_truth(inputs):
    folder = inputs.study.with_name("truth")
    artery, vein = (read_volume(folder / f"{name}.nii.gz") for name in ("artery", "vein"))
    labels = np.where(artery.voxels > 0, np.uint8(1), np.uint8(2) * (vein.voxels > 0))
    write_nifti(inputs.truth, Volume(labels, artery.grid))


def _derive(inputs, scratch):
    angioflow = partial(_angioflow, scratch)
    results = map(json.loads, angioflow("annotate", inputs.cohort, "--json"))
    (result,) = (each for each in results if inputs.study.name in each["source"])
    frames, arterial = sorted(inputs.study.glob("*.nii.gz")), result["reference_frame"]
    shutil.copy(frames[arterial], inputs.scan)
    shutil.copy(result["labels"], inputs.labels)
    arteries = read_volume(Path(result["artery_volume"]))
    noise = 15 * np.random.default_rng(0).standard_normal(arteries.grid.shape, np.float32)
    write_nifti(inputs.angiogram, Volume(arteries.voxels + noise.astype(np.int16), arteries.grid))
    for series, frame in enumerate((0, arterial, arterial + len(frames) // 5 + 1), start=1):
        time = dicom.clock(8 * series)
        slices = dicom.placed(read_volume(frames[frame]), series=series, AcquisitionTime=time)
        dicom.write(inputs.dicom / f"series{series}", slices)
