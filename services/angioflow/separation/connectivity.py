"""Decide which pieces are artery, where timing alone cannot.

An artery behind a narrowing or an occlusion fills as late as a vein. Three things give it away.
The bolus may reach it along the artery, a little later in each piece, while timing jumps where an
artery merely touches a vein. Its curve has passed no capillaries, and so is still narrow. And it
tapers away from an artery, where a vein widens towards a sinus; that alone makes it only unsure.
"""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.sparse import linked_groups
from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.records.labels import ARTERY, VEIN
from angioflow.separation.piece_graph import distances, pooled, seeded_forest
from angioflow.separation.pieces import Pieces

SURELY_EARLY, SURELY_LATE = 0.3, 0.7
# The most that lateness changes from one piece to the next along one vessel.
MAX_STEP = 0.3
# Only a sinus or a large vein is late and fills this much of the pieces around it.
SINUS_FILL = 0.6
SHAPE_POOLING_STEPS = 8
VOTES = 9
# Veins cross arteries, but are seldom this large, this widely joined and this tapered from there.
MIN_TREE_PIECES, MIN_ENTRY_MM2, MIN_TAPER = 25, 1.0, 0.4


@dataclass(frozen=True)
class Kinds:
    vessel: Array
    """ARTERY or VEIN; 0 for a piece that each voxel must settle with its neighbours."""
    ambiguous: Mask


def classify(pieces: Pieces, breadth: Floats, breadth_weight: Floats) -> Kinds:
    steady = steady_links(pieces)
    lateness, _ = pooled(pieces.lateness, pieces.lateness_error**-2, steady, 1)
    shape, shape_error = pooled(breadth, breadth_weight, steady, SHAPE_POOLING_STEPS)
    early = ~pieces.mixed & (lateness < SURELY_EARLY)
    late = ~pieces.mixed & (lateness > SURELY_LATE)
    broad, narrow = late & (shape > 0.3 + shape_error), shape < -shape_error
    surely_narrow = shape < -0.3 - 2.5 * shape_error
    fill, _ = pooled(pieces.fill, np.ones(len(pieces)), steady, 2)
    sinus = late & ~narrow
    sinus &= fill > min(SINUS_FILL, np.percentile(fill[sinus], 97) if sinus.any() else 1)

    share = share_won(pieces, early, sinus | broad, shape)
    reached = share > 0.5
    branch = _branching_from(reached, sinus, pieces, fill)
    reached |= branch & surely_narrow
    group = linked_groups(steady[:, narrow[steady].all(axis=0)], len(pieces))
    reached |= narrow & np.isin(group, group[narrow & reached])
    artery = reached | (lateness < 0.5)

    ambiguous = ~early & ~narrow & (share > 0.2) & (share < 0.8)
    ambiguous |= ~reached & (np.abs(lateness - 0.5) < 0.1)
    ambiguous |= ~artery & surely_narrow
    ambiguous |= branch & ~reached

    # A dim sliver at an artery's edge is too noisy to be reached, yet is no vein.
    close = np.abs(np.diff(lateness[pieces.links], axis=0)[0]) < 2.5 * _error(pieces, pieces.links)
    sliver = np.zeros(len(pieces), bool)
    sliver[pieces.links[:, close & artery[pieces.links].any(axis=0)]] = True
    unsettled = pieces.mixed | (sliver & ~artery & ~broad)
    vessel = np.where(unsettled, 0, np.where(artery, ARTERY, VEIN)).astype(np.uint8)
    return Kinds(vessel, ambiguous & ~unsettled)


def steady_links(pieces: Pieces) -> Array:
    """The links across which timing does not jump."""
    links = pieces.links
    return links[:, (_step(pieces, links) < MAX_STEP) & ~pieces.mixed[links].any(axis=0)]


def share_won(pieces: Pieces, own: Mask, rival: Mask, shape: Floats | None = None) -> Floats:
    """How often the bolus leads to each piece from the `own` seeds, over a few draws of noise."""
    links = steady_links(pieces)
    cost = _step(pieces, links)
    if shape is not None:
        cost += 0.1 * np.abs(shape[links[0]] - shape[links[1]])
    rng = np.random.default_rng(0)
    wins = np.zeros(len(pieces))
    for _ in range(VOTES):
        drawn = cost + _error(pieces, links) * rng.normal(0, 0.7, len(cost))
        open_ = drawn < MAX_STEP
        tree = linked_groups(seeded_forest(links[:, open_], drawn[open_], own | rival), len(pieces))
        wins += np.isin(tree, tree[own])
    return wins / VOTES


def _branching_from(artery: Mask, sinus: Mask, pieces: Pieces, fill: Floats) -> Mask:
    """Late trees that are shaped as an artery's branch: joined to it widely, and tapering away.

    Each piece hangs from the artery or the sinus to which its path is widest.
    """
    count, links = len(pieces), pieces.links
    forest = seeded_forest(links, -pieces.link_mm2, artery | sinus)
    far = distances(forest, artery)
    hanging = np.isfinite(far) & ~artery
    tree = linked_groups(forest[:, hanging[forest].all(axis=0)], count)
    entry_mm2 = np.zeros(count)
    for inner, outer in (links, links[::-1]):
        np.maximum.at(entry_mm2, tree[outer[artery[inner]]], pieces.link_mm2[artery[inner]])

    # The first pieces still hold some of the artery.
    beyond = hanging & (far > 2)
    size = np.bincount(tree, beyond)[tree]

    def centred(values: Floats) -> Floats:
        values = np.where(beyond, values, 0)
        values -= beyond * np.bincount(tree, values)[tree] / np.maximum(size, 1)
        values /= np.sqrt(np.bincount(tree, values**2)[tree] + 1e-12)
        return values

    taper = np.bincount(tree, centred(far) * centred(fill))[tree]
    widest_mm2 = np.zeros(count)
    inside = beyond[links].all(axis=0)
    np.maximum.at(widest_mm2, tree[links[0, inside]], pieces.link_mm2[inside])
    widely_joined = entry_mm2 >= np.maximum(MIN_ENTRY_MM2, 0.6 * widest_mm2)
    return (size >= MIN_TREE_PIECES) & widely_joined[tree] & (taper < -MIN_TAPER)


def _error(pieces: Pieces, links: Array) -> Floats:
    error: Floats = np.hypot(*pieces.lateness_error[links])
    return error


def _step(pieces: Pieces, links: Array) -> Floats:
    """The change in lateness. A noisy link counts as a larger one, since it could hide a jump."""
    step: Floats = np.abs(np.diff(pieces.lateness[links], axis=0)[0]) + _error(pieces, links)
    return step
