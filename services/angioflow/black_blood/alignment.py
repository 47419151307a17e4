"""A cohort's mean anatomy, and each scan's region refined by registration to it.

A refined region may stretch a little along its three axes, so it is no longer rigid.
"""

from collections.abc import Sequence

import numpy as np

from angioflow.black_blood.matching import (
    Pattern,
    coarse_copy,
    fit,
    local_contrast,
    without_stretch,
)
from angioflow.imaging.resample import resample
from angioflow.imaging.volume import Floats, Grid, Volume

_VOXEL_MM = 1.5
_GRID = Grid.axial((42, 40, 61), _VOXEL_MM, (-45, -28, -28))
_ROUNDS = 2
# Blur and number of points.
_LEVELS = ((3.0, 3000), (1.0, 20_000))


def typical_anatomy(
    crops: Sequence[Volume], regions: Sequence[Floats]
) -> tuple[Volume, list[Floats]]:
    """The mean of crops in which white matter is 1, in region coordinates, and their regions.

    The mean is 0 where under half of the crops reach. It takes in their mirror images too, which
    keeps the midline at x = 0.
    """
    coarse = [coarse_copy(crop, _VOXEL_MM) for crop in crops]
    refined = list(regions)
    for _ in range(_ROUNDS):
        anatomy = _mean(coarse, refined)
        refined = [
            refined_region(crop, region, anatomy)[0]
            for crop, region in zip(coarse, regions, strict=True)
        ]
    return _mean(coarse, refined), refined


def refined_region(crop: Volume, region: Floats, anatomy: Volume) -> tuple[Floats, float]:
    """The region that lays `anatomy` best over the crop, and how well they then correlate."""
    coarse, known = coarse_copy(crop, _VOXEL_MM), anatomy.voxels > 0
    for blur_mm, points in _LEVELS:
        pattern = Pattern.of(local_contrast(anatomy, blur_mm, known), known, points)
        contrast = local_contrast(coarse, blur_mm)
        region = fit(pattern, contrast, without_stretch(region))
    return region, float(pattern.compare(contrast, region[None])[0, 0])


def _mean(crops: Sequence[Volume], regions: Sequence[Floats]) -> Volume:
    pairs = zip(crops, regions, strict=True)
    stack = np.stack([resample(crop, _GRID, region, fill=np.nan).voxels for crop, region in pairs])
    stack = np.concatenate([stack, stack[..., ::-1]])
    seen = np.isfinite(stack).sum(axis=0)
    mean = np.nansum(stack, axis=0) / np.maximum(seen, 1)
    return Volume(np.where(seen >= len(crops), mean, 0).astype(np.float32), _GRID)
