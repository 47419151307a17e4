"""The layers through which a U-Net takes a head's context.

They have no bias, so without a context the U-Net is exactly the one that stock nnU-Net builds.
"""

from typing import cast

import numpy as np
import torch
from torch import nn

from angioflow.networks.context import CHANNELS
from angioflow.networks.plans import NetworkPlan

BRANCH = "context_branch"
_HIDDEN = 32
# The branch joins after this stage of the encoder, where a voxel is about 2 mm wide.
_STAGE = 2


def add_context_branch(network: nn.Module) -> None:
    widths = cast(list[int], network.get_submodule("encoder").output_channels)
    width = widths[: _STAGE + 1][-1]
    first = nn.Conv3d(len(CHANNELS), _HIDDEN, 1, bias=False)
    last = nn.Conv3d(_HIDDEN, width, 1, bias=False)
    network.add_module(BRANCH, nn.Sequential(first, nn.LeakyReLU(), last))


def context_stride(plan: NetworkPlan) -> list[int]:
    """How many voxels apart the branch takes its samples, along each axis."""
    strides = plan.configuration["architecture"]["arch_kwargs"]["strides"]
    return [int(step) for step in np.prod(strides[: _STAGE + 1], axis=0)]


def forward_with_context(
    network: nn.Module, image: torch.Tensor, context: torch.Tensor | None
) -> torch.Tensor:
    """As `network(image)`. Both are batches; `context` is sampled at `context_stride`."""
    if context is None:
        plain: torch.Tensor = network(image)
        return plain
    encoder = network.get_submodule("encoder")
    stages = list(encoder.get_submodule("stages").children())
    features = stem(image) if (stem := getattr(encoder, "stem", None)) else image
    skips = []
    for stage in stages:
        features = stage(features)
        if stage is stages[: _STAGE + 1][-1]:
            features = features + network.get_submodule(BRANCH)(context)
        skips.append(features)
    logits: torch.Tensor = network.get_submodule("decoder")(skips)
    return logits
