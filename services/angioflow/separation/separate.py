"""From registered frames to an artery-only and a vein-only volume, and what is unsure in them."""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Mask
from angioflow.imaging.zones import Flag
from angioflow.records.labels import ARTERY, VEIN
from angioflow.separation.algorithm_1 import suppress
from angioflow.separation.artefacts import metal_and_streaks, moved_on_its_own
from angioflow.separation.bone_edges import bone_rim_hu
from angioflow.separation.series import Series, fill_gaps
from angioflow.separation.time_curves import split_by_curves
from angioflow.vessels.bolus import (
    Bolus,
    deviation_above,
    enhancing,
    find_bolus,
    spread_out,
)

# A voxel is unseen when the frames that missed it carry this share of the fit.
MAX_MISSING_WEIGHT = 0.3
MAX_TRUSTED_RIM_HU = 40.0
BLOOD_ABOVE_BRAIN_HU = 10.0


@dataclass(frozen=True)
class Separation:
    """Dense volumes on the series' grid."""

    artery_hu: Array
    vein_hu: Array
    noise_hu: tuple[float, float]
    time_to_peak_s: Array
    flags: Array
    bolus: Bolus
    baseline_enhancement_hu: float


def separate(series: Series, *, algorithm_1: bool) -> Separation:
    """Fills the gaps of `series.hu` in place."""
    head, hu = series.head, series.hu
    gaps, missing = fill_gaps(hu, series.times_s)
    tissue_hu = hu[:, spread_out(len(head))][:, series.cranial[spread_out(len(head))]]
    frame_noise_hu = deviation_above(tissue_hu[1] - tissue_hu[0]) / np.sqrt(2)
    anatomy_hu = head.dense(series.anatomy_hu, np.int16)
    metal = metal_and_streaks(series, frame_noise_hu)
    sound = series.cranial.copy()
    sound[gaps] = sound[head.places_of(metal)] = False
    trusted = enhancing(hu, head.grid.voxel_mm3, among=sound, subtracted=series.subtracted)
    trusted[trusted] = bone_rim_hu(anatomy_hu, head[trusted]) < MAX_TRUSTED_RIM_HU

    bolus = find_bolus(hu[:, trusted], series.times_s)
    split = split_by_curves(series, bolus, anatomy_hu, sound)
    shunt = split.voxels[split.shunt]
    if split.shunt.any():
        trusted[split.columns[split.shunt]] = False
        bolus = find_bolus(hu[:, trusted], series.times_s)
        split = split_by_curves(series, bolus, anatomy_hu, sound)

    if algorithm_1:
        frames = (bolus.arterial_frame, bolus.venous_frame)
        phases = [np.subtract(hu[frame], hu[0], dtype=np.int16) for frame in frames]
        volumes = [head.dense(phase, np.int16) for phase in suppress(*phases)]
        noise_hu = [max(deviation_above(tissue_hu[frame] - tissue_hu[0]), 1.0) for frame in frames]
        enhanced = head[np.maximum(*phases) > 2 * min(noise_hu)]
    else:
        level_hu = np.clip(np.rint(split.enhancement_hu), -1000, 10_000)
        volumes = [
            split.voxels.dense(level_hu * (split.vessel == k), np.int16) for k in (ARTERY, VEIN)
        ]
        noise_hu = [split.fit.noise / gain for gain in split.fit.plane.gains]
        enhanced = split.voxels

    flags = head.dense(series.cranial * np.uint8(Flag.CRANIAL), np.uint8)
    weight = (split.fit.plane.basis**2).mean(axis=0)
    unseen = VoxelSet(head.flat[gaps[weight @ missing > MAX_MISSING_WEIGHT]], head.grid).dilated(1)
    level_hu = np.maximum(*(volume.take(enhanced.flat) for volume in volumes))
    for flag, voxels in (
        (Flag.BONE_EDGE, enhanced[level_hu < 3 * bone_rim_hu(anatomy_hu, enhanced) / 2]),
        (Flag.AMBIGUOUS, split.voxels[split.ambiguous]),
        (Flag.SHUNT, shunt),
        (Flag.SHUNT, split.voxels[split.shunt]),
        (Flag.METAL, metal),
        (Flag.MOVED, moved_on_its_own(series, frame_noise_hu, float(bolus.artery_hu.max()))),
        (Flag.UNSEEN, unseen),
    ):
        flags.reshape(-1)[voxels.flat] |= np.uint8(flag)
    return Separation(
        artery_hu=volumes[0],
        vein_hu=volumes[1],
        noise_hu=(noise_hu[0], noise_hu[1]),
        time_to_peak_s=split.voxels.dense(split.time_to_peak_s, np.float32),
        flags=flags,
        bolus=bolus,
        baseline_enhancement_hu=_baseline_enhancement_hu(series, trusted, bolus, tissue_hu[0]),
    )


def _baseline_enhancement_hu(series: Series, vessels: Mask, bolus: Bolus, brain_hu: Array) -> float:
    """How much brighter than plain blood the arteries are in the first frame."""
    if series.subtracted:
        return 0.0
    hu = series.hu[:, vessels]
    arteries = hu[bolus.arterial_frame] > hu[bolus.venous_frame]
    first_hu = np.median(hu[0, arteries] if arteries.any() else hu[0])
    return max(0.0, float(first_hu - np.median(brain_hu)) - BLOOD_ABOVE_BRAIN_HU)
