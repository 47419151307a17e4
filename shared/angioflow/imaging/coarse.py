"""Smaller copies of a volume, and morphology in millimetres on them."""

import cc3d
import numpy as np
from scipy import ndimage

from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume, bounding_box


def binned(volume: Volume, voxel_mm: float) -> Volume:
    """Block means of 16-bit voxels; a block with any NO_DATA is NO_DATA."""
    fine = volume.grid
    factors = np.clip(np.rint(voxel_mm / fine.spacing_zyx_mm), 1, fine.shape).astype(np.int64)
    if (factors == 1).all():
        return volume
    grid = fine.subgrid(fine.shape // factors, (factors - 1) / 2, factors)
    means = np.empty(grid.shape, np.int16)
    _block_means(np.ascontiguousarray(volume.voxels), factors, means)
    return Volume(means, grid)


@kernel
def _block_means(voxels: Array, factors: Array, out: Array) -> None:
    fz, fy, fx = factors
    sums, totals = np.empty(voxels.shape[2], np.float32), np.empty(voxels.shape[2], np.float32)
    rounded = np.empty(voxels.shape[2], np.int16)
    scale = np.float32(1 / (fz * fy * fx))
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            sums[:] = 0
            for k in range(fz):
                for j in range(fy):
                    row = voxels[z * fz + k, y * fy + j]
                    for x in range(len(row)):
                        sums[x] += np.float32(-1e12) if row[x] == NO_DATA else np.float32(row[x])
            means = out[z, y]
            # Summed at every x, not only at the blocks' first, because that vectorises.
            totals[:] = 0
            for i in range(fx):
                shifted = sums[i:]
                for x in range(len(shifted)):
                    totals[x] += shifted[x]
            for x in range(len(totals)):
                rounded[x] = max(np.rint(totals[x] * scale), np.float32(NO_DATA))
            for x in range(len(means)):
                means[x] = rounded[np.uint64(x * fx)]


def cube_means(volume: Volume, side_mm: float) -> Array:
    """Around each voxel, over the odd number of voxels that is nearest to this side."""
    size = 2 * np.floor(side_mm / volume.grid.spacing_zyx_mm / 2 + 0.01).astype(int) + 1
    means: Array = ndimage.uniform_filter(volume.voxels, size)
    return means


def distance_to_mm(mask: Mask, grid: Grid) -> Floats:
    """Infinite everywhere if the mask is empty."""
    if not mask.any():
        return np.full(mask.shape, np.inf)
    distance: Floats = ndimage.distance_transform_edt(~mask, grid.spacing_zyx_mm)
    return distance


def signed_depth_mm(mask: Mask, grid: Grid) -> Floats:
    """The distance to the mask's surface: positive inside, and negative outside."""
    return (distance_to_mm(~mask, grid) - distance_to_mm(mask, grid)).astype(np.float32)


def dilated(mask: Mask, grid: Grid, radius_mm: float) -> Mask:
    grown = np.zeros_like(mask)
    box = bounding_box(mask, np.ceil(radius_mm / grid.spacing_zyx_mm))
    grown[box] = distance_to_mm(mask[box], grid) <= radius_mm
    return grown


def components(mask: Mask, connectivity: int = 26) -> Array:
    labels: Array = cc3d.connected_components(mask, connectivity=connectivity, binary_image=True)
    return labels


def largest_component(mask: Mask) -> Mask:
    labels = components(mask, 6)
    largest: Mask = mask & (labels == np.bincount(labels[mask], minlength=1).argmax())
    return largest


def touching(mask: Mask, anchor: Mask, connectivity: int = 26) -> Mask:
    """The components of `mask` that overlap `anchor`."""
    labels = components(mask, connectivity)
    kept = np.zeros(int(labels.max()) + 1, bool)
    kept[labels[mask & anchor]] = True
    return kept[labels]
