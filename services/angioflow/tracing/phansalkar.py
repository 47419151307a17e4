"""Phansalkar's local threshold (Phansalkar et al., 2011)."""

import numpy as np
from scipy import ndimage

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats

K, R, P, Q = 0.25, 0.5, 2.0, 10.0
# 15 voxels at the paper's 0.468 mm.
RADIUS_MM = 7.0
_CELLS_IN_RADIUS = 3


def phansalkar(mean: Floats, deviation: Floats) -> Floats:
    """The threshold, from local statistics of data scaled to [0, 1]."""
    threshold: Floats = mean * (1 + P * np.exp(-Q * mean) + K * (deviation / R - 1))
    return threshold


def local_threshold(voxels: VoxelSet, values: Array) -> Floats:
    """For an image that holds `values` at `voxels` and 0 elsewhere; statistics are by blocks."""
    cell_mm = RADIUS_MM / (_CELLS_IN_RADIUS + 0.5)
    cells, _ = voxels.cells(cell_mm)
    values = np.clip(values, 0, 1)
    mean, square = (
        ndimage.uniform_filter(
            voxels.fill_of_cells(cell_mm, power).voxels,
            2 * _CELLS_IN_RADIUS + 1,
        ).take(cells)
        for power in (values, values**2)
    )
    return phansalkar(mean, np.sqrt(np.maximum(square - mean**2, 0)))
