"""Align a whole series: find the head, the ruined frames, the arterial frame and every pose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from angioflow.imaging.plain_scan import is_another_scan
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.spline import THICKER, resample_evenly, runs_of, sample_hu
from angioflow.imaging.subtraction import SUBTRACTION_LEAD_S, with_zero_baseline
from angioflow.imaging.tube_voltage import bone_gain, is_other_voltage, with_bone_gain
from angioflow.imaging.volume import Floats, Grid, Mask, Volume, transform_points
from angioflow.imaging.zones import Zone
from angioflow.records.errors import BadInputError
from angioflow.registration.gauss_newton import Skull, skull_region
from angioflow.registration.head import head_zones
from angioflow.registration.ruined_frames import misfits_hu, ruined_frames
from angioflow.registration.subtractions import phase_to_subtraction
from angioflow.stage.threads import in_threads
from angioflow.vessels.bolus import enhancing, find_bolus, spread_out

Pyramid = list[Volume]


@dataclass(frozen=True)
class Alignment:
    reference_frame: int
    matrices: list[Floats]
    """From the reference frame's points to each frame's."""
    to_subtraction: list[Floats]
    """From each frame's points to its subtraction's."""
    misfit_hu: Floats
    ruined: Mask
    zones: Volume
    skull_points_mm: Floats


def align_series(
    frames: list[Pyramid], times_s: Floats, subtractions: Sequence[Pyramid] = ()
) -> Alignment:
    # The arterial frame shows only in aligned frames, so they are first aligned with the first
    # one that has thin slices.
    slices_mm = _slices_mm(frames)
    anchor = int(np.argmax(slices_mm < THICKER * slices_mm.min()))
    zones, region, skull, matrices = _align_with(frames, anchor)
    plain_first = not subtractions and _is_plain_first(region, frames, matrices)
    skull_hu = _skull_hu(skull, frames, matrices)
    ruined = ruined_frames(skull_hu, plain_first=plain_first)
    if ruined[anchor]:
        anchor = int(misfits_hu(skull_hu).argmin())
        zones, region, skull, matrices = _align_with(frames, anchor)
        ruined = ruined_frames(_skull_hu(skull, frames, matrices), plain_first=plain_first)
    kept = np.flatnonzero(~ruined)
    if len(kept) < (2 if subtractions else 3):
        raise BadInputError(
            f"Motion has ruined this frame, or it shows another head; {len(kept)} are too few.",
            frame=int(ruined.argmax()),
            code="motion",
        )
    interior = _interior(zones)
    to_subtraction: list[Floats] = [np.eye(4)] * len(frames)
    for frame in kept.tolist() if subtractions else []:
        try:
            brain = _moved(interior, matrices[frame])
            to_subtraction[frame] = phase_to_subtraction(frames[frame], subtractions[frame], brain)
        except BadInputError as error:
            error.frame = frame
            raise
    images = [levels[-1] for levels in subtractions or frames]
    arterial = _arterial_frame(
        [(images[i], to_subtraction[i] @ matrices[i]) for i in kept],
        times_s[kept],
        resample_labels(interior, frames[anchor][-1].grid),
        subtracted=bool(subtractions),
        plain_first=plain_first and not ruined[0],
    )
    reference = int(kept[arterial])

    zones = _moved(zones, matrices[reference])
    skull = Skull(frames[reference], _moved(region, matrices[reference]))
    starts = [matrix @ np.linalg.inv(matrices[reference]) for matrix in matrices]
    matrices = list(in_threads(lambda i: skull.align(frames[i], starts[i]), range(len(frames))))
    matrices[reference] = np.eye(4)
    misfit_hu = misfits_hu(_skull_hu(skull, frames, matrices))
    return Alignment(reference, matrices, to_subtraction, misfit_hu, ruined, zones, skull.probes_mm)


def _align_with(frames: list[Pyramid], anchor: int) -> tuple[Volume, Volume, Skull, list[Floats]]:
    try:
        zones = head_zones(frames[anchor][1])
    except BadInputError as error:
        error.frame = anchor
        raise
    region = skull_region(zones)
    skull = Skull(frames[anchor], region)
    return zones, region, skull, list(in_threads(skull.align, frames))


def _slices_mm(frames: list[Pyramid]) -> Floats:
    return np.array([levels[-1].grid.spacing_zyx_mm[0] for levels in frames])


def _is_plain_first(region: Volume, frames: list[Pyramid], matrices: list[Floats]) -> bool:
    cells = np.argwhere(region.voxels)
    points_mm = region.grid.points_mm(cells[spread_out(len(cells), 20_000)])
    first_hu, *later_hu = (
        sample_hu(levels[1], transform_points(matrix, points_mm))
        for levels, matrix in zip(frames, matrices, strict=True)
    )
    slices_mm = _slices_mm(frames)
    return is_another_scan(first_hu, np.median(later_hu, axis=0), slices_mm[0], slices_mm.min())


def _skull_hu(skull: Skull, frames: list[Pyramid], matrices: list[Floats]) -> Floats:
    """(frames, probes), as if all had the same slices and voltage, so that only motion differs."""
    thickest_mm = float(_slices_mm(frames).max())
    posed = zip(frames, matrices, strict=True)
    hu = np.array(list(in_threads(lambda each: skull.seen_in(*each, thickest_mm), posed)))
    # The baseline may be an earlier, unenhanced scan.
    if is_other_voltage(gain := bone_gain(hu[0], hu[-1])):
        hu[0] = with_bone_gain(hu[0], gain)
    return hu


def _moved(volume: Volume, matrix: Floats) -> Volume:
    """Moving the grid, not the voxels, changes the pose without loss."""
    return Volume(volume.voxels, Grid(volume.grid.shape, matrix @ volume.grid.index_to_lps))


def _interior(zones: Volume) -> Volume:
    """The cranial cavity away from the bone, whose edge flickers even without contrast."""
    cranial = zones.voxels == Zone.CRANIAL
    return Volume(ndimage.binary_erosion(cranial, iterations=3, border_value=1), zones.grid)


def _arterial_frame(
    posed: list[tuple[Volume, Floats]],
    times_s: Floats,
    interior: Volume,
    *,
    subtracted: bool,
    plain_first: bool,
) -> int:
    runs = runs_of(interior.voxels)
    rows = list(in_threads(lambda p: resample_evenly(p[0], interior.grid, runs, p[1]), posed))
    samples_hu = np.stack(rows[:1] * subtracted + rows)
    if subtracted:
        samples_hu = with_zero_baseline(samples_hu, np.ones(samples_hu.shape[1], bool))
        times_s = np.append(times_s[0] - SUBTRACTION_LEAD_S, times_s)
    vessels = enhancing(
        samples_hu, interior.grid.voxel_mm3, subtracted=subtracted, plain_first=plain_first
    )
    arterial = find_bolus(samples_hu[:, vessels], times_s).arterial_frame
    return max(arterial - subtracted, int(plain_first))
