"""Muon (Jordan et al., 2024), with AdamW for the parameters that are no large matrix.

A small network gets as far with it as with AdamW in several times the steps. torch's own takes no
convolutions, and computes in bfloat16, which many CPUs only emulate.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.9
_MIN_COLUMNS = 100
# The authors' Newton-Schulz iteration, which brings every singular value near to 1.
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# The size of AdamW's usual update, so that one learning rate serves both.
_UPDATE_RMS = 0.2


class Muon(torch.optim.AdamW):
    def __init__(
        self,
        parameters: Iterable[torch.Tensor],
        rate: float,
        weight_decay: float,
        dtype: torch.dtype,
    ) -> None:
        super().__init__(parameters, rate, weight_decay=weight_decay, fused=True)
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weights in group["params"]:
            if weights.grad is None or weights[0].numel() < _MIN_COLUMNS:
                continue
            # AdamW passes over what has no gradient, but expects a step in each saved state.
            gradient, weights.grad = weights.grad.flatten(1), None
            state = self.state[weights]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(gradient))
            momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            update = _orthogonalised(gradient.lerp(momentum, _MOMENTUM).to(self._dtype))
            size = group["lr"] * _UPDATE_RMS * math.sqrt(max(update.shape))
            weights.mul_(1 - group["lr"] * group["weight_decay"])
            weights.add_(update.reshape(weights.shape), alpha=-size)
        super().step(closure)


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    a, b, c = _COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=a)
    return matrix
