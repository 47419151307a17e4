"""Volumes as a stage's inputs and outputs."""

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.records.base import Artifact
from angioflow.stage.runner import Attempt


def stored_volume(attempt: Attempt, artifact: Artifact) -> Volume:
    return read_volume(attempt.fetch(artifact))


def keep_volume(attempt: Attempt, stem: str, volume: Volume) -> Artifact:
    write_nifti(attempt.path(f"{stem}.nii.gz"), volume)
    return attempt.keep(f"{stem}.nii.gz")
