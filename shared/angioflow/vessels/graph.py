"""The vessels of a mask as rooted trees of numbered branches."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Array, Floats, Volume
from angioflow.records.labels import LabelSet
from angioflow.stage.threads import in_threads
from angioflow.vessels import trees
from angioflow.vessels.calibre import Lumen
from angioflow.vessels.components import without_cavities
from angioflow.vessels.depth import depths_mm
from angioflow.vessels.skeleton import on_centreline


@dataclass(frozen=True)
class Branch:
    """The stretch from a root or a fork to the next fork or tip."""

    number: int
    parent: int | None
    order: int
    """1 at the root, and one more after each fork."""
    points_mm: Floats
    """Beginning with the fork that it leaves."""
    length_mm: float
    radius_mm: float
    """The median along it."""

    @property
    def tortuosity(self) -> float:
        """Length over the straight distance between the ends."""
        chord_mm = float(np.linalg.norm(self.points_mm[-1] - self.points_mm[0]))
        return self.length_mm / chord_mm if chord_mm else 1.0


@dataclass(frozen=True, eq=False)
class Forest:
    """Centreline points, depth first, so that each branch and all beyond it come in one piece."""

    points_mm: Floats
    """(n, 3), LPS."""
    radius_mm: Floats
    parent: Array
    """The index of the point before; -1 at a root."""
    first_branch: int = 1

    @cached_property
    def branch(self) -> Array:
        """Each point's branch number. A fork belongs to the branch that ends in it."""
        starts = (self.parent < 0) | (trees.child_counts(self.parent)[self.parent] > 1)
        return np.cumsum(starts) + (self.first_branch - 1)

    @property
    def length_mm(self) -> float:
        return float(trees.steps_mm(self.parent, self.points_mm).sum())

    @cached_property
    def branches(self) -> list[Branch]:
        bounds = [*np.unique(self.branch, return_index=True)[1], len(self.parent)]
        step_mm = trees.steps_mm(self.parent, self.points_mm)
        found: list[Branch] = []
        for start, stop in pairwise(bounds):
            fork = self.parent[start]
            above = found[self.branch[fork] - self.first_branch] if fork >= 0 else None
            branch = Branch(
                number=int(self.branch[start]),
                parent=above.number if above else None,
                order=above.order + 1 if above else 1,
                points_mm=self.points_mm[[fork] * bool(above) + list(range(start, stop))],
                length_mm=float(step_mm[start:stop].sum()),
                radius_mm=float(np.median(self.radius_mm[start:stop])),
            )
            found.append(branch)
        return found

    def beyond(self, number: int) -> list[int]:
        """That branch and all that descend from it; nothing if it is another forest's."""
        found = {number} & {branch.number for branch in self.branches}
        for branch in self.branches:
            if branch.parent in found:
                found.add(branch.number)
        return sorted(found)

    def nearest_branch(self, points_lps_mm: Floats) -> Array:
        """For each point, the branch whose wall is nearest; 0 if the forest is empty.

        By centrelines alone, the rim of a wide vessel would go to the twigs that leave it.
        """
        best_mm = np.full(len(points_lps_mm), np.inf)
        numbers = np.zeros(len(points_lps_mm), np.int32)
        widths, emerged = np.floor(2 * np.log2(self.radius_mm)), self._emerged()
        for width in np.unique(widths[emerged]):
            alike = np.flatnonzero(emerged & (widths == width))
            distance_mm, nearest = KDTree(self.points_mm[alike]).query(points_lps_mm)
            distance_mm -= self.radius_mm[alike[nearest]]
            closer = distance_mm < best_mm
            best_mm[closer] = distance_mm[closer]
            numbers[closer] = self.branch[alike[nearest[closer]]]
        return numbers

    def _emerged(self) -> Array:
        """The points outside the lumen of the fork that their branch leaves, and its last one."""
        fork = self.parent[np.searchsorted(self.branch, self.branch)]
        away_mm = np.linalg.norm(self.points_mm - self.points_mm[fork], axis=1)
        last = trees.child_counts(self.parent) != 1
        emerged: Array = (fork < 0) | last | (away_mm > self.radius_mm[fork])
        return emerged


def forests_of(labels: Volume, label_set: LabelSet) -> Mapping[str, Forest]:
    """By structure name, with branch numbers that run on from one structure to the next."""
    voxels, values = nonzero_voxels(labels)
    structures = label_set.structures
    found = in_threads(lambda structure: forest_of(voxels[values == structure.value]), structures)
    forests, number = {}, 1
    for structure, own in zip(structures, found, strict=True):
        forests[structure.name] = forest = replace(own, first_branch=number)
        number = int(forest.branch.max(initial=number - 1)) + 1
    return forests


def forest_of(mask: Volume | VoxelSet, first_branch: int = 1) -> Forest:
    """One tree for each connected piece, the longest first, rooted at its thick, low end."""
    voxels = nonzero_voxels(mask)[0] if isinstance(mask, Volume) else mask
    if not len(voxels):
        return Forest(np.empty((0, 3)), np.empty(0), np.empty(0, np.int64), first_branch)
    # Thinning would leave a shell round each speck of background inside a vessel.
    voxels = without_cavities(voxels)
    depth_mm = depths_mm(voxels)
    central = on_centreline(voxels, depth_mm)
    line, depth_mm = voxels[central], depth_mm[central].astype(float)
    points_mm = line.points_mm()

    def hang(links: tuple[Array, Array], preferred: Array) -> Array:
        nonlocal points_mm, depth_mm
        order, parent = trees.rooted(links, preferred)
        points_mm, depth_mm = points_mm[order], depth_mm[order]
        return parent

    parent = hang(trees.spanning_links(line, depth_mm), np.arange(len(line)))
    # The point farthest from any other ends the tree's longest path, so it lies on no spur.
    from_root_mm = trees.path_sums(parent, trees.steps_mm(parent, points_mm))
    parent = hang(trees.links_of(parent), np.argsort(-from_root_mm.round(3), kind="stable"))
    kept = ~trees.spurs(parent, trees.steps_mm(parent, points_mm), depth_mm)
    parent = np.where(parent < 0, -1, np.cumsum(kept)[parent] - 1)[kept]
    points_mm, depth_mm = points_mm[kept], depth_mm[kept]
    parent = hang(trees.links_of(parent), trees.root_ranking(parent, points_mm, depth_mm))

    points_mm = trees.smoothed(parent, points_mm)
    lumen, tangents = Lumen(voxels), trees.tangents(parent, points_mm)
    radius_mm = lumen.radii_mm(points_mm, tangents, depth_mm)
    tips = trees.link_counts(parent) == 1
    points_mm[tips] = lumen.extended(points_mm[tips], tangents[tips], radius_mm[tips])
    return Forest(points_mm, radius_mm, parent, first_branch)
