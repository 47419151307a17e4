"""Split arteries from veins by each voxel's whole time curve, and by what it is connected to."""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY, VEIN
from angioflow.separation.bone_edges import bone_rim_hu
from angioflow.separation.connectivity import classify
from angioflow.separation.curve_fit import CurveFit, fit_curves
from angioflow.separation.pieces import breadth, cut_into_pieces, time_to_peak_s
from angioflow.separation.series import Series
from angioflow.separation.shunt import find_shunt
from angioflow.vessels.bolus import Bolus

# Low on purpose: tracing decides what is a vessel, and must see the faint ones.
DETECTION_SIGMAS = 3.0
MIN_SPECK_MM3 = 1.5
# Brain tissue enhances by a twentieth of what blood does, and unevenly.
MIN_FULLNESS = 0.08
HALO_VOXELS = 2


@dataclass(frozen=True)
class Split:
    """Values for the voxels in and around whatever enhances."""

    voxels: VoxelSet
    columns: Array
    """Their places among the head's voxels."""
    vessel: Array
    enhancement_hu: Floats
    time_to_peak_s: Floats
    ambiguous: Mask
    shunt: Mask
    fit: CurveFit


def split_by_curves(series: Series, bolus: Bolus, anatomy_hu: Array, sound: Mask) -> Split:
    """`anatomy_hu` is dense; only `sound` voxels of the head can be taken for a nidus."""
    fit = fit_curves(series.hu, bolus, series.cranial)
    plane = fit.plane
    core, core_columns = _detect(series, fit, bolus, anatomy_hu)
    points = fit.points[:, core_columns]
    pieces = cut_into_pieces(core, series.hu[:, core_columns], points, plane, fit.noise)
    kinds = classify(pieces, *breadth(pieces, bolus, series.times_s))
    shunt = find_shunt(core, sound[core_columns], pieces)

    halo = core.dilated(HALO_VOXELS)
    columns = np.minimum(series.head.places_of(halo), len(series.head) - 1)
    in_head = series.head.flat[columns] == halo.flat
    voxels, columns = halo[in_head], columns[in_head]
    points = fit.points[:, columns]
    own_lateness = plane.lateness(np.array([voxels.blurred(axis, 0.4) for axis in points]))

    piece = np.full(len(voxels), -1, np.int32)
    settled = kinds.vessel[pieces.of_voxel] > 0
    piece[voxels.places_of(core[settled])] = pieces.of_voxel[settled]
    _adopt(piece, voxels.neighbours, own_lateness, pieces.lateness, HALO_VOXELS + 4)
    adopted = piece >= 0
    lateness = np.where(adopted, pieces.lateness[piece], own_lateness)
    # A thin vessel may cross another's piece without leaving a mark on its mean.
    error = fit.noise / np.maximum(np.hypot(*points), fit.noise) / plane.vein_angle
    adopted &= np.abs(own_lateness - lateness) < 0.45 + 1.5 * error
    lateness = np.clip(np.where(adopted, lateness, own_lateness), -0.2, 1.3)
    vessel = np.where(adopted, kinds.vessel[piece], np.where(lateness < 0.5, ARTERY, VEIN))
    gain = np.where(vessel == ARTERY, *plane.gains)
    return Split(
        voxels=voxels,
        columns=columns,
        vessel=vessel,
        enhancement_hu=plane.along(points, lateness) / gain,
        time_to_peak_s=np.where(piece >= 0, time_to_peak_s(pieces, series.times_s)[piece], 0),
        ambiguous=np.where(adopted, kinds.ambiguous[piece], np.abs(lateness - 0.5) < 0.1),
        shunt=(piece >= 0) & shunt[piece],
        fit=fit,
    )


def _detect(
    series: Series, fit: CurveFit, bolus: Bolus, anatomy_hu: Array
) -> tuple[VoxelSet, Array]:
    gain = fit.plane.gains[0]
    floor = max(DETECTION_SIGMAS * fit.noise, MIN_FULLNESS * gain * float(bolus.artery_hu.max()))
    columns = np.flatnonzero(fit.strength > floor)
    voxels = VoxelSet(series.head.flat[columns], series.head.grid)
    strength = fit.strength[columns]
    clear = strength > DETECTION_SIGMAS * fit.misfit_hu[columns]
    clear &= strength > floor + gain * bone_rim_hu(anatomy_hu, voxels)
    voxels, columns = voxels[clear], columns[clear]
    large = voxels.in_parts_of(MIN_SPECK_MM3)
    if not large.any():
        raise BadInputError("Nothing in the head enhances as a vessel does.", code="no_contrast")
    return voxels[large], columns[large]


@kernel
def _adopt(piece: Array, neighbours: Array, own: Floats, lateness: Floats, steps: int) -> None:
    """Voxels with no piece take, layer by layer, the neighbouring one nearest in timing."""
    fixed = piece >= 0
    for _ in range(steps):
        before = piece.copy()
        for voxel in np.flatnonzero(~fixed):
            best = np.inf if before[voxel] < 0 else abs(lateness[before[voxel]] - own[voxel]) - 0.2
            for axis in range(3):
                for side in range(2):
                    other = before[neighbours[axis, side, voxel]]
                    if other >= 0 and abs(lateness[other] - own[voxel]) < best:
                        piece[voxel], best = other, abs(lateness[other] - own[voxel])
