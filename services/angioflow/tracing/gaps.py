"""Join the parts of one vessel across the gaps where it was too faint to label."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.tracing.angiogram import Angiogram
from angioflow.vessels.components import component_numbers

# A gap may be crossed where the image is this far above its noise and this bright.
GAP_SIGMAS, GAP_LEVEL = 1.5, 0.08
# The longest gap: its length in mm, with each step weighted by how unlikely a lumen is there.
MAX_GAP_COST = 3.0
_MAX_HALF_COST = MAX_GAP_COST / 2 + 1


def joined(
    image: Angiogram, inside: Mask, traced: Mask, probability: Floats, allowed: Mask
) -> Array:
    """Add the cheapest paths between the parts of `inside`, and drop those with nothing `traced`.

    Returns for each voxel the number of its connected part, from 0, or -1 outside them all.
    """
    faint = allowed & (image.smooth > np.maximum(GAP_SIGMAS * image.noise, GAP_LEVEL))
    places = np.flatnonzero(inside | faint)
    voxels, marked = image.voxels[inside | faint], inside[places]
    pairs = voxels.touching_pairs()
    within = marked[pairs].all(axis=0)
    part = _parts(voxels, marked)

    a, b = pairs[:, ~within]
    along_mm = zip(voxels.indices_zyx.T.copy(), voxels.grid.spacing_zyx_mm, strict=True)
    step_mm = np.sqrt(sum(((index[a] - index[b]) * size_mm) ** 2 for index, size_mm in along_mm))
    doubt = ~marked * -np.log((probability + 0.2 * image.smooth)[places].clip(1e-3, 0.9))
    costs = step_mm * (doubt[a] + doubt[b]) / 2
    cost, nearest = np.where(marked, 0, np.inf), np.arange(len(voxels))
    before = nearest.copy()
    while _relax(a, b, costs, cost, before, nearest):
        pass
    # Where the paths from two parts meet, they make a bridge.
    costs += cost[a] + cost[b]
    meet = np.flatnonzero(costs < MAX_GAP_COST)
    ends = part[nearest[np.stack([a[meet], b[meet]])]]
    meet, ends = meet[apart := ends[0] != ends[1]], ends[:, apart]
    bridges = meet[_cheapest_tree(ends, costs[meet], len(voxels))]
    on_path = np.append(a[bridges], b[bridges])
    while len(on_path := on_path[~marked[on_path]]):
        marked[on_path] = True
        on_path = before[on_path]

    part = _parts(voxels, marked)
    kept = np.isin(part, part[traced[places]])
    numbers = np.full(len(inside), -1)
    numbers[places[kept]] = np.unique(part[kept], return_inverse=True)[1]
    return numbers


@kernel
def _relax(a: Array, b: Array, costs: Floats, cost: Floats, before: Array, nearest: Array) -> bool:
    """One Bellman-Ford sweep. Paths are so short that a few sweeps beat Dijkstra's heap."""
    changed = False
    for n in range(len(costs)):
        start, end = (a[n], b[n]) if cost[a[n]] < cost[b[n]] else (b[n], a[n])
        total = cost[start] + costs[n]
        if total < cost[end] and total <= _MAX_HALF_COST:
            cost[end], before[end], nearest[end], changed = total, start, nearest[start], True
    return changed


def _parts(voxels: VoxelSet, marked: Mask) -> Array:
    part = np.full(len(voxels), -1, np.int32)
    part[marked] = component_numbers(voxels[marked])
    return part


def _cheapest_tree(ends: Array, costs: Floats, count: int) -> Array:
    """The places of those of the (2, n) links that make a minimum spanning forest."""
    order = np.argsort(costs, kind="stable")
    low, high = np.sort(ends[:, order], axis=0)
    first = np.unique(low.astype(np.int64) * count + high, return_index=True)[1]
    ranks = sparse.csr_array((first + 1.0, (low[first], high[first])), (count, count))
    chosen: Array = order[csgraph.minimum_spanning_tree(ranks).data.astype(int) - 1]
    return chosen
