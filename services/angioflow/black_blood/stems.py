"""Count and measure each hemisphere's LSAs, from the centrelines of their labels."""

import numpy as np

from angioflow.black_blood.geometry import Region
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.records.lsa import Measures, Side
from angioflow.vessels import trees
from angioflow.vessels.graph import Forest, forest_of

_NEAR_PARENT_MM = 5.0
_SHORTEST_STEM_MM = 3.0
_SHORTEST_BRANCH_MM = 1.5
# Stems that touch share a tree. A second low end is a stem's if it rises this far to join it.
_RISE_MM = 0.8


def rooted_forest(voxels: VoxelSet, region: Region) -> Forest:
    """Each tree hangs from its lowest tip: thickness can't tell the ends of so thin a vessel."""
    forest = forest_of(voxels)
    if not len(forest.parent):
        return forest
    tree = np.cumsum(forest.parent < 0)
    height_mm = region.own_mm(forest.points_mm)[:, 2].round(3)
    ranking = np.lexsort((height_mm, trees.link_counts(forest.parent) > 1, tree))
    order, parent = trees.rooted(trees.links_of(forest.parent), ranking)
    return Forest(forest.points_mm[order], forest.radius_mm[order], parent)


def measures_of(forest: Forest, side: Side, region: Region, artery: ParentArtery) -> Measures:
    """A tree belongs to the side of its root."""
    parent, points_mm = forest.parent, forest.points_mm
    step_mm = trees.steps_mm(parent, points_mm)
    root = np.flatnonzero(parent < 0)[np.cumsum(parent < 0) - 1]
    own = region.is_on(side, points_mm[root])
    if not (total_mm := float(step_mm[own].sum())):
        return Measures(
            stems=0, branches=0, length_mm=0, tortuosity=None, radius_mm=None, fragments=0
        )
    tips, starts, length_mm = _vessels(parent, step_mm, own)
    height_mm = region.own_mm(points_mm)[:, 2]
    near = artery.distance_mm(points_mm, 2 * _NEAR_PARENT_MM) <= _NEAR_PARENT_MM
    is_main = parent[starts] < 0
    fed = near[root[tips]] & (np.bincount(root, step_mm)[root[tips]] >= _SHORTEST_STEM_MM)
    second = ~is_main & fed & near[tips] & (height_mm[starts] - height_mm[tips] >= _RISE_MM)
    forks = np.count_nonzero(~is_main & ~second & fed & (length_mm >= _SHORTEST_BRANCH_MM))
    chord_mm = np.linalg.norm(points_mm[tips] - points_mm[starts], axis=1)
    long = chord_mm > 0
    return Measures(
        stems=np.count_nonzero(is_main & fed) + np.count_nonzero(second),
        # The upper part of a second stem leaves the shared tree as a fork.
        branches=max(forks - np.count_nonzero(second), 0),
        length_mm=round(total_mm, 1),
        tortuosity=round(np.average(length_mm[long] / chord_mm[long], weights=length_mm[long]), 3),
        radius_mm=round(np.average(forest.radius_mm[own], weights=step_mm[own]), 3),
        fragments=np.count_nonzero(is_main & ~fed),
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
