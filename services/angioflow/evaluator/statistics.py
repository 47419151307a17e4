"""Intervals and paired tests. Each value is one patient's, so the values are independent."""

import numpy as np
from scipy import special

from angioflow.imaging.volume import Floats

_EXACT_PATIENTS = 16
_SAMPLED_SIGNS = 1 << 22
_LEAST_SAMPLES = 1000


def mean_interval(values: Floats) -> tuple[float, float] | None:
    """Student's 95% interval. A bootstrap's is too narrow for a test set's few patients."""
    if len(values) < 2:
        return None
    half = special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def paired_tests(differences: Floats) -> tuple[Floats, Floats]:
    """Two-sided p-values for rows of (tests, patients), as they are and adjusted.

    A p-value is how often swapping the two models within patients gives as large a mean. The
    adjustment is Westfall and Young's step-down by the largest statistic. Like Holm's, it bounds
    the chance of any false finding; unlike Holm's, it does not charge in full for metrics that
    say the same thing. A patient with no score in a test has the difference 0.
    """
    signs = _signs(differences.shape[1])
    scaled = differences / np.linalg.norm(differences, axis=1, keepdims=True).clip(min=1e-12)
    observed = np.abs(scaled.sum(axis=1)) - 1e-9
    weakest_first = np.argsort(observed)
    plain, adjusted = np.empty(len(scaled)), np.empty(len(scaled))
    largest = np.zeros(len(signs))
    for test in weakest_first:
        flipped = np.abs(signs @ scaled[test])
        largest = np.maximum(largest, flipped)
        plain[test] = np.mean(flipped >= observed[test])
        adjusted[test] = np.mean(largest >= observed[test])
    adjusted[weakest_first[::-1]] = np.maximum.accumulate(adjusted[weakest_first[::-1]])
    return plain, adjusted


def _signs(patients: int) -> Floats:
    """Every way to flip signs or, for many patients, a fixed sample led by flipping none."""
    if patients <= _EXACT_PATIENTS:
        flips = np.arange(2**patients)[:, None] >> np.arange(patients) & 1
    else:
        count = max(_SAMPLED_SIGNS // patients, _LEAST_SAMPLES)
        flips = np.random.default_rng(0).integers(2, size=(count, patients), dtype=np.int8)
        flips[0] = 0
    signs: Floats = 1.0 - 2 * flips
    return signs
