"""Connected components and cavities, found over runs of voxels instead of a whole volume."""

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array


def count_components(voxels: VoxelSet) -> int:
    """Voxels that share a face, an edge or a corner are connected."""
    return int(component_numbers(voxels).max(initial=-1)) + 1


def component_numbers(voxels: VoxelSet) -> Array:
    """For each voxel, from 0, with connections as for `count_components`."""
    if not len(voxels):
        return np.empty(0, np.int64)
    _, rows, columns = voxels.box[1]
    starts, stops = _runs(voxels)
    first = _first_of_component(starts, stops, np.array([1, rows - 1, rows, rows + 1]) * columns, 1)
    return np.repeat(np.cumsum(first == np.arange(len(first)))[first] - 1, stops - starts)


def without_cavities(voxels: VoxelSet) -> VoxelSet:
    """With all background filled in that has no way out through faces."""
    if not len(voxels):
        return voxels
    corner, shape = voxels.box
    starts, stops = _runs(voxels)
    # A gap that wraps round a row's end passes through the box's empty rim, so it is outside.
    starts, stops = np.r_[0, stops], np.r_[starts, shape.prod()]
    steps = np.array([shape[2], shape[1] * shape[2]])
    closed = _first_of_component(starts, stops, steps, 0) != 0
    if not closed.any():
        return voxels
    gaps = map(np.arange, starts[closed], stops[closed])
    in_box = np.sort(np.concatenate([voxels.in_box, *gaps]), kind="stable")
    filled = VoxelSet(in_box, voxels.grid.subgrid(shape, corner))
    return VoxelSet(filled.flat_on(voxels.grid), voxels.grid)


def _runs(voxels: VoxelSet) -> tuple[Array, Array]:
    flat = voxels.in_box
    breaks = np.flatnonzero(np.diff(flat) != 1)
    return flat[np.r_[0, breaks + 1]], flat[np.r_[breaks, -1]] + 1


@kernel
def _find(first: Array, run: int) -> int:
    while first[run] != run:
        first[run] = first[first[run]]
        run = first[run]
    return run


def _first_of_component(starts: Array, stops: Array, steps: Array, slack: int) -> Array:
    """Union-find: two runs join if one, moved by a step and widened by `slack`, meets the other."""
    first = np.arange(len(starts))
    _join(first, starts, stops, steps, slack)
    return first


@kernel
def _join(first: Array, starts: Array, stops: Array, steps: Array, slack: int) -> None:
    for step in steps:
        low = 0
        for run in range(len(starts)):
            while low < len(starts) and stops[low] <= starts[run] + step - slack:
                low += 1
            other = low
            while other < len(starts) and starts[other] < stops[run] + step + slack:
                a, b = _find(first, run), _find(first, other)
                first[max(a, b)] = min(a, b)
                other += 1
    for run in range(len(starts)):
        first[run] = first[first[run]]
