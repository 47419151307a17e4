"""Find a clip or a coil in the cranium, and the streaks around it."""

import numpy as np
from scipy import ndimage

from angioflow.imaging.coarse import dilated, distance_to_mm, touching
from angioflow.imaging.volume import Floats, Mask
from angioflow.separation.series import Series

METAL_HU, BONE_HU = 2900, 400
CELL_MM = 2.0
BLOOM_MM = 4.0
STREAK_REACH_MM = 30.0


def metal_and_streaks(series: Series, noise_hu: float) -> Mask:
    """For each voxel of the head."""
    head = series.head
    dense = series.anatomy_hu >= METAL_HU
    if not (dense & series.cranial).any():
        return np.zeros(len(head), bool)
    cells, grid = head.cells(CELL_MM)

    def share(chosen: Mask) -> Floats:
        counts = np.bincount(cells[chosen], minlength=np.prod(grid.shape)).reshape(grid.shape)
        return counts * (head.grid.voxel_mm3 / grid.voxel_mm3)

    # The petrous bone can saturate the scale too, but has bone all around it.
    bone = share((series.anatomy_hu > BONE_HU) & ~dense)
    metal = (share(dense & series.cranial) > 0) & (ndimage.uniform_filter(bone, 7) < 0.3)
    near = distance_to_mm(metal, grid) < STREAK_REACH_MM
    # Contrast only brightens, so what darkens from the first frame on is a streak.
    darkening_hu = np.subtract(series.hu[0], series.hu.min(axis=0), dtype=np.int32)
    streaked = near & (share(darkening_hu > 40 + 5 * noise_hu) > 0.05) & (bone < 0.1)
    spoilt = dilated(metal, grid, BLOOM_MM) | dilated(streaked, grid, CELL_MM * 1.5)
    found: Mask = touching(spoilt, metal).take(cells)
    return found
