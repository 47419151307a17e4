"""Remove what the paper deletes by hand, and mark what can't be told."""

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Mask
from angioflow.imaging.zones import Flag

# Where no guess is better than none: an early vein would pass for an artery, a streak for a vessel.
NO_GUESS = Flag.SHUNT | Flag.METAL | Flag.UNSEEN | Flag.MOVED
# A scalp or neck vessel that brushes the cranial cavity does not thereby lead into it.
MIN_CRANIAL_SHARE = 0.1


def leading_into_cranium(vessels: VoxelSet, flags: Array) -> VoxelSet:
    """Vessels need not reach a trunk, so those beyond a clip or an occlusion are kept."""
    part = vessels.components()
    cranial = vessels.values(flags) & Flag.CRANIAL > 0
    return vessels[(np.bincount(part, cranial) >= MIN_CRANIAL_SHARE * np.bincount(part))[part]]


def unsure_mask(vessels: VoxelSet, flags: Array) -> Mask:
    unsure: Mask = flags & np.uint8(NO_GUESS) > 0
    around = vessels.dilated(1)
    unsure.reshape(-1)[around.flat[around.values(flags) & Flag.AMBIGUOUS > 0]] = True
    return unsure
