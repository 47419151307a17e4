"""Fit every voxel's whole time curve with the study's arterial and venous curves.

The fit has a free constant, which is the baseline as all frames together estimate it: noise in the
first frame counts no more than any other's. Once that is subtracted, the two curves span a plane.
A voxel's distance from the origin there is how much it enhances, and its angle is how late.
"""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.stage.threads import in_threads
from angioflow.vessels.bolus import Bolus, robust_deviation, spread_out

_BLOCK = 2048
_CHUNK = 1024 * _BLOCK
# Keeps lateness finite when the two curves are the same.
_MIN_ANGLE = 0.02


@dataclass(frozen=True)
class CurvePlane:
    basis: Floats
    """(2, frames), orthonormal, each with zero mean; the first is the arterial curve."""
    vein_angle: float
    gains: tuple[float, float]
    """Distance in the plane for each HU at the arterial curve's peak, and at the venous one's."""

    @classmethod
    def of(cls, bolus: Bolus) -> "CurvePlane":
        curves = np.array([bolus.artery_hu, bolus.vein_hu], float)
        curves /= curves.max(axis=1, keepdims=True)
        basis, triangle = np.linalg.qr(np.column_stack([np.ones(curves.shape[1]), *curves]))
        signs = np.where(np.diag(triangle) < 0, -1, 1)[1:, None]
        artery, vein = (signs * triangle[1:, 1:]).T
        return cls(
            (signs * basis.T[1:]).astype(np.float32),
            max(float(np.arctan2(vein[1], vein[0])), _MIN_ANGLE),
            (float(np.hypot(*artery)), float(np.hypot(*vein))),
        )

    def lateness(self, points: Floats) -> Floats:
        """For (2, n) points: 0 where the timing is the arteries', and 1 where it is the veins'."""
        half = self.vein_angle / 2
        turned = (points[0] + 1j * points[1]) * np.complex64(np.exp(-1j * half))
        lateness: Floats = (np.angle(turned) + half) / self.vein_angle
        return lateness

    def along(self, points: Floats, lateness: Floats | float) -> Floats:
        """How far the points reach in the direction of that timing."""
        angle = np.asarray(lateness, np.float32) * self.vein_angle
        reach: Floats = points[0] * np.cos(angle) + points[1] * np.sin(angle)
        return reach


@dataclass(frozen=True)
class CurveFit:
    plane: CurvePlane
    points: Floats
    """(2, voxels), less the enhancement of brain tissue."""
    strength: Floats
    """The farthest reach in any direction that a vessel's timing could have."""
    misfit_hu: Floats
    """What the curves leave unexplained, for each frame; streaks and motion raise it."""
    noise: float
    """Of either coordinate, and so also of one frame in HU."""


def fit_curves(hu: Array, bolus: Bolus, tissue: Mask) -> CurveFit:
    plane = CurvePlane.of(bolus)
    some = spread_out(hu.shape[1])
    background = plane.basis @ hu[:, some][:, tissue[some]]
    origin = np.median(background, axis=1).astype(np.float32)
    angles = np.array([0, 0.4, 0.8, 1.2], np.float32) * np.float32(plane.vein_angle)
    out = np.empty((4, hu.shape[1]), np.float32)
    chunks = range(0, hu.shape[1], _CHUNK)
    list(in_threads(lambda at: _project(hu, at, plane.basis, origin, angles, out), chunks))
    # Clipped subtractions lose the noise below zero, so take the wider axis.
    noise = max(1.0, *(robust_deviation(axis) for axis in background))
    return CurveFit(plane, out[:2], out[2], out[3], noise)


@kernel
def _project(hu: Array, first: int, basis: Array, origin: Array, angles: Array, out: Array) -> None:
    frames = hu.shape[0]
    sums = np.empty((4, _BLOCK), np.float32)
    p, q, total, squares = sums[0], sums[1], sums[2], sums[3]
    for start in range(first, min(first + _CHUNK, hu.shape[1]), _BLOCK):
        stop = min(start + _BLOCK, hu.shape[1])
        sums[:] = 0
        baseline = hu[0, start:stop]
        for frame in range(1, frames):
            row, on_p, on_q = hu[frame, start:stop], basis[0, frame], basis[1, frame]
            for i in range(len(row)):
                change = np.float32(row[i]) - np.float32(baseline[i])
                p[i] += on_p * change
                q[i] += on_q * change
                total[i] += change
                squares[i] += change * change
        out_p, out_q = out[0, start:stop], out[1, start:stop]
        strength, misfit = out[2, start:stop], out[3, start:stop]
        per_frame, per_spare = np.float32(1 / frames), np.float32((frames > 3) / max(frames - 3, 1))
        for i in range(len(misfit)):
            left = squares[i] - total[i] * total[i] * per_frame - p[i] * p[i] - q[i] * q[i]
            misfit[i] = np.sqrt(max(left, np.float32(0)) * per_spare)
            out_p[i], out_q[i], strength[i] = p[i] - origin[0], q[i] - origin[1], 0
        for angle in angles:
            cosine, sine = np.cos(angle), np.sin(angle)
            for i in range(len(strength)):
                strength[i] = max(strength[i], cosine * out_p[i] + sine * out_q[i])
