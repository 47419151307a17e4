"""Split arteries from veins by each voxel's whole time curve, and by what it is connected to."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY, VEIN
from angioflow.separation.connectivity import Kinds, classify
from angioflow.separation.curve_family import CurveFamily, shows_shape
from angioflow.separation.curve_fit import CurveFit, fit_curves
from angioflow.separation.even_baseline import with_even_baseline
from angioflow.separation.late_arteries import Surroundings
from angioflow.separation.neighbourhood import CELL_MM, Cranium
from angioflow.separation.pieces import Pieces, breadth, cut_into_pieces
from angioflow.separation.series import Series
from angioflow.separation.shunt import find_shunt
from angioflow.separation.territories import Territories
from angioflow.vessels.bolus import BLOOD_AND_BRAIN_HU, Bolus, spread_out

# Low on purpose: tracing decides what is a vessel, and must see the faint ones.
DETECTION_SIGMAS = 3.0
MIN_SPECK_MM3 = 1.5
# Brain tissue enhances by a twentieth of what blood does, and unevenly.
MIN_FULLNESS = 0.08
HALO_VOXELS = 2
# A piece sets no clock unless it is this many times as bright as a rim of bone could be,
# and this far above the noise.
EDGE_MARGIN, CLEAR_SIGMAS = 3.0, 5.0
TISSUE_SAMPLES = 1_000_000


@dataclass(frozen=True)
class Vessels:
    """The voxels that enhance as blood does, before arteries are told from veins."""

    voxels: VoxelSet
    fit: CurveFit
    pieces: Pieces
    middle: float
    """The lateness between arteries and veins."""
    shunt: Mask
    timed: Mask
    """The pieces whose timing can be trusted. Like `shunt`, it has an entry for each piece."""


@dataclass(frozen=True)
class Split:
    """Values for the voxels in and around whatever enhances."""

    voxels: VoxelSet
    vessel: Array
    enhancement_hu: Floats
    noise_hu: Floats
    """Of the enhancement, for each member of the family of curves."""
    time_to_peak_s: Floats
    ambiguous: Mask
    shunt: Mask
    territories: Territories
    fit: CurveFit


def find_vessels(
    series: Series,
    bolus: Bolus,
    frame_noise_hu: Floats,
    rim_hu: Callable[[VoxelSet], Floats],
    sound: Mask,
) -> Vessels:
    """Fit the bolus's curves to every voxel, and cut those that enhance into pieces.

    `rim_hu` gives the enhancement that a fault in the baseline could explain. `sound` marks the
    head's voxels that lie in the cranium, away from metal and the ends of the scan.
    """
    family = CurveFamily.of(bolus, series.times_s, frame_noise_hu)
    fit = fit_curves(series.hu, family, series.cranial)
    core, core_columns = _detect(series, fit, bolus, rim_hu)
    hu = series.hu.take(core_columns, axis=1)
    pieces = cut_into_pieces(core, hu, fit.points(hu), sound[core_columns], family, fit.noise)
    at_edge = fit.strength[core_columns] < EDGE_MARGIN * family.gains.mean() * rim_hu(core)
    unsound = np.bincount(pieces.of_voxel, at_edge | ~sound[core_columns])
    sound_pieces = unsound < np.bincount(pieces.of_voxel) / 2
    middle = 0.5 if shows_shape(bolus.artery_hu) else _between_kinds(pieces, sound_pieces)
    shunt = find_shunt(core, sound[core_columns], _centred(pieces, middle))
    clear = np.bincount(pieces.of_voxel, fit.strength[core_columns] > CLEAR_SIGMAS * fit.noise) > 0
    # Its values for each voxel of the head are large, and no longer needed.
    fit = replace(fit, strength=np.empty(0), misfit_hu=np.empty(0))
    return Vessels(core, fit, pieces, middle, shunt, sound_pieces & clear & ~shunt)


def split_by_curves(series: Series, bolus: Bolus, found: Vessels, sound: Mask) -> Split:
    """Make each piece an artery or a vein, and give the voxels around it the same kind."""
    core, fit, pieces, middle = found.voxels, found.fit, found.pieces, found.middle
    family, shunt = fit.family, found.shunt

    def classified() -> Kinds:
        # Brain enhances too faintly to be timed by a few frames.
        around = _surroundings(series, fit, core, sound & shows_shape(bolus.artery_hu), found.timed)
        widths = breadth(pieces, bolus, series.times_s)
        return classify(_centred(pieces, middle), *widths, shunt, around)

    with ThreadPoolExecutor(1) as pool:
        classifying = pool.submit(classified)
        halo = core.dilated(HALO_VOXELS)
        columns = np.minimum(series.head.places_of(halo), len(series.head) - 1)
        in_head = series.head.flat[columns] == halo.flat
        voxels, columns = halo[in_head], columns[in_head]
        hu = series.hu.take(columns, axis=1)
        points = fit.points(hu)
        own_lateness = family.lateness(np.array([voxels.blurred(axis, 0.4) for axis in points]))
    kinds = classifying.result()

    piece, in_core = np.full(len(voxels), -1, np.int32), voxels.places_of(core)
    piece[in_core] = np.where(kinds.vessel[pieces.of_voxel] > 0, pieces.of_voxel, -1)
    free = np.flatnonzero(piece < 0)
    for _ in range(HALO_VOXELS + 4):
        _adopt(piece, piece.copy(), free, voxels.neighbours, own_lateness, pieces.lateness)
    adopted = piece >= 0
    lateness = np.where(adopted, pieces.lateness[piece], own_lateness)
    # A thin vessel may cross another's piece without leaving a mark on its mean.
    reach = np.maximum(np.linalg.norm(points, axis=0), fit.noise)
    error = fit.noise / reach / family.turning_rates[family.member(lateness)]
    adopted &= np.abs(own_lateness - lateness) < 0.45 + 1.5 * error
    lateness = np.where(adopted, lateness, own_lateness)
    vessel = np.where(adopted, kinds.vessel[piece], np.where(lateness < middle, ARTERY, VEIN))

    tissue_hu = np.zeros(len(voxels), np.float32)
    tissue_hu[in_core] = pieces.tissue_hu[pieces.of_voxel]
    beside = np.ones(len(voxels), bool)
    beside[in_core] = False
    tissue_hu[beside] = voxels.highest_near(tissue_hu, 1)[beside]
    member = family.member(lateness)
    blood_hu, noise_hu = with_even_baseline(
        voxels, hu, family.peak_hu(points, lateness), member, fit
    )
    peak_s = family.peaks_s[member]
    if series.slice_offsets_s is not None:
        peak_s += series.slice_offsets_s[voxels.indices_zyx[:, 0]]
    return Split(
        voxels=voxels,
        vessel=vessel,
        enhancement_hu=blood_hu - np.clip(blood_hu, 0, tissue_hu),
        noise_hu=noise_hu,
        time_to_peak_s=np.maximum(peak_s, 0.1),
        ambiguous=np.where(adopted, kinds.ambiguous[piece], np.abs(lateness - middle) < 0.1),
        shunt=(piece >= 0) & shunt[piece],
        territories=kinds.territories,
        fit=fit,
    )


def _centred(pieces: Pieces, middle: float) -> Pieces:
    """With the lateness `middle` moved to 0.5."""
    shift = np.interp(pieces.lateness, [0, middle, 1], [0, 0.5 - middle, 0])
    return replace(pieces, lateness=pieces.lateness + shift)


def _between_kinds(pieces: Pieces, sound: Mask) -> float:
    """The lateness midway between the latest arteries and the earliest veins.

    With few frames, a vein that peaks a second early may already look half arterial.
    """
    clear = sound & ~pieces.mixed & (pieces.brightest > 0.5)
    ends = [
        np.percentile(
            pieces.lateness[clear & side],
            percent,
            method="inverted_cdf",
            weights=pieces.volume_mm3[clear & side],
        )
        for side, percent in ((pieces.lateness < 0.35, 95), (pieces.lateness >= 0.35, 10))
        if pieces.volume_mm3[clear & side].any()
    ]
    return float(np.clip(np.mean(ends), 0.25, 0.5)) if len(ends) == 2 else 0.5


def _surroundings(
    series: Series, fit: CurveFit, vessels: VoxelSet, sound: Mask, sound_pieces: Mask
) -> Surroundings:
    some = np.arange(0, len(series.head), spread_out(len(series.head), TISSUE_SAMPLES).step)
    some = some[series.cranial[some]]
    voxels = VoxelSet(series.head.flat[some], series.head.grid)
    cranium = Cranium(voxels)
    low_hu, high_hu = BLOOD_AND_BRAIN_HU
    brain = sound[some] & (series.anatomy_hu[some] > low_hu) & (series.anatomy_hu[some] < high_hu)
    brain &= ~voxels.within(vessels.dilated(HALO_VOXELS + 1))
    points = fit.points(series.hu.take(some[brain], axis=1)) + fit.origin[:, None]
    cells = voxels[brain].cells(CELL_MM)[0]
    sums = np.array([cranium.sums(cells, axis) for axis in points])
    return Surroundings(cranium, fit.family, sums, sound_pieces)


def _detect(
    series: Series, fit: CurveFit, bolus: Bolus, rim_hu: Callable[[VoxelSet], Floats]
) -> tuple[VoxelSet, Array]:
    gain = float(fit.family.gains[fit.family.member(0.0)])
    floor = max(DETECTION_SIGMAS * fit.noise, MIN_FULLNESS * gain * float(bolus.artery_hu.max()))
    columns = np.flatnonzero(fit.strength > floor)
    voxels = VoxelSet(series.head.flat[columns], series.head.grid)
    strength = fit.strength[columns]
    clear = strength > DETECTION_SIGMAS * fit.misfit_hu[columns]
    clear &= strength > floor + gain * rim_hu(voxels)
    voxels, columns = voxels[clear], columns[clear]
    large = voxels.in_parts_of(MIN_SPECK_MM3)
    if not large.any():
        raise BadInputError("Nothing in the head enhances as a vessel does.", code="no_contrast")
    return voxels[large], columns[large]


@kernel
def _adopt(
    piece: Array, before: Array, free: Array, neighbours: Array, own: Floats, lateness: Floats
) -> None:
    """One layer: each free voxel takes the neighbouring piece that is nearest in timing."""
    for voxel in free:
        best = np.inf if before[voxel] < 0 else abs(lateness[before[voxel]] - own[voxel]) - 0.2
        for axis in range(3):
            for side in range(2):
                other = before[neighbours[axis, side, voxel]]
                if other >= 0 and abs(lateness[other] - own[voxel]) < best:
                    piece[voxel], best = other, abs(lateness[other] - own[voxel])
