"""HighRes3DNet (Li et al., 2017): 20 convolutions, none of which lowers the resolution."""

import math
from collections.abc import Sequence

import torch
from torch import nn

_WIDTH_BY_DILATION = {1: 16, 2: 32, 4: 64}
_PAIRS_A_DILATION = 3


class HighRes3DNet(nn.Module):
    def __init__(self, input_channels: int, num_classes: int, deep_supervision: bool) -> None:
        """The arguments are those that nnU-Net gives every network."""
        super().__init__()
        if deep_supervision:
            raise ValueError("HighRes3DNet has one resolution, and so no deep supervision.")
        widths = [w for w in _WIDTH_BY_DILATION.values() for _ in range(_PAIRS_A_DILATION)]
        dilations = [d for d in _WIDTH_BY_DILATION for _ in range(_PAIRS_A_DILATION)]
        self.first = nn.Sequential(
            nn.Conv3d(input_channels, widths[0], 3, padding=1, bias=False),
            nn.BatchNorm3d(widths[0]),
            nn.ReLU(inplace=True),
        )
        self.pairs = nn.Sequential(*map(_ResidualPair, [widths[0], *widths], widths, dilations))
        self.last = nn.Conv3d(widths[-1], num_classes, 1)

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.last(self.pairs(self.first(values)))
        return logits

    def compute_conv_feature_map_size(self, size: Sequence[int]) -> int:
        convolutions = (layer for layer in self.modules() if isinstance(layer, nn.Conv3d))
        return math.prod(size) * sum(layer.out_channels for layer in convolutions)


class _ResidualPair(nn.Module):
    """Activation comes before each convolution, and the shortcut is widened with zeros."""

    def __init__(self, given: int, width: int, dilation: int) -> None:
        super().__init__()
        self._added = width - given
        self.layers = nn.Sequential()
        for channels in (given, width):
            self.layers.append(nn.BatchNorm3d(channels)).append(nn.ReLU(inplace=True)).append(
                nn.Conv3d(channels, width, 3, padding=dilation, dilation=dilation, bias=False)
            )

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.layers(values)
        start = self._added // 2
        result[:, start : start + values.shape[1]] += values
        return result
