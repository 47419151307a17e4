"""Sample a CT with the same slight blur wherever a sample falls.

Linear interpolation blurs between voxels and not at all on them. Frames in different poses would
then leave a rim along every bone when subtracted, and be pulled towards the grid when aligned. A
quadratic B-spline's blur is constant.
"""

import numpy as np
from numpy.typing import ArrayLike

from angioflow.imaging.ct import LEFT_OUT, NO_DATA
from angioflow.imaging.kernel import kernel
from angioflow.imaging.resample import index_map
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume

# Slices that are this many times as far apart as another frame's show visibly softer edges.
THICKER = 1.4


def blur_lacking_mm(slice_mm: float, thicker_mm: float) -> float:
    """The Gaussian blur across slices that makes a scan's samples like those of a thicker scan."""
    # A slice's own profile and this spline together blur by about 0.6 of the distance between
    # slices.
    return 0.6 * float(np.sqrt(max(thicker_mm**2 - slice_mm**2, 0)))


def runs_of(mask: Mask) -> Array:
    """A mask as rows of (z, y, first x, last x + 1), in memory order."""
    runs = [np.empty((0, 4), np.int64)]
    for z, plane in enumerate(mask):
        edges = np.flatnonzero(np.diff(plane, axis=1, prepend=False, append=False))
        y, x = np.divmod(edges, mask.shape[2] + 1)
        runs.append(np.stack([np.full(len(y) // 2, z), y[::2], x[::2], x[1::2]], axis=1))
    return np.concatenate(runs)


def resample_evenly(
    source: Volume,
    target: Grid,
    runs: Array,
    to_source: ArrayLike | None = None,
    out: Array | None = None,
) -> Array:
    """16-bit HU at the `runs_of` a mask on the target. `to_source` is as for `resample`.

    A sample that touches NO_DATA or LEFT_OUT gets that value.
    """
    samples = np.empty(int((runs[:, 3] - runs[:, 2]).sum()), np.int16) if out is None else out
    _quadratic(
        np.ascontiguousarray(source.voxels),
        index_map(source.grid, target, to_source),
        runs,
        samples,
    )
    return samples


def sample_hu(ct: Volume, points_mm: Floats) -> Floats:
    """At (n, 3) points; NaN where there is no data."""
    hu = np.full(len(points_mm), np.nan, np.float32)
    _at_indices(np.ascontiguousarray(ct.voxels), ct.grid.indices_zyx(points_mm), hu)
    return hu


@kernel
def _spline(offset: np.float32) -> tuple[np.float32, np.float32, np.float32]:
    """The weights of three voxels, for a sample within half a voxel of the middle one."""
    half = np.float32(0.5)
    before, after = (
        half * (half - offset) * (half - offset),
        half * (half + offset) * (half + offset),
    )
    return before, np.float32(1) - before - after, after


@kernel
def _steps_within(offset: np.float32, drift: np.float32) -> float:
    """How many samples stay within half a voxel, if each drifts so far from the last."""
    return float(0.5 - offset * np.sign(drift)) / max(abs(float(drift)), 1e-9) + 1


@kernel
def _quadratic(v: Array, m: Floats, runs: Array, out: Array) -> None:
    nz, ny, nx = v.shape
    flat, one, two = v.reshape(-1), np.uint64(1), np.uint64(2)
    drift_k, drift_j, drift_i = np.float32(m[0, 2]), np.float32(m[1, 2]), np.float32(m[2, 2] - 1)
    n = 0
    for run in range(len(runs)):
        z, y, x, stop = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        while x < stop:
            at_k = m[0, 0] * z + m[0, 1] * y + m[0, 2] * x + m[0, 3]
            at_j = m[1, 0] * z + m[1, 1] * y + m[1, 2] * x + m[1, 3]
            at_i = m[2, 0] * z + m[2, 1] * y + m[2, 2] * x + m[2, 3]
            k, j, i = (
                int(np.floor(at_k + 0.5)),
                int(np.floor(at_j + 0.5)),
                int(np.floor(at_i + 0.5)),
            )
            if not (0 <= k < nz and 0 < j < ny - 1 and 0 < i < nx - 1):
                out[n] = NO_DATA
                n, x = n + 1, x + 1
                continue
            # Heads turn little, so long stretches read nine unbroken rows, which vectorises.
            off_k, off_j, off_i = np.float32(at_k - k), np.float32(at_j - j), np.float32(at_i - i)
            steps = min(_steps_within(off_k, drift_k), _steps_within(off_j, drift_j))
            count = max(
                1, min(int(min(steps, _steps_within(off_i, drift_i))), stop - x, nx - 1 - i)
            )
            planes = (max(k - 1, 0), k, min(k + 1, nz - 1))
            for step in range(count):
                at = np.float32(step)
                wk = _spline(off_k + at * drift_k)
                wj = _spline(off_j + at * drift_j)
                wi = _spline(off_i + at * drift_i)
                total, lowest = np.float32(0), np.int16(0)
                for a in range(3):
                    for b in range(3):
                        start = np.uint64((planes[a] * ny + j + b - 1) * nx + i - 1)
                        first = start + np.uint64(step)
                        p, q, r = flat[first], flat[first + one], flat[first + two]
                        row = wi[0] * np.float32(p) + wi[1] * np.float32(q) + wi[2] * np.float32(r)
                        total += wk[a] * wj[b] * row
                        lowest = min(lowest, min(p, min(q, r)))
                value = np.float32(lowest) if lowest <= LEFT_OUT else np.rint(total)
                out[np.uint64(n) + np.uint64(step)] = np.int16(value)
            n, x = n + count, x + count


@kernel
def _at_indices(v: Array, indices: Floats, out: Floats) -> None:
    nz, ny, nx = v.shape
    for n in range(len(indices)):
        at_k, at_j, at_i = indices[n, 0], indices[n, 1], indices[n, 2]
        if 0.5 <= at_k < nz - 1.5 and 0.5 <= at_j < ny - 1.5 and 0.5 <= at_i < nx - 1.5:
            k, j, i = int(at_k + 0.5), int(at_j + 0.5), int(at_i + 0.5)
            wk, wj = _spline(np.float32(at_k - k)), _spline(np.float32(at_j - j))
            wi = _spline(np.float32(at_i - i))
            total, lowest = np.float32(0), 0
            for a in range(3):
                for b in range(3):
                    for c in range(3):
                        value = v[np.uint64(k + a - 1), np.uint64(j + b - 1), np.uint64(i + c - 1)]
                        total += wk[a] * wj[b] * wi[c] * np.float32(value)
                        lowest = min(lowest, value)
            if lowest != NO_DATA:
                out[n] = total
