"""Hand batches over through pipes, where shared memory is too small for them.

torch passes tensors between processes through /dev/shm, of which a container has 64 MB by default.
NumPy arrays go through a pipe instead, which costs a copy but keeps every worker.
"""

import logging
import shutil
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from nnunetv2.training.dataloading.data_loader import nnUNetDataLoader
from nnunetv2.training.nnUNetTrainer import nnUNetTrainer

SHARED_MEMORY = Path("/dev/shm")
# nnU-Net queues at least 6 training and 3 validation batches, at both ends of a pipe.
_QUEUED_BATCHES = 18
_log = logging.getLogger(__name__)


def handing_over(workers: int, batch_bytes: int) -> AbstractContextManager[object]:
    """Make nnU-Net's loaders within this."""
    # nnU-Net adds half as many workers for validation.
    needed_bytes = batch_bytes * (1.5 * workers + _QUEUED_BATCHES)
    if not workers or not SHARED_MEMORY.is_dir():
        return nullcontext()
    if shutil.disk_usage(SHARED_MEMORY).free >= needed_bytes:
        return nullcontext()
    _log.warning(
        "%s has less than %.1f GB free, so batches take a slower way. Enlarge it, as with "
        "`docker run --shm-size`.",
        SHARED_MEMORY,
        needed_bytes / 1e9,
    )
    return patch.object(nnUNetTrainer, "nnUNetDataLoader", _PipedLoader)


class _Piped:
    """Is unpickled as the tensor that it holds."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._array = tensor.numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self._array,)


class _PipedLoader(nnUNetDataLoader):  # type: ignore[misc]
    def generate_train_batch(self) -> dict[str, Any]:
        batch: dict[str, Any] = super().generate_train_batch()
        target = batch["target"]
        piped = list(map(_Piped, target)) if isinstance(target, list) else _Piped(target)
        return batch | {"data": _Piped(batch["data"]), "target": piped}
