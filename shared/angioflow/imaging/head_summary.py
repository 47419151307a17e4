"""Where the brain lies in a CTA, how bright its large vessels are, and how noisy it is."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from angioflow.imaging.brain_core import brain_core, in_blocks
from angioflow.imaging.coarse import binned, largest_component
from angioflow.imaging.resample import resample
from angioflow.imaging.volume import Array, Floats, Mask, Volume

_LEVEL_BLOCK_MM, _BRAIN_BLOCK_MM = 1.5, 3.0
# The front of the brain holds the large arteries. Its midline holds the straight sinus, once that
# is far enough back to be clear of the pineal gland and the posterior cerebral arteries.
_SINUS_BEHIND_MM, _SINUS_ASIDE_MM = 32.0, 12.0
_ARTERIES_ML, _SINUS_ML = 0.25, 0.1
# The inner brain of an adult holds about 600 ml, and spans over 90 mm each way. The middle of a
# thin slab or of a crop is not the head's.
_MIN_BRAIN_ML, _MIN_SPAN_MM = 250, 55
_BONE_HU, _BONE_EDGE_HU, _RIDGE_BLOCKS = 250, 150, 3
_NOISE_SAMPLES = 20_000


@dataclass(frozen=True, eq=False)
class HeadSummary:
    brain: Volume
    """A coarse mask of its inner part."""
    middle_lps_mm: Floats
    artery_hu: float
    """Above the brain, as is `vein_hu`. Together they tell the phase of contrast."""
    vein_hu: float
    noise_hu: float

    @property
    def contrast_hu(self) -> float:
        return max(self.artery_hu, self.vein_hu)


def summarise_head(scan: Volume) -> HeadSummary | None:
    """None if the CT shows too little of a head."""
    fine = in_blocks(scan, _LEVEL_BLOCK_MM)
    coarse = binned(fine, _BRAIN_BLOCK_MM)
    if (mask := _whole_brain(coarse)) is None:
        return None
    brain = Volume(mask, coarse.grid)
    middle_mm = coarse.grid.points_mm(np.argwhere(mask)).mean(axis=0)
    inside = resample(brain, fine.grid, nearest=True).voxels
    # The mask is coarse, and takes in the tips of bony ridges. They lead to the skull outside it.
    skull = ~inside & (fine.voxels > _BONE_HU)
    bright = fine.voxels > _BONE_EDGE_HU
    inside &= ~ndimage.binary_dilation(skull, np.ones((3, 3, 3)), _RIDGE_BLOCKS, mask=bright)
    points_mm = fine.grid.points_mm(np.argwhere(inside))
    left_mm, back_mm, _ = (points_mm - middle_mm).T
    values = fine.voxels[inside] - np.median(fine.voxels[inside])

    def level_hu(region: Mask, volume_ml: float) -> float:
        brightest = np.sort(values[region])[-round(1000 * volume_ml / fine.grid.voxel_mm3) - 1 :]
        return float(brightest[0]) if brightest.size else 0.0

    sinus = (back_mm > _SINUS_BEHIND_MM) & (np.abs(left_mm) < _SINUS_ASIDE_MM)
    sampled = scan.grid.indices_zyx(points_mm[:: len(points_mm) // _NOISE_SAMPLES + 1])
    voxels = scan.voxels[tuple(sampled.astype(int).T)]
    return HeadSummary(
        brain,
        middle_mm,
        artery_hu=level_hu(back_mm < 0, _ARTERIES_ML),
        vein_hu=level_hu(sinus, _SINUS_ML),
        noise_hu=_deviation(voxels),
    )


def _deviation(values: Array) -> float:
    """The standard deviation, unmoved by the few voxels that are vessels."""
    return float(np.ptp(np.percentile(values, (25, 75))) / 1.349)


def _whole_brain(coarse: Volume) -> Mask | None:
    if (core := brain_core(coarse)) is None:
        return None
    brain = largest_component(core)
    span_mm = np.ptp(np.argwhere(brain), axis=0) * coarse.grid.spacing_zyx_mm
    volume_ml = np.count_nonzero(brain) * coarse.grid.voxel_mm3 / 1000
    whole = volume_ml >= _MIN_BRAIN_ML and span_mm.min() >= _MIN_SPAN_MM
    return ndimage.binary_fill_holes(brain) if whole else None
