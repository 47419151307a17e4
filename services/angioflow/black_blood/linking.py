"""Join broken pieces of vessel, and reject tubes that do not lead to the parent artery.

Every voxel that could be vessel gets its cheapest path to the parent artery, and these paths form
a tree. A limb of that tree stays if the vessel in it is worth more than its gaps cost. So a long
piece is joined across a gap where a speck is dropped.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet, linked_groups
from angioflow.imaging.volume import Array, Floats, Mask, Volume

_FAR_MM = 40.0
# The LSAs of both sides fill about 5,000 voxels of the paper's size.
_MOST_VOXELS = 200_000


@dataclass(frozen=True)
class Prices:
    """The costs of a path, in log-odds times millimetres. A path pays more where a vessel is less
    likely."""

    vessel_from: float = -0.5
    path_from: float = -7.0
    vessel_per_mm3: float = 10.0
    jump_per_mm: float = 10.0
    """The cost of reaching the parent artery in a straight line, through any tissue."""
    free_jump_mm: float = 2.0
    shortest_mm: float = 4.0
    """A tree that spans less is dropped. Beside the parent artery, any speck would be free."""


def linked(log_odds: Volume, parent: ParentArtery, prices: Prices) -> Volume:
    voxels = _candidates(log_odds, prices)
    if not (count := len(voxels)):
        return Volume(np.zeros(log_odds.grid.shape, bool), log_odds.grid)
    lacking = (prices.vessel_from - voxels.values(log_odds.voxels)).clip(min=0)
    points_mm = voxels.points_mm()
    pairs = voxels.touching_pairs()
    a, b = np.c_[pairs, pairs[::-1]]
    step_mm = np.linalg.norm(points_mm[a] - points_mm[b], axis=1)
    # A path may jump only from a vessel, or it would save a little by stepping out of it first.
    starts = np.flatnonzero(lacking == 0)
    jump_mm = (parent.distance_mm(points_mm[starts], _FAR_MM) - prices.free_jump_mm).clip(min=0)
    costs = np.r_[step_mm * lacking[b], prices.jump_per_mm * jump_mm]
    ends = np.r_[a, np.full(len(starts), count)], np.r_[b, starts]
    # A cost of 0 would be no edge.
    graph = sparse.csr_array((costs + 1e-6, ends), shape=(count + 1, count + 1))
    total, before = csgraph.dijkstra(graph, True, count, return_predecessors=True)
    order = np.argsort(total, kind="stable")[: np.isfinite(total).sum()]
    worth = np.r_[(lacking == 0) * prices.vessel_per_mm3 * voxels.grid.voxel_mm3, 0]
    kept = _worth_keeping(order, before, total, worth)[:count]
    tree = linked_groups(pairs[:, kept[pairs].all(axis=0)], count)
    kept &= spans_mm(points_mm, tree)[tree] >= prices.shortest_mm
    return Volume(voxels.dense(kept, bool), voxels.grid)


def spans_mm(points_mm: Floats, group: Array) -> Floats:
    """The diagonal of each group's box."""
    order = np.argsort(group, kind="stable")
    starts = np.flatnonzero(np.diff(group[order], prepend=-1))
    low, high = (each.reduceat(points_mm[order], starts) for each in (np.minimum, np.maximum))
    spans: Floats = np.linalg.norm(high - low, axis=1)
    return spans


def _candidates(log_odds: Volume, prices: Prices) -> VoxelSet:
    values = log_odds.voxels[log_odds.voxels > prices.path_from]
    # A network that has barely learned thinks little of no voxel.
    spare = max(len(values) - _MOST_VOXELS, 0)
    least = np.partition(values, spare)[spare] if spare else prices.path_from
    return VoxelSet.of(log_odds.voxels > least, log_odds.grid)


@kernel
def _worth_keeping(order: Array, before: Array, total: Floats, worth: Floats) -> Mask:
    """Sum each voxel's worth with that of all voxels beyond it, in place. `order` starts at the
    root."""
    for voxel in order[:0:-1]:
        worth[voxel] -= total[voxel] - total[before[voxel]]
        worth[before[voxel]] += max(worth[voxel], 0)
    kept = np.zeros(len(worth), np.bool_)
    kept[order[0]] = True
    for voxel in order[1:]:
        kept[voxel] = kept[before[voxel]] and worth[voxel] > 0
    return kept
