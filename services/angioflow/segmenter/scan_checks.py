"""Signs that a scan is far from what a model was trained on."""

import numpy as np
from scipy import ndimage

from angioflow.imaging.coarse import largest_component
from angioflow.imaging.hounsfield import require_hounsfield
from angioflow.imaging.volume import Volume
from angioflow.networks.plans import NetworkPlan
from angioflow.records.errors import BadInputError
from angioflow.segmenter.head_region import coarse_ct
from angioflow.segmenter.request import UNRELIABLE

_THICK_FACTOR = 2.0
_SOFT_HU = (-20, 250)
_ENHANCED_HU = 80
_MIN_BRAIN_ML = 100
# Heads without contrast came to at most 0.0007, and the faintest useful phase to 0.003.
_MIN_ENHANCED_SHARE = 0.0015


def is_hounsfield(scan: Volume) -> bool:
    try:
        require_hounsfield(scan.voxels, "")
    except BadInputError:
        return False
    return True


def scan_warnings(scan: Volume, plan: NetworkPlan, widest_gap_mm: float | None = None) -> list[str]:
    """`widest_gap_mm` is the source's, where the scan may have been resampled since."""
    warnings, trained_mm = [], max(plan.spacing_mm)
    thickest_mm = max(*scan.grid.spacing_zyx_mm, widest_gap_mm or 0)
    if thickest_mm > _THICK_FACTOR * trained_mm:
        warnings.append(
            f"The slices are up to {thickest_mm:.2g} mm apart, and the model learned at "
            f"{trained_mm:.2g} mm. Thin vessels will be missed; use the thinnest reconstruction."
        )
    if plan.is_ct and not is_hounsfield(scan):
        warnings.append(
            "The values are not those of a head CT in Hounsfield units (HU), which the model "
            f"learned from. {UNRELIABLE}; give the CT as the scanner wrote it."
        )
    elif plan.is_ct and enhanced_share(coarse_ct(scan)) < _MIN_ENHANCED_SHARE:
        warnings.append(
            f"The brain shows no contrast in its vessels. {UNRELIABLE}. "
            "Is this the unenhanced scan?"
        )
    return warnings


def enhanced_share(coarse: Volume) -> float:
    """Of the brain's blocks, clear of the skull; 1 if too little brain is seen to tell."""
    soft = (coarse.voxels > _SOFT_HU[0]) & (coarse.voxels < _SOFT_HU[1])
    brain = largest_component(ndimage.binary_erosion(soft, np.ones((3, 3, 3)), iterations=2))
    if np.count_nonzero(brain) * coarse.grid.voxel_mm3 < 1000 * _MIN_BRAIN_ML:
        return 1.0
    return float(np.mean(coarse.voxels[brain] > _ENHANCED_HU))
