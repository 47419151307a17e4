"""Find an arteriovenous shunt: a nidus, and the veins that it fills early."""

import numpy as np
from scipy import ndimage

from angioflow.imaging.coarse import dilated, touching
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Mask
from angioflow.separation.connectivity import SURELY_LATE, share_won
from angioflow.separation.pieces import PIECE_MM, Pieces

WINDOW_MM = 10.0
# A tangle is nearly all vessel wall, so its voxels are only partly filled. A trunk or an aneurysm
# has such voxels in a thin shell alone.
PARTLY_FILLED = (0.25, 0.8)
TANGLE_DENSITY = 0.42


def find_shunt(voxels: VoxelSet, sound: Mask, pieces: Pieces) -> Mask:
    """The pieces of a nidus and of its early veins. Only `sound` voxels can be a nidus."""
    cubes, grid = voxels.cells(PIECE_MM)
    fullness = pieces.fullness
    early = sound & (pieces.lateness[pieces.of_voxel] < 0.5)
    partly = early & (fullness > PARTLY_FILLED[0]) & (fullness < PARTLY_FILLED[1])
    window = np.rint(WINDOW_MM / grid.spacing_zyx_mm / 2 - 0.5).astype(int) * 2 + 1
    density = ndimage.uniform_filter(voxels.fill_of_cells(PIECE_MM, partly).voxels, window)
    nidus = np.zeros(len(pieces), bool)
    if density.max() < TANGLE_DENSITY:
        return nidus
    tangle = touching(density > 0.6 * TANGLE_DENSITY, density >= TANGLE_DENSITY)
    nidus[pieces.of_voxel[dilated(tangle, grid, WINDOW_MM / 3).take(cubes)]] = True

    # Feeders fill before the nidus and its veins after it, so the two compete for the rest.
    nidus_lateness = np.median(pieces.lateness[nidus])
    others = ~nidus & ((pieces.lateness < nidus_lateness) | (pieces.lateness > SURELY_LATE))
    downstream = share_won(pieces, nidus, others) > 0.5
    nidus |= downstream
    return nidus
