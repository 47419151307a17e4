"""A head's brightness on T1-weighted MRI, without vessels, in region coordinates."""

import numpy as np
from scipy import ndimage

from angioflow.imaging.deep_brain import FLUID, GREY, WHITE, deep_brain
from angioflow.imaging.resample import resample
from angioflow.imaging.volume import Array, Floats, Grid, Volume

_BONE, _FAT, _MUSCLE = 0.08, 1.6, 0.6
_VOXEL_MM = 1.0
_SULCI_DEEP_MM = 20.0


def draw_t1_head(bounds_mm: Floats, widening_mm: float, rng: np.random.Generator) -> Volume:
    """Between the two (x, y, z) corners of `bounds_mm`. White matter is 1."""
    low, high = np.floor(bounds_mm[0]), np.ceil(bounds_mm[1])
    grid = Grid.axial(tuple((high - low)[::-1] / _VOXEL_MM + 1), _VOXEL_MM, low)
    z, y, x = np.ix_(*(np.arange(n, dtype=np.float32) * _VOXEL_MM for n in grid.shape))

    def depth_mm(centre: tuple[float, ...], semi_axes: tuple[float, ...]) -> Array:
        parts = zip((x, y, z), (centre - low).tolist(), semi_axes, strict=True)
        radius = np.sqrt(sum(np.square((axis - at) / semi) for axis, at, semi in parts))
        return np.asarray((1 - radius) * min(semi_axes))

    cerebrum = np.minimum(
        depth_mm((0, 18, 12), (68, 88, 66)), depth_mm((0, 40, 200), (400, 400, 238))
    )
    cavity = np.maximum(cerebrum, depth_mm((0, 52, -34), (48, 42, 26)))
    face_and_neck = np.maximum(
        depth_mm((0, -30, -56), (56, 52, 52)), depth_mm((0, 30, -90), (54, 56, 90))
    )
    skin = np.maximum(cavity + 12, face_and_neck)

    folds = _smooth_noise(grid, 7.0, rng)
    image = resample(deep_brain(_VOXEL_MM, widening_mm), grid, fill=WHITE).voxels
    sulcus = np.abs(folds) + np.clip((cavity - _SULCI_DEEP_MM) / 6 + 1, 0, None)
    cortex = (
        WHITE + (GREY - WHITE) * _step(6 * (0.6 - sulcus)) + (FLUID - GREY) * _step(1 - 7 * sulcus)
    )
    image = np.minimum(image, cortex) * (1 + 0.015 * _smooth_noise(grid, 4.0, rng))
    for brightness, inside in (
        (GREY, 4.5 - cavity),
        (FLUID, 1.5 - cavity),
        (_BONE, -cavity),
        (_MUSCLE + 0.4 * _step(folds - 0.8), -6 - cavity),
        (_FAT, 5 - skin),
        (0.0, -skin),
    ):
        image += _step(inside) * (brightness - image)
    return Volume(image, grid)


def _step(depth_mm: Array) -> Array:
    return np.asarray(np.clip(depth_mm + 0.5, 0, 1))


def _smooth_noise(grid: Grid, grain_mm: float, rng: np.random.Generator) -> Array:
    coarse = grid.respaced(grain_mm / 2)
    coarse = coarse.subgrid(np.add(coarse.shape, 2), -1)
    noise = ndimage.gaussian_filter(rng.standard_normal(coarse.shape, np.float32), 1.0)
    return resample(Volume(noise / noise.std(), coarse), grid).voxels
