"""Decide which pieces are artery, where timing alone cannot.

An artery behind an occlusion fills as late as a vein. But the bolus reaches it along the artery,
a little later in each piece, while timing jumps where an artery merely touches a vein.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from angioflow.imaging.sparse import linked_groups
from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.records.labels import ARTERY, VEIN
from angioflow.separation.pieces import Pieces

SURELY_EARLY, SURELY_LATE = 0.3, 0.7
# The most that lateness changes from one piece to the next along one vessel.
MAX_STEP = 0.3
# Only a sinus or a large vein is late and fills this much of a piece and of all that it touches.
WIDE_FILL = 0.85
POOLING_STEPS = 8
VOTES = 9


@dataclass(frozen=True)
class Kinds:
    vessel: Array
    """ARTERY or VEIN; 0 for a piece that each voxel must settle with its neighbours."""
    ambiguous: Mask


def classify(pieces: Pieces, breadth: Floats, breadth_weight: Floats) -> Kinds:
    first, second = steady_links(pieces)
    lateness = _pooled(pieces.lateness, pieces.lateness_error**-2, first, second, 1)[0]
    shape, shape_error = _pooled(breadth, breadth_weight, first, second, POOLING_STEPS)
    early = ~pieces.mixed & (lateness < SURELY_EARLY)
    late = ~pieces.mixed & (lateness > SURELY_LATE)
    wide = late & (_pooled(pieces.fill, np.ones(len(pieces)), first, second, 1)[0] > WIDE_FILL)
    broad = late & (shape > 0.3 + shape_error)
    narrow = shape < -shape_error

    share = arterial_share(pieces, early, wide | broad, shape)
    reached = share > 0.5
    # Noise breaks thin vessels, so a narrow curve also counts near an artery that was reached.
    group = linked_groups(
        *(end[narrow[first] & narrow[second]] for end in (first, second)), len(pieces)
    )
    reached |= narrow & np.isin(group, group[narrow & reached])
    artery = reached | (lateness < 0.5)

    ambiguous = ~early & (share > 0.2) & (share < 0.8) & ~narrow
    ambiguous |= ~reached & (np.abs(lateness - 0.5) < 0.1)
    ambiguous |= ~artery & (shape < -3 * shape_error - 0.3)
    ambiguous |= ~artery & (arterial_share(pieces, early, wide, shape) > 0.8)

    # A dim sliver at an artery's edge is too noisy to be reached, yet is no vein.
    a, b = pieces.links
    close = np.abs(lateness[a] - lateness[b]) < 2.5 * _link_error(pieces, a, b)
    sliver = np.zeros(len(pieces), bool)
    sliver[a[close & artery[b]]] = sliver[b[close & artery[a]]] = True
    open_ = pieces.mixed | (sliver & ~artery & ~broad)
    return Kinds(
        np.where(open_, 0, np.where(artery, ARTERY, VEIN)).astype(np.uint8), ambiguous & ~open_
    )


def steady_links(pieces: Pieces) -> tuple[Array, Array]:
    """The links across which timing does not jump."""
    first, second = pieces.links
    steady = (
        (_step(pieces, first, second) < MAX_STEP) & ~pieces.mixed[first] & ~pieces.mixed[second]
    )
    return first[steady], second[steady]


def arterial_share(pieces: Pieces, own: Mask, rival: Mask, shape: Floats) -> Floats:
    """How often each piece falls to the `own` seeds, over a few draws of the noise.

    Each draw is a minimum spanning forest: a piece goes to the seed that it reaches by the path
    whose worst step is least.
    """
    first, second = steady_links(pieces)
    cost = _step(pieces, first, second) + 0.1 * np.abs(shape[first] - shape[second])
    count, seeds = len(pieces), np.flatnonzero(own | rival)
    # One root, tied to every seed at almost no cost, keeps the seeds' trees apart.
    ends = np.append(first, seeds), np.append(second, np.full(len(seeds), count))
    rng = np.random.default_rng(0)
    wins = np.zeros(count)
    for _ in range(VOTES):
        drawn = cost + _link_error(pieces, first, second) * rng.normal(0, 0.7, len(cost))
        costs = np.append(np.maximum(drawn, 0) + 1, np.full(len(seeds), 1e-3))
        costs[: len(cost)][drawn > MAX_STEP] = 0  # A zero is no link.
        graph = sparse.csr_array(
            (costs, tuple(e.astype(np.int32) for e in ends)), (count + 1, count + 1)
        )
        graph.eliminate_zeros()
        tree = csgraph.minimum_spanning_tree(graph)[:count, :count].tocoo()
        group = linked_groups(tree.row, tree.col, count)
        wins += np.isin(group, group[own])
    return wins / VOTES


def _link_error(pieces: Pieces, first: Array, second: Array) -> Floats:
    error: Floats = np.hypot(pieces.lateness_error[first], pieces.lateness_error[second])
    return error


def _step(pieces: Pieces, first: Array, second: Array) -> Floats:
    """The change in lateness. A noisy link counts as a larger one, since it could hide a jump."""
    change = np.abs(pieces.lateness[first] - pieces.lateness[second])
    step: Floats = change + _link_error(pieces, first, second)
    return step


def _pooled(
    values: Floats, weights: Floats, first: Array, second: Array, steps: int
) -> tuple[Floats, Floats]:
    """Weighted means along the links, and their rough errors if weights are inverse variances."""
    own = np.arange(len(values))
    ends = np.concatenate([first, second, own]), np.concatenate([second, first, own])
    around = sparse.csr_array((np.ones(len(ends[0])), ends))
    degree = around.sum(axis=1)
    sums = np.stack([values * weights, weights], axis=1)
    for _ in range(steps):
        sums = around @ sums / degree[:, None]
    weight = np.maximum(sums[:, 1], 1e-12)
    return sums[:, 0] / weight, 1 / np.sqrt(weight * degree * np.sqrt(steps))
