"""Bring an angiogram from any source to a background of 0."""

import numpy as np
from scipy import ndimage

from angioflow.imaging.volume import Array, Volume
from angioflow.records.errors import BadInputError
from angioflow.vessels.bolus import deviation_above, spread_out

# A value that fills this share of an image is what its maker put in place of something.
BLANK_SHARE = 0.15
# Vessels fill under a twentieth of a head; a skull fills a fifth.
MAX_BRIGHT_SHARE = 0.1
_AIR_BELOW_HU = -500


def without_background(angiogram: Volume) -> tuple[Volume, float]:
    """A bone-free angiogram in any unit, less its background, and the noise in it."""
    values = angiogram.voxels.reshape(-1)[spread_out(angiogram.voxels.size, 1_000_003)]
    levels, counts = np.unique(values, return_counts=True)
    blank = levels[counts.argmax()] if counts.max() > BLANK_SHARE * len(values) else np.nan
    tissue = values[values != blank]
    if len(tissue) < MAX_BRIGHT_SHARE * len(values):
        # All but the vessels was blanked.
        background, noise = float(blank), 0.0
    else:
        # In HU, air lies far below the tissue that vessels run in.
        tissue = tissue[tissue > _AIR_BELOW_HU] if (tissue > _AIR_BELOW_HU).mean() > 0.1 else tissue
        background, noise = float(np.median(tissue)), deviation_above(tissue)
        if values.min() < _AIR_BELOW_HU and _has_bone(angiogram.voxels, tissue, background):
            raise BadInputError(
                "The scan still has its bone, which would be traced as vessel. `trace` needs a "
                "subtracted or bone-free angiogram; for an ordinary CTA use `segment`.",
                code="bone",
            )
    voxels = np.subtract(angiogram.voxels, background, dtype=np.float32)
    return Volume(voxels, angiogram.grid), noise


def _has_bone(hu: Array, tissue_hu: Array, background_hu: float) -> bool:
    """A skull is more than vessels could fill. A crop of it shows as the walls of air cells."""
    bright_hu = background_hu + 200
    half_hu = (np.percentile(tissue_hu, 99) + background_hu) / 2
    if np.mean(tissue_hu > max(half_hu, bright_hu)) > MAX_BRIGHT_SHARE / 2:
        return True
    air = hu < _AIR_BELOW_HU
    # Air with no noise is what stands in for removed bone, and vessels may well touch that.
    if np.mean(hu[air] == hu.min()) > 0.5:
        return False
    walls = hu[ndimage.binary_dilation(air, iterations=2) & ~air]
    return bool(np.mean(walls > bright_hu) > 0.02)
