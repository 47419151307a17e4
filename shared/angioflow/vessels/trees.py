"""Trees over centreline voxels: spanning, rooting, pruning and smoothing.

A forest is an array `parent`, with -1 at roots, in which a parent comes before its children.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask

# A side branch is a spur if it hardly leaves its parent's lumen, or is hardly longer than wide.
_SPUR_PARENT_DEPTHS = 1.75
_SPUR_OWN_DEPTHS = 3.0
_ROOT_STRETCH_POINTS = 20
# A tip this much higher than another must be e times as thick to be the root instead.
_ROOT_HEIGHT_MM = 60.0
_SMOOTHING_PASSES = 10


def spanning_links(line: VoxelSet, depth_mm: Floats) -> tuple[Array, Array]:
    """Pairs of touching voxels, less the thinnest pair of each loop."""
    a, b = line.touching_pairs()
    steps = np.abs(line.indices_zyx[a] - line.indices_zyx[b]).sum(axis=1)
    rank = np.empty(len(a))
    rank[np.lexsort((steps, -np.minimum(depth_mm[a], depth_mm[b])))] = np.arange(1, len(a) + 1)
    tree = minimum_spanning_tree(sparse.csr_matrix((rank, (a, b)), (len(line),) * 2)).tocoo()
    return tree.row, tree.col


def rooted(links: tuple[Array, Array], preferred: Array) -> tuple[Array, Array]:
    """Hang each tree from its first point in `preferred`: the points depth first, and `parent`."""
    a, b = links
    ends = (np.r_[a, b], np.r_[b, a])
    graph = sparse.csr_matrix((np.ones(2 * len(a), bool), ends), (len(preferred),) * 2)
    return _depth_first(graph.indptr, graph.indices, preferred, np.full(len(preferred), -2))


def links_of(parent: Array) -> tuple[Array, Array]:
    children = np.flatnonzero(parent >= 0)
    return children, parent[children]


def child_counts(parent: Array) -> Array:
    return np.bincount(parent[parent >= 0], minlength=len(parent))


def link_counts(parent: Array) -> Array:
    counts: Array = child_counts(parent) + (parent >= 0)
    return counts


def tangents(parent: Array, points_mm: Floats) -> Floats:
    """Unit vectors that point out of the tree at its tips and roots."""
    following = np.minimum(np.arange(len(parent)) + 1, len(parent) - 1)
    ways: Floats = points_mm - points_mm[np.where(parent < 0, following, parent)]
    ways[(link_counts(parent) == 0) | ~ways.any(axis=1)] = (0, 0, 1)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True)
    return ways


def steps_mm(parent: Array, points_mm: Floats) -> Floats:
    """From each point to its parent."""
    return np.where(parent < 0, 0, np.linalg.norm(points_mm - points_mm[parent], axis=1))


def root_ranking(parent: Array, points_mm: Floats, depth_mm: Floats) -> Array:
    """Points from the best root to the worst: the longest tree first, thick and low tips first."""
    mean = _neighbour_mean(parent)
    for _ in range(_ROOT_STRETCH_POINTS):
        depth_mm = mean @ depth_mm
    merit = np.log(depth_mm) - points_mm[:, 2] / _ROOT_HEIGHT_MM
    tree = np.cumsum(parent < 0)
    inner = link_counts(parent) > 1
    ranking: Array = np.lexsort((-merit.round(4), inner, tree, -np.bincount(tree)[tree]))
    return ranking


def smoothed(parent: Array, values: Floats) -> Floats:
    """Without the voxels' staircase. Tips and forks stay as they are."""
    free = link_counts(parent) == 2
    step = sparse.diags(free / 2) @ _neighbour_mean(parent) + sparse.diags(1 - free / 2)

    def blurred(these: Floats) -> Floats:
        for _ in range(_SMOOTHING_PASSES):
            these = step @ these
        return these

    # Blurring cuts bends short; adding the blurred remainder back (Tukey's twicing) undoes that.
    once = blurred(values)
    return once + blurred(values - once)


def _neighbour_mean(parent: Array) -> sparse.csr_matrix:
    a, b = links_of(parent)
    lone = np.flatnonzero(link_counts(parent) == 0)
    rows, columns = np.r_[a, b, lone], np.r_[b, a, lone]
    return sparse.csr_matrix((1 / np.bincount(rows)[rows], (rows, columns)), (len(parent),) * 2)


@kernel
def _depth_first(
    starts: Array, neighbours: Array, preferred: Array, above: Array
) -> tuple[Array, Array]:
    """`above` comes filled with -2, for a point that has not been reached."""
    count = len(preferred)
    order, parent = np.empty(count, np.int64), np.empty(count, np.int64)
    stack = np.empty(count, np.int64)
    n = 0
    for root in preferred:
        if above[root] != -2:
            continue
        stack[0], above[root], height = root, -1, 1
        while height:
            height -= 1
            point = stack[height]
            order[n], parent[n] = point, above[point]
            for other in neighbours[starts[point] : starts[point + 1]]:
                if above[other] == -2:
                    stack[height], above[other] = other, n
                    height += 1
            n += 1
    return order, parent


def path_sums(parent: Array, values: Floats) -> Floats:
    """The sum of `values` from the root to each point."""
    _accumulate(parent, sums := values.copy())
    return sums


@kernel
def _accumulate(parent: Array, sums: Floats) -> None:
    for n in range(len(parent)):
        if parent[n] >= 0:
            sums[n] += sums[parent[n]]


def spurs(parent: Array, step_mm: Floats, depth_mm: Floats) -> Mask:
    """The points of side branches that only describe the width of a sinus or a sac.

    The bulkiest way on from each fork always stays, so that no vessel is shortened.
    """
    spur, heir = np.zeros(len(parent), bool), np.full(len(parent), -1)
    _mark_spurs(parent, step_mm.copy(), step_mm * depth_mm, depth_mm, heir, spur)
    return spur


@kernel
def _mark_spurs(
    parent: Array, length: Floats, area: Floats, depth_mm: Floats, heir: Array, spur: Mask
) -> None:
    count = len(parent)
    for n in range(count - 1, -1, -1):
        if heir[n] >= 0:
            length[n] += length[heir[n]]
            area[n] += area[heir[n]]
        above = parent[n]
        if above >= 0 and (heir[above] < 0 or area[n] > area[heir[above]] + 1e-4):
            heir[above] = n
    for n in range(count):
        above = parent[n]
        if above >= 0:
            least = max(
                _SPUR_PARENT_DEPTHS * depth_mm[above], _SPUR_OWN_DEPTHS * area[n] / length[n]
            )
            spur[n] = spur[above] or (heir[above] != n and length[n] < least + 1e-3)
