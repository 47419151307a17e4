"""Follow one vessel from a known start, for as long as the evidence for it grows.

To be found anywhere, a faint line must beat every line that noise can draw. To go on from a known
point, it must beat only the smooth ways on. A particle filter weighs those against no vessel.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from angioflow.black_blood.evidence import FREE, Evidence
from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats

_FARTHEST_MM = 60.0
_DRAWS = 40_000
# Each particle scales its drift by a roughness of its own, so that a smooth vessel pays little for
# its course and a winding one is still followed.
_ROUGHNESS_SPREAD, _ROUGHNESS_DRIFT, _LEAST_ROUGHNESS, _MOST_ROUGHNESS = 0.7, 0.2, 0.3, 12.0
_BEND_LASTS_MM = 50.0
# In deviations of the noise: the most that one step may count for.
_MOST_DARKNESS = 2.8
# These two are log-likelihood ratios. A vessel is hidden within another tube.
_HIDDEN_COST_PER_MM = 0.3
_GIVE_UP_AFTER_LOSING = 5.0
# A track also ends when it has gained nothing for this long.
_GIVE_UP_MM = 7.0
# A vessel is clear at its end if it gained this much over its last stretch.
_CLEAR_RATIO, _CLEAR_MM = 8.0, 5.0


@dataclass(frozen=True)
class Search:
    """The vessel that is looked for. Each triple is for position, direction and curvature."""

    start_spread: tuple[float, float, float]
    drift: tuple[float, float, float]
    """Over a millimetre."""
    ratio_per_mm: float
    """How dark it is, as the log-likelihood ratio that a millimetre of it gives on average."""
    ends_per_mm: float
    """The chance that it ends within the next millimetre."""
    particles: int


@dataclass(frozen=True)
class Start:
    """Each field is one vector for all particles, or has a row for each."""

    point_mm: Floats
    way: Floats
    bend_per_mm: Floats = field(default_factory=lambda: np.zeros(3))


@dataclass(frozen=True)
class Track:
    points_mm: Floats
    """A step apart."""
    log_ratios: Floats
    """Up to each point: the log-likelihood ratio of a vessel against none."""


def followed(evidence: Evidence, search: Search, start: Start, least_mm: float = 0) -> Track:
    """The mean course, up to where the vessel ends but for at least `least_mm`."""
    step_mm, count, draws = evidence.step_mm, search.particles, normal_draws()
    steps, least = evidence.steps(_FARTHEST_MM), evidence.steps(least_mm) - 1
    spread = np.r_[np.repeat(search.start_spread, 3), _ROUGHNESS_SPREAD].astype(np.float32)
    drift = (np.r_[np.repeat(search.drift, 3), _ROUGHNESS_DRIFT] * step_mm**0.5).astype(np.float32)
    state = draws[:, -count:] * spread[:, None]
    for row, mean in ((0, start.point_mm), (3, start.way), (6, start.bend_per_mm)):
        state[row : row + 3] += np.atleast_2d(mean).T
    state[9] = np.exp(state[9])
    volumes = evidence.darkness, evidence.prior_per_mm, evidence.owner
    scales = np.array([*1 / evidence.spacing_mm, *evidence.independence], np.float32)
    faint = float(np.sqrt(2 * search.ratio_per_mm * evidence.clarity * step_mm)) / evidence.spread
    points_mm = np.empty((steps, 3, count), np.float32)
    weights, ancestors = np.empty((steps, count), np.float32), np.empty((steps, count), np.uint32)
    history = points_mm, weights, ancestors
    log_ratios = _filter(*volumes, scales, step_mm, faint, state, draws, drift, least, *history)
    end = _end(log_ratios, least, search, evidence)
    return Track(_mean_course(points_mm, ancestors, weights[end], end), log_ratios[: end + 1])


def _end(log_ratios: Floats, least: int, search: Search, evidence: Evidence) -> int:
    """A clear vessel ends where its evidence peaks. One that fades has gone on unseen about as
    often as not, so it ends at the median of where it may."""
    ends = log_ratios - search.ends_per_mm * evidence.step_mm * np.arange(len(log_ratios))
    peak = least + int(ends[least:].argmax())
    before = max(peak - evidence.steps(_CLEAR_MM), 0)
    if log_ratios[peak] - log_ratios[before] > _CLEAR_RATIO:
        return peak
    shares = np.exp(ends[least:] - ends[peak]).cumsum()
    return least + int(np.searchsorted(shares, shares[-1] / 2))


@cache
def normal_draws() -> Floats:
    """A row for each part of a particle's state. Drawing them once makes every track repeatable."""
    return np.random.default_rng(0).standard_normal((10, _DRAWS), np.float32)


@kernel
def _filter(
    darkness: Floats,
    prior_per_mm: Floats,
    owner: Array,
    scales: Floats,
    step_mm: float,
    faint: float,
    state: Floats,
    draws: Floats,
    drift: Floats,
    least: int,
    points_mm: Floats,
    weights: Floats,
    ancestors: Array,
) -> Floats:
    """Fill the last three arrays step by step, and give the log-likelihood ratio after each step.

    The rows of `state` are the particles' position, direction, curvature and roughness.
    """
    count, log_ratios = state.shape[1], np.empty(len(weights))
    weight, spare = np.full(count, 1 / count, np.float32), np.empty_like(state)
    total, best, best_step = 0.0, -np.inf, 0
    for step in range(len(weights)):
        if _resample(weight, state, spare, ancestors[step]):
            state, spare = spare, state
        first = step * 7919 % (draws.shape[1] - 2 * count)
        _move(state, draws, first, drift, np.float32(step_mm))
        ratios = weights[step]
        _weigh(darkness, prior_per_mm, owner, scales, np.float32(step_mm), faint, state, ratios)
        mass = np.float32(0)
        for n in range(count):
            # The exponential, in a form that vectorises.
            part = ratios[n] * np.float32(1 / 16)
            weight[n] *= (np.float32(1) + part + np.float32(0.5) * part * part) ** 16
            mass += weight[n]
        for n in range(count):
            weights[step, n] = weight[n] = weight[n] / mass
        for axis in range(3):
            for n in range(count):
                points_mm[step, axis, n] = state[axis, n]
        log_ratios[step] = total = total + np.log(mass)
        if step >= least:
            if total > best:
                best, best_step = total, step
            if total < best - _GIVE_UP_AFTER_LOSING or (step - best_step) * step_mm > _GIVE_UP_MM:
                return log_ratios[: step + 1]
    return log_ratios


@kernel
def _resample(weight: Floats, state: Floats, resampled: Floats, ancestors: Array) -> bool:
    """Draw the particles anew by their weights, if under half of them still count."""
    count, squares = len(weight), np.float32(0)
    for n in range(count):
        squares += weight[n] * weight[n]
        ancestors[n] = n
    if squares < 2 / count:
        return False
    ancestors[:], reached = 0, 0.5
    for n in range(count - 1):
        reached += weight[n] * count
        if reached < count:
            ancestors[int(reached)] = n + 1
    for n in range(1, count):
        ancestors[n] = max(ancestors[n], ancestors[n - 1])
    for row in range(len(state)):
        for n in range(count):
            resampled[row, n] = state[row, ancestors[n]]
    weight[:] = 1 / count
    return True


@kernel
def _move(state: Floats, draws: Floats, first: int, drift: Floats, step_mm: np.float32) -> None:
    count, roughness = state.shape[1], state[9]
    for row in range(9):
        values, drawn, spread = state[row], draws[row, first:], drift[row]
        for n in range(count):
            values[n] += roughness[n] * spread * drawn[n]
    drawn, spread = draws[9, first:], drift[9]
    for n in range(count):
        changed = roughness[n] + roughness[n] * spread * drawn[n]
        roughness[n] = min(max(changed, np.float32(_LEAST_ROUGHNESS)), np.float32(_MOST_ROUGHNESS))
    squares, kept = np.zeros(count, np.float32), np.float32(1 - step_mm / _BEND_LASTS_MM)
    for axis in range(3):
        way, bend = state[3 + axis], state[6 + axis]
        for n in range(count):
            bend[n] *= kept
            way[n] += bend[n] * step_mm
            squares[n] += way[n] * way[n]
    for axis in range(3):
        place, way = state[axis], state[3 + axis]
        for n in range(count):
            way[n] /= np.sqrt(squares[n])
            place[n] += way[n] * step_mm


@kernel
def _weigh(
    darkness: Floats,
    prior_per_mm: Floats,
    owner: Array,
    scales: Floats,
    step_mm: np.float32,
    faint: float,
    state: Floats,
    ratios: Floats,
) -> None:
    """The log-likelihood ratio of a faint vessel at each particle against no vessel.

    `scales` are the voxels a millimetre along each axis, and then the noise's independence.
    """
    count, one, half = len(ratios), np.float32(1), np.float32(0.5)
    corner, nearest = np.zeros(count, np.int32), np.zeros(count, np.int32)
    parts, speed = np.empty((3, count), np.float32), np.zeros(count, np.float32)
    for axis in range(3):
        place, way, part, per_mm = state[axis], state[3 + axis], parts[axis], scales[axis]
        size, last = np.int32(owner.shape[axis]), np.float32(owner.shape[axis] - 1.01)
        for n in range(count):
            index = min(max(place[n] * per_mm, np.float32(0)), last)
            part[n] = index - np.floor(index)
            corner[n] = corner[n] * size + np.int32(index)
            nearest[n] = nearest[n] * size + np.int32(index + half)
            speed[n] += (way[n] * per_mm) ** 2
    # The square of the vessel's darkness. One that runs between voxels darkens each of them less.
    energy = np.float32(faint * faint / 2 / step_mm) / np.sqrt(speed)
    for axis in range(3):
        way, part, per_mm = state[3 + axis], parts[axis], scales[axis]
        lost = np.float32(2) * scales[3 + axis]
        for n in range(count):
            across = one - (way[n] * per_mm) ** 2 / speed[n]
            energy[n] *= one - across * lost * part[n] * (one - part[n])
    dark, prior, owners = darkness.ravel(), prior_per_mm.ravel(), owner.ravel()
    row, plane, next_ = np.uint64(owner.shape[2]), np.uint64(owner[0].size), np.uint64(1)
    gain, hidden = np.float32(faint), np.float32(-_HIDDEN_COST_PER_MM * step_mm)
    for n in range(count):
        at, z, y, x = np.uint64(corner[n]), parts[0, n], parts[1, n], parts[2, n]
        seen = np.float32(0)
        for start, share in ((at, one - z), (at + plane, z)):
            front = dark[start] + x * (dark[start + next_] - dark[start])
            back = dark[start + row] + x * (dark[start + row + next_] - dark[start + row])
            seen += share * (front + y * (back - front))
        at = np.uint64(nearest[n])
        ratio = gain * min(seen, np.float32(_MOST_DARKNESS)) - energy[n] + prior[at] * step_mm
        ratios[n] = ratio if owners[at] == FREE else hidden


@kernel
def _mean_course(points_mm: Floats, ancestors: Array, last_weights: Floats, end: int) -> Floats:
    course_mm, weights = np.zeros((end + 1, 3)), last_weights.astype(np.float64)
    for step in range(end, -1, -1):
        earlier = np.zeros(len(weights))
        for n in range(len(weights)):
            if weights[n]:
                for axis in range(3):
                    course_mm[step, axis] += weights[n] * points_mm[step, axis, n]
                earlier[ancestors[step, n]] += weights[n]
        course_mm[step] /= earlier.sum()
        weights = earlier
    return course_mm
