"""Find where something other than contrast changes the frames: metal's streaks, a moving jaw."""

from scipy import ndimage

from angioflow.imaging.coarse import dilated, touching
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Mask, Volume
from angioflow.separation.series import Series
from angioflow.vessels.bolus import excess_hu

METAL_HU, BONE_HU = 2900, 400
CELL_MM = 2.0
BLOOM_MM = 4.0
STREAK_REACH_MM = 30.0
# Only bone or air that comes or goes changes a voxel by this much against the contrast.
MOVED_HU = 250


def metal_and_streaks(series: Series, noise_hu: float) -> VoxelSet:
    """Around a clip or a coil in the cranium."""
    head = series.head
    saturated = series.anatomy_hu >= METAL_HU
    if not (candidates := head[saturated & series.cranial]):
        return candidates
    cells = candidates.fill_of_cells(CELL_MM)
    # The petrous bone can saturate the scale too, but has bone all around it.
    bone = head[(series.anatomy_hu > BONE_HU) & ~saturated].fill_of_cells(CELL_MM).voxels
    metal = (cells.voxels > 0) & (ndimage.uniform_filter(bone, 7) < 0.3)
    streaked = head[_darkened(series, 40 + 5 * noise_hu)].fill_of_cells(CELL_MM).voxels > 0.1
    streaked &= (bone < 0.1) & dilated(metal, cells.grid, STREAK_REACH_MM)
    spoilt = dilated(metal, cells.grid, BLOOM_MM) | dilated(streaked, cells.grid, CELL_MM)
    return head[_within(head, Volume(touching(spoilt, metal), cells.grid))]


def moved_on_its_own(series: Series, noise_hu: float, blood_peak_hu: float) -> VoxelSet:
    """Outside the cranium, where no transform of the skull can undo the motion."""
    head, limit_hu = series.head, MOVED_HU + 5 * noise_hu
    rise_hu = excess_hu(series.hu.max(axis=0), series.hu[0])
    changed = _darkened(series, limit_hu) | (rise_hu > int(1.2 * blood_peak_hu + limit_hu))
    cells = head[changed & ~series.cranial].fill_of_cells(CELL_MM)
    if not (moved := cells.voxels > 0.1).any():
        return VoxelSet(head.flat[:0], head.grid)
    around = Volume(dilated(moved, cells.grid, 2 * CELL_MM), cells.grid)
    return head[_within(head, around) & ~series.cranial]


def _darkened(series: Series, by_hu: float) -> Mask:
    """Contrast only brightens."""
    darkened: Mask = excess_hu(series.hu[0], series.hu.min(axis=0)) > int(by_hu)
    return darkened


def _within(voxels: VoxelSet, region: Volume) -> Mask:
    return voxels.values(resample_labels(region, voxels.grid).voxels)
