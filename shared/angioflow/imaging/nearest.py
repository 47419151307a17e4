"""The voxels nearest to points."""

import numpy as np

from angioflow.imaging.volume import Array, Floats, Grid, Mask


def nearest_voxels(points_mm: Floats, grid: Grid) -> tuple[Array, Mask]:
    """Their indices, and which of them the grid holds."""
    indices = np.rint(grid.indices_zyx(points_mm)).astype(int)
    inside: Mask = np.asarray(((indices >= 0) & (indices < grid.shape)).all(axis=-1))
    return indices, inside
