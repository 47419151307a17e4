"""The registration stage: frames in, one transform a frame and the head's zones out."""

import numpy as np

from angioflow.imaging.ct import read_ct
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.stored_frames import coarse_ct
from angioflow.records.study import Frame, Motion, Pose, RegistrationRecord
from angioflow.registration.gauss_newton import pyramid
from angioflow.registration.register import register
from angioflow.registration.request import RegistrationRequest
from angioflow.registration.series import Pyramid
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads


def run(request: RegistrationRequest, attempt: Attempt) -> RegistrationRecord:
    def read(frame: Frame) -> Pyramid:
        return pyramid(coarse_ct(attempt, frame))

    frames: list[Pyramid] = []
    for levels in in_threads(read, request.frames):
        frames.append(levels)
        report_progress("registration: reading", len(frames), len(request.frames))
    subtractions = list(
        in_threads(
            lambda artifact: pyramid(read_ct(attempt.fetch(artifact))),
            [frame.subtracted for frame in request.frames if frame.subtracted],
        )
    )
    template = None
    if given := request.template:
        template = stored_volume(attempt, given.image), stored_volume(attempt, given.roi)
    found = register(
        frames,
        [frame.time_s for frame in request.frames],
        subtractions=subtractions,
        recipe=request.recipe,
        settings=request.settings,
        template=template,
    )
    return RegistrationRecord(
        reference_frame=found.reference_frame,
        poses=[_pose(attempt, frame, motion) for frame, motion in enumerate(found.motions)],
        zones=keep_volume(attempt, "zones", found.zones),
    )


def _pose(attempt: Attempt, frame: int, motion: Motion) -> Pose:
    name, matrix = f"frame-{frame:02d}.tfm", np.array(motion.matrix_lps)
    parameters = " ".join(f"{value:.17g}" for value in [*matrix[:3, :3].ravel(), *matrix[:3, 3]])
    attempt.path(name).write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0 0\n"
    )
    return Pose(transform=attempt.keep(name), **dict(motion))
