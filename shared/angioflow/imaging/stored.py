"""Volumes as a stage's inputs and outputs."""

from angioflow.imaging.files import read_volume
from angioflow.imaging.held import held, hold
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.records.base import Artifact
from angioflow.stage.runner import Attempt


def stored_volume(attempt: Attempt, artifact: Artifact) -> Volume:
    return read_volume(attempt.fetch(artifact))


def shared_volume(attempt: Attempt, artifact: Artifact) -> Volume:
    """Like `stored_volume`, but from memory if an earlier stage holds it. Do not change it."""
    return held(artifact.sha256) or stored_volume(attempt, artifact)


def share_volume(artifact: Artifact, volume: Volume) -> None:
    """Offer later stages the volume that reading `artifact` gives."""
    hold(artifact.sha256, volume, volume.voxels.nbytes)


def keep_volume(attempt: Attempt, stem: str, volume: Volume) -> Artifact:
    write_nifti(attempt.path(f"{stem}.nii.gz"), volume)
    return attempt.keep(f"{stem}.nii.gz")
