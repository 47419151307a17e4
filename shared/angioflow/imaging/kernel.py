"""Compile a numeric loop with numba, the same way everywhere."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Free reordering of arithmetic, without giving up NaN and infinity.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: FunctionT) -> FunctionT:
    """Cached on disk, and free of the GIL so that threads can share the work."""
    compile_ = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(FunctionT, compile_(function))
