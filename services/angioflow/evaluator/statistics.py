"""Intervals and paired tests. Each value is one patient's, so the values are independent."""

from functools import lru_cache

import numpy as np
from scipy import special

from angioflow.imaging.volume import Floats

_EXACT_PATIENTS = 16
# Beyond this many, the mean of the flipped differences is as good as normal.
_FLIPPED_PATIENTS = 100


def mean_interval(values: Floats) -> tuple[float, float] | None:
    """Student's 95% interval. A bootstrap's is too narrow for a test set's few patients."""
    if len(values) < 2:
        return None
    half = special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def paired_p(differences: Floats) -> float:
    """Two-sided: how often swapping the two models within patients gives as large a mean."""
    scale = float(np.linalg.norm(differences))
    if scale == 0:
        return 1.0
    observed = abs(differences.sum()) / scale
    if len(differences) > _FLIPPED_PATIENTS:
        return float(2 * special.ndtr(-observed))
    flipped = np.abs(_signs(len(differences)) @ differences) / scale
    return float(np.mean(flipped >= observed - 1e-9))


def holm(p_values: Floats) -> Floats:
    """Adjusted so that the chance of any false finding among them is at most the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


@lru_cache(maxsize=4)
def _signs(patients: int) -> Floats:
    """Every way to flip signs or, for many patients, a fixed sample led by flipping none."""
    if patients <= _EXACT_PATIENTS:
        flips = np.arange(2**patients)[:, None] >> np.arange(patients) & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(2**_EXACT_PATIENTS, patients))
        flips[0] = 0
    signs: Floats = 1.0 - 2 * flips
    return signs
