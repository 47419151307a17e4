"""From a network's logits to labels, with a count of how sure the network was."""

from collections.abc import Sequence

import numpy as np
import torch

from angioflow.imaging.volume import Array


class Decision:
    """Called on each part of one scan."""

    def __init__(self, region_values: Sequence[int] | None = None) -> None:
        """`region_values` are for a network with overlapping outputs."""
        self._region_values = region_values
        self._voxels, self._probability = 0, 0.0

    @property
    def confidence(self) -> float | None:
        """The mean probability of the vessel voxels' own labels. None if none was counted."""
        return self._probability / self._voxels if self._voxels else None

    def __call__(self, logits: torch.Tensor) -> Array:
        labels = np.zeros(logits.shape[1:], np.uint8)
        if self._region_values is not None:
            for value, plane in zip(self._region_values, logits.cpu().numpy(), strict=True):
                labels[plane > 0] = value
            return labels
        # Nearly every voxel is background, and an argmax across planes is slow on a CPU.
        vessel = np.flatnonzero((logits[1:].amax(0) > logits[0]).cpu().numpy())
        places = torch.from_numpy(np.stack(np.unravel_index(vessel, labels.shape)))
        probability, values = logits[:, *places.to(logits.device)].softmax(0).max(0)
        labels.put(vessel, values.cpu().numpy())
        self._voxels += len(vessel)
        self._probability += float(probability.sum())
        return labels
