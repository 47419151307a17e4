"""Drop or relabel branches by the numbers that the study's report shows.

The numbers are those of the traced trees, so they stay the same from one correction to the next.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from angioflow.imaging.sparse import nonzero_voxels
from angioflow.imaging.volume import Array, Floats, Volume, transform_points
from angioflow.records.errors import BadInputError
from angioflow.records.labels import LabelSet
from angioflow.review.draft import Draft
from angioflow.vessels.graph import Branch, Forest

# A rim that a person added, or that another frame's grid gives, goes with its branch.
_REACH_VOXELS = 1.8


def _reach_mm(draft: Draft) -> float:
    return _REACH_VOXELS * float(draft.grid.spacing_zyx_mm.max())


@dataclass(frozen=True, eq=False)
class BranchMap:
    """The traced trees, and the branch of each traced voxel, in the pose of a draft."""

    forests: list[Forest]
    points_mm: Floats
    numbers: Array

    @classmethod
    def of(
        cls, traced: Volume, label_set: LabelSet, forests: Mapping[str, Forest], to_draft: Floats
    ) -> "BranchMap":
        voxels, values = nonzero_voxels(traced)
        points_mm = voxels.points_mm()
        numbers = np.zeros(len(values), np.int32)
        for structure in label_set.structures:
            own = values == structure.value
            numbers[own] = forests[structure.name].nearest_branch(points_mm[own])
        moved = [
            replace(f, points_mm=transform_points(to_draft, f.points_mm)) for f in forests.values()
        ]
        return cls(moved, transform_points(to_draft, points_mm), numbers)

    def chosen(self, numbers: Sequence[int], *, only: bool) -> list[int]:
        """Those branches and, unless `only`, all beyond them."""
        found: set[int] = set()
        for number in numbers:
            beyond = [n for forest in self.forests for n in forest.beyond(number)]
            if not beyond:
                count = sum(len(forest.branches) for forest in self.forests)
                raise BadInputError(f"There is no branch {number}: the study's report has {count}.")
            found.update([number] if only else beyond)
        return sorted(found)

    def set_to(self, draft: Draft, numbers: Sequence[int], value: int) -> Draft:
        """0 drops the branches. A person has now decided, so they are no longer unsure."""
        voxels = draft.values if value else draft.painted().voxels
        flat, its_branch = self._branch_of(draft, self._only_near(numbers, draft, voxels))
        flat = flat[np.isin(its_branch, numbers)]
        values, unsure = draft.values.copy(), draft.unsure.copy()
        values.flat[flat], unsure.flat[flat] = value, False
        return replace(draft, values=values, unsure=unsure)

    def labelled(self, draft: Draft) -> list[tuple[Branch, int]]:
        """Each branch with the value that most of its voxels now have; 0 once it is gone."""
        flat, its_branch = self._branch_of(draft, draft.values)
        pairs = np.stack([its_branch, draft.values.flat[flat]], axis=1)
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        values: dict[int | None, int] = dict(pairs[counts.argsort()].tolist())
        branches = [branch for forest in self.forests for branch in forest.branches]
        with_voxels = set(np.unique(self.numbers).tolist())
        for branch in branches:
            if branch.number not in with_voxels:
                values[branch.number] = values.get(branch.parent, 0)
        return [(branch, values.get(branch.number, 0)) for branch in branches]

    def _only_near(self, numbers: Sequence[int], draft: Draft, voxels: Array) -> Array:
        """Spares looking up the millions of unsure voxels at the ends of a scan."""
        near = np.zeros(voxels.shape, voxels.dtype)
        indices = draft.grid.indices_zyx(self.points_mm[np.isin(self.numbers, numbers)])
        if len(indices):
            margin = _reach_mm(draft) / draft.grid.spacing_zyx_mm + 1
            ends = np.maximum([indices.min(axis=0) - margin, indices.max(axis=0) + margin], 0)
            box = tuple(map(slice, *ends.astype(int)))
            near[box] = voxels[box]
        return near

    def _branch_of(self, draft: Draft, voxels: Array) -> tuple[Array, Array]:
        """The flat index of each voxel that is not 0, and its branch; 0 if it is far from any."""
        flat = np.flatnonzero(voxels != 0)
        points_mm = draft.grid.points_mm(np.stack(np.unravel_index(flat, voxels.shape), axis=1))
        tree = KDTree(self.points_mm, balanced_tree=False)
        _, nearest = tree.query(points_mm, distance_upper_bound=_reach_mm(draft))
        return flat, np.append(self.numbers, 0)[nearest]
