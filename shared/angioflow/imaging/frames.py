"""Which frame of a dynamic study shows what, and how its frames lie to each other."""

from collections.abc import Sequence

import numpy as np

from angioflow.imaging.volume import Floats
from angioflow.records.base import Artifact
from angioflow.records.study import Curves, Frame, RegistrationRecord


def venous_frame(curves: Curves) -> int:
    """The frame in which the veins are brightest."""
    return max((hu, frame) for frame, hu in enumerate(curves.vein_hu) if hu is not None)[1]


def shown_frames(frames: Sequence[Frame], labelled: int, curves: Curves) -> list[Artifact]:
    """The images that a study's report shows: the labelled frame, and the venous one."""
    return [frames[labelled].image, frames[venous_frame(curves)].image]


def baseline_frame(curves: Curves) -> int:
    """The frame with the least contrast in its vessels."""
    pairs = enumerate(zip(curves.artery_hu, curves.vein_hu, strict=True))
    return min((a + v, frame) for frame, (a, v) in pairs if a is not None and v is not None)[1]


def between_frames(registration: RegistrationRecord, start: int, end: int) -> Floats:
    """4 x 4, from LPS points of the frame `start` to the same anatomy in the frame `end`."""
    poses = registration.poses
    return np.asarray(poses[end].matrix_lps @ np.linalg.inv(poses[start].matrix_lps))
