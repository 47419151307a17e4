"""Batches of patches with their context, mixed from a study's phases, and drawn again from where
the network has just been wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.networks.context import LEFT, context_of_patch
from angioflow.networks.context_branch import context_stride
from angioflow.networks.plans import NetworkPlan
from angioflow.trainer.augmentation import Augmentation
from angioflow.trainer.patches import MappedStudy, PatchSource

_VESSEL_SHARE, _MIXED_SHARE, _MISTAKE_SHARE = 0.75, 0.6, 0.5
# The second phase's weight. Below 0, the mix lies beyond the first phase.
_MIX_WEIGHTS = (-0.15, 0.5)
# A patch with this share of wrong voxels is sure to be remembered.
_MANY_WRONG_SHARE = 0.009
_FEWEST_MISTAKES, _MOST_MISTAKES, _MOST_STUDIES = 8, 200, 1000
_MISTAKE_SHIFT_SHARE = 0.3

Mistakes = dict[str, list[list[int]]]
"""By study, voxels that the network got wrong."""


@dataclass(frozen=True)
class Place:
    study: str
    start: Array
    flipped: tuple[int, ...]


class MixedPatches:
    """An endless iterator. It draws from NumPy's global generator, which each step seeds."""

    def __init__(
        self,
        source: PatchSource,
        plan: NetworkPlan,
        *,
        mirror_axes: Sequence[int] = (),
        mistakes: Mistakes | None = None,
    ) -> None:
        """Without `mistakes` the patches are for validation, and are left as they are."""
        self._source, self._mirror_axes, self._mistakes = source, mirror_axes, mistakes
        self._size, self._stride = np.array(plan.patch), context_stride(plan)
        self._count = plan.configuration["batch_size"]
        self._ignore = plan.description["labels"]["ignore"]
        self._augment = None if mistakes is None else Augmentation(plan)

    def __next__(self) -> dict[str, Any]:
        rng = np.random.default_rng(np.random.randint(2**31))
        *arrays, places = zip(*(self._patch(rng) for _ in range(self._count)), strict=True)
        image, context, target = (torch.from_numpy(np.stack(each)) for each in arrays)
        return {"data": image[:, None], "context": context, "target": target, "places": places}

    def note_mistakes(self, places: Sequence[Place], wrong: Mask) -> None:
        """`wrong` is a mask for each patch of a batch."""
        assert self._mistakes is not None
        for place, mask in zip(places, wrong, strict=True):
            voxels = np.flatnonzero(np.flip(mask, place.flipped))
            if np.random.random() < len(voxels) / (_MANY_WRONG_SHARE * mask.size):
                voxel = place.start + np.unravel_index(np.random.choice(voxels), mask.shape)
                known = self._mistakes.pop(place.study, [])
                self._mistakes[place.study] = [*known, voxel.tolist()][-_MOST_MISTAKES:]
        for study in list(self._mistakes)[:-_MOST_STUDIES]:
            del self._mistakes[study]

    def _patch(self, rng: Generator) -> tuple[Floats, Floats, Array, Place]:
        study = self._source.draw_study()
        last = np.subtract(study.target.shape, self._size).clip(0)
        start = (self._centre(study, rng) - self._size // 2).clip(0, last)
        box = tuple(map(slice, start, start + self._size))

        def read(phase: int) -> tuple[Floats, Floats]:
            # torch converts from 16 bits several times as fast as NumPy.
            image = torch.from_numpy(study.phases[phase][0][box]).float().numpy()
            context = context_of_patch(study.contexts[phase], start, self._size, self._stride)
            return self._padded(image, image.min()), context.astype(np.float32)

        first, *others = rng.permutation(len(study.phases))
        (image, context), target = read(first), self._padded(study.target[box], self._ignore)
        if self._augment:
            if others and rng.random() < _MIXED_SHARE:
                weight = np.float32(rng.uniform(*_MIX_WEIGHTS))
                for own, other in zip((image, context), read(others[0]), strict=True):
                    own += weight * (other - own)
            self._augment(image, context, rng)
        if self._mirror_axes:
            # Left and right mean nothing to a network whose patches may be mirrored.
            context[LEFT] *= rng.choice([-1, 1])
        flipped = tuple(axis for axis in self._mirror_axes if rng.random() < 0.5)
        return (
            np.flip(image, flipped),
            np.flip(context, tuple(axis + 1 for axis in flipped)),
            np.flip(target, flipped),
            Place(study.name, start, flipped),
        )

    def _centre(self, study: MappedStudy, rng: Generator) -> Array:
        mistakes = (self._mistakes or {}).get(study.name, [])
        if len(mistakes) > _FEWEST_MISTAKES and rng.random() < _MISTAKE_SHARE:
            shift = rng.uniform(-1, 1, 3) * _MISTAKE_SHIFT_SHARE * self._size
            centre: Array = shift.astype(int) + mistakes.pop(rng.integers(len(mistakes)))
            return centre
        anywhere, *by_label = study.centres.values()
        vessels = [rows for rows in by_label if len(rows)]
        rows = anywhere
        if vessels and rng.random() < _VESSEL_SHARE:
            rows = vessels[rng.integers(len(vessels))]
        return rows[rng.integers(len(rows)), 1:] if len(rows) else np.zeros(3, int)

    def _padded(self, values: Array, fill: float) -> Array:
        lacking = self._size - values.shape
        if not lacking.any():
            return values
        return np.pad(values, [(0, count) for count in lacking], constant_values=fill)
