"""Count and measure each hemisphere's LSAs, from the centrelines of their labels."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from angioflow.black_blood.geometry import Region
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Grid, Mask
from angioflow.records.lsa import Measures, Side
from angioflow.vessels import trees
from angioflow.vessels.graph import Forest, forest_of

_NEAR_PARENT_MM = 5.0
_SHORTEST_MM = 3.0
# Labels can't tell a short common trunk from two stems that touch, so stems are counted across
# these heights above a tree's lowest point, and the highest count stands.
_STEM_LEVELS_MM = np.arange(1.0, 6.1)
# A stem may dip this far below its origin. Where no tip is as low, stems meet in a V at theirs.
_DIP_MM = 3.0
# Where two vessels touch and part again, their loop is cut, and the cut ends are no tips.
_CUT_VOXELS = 1.5
_CUT_DETOUR = 3.0


def rooted_forest(voxels: VoxelSet, region: Region) -> Forest:
    """Centreline trees, each rooted at its low end. Thickness cannot tell the ends of so thin a
    vessel apart."""
    forest = forest_of(voxels)
    if not len(forest.parent):
        return forest
    tree = np.cumsum(forest.parent < 0)
    height_mm = region.own_mm(forest.points_mm)[:, 2].round(3)
    ranking = np.lexsort((height_mm + _DIP_MM * (trees.link_counts(forest.parent) > 1), tree))
    order, parent = trees.rooted(trees.links_of(forest.parent), ranking)
    return Forest(forest.points_mm[order], forest.radius_mm[order], parent)


def measures_of(
    forest: Forest, side: Side, region: Region, artery: ParentArtery, grid: Grid
) -> Measures:
    """Measure one hemisphere. A tree counts for the side of its root, and `grid` is the labels'
    grid."""
    parent, points_mm = forest.parent, forest.points_mm
    step_mm = trees.steps_mm(parent, points_mm)
    root = np.flatnonzero(parent < 0)[np.cumsum(parent < 0) - 1]
    own = region.is_on(side, points_mm[root]) & (np.bincount(root, step_mm)[root] > 0)
    if not own.any():
        return Measures(
            stems=0, branches=0, length_mm=0, tortuosity=None, radius_mm=None, fragments=0
        )
    tips, starts, length_mm = _vessels(parent, step_mm, own)
    height_mm = region.own_mm(points_mm)[:, 2]
    fed = artery.distance_mm(points_mm[root[tips]], 2 * _NEAR_PARENT_MM) <= _NEAR_PARENT_MM
    fed &= np.bincount(root, step_mm)[root[tips]] >= _SHORTEST_MM
    low_mm, high_mm = np.sort([height_mm[tips], height_mm[starts]], axis=0) - height_mm[root[tips]]
    counted = fed & (length_mm >= _SHORTEST_MM / 2)
    crossing = [
        np.bincount(root[tips], counted & (low_mm <= level_mm) & (level_mm < high_mm))
        for level_mm in _STEM_LEVELS_MM
    ]
    stems = int(np.max([*crossing, np.bincount(root[tips], fed) > 0], axis=0).sum())
    # Each stem and each branch ends in one tip, away from the parent artery.
    ends = fed & (length_mm >= _SHORTEST_MM) & _is_free(tips, forest, grid)
    ends &= height_mm[tips] - height_mm[root[tips]] > _STEM_LEVELS_MM[-1]
    chord_mm = np.linalg.norm(points_mm[tips] - points_mm[starts], axis=1).clip(min=1e-6)
    return Measures(
        stems=stems,
        branches=max(np.count_nonzero(ends) - stems, 0),
        length_mm=round(length_mm.sum(), 1),
        tortuosity=round(np.average(length_mm / chord_mm, weights=length_mm), 3),
        radius_mm=round(np.average(forest.radius_mm[own], weights=step_mm[own]), 3),
        fragments=np.count_nonzero((parent[starts] < 0) & ~fed),
    )


def _is_free(tips: Array, forest: Forest, grid: Grid) -> Mask:
    """Whether a tip is a real end: no distant part of its own tree lies right beside it."""
    reach_mm = _CUT_VOXELS * float(grid.spacing_zyx_mm.max())
    children, parents = trees.links_of(forest.parent)
    step_mm = trees.steps_mm(forest.parent, forest.points_mm)[children] + 1e-9
    graph = sparse.csr_array((step_mm, (children, parents)), shape=(len(forest.parent),) * 2)
    beside = KDTree(forest.points_mm).query_ball_point(forest.points_mm[tips], reach_mm)
    return np.array(
        [
            np.isfinite(dijkstra(graph, False, tip, limit=_CUT_DETOUR * reach_mm)[near]).all()
            for tip, near in zip(tips, beside, strict=True)
        ]
    )


def _vessels(parent: Array, step_mm: Floats, among: Mask) -> tuple[Array, Array, Floats]:
    """Each vessel's tip, the root or fork where it starts, and its length.

    At a fork, the vessel goes on along the way that reaches farthest.
    """
    from_root_mm = trees.path_sums(parent, step_mm)
    tips = np.flatnonzero((trees.child_counts(parent) == 0) & among)
    tips = tips[np.argsort(-from_root_mm[tips], kind="stable")]
    taken, starts = np.zeros(len(parent), bool), tips.copy()
    for index, point in enumerate(tips):
        while parent[point] >= 0 and not taken[point]:
            taken[point], point = True, parent[point]
        starts[index] = point
    return tips, starts, from_root_mm[tips] - from_root_mm[starts]
