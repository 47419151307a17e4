"""From a scan in any orientation to labels on its own grid."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, combinations

import numpy as np
import torch

from angioflow.imaging.ct import AIR_HU
from angioflow.imaging.head_region import (
    coarse_ct,
    head_box,
    head_mask,
    head_region,
    touches_head,
)
from angioflow.imaging.hounsfield import is_hounsfield
from angioflow.imaging.resample import resample, resample_labels
from angioflow.imaging.volume import Array, Box, Volume
from angioflow.networks.architectures import build_network
from angioflow.networks.device import fastest_type
from angioflow.networks.fast_forward import fast_forward
from angioflow.networks.plans import TILE_KEY, NetworkPlan
from angioflow.networks.preprocess import NetworkInput, as_trained, network_input
from angioflow.networks.weights import Weights
from angioflow.records.base import Recipe
from angioflow.records.lsa import EVEN_ODDS, ODDS_STEP
from angioflow.segmenter.request import SegmentationSettings
from angioflow.segmenter.sliding_window import label_volume, likeliest

PAPER_SPACING_MM = 0.468
_OVERLAP: dict[Recipe, float] = {"default": 0.1, "paper": 0.5}
_FREE_TILE_OVERLAP_VOXELS = 8


def for_hemispheres(settings: SegmentationSettings) -> SegmentationSettings:
    """A black-blood hemisphere is small, so it is mirrored unless the user says otherwise."""
    return settings.model_copy(update={"mirror": settings.mirror is not False})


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
        dtype = fastest_type(device) if settings.precision == "fastest" else torch.float32
        self._folds = [fast_forward(build_network(plan, w), device, dtype) for w in folds]
        mirror = recipe == "paper" if settings.mirror is None else settings.mirror
        axes = [axis - 3 for axis in mirror_axes] if mirror else []
        self._flips = list(chain(*(combinations(axes, n) for n in range(len(axes) + 1))))

    def __call__(self, scan: Volume) -> Volume:
        turned = as_trained(scan, self._orientation, self.plan)
        head = None
        if (self._settings.skip_air or self._recipe == "paper") and is_hounsfield(turned.voxels):
            head = head_region(coarse_ct(turned))
        if self._recipe == "paper":
            labels = self._as_published(turned, head)
        else:
            labels = Volume(self._label(turned, head), turned.grid)
        return Volume(labels.oriented_like(scan.grid).voxels, scan.grid)

    def odds(self, channels: Sequence[Volume]) -> Volume:
        """The one class's logits on the channels' grid, coded as `records.lsa.QuantisedLogits`
        says."""

        def coded(logits: torch.Tensor) -> Array:
            steps = ((logits[1] - logits[0]) / ODDS_STEP).floor() + EVEN_ODDS
            return steps.clamp(0, 255).to(torch.uint8).cpu().numpy()

        turned = [as_trained(channel, self._orientation, self.plan) for channel in channels]
        odds = Volume(self._slide(network_input(turned, self.plan), coded), turned[0].grid)
        return odds.oriented_like(channels[0].grid)

    def _as_published(self, scan: Volume, head: Volume | None) -> Volume:
        """Predict as the paper does: the head region alone, at the paper's voxel size."""
        inside = head_mask(head, scan).voxels if head else np.ones(scan.grid.shape, bool)
        masked = Volume(np.where(inside, scan.voxels, np.float32(AIR_HU)), scan.grid)
        grid = scan.grid.cropped(head_box(head, scan)) if head else scan.grid
        even = resample(masked, grid.respaced(PAPER_SPACING_MM), fill=AIR_HU)
        labels = resample_labels(Volume(self._label(even, None), even.grid), scan.grid)
        return Volume(labels.voxels * inside, scan.grid)

    def _label(self, scan: Volume, head: Volume | None) -> Array:
        region = self._widened(head_box(head, scan), scan) if head else None
        return self._slide(
            network_input([scan], self.plan, region),
            partial(likeliest, region_values=self.plan.region_values),
            partial(touches_head, head, scan) if head else lambda _: True,
        )

    def _slide(
        self,
        source: NetworkInput,
        decide: Callable[[torch.Tensor], Array],
        wanted: Callable[[Box], bool] = lambda _: True,
    ) -> Array:
        tile, overlap = self.plan.patch, self._settings.overlap
        if overlap is None and self._recipe == "default" and TILE_KEY in self.plan.configuration:
            tile = self._fitted_tile(source.image.shape[1:])
            overlap = _FREE_TILE_OVERLAP_VOXELS / max(tile)
        return label_volume(
            source,
            self._mean_logits,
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

    def _mean_logits(self, tile: torch.Tensor) -> torch.Tensor:
        passes = (
            forward(tile.flip(axes)).flip(axes) if axes else forward(tile)
            for forward in self._folds
            for axes in self._flips
        )
        total = next(passes)
        for logits in passes:
            total += logits
        count = len(self._folds) * len(self._flips)
        return total.div_(count) if count > 1 else total
