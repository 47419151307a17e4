"""Choose where a network runs, and set the machine up for it."""

import ctypes
import logging
import platform
import warnings
from functools import cache

import torch

from angioflow.records.errors import BadInputError
from angioflow.records.models import DeviceName
from angioflow.stage.threads import usable_cores

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_PAIRING = (
    f"torch {torch.__version__} must suit both the driver and the GPU: a build for CUDA 13 needs "
    "driver 580 and compute capability 7.5, or later ones. Update the driver, install another "
    "build of torch, or give --device cpu."
)
_log = logging.getLogger(__name__)


def prepare_device(name: DeviceName) -> torch.device:
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    if name != "cpu" and has_gpu():
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda")
    if name == "cuda":
        raise BadInputError(f"No CUDA GPU is available. {_PAIRING}", code="device")
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the kernel, and the next layer faults it in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    return torch.device("cpu")


@cache
def has_gpu() -> bool:
    """Raises if torch finds a GPU that cannot run its kernels."""
    with warnings.catch_warnings(record=True, action="always") as complaints:
        available = torch.cuda.is_available()
    if available:
        require_kernels(torch.device("cuda"))
    elif complaints:
        _log.warning("The GPU is not used. %s %s", complaints[0].message, _PAIRING)
    return available


def require_kernels(device: torch.device) -> None:
    """torch lists a GPU that its build has no code for, and fails only at the first kernel."""
    try:
        ones = torch.ones(1, 8, 3, 3, 3, device=device, dtype=torch.float16)
        torch.nn.functional.conv3d(ones, ones).item()
    except RuntimeError as error:
        said = str(error).partition("\n")[0]
        raise BadInputError(f"The GPU does not work ({said}). {_PAIRING}", code="device") from error


def fastest_type(device: torch.device) -> torch.dtype:
    """A CPU without bfloat16 instructions emulates it more slowly than it computes float32."""
    if device.type == "cuda":
        return torch.float16
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if native else torch.float32
