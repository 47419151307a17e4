"""The scanner's own subtractions, which may be offset or clipped."""

import numpy as np

from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.volume import Array

# The nominal time from the scanner's unseen baseline to the first phase.
SUBTRACTION_LEAD_S = 10.0


def with_zero_baseline(subtracted_hu: Array, tissue: Array) -> Array:
    """From (1 + phases, voxels) with a spare first row, make frames that start unenhanced.

    Brain tissue hardly enhances, so the median of the `tissue` columns is each phase's offset.
    Clipping at or below that level does not move the median. Works in place.
    """
    subtracted_hu[0] = 0
    for phase in subtracted_hu[1:]:
        seen = phase != NO_DATA
        offset_hu = np.median(phase[tissue & seen]).astype(np.int16)
        np.subtract(phase, offset_hu, out=phase, where=seen)
    return subtracted_hu
