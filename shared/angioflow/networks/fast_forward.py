"""Rewrite a trained network so that it predicts the same, faster."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from angioflow.networks.context_branch import forward_with_context

Forward = Callable[[torch.Tensor, torch.Tensor | None], torch.Tensor]


def fast_forward(network: nn.Module, device: torch.device, dtype: torch.dtype) -> Forward:
    """A fast function from a (channel, z, y, x) tile and its context, if any, to its logits.

    It changes `network` in place.
    """
    network.eval().requires_grad_(False)
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        _fold_batch_norm(layers)
        if device.type == "cpu":
            _keep_channels_last(layers)
    network.to(device=device, dtype=dtype, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def as_batch(values: torch.Tensor) -> torch.Tensor:
        return values.to(device, dtype).movedim(0, -1).contiguous()[None].movedim(-1, 1)

    def forward(tile: torch.Tensor, context: torch.Tensor | None) -> torch.Tensor:
        with torch.inference_mode():
            beside = None if context is None else as_batch(context)
            logits = forward_with_context(network, as_batch(tile), beside)[0]
        return logits.to(torch.float32, memory_format=torch.contiguous_format, copy=True)

    return forward


def _fold_batch_norm(layers: nn.Sequential) -> None:
    for index in range(1, len(layers)):
        convolution, norm = layers[index - 1], layers[index]
        if isinstance(convolution, nn.Conv3d) and isinstance(norm, nn.BatchNorm3d):
            layers[index - 1], layers[index] = fuse_conv_bn_eval(convolution, norm), nn.Identity()


def _keep_channels_last(layers: nn.Sequential) -> None:
    """Replace the layers whose CPU kernels would reorder the tensor, or lack bfloat16."""
    for index, layer in enumerate(layers):
        if isinstance(layer, nn.InstanceNorm3d) and not layer.track_running_stats:
            norm = nn.GroupNorm(layer.num_features, layer.num_features, layer.eps, layer.affine)
            norm.load_state_dict(layer.state_dict())
            layers[index] = norm
        elif isinstance(layer, nn.AvgPool3d):
            layers[index] = _BlockMean(torch.tensor(layer.stride).expand(3).tolist())


class _BlockMean(nn.Module):
    def __init__(self, block: list[int]) -> None:
        super().__init__()
        self.block = block

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        batch, channels, *size = values.shape
        split = [
            n for whole, part in zip(size, self.block, strict=True) for n in (whole // part, part)
        ]
        return values.movedim(1, -1).reshape(batch, *split, channels).mean((2, 4, 6)).movedim(-1, 1)
