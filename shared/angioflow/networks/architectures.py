"""Build the network that plans describe, without importing what they name."""

from typing import Any

import torch
from dynamic_network_architectures.architectures import unet
from torch import nn
from torch.overrides import TorchFunctionMode

from angioflow.networks.context_branch import add_context_branch
from angioflow.networks.highres import HighRes3DNet
from angioflow.networks.plans import NetworkPlan
from angioflow.networks.weights import Weights
from angioflow.records.errors import BadInputError

_PACKAGES = ("torch.nn.", "dynamic_network_architectures.architectures.", "angioflow.networks.")
_NETWORKS = {
    network.__name__: network
    for network in (unet.PlainConvUNet, unet.ResidualEncoderUNet, unet.ResidualUNet, HighRes3DNet)
}
_LAYERS = {
    name: layer
    for name, layer in vars(nn).items()
    if isinstance(layer, type) and issubclass(layer, nn.Module)
}


class _Uninitialised(TorchFunctionMode):
    """On the meta device, drawing weights would import sympy, which takes over a second."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__module__", None) == nn.init.__name__:
            return None
        return function(*args, **(kwargs or {}))


def build_network(plan: NetworkPlan, weights: Weights) -> nn.Module:
    """Without deep supervision.

    nnU-Net's own builder imports and calls any name in the plans, which lets them run code.
    """
    architecture = plan.configuration["architecture"]
    arguments = architecture["arch_kwargs"] | {"deep_supervision": False}
    for name in architecture["_kw_requires_import"]:
        if arguments[name] is not None:
            arguments[name] = _known(arguments[name], _LAYERS)
    kind = _known(architecture["network_class_name"], _NETWORKS)
    # On the meta device, no time goes into initial weights.
    with torch.device("meta"), _Uninitialised():
        network = kind(input_channels=plan.channels, num_classes=plan.outputs, **arguments)
        if plan.has_context:
            add_context_branch(network)
    try:
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        cause = "The weights do not fit the plans. Did its trainer build a network of its own?"
        raise BadInputError(cause, code="model") from error
    return network


def _known(dotted_name: str, known: dict[str, type[nn.Module]]) -> type[nn.Module]:
    name = dotted_name.rpartition(".")[2]
    if not dotted_name.startswith(_PACKAGES) or name not in known:
        raise BadInputError(
            f"The plans name {dotted_name}. Only {', '.join(_NETWORKS)}, made of torch.nn "
            "layers, can be run.",
            code="model",
        )
    return known[name]
