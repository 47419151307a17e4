"""A coarse description of the whole head, which a network takes beside the scan itself.

A small patch cannot tell an artery from a vein of the same brightness. Where it lies in the head,
and which vessels hold the most contrast, can.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from angioflow.imaging.brain_core import brain_core, in_blocks
from angioflow.imaging.coarse import binned, largest_component
from angioflow.imaging.resample import resample
from angioflow.imaging.volume import Floats, Grid, Mask, Volume

CHANNELS = ("known", "left", "aside", "back", "up", "depth", "artery_level", "vein_level")
"""All are 0 where the scan shows too little of a head."""
KNOWN, LEFT, ASIDE, BACK, UP, DEPTH, ARTERY_LEVEL, VEIN_LEVEL = range(len(CHANNELS))
STEP_VOXELS = 8
"""The side of a context cell, in the network's voxels."""
PLACE_UNIT_MM = 40.0
LEVEL_UNIT_HU = 150.0

_LEVEL_BLOCK_MM, _BRAIN_BLOCK_MM = 1.5, 3.0
_DEPTH_UNIT_MM, _MAX_DEPTH_MM = 15.0, 30.0
# The front of the brain holds the large arteries. Its midline holds the straight sinus, once that
# is far enough back to be clear of the pineal gland and the posterior cerebral arteries.
_SINUS_BEHIND_MM, _SINUS_ASIDE_MM = 32.0, 12.0
_ARTERIES_ML, _SINUS_ML = 0.25, 0.1
# The inner brain of an adult holds 600 ml or more, and spans over 90 mm each way. The middle of
# a thinner slab or of a crop is not the head's.
_MIN_BRAIN_ML, _MIN_SPAN_MM = 250, 55


def head_context(scan: Volume, network_grid: Grid) -> Floats:
    """Shape (CHANNELS, z, y, x), with a cell for each STEP_VOXELS of `network_grid`.

    `scan` is a whole CT in HU. Places are measured from the middle of the brain. The levels are
    how bright the large arteries and the straight sinus are, which tells the phase of contrast.
    """
    shape = -(-np.array(network_grid.shape) // STEP_VOXELS)
    cells = network_grid.subgrid(shape, [(STEP_VOXELS - 1) / 2] * 3, STEP_VOXELS)
    context = np.zeros((len(CHANNELS), *cells.shape), np.float32)
    fine = in_blocks(scan, _LEVEL_BLOCK_MM)
    coarse = binned(fine, _BRAIN_BLOCK_MM)
    if (brain := _whole_brain(coarse)) is None:
        return context
    middle_mm = coarse.grid.points_mm(np.argwhere(brain)).mean(axis=0)
    places = cells.points_mm(np.moveaxis(np.indices(cells.shape), 0, -1)) - middle_mm
    context[KNOWN] = 1
    context[[LEFT, BACK, UP]] = np.moveaxis(places, -1, 0) / PLACE_UNIT_MM
    context[ASIDE] = np.abs(context[LEFT])
    depth_mm = resample(_depth_mm(brain, coarse.grid), cells, fill=-_MAX_DEPTH_MM).voxels
    context[DEPTH] = depth_mm / _DEPTH_UNIT_MM
    inside = resample(Volume(brain, coarse.grid), fine.grid, nearest=True).voxels
    left_mm, back_mm, _ = (fine.grid.points_mm(np.argwhere(inside)) - middle_mm).T
    values = fine.voxels[inside] - np.median(fine.voxels[inside])
    for channel, region, volume_ml in (
        (ARTERY_LEVEL, back_mm < 0, _ARTERIES_ML),
        (VEIN_LEVEL, (back_mm > _SINUS_BEHIND_MM) & (abs(left_mm) < _SINUS_ASIDE_MM), _SINUS_ML),
    ):
        brightest = np.sort(values[region])[-round(1000 * volume_ml / fine.grid.voxel_mm3) :]
        context[channel] = brightest[0] / LEVEL_UNIT_HU if brightest.size else 0
    return context


def context_of_patch(
    context: Floats, start: Sequence[int], size: Sequence[int], stride: Sequence[int]
) -> Floats:
    """The cells at every `stride` voxels of a patch, which may reach past the scan."""
    for axis, (first, length, step) in enumerate(zip(start, size, stride, strict=True)):
        voxels = first + np.arange(0, length, step) + step // 2
        context = context.take(voxels // STEP_VOXELS, axis + 1, mode="clip")
    return context


def _whole_brain(coarse: Volume) -> Mask | None:
    if (core := brain_core(coarse)) is None:
        return None
    brain = largest_component(core)
    span_mm = np.ptp(np.argwhere(brain), axis=0) * coarse.grid.spacing_zyx_mm
    volume_ml = np.count_nonzero(brain) * coarse.grid.voxel_mm3 / 1000
    whole = volume_ml >= _MIN_BRAIN_ML and span_mm.min() >= _MIN_SPAN_MM
    return ndimage.binary_fill_holes(brain) if whole else None


def _depth_mm(brain: Mask, grid: Grid) -> Volume:
    """Negative outside."""
    inside, outside = (
        ndimage.distance_transform_edt(mask, grid.spacing_zyx_mm) for mask in (brain, ~brain)
    )
    return Volume((inside - outside).clip(-_MAX_DEPTH_MM, _MAX_DEPTH_MM).astype(np.float32), grid)
