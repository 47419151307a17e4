"""The processes that prepare batches. nnU-Net's own count of them ignores a container's limits."""

import multiprocessing
import os
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

from angioflow.stage.threads import usable_cores

_CGROUP = Path("/sys/fs/cgroup")
_MOST = 12
_WORKER_BASE_BYTES = 500 << 20
# Augmenting a batch needs a larger crop, sampling grids and copies.
_WORKING_BATCHES = 12


def memory_limit_bytes(cgroup: Path = _CGROUP) -> int:
    limits = [cgroup / "memory.max", cgroup / "memory/memory.limit_in_bytes"]
    words = [file.read_text().strip() for file in limits if file.exists()]
    machine_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([machine_bytes, *(int(word) for word in words if word.isdigit())])


def worker_count(batch_bytes: int, cgroup: Path = _CGROUP) -> int:
    """How many processes prepare training batches. nnU-Net adds half as many for validation, and 0
    prepares them in this process."""
    # Half is left to the trainer and to the page cache.
    fitting = memory_limit_bytes(cgroup) / 2 / (_WORKER_BASE_BYTES + _WORKING_BATCHES * batch_bytes)
    return max(0, min(_MOST, usable_cores() - 1, int(fitting / 1.5)))


@cache
def end_with_trainer(worker_id: int) -> None:
    """Call in a worker. After SIGKILL nothing else would end it, or free its memory."""

    def watch() -> None:
        if trainer := multiprocessing.parent_process():
            trainer.join()
            os._exit(1)

    def unless_hung_up(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        if not issubclass(kind, ConnectionError | EOFError):
            sys.__excepthook__(kind, error, trace)

    # The thread that hands batches over may see the trainer go first, and would print that.
    sys.excepthook = unless_hung_up
    threading.Thread(target=watch, name=f"watch-{worker_id}", daemon=True).start()
