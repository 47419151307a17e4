"""The time curves that blood can have in one study, ordered by how late they are.

*Lateness* is a delay in units of the time from the arteries' peak to the veins'. At 0 the curve is
the study's own arterial one, at 1 its venous one, and in between a blend of the two, each moved in
time. Beyond 1 lie the vessels of a territory that fills late.

A voxel's values over time are reduced to a few coordinates, its *point*. The reduction ignores any
constant, so all frames help to estimate the baseline. It weights each frame by its noise, so that
the noise of a point is the same in every direction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline, make_interp_spline

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats
from angioflow.vessels.bolus import Bolus

LATENESS_STEP = 0.02
EARLIEST, LATEST = -0.4, 3.0
MAX_COORDINATES = 6
# With fewer frames in the first pass, a curve's width can't be told from its delay.
MIN_FRAMES_FOR_SHAPE = 3
_STEP_S = 0.1
_COARSE_STEPS = 8

Curve = Callable[[Floats], Floats]


@dataclass(frozen=True)
class CurveFamily:
    transit_s: float
    """From the arteries' peak to the veins'."""
    weights: Floats
    """For each frame: the inverse of its noise, relative to the others'."""
    filters: Floats
    """(coordinates, frames): from a voxel's HU to its point."""
    points: Floats
    """(members, coordinates): the point of each curve, for 1 HU at its peak."""
    means: Floats
    """Each curve's weighted mean over the frames, which its point leaves out."""
    peaks_s: Floats
    retention: Floats
    """The point of contrast that leaks into tissue and stays there, for 1 HU at the end."""

    @classmethod
    def of(cls, bolus: Bolus, times_s: Floats, noise_hu: Floats) -> "CurveFamily":
        """`noise_hu` is for each frame."""
        artery, vein = (continuous(curve, times_s) for curve in (bolus.artery_hu, bolus.vein_hu))
        fine_s = np.arange(times_s[0], times_s[-1] + _STEP_S / 2, _STEP_S)
        artery_peak_s, vein_peak_s = (fine_s[curve(fine_s).argmax()] for curve in (artery, vein))
        transit_s = max(float(vein_peak_s - artery_peak_s), 1.0)
        # A curve that peaks long after the last frame can't be measured.
        latest = np.clip(1.3 + (times_s[-1] - vein_peak_s) / transit_s, 1.3, LATEST)
        lateness = np.arange(EARLIEST, latest, LATENESS_STEP)[:, None]
        venous = np.clip(lateness, 0, 1)

        def members(at_s: Floats) -> Floats:
            early, late = (
                artery(at_s - lateness * transit_s),
                vein(at_s - (lateness - 1) * transit_s),
            )
            return np.asarray((1 - venous) * early + venous * late)

        blood = members(times_s)
        if not shows_shape(bolus.artery_hu):
            # The peak between two frames is not known, so a curve's height is its brightest
            # frame's. However early a curve is, the baseline holds none of it.
            blood[:, 0] = artery(times_s)[0]
            blood /= np.maximum(blood.max(axis=1, keepdims=True), 0.3)
        kept = cumulative_trapezoid(artery(fine_s), initial=0)
        curves = np.vstack([blood, np.interp(times_s, fine_s, kept / kept[-1])])
        weights = 1 / noise_hu / np.sqrt(np.mean(noise_hu**-2.0))
        means = np.average(curves, axis=1, weights=weights**2).astype(np.float32)
        curves = weights * (curves - means[:, None])
        unit = curves / np.maximum(np.linalg.norm(curves, axis=1, keepdims=True), 1e-6)
        # The one curve of tissue must count beside the many of blood.
        unit[-1] *= np.sqrt(len(unit) / 4)
        basis = np.linalg.svd(unit, full_matrices=False)[2][
            : min(len(times_s) - 1, MAX_COORDINATES)
        ]
        points = (curves @ basis.T).astype(np.float32)
        peaks_s = artery_peak_s + lateness[:, 0] * transit_s
        return cls(
            transit_s,
            weights,
            (basis * weights).astype(np.float32),
            points[:-1],
            means[:-1],
            peaks_s,
            points[-1],
        )

    @cached_property
    def gains(self) -> Floats:
        """Each member's distance from the origin, for 1 HU at its peak."""
        gains: Floats = np.maximum(np.linalg.norm(self.points, axis=1), 1e-3)
        return gains

    @cached_property
    def directions(self) -> Floats:
        return self.points / self.gains[:, None]

    @cached_property
    def turning(self) -> Floats:
        """(members, coordinates): how fast the direction changes with lateness."""
        turning: Floats = np.gradient(self.directions, np.float32(LATENESS_STEP), axis=0)
        return turning

    @cached_property
    def turning_rates(self) -> Floats:
        rates: Floats = np.maximum(np.linalg.norm(self.turning, axis=1), 0.02)
        return rates

    def member(self, lateness: Floats | float) -> Array:
        """The index of the curve with this lateness."""
        steps = np.rint((np.asarray(lateness) - EARLIEST) / LATENESS_STEP)
        return np.asarray(np.clip(steps, 0, len(self.points) - 1), np.int32)

    def lateness(self, points: Floats) -> Floats:
        """For (coordinates, n) points: the lateness of the curve that fits each best."""
        return EARLIEST + LATENESS_STEP * best_direction(points, self.directions).astype(np.float32)

    def peak_hu(self, points: Floats, lateness: Floats | float) -> Floats:
        """The height of the curve of this lateness that fits each point best."""
        return along(points, self.directions / self.gains[:, None], self.member(lateness))


def continuous(curve_hu: Floats, times_s: Floats) -> Curve:
    """A curve between its frames, with a peak of about 1. Past either end it stays level."""
    curve, gaps_s = curve_hu / max(curve_hu.max(), 1e-6), np.diff(times_s)
    # An unenhanced scan may be minutes older. The bolus is not on its way all that time.
    if len(gaps_s) > 1 and gaps_s[0] > 2.5 * gaps_s[1:].max():
        times_s, curve = (
            np.insert(times_s, 1, times_s[1] - gaps_s[1]),
            np.insert(curve, 1, curve[0]),
        )
    spline = (
        CubicSpline(times_s, curve) if shows_shape(curve) else make_interp_spline(times_s, curve, 1)
    )
    return lambda at_s: spline(np.clip(at_s, times_s[0], times_s[-1]))


def shows_shape(curve_hu: Floats) -> bool:
    """Whether enough frames lie in the first pass to show how wide it is."""
    in_first_pass = np.count_nonzero(curve_hu > 0.4 * curve_hu.max())
    return bool(in_first_pass >= MIN_FRAMES_FOR_SHAPE and len(curve_hu) > in_first_pass + 2)


def along(points: Floats, vectors: Floats, chosen: Array) -> Floats:
    """Each of the (coordinates, n) points times its own chosen row of `vectors`."""
    products: Floats = np.einsum(
        "an,na->n", points, vectors[np.broadcast_to(chosen, points.shape[1])]
    )
    return products


def best_direction(points: Floats, directions: Floats) -> Array:
    """For each of the (coordinates, n) points, the row of `directions` that fits it best."""
    rows = np.ascontiguousarray(points.T, np.float32)
    found = np.zeros(len(rows), np.int32)
    _best_direction(rows, np.ascontiguousarray(directions, np.float32), found)
    return found


@kernel
def _best_direction(points: Array, directions: Array, found: Array) -> None:
    for n in range(len(points)):
        best = np.float32(-np.inf)
        # Neighbouring directions are alike, so a coarse search finds where to look closely.
        first, stop, step = 0, len(directions), _COARSE_STEPS
        for _ in range(2):
            for member in range(first, stop, step):
                reach = np.float32(0)
                for axis in range(points.shape[1]):
                    reach += points[n, axis] * directions[member, axis]
                if reach > best:
                    best, found[n] = reach, member
            first, stop, step = (
                max(found[n] - step + 1, 0),
                min(found[n] + step, len(directions)),
                1,
            )
