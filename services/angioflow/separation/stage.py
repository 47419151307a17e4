"""The separation stage: frames and their poses in, artery-only and vein-only volumes out."""

import numpy as np

from angioflow.imaging.ct import NO_DATA, read_ct
from angioflow.imaging.nifti import read_grid
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.spline import resample_evenly, runs_of
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.subtraction import SUBTRACTION_LEAD_S, with_zero_baseline
from angioflow.imaging.volume import Array, Floats, Grid, Volume, bounding_box, canonical_grid
from angioflow.imaging.zones import Flag, Zone
from angioflow.records.base import Artifact
from angioflow.records.study import Curves, SeparationRecord
from angioflow.separation.request import SeparationRequest
from angioflow.separation.separate import separate
from angioflow.separation.series import Series
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads

PAPER_VOXEL_MM = 0.468


def run(request: SeparationRequest, attempt: Attempt) -> SeparationRecord:
    kept = [frame for frame, pose in enumerate(request.registration.poses) if not pose.dropped]
    series = _read_series(request, attempt, kept)
    grid = series.head.grid
    report_progress("separation: fitting curves")
    algorithm_1 = request.recipe == "paper" or len(kept) == 2
    result = separate(series, algorithm_1=algorithm_1)

    def keep(named: tuple[str, Array]) -> Artifact:
        return keep_volume(attempt, named[0], Volume(named[1], grid))

    def by_frame(curve_hu: Floats) -> list[float | None]:
        values = dict(zip(kept, curve_hu[series.subtracted :].tolist(), strict=True))
        return [values.get(frame) for frame in range(len(request.frames))]

    def flagged_ml(flag: Flag) -> float:
        count = np.count_nonzero(result.flags & np.uint8(flag))
        return round(float(count) * grid.voxel_mm3 / 1000, 2)

    volumes = {
        "time_to_peak": result.time_to_peak_s,
        "artery": result.artery_hu,
        "vein": result.vein_hu,
        "flags": result.flags,
    }
    time_to_peak, artery, vein, flags = in_threads(keep, volumes.items())
    return SeparationRecord(
        method="algorithm_1" if algorithm_1 else "time_curves",
        artery=artery,
        vein=vein,
        time_to_peak=time_to_peak,
        flags=flags,
        curves=Curves(
            artery_hu=by_frame(result.bolus.artery_hu), vein_hu=by_frame(result.bolus.vein_hu)
        ),
        artery_noise_hu=round(result.noise_hu[0], 2),
        vein_noise_hu=round(result.noise_hu[1], 2),
        baseline_enhancement_hu=round(result.baseline_enhancement_hu, 1),
        shunt_ml=flagged_ml(Flag.SHUNT),
        metal_ml=flagged_ml(Flag.METAL),
    )


def _working_zones(request: SeparationRequest, attempt: Attempt) -> Volume:
    """The zones on the part of the reference frame's grid that holds the head."""
    reference = request.frames[request.registration.reference_frame]
    grid: Grid = canonical_grid(read_grid(attempt.fetch(reference.image)))
    if request.recipe == "paper":
        grid = grid.respaced(PAPER_VOXEL_MM)
    zones = resample_labels(stored_volume(attempt, request.registration.zones), grid)
    return zones.cropped(bounding_box(zones.voxels))


def _read_series(request: SeparationRequest, attempt: Attempt, kept: list[int]) -> Series:
    zones = _working_zones(request, attempt)
    inside = zones.voxels != Zone.OUTSIDE
    runs, cranial = runs_of(inside), zones.voxels[inside] == Zone.CRANIAL

    def read(frame: int, *, whole_ct: bool = False) -> Array:
        source, pose = request.frames[frame], request.registration.poses[frame]
        image, matrix = source.image, np.array(pose.matrix_lps)
        if source.subtracted and not whole_ct:
            image, matrix = source.subtracted, np.array(pose.to_subtraction_lps) @ matrix
        return resample_evenly(read_ct(attempt.fetch(image)), zones.grid, runs, matrix)

    subtracted = request.frames[0].subtracted is not None
    hu = np.empty((subtracted + len(kept), len(cranial)), np.int16)
    for row, samples in enumerate(in_threads(read, kept)):
        hu[subtracted + row] = samples
        report_progress("separation: reading", row + 1, len(kept))
    times_s = np.array([request.frames[frame].time_s for frame in kept])
    anatomy_hu = hu[0]
    if subtracted:
        hu = with_zero_baseline(hu, cranial)
        times_s = np.append(times_s[0] - SUBTRACTION_LEAD_S, times_s)
        first_hu = read(kept[0], whole_ct=True)
        seen = (first_hu != NO_DATA) & (hu[1] != NO_DATA)
        anatomy_hu = np.where(seen, first_hu - hu[1], 0)
    return Series(VoxelSet.of(inside, zones.grid), cranial, hu, times_s, anatomy_hu, subtracted)
