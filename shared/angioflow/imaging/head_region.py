"""The part of a CT that is worth a network's time."""

import numpy as np
from scipy import ndimage

from angioflow.imaging.brain_core import in_blocks
from angioflow.imaging.coarse import components
from angioflow.imaging.volume import Box, Volume, bounding_box

_BLOCK_MM = 3.0
_AIR_BELOW_HU = -500
# Of the largest piece; the head holder, the table and tubes fall apart into smaller ones.
_MIN_PIECE_SHARE = 0.2


def head_region(scan: Volume) -> Volume:
    """A coarse mask of the head, with a margin of one block. If no head is found, it covers the
    scan."""
    coarse = in_blocks(scan, _BLOCK_MM)
    tissue = coarse.voxels > _AIR_BELOW_HU
    pieces = components(ndimage.binary_erosion(tissue, border_value=1), 6)
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    core = (sizes >= _MIN_PIECE_SHARE * sizes.max())[pieces]
    head = ndimage.binary_dilation(ndimage.binary_dilation(core, iterations=2) & tissue)
    return Volume(ndimage.binary_fill_holes(head) if sizes.any() else core, coarse.grid)


def head_box(head: Volume, scan: Volume) -> Box:
    """The box around the head, on the scan's grid."""
    box = bounding_box(head.voxels)
    return tuple(
        slice(part.start * step, size if part.stop == blocks else part.stop * step)
        for part, step, size, blocks in zip(
            box, _steps(head, scan), scan.grid.shape, head.grid.shape, strict=True
        )
    )


def touches_head(head: Volume, scan: Volume, box: Box) -> bool:
    blocks = tuple(
        slice(min(part.start // step, count - 1), -(-part.stop // step))
        for part, step, count in zip(box, _steps(head, scan), head.grid.shape, strict=True)
    )
    return bool(head.voxels[blocks].any())


def head_mask(head: Volume, scan: Volume) -> Volume:
    """The head's mask on the scan's grid, whose last voxels may not fill a block."""
    mask = head.voxels
    for axis, (step, size) in enumerate(zip(_steps(head, scan), scan.grid.shape, strict=True)):
        mask = mask.take(np.arange(size) // step, axis, mode="clip")
    return Volume(mask, scan.grid)


def _steps(head: Volume, scan: Volume) -> list[int]:
    return [round(step) for step in head.grid.spacing_zyx_mm / scan.grid.spacing_zyx_mm]
