"""From a bone-free angiogram to a vessel mask: thresholds, snakes, then the lumen around them."""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask, Volume
from angioflow.imaging.zones import Flag
from angioflow.tracing.angiogram import Angiogram, on_ridge, scaled_angiogram
from angioflow.tracing.gaps import joined
from angioflow.tracing.lumen import lumen_probability
from angioflow.tracing.phansalkar import local_threshold
from angioflow.tracing.renyi import renyi_threshold
from angioflow.tracing.snake import trace_ridges
from angioflow.tracing.tubularity import curvatures

# Levels below are shares of a filled lumen. Phansalkar's threshold falls to nothing in empty
# regions, and beside a sinus would rise above thin vessels.
TRACKING_SIGMAS, TRACKING_LEVELS = 2.1, (0.12, 0.3)
# Means along a trace, which noise and enhancing tissue do not reach.
TRACE_SIGMAS, TRACE_LEVEL, TRACE_PROBABILITY = 3.0, 0.17, 0.2
SURE_SIGMAS = 5.0
MIN_ROUNDNESS = 0.45
# What a centreline voxel needs beside a labelled one, and on its own.
CENTRELINE_PROBABILITIES = (0.3, 0.06)

_NO_TRACKING = Flag.BONE_EDGE | Flag.MOVED
_NOT_TYPICAL = _NO_TRACKING | Flag.METAL | Flag.UNSEEN


@dataclass(frozen=True)
class VesselMask:
    vessels: VoxelSet
    part: Array
    """For each of their voxels, the number of its connected part."""
    expected_dice: float
    """What the lumen network's probabilities expect of the mask. It knows nothing of vessels that
    are too faint to see."""


def segment_vessels(
    enhancement: Volume,
    noise: float,
    min_length_mm: float,
    flags: Array | None = None,
    late: VoxelSet | None = None,
) -> VesselMask:
    """`enhancement` is 0 in the background. `flags` are separation's, if it ran, and `late` are the
    voxels whose blood came late."""

    def flagged(voxels: VoxelSet) -> Array:
        return np.full(len(voxels), Flag.CRANIAL) if flags is None else voxels.values(flags)

    def typical(voxels: VoxelSet) -> Mask:
        return np.asarray(flagged(voxels) & (Flag.CRANIAL | _NOT_TYPICAL) == Flag.CRANIAL)

    image = scaled_angiogram(enhancement, noise, typical, late)
    if image is None:
        nothing = np.empty(0, np.int64)
        return VesselMask(VoxelSet(nothing, enhancement.grid), nothing, 0.0)
    voxels = image.voxels
    allowed = flagged(voxels) & _NO_TRACKING == 0
    threshold = np.clip(local_threshold(voxels, image.values), *TRACKING_LEVELS)
    trackable = allowed & (image.smooth > np.maximum(threshold, TRACKING_SIGMAS * image.noise))
    probability = lumen_probability(image)
    traced = _centrelines(image, trackable, probability, min_length_mm)
    inside = probability > 0.5
    # A vessel thinner than a voxel may hold no voxel's centre for sure, and is kept as its
    # centreline.
    least = np.where(voxels.highest_near(inside, 1), *CENTRELINE_PROBABILITIES)
    inside |= traced & (probability > least)
    part = joined(image, inside, traced & inside, probability, allowed)
    inside = part >= 0
    near = voxels.highest_near(inside, 2)
    dice = (
        2 * probability[inside].sum() / max(np.count_nonzero(inside) + probability[near].sum(), 1)
    )
    return VesselMask(voxels[inside], part[inside], float(dice))


def _centrelines(
    image: Angiogram, trackable: Mask, probability: Floats, min_length_mm: float
) -> Mask:
    """The voxels of those snakes that follow a vessel: beyond doubt, or long, clear and round."""
    voxels, smooth, noise = image.voxels, image.smooth, image.noise
    seeds = np.flatnonzero(trackable & on_ridge(voxels, smooth))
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

    sure = trackable & (smooth > np.maximum(renyi_threshold(smooth), SURE_SIGMAS * noise))
    steepest, second = map(mean_along, curvatures(voxels, voxels.blurred(smooth, 1.0), place))
    tubular = (points * traces.step_mm >= min_length_mm) & (second > MIN_ROUNDNESS * steepest)
    clear = mean_along(smooth[place]) > mean_along(
        np.maximum(TRACE_SIGMAS * noise[place], TRACE_LEVEL)
    )
    clear &= mean_along(probability[place]) > TRACE_PROBABILITY
    accepted = clear & (tubular | (mean_along(sure[place]) > 0.5))
    traced = np.zeros(len(voxels), bool)
    traced[place[known & accepted[traces.trace]]] = True
    return traced
