"""Tell whether a study's first frame is an earlier, unenhanced CT, as in multiphase CTA."""

from angioflow.imaging.spline import THICKER
from angioflow.imaging.tube_voltage import bone_gain, is_other_voltage
from angioflow.imaging.volume import Array


def is_another_scan(
    first_hu: Array, later_hu: Array, first_slice_mm: float, later_slice_mm: float
) -> bool:
    """Whether it has thicker slices or another tube voltage than the later frames.

    The values are those of the same places in the head, some of them bone.
    """
    thicker = first_slice_mm >= THICKER * later_slice_mm
    return bool(thicker) or is_other_voltage(bone_gain(first_hu, later_hu))
