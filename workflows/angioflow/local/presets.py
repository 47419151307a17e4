"""Choose the network that suits this machine, where the user names none."""

from pathlib import Path

from angioflow.local.models import with_starter
from angioflow.pipelines.settings import Settings, changed
from angioflow.store.models import CHECKPOINTS
from angioflow.store.workspace import Workspace

# ResEnc L is planned for a card of 24 GB, which reports a little less.
_PAPER_GPU_BYTES = 22e9
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg")


def with_preset(workspace: Workspace, settings: Settings) -> Settings:
    """ResEnc L on a GPU that holds it. An unfinished training keeps its preset on any device.

    It also fails at once on a GPU that does not work, before hours go into the data.
    """
    with_starter(workspace, settings.training.fine_tune)
    held_bytes = gpu_bytes() if settings.compute.device != "cpu" else 0
    if settings.training.preset or settings.training.fine_tune or settings.recipe == "paper":
        return settings
    begun = {name.partition("-")[0] for name in workspace.store.children(CHECKPOINTS)}
    if not (begun := begun & {"compact", "paper"}) or len(begun) > 1:
        begun = {"paper" if held_bytes >= _PAPER_GPU_BYTES else "compact"}
    return changed(settings, {"training.preset": begun.pop()})


def gpu_bytes() -> int:
    """The memory of the first GPU, or 0. A machine without one is spared importing torch."""
    if not any(Path(device).exists() for device in _GPU_DEVICES):
        return 0
    import torch

    from angioflow.networks.device import has_gpu

    return torch.cuda.get_device_properties(0).total_memory if has_gpu() else 0
