"""Where a black-blood scan's labels lie: on which sides, and whether on its vessels."""

import numpy as np

from angioflow.imaging.coarse import cube_means
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask, Volume, transform_points
from angioflow.records.lsa import SIDES, WHITE, Side

_SURROUNDINGS_MM = 3.0
# Labels that were moved or mirrored lie on tissue, and come to 0.
_LEAST_DARKNESS = 0.02 * WHITE
# One short stem has several times this share of a subject's labels.
_STRAY_SHARE = 0.01


def is_on(side: Side, points_lps_mm: Floats, region_to_lps: Floats) -> Mask:
    own_mm = transform_points(np.linalg.inv(region_to_lps), points_lps_mm)
    on_side: Mask = (own_mm[..., 0] >= 0) == (side == "left")
    return on_side


def labelled_sides(voxels: VoxelSet, region_to_lps: Floats) -> list[Side]:
    """A stray click of the brush does not make the other side a labelled one."""
    points_mm, least = voxels.points_mm(), _STRAY_SHARE * len(voxels)
    return [side for side in SIDES if is_on(side, points_mm, region_to_lps).sum() > least]


def are_dark(raw: Volume, indices_zyx: Array) -> bool:
    """Whether these voxels of a crop are, on average, darker than their surroundings."""
    darkness = (cube_means(raw, _SURROUNDINGS_MM) - raw.voxels)[*indices_zyx.T]
    return bool(len(darkness) and darkness.mean() >= _LEAST_DARKNESS)
