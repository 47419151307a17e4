"""Bring an angiogram from any source to a background of 0."""

import numpy as np

from angioflow.imaging.volume import Volume
from angioflow.records.errors import BadInputError
from angioflow.vessels.bolus import deviation_above, spread_out

# A value that fills this share of an image is what its maker put in place of something.
BLANK_SHARE = 0.15
# Vessels fill under a twentieth of a head; a skull fills a fifth.
MAX_BRIGHT_SHARE = 0.1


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
        tissue = tissue[tissue > -500] if (tissue > -500).mean() > 0.1 else tissue
        background, noise = float(np.median(tissue)), deviation_above(tissue)
        half = (np.percentile(tissue, 99) + background) / 2
        share = np.mean(tissue > max(half, background + 200))
        if share > MAX_BRIGHT_SHARE / 2 and values.min() < -500:
            raise BadInputError(
                f"{share:.0%} of the tissue is as bright as bone. `trace` needs a subtracted or "
                "bone-free angiogram; for an ordinary CTA use `segment`.",
                code="bone",
            )
    voxels = np.subtract(angiogram.voxels, background, dtype=np.float32)
    return Volume(voxels, angiogram.grid), noise
