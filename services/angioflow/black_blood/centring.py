"""Lay a tracked course along the middle of its vessel, as a smoothing spline."""

import numpy as np
from scipy import linalg, ndimage

from angioflow.black_blood.evidence import Evidence
from angioflow.imaging.volume import Floats

_ROUNDS = 4
# The darkness is compared this far to either side.
_PROBE_MM, _PROBE_VOXELS = 0.15, 0.3
# The difference, as a share of the vessel's darkness, when the course is off by that distance.
_SLOPE = 1.6
_DARKNESS_MM, _LEAST_DARKNESS = 2.0, 0.5
# By the order of the derivative: what its square costs a millimetre, as twice a log-likelihood.
_STIFFNESS = {2: 30.0, 3: 1000.0}
# Where another tube hides the vessel, the course keeps to the track by this share.
_HIDDEN_WEIGHT = 0.05


def tangents(points_mm: Floats) -> Floats:
    ways = np.gradient(points_mm, axis=0)
    return np.asarray(ways / (np.linalg.norm(ways, axis=1, keepdims=True) + 1e-9))


def normals(ways: Floats) -> tuple[Floats, Floats]:
    """Two unit vectors across each of the unit vectors `ways`."""
    first = np.cross(ways, np.eye(3)[np.abs(ways).argmin(axis=1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True) + 1e-9
    return first, np.cross(ways, first)


def centred(points_mm: Floats, evidence: Evidence) -> Floats:
    """The points are a step apart. The fainter the vessel, the straighter its course stays."""
    if len(points_mm) <= max(_STIFFNESS):
        return points_mm
    step_mm = evidence.step_mm
    probe_mm = max(_PROBE_MM, _PROBE_VOXELS * float(evidence.spacing_mm.max()))
    stiffness = np.zeros((len(points_mm),) * 2)
    for order, cost in _STIFFNESS.items():
        differences = np.diff(np.eye(len(points_mm)), order, axis=0)
        stiffness += cost / step_mm ** (2 * order - 1) * differences.T @ differences
    for _ in range(_ROUNDS):
        u, v = normals(tangents(points_mm))
        probes_mm = points_mm + probe_mm * np.stack([0 * u, u, -u, v, -v])
        seen, free = evidence.at(evidence.darkness, probes_mm), evidence.is_free(points_mm)
        sums = ndimage.gaussian_filter1d([seen[0] * free, free + 1e-3], _DARKNESS_MM / step_mm)
        slope = _SLOPE / probe_mm * (sums[0] / sums[1]).clip(_LEAST_DARKNESS)
        across = (seen[1] - seen[2])[:, None] * u + (seen[3] - seen[4])[:, None] * v
        aims_mm = points_mm + across * (free / slope)[:, None]
        weights = slope**2 * np.where(free, 1, _HIDDEN_WEIGHT)
        system = stiffness + np.diag(weights)
        points_mm = linalg.solve(system, weights[:, None] * aims_mm, assume_a="pos")
    return points_mm
