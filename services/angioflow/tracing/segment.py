"""From a bone-free angiogram to a vessel mask: thresholds, snakes, then the lumen around them."""

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Mask, Volume
from angioflow.tracing.lumen import lumen
from angioflow.tracing.normalisation import lumen_level
from angioflow.tracing.phansalkar import local_threshold
from angioflow.tracing.renyi import renyi_threshold
from angioflow.tracing.snake import trace_ridges

# Phansalkar's threshold falls to nothing in empty regions, so it needs a floor.
FLOOR_SIGMAS, FLOOR_FULLNESS = 3.0, 0.12
MIN_SPECK_MM3 = 1.0
SMOOTHING_MM = 0.3
# The mean along a trace, which noise alone does not reach.
TRACE_SIGMAS, TRACE_FULLNESS = 3.5, 0.22
DEBUG = {}


def segment_vessels(
    enhancement: Volume, noise: float, min_length_mm: float, suspect: Mask | None = None
) -> VoxelSet:
    """`enhancement` is 0 in the background. No trace starts or runs in `suspect` voxels."""
    image, grid = enhancement.voxels, enhancement.grid
    bright = VoxelSet.of(image > FLOOR_SIGMAS * noise, grid)
    speck = bright.components()
    bright = bright[np.bincount(speck)[speck] * grid.voxel_mm3 >= MIN_SPECK_MM3]
    if not len(bright):
        return bright
    level = lumen_level(image.take(bright.flat))
    voxels = bright.dilated(2)
    values, noise = image.take(voxels.flat) / np.float32(level), noise / level
    smooth = voxels.blurred(values, SMOOTHING_MM)

    floor = max(FLOOR_SIGMAS * noise * 0.7, FLOOR_FULLNESS)
    tracked = smooth > np.clip(local_threshold(voxels, values), floor, max(floor, 0.3))
    if suspect is not None:
        tracked &= ~suspect.take(voxels.flat)
    # Tracing starts where a vessel is beyond doubt; fainter ridges then add to it.
    sure = tracked & (smooth > max(renyi_threshold(smooth), 5 * noise))
    seeds = np.flatnonzero(tracked & _on_ridge(voxels, smooth))
    seeds = seeds[np.argsort(-smooth[seeds], kind="stable")]
    traces = trace_ridges(
        voxels.dense(smooth, np.float32),
        voxels.dense(tracked, bool),
        voxels.indices_zyx[seeds],
        grid.spacing_zyx_mm,
    )
    place = np.minimum(np.searchsorted(voxels.flat, traces.flat), len(voxels) - 1)
    known = voxels.flat[place] == traces.flat
    points = np.bincount(traces.trace)

    def mean_along(of_voxel: Array) -> Array:
        return np.bincount(traces.trace, of_voxel[place] * known, len(points)) / points

    long = points * traces.step_mm >= min_length_mm
    clear = mean_along(smooth) > max(TRACE_SIGMAS * noise, TRACE_FULLNESS)
    accepted = clear & (long | (mean_along(sure) > 0.3))
    traced = np.zeros(len(voxels), bool)
    traced[place[known & accepted[traces.trace]]] = True
    DEBUG.update(
        voxels=voxels,
        values=values,
        noise=noise,
        traced=traced,
        level=level,
        smooth=smooth,
        tracked=tracked,
        n=len(points),
        renyi=renyi_threshold(smooth),
    )

    inside = lumen(voxels, values, noise) | traced
    mask, traced = voxels[inside], traced[inside]
    part = mask.components()
    return mask[np.isin(part, part[traced])]


def _on_ridge(voxels: VoxelSet, values: Array) -> Mask:
    """A local maximum along at least two axes."""
    peaks: Mask = (values >= values[voxels.neighbours].max(axis=1)).sum(axis=0) >= 2
    return peaks
