"""Bring a study's frames into the workspace: checked, in time order, and free of text."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from angioflow.imaging.held import has_room
from angioflow.imaging.lattice import box_within
from angioflow.imaging.nifti import read_grid
from angioflow.imaging.precision import as_stored
from angioflow.imaging.segmentations import read_labels
from angioflow.imaging.stored import keep_volume, share_volume, stored_volume
from angioflow.imaging.volume import Volume
from angioflow.ingest.drawn_labels import read_drawn
from angioflow.ingest.images import (
    coarse_copy,
    frames_to_read,
    has_fine_voxels,
    read_frame,
    write_image,
)
from angioflow.ingest.request import (
    FRAMES,
    DrawnTruth,
    FramesRecord,
    FramesRequest,
    KeptTruth,
    SkullRecord,
    SkullRequest,
    StudySource,
    SuppliedTruth,
)
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY, ARTERY_VEIN, VEIN, LabelVersion
from angioflow.records.scans import ScanFrame
from angioflow.records.study import Frame, IngestRecord
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt, run_stage
from angioflow.stage.threads import in_threads
from angioflow.store import layout


def run(request: StudySource, attempt: Attempt) -> IngestRecord:
    images = FramesRequest(stamp=request.stamp, scan=request.scan)
    subject = layout.study_subject(request.study)
    frames = run_stage(attempt.workspace, FRAMES, subject, images).record.frames
    truth = None
    if isinstance(request.truth, SuppliedTruth):
        truth = _store_truth(request.truth, frames, attempt)
    elif isinstance(request.truth, DrawnTruth):
        truth = _store_drawn(request.truth, frames[0], attempt)
    elif request.truth:
        truth = _renumbered(request.truth, frames)
    return IngestRecord(
        study=request.study,
        patient=request.patient,
        frames=frames,
        times_measured=request.scan.times_measured,
        split=request.split,
        truth=truth,
        simulated=request.scan.simulated,
        centre_lps_mm=request.centre_lps_mm,
    )


def store_frames(request: FramesRequest, attempt: Attempt) -> FramesRecord:
    scan = request.scan

    def store(item: tuple[int, tuple[ScanFrame, Volume | None]]) -> Frame:
        index, (source, volume) = item
        read, stem, subtracted = read_frame(scan, source, volume), f"t{index:02d}", None
        name, stored = write_image(read.volume, source.image, attempt.path(stem))
        if read.subtracted and source.subtracted:
            path = attempt.path(f"{stem}_subtracted")
            subtracted = attempt.keep(write_image(read.subtracted, source.subtracted, path)[0])
        frame = Frame(
            image=attempt.keep(name),
            time_s=read.time_s,
            subtracted=subtracted,
            widest_gap_mm=read.widest_gap_mm,
            slice_mm=read.slice_mm,
            slice_offsets_s=read.slice_offsets_s,
        )
        if len(scan.frames) == 1:
            share_volume(frame.image, stored)
        elif has_fine_voxels(stored.grid) or has_room():
            frame = _prepare(attempt, frame, stored, stem, name)
        return frame

    frames = []
    for frame in in_threads(store, enumerate(frames_to_read(scan))):
        frames.append(frame)
        report_progress("ingest", len(frames), len(scan.frames))
    return FramesRecord(frames=frames)


def _prepare(attempt: Attempt, frame: Frame, volume: Volume, stem: str, name: str) -> Frame:
    """Store a dynamic frame's coarse copy, and hold both for later stages. Overwrites `volume`."""
    from angioflow.imaging.ct import as_ct  # Kernels take a while to load.
    from angioflow.imaging.stored_frames import hold_frame

    ct = as_ct(volume)
    if coarse := coarse_copy(ct):
        artifact = keep_volume(attempt, f"{stem}_coarse", coarse)
        share_volume(artifact, as_stored(coarse))
        frame = frame.model_copy(update={"coarse": artifact})
    if hold_frame(frame, ct) and frame.coarse:
        _drop_from_page_cache(attempt.path(name))
    return frame


def _drop_from_page_cache(path: Path) -> None:
    """The next frame's copy then reuses these pages, which is far quicker than getting new ones."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def outline_skull(request: SkullRequest, attempt: Attempt) -> SkullRecord:
    from angioflow.ingest.skull_shape import Skull  # Its kernels take a while to load.

    skull = Skull.of(stored_volume(attempt, request.image))
    return SkullRecord(outline_mm=skull.outline_mm().round(2).tolist() if skull else [])


def _store_truth(truth: SuppliedTruth, frames: list[Frame], attempt: Attempt) -> LabelVersion:
    grid = read_grid(attempt.fetch(frames[truth.frame].image))
    labels = read_labels(truth.file, ARTERY_VEIN).oriented_like(grid)
    try:
        box = box_within(labels.grid, grid)
    except BadInputError as error:
        cause = (
            f"The truth (size {labels.grid.shape[::-1]}) does not lie on the grid of frame "
            f"{truth.frame} (size {grid.shape[::-1]}). {error.cause} Or correct truth_frame."
        )
        raise BadInputError(cause, source=truth.file, code="geometry") from error
    if others := set(np.unique(labels.voxels[labels.voxels != 0]).tolist()) - {ARTERY, VEIN}:
        cause = (
            f"The truth holds the value {min(others):g}. "
            f"Use 0 for background, {ARTERY} for arteries and {VEIN} for veins."
        )
        raise BadInputError(cause, source=truth.file, code="labels")
    # Slicer crops a segmentation to what was drawn.
    voxels = np.zeros(grid.shape, np.uint8)
    voxels[box] = labels.voxels
    stored = keep_volume(attempt, "truth", Volume(voxels, grid))
    return LabelVersion(kind="supplied", frame=truth.frame, labels=stored)


def _store_drawn(truth: DrawnTruth, frame: Frame, attempt: Attempt) -> LabelVersion:
    labels, label_set = read_drawn(truth.files, read_grid(attempt.fetch(frame.image)))
    stored = keep_volume(attempt, "truth", labels)
    return LabelVersion(kind="supplied", frame=0, label_set=label_set, labels=stored)


def _renumbered(truth: KeptTruth, frames: list[Frame]) -> LabelVersion:
    for index, frame in enumerate(frames):
        if frame.image.sha256 == truth.image.sha256:
            return truth.version.model_copy(update={"frame": index})
    cause = (
        f"Its truth was drawn on frame {truth.version.frame}, which has since changed or gone. "
        "Give the study in a manifest again, with its truth_frame or with no truth."
        if frames[1:]
        else "The scan has changed since its labels were given. Give them again."
    )
    raise BadInputError(cause, code="manifest")
