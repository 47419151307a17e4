"""A mask as the list of its voxels. Vessels fill under 1% of a head, so this is what is fast."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume, canonical_grid


@dataclass(frozen=True, eq=False)
class VoxelSet:
    zyx: Array
    """(n, 3) indices, in memory order."""
    grid: Grid
    """Canonical, so that no tie is broken by how a file stored its axes."""

    @classmethod
    def of(cls, mask: Volume) -> "VoxelSet":
        return nonzero_voxels(mask)[0]

    def __len__(self) -> int:
        return len(self.zyx)

    def __getitem__(self, chosen: Mask) -> "VoxelSet":
        return VoxelSet(self.zyx.compress(chosen, axis=0), self.grid)

    @cached_property
    def flat(self) -> Array:
        """Rising indices into the flattened grid."""
        return _flatten(self.zyx, np.zeros(3, np.int64), np.array(self.grid.shape))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The first index and the shape of the box that leaves one empty voxel all round."""
        if not len(self):
            return np.zeros(3, np.int64), np.full(3, 2)
        start = np.array([int(axis.min()) - 1 for axis in self.zyx.T])
        return start, np.array([int(axis.max()) + 2 for axis in self.zyx.T]) - start

    @cached_property
    def in_box(self) -> Array:
        """Rising indices into the flattened `box`, where no step to a neighbour wraps round."""
        return _flatten(self.zyx, *self.box)

    def painted_box(self, values: Array | int = 1) -> Array:
        voxels = np.zeros(self.box[1], np.uint8)
        voxels.reshape(-1)[self.in_box] = values
        return voxels

    def within(self, other: "VoxelSet") -> Mask:
        """Which of these voxels `other`, on the same grid, holds too."""
        return _members(self.flat, other.flat)

    def on_surface(self) -> Mask:
        """Which voxels have a face to the background or to the outside of the grid."""
        _, rows, columns = self.box[1]
        inner = np.ones(len(self), bool)
        for step in (1, columns, rows * columns):
            inner &= _members(self.in_box + step, self.in_box)
            inner &= _members(self.in_box - step, self.in_box)
        return ~inner

    def indices_on(self, grid: Grid) -> tuple[Array, ...]:
        """For indexing a volume on `grid`: this one, with its axes in any order and direction."""
        return tuple(_reindexed(self.zyx, self.grid, grid).T)

    def mask_on(self, grid: Grid) -> Volume:
        mask = np.zeros(grid.shape, bool)
        mask[self.indices_on(grid)] = True
        return Volume(mask, grid)

    def depth_mm(self) -> Floats:
        """Each voxel's exact distance to the nearest background voxel or beyond the grid."""
        squared = np.full(len(self), np.inf, np.float32)
        # Headers of one grid differ in the last digits, which must not break a tie.
        for axis, step_mm in reversed(list(enumerate(self.grid.spacing_zyx_mm.round(4)))):
            order = _along(self.zyx, axis, *self.box)
            stride = int(np.prod(self.box[1][axis + 1 :]))
            _spread(squared, order, self.in_box, stride, step_mm)
        return np.sqrt(squared)


def nonzero_voxels(volume: Volume) -> tuple[VoxelSet, Array]:
    """The voxels that are not 0, and their values."""
    voxels = np.ascontiguousarray(volume.voxels)
    zyx = _nonzero(voxels.view(np.uint8) if voxels.dtype == bool else voxels)
    values = voxels[tuple(zyx.T)]
    grid = canonical_grid(volume.grid)
    if np.array_equal(grid.index_to_lps, volume.grid.index_to_lps):
        return VoxelSet(zyx, grid), values
    zyx = _reindexed(zyx, volume.grid, grid)
    order = np.argsort(VoxelSet(zyx, grid).flat, kind="stable")
    return VoxelSet(zyx[order], grid), values[order]


def _reindexed(zyx: Array, source: Grid, target: Grid) -> Array:
    matrix = np.rint(np.linalg.solve(target.index_to_lps, source.index_to_lps)).astype(np.int32)
    axes = np.abs(matrix[:3, :3]).argmax(axis=1)
    return np.ascontiguousarray(zyx[:, axes] * matrix[range(3), axes] + matrix[:3, 3])


@kernel
def _nonzero(voxels: Array) -> Array:
    nz, ny, nx = voxels.shape
    counts = np.zeros((nz, ny), np.int32)
    for z in range(nz):
        for y in range(ny):
            row, count = voxels[z, y], np.int32(0)
            for x in range(nx):
                count = np.int32(count + (row[x] != 0))
            counts[z, y] = count
    zyx, n = np.empty((counts.sum(), 3), np.int32), 0
    for z in range(nz):
        for y in range(ny):
            x, stop = 0, n + counts[z, y]
            while n < stop:
                if voxels[z, y, x] != 0:
                    zyx[n, 0], zyx[n, 1], zyx[n, 2] = z, y, x
                    n += 1
                x += 1
    return zyx


@kernel
def _flatten(zyx: Array, start: Array, shape: Array) -> Array:
    flat = np.empty(len(zyx), np.int64)
    for n in range(len(zyx)):
        row = (zyx[n, 0] - start[0]) * shape[1] + zyx[n, 1] - start[1]
        flat[n] = row * shape[2] + zyx[n, 2] - start[2]
    return flat


@kernel
def _members(wanted: Array, held: Array) -> Mask:
    """`np.isin` for two rising lists."""
    found, at = np.zeros(len(wanted), np.bool_), 0
    for n in range(len(wanted)):
        while at < len(held) and held[at] < wanted[n]:
            at += 1
        found[n] = at < len(held) and held[at] == wanted[n]
    return found


@kernel
def _along(zyx: Array, axis: int, start: Array, shape: Array) -> Array:
    """The order in which each line along `axis` comes in one piece; a counting sort."""
    a, b = (1 if axis == 0 else 0), (1 if axis == 2 else 2)
    lines = np.empty(len(zyx), np.int32)
    places = np.zeros(shape[a] * shape[b] + 1, np.int64)
    for n in range(len(zyx)):
        lines[n] = (zyx[n, a] - start[a]) * shape[b] + zyx[n, b] - start[b]
        places[lines[n] + 1] += 1
    places = np.cumsum(places)
    order = np.empty(len(zyx), np.int32)
    for n in range(len(zyx)):
        order[places[lines[n]]] = n
        places[lines[n]] += 1
    return order


@kernel
def _spread(squared: Floats, order: Array, flat: Array, stride: int, step_mm: float) -> None:
    """One axis of the separable distance transform, over each unbroken run of voxels."""
    before = np.empty(len(order), np.float32)
    for n in range(len(order)):
        before[n] = squared[order[n]]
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
