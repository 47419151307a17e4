"""Remove what the paper deletes by hand, and mark what can't be told."""

import numpy as np

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Mask
from angioflow.imaging.zones import Flag
from angioflow.tracing.segment import VesselMask

# Where no guess is better than none: an early vein would pass for an artery, a streak for a vessel.
NO_GUESS = Flag.SHUNT | Flag.METAL | Flag.UNSEEN | Flag.MOVED
# A scalp or neck vessel that brushes the cranial cavity does not thereby lead into it.
MIN_CRANIAL_SHARE = 0.1


def leads_into_cranium(found: VesselMask, flags: Array) -> Mask:
    """For each voxel. Vessels need not reach a trunk, so those beyond a clip or a clot are kept."""
    cranial = np.bincount(found.part, found.vessels.values(flags) & Flag.CRANIAL > 0)
    leads: Mask = (cranial >= MIN_CRANIAL_SHARE * np.bincount(found.part))[found.part]
    return leads


def is_long(found: VesselMask, min_length_mm: float) -> Mask:
    """For each voxel: whether the box around its part has a diagonal this long."""
    vessels, part = found.vessels, found.part
    low, high = np.full((2, 3, part.max(initial=0) + 1), [[[np.inf]], [[-np.inf]]])
    for axis, step_mm in enumerate(vessels.grid.spacing_zyx_mm):
        along_mm = vessels.indices_zyx[:, axis] * step_mm
        np.minimum.at(low[axis], part, along_mm)
        np.maximum.at(high[axis], part, along_mm)
    long: Mask = np.linalg.norm(high - low, axis=0)[part] >= min_length_mm
    return long


def unsure_mask(vessels: VoxelSet, flags: Array) -> Mask:
    unsure: Mask = flags & np.uint8(NO_GUESS) > 0
    around = vessels.dilated(1)
    unsure.reshape(-1)[around.flat[around.values(flags) & Flag.AMBIGUOUS > 0]] = True
    return unsure
