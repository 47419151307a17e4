"""Use an earlier, unenhanced CT as the baseline, as multiphase CTA must.

Such a scan has another tube voltage and thicker slices. It is right in soft tissue, and wrong
wherever bone or air is near. There the later frames give the baseline.
"""

import numpy as np

from angioflow.imaging.volume import Floats
from angioflow.separation.series import Series
from angioflow.vessels.bolus import Bolus

# Brain and blood without contrast. A value outside this range holds some bone, fat or air.
SOFT_HU = (0, 55)
# Where the unenhanced scan lies this far outside, the two estimates count equally.
EQUAL_TRUST_HU = 25
_CHUNK = 1 << 20


def repair_baseline(series: Series, bolus: Bolus) -> Floats:
    """Rewrite the first frame in place.

    Returns for each voxel the noise that this adds to it, as a multiple of a later frame's.
    """
    curves = np.array([bolus.artery_hu, bolus.vein_hu]) / bolus.artery_hu.max()
    curves = curves[:, 1:] - curves[:, :1]
    # The weighted mean of the later frames in which arteries and veins cancel out. The ridge
    # keeps its noise small if they hardly can.
    later = np.linalg.solve(
        curves.T @ curves + 1e-3 * np.eye(curves.shape[1]), np.ones(curves.shape[1])
    )
    later = (later / later.sum()).astype(np.float32)
    added = np.empty(series.hu.shape[1], np.float16)
    for start in range(0, len(added), _CHUNK):
        hu = series.hu[:, start : start + _CHUNK]
        first_hu, lowest_hu = hu[0].astype(np.float32), hu[1:].min(axis=0)
        estimate_hu = later @ hu[1:] if len(later) > 2 else lowest_hu
        outside = (first_hu - np.clip(first_hu, *SOFT_HU)) ** 2
        # Thick slices may blur thin bone into the range of soft tissue, but it shows in every
        # phase.
        steady_hu = lowest_hu - first_hu - 0.6 * np.ptp(hu[1:], axis=0)
        outside += np.maximum(steady_hu - 2 * EQUAL_TRUST_HU, 0) ** 2
        share = outside / (outside + EQUAL_TRUST_HU**2)
        hu[0] = np.rint(first_hu + share * (estimate_hu - first_hu))
        added[start : start + _CHUNK] = share * np.linalg.norm(later)
    return added
