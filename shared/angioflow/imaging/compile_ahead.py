"""On a machine's first run, compile the later stages' kernels in a second process.

numba compiles one kernel at a time in a process, and its cache on disk is shared between them.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from angioflow.stage.threads import usable_cores

_waiting: list[str] = []
_helpers: list[subprocess.Popen[bytes]] = []


@contextmanager
def compiling_ahead(module: str) -> Iterator[None]:
    """Run `module` as a program, if and when a kernel has to be compiled inside this block."""
    _waiting[:] = [module]
    try:
        yield
    finally:
        _waiting.clear()
        while _helpers:
            (helper := _helpers.pop()).kill()
            helper.wait()


def start_helper() -> None:
    """Whatever the helper fails to compile is compiled when it is needed, as without it."""
    if _waiting and usable_cores() > 1:
        # With -P, no file in the user's working folder can stand in for a library.
        command, silent = [sys.executable, "-P", "-m", _waiting.pop()], subprocess.DEVNULL
        with suppress(OSError):
            _helpers.append(subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent))
