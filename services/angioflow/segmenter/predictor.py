"""From a scan in any orientation to labels on its own grid."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, combinations
from typing import TypeVar

import numpy as np
import torch

from angioflow.imaging.ct import AIR_HU
from angioflow.imaging.head_region import (
    head_box,
    head_mask,
    head_region,
    touches_head,
)
from angioflow.imaging.head_summary import HeadSummary, summarise_head
from angioflow.imaging.hounsfield import is_hounsfield
from angioflow.imaging.resample import resample, resample_labels
from angioflow.imaging.volume import Array, Box, Floats, Volume
from angioflow.networks.architectures import build_network
from angioflow.networks.context import context_of_patch, head_context
from angioflow.networks.context_branch import context_stride
from angioflow.networks.device import fastest_type
from angioflow.networks.fast_forward import fast_forward
from angioflow.networks.plans import ISOTROPIC_KEY, PAPER_SPACING_MM, TILE_KEY, NetworkPlan
from angioflow.networks.preprocess import NetworkInput, as_trained, network_input, require_size
from angioflow.networks.weights import Weights
from angioflow.records.base import Recipe
from angioflow.records.lsa import EVEN_ODDS, ODDS_STEP
from angioflow.segmenter.decision import Decision
from angioflow.segmenter.request import SegmentationSettings
from angioflow.segmenter.sliding_window import label_volume

_OVERLAP: dict[Recipe, float] = {"default": 0.1, "paper": 0.5}
_FREE_TILE_OVERLAP_VOXELS = 8
TensorT = TypeVar("TensorT", torch.Tensor, torch.Tensor | None)


def for_hemispheres(settings: SegmentationSettings) -> SegmentationSettings:
    """A black-blood hemisphere is small, so it is mirrored unless the user says otherwise."""
    return settings.model_copy(update={"mirror": settings.mirror is not False})


@dataclass(frozen=True)
class Labelling:
    labels: Volume
    confidence: float | None
    """The mean probability that the network gave its vessel voxels' labels."""


class Predictor:
    def __init__(
        self,
        plan: NetworkPlan,
        folds: Iterable[Weights],
        *,
        orientation: str,
        mirror_axes: Sequence[int],
        device: torch.device,
        recipe: Recipe,
        settings: SegmentationSettings,
    ) -> None:
        self.plan, self._orientation = plan, orientation
        self._recipe, self._settings = recipe, settings
        self._takes_context = plan.has_context and settings.context
        dtype = fastest_type(device) if settings.precision == "fastest" else torch.float32
        self._folds = [fast_forward(build_network(plan, w), device, dtype) for w in folds]
        mirror = recipe == "paper" if settings.mirror is None else settings.mirror
        axes = [axis - 3 for axis in mirror_axes] if mirror else []
        self._flips = list(chain(*(combinations(axes, n) for n in range(len(axes) + 1))))

    def __call__(self, scan: Volume) -> Volume:
        return self.label(scan, summarise_head(scan) if self._takes_context else None).labels

    def label(self, scan: Volume, summary: HeadSummary | None) -> Labelling:
        """`summary` is that of `scan`."""
        turned = as_trained(scan, self._orientation, self.plan)
        head, decision = None, Decision(self.plan.region_values)
        if (self._settings.skip_air or self._recipe == "paper") and is_hounsfield(turned.voxels):
            head = head_region(turned)
        label = partial(self._label, decision, summary if self._takes_context else None)
        if voxel_mm := self.plan.configuration.get(ISOTROPIC_KEY):
            even = _isotropic(turned, voxel_mm)
            head = head_region(even) if head and self._recipe != "paper" else None
            labels = resample_labels(label(even, head), turned.grid)
        elif self._recipe == "paper":
            labels = _within_head(turned, head, label)
        else:
            labels = label(turned, head)
        on_own_grid = Volume(labels.oriented_like(scan.grid).voxels, scan.grid)
        return Labelling(on_own_grid, decision.confidence)

    def odds(self, channels: Sequence[Volume]) -> Volume:
        """The one class's logits on the channels' grid, coded as `records.lsa.QuantisedLogits`
        says."""

        def coded(logits: torch.Tensor) -> Array:
            steps = ((logits[1] - logits[0]) / ODDS_STEP).floor() + EVEN_ODDS
            return steps.clamp(0, 255).to(torch.uint8).cpu().numpy()

        turned = [as_trained(channel, self._orientation, self.plan) for channel in channels]
        odds = Volume(self._slide(network_input(turned, self.plan), coded), turned[0].grid)
        return odds.oriented_like(channels[0].grid)

    def _label(
        self, decide: Decision, summary: HeadSummary | None, scan: Volume, head: Volume | None
    ) -> Volume:
        region = self._widened(head_box(head, scan), scan) if head else None
        source = network_input([scan], self.plan, region)
        wanted = partial(touches_head, head, scan) if head else lambda _: True
        context = head_context(summary, source.grid) if summary else None
        return Volume(self._slide(source, decide, wanted, context), scan.grid)

    def _slide(
        self,
        source: NetworkInput,
        decide: Callable[[torch.Tensor], Array],
        wanted: Callable[[Box], bool] = lambda _: True,
        context: Floats | None = None,
    ) -> Array:
        tile, overlap = self.plan.patch, self._settings.overlap
        if overlap is None and self._recipe == "default" and TILE_KEY in self.plan.configuration:
            tile = self._fitted_tile(source.image.shape[1:])
            overlap = _FREE_TILE_OVERLAP_VOXELS / max(tile)
        return label_volume(
            source,
            partial(self._mean_logits, context),
            tile,
            _OVERLAP[self._recipe] if overlap is None else overlap,
            decide=decide,
            wanted=wanted,
        )

    def _widened(self, box: Box, scan: Volume) -> Box:
        """Widen a box to at least one patch, so that the network sees the scan there and not
        padding."""
        patch = np.ceil(
            np.multiply(self.plan.patch, self.plan.spacing_mm) / scan.grid.spacing_zyx_mm
        )
        parts = []
        for part, least, size in zip(box, patch, scan.grid.shape, strict=True):
            length = min(max(part.stop - part.start, int(least)), size)
            start = min(max((part.start + part.stop - length) // 2, 0), size - length)
            parts.append(slice(start, start + length))
        return tuple(parts)

    def _fitted_tile(self, shape: Sequence[int]) -> list[int]:
        """The fewest tiles that cover `shape`, no larger than they need to be."""
        strides = self.plan.configuration["architecture"]["arch_kwargs"].get("strides", [[1] * 3])
        shared, tile = _FREE_TILE_OVERLAP_VOXELS, []
        for size, most, unit in zip(
            shape, self.plan.configuration[TILE_KEY], np.prod(strides, axis=0), strict=True
        ):
            count = max(math.ceil((size - shared) / (most - shared)), 1)
            tile.append(int(unit * math.ceil(((size - shared) / count + shared) / unit)))
        return tile

    def _mean_logits(
        self, context: Floats | None, tile: torch.Tensor, start: Sequence[int]
    ) -> torch.Tensor:
        beside = None
        if context is not None:
            stride = context_stride(self.plan)
            beside = torch.from_numpy(context_of_patch(context, start, tile.shape[1:], stride))
        passes = (
            _flipped(forward(_flipped(tile, axes), _flipped(beside, axes)), axes)
            for forward in self._folds
            for axes in self._flips
        )
        total = next(passes)
        for logits in passes:
            total += logits
        count = len(self._folds) * len(self._flips)
        return total.div_(count) if count > 1 else total


def _flipped(values: TensorT, axes: tuple[int, ...]) -> TensorT:
    return values.flip(axes) if axes and values is not None else values


def _isotropic(scan: Volume, voxel_mm: float) -> Volume:
    """As the paper's authors prepare a scan: linearly, from its first voxel, with nothing masked.
    They leave a scan alone whose voxels are cubes already."""
    step = voxel_mm / scan.grid.spacing_zyx_mm
    if np.allclose(step, step[0], rtol=1e-6):
        return scan
    shape = np.rint(scan.grid.shape / step).clip(1)
    require_size(shape, scan.grid)
    return resample(scan, scan.grid.subgrid(shape, 0, step))


def _within_head(
    scan: Volume, head: Volume | None, label: Callable[[Volume, None], Volume]
) -> Volume:
    """Predict as the paper describes: the head region alone, at the paper's voxel size."""
    inside = head_mask(head, scan).voxels if head else np.ones(scan.grid.shape, bool)
    masked = Volume(np.where(inside, scan.voxels, np.float32(AIR_HU)), scan.grid)
    grid = scan.grid.cropped(head_box(head, scan)) if head else scan.grid
    even = resample(masked, grid.respaced(PAPER_SPACING_MM), fill=AIR_HU)
    return Volume(resample_labels(label(even, None), scan.grid).voxels * inside, scan.grid)
