"""Resampling between grids.

`to_source` is a 4 x 4 matrix that maps the target's LPS points to the source's, as an ITK
transform does. A source voxel that holds NO_DATA spoils every sample that it would weigh in on.
"""

import numpy as np
from numpy.typing import ArrayLike

from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Grid, Volume

# Rounding in a header must not make a neighbour count.
_SNAP_VOXELS = 1e-3
# In voxels a sample. Rows that drift more leave their cells too soon to be read in stretches.
_MAX_ROW_DRIFT = 0.1


def resample(
    source: Volume,
    target: Grid,
    to_source: ArrayLike | None = None,
    *,
    fill: float = 0,
    nearest: bool = False,
) -> Volume:
    """Linear or nearest-neighbour, keeping the voxel type; `fill` stands where there is no data."""
    matrix = index_map(source.grid, target, to_source)
    voxels = np.ascontiguousarray(source.voxels)
    voxels = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    out = np.empty(target.shape, voxels.dtype)
    if _voxel_to_voxel(matrix, target.shape):
        _paste(voxels, np.rint(matrix).astype(int), float(fill), out)
    elif nearest:
        # Midway between two voxels, the same one must win however the source's axes are stored.
        axes = source.grid.index_to_lps[:3, :3]
        matrix[:3, 3] += _SNAP_VOXELS * np.sign(axes[np.abs(axes).argmax(axis=0), range(3)])
        _nearest(voxels, matrix, float(fill), out)
    else:
        along_rows = np.abs(matrix[:3, 2] - (0, 0, 1)).sum() < _MAX_ROW_DRIFT
        linear = _linear_along_rows if along_rows else _linear
        linear(voxels, matrix, float(fill), voxels.dtype.kind != "f", out)
    return Volume(out.view(source.voxels.dtype), target)


def resample_labels(source: Volume, target: Grid, to_source: ArrayLike | None = None) -> Volume:
    """Nearest neighbour, with background outside the source."""
    return resample(source, target, to_source, nearest=True)


def index_map(source: Grid, target: Grid, to_source: ArrayLike | None) -> Floats:
    """4 x 4, from the target's indices to the source's."""
    moved = np.asarray(np.eye(4) if to_source is None else to_source, float) @ target.index_to_lps
    return np.linalg.solve(source.index_to_lps, moved)


def _voxel_to_voxel(matrix: Floats, shape: tuple[int, ...]) -> bool:
    """Whether the map only shifts by whole voxels, and swaps and flips axes."""
    whole = np.rint(matrix)
    farthest_off = np.abs(matrix - whole) @ [*shape, 1]
    turn = whole[:3, :3]
    return np.array_equal(turn @ turn.T, np.eye(3)) and farthest_off.max() < _SNAP_VOXELS


def _paste(voxels: Array, matrix: Array, fill: float, out: Array) -> None:
    order = np.abs(matrix[:3, :3]).argmax(axis=0)
    flipped, voxels = matrix[order, range(3)] < 0, voxels.transpose(order)
    start = np.where(flipped, np.subtract(voxels.shape, 1) - matrix[order, 3], matrix[order, 3])
    low, high = np.clip([-start, voxels.shape - start], 0, out.shape)
    out[...] = np.array(fill)
    if (low < high).all():
        part = np.flip(voxels, tuple(np.flatnonzero(flipped)))
        part = part[tuple(map(slice, low + start, high + start))]
        has_data = part != NO_DATA if np.can_cast(np.int16, part.dtype) else True
        np.copyto(out[tuple(map(slice, low, high))], part, where=has_data)


@kernel
def _nearest(voxels: Array, m: Floats, fill: float, out: Array) -> None:
    nz, ny, nx = voxels.shape
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            at_z = m[0, 0] * z + m[0, 1] * y + m[0, 3] + 0.5
            at_y = m[1, 0] * z + m[1, 1] * y + m[1, 3] + 0.5
            at_x = m[2, 0] * z + m[2, 1] * y + m[2, 3] + 0.5
            for x in range(out.shape[2]):
                k, j, i = at_z + m[0, 2] * x, at_y + m[1, 2] * x, at_x + m[2, 2] * x
                out[z, y, x] = fill
                if 0 <= k < nz and 0 <= j < ny and 0 <= i < nx:
                    value = voxels[int(k), int(j), int(i)]
                    if value != NO_DATA:
                        out[z, y, x] = value


@kernel
def _linear(v: Array, m: Floats, fill: float, rounded: bool, out: Array) -> None:
    nz, ny, nx = v.shape
    flat = v.reshape(-1)
    step_k, step_j, step_i = m[0, 2], m[1, 2], m[2, 2]
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            at_z = m[0, 0] * z + m[0, 1] * y + m[0, 3]
            at_y = m[1, 0] * z + m[1, 1] * y + m[1, 3]
            at_x = m[2, 0] * z + m[2, 1] * y + m[2, 3]
            for x in range(out.shape[2]):
                k, j, i = at_z + step_k * x, at_y + step_j * x, at_x + step_i * x
                if not (-0.5 <= k < nz - 0.5 and -0.5 <= j < ny - 0.5 and -0.5 <= i < nx - 0.5):
                    out[z, y, x] = fill
                    continue
                k0, dk, wk, _ = _cell(k, nz, 0.0)
                j0, dj, wj, _ = _cell(j, ny, 0.0)
                i0, di, wi, _ = _cell(i, nx, 0.0)
                low, back = np.uint64((k0 * ny + j0) * nx + i0), np.uint64(dj * nx)
                high, side = low + np.uint64(dk * ny * nx), np.uint64(di)
                out[z, y, x] = _blend(flat, low, high, back, side, wk, wj, wi, fill, rounded)


@kernel
def _blend(
    flat: Array,
    low: np.uint64,
    high: np.uint64,
    back: np.uint64,
    side: np.uint64,
    wk: np.float32,
    wj: np.float32,
    wi: np.float32,
    fill: float,
    rounded: bool,
) -> float:
    """Between the eight corners of a cell, whose two planes start at `low` and `high`."""
    a, b = np.float32(flat[low]), np.float32(flat[low + side])
    c, d = np.float32(flat[low + back]), np.float32(flat[low + back + side])
    e, f = np.float32(flat[high]), np.float32(flat[high + side])
    g, h = np.float32(flat[high + back]), np.float32(flat[high + back + side])
    lowest = min(min(min(a, b), min(c, d)), min(min(e, f), min(g, h)))
    a, c, e, g = a + wi * (b - a), c + wi * (d - c), e + wi * (f - e), g + wi * (h - g)
    a, e = a + wj * (c - a), e + wj * (g - e)
    a += wk * (e - a)
    return fill if lowest == NO_DATA else float(np.rint(a) if rounded else a)


@kernel
def _cell(position: float, size: int, per_drift: float) -> tuple[int, int, np.float32, float]:
    """The index below a position, the step to the one above (0 or 1), and that one's weight.

    Last, for how many more samples these indices hold, if `per_drift` samples cross one voxel.
    """
    position = min(max(position, 0.0), size - 1.0)
    low = int(position + _SNAP_VOXELS)
    weight = position - low
    room = (1 - weight if per_drift > 0 else weight) - 2 * _SNAP_VOXELS
    step = int(weight > _SNAP_VOXELS)
    return low, step, np.float32(weight), step * room * abs(per_drift)


@kernel
def _linear_along_rows(v: Array, m: Floats, fill: float, rounded: bool, out: Array) -> None:
    nz, ny, nx = v.shape
    flat, columns = v.reshape(-1), out.shape[2]
    drift_k, drift_j, drift_i = np.float32(m[0, 2]), np.float32(m[1, 2]), np.float32(m[2, 2] - 1)
    per_k, per_j, per_i = 1 / (m[0, 2] + 1e-12), 1 / (m[1, 2] + 1e-12), 1 / (m[2, 2] - 1 + 1e-12)
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            row, x = out[z, y], 0
            at_z = m[0, 0] * z + m[0, 1] * y + m[0, 3]
            at_y = m[1, 0] * z + m[1, 1] * y + m[1, 3]
            at_x = m[2, 0] * z + m[2, 1] * y + m[2, 3]
            while x < columns:
                k, j, i = at_z + m[0, 2] * x, at_y + m[1, 2] * x, at_x + m[2, 2] * x
                if not (-0.5 <= k < nz - 0.5 and -0.5 <= j < ny - 0.5 and -0.5 <= i < nx - 0.5):
                    row[x], x = fill, x + 1
                    continue
                k0, dk, wk, more_k = _cell(k, nz, per_k)
                j0, dj, wj, more_j = _cell(j, ny, per_j)
                i0, di, wi, more_i = _cell(i, nx, per_i)
                # Heads turn little, so long stretches read four unbroken rows, which vectorises.
                count = max(1, min(int(min(more_k, more_j, more_i)), columns - x, nx - 1 - i0))
                first, up = np.uint64((k0 * ny + j0) * nx + i0), np.uint64(dk * ny * nx)
                back, side = np.uint64(dj * nx), np.uint64(di)
                for step in range(count):
                    low, at = first + np.uint64(step), np.float32(step)
                    u, w, t = wi + at * drift_i, wj + at * drift_j, wk + at * drift_k
                    value = _blend(flat, low, low + up, back, side, t, w, u, fill, rounded)
                    row[np.uint64(x) + np.uint64(step)] = value
                x += count
