"""A coarse description of the whole head, which a network takes beside the scan itself.

A small patch cannot tell an artery from a vein of the same brightness. Where it lies in the head,
and which vessels hold the most contrast, can.
"""

from collections.abc import Iterable

import numpy as np

from angioflow.imaging.coarse import signed_depth_mm
from angioflow.imaging.head_summary import HeadSummary
from angioflow.imaging.resample import resample
from angioflow.imaging.volume import Floats, Grid, Volume

CHANNELS = ("known", "left", "aside", "back", "up", "depth", "artery_level", "vein_level")
"""All are 0 where the scan shows too little of a head."""
KNOWN, LEFT, ASIDE, BACK, UP, DEPTH, ARTERY_LEVEL, VEIN_LEVEL = range(len(CHANNELS))
_CELL_VOXELS = 8
_PLACE_UNIT_MM, _LEVEL_UNIT_HU = 40.0, 150.0
_DEPTH_UNIT_MM, _MAX_DEPTH_MM = 15.0, 30.0


def head_context(head: HeadSummary | None, network_grid: Grid) -> Floats:
    """Shape (CHANNELS, z, y, x), in coarse cells that cover `network_grid`.

    Places are measured from the middle of the brain, and depth from its surface.
    """
    shape = -(-np.array(network_grid.shape) // _CELL_VOXELS)
    cells = network_grid.subgrid(shape, [(_CELL_VOXELS - 1) / 2] * 3, _CELL_VOXELS)
    context = np.zeros((len(CHANNELS), *cells.shape), np.float32)
    if head is None:
        return context
    places_mm = cells.points_mm(np.moveaxis(np.indices(cells.shape), 0, -1)) - head.middle_lps_mm
    context[KNOWN] = 1
    context[[LEFT, BACK, UP]] = np.moveaxis(places_mm, -1, 0) / _PLACE_UNIT_MM
    context[ASIDE] = np.abs(context[LEFT])
    depth_mm = resample(_depth_mm(head.brain), cells, fill=-_MAX_DEPTH_MM).voxels
    context[DEPTH] = depth_mm / _DEPTH_UNIT_MM
    context[ARTERY_LEVEL] = head.artery_hu / _LEVEL_UNIT_HU
    context[VEIN_LEVEL] = head.vein_hu / _LEVEL_UNIT_HU
    return context


def context_of_patch(
    context: Floats, start: Iterable[int], size: Iterable[int], stride: Iterable[int]
) -> Floats:
    """The cells at every `stride` voxels of a patch, which may reach past the scan."""
    z, y, x = (
        ((first + np.arange(0, length, step) + step // 2) // _CELL_VOXELS).clip(0, cells - 1)
        for first, length, step, cells in zip(start, size, stride, context.shape[1:], strict=True)
    )
    return context[:, z[:, None, None], y[:, None], x]


def _depth_mm(brain: Volume) -> Volume:
    """Negative outside."""
    depth_mm = signed_depth_mm(brain.voxels, brain.grid)
    return Volume(depth_mm.clip(-_MAX_DEPTH_MM, _MAX_DEPTH_MM), brain.grid)
