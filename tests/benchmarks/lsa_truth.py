"""The centrelines that the hybrid black-blood generator drew, which it does not write out."""

import importlib.util

import numpy as np
from scipy.spatial import KDTree

from tests.benchmarks.common import SHARED

# What it draws before the vessels: a warp on 7 x 7 x 7 knots, a turn and a shift.
_WARP_PARAMETERS = 3 * 7**3
_PARENT_RADIUS_MM = 1.3
_LABEL_WIDTH_MM = 0.66


def true_trees(seed, number):
    """By side: stems, branches, the length outside the parent artery, and the length that does
    not share a label with another vessel either."""
    spec = importlib.util.spec_from_file_location("maker", SHARED / "exam/make_black_blood.py")
    maker = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(maker)
    rng = np.random.default_rng([seed, number])
    rng.normal(0, 4, _WARP_PARAMETERS), rng.normal(0, 0.07, 3), rng.uniform(-4, 4, 3)
    return {
        name: _counted(*maker.vessels(side, rng)) for name, side in (("left", 1), ("right", -1))
    }


def _counted(perforators, others):
    parent, stems, length_mm, apart_mm = KDTree(others[0][0]), 0, 0, 0
    for index, (points, _) in enumerate(perforators):
        from_parent_mm = parent.query(points)[0]
        stems += from_parent_mm[0] < 1e-6
        steps_mm = np.linalg.norm(np.diff(points, axis=0), axis=1)
        steps_mm *= from_parent_mm[1:] > _PARENT_RADIUS_MM
        earlier = np.concatenate([np.full((1, 3), 1e3), *(p for p, _ in perforators[:index])])
        length_mm += steps_mm.sum()
        apart_mm += steps_mm[KDTree(earlier).query(points[1:])[0] > _LABEL_WIDTH_MM].sum()
    return {
        "stems": int(stems),
        "branches": len(perforators) - int(stems),
        "length_mm": length_mm,
        "apart_mm": apart_mm,
    }
