"""The registration stage: frames in, one transform a frame and the head's zones out."""

import numpy as np
from scipy.spatial.transform import Rotation

from angioflow.imaging.ct import read_ct
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.volume import Floats, Volume, transform_points
from angioflow.imaging.zones import Zone
from angioflow.records.study import Frame, Pose, RegistrationRecord
from angioflow.registration.ants_engine import ants_matrix
from angioflow.registration.gauss_newton import pyramid
from angioflow.registration.request import RegistrationRequest
from angioflow.registration.series import Alignment, Pyramid, align_series
from angioflow.registration.template import zones_from_template
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads


def run(request: RegistrationRequest, attempt: Attempt) -> RegistrationRecord:
    def read(frame: Frame) -> Pyramid:
        if frame.coarse:
            return pyramid(stored_volume(attempt, frame.coarse))
        return pyramid(read_ct(attempt.fetch(frame.image)))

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
    report_progress("registration: aligning")
    times_s = np.array([frame.time_s for frame in request.frames])
    found = align_series(frames, times_s, subtractions)

    engine = request.settings.engine or ("ants" if request.recipe == "paper" else "fast")
    matrices = _ants_matrices(frames, found) if engine == "ants" else found.matrices
    zones = found.zones
    if request.template:
        template = stored_volume(attempt, request.template.image)
        roi = stored_volume(attempt, request.template.roi)
        zones = zones_from_template(zones, frames[found.reference_frame][1], template, roi)
    return RegistrationRecord(
        reference_frame=found.reference_frame,
        poses=[_pose(attempt, found, frame, matrix) for frame, matrix in enumerate(matrices)],
        zones=keep_volume(attempt, "zones", zones),
    )


def _ants_matrices(frames: list[Pyramid], found: Alignment) -> list[Floats]:
    # On the 1 mm copies: at full size ANTs takes minutes and 6 GB a frame.
    fixed = frames[found.reference_frame][-1]
    head = resample_labels(Volume(found.zones.voxels != Zone.OUTSIDE, found.zones.grid), fixed.grid)
    matrices = list(found.matrices)
    for frame, levels in enumerate(frames):
        report_progress("registration: ANTs", frame, len(frames))
        if frame != found.reference_frame and not found.ruined[frame]:
            matrices[frame] = ants_matrix(fixed, levels[-1], "Rigid", head)
    return matrices


def _pose(attempt: Attempt, found: Alignment, frame: int, matrix: Floats) -> Pose:
    name = f"frame-{frame:02d}.tfm"
    parameters = " ".join(f"{value:.17g}" for value in [*matrix[:3, :3].ravel(), *matrix[:3, 3]])
    attempt.path(name).write_text(
        "#Insight Transform File V1.0\n#Transform 0\nTransform: AffineTransform_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 0 0 0\n"
    )
    moved_mm = transform_points(matrix, found.skull_points_mm) - found.skull_points_mm
    return Pose(
        transform=attempt.keep(name),
        matrix_lps=matrix.tolist(),
        to_subtraction_lps=found.to_subtraction[frame].tolist(),
        shift_mm=round(float(np.linalg.norm(moved_mm, axis=1).mean()), 3),
        rotation_deg=round(float(np.degrees(Rotation.from_matrix(matrix[:3, :3]).magnitude())), 3),
        misfit_hu=round(float(found.misfit_hu[frame]), 1),
        dropped=bool(found.ruined[frame]),
    )
