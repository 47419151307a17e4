"""From registered frames to an artery-only and a vein-only volume, and what is unsure in them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress

import numpy as np

from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume, bounding_box, canonical_grid
from angioflow.imaging.zones import Flag
from angioflow.records.base import Recipe
from angioflow.records.labels import ARTERY, VEIN
from angioflow.records.study import Curves, SeparationSummary
from angioflow.separation.algorithm_1 import suppress
from angioflow.separation.artefacts import metal_and_streaks, moved_on_its_own
from angioflow.separation.baseline import repair_baseline
from angioflow.separation.bone_edges import bone_rim_hu
from angioflow.separation.curve_fit import frame_noise_hu
from angioflow.separation.series import PosedFrame, Series, fill_gaps, read_series
from angioflow.separation.time_curves import HALO_VOXELS, find_vessels, split_by_curves
from angioflow.stage.progress import report_progress
from angioflow.vessels.bolus import (
    Bolus,
    deviation_above,
    enhancing,
    find_bolus,
    spread_out,
)

# A voxel is unseen when the frames that missed it carry this share of the fit.
MAX_MISSING_WEIGHT = 0.3
# For voxels of 0.5 mm. Coarser ones flicker more at the same edge of bone.
MAX_TRUSTED_RIM_HU = 40.0
BLOOD_ABOVE_BRAIN_HU = 10.0
ADDED_SIGMAS = 2.5
PAPER_VOXEL_MM = 0.468


@dataclass(frozen=True)
class Separation:
    """Volumes on one grid in the reference frame's pose, cropped to the head."""

    artery_hu: Volume
    vein_hu: Volume
    time_to_peak_s: Volume
    flags: Volume
    summary: SeparationSummary


def separate(
    frames: Sequence[PosedFrame], reference: Grid, zones: Volume, recipe: Recipe
) -> Separation:
    """`frames` are all of a study's, in time order. `reference` is the reference frame's grid, and
    `zones` are registration's."""
    grid = canonical_grid(reference)
    zones = resample_labels(zones, grid.respaced(PAPER_VOXEL_MM) if recipe == "paper" else grid)
    kept = [not frame.motion.dropped for frame in frames]
    series = read_series(list(compress(frames, kept)), zones.cropped(bounding_box(zones.voxels)))
    report_progress("separation: fitting curves")
    maps, flags, summary = _separate(series, kept, algorithm_1=recipe == "paper" or sum(kept) == 2)
    # The volumes then take the frames' place in memory.
    del series
    artery, vein, peaks = (Volume(voxels.dense(v, v.dtype), flags.grid) for voxels, v in maps)
    return Separation(artery, vein, peaks, flags, summary)


def _separate(
    series: Series, kept: list[bool], *, algorithm_1: bool
) -> tuple[list[tuple[VoxelSet, Array]], Volume, SeparationSummary]:
    """The values of the artery, vein and time-to-peak volumes, then the flags and the summary.

    Fills the gaps of `series.hu` in place. `kept` says which of the study's frames it holds.
    """
    head, hu = series.head, series.hu
    gaps, missing = fill_gaps(hu, series.times_s)
    tissue_hu = hu[:, spread_out(len(head))][:, series.cranial[spread_out(len(head))]]
    typical_noise_hu = deviation_above(tissue_hu[1] - tissue_hu[0]) / np.sqrt(2)
    # A subtraction's first row is no scan, and all others share its baseline's noise.
    noises_hu = np.ones(len(hu)) if series.subtracted else frame_noise_hu(tissue_hu)
    anatomy_hu = head.dense(series.anatomy_hu, np.int16)
    metal = metal_and_streaks(series, typical_noise_hu)
    sound = series.cranial.copy()
    sound[gaps] = sound[head.places_of(metal)] = False
    another_scan = series.plain_first
    trusted = enhancing(
        hu, head.grid.voxel_mm3, among=sound, subtracted=series.subtracted, plain_first=another_scan
    )
    coarseness = max(np.median(head.grid.spacing_zyx_mm) / 0.5, 1)
    trusted[trusted] = bone_rim_hu(anatomy_hu, head[trusted]) * coarseness < MAX_TRUSTED_RIM_HU

    bolus = find_bolus(hu.compress(trusted, axis=1), series.times_s)
    if another_scan:
        added_hu = repair_baseline(series, bolus) * np.float16(
            ADDED_SIGMAS * np.median(noises_hu[1:])
        )
        anatomy_hu = head.dense(series.anatomy_hu, np.int16)

    def rim_hu(voxels: VoxelSet) -> Floats:
        """The enhancement that a fault in the baseline could explain."""
        of_edge_hu = bone_rim_hu(anatomy_hu, voxels)
        return (
            np.hypot(of_edge_hu, added_hu[head.places_of(voxels)]) if another_scan else of_edge_hu
        )

    found = find_vessels(series, bolus, noises_hu, rim_hu, sound)
    shunt = found.voxels[found.shunt[found.pieces.of_voxel]]
    if shunt:
        # Its early veins have shaped the arterial curve, so the curves are taken again without it.
        trusted[trusted] = ~head[trusted].within(shunt.dilated(HALO_VOXELS))
        bolus = find_bolus(hu[:, trusted], series.times_s)
        found = find_vessels(series, bolus, noises_hu, rim_hu, sound)
    with ThreadPoolExecutor(1) as pool:
        peak_hu = float(bolus.artery_hu.max())
        moved = pool.submit(moved_on_its_own, series, typical_noise_hu, peak_hu)
        split = split_by_curves(series, bolus, found, sound)

    family = split.fit.family
    typical = family.member(np.array([0.0, 1.0]))
    if algorithm_1:
        frames = (bolus.arterial_frame, bolus.venous_frame)
        phases = [np.subtract(hu[frame], hu[0], dtype=np.int16) for frame in frames]
        shown, levels_hu = head, [phase.astype(np.int16) for phase in suppress(*phases)]
        noise_hu = [max(deviation_above(tissue_hu[frame] - tissue_hu[0]), 1.0) for frame in frames]
        bright = np.maximum(*phases) > 2 * min(noise_hu)
        enhanced, level_hu = head[bright], np.maximum(*levels_hu)[bright]
    else:
        level_hu = np.clip(np.rint(split.enhancement_hu), -1000, 10_000).astype(np.int16)
        shown, levels_hu = split.voxels, [level_hu * (split.vessel == k) for k in (ARTERY, VEIN)]
        noise_hu = split.noise_hu[typical].tolist()
        enhanced, level_hu = split.voxels, np.maximum(*levels_hu)

    flags = head.dense(series.cranial * np.uint8(Flag.CRANIAL), np.uint8)
    weight = ((family.directions[typical] @ family.filters / family.weights) ** 2).mean(axis=0)
    unseen = VoxelSet(head.flat[gaps[weight @ missing > MAX_MISSING_WEIGHT]], head.grid).dilated(1)
    for flag, voxels in (
        (Flag.BONE_EDGE, enhanced[level_hu < 1.5 * rim_hu(enhanced)]),
        (Flag.AMBIGUOUS, split.voxels[split.ambiguous]),
        (Flag.SHUNT, shunt),
        (Flag.SHUNT, split.voxels[split.shunt]),
        (Flag.METAL, metal),
        (Flag.MOVED, moved.result()),
        (Flag.UNSEEN, unseen),
    ):
        flags.reshape(-1)[voxels.flat] |= np.uint8(flag)
    if split.territories.found:
        flags[resample_labels(split.territories.region, head.grid).voxels] |= np.uint8(Flag.LATE)

    def by_frame(curve_hu: Floats) -> list[float | None]:
        values = iter(curve_hu[series.subtracted :].tolist())
        return [next(values) if used else None for used in kept]

    def flagged_ml(voxels: Array) -> float:
        return round(len(voxels) * head.grid.voxel_mm3 / 1000, 2)

    summary = SeparationSummary(
        method="algorithm_1" if algorithm_1 else "time_curves",
        curves=Curves(artery_hu=by_frame(bolus.artery_hu), vein_hu=by_frame(bolus.vein_hu)),
        artery_noise_hu=round(noise_hu[0], 2),
        vein_noise_hu=round(noise_hu[1], 2),
        baseline_enhancement_hu=round(
            _baseline_enhancement_hu(series, trusted, bolus, tissue_hu[0]), 1
        ),
        shunt_ml=flagged_ml(np.union1d(shunt.flat, split.voxels.flat[split.shunt])),
        metal_ml=flagged_ml(metal.flat),
        late_territories=split.territories.found,
    )
    maps = [(shown, level) for level in levels_hu]
    maps.append((split.voxels, split.time_to_peak_s.astype(np.float32)))
    return maps, Volume(flags, head.grid), summary


def _baseline_enhancement_hu(series: Series, vessels: Mask, bolus: Bolus, brain_hu: Array) -> float:
    """How much brighter than plain blood the arteries are in the first frame."""
    if series.subtracted:
        return 0.0
    hu = series.hu.compress(vessels, axis=1)
    arteries = hu[bolus.arterial_frame] > hu[bolus.venous_frame]
    first_hu = np.median(hu[0, arteries] if arteries.any() else hu[0])
    return max(0.0, float(first_hu - np.median(brain_hu)) - BLOOD_ABOVE_BRAIN_HU)
