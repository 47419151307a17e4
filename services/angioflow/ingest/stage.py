"""Bring a study's frames into the workspace: checked, in time order, and free of text."""

import numpy as np

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import read_grid
from angioflow.imaging.stored import keep_volume
from angioflow.imaging.volume import Volume
from angioflow.ingest.drawn_labels import read_drawn
from angioflow.ingest.images import Written, jobs_of, write_image
from angioflow.ingest.request import (
    FRAMES,
    DrawnTruth,
    FramesRecord,
    FramesRequest,
    KeptTruth,
    StudySource,
    SuppliedTruth,
)
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY, VEIN, LabelVersion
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
        centre_lps_mm=request.centre_lps_mm,
    )


def store_frames(request: FramesRequest, attempt: Attempt) -> FramesRecord:
    def keep(written: Written) -> Frame:
        return Frame(
            image=attempt.keep(written.image),
            time_s=0,
            coarse=attempt.keep(written.coarse) if written.coarse else None,
            widest_gap_mm=written.widest_gap_mm,
        )

    stored = in_threads(lambda job: keep(write_image(job, attempt.path)), jobs_of(request.scan))
    frames = []
    for index, source in enumerate(request.scan.frames):
        report_progress("ingest", index, len(request.scan.frames))
        frame, subtracted = next(stored), next(stored).image if source.subtracted else None
        frames.append(frame.model_copy(update={"time_s": source.time_s, "subtracted": subtracted}))
    return FramesRecord(frames=frames)


def _store_truth(truth: SuppliedTruth, frames: list[Frame], attempt: Attempt) -> LabelVersion:
    grid = read_grid(attempt.fetch(frames[truth.frame].image))
    labels = read_volume(truth.file).oriented_like(grid)
    if not labels.grid.matches(grid):
        cause = (
            f"The truth (size {labels.grid.shape[::-1]}) does not lie on the grid of frame "
            f"{truth.frame} (size {grid.shape[::-1]}). Resample it, or mend truth_frame."
        )
        raise BadInputError(cause, source=truth.file, code="geometry")
    if others := set(np.unique(labels.voxels[labels.voxels != 0]).tolist()) - {ARTERY, VEIN}:
        cause = (
            f"The truth holds the value {min(others):g}. "
            f"Use 0 for background, {ARTERY} for arteries and {VEIN} for veins."
        )
        raise BadInputError(cause, source=truth.file, code="labels")
    stored = keep_volume(attempt, "truth", Volume(labels.voxels.astype(np.uint8), grid))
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
