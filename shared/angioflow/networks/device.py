"""Choose where a network runs, and set the machine up for it."""

import ctypes
import platform

import torch

from angioflow.records.errors import BadInputError
from angioflow.records.models import DeviceName
from angioflow.stage.threads import usable_cores

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def prepare_device(name: DeviceName) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise BadInputError("No CUDA GPU is available. Leave --device out to use the CPU.")
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    if name != "cpu" and torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda")
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the kernel, and the next layer faults it in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    return torch.device("cpu")


def fastest_type(device: torch.device) -> torch.dtype:
    """A CPU without bfloat16 instructions emulates it more slowly than it computes float32."""
    if device.type == "cuda":
        return torch.float16
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if native else torch.float32
