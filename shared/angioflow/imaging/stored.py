"""Volumes as a stage's inputs and outputs."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from angioflow.imaging.files import read_volume
from angioflow.imaging.held import has_room, held, hold
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.records.base import Artifact
from angioflow.stage.runner import Attempt


def stored_volume(attempt: Attempt, artifact: Artifact) -> Volume:
    return read_volume(attempt.fetch(artifact))


def shared_volume(attempt: Attempt, artifact: Artifact) -> Volume:
    """Like `stored_volume`, but from memory if an earlier stage holds it. Do not change it."""
    reading: Future[Volume] | None = held(f"reading {artifact.sha256}")
    if reading:
        return reading.result()
    return held(artifact.sha256) or stored_volume(attempt, artifact)


@contextmanager
def reading_ahead(attempt: Attempt, artifacts: Iterable[Artifact]) -> Iterator[None]:
    """Read these on another core meanwhile, for a later stage's `shared_volume`."""
    with ThreadPoolExecutor(1) as pool:
        for artifact in artifacts:
            # A CT shrinks to about half.
            if has_room(size_bytes := 2 * artifact.size_bytes):
                reading = pool.submit(stored_volume, attempt, artifact)
                hold(f"reading {artifact.sha256}", reading, size_bytes)
        yield


def share_volume(artifact: Artifact, volume: Volume) -> None:
    """Offer later stages the volume that reading `artifact` gives."""
    hold(artifact.sha256, volume, volume.voxels.nbytes)


def keep_volume(attempt: Attempt, stem: str, volume: Volume) -> Artifact:
    write_nifti(attempt.path(f"{stem}.nii.gz"), volume)
    return attempt.keep(f"{stem}.nii.gz")
