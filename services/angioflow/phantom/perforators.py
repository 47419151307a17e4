"""The dark tubes around one hemisphere's basal ganglia, in region coordinates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from angioflow.imaging.volume import Floats
from angioflow.phantom.trees import distances_along, smooth_path
from angioflow.records.errors import BadInputError

WIDEST_STEM_MM = 0.5

_M1_RADIUS_MM = 1.4
_TIP_RADIUS_MM = 0.2
_TRIES = 60
# A branch is clear of its stem this many clearances past the fork.
_FORK_CLEARANCES = 1.8
# The left side's waypoints.
_M1 = [(12, -1, -17), (19, -4, -17), (27, -6, -18), (36, -10, -17)]
_CAROTID = [(15, 6, -44), (13, -6, -33), (11, -2, -25)]
_ANTERIOR = [(6, -5, -15), (2, -10, -13), (2, -28, -5), (2, -33, 12), (2, -15, 29), (2, 20, 34)]
_INSULAR = [[(43, -12, -8), (43, -9, 8)], [(44, -3, -10), (44, 8, 3), (41, 22, 15)]]


@dataclass(frozen=True)
class Vessel:
    points_mm: Floats
    radii_mm: Floats

    @property
    def length_mm(self) -> float:
        return float(distances_along(self.points_mm)[-1])

    @property
    def tortuosity(self) -> float:
        return self.length_mm / float(np.linalg.norm(self.points_mm[-1] - self.points_mm[0]))


def large_arteries(rng: np.random.Generator) -> list[Vessel]:
    """The M1 segment first; then the carotid, and the anterior and insular arteries."""
    m1 = _vessel(np.add(_M1, rng.normal(0, 0.7, (4, 3))), _M1_RADIUS_MM, _M1_RADIUS_MM)
    start, end = m1.points_mm[[0, -1]]
    return [
        m1,
        _vessel([*_CAROTID, start], 2.2, 1.8),
        _vessel([start, *_ANTERIOR], 1.1, 0.8),
        *(_vessel([end, *waypoints], 1.0, 0.7) for waypoints in _INSULAR),
    ]


def grow_perforators(
    m1: Vessel, count: int, clearance_mm: float, rng: np.random.Generator
) -> tuple[list[Vessel], list[Vessel]]:
    """Stems from the wall of the M1, and their branches, with centrelines `clearance_mm` apart."""
    for _ in range(_TRIES):
        stems: list[Vessel] = []
        for slot in range(count):
            shares = (slot + rng.uniform(0.2, 0.8, _TRIES)) / count
            tried = (_stem(m1, share, rng) for share in shares)
            if not (stem := next((s for s in tried if _gap_mm(s, stems) >= clearance_mm), None)):
                break
            stems.append(stem)
        else:
            return stems, _branches(stems, clearance_mm, rng)
    raise BadInputError(
        f"{count} stems do not fit on one artery with {clearance_mm:.1f} mm between them. Ask for "
        "fewer stems or finer voxels, or let them crowd."
    )


def perivascular_spaces(count: int, avoid: list[Vessel], rng: np.random.Generator) -> list[Vessel]:
    """Short tubes that lead nowhere: upright under the putamen, and fanning out above it."""
    spaces: list[Vessel] = []
    for _ in range(count * _TRIES):
        if len(spaces) == count:
            break
        middle = np.add((25, 1, 4), rng.uniform(-1, 1, 3) * (9, 15, 22))
        heading = middle - (18, -3, -30) + rng.normal(0, 6, 3)
        half = heading / np.linalg.norm(heading) * rng.uniform(1.5, 4)
        radius_mm = rng.uniform(0.2, 0.55)
        space = _vessel([middle - half, middle + half], radius_mm, radius_mm)
        if _gap_mm(space, avoid) > 2:
            spaces.append(space)
    return spaces


def _stem(m1: Vessel, share: float, rng: np.random.Generator) -> Vessel:
    """Up through the perforated substance, out around the putamen, and in towards the caudate."""
    along = np.linspace(0, 1, len(m1.points_mm))
    origin = np.array([np.interp(0.08 + 0.84 * share, along, axis) for axis in m1.points_mm.T])
    wall = np.add(origin, (0, 0, _M1_RADIUS_MM))
    tip = np.array([16 + 12 * share, rng.uniform(-12, 15), rng.uniform(6, 22)])
    heights = np.array([0.3, 0.55, 0.8, 1])[:, None]
    course = wall + heights ** (1, 1.3, 1) * (tip - wall) + rng.normal(0, 0.7, (4, 3))
    course[:, 0] += rng.uniform(1, 4) * np.sin(np.pi * heights[:, 0] ** 1.4)
    waypoints = [wall, np.add(wall, (0, 0, 3)), *course]
    return _vessel(waypoints, rng.uniform(0.65, 1) * WIDEST_STEM_MM, _TIP_RADIUS_MM)


def _branches(stems: list[Vessel], clearance_mm: float, rng: np.random.Generator) -> list[Vessel]:
    branches: list[Vessel] = []
    for stem in stems:
        others = [other for other in stems if other is not stem]
        for _ in range(rng.choice(3, p=(0.3, 0.45, 0.25))):
            for branch in (_branch(stem, rng) for _ in range(_TRIES)):
                past_fork = distances_along(branch.points_mm) > _FORK_CLEARANCES * clearance_mm
                free = Vessel(branch.points_mm[past_fork], branch.radii_mm[past_fork])
                if (
                    past_fork.sum() > 2
                    and _gap_mm(free, [stem]) >= clearance_mm
                    and _gap_mm(branch, others + branches) >= clearance_mm
                ):
                    branches.append(branch)
                    break
    return branches


def _branch(stem: Vessel, rng: np.random.Generator) -> Vessel:
    """Shorter than the rest of its stem, so that there is no doubt which of the two goes on."""
    fork = int(rng.uniform(0.25, 0.6) * len(stem.points_mm))
    start, ahead = stem.points_mm[fork], stem.points_mm[fork + 2] - stem.points_mm[fork]
    aside = np.cross(ahead, rng.normal(size=3))
    ahead, aside = ahead / np.linalg.norm(ahead), aside / np.linalg.norm(aside)
    reach_mm = rng.uniform(0.45, 0.7) * distances_along(stem.points_mm[fork:])[-1]
    steps = np.array([[0, 0], [0.25, 0.3], [0.75, 0.55]]) @ [ahead, aside]
    return _vessel(start + reach_mm * steps, 0.8 * stem.radii_mm[fork], 0.9 * _TIP_RADIUS_MM)


def _vessel(waypoints_mm: ArrayLike, first_radius_mm: float, last_radius_mm: float) -> Vessel:
    points_mm = smooth_path(waypoints_mm)
    return Vessel(points_mm, np.linspace(first_radius_mm, last_radius_mm, len(points_mm)))


def _gap_mm(vessel: Vessel, others: list[Vessel]) -> float:
    return min((cdist(vessel.points_mm, o.points_mm).min() for o in others), default=np.inf)
