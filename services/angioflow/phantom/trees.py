"""Grow a branching tree of centreline points inside a head."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import cdist

from angioflow.imaging.volume import Array, Floats
from angioflow.phantom.head import Head

STEP_MM = 1.0
_CLEARANCE_MM = 3.6
_SHORTEST_BRANCH_MM = 9.0
_JUNCTION_MM = 7.0
_BELOW_BONE_MM = 1.8


def smooth_path(waypoints_mm: ArrayLike) -> Floats:
    """Points about STEP_MM apart on a spline through the waypoints."""
    along = distances_along(np.asarray(waypoints_mm))
    count = max(round(along[-1] / STEP_MM), 2)
    path: Floats = CubicSpline(along, waypoints_mm, bc_type="natural")(
        np.linspace(0, along[-1], count + 1)
    )
    return path


def distances_along(path_mm: Floats) -> Floats:
    return np.append(0, np.linalg.norm(np.diff(path_mm, axis=0), axis=1).cumsum())


class Tree:
    """Points that each name an earlier one as their parent; the root names itself."""

    def __init__(self, trunk_mm: Floats) -> None:
        self.points_mm = trunk_mm[:1]
        self.parents: Array = np.zeros(1, int)
        self.from_root_mm: Floats = np.zeros(1)
        self.attach(0, trunk_mm[1:])
        self.trunk_points = len(trunk_mm)

    def attach(self, parent: int, path_mm: Floats) -> None:
        first = len(self.parents)
        along = distances_along(np.vstack([self.points_mm[parent], path_mm]))[1:]
        self.from_root_mm = np.append(self.from_root_mm, self.from_root_mm[parent] + along)
        self.parents = np.append(self.parents, [parent, *range(first, first + len(path_mm) - 1)])
        self.points_mm = np.vstack([self.points_mm, path_mm])

    def reach(
        self,
        target_mm: Floats,
        head: Head,
        others: Sequence["Tree"],
        rng: np.random.Generator,
    ) -> bool:
        """Add a winding branch to the target, unless it would meet bone or another vessel."""
        distances = np.linalg.norm(self.points_mm - target_mm, axis=1)
        if distances.min() < _SHORTEST_BRANCH_MM:
            return False
        # Favouring points near the root makes branches leave at acute angles.
        cost = distances + 0.25 * self.from_root_mm
        parent = int(np.where(head.cavity_mm(self.points_mm.T) < -1, cost, np.inf).argmin())
        waypoints = np.linspace(self.points_mm[parent], target_mm, 5)
        waypoints[1:-1] += rng.normal(0, 0.05 * distances[parent], (3, 3))
        path = smooth_path(waypoints)[1:]
        free = path[int(_JUNCTION_MM / STEP_MM) :]
        if head.cavity_mm(free.T).max() > -_BELOW_BONE_MM:
            return False
        if cdist(free, self.points_mm[::2]).min() < _CLEARANCE_MM:
            return False
        if any(cdist(path[2:], other.points_mm[::2]).min() < _CLEARANCE_MM for other in others):
            return False
        self.attach(parent, path)
        return True

    def radii_mm(self, root_mm: float, tip_mm: float) -> Floats:
        """Each point is as wide as the length of vessel beyond it demands, after Murray's law."""
        beyond = np.zeros(len(self.parents))
        for point in range(len(beyond) - 1, 0, -1):
            beyond[self.parents[point]] += beyond[point] + 1
        radii: Floats = tip_mm + (root_mm - tip_mm) * (beyond / beyond[0]) ** 0.45
        return radii
