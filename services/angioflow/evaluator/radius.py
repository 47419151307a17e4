"""A true structure's voxels, sorted by the radius of the vessel that they belong to."""

from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array
from angioflow.vessels.graph import forest_of

_EDGES_MM = (0.75, 1.25, 2.0)
BANDS = (
    f"under {_EDGES_MM[0]:g} mm",
    *(f"{low:g} to {high:g} mm" for low, high in pairwise(_EDGES_MM)),
    f"over {_EDGES_MM[-1]:g} mm",
)


def radius_bands(voxels: VoxelSet) -> Array:
    """For each voxel, the index into `BANDS` of the radius at the nearest centreline point."""
    if not len(voxels):
        return np.empty(0, np.uint8)
    forest = forest_of(voxels)
    nearest = KDTree(forest.points_mm).query(voxels.points_mm())[1]
    bands: Array = np.digitize(forest.radius_mm, _EDGES_MM).astype(np.uint8)[nearest]
    return bands
