"""Compile a numeric loop with numba, the same way everywhere."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from angioflow.imaging.compile_ahead import start_helper

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Free reordering of arithmetic, without giving up NaN and infinity.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class _OnCompiling(event.Listener):  # type: ignore[misc]
    """numba calls it only for a kernel that is not in its cache."""

    def on_start(self, _: object) -> None:
        start_helper()

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _OnCompiling())


def kernel(function: FunctionT) -> FunctionT:
    """Cached on disk, and free of the GIL so that threads can share the work.

    Each NumPy function that a kernel calls is compiled too, so make its arrays outside it.
    """
    compile_ = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(FunctionT, compile_(function))
