"""The separation stage: frames and their poses in, artery-only and vein-only volumes out."""

from functools import partial

from angioflow.imaging.ct import read_ct
from angioflow.imaging.nifti import read_grid
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.stored_frames import frame_ct, take_head
from angioflow.imaging.volume import Volume
from angioflow.records.base import Artifact
from angioflow.records.study import SeparationRecord
from angioflow.separation.request import SeparationRequest
from angioflow.separation.separate import separate
from angioflow.separation.series import PosedFrame
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads


def run(request: SeparationRequest, attempt: Attempt) -> SeparationRecord:
    def read(image: Artifact) -> Volume:
        return read_ct(attempt.fetch(image))

    registration = request.registration
    frames = [
        PosedFrame(
            partial(frame_ct, attempt, frame),
            frame.time_s,
            pose,
            partial(read, frame.subtracted) if frame.subtracted else None,
            frame.slice_offsets_s,
            partial(take_head, frame),
        )
        for frame, pose in zip(request.frames, registration.poses, strict=True)
    ]
    reference = read_grid(attempt.fetch(request.frames[registration.reference_frame].image))
    found = separate(frames, reference, stored_volume(attempt, registration.zones), request.recipe)
    volumes = {
        "time_to_peak": found.time_to_peak_s,
        "artery": found.artery_hu,
        "vein": found.vein_hu,
        "flags": found.flags,
    }
    time_to_peak, artery, vein, flags = in_threads(
        lambda named: keep_volume(attempt, *named), volumes.items()
    )
    return SeparationRecord(
        artery=artery, vein=vein, time_to_peak=time_to_peak, flags=flags, **dict(found.summary)
    )
