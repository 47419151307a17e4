"""Fill numba's cache by taking phantoms through every stage that has kernels."""

import tempfile
from pathlib import Path

import numpy as np

from angioflow.black_blood.connected import connected_labels
from angioflow.black_blood.geometry import Region
from angioflow.black_blood.lines import whitened_darkness
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.local import lsa
from angioflow.local.annotate import annotate
from angioflow.local.dataset import build_dataset
from angioflow.local.evaluate import evaluate
from angioflow.local.executor import Failure
from angioflow.local.phantom import phantom
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject
from angioflow.phantom.settings import PhantomSettings
from angioflow.pipelines.settings import Settings, changed
from angioflow.records.lsa import WHITE


def require_none(failures: list[Failure]) -> None:
    if failures:
        raise failures[0].error


def dynamic_ct(folder: Path) -> None:
    workspace = folder / "workspace"
    # Padded, as real scans are, which takes a kernel of its own.
    (study,) = phantom(folder / "phantom", PhantomSettings(seed=23, cone=True, padding_hu=-1024))
    annotated, failures = annotate([study.manifest], workspace)
    require_none(failures)
    build_dataset(workspace)
    labels = Path(annotated[0].labels)
    evaluate(labels, labels, workspace)


def black_blood(folder: Path) -> None:
    """The flux alone needs no torch."""
    workspace, images = folder / "workspace", folder / "images"
    images.mkdir()
    for seed in range(3):
        subject = simulate_subject(BlackBloodSettings(), seed)
        write_nifti(images / f"sub-{seed}.nii", subject.scan)
        write_nifti(images / f"sub-{seed}_seg.nii", subject.labels)
    settings = changed(Settings(), {"lsa.methods": ["oof"]})
    require_none(lsa.run([images], images, workspace, settings)[1])
    require_none(lsa.segment([images / "sub-0.nii"], workspace, model="oof").failures)
    # The true labels stand in for a network's output.
    scan, log_odds = subject.scan, np.where(subject.labels.voxels, 5, -9).astype(np.float32)
    scan = Volume(scan.voxels * (WHITE / np.percentile(scan.voxels, 75)), scan.grid)
    parent = ParentArtery(scan, Region(subject.region))
    connected_labels(Volume(log_odds, scan.grid), whitened_darkness(scan), 0.06, parent)


for pipeline in (dynamic_ct, black_blood):
    with tempfile.TemporaryDirectory() as temporary:
        pipeline(Path(temporary))
