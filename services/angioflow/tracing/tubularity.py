"""Tell a tube from a sheet, such as the rim that bone removal leaves."""

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats


def curvatures(voxels: VoxelSet, values: Floats, places: Array) -> Floats:
    """(2, places): how fast the image falls off across the two steepest directions.

    These are the Hessian's two lowest eigenvalues, negated. A round tube has them equal; a sheet
    falls off in one direction only.
    """
    spacing_mm = voxels.grid.spacing_zyx_mm
    hessian = np.empty((len(places), 3, 3), np.float32)
    for row, (before, after) in enumerate(voxels.neighbours[:, :, places]):
        for column, (behind, ahead) in enumerate(voxels.neighbours):
            if row == column:
                change = values[before] + values[after] - 2 * values[places]
            else:
                slopes = [values[ahead[side]] - values[behind[side]] for side in (before, after)]
                change = (slopes[1] - slopes[0]) / 4
            hessian[:, row, column] = change / (spacing_mm[row] * spacing_mm[column])
    steepest: Floats = -np.linalg.eigvalsh(hessian)[:, :2].T
    return steepest
