"""Tell whether a study's first frame is an earlier, unenhanced CT, as in multiphase CTA."""

from angioflow.imaging.spline import THICKER
from angioflow.imaging.tube_voltage import bone_gain, calcium_gain, is_other_voltage
from angioflow.imaging.volume import Array


def is_another_scan(
    first_hu: Array, later_hu: Array, first_slice_mm: float, later_slice_mm: float
) -> bool:
    """Whether it has thicker slices or another tube voltage than the later frames.

    The values are those of the same places, spread evenly over the head. A first frame that is
    only blurred by motion is not another scan.
    """
    if first_slice_mm >= THICKER * later_slice_mm:
        return True
    # Blur alone can mislead the first, and contrast in the first frame the second.
    return all(is_other_voltage(gain(first_hu, later_hu)) for gain in (bone_gain, calcium_gain))
