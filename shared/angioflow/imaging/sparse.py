"""A set of voxels that knows its neighbours.

Vessels fill about a hundredth of a scan, so filters run on them alone, not on the volume.
"""

from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse
from scipy.sparse import csgraph

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume, canonical_grid

# Small enough that a chunk's mask stays in the processor's cache.
_CHUNK_VOXELS = 1 << 19


class VoxelSet:
    """`flat` holds sorted indices into the raveled grid; values are arrays in the same order."""

    def __init__(self, flat: Array, grid: Grid) -> None:
        self.flat, self.grid = flat, grid

    @classmethod
    def of(cls, mask: Array, grid: Grid) -> "VoxelSet":
        rows = mask.reshape(-1, grid.shape[2])
        return cls(np.flatnonzero(mask) if mask.dtype == bool else _nonzero(rows), grid)

    def __len__(self) -> int:
        return len(self.flat)

    def __getitem__(self, chosen: Mask) -> "VoxelSet":
        return VoxelSet(self.flat[chosen], self.grid)

    @cached_property
    def indices_zyx(self) -> Array:
        return _unravel(self.flat, np.array(self.grid.shape))

    def points_mm(self) -> Floats:
        return self.grid.points_mm(self.indices_zyx)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The first index and the shape of the box that leaves one empty voxel all round."""
        if not len(self):
            return np.zeros(3, np.int64), np.full(3, 2)
        start = np.array([int(axis.min()) - 1 for axis in self.indices_zyx.T])
        return start, np.array([int(axis.max()) + 2 for axis in self.indices_zyx.T]) - start

    @cached_property
    def in_box(self) -> Array:
        """Sorted indices into the raveled `box`, where no step to a neighbour wraps round."""
        (z, y, _), (start, (_, rows, columns)) = self.indices_zyx.T, self.box
        _, own_rows, own_columns = self.grid.shape
        flat: Array = self.flat - ((start[0] * rows + start[1]) * columns + start[2])
        flat += z * (rows * columns - own_rows * own_columns) + y * (columns - own_columns)
        return flat

    @cached_property
    def neighbours(self) -> Array:
        """(axis, side, voxel): each face neighbour's place in the set, else the voxel's own."""
        return _neighbours(self.flat, self.indices_zyx, np.array(self.grid.shape))

    @cached_property
    def pairs(self) -> Array:
        """(2, n): each pair of face neighbours, once."""
        own = np.broadcast_to(np.arange(len(self), dtype=np.int32), (3, len(self)))
        present = self.neighbours[:, 1] != own
        return np.stack([own[present], self.neighbours[:, 1][present]])

    def touching_pairs(self) -> Array:
        """(2, n): each pair that shares a face, an edge or a corner, once."""
        _, rows, columns = self.box[1]
        flat, pairs = self.in_box, []
        for z, y, x in list(product((-1, 0, 1), repeat=3))[14:]:
            wanted = flat + (z * rows + y) * columns + x
            found = np.searchsorted(flat, wanted).clip(max=len(flat) - 1)
            hits = np.flatnonzero(flat[found] == wanted)
            pairs.append([hits, found[hits]])
        return np.concatenate(pairs, axis=1)

    def places_of(self, other: "VoxelSet") -> Array:
        """Where the voxels of a subset stand in this set."""
        return np.searchsorted(self.flat, other.flat)

    def within(self, other: "VoxelSet") -> Mask:
        """Which of these voxels `other`, on the same grid, holds too."""
        return _members(self.flat, other.flat, 0)

    def on_surface(self) -> Mask:
        """Which voxels have a face to the background or to the outside of the grid."""
        _, rows, columns = self.box[1]
        inner = np.ones(len(self), bool)
        for step in (1, int(columns), int(rows * columns)):
            inner &= _members(self.in_box, self.in_box, step)
            inner &= _members(self.in_box, self.in_box, -step)
        return ~inner

    def flat_on(self, grid: Grid) -> Array:
        """Indices into another raveled grid that holds these voxels, with its axes in any order."""
        matrix = np.rint(np.linalg.solve(grid.index_to_lps, self.grid.index_to_lps)).astype(int)
        if np.array_equal(matrix, np.eye(4)) and grid.shape == self.grid.shape:
            return self.flat
        _, rows, columns = grid.shape
        steps = np.array([rows * columns, columns, 1]) @ matrix[:3]
        flat: Array = self.indices_zyx @ steps[:3] + steps[3]
        return flat

    def values(self, volume: Array) -> Array:
        return volume.take(self.flat)

    def dense(self, values: ArrayLike, dtype: DTypeLike) -> Array:
        volume = np.zeros(self.grid.shape, dtype)
        volume.reshape(-1)[self.flat] = values
        return volume

    def painted_box(self, values: Array | int = 1) -> Array:
        voxels = np.zeros(self.box[1], np.uint8)
        voxels.reshape(-1)[self.in_box] = values
        return voxels

    def dilated(self, steps: int) -> "VoxelSet":
        """With all voxels that lie within so many face-to-face steps."""
        mask = np.zeros(self.grid.shape, bool)
        _mark_around(self.indices_zyx, steps, mask)
        return VoxelSet.of(mask, self.grid)

    def components(self, alike: Array | None = None) -> Array:
        """A number for each face-connected part; with `alike`, parts also end where it changes."""
        pairs = self.pairs
        if alike is not None:
            pairs = pairs[:, alike[pairs[0]] == alike[pairs[1]]]
        return linked_groups(pairs, len(self))

    def in_parts_of(self, at_least_mm3: float) -> Mask:
        """Which voxels belong to a connected part this large."""
        part = self.components()
        large: Mask = np.bincount(part)[part] * self.grid.voxel_mm3 >= at_least_mm3
        return large

    def blurred(self, values: Array, sigma_voxels: float) -> Floats:
        """Near a Gaussian. The set's border reflects."""
        result = values.astype(np.float32)
        passes = int(np.ceil(sigma_voxels**2 / 0.6))
        for before, after in [*self.neighbours] * passes:
            result = _spread(result, before, after, np.float32(sigma_voxels**2 / passes / 2))
        return result

    def highest_near(self, values: Array, steps: int) -> Array:
        """The maximum over a cube, as far as it can be reached inside the set."""
        for before, after in [*self.neighbours] * steps:
            values = np.maximum(values, np.maximum(values[before], values[after]))
        return values

    def cells(self, size_mm: float) -> tuple[Array, Grid]:
        """The cube of about this size that each voxel lies in, as flat indices into their grid."""
        factors = np.maximum(np.rint(size_mm / self.grid.spacing_zyx_mm), 1).astype(np.int32)
        grid = self.grid.subgrid(-(self.grid.shape // -factors), (factors - 1) / 2, factors)
        return np.ravel_multi_index(tuple((self.indices_zyx // factors).T), grid.shape), grid

    def fill_of_cells(self, size_mm: float, weights: Array | None = None) -> Volume:
        """The share of each of the `cells` that the set fills; voxels may count for less than 1."""
        cells, grid = self.cells(size_mm)
        sums = np.bincount(cells, weights, int(np.prod(grid.shape))).reshape(grid.shape)
        return Volume(sums * (self.grid.voxel_mm3 / grid.voxel_mm3), grid)


def nonzero_voxels(volume: Volume) -> tuple[VoxelSet, Array]:
    """The voxels that are not 0, and their values.

    The set's grid is canonical, so that no tie is broken by how a file stored its axes.
    """
    rows = np.ascontiguousarray(volume.voxels).reshape(-1, volume.grid.shape[2])
    stored = VoxelSet(_nonzero(rows), volume.grid)
    grid = canonical_grid(volume.grid)
    flat = stored.flat_on(grid)
    order = np.argsort(flat, kind="stable")
    return VoxelSet(flat[order], grid), stored.values(rows)[order]


def linked_groups(links: Array, count: int) -> Array:
    """A group number for each of `count` items, given the (2, n) pairs that are linked."""
    graph = sparse.coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    groups: Array = csgraph.connected_components(graph, directed=False)[1]
    return groups


def _nonzero(rows: Array) -> Array:
    """`np.flatnonzero`, which is slow on all but booleans."""
    step = max(_CHUNK_VOXELS // rows.shape[1], 1)
    starts = range(0, len(rows), step)
    return np.concatenate(
        [np.flatnonzero(rows[n : n + step] != 0) + n * rows.shape[1] for n in starts]
    )


@kernel
def _unravel(flat: Array, shape: Array) -> Array:
    """Divides once a row, not once a voxel."""
    indices = np.empty((len(flat), 3), np.int32)
    z = y = row_start = 0
    for n in range(len(flat)):
        if not 0 <= flat[n] - row_start < shape[2]:
            row = flat[n] // shape[2]
            z, y, row_start = row // shape[1], row % shape[1], row * shape[2]
        indices[n, 0], indices[n, 1], indices[n, 2] = z, y, flat[n] - row_start
    return indices


@kernel
def _members(wanted: Array, held: Array, step: int) -> Mask:
    """`np.isin(wanted + step, held)` for two sorted lists."""
    found, at = np.empty(len(wanted), np.bool_), 0
    for n in range(len(wanted)):
        while at < len(held) and held[at] < wanted[n] + step:
            at += 1
        found[n] = at < len(held) and held[at] == wanted[n] + step
    return found


@kernel
def _neighbours(flat: Array, indices: Array, shape: Array) -> Array:
    table = np.empty((3, 2, len(flat)), np.int32)
    stride = 1
    for axis in range(2, -1, -1):
        # Assigning a whole array here would take numba two seconds to compile.
        for voxel in range(len(flat)):
            table[axis, 0, voxel] = table[axis, 1, voxel] = voxel
        # Both lists are sorted, so one sweep pairs them up.
        ahead = 0
        for voxel in range(len(flat)):
            wanted = flat[voxel] + stride
            while ahead < len(flat) - 1 and flat[ahead] < wanted:
                ahead += 1
            if flat[ahead] == wanted and indices[voxel, axis] < shape[axis] - 1:
                table[axis, 1, voxel] = ahead
                table[axis, 0, ahead] = voxel
        stride *= shape[axis]
    return table


@kernel
def _mark_around(indices: Array, steps: int, mask: Array) -> None:
    nz, ny, _ = mask.shape
    for voxel in range(len(indices)):
        z, y, x = indices[voxel, 0], indices[voxel, 1], indices[voxel, 2]
        for k in range(max(z - steps, 0), min(z + steps + 1, nz)):
            reach = steps - abs(k - z)
            for j in range(max(y - reach, 0), min(y + reach + 1, ny)):
                left = reach - abs(j - y)
                for i in range(max(x - left, 0), min(x + left + 1, mask.shape[2])):
                    mask[k, j, i] = True


@kernel
def _spread(values: Array, before: Array, after: Array, share: np.float32) -> Array:
    out = np.empty(len(values), np.float32)
    for voxel in range(len(values)):
        own = values[voxel]
        out[voxel] = own + share * (values[before[voxel]] + values[after[voxel]] - own - own)
    return out
