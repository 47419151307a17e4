"""nnU-Net checkpoint files, read without running code from them."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from angioflow.records.errors import BadInputError

Weights = Mapping[str, torch.Tensor]
EXTRA_WEIGHTS = "angioflow_weights"
"""Where a checkpoint keeps the weights that stock nnU-Net's network has no place for."""

# nnU-Net's log holds NumPy scalars, which NumPy 1 and 2 pickle under different names.
_scalar = np.float32(0).__reduce__()[0]
_HARMLESS: list[Any] = [
    (_scalar, "numpy.core.multiarray.scalar"),
    (_scalar, "numpy._core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float16", "float32", "float64", "int32", "int64", "bool")),
]


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals(_HARMLESS):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        checkpoint["network_weights"] = {
            # Wrappers for several GPUs and for compilation leave these in front.
            name.removeprefix("module.").removeprefix("_orig_mod."): tensor
            for name, tensor in checkpoint["network_weights"].items()
        } | checkpoint.get(EXTRA_WEIGHTS, {})
    except pickle.UnpicklingError as error:
        cause = "It is damaged, or holds objects that loading would run as code. It is not loaded."
        raise BadInputError(cause, source=path, code="model") from error
    except (RuntimeError, EOFError, OSError, LookupError, TypeError, AttributeError) as error:
        cause = "It is cut off, or no nnU-Net v2 checkpoint. Copy it again."
        raise BadInputError(cause, source=path, code="model") from error
    return dict(checkpoint)


def write_checkpoint(path: Path, checkpoint: Mapping[str, Any]) -> None:
    # Given a name, torch reports a full disk as a RuntimeError.
    with path.open("wb") as file:
        torch.save(checkpoint, file)
