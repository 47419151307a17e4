"""Signs that a prediction's low scores come from its file, not from its model."""

from itertools import compress, product

import numpy as np

from angioflow.evaluator.label_maps import LabelMap, agreement
from angioflow.imaging.sparse import VoxelSet

# Even a weak model names most of what it finds as the truth does.
_LEAST_AGREEMENT = 0.5
_SAMPLED_VOXELS = 4000
_CANONICAL_AXES = ("top to bottom", "front to back", "left to right")


def doubt_about(prediction: LabelMap, truth: LabelMap, *, same_label_set: bool) -> str | None:
    if not len(prediction.voxels):
        return "is empty."
    if way := _better_mirrored(prediction.voxels, truth.voxels):
        return f"fits the truth far better when mirrored {way}: check its orientation."
    same, overlap = agreement(prediction, truth)
    if len(truth.voxels) and not overlap:
        return "touches no true vessel: is it of this scan?"
    if same_label_set and same < _LEAST_AGREEMENT * overlap:
        return (
            f"gives another label to {1 - same / overlap:.0%} of the true voxels that it finds: "
            "are its labels numbered as the truth's? If not, give --prediction-labels."
        )
    return None


def _better_mirrored(prediction: VoxelSet, truth: VoxelSet) -> str:
    """The flips that put most of it on the truth, and over twice as much; empty if none does."""
    zyx = prediction.indices_zyx[:: 1 + len(prediction) // _SAMPLED_VOXELS]
    shape = truth.grid.shape
    shares = {}
    for flips in product((False, True), repeat=3):
        moved = np.where(flips, np.subtract(shape, 1) - zyx, zyx)
        flat = np.sort(np.ravel_multi_index(tuple(moved.T), shape))
        way = " and ".join(compress(_CANONICAL_AXES, flips))
        shares[way] = float(VoxelSet(flat, truth.grid).within(truth).mean())
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > max(0.5, 2 * shares[""]) else ""
