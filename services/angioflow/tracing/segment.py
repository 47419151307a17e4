"""From a bone-free angiogram to a vessel mask: thresholds, snakes, then the lumen around them."""

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask, Volume
from angioflow.imaging.zones import Flag
from angioflow.tracing.lumen import fill_of_lumen
from angioflow.tracing.phansalkar import local_threshold
from angioflow.tracing.renyi import renyi_threshold
from angioflow.tracing.snake import trace_ridges
from angioflow.tracing.tubularity import curvatures
from angioflow.vessels.bolus import lumen_level

BRIGHT_SIGMAS, MIN_SPECK_MM3 = 3.0, 1.0
SMOOTHING_VOXELS = 0.5
# Levels below are shares of a filled lumen. Phansalkar's threshold falls to nothing in empty
# regions, and beside a sinus would rise above thin vessels.
TRACKING_SIGMAS, TRACKING_LEVELS = 2.1, (0.12, 0.3)
# Means along a trace, which noise alone does not reach.
TRACE_SIGMAS, TRACE_LEVEL = 3.5, 0.22
SURE_SIGMAS = 5.0
MIN_ROUNDNESS = 0.45

_NO_TRACKING = Flag.BONE_EDGE | Flag.MOVED
_NOT_TYPICAL = _NO_TRACKING | Flag.METAL | Flag.UNSEEN


def segment_vessels(
    enhancement: Volume, noise: float, min_length_mm: float, flags: Array | None = None
) -> VoxelSet:
    """`enhancement` is 0 in the background. `flags` are separation's, if it ran."""
    image = enhancement.voxels
    bright = VoxelSet.of(image > BRIGHT_SIGMAS * noise, enhancement.grid)
    bright = bright[bright.in_parts_of(MIN_SPECK_MM3)]
    if not bright:
        return bright
    voxels = bright.dilated(2)
    values = voxels.values(image).astype(np.float32)
    smooth = voxels.blurred(values, SMOOTHING_VOXELS)
    typical, trackable = bright, np.ones(len(voxels), bool)
    if flags is not None:
        typical = bright[bright.values(flags) & (Flag.CRANIAL | _NOT_TYPICAL) == Flag.CRANIAL]
        trackable = voxels.values(flags) & _NO_TRACKING == 0
    level = max(lumen_level(smooth[voxels.places_of(typical or bright)], noise), noise)
    values, smooth, noise = values / level, smooth / level, noise / level

    threshold = np.clip(local_threshold(voxels, values), *TRACKING_LEVELS)
    trackable &= smooth > np.maximum(threshold, TRACKING_SIGMAS * noise)
    traced = _centrelines(voxels, smooth, trackable, noise, min_length_mm)
    fill = fill_of_lumen(voxels, values, noise)
    inside = fill > 0.5
    # A vessel thinner than a voxel may fill none by half, and is kept as its centreline.
    inside |= traced & ((fill > 1 / 3) | ~voxels.highest_near(inside, 1))
    part = voxels[inside].components()
    return voxels[inside][np.isin(part, part[traced[inside]])]


def _centrelines(
    voxels: VoxelSet, smooth: Floats, trackable: Mask, noise: float, min_length_mm: float
) -> Mask:
    """The voxels of those snakes that follow a vessel: beyond doubt, or long, clear and round."""
    on_ridge = (smooth >= smooth[voxels.neighbours].max(axis=1)).sum(axis=0) >= 2
    seeds = np.flatnonzero(trackable & on_ridge)
    traces = trace_ridges(
        voxels.dense(smooth, np.float32),
        voxels.dense(trackable, bool),
        voxels.indices_zyx[seeds[np.argsort(-smooth[seeds], kind="stable")]],
        voxels.grid.spacing_zyx_mm,
    )
    place = np.minimum(np.searchsorted(voxels.flat, traces.flat), len(voxels) - 1)
    known = voxels.flat[place] == traces.flat
    points = np.bincount(traces.trace)

    def mean_along(of_point: Array) -> Floats:
        return np.bincount(traces.trace, of_point * known, len(points)) / points

    sure = trackable & (smooth > max(renyi_threshold(smooth), SURE_SIGMAS * noise))
    steepest, second = map(mean_along, curvatures(voxels, voxels.blurred(smooth, 1.0), place))
    tubular = (points * traces.step_mm >= min_length_mm) & (second > MIN_ROUNDNESS * steepest)
    clear = mean_along(smooth[place]) > max(TRACE_SIGMAS * noise, TRACE_LEVEL)
    accepted = clear & (tubular | (mean_along(sure[place]) > 0.5))
    traced = np.zeros(len(voxels), bool)
    traced[place[known & accepted[traces.trace]]] = True
    return traced
