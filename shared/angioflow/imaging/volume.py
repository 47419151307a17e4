"""A volume and its place in the patient.

Arrays are indexed (z, y, x), with x fastest in memory, as files store them. Points are (x, y, z)
in LPS millimetres, as in DICOM and ITK: x runs to the patient's left, y backwards and z upwards.
"""

from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Box = tuple[slice, ...]

# NIfTI holds geometry in single precision.
SAME_PLACE_MM = 1e-2


def transform_points(matrix: Floats, points: ArrayLike) -> Floats:
    """Apply a 4 x 4 matrix to points of shape (..., 3)."""
    moved: Floats = np.asarray(points) @ matrix[:3, :3].T + matrix[:3, 3]
    return moved


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    index_to_lps: Floats
    """4 x 4, from a (z, y, x) index to the voxel's centre."""

    @classmethod
    def axial(
        cls, shape: tuple[int, ...], spacing_zyx_mm: ArrayLike, origin_lps_mm: ArrayLike = 0.0
    ) -> "Grid":
        matrix = np.eye(4)
        matrix[:3, :3] = np.eye(3)[::-1] * np.asarray(spacing_zyx_mm)
        matrix[:3, 3] = origin_lps_mm
        return cls(tuple(int(n) for n in shape), matrix)

    @property
    def spacing_zyx_mm(self) -> Floats:
        spacing: Floats = np.linalg.norm(self.index_to_lps[:3, :3], axis=0)
        return spacing

    @property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.index_to_lps[:3, :3])))

    def points_mm(self, indices_zyx: ArrayLike) -> Floats:
        return transform_points(self.index_to_lps, indices_zyx)

    def indices_zyx(self, points_lps_mm: ArrayLike) -> Floats:
        return transform_points(np.linalg.inv(self.index_to_lps), points_lps_mm)

    def corners_mm(self) -> Floats:
        return self.points_mm(list(product(*[(0, n - 1) for n in self.shape])))

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(
            self.corners_mm(), other.corners_mm(), rtol=0, atol=SAME_PLACE_MM
        )

    def subgrid(self, shape: ArrayLike, start_zyx: ArrayLike, step_zyx: ArrayLike = 1.0) -> "Grid":
        """The grid whose index i lies at this grid's index `start + step * i`."""
        matrix = np.eye(4)
        matrix[:3, :3] *= np.asarray(step_zyx)
        matrix[:3, 3] = start_zyx
        return Grid(tuple(int(n) for n in np.asarray(shape)), self.index_to_lps @ matrix)

    def cropped(self, box: Box) -> "Grid":
        start, stop, _ = np.array([s.indices(n) for s, n in zip(box, self.shape, strict=True)]).T
        return self.subgrid(stop - start, start)

    def respaced(self, spacing_zyx_mm: ArrayLike) -> "Grid":
        """About the same field of view, with the same centre and another voxel size."""
        step = np.asarray(spacing_zyx_mm) / self.spacing_zyx_mm
        shape = np.maximum(np.rint(self.shape / step), 1)
        return self.subgrid(shape, (np.subtract(self.shape, 1) - (shape - 1) * step) / 2, step)


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: Array
    grid: Grid

    def __post_init__(self) -> None:
        if self.voxels.shape != self.grid.shape:
            raise ValueError(f"Voxels of shape {self.voxels.shape} on a grid of {self.grid.shape}.")

    def cropped(self, box: Box) -> "Volume":
        return Volume(self.voxels[box], self.grid.cropped(box))

    def oriented_like(self, target: Grid) -> "Volume":
        """Flip and swap axes to run as `target`'s do. No voxel changes its value or place."""
        order, flips, grid = _reorientation(self.grid, target)
        voxels = np.flip(self.voxels.transpose(order), tuple(np.flatnonzero(flips)))
        return Volume(np.ascontiguousarray(voxels), grid)

    def canonical(self) -> "Volume":
        """Axes running up, backwards and to the left, so that no result depends on storage."""
        return self.oriented_like(_CANONICAL)


def canonical_grid(grid: Grid) -> Grid:
    return _reorientation(grid, _CANONICAL)[2]


def bounding_box(mask: Array, margin: ArrayLike = 0) -> Box:
    """The box around the non-zero voxels, widened by `margin` voxels; empty for an empty mask."""
    rows: Any = mask.any(axis=2)
    plane: Any = mask.any(axis=0)
    hits = [rows.any(axis=1), rows.any(axis=0), plane.any(axis=0)]
    if not hits[0].any():
        return (slice(0, 0),) * 3
    return tuple(
        slice(max(int(hit.argmax() - pad), 0), min(int(n - hit[::-1].argmax() + pad), n))
        for hit, pad, n in zip(hits, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )


def _reorientation(grid: Grid, target: Grid) -> tuple[list[int], Mask, Grid]:
    own, wanted = (g.index_to_lps[:3, :3] / g.spacing_zyx_mm for g in (grid, target))
    cosines = own.T @ wanted
    order = list(max(permutations(range(3)), key=lambda p: np.abs(cosines[p, range(3)]).sum()))
    flips = cosines[order, range(3)] < 0
    swapped = Grid(tuple(grid.shape[axis] for axis in order), grid.index_to_lps[:, [*order, 3]])
    start = flips * np.subtract(swapped.shape, 1)
    return order, flips, swapped.subgrid(swapped.shape, start, np.where(flips, -1, 1))


_CANONICAL = Grid.axial((1, 1, 1), 1.0)
