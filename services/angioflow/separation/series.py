"""A study's registered frames, kept only for the voxels of the head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from angioflow.imaging.ct import LEFT_OUT, NO_DATA
from angioflow.imaging.kernel import kernel
from angioflow.imaging.plain_scan import is_another_scan
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.spline import resample_evenly, runs_of
from angioflow.imaging.subtraction import SUBTRACTION_LEAD_S, with_zero_baseline
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume, transform_points
from angioflow.imaging.zones import Zone
from angioflow.records.study import Motion
from angioflow.stage.progress import report_progress
from angioflow.stage.threads import in_threads
from angioflow.vessels.bolus import spread_out


@dataclass(frozen=True)
class PosedFrame:
    """A frame that is read only when it is needed, since a study may not fit into memory."""

    read: Callable[[], Volume]
    """Returns the frame as `imaging.ct.as_ct` leaves it."""
    time_s: float
    motion: Motion
    read_subtracted: Callable[[], Volume] | None = None
    slice_offsets_s: Sequence[float] | None = None
    """When each slice was scanned, less `time_s`, from the lowest slice to the highest."""
    read_head: Callable[[], Volume | None] = lambda: None
    """A quicker `read`, which may give LEFT_OUT around the head, or nothing."""


@dataclass(frozen=True)
class Series:
    head: VoxelSet
    cranial: Mask
    hu: Array
    """(frames, voxels), 16-bit, with NO_DATA; enhancement alone if `subtracted`."""
    times_s: Floats
    anatomy_hu: Array
    """The head without contrast."""
    subtracted: bool = False
    plain_first: bool = False
    """The first frame is from an earlier, unenhanced scan."""
    slice_offsets_s: Floats | None = None
    """For each slice of the grid: how long after `times_s` it was scanned, on average."""


def read_series(frames: Sequence[PosedFrame], zones: Volume) -> Series:
    """Resample the frames onto the voxels of `zones` that lie inside the head."""
    grid, inside = zones.grid, zones.voxels != Zone.OUTSIDE
    runs, cranial = runs_of(inside), zones.voxels[inside] == Zone.CRANIAL

    def read_ct(frame: PosedFrame, out: Array) -> Grid:
        matrix = frame.motion.matrix_lps
        ct = frame.read_head()
        if ct is None or (resample_evenly(ct, grid, runs, matrix, out) == LEFT_OUT).any():
            resample_evenly(ct := frame.read(), grid, runs, matrix, out)
        return ct.grid

    def read(row: int) -> Grid:
        frame, out = frames[row], hu[subtracted + row]
        if not frame.read_subtracted:
            return read_ct(frame, out)
        matrix = np.array(frame.motion.to_subtraction_lps) @ np.array(frame.motion.matrix_lps)
        resample_evenly(subtraction := frame.read_subtracted(), grid, runs, matrix, out)
        return subtraction.grid

    subtracted = frames[0].read_subtracted is not None
    hu, grids = np.empty((subtracted + len(frames), len(cranial)), np.int16), []
    for own_grid in in_threads(read, range(len(frames))):
        grids.append(own_grid)
        report_progress("separation: reading", len(grids), len(frames))
    times_s = np.array([frame.time_s for frame in frames])
    anatomy_hu = hu[0]
    if subtracted:
        hu = with_zero_baseline(hu, cranial)
        times_s = np.append(times_s[0] - SUBTRACTION_LEAD_S, times_s)
        read_ct(frames[0], first_hu := np.empty(len(cranial), np.int16))
        seen = (first_hu != NO_DATA) & (hu[1] != NO_DATA)
        anatomy_hu = np.where(seen, first_hu - hu[1], 0)
    some_hu = hu[[0, -1], spread_out(len(cranial))].astype(np.float32)
    slices_mm = grids[0].spacing_zyx_mm[0], grids[-1].spacing_zyx_mm[0]
    offsets_s = [_offsets_s(*own, grid) for own in zip(frames, grids, strict=True)]
    return Series(
        VoxelSet.of(inside, grid),
        cranial,
        hu,
        times_s,
        anatomy_hu,
        subtracted,
        plain_first=not subtracted and is_another_scan(some_hu[0], some_hu[1], *slices_mm),
        slice_offsets_s=np.mean(offsets_s[not subtracted :], axis=0),
    )


def _offsets_s(frame: PosedFrame, own_grid: Grid, grid: Grid) -> Floats:
    """The frame's slice times, at the middle of each slice of `grid`."""
    if not frame.slice_offsets_s:
        return np.zeros(grid.shape[0])
    middles = np.tile(np.divide(grid.shape, 2), (grid.shape[0], 1))
    middles[:, 0] = np.arange(grid.shape[0])
    points_mm = transform_points(np.array(frame.motion.matrix_lps), grid.points_mm(middles))
    slices = np.linspace(0, own_grid.shape[0] - 1, len(frame.slice_offsets_s))
    return np.interp(own_grid.indices_zyx(points_mm)[:, 0], slices, frame.slice_offsets_s)


def fill_gaps(hu: Array, times_s: Floats) -> tuple[Array, Mask]:
    """Interpolate in time, in place, where a frame did not see a voxel.

    Returns those voxels, and for (frames, those voxels) which values were made up.
    """
    voxels = np.flatnonzero(hu.min(axis=0) == NO_DATA)
    missing = hu[:, voxels] == NO_DATA
    _interpolate(hu, times_s, voxels)
    return voxels, missing


@kernel
def _interpolate(hu: Array, times_s: Floats, voxels: Array) -> None:
    count = len(times_s)
    for voxel in voxels:
        last = -1
        for frame in range(count + 1):
            if frame < count and hu[frame, voxel] == NO_DATA:
                continue
            for gap in range(last + 1, frame):
                if frame == count:
                    hu[gap, voxel] = hu[last, voxel] if last >= 0 else 0
                elif last < 0:
                    hu[gap, voxel] = hu[frame, voxel]
                else:
                    share = (times_s[gap] - times_s[last]) / (times_s[frame] - times_s[last])
                    hu[gap, voxel] = (1 - share) * hu[last, voxel] + share * hu[frame, voxel]
            last = frame
