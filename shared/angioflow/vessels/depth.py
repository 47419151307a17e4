"""The exact distance transform, taken over a set's voxels instead of a whole volume."""

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats


def depths_mm(voxels: VoxelSet) -> Floats:
    """Each voxel's distance to the nearest background voxel or beyond the grid."""
    squared = np.full(len(voxels), np.inf, np.float32)
    # Headers of one grid differ in the last digits, which must not break a tie.
    for axis, step_mm in reversed(list(enumerate(voxels.grid.spacing_zyx_mm.round(4)))):
        order = _along(voxels.indices_zyx, axis, *voxels.box)
        stride = int(np.prod(voxels.box[1][axis + 1 :]))
        _spread(squared, squared[order], order, voxels.in_box, stride, step_mm)
    return np.sqrt(squared)


def _along(zyx: Array, axis: int, start: Array, shape: Array) -> Array:
    """The order in which each line along `axis` comes in one piece; a counting sort."""
    order = np.arange(len(zyx), dtype=np.int32)
    if axis < 2:
        lines = (zyx[:, 1 - axis] - start[1 - axis]) * shape[2] + (zyx[:, 2] - start[2])
        _place(lines, np.cumsum(np.bincount(lines + 1)), order)
    return order


@kernel
def _place(lines: Array, places: Array, order: Array) -> None:
    for n in range(len(lines)):
        order[places[lines[n]]] = n
        places[lines[n]] += 1


@kernel
def _spread(
    squared: Floats, before: Floats, order: Array, flat: Array, stride: int, step_mm: float
) -> None:
    """One axis of the separable distance transform, over each unbroken run of voxels."""
    first = 0
    for stop in range(1, len(order) + 1):
        if stop < len(order) and flat[order[stop]] == flat[order[stop - 1]] + stride:
            continue
        for n in range(first, stop):
            reach = min(n - first + 1, stop - n)
            best, k = min(before[n], (reach * step_mm) ** 2), 1
            while k < reach and (k * step_mm) ** 2 < best:
                best = min(best, min(before[n - k], before[n + k]) + (k * step_mm) ** 2)
                k += 1
            squared[order[n]] = best
        first = stop
