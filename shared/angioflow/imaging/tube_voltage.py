"""Bone is brighter at a lower tube voltage, while water and air stay as they are."""

import numpy as np

from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.volume import Array, Floats

# What a voxel has above this is calcium.
SOFT_TISSUE_HU = 100
# From 140 kV to 70 kV, bone gains less than this.
MAX_BONE_GAIN = 1.8
_DENSE_BONE_HU = 500


def bone_gain(hu: Array, wanted_hu: Array) -> float:
    """How many times as bright bone is in `wanted_hu`, from two scans at the same places."""
    bone = (hu > SOFT_TISSUE_HU) & (wanted_hu > SOFT_TISSUE_HU)
    bone &= hu / 2 + wanted_hu / 2 > _DENSE_BONE_HU
    if not bone.any():
        return 1.0
    gain = np.median((wanted_hu[bone] - SOFT_TISSUE_HU) / (hu[bone] - SOFT_TISSUE_HU))
    return float(np.clip(gain, 1 / MAX_BONE_GAIN, MAX_BONE_GAIN))


def calcium_gain(hu: Array, wanted_hu: Array) -> float:
    """Like `bone_gain`, from sums over an even sample of the head, which blur hardly changes."""
    # What is soft tissue in `hu` and bright in the other is a vessel with contrast.
    seen = (hu > NO_DATA) & (wanted_hu > NO_DATA)
    seen &= (hu > SOFT_TISSUE_HU) | (wanted_hu <= SOFT_TISSUE_HU)
    own, wanted = (np.maximum(each[seen] - SOFT_TISSUE_HU, 0).sum() for each in (hu, wanted_hu))
    return float(wanted / own) if own else 1.0


def is_other_voltage(gain: float) -> bool:
    """One step of 20 kV changes bone by a tenth or more. Blur and noise change it by less."""
    return abs(gain - 1) > 0.06


def with_bone_gain(hu: Array, gain: float) -> Floats:
    scaled: Floats = hu + np.float32(gain - 1) * (np.maximum(hu, SOFT_TISSUE_HU) - SOFT_TISSUE_HU)
    return scaled
