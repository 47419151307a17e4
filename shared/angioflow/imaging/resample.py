"""Resampling between grids.

`to_source` is a 4 x 4 matrix that maps the target's LPS points to the source's, as an ITK
transform does. A source voxel that holds NO_DATA spoils every sample that it would weigh in on.
"""

import numpy as np
from numpy.typing import ArrayLike

from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume

# Rounding in a header must not make a neighbour count.
_SNAP_VOXELS = 1e-3


def resample(
    source: Volume,
    target: Grid,
    to_source: ArrayLike | None = None,
    *,
    fill: float = 0,
    nearest: bool = False,
) -> Volume:
    """Linear or nearest-neighbour, keeping the voxel type; `fill` stands where there is no data."""
    z, y = np.indices(target.shape[:2]).reshape(2, -1)
    runs = np.stack([z, y, np.zeros_like(z), np.full_like(z, target.shape[2])], axis=1)
    samples = resample_runs(source, target, runs, to_source, fill=fill, nearest=nearest)
    return Volume(samples.reshape(target.shape), target)


def resample_labels(source: Volume, target: Grid, to_source: ArrayLike | None = None) -> Volume:
    """Nearest neighbour, with background outside the source."""
    return resample(source, target, to_source, nearest=True)


def runs_of(mask: Mask) -> Array:
    """A mask as rows of (z, y, first x, last x + 1), in memory order."""
    edges = np.diff(mask, axis=2, prepend=False, append=False)
    z, y, x = np.unravel_index(np.flatnonzero(edges), edges.shape)
    return np.stack([z[::2], y[::2], x[::2], x[1::2]], axis=1)


def resample_runs(
    source: Volume,
    target: Grid,
    runs: Array,
    to_source: ArrayLike | None = None,
    *,
    fill: float = 0,
    nearest: bool = False,
) -> Array:
    """What `resample(...).voxels[mask]` gives, for the `runs_of` a mask on the target."""
    matrix = index_map(source.grid, target, to_source)
    voxels = np.ascontiguousarray(source.voxels)
    voxels = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    samples = np.empty(int((runs[:, 3] - runs[:, 2]).sum()), voxels.dtype)
    if nearest:
        # Midway between two voxels, the same one must win however the source's axes are stored.
        axes = source.grid.index_to_lps[:3, :3]
        matrix[:3, 3] += _SNAP_VOXELS * np.sign(axes[np.abs(axes).argmax(axis=0), range(3)])
        _nearest(voxels, matrix, runs, float(fill), samples)
    else:
        _linear(voxels, matrix, runs, float(fill), voxels.dtype.kind != "f", samples)
    return samples.view(source.voxels.dtype)


def index_map(source: Grid, target: Grid, to_source: ArrayLike | None) -> Floats:
    """4 x 4, from the target's indices to the source's."""
    moved = np.asarray(np.eye(4) if to_source is None else to_source, float) @ target.index_to_lps
    return np.linalg.solve(source.index_to_lps, moved)


@kernel
def _nearest(voxels: Array, m: Floats, runs: Array, fill: float, out: Array) -> None:
    nz, ny, nx = voxels.shape
    n = 0
    for run in range(len(runs)):
        z, y = runs[run, 0], runs[run, 1]
        at_z = m[0, 0] * z + m[0, 1] * y + m[0, 3] + 0.5
        at_y = m[1, 0] * z + m[1, 1] * y + m[1, 3] + 0.5
        at_x = m[2, 0] * z + m[2, 1] * y + m[2, 3] + 0.5
        for x in range(runs[run, 2], runs[run, 3]):
            k, j, i = at_z + m[0, 2] * x, at_y + m[1, 2] * x, at_x + m[2, 2] * x
            out[n] = fill
            if 0 <= k < nz and 0 <= j < ny and 0 <= i < nx:
                value = voxels[int(k), int(j), int(i)]
                if value != NO_DATA:
                    out[n] = value
            n += 1


@kernel
def _cell(position: float, size: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """The two indices around a position, and the weight of the second."""
    position = min(max(position, 0.0), size - 1.0)
    low = int(position + _SNAP_VOXELS)
    weight = position - low
    return np.uint64(low), np.uint64(low + (weight > _SNAP_VOXELS)), np.float32(weight)


@kernel
def _linear(v: Array, m: Floats, runs: Array, fill: float, rounded: bool, out: Array) -> None:
    nz, ny, nx = v.shape
    n = 0
    for run in range(len(runs)):
        z, y = runs[run, 0], runs[run, 1]
        at_z = m[0, 0] * z + m[0, 1] * y + m[0, 3]
        at_y = m[1, 0] * z + m[1, 1] * y + m[1, 3]
        at_x = m[2, 0] * z + m[2, 1] * y + m[2, 3]
        for x in range(runs[run, 2], runs[run, 3]):
            k, j, i = at_z + m[0, 2] * x, at_y + m[1, 2] * x, at_x + m[2, 2] * x
            value = fill
            if -0.5 <= k < nz - 0.5 and -0.5 <= j < ny - 0.5 and -0.5 <= i < nx - 0.5:
                k0, k1, wk = _cell(k, nz)
                j0, j1, wj = _cell(j, ny)
                i0, i1, wi = _cell(i, nx)
                a, b = np.float32(v[k0, j0, i0]), np.float32(v[k0, j0, i1])
                c, d = np.float32(v[k0, j1, i0]), np.float32(v[k0, j1, i1])
                e, f = np.float32(v[k1, j0, i0]), np.float32(v[k1, j0, i1])
                g, h = np.float32(v[k1, j1, i0]), np.float32(v[k1, j1, i1])
                if min(min(min(a, b), min(c, d)), min(min(e, f), min(g, h))) != NO_DATA:
                    a, c, e, g = (
                        a + wi * (b - a),
                        c + wi * (d - c),
                        e + wi * (f - e),
                        g + wi * (h - g),
                    )
                    a, e = a + wj * (c - a), e + wj * (g - e)
                    a += wk * (e - a)
                    value = float(np.rint(a) if rounded else a)
            out[n] = value
            n += 1
