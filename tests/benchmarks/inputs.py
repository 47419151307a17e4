"""A small and a large input for every command, made once. No setting was chosen on either."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from tests import dicom
from tests.benchmarks.common import ANGIOFLOW, CACHE, hybrid_study, measured

SMALL_SEED = 9100
# Enough for labels that look like vessels, which `segment` goes on to trace.
MODEL_STEPS = 400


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
    model: Path
    """`compact`, trained briefly on the cohort."""


def inputs_of(size):
    folder = CACHE / f"inputs_{size}"
    small = folder / "cohort", folder / f"cohort/studies/phantom_{SMALL_SEED}"
    cohort, study = small if size == "small" else [hybrid_study("default") / "frames"] * 2
    volumes = [folder / f"{name}.nii.gz" for name in ("scan", "angiogram", "labels", "truth")]
    inputs = Inputs(cohort, study, folder / "dicom", *volumes, folder / "model")
    if not (inputs.model / "plans.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (_write_phantoms if size == "small" else _write_hybrid_truth)(inputs)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            _derive(inputs, Path(scratch))
    return inputs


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
    def angioflow(*words):
        command = [ANGIOFLOW, *words, "-o", scratch / "workspace"]
        return measured(command, ANGIOFLOW_HOME=str(scratch / "home")).output.splitlines()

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
    (trained,) = map(json.loads, angioflow("train", "--steps", MODEL_STEPS, "--json"))
    angioflow("models", "export", trained["model"], inputs.model)
