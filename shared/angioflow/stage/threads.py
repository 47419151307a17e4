"""Work on a few items at once, within the machine's or the container's CPU limit."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from angioflow.store.base import ItemT, ResultT, ahead

# Each thread holds a whole frame, so memory bounds the count before cores do.
MAX_FRAME_THREADS = 4


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cgroup = Path("/sys/fs/cgroup")
    files = [cgroup / "cpu.max", cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"]
    words = [word for file in files if file.exists() for word in file.read_text().split()]
    limit = math.ceil(int(words[0]) / int(words[1])) if words and words[0].isdigit() else math.inf
    return int(min(cores or 1, limit))


def in_threads(work: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
    """Like `map`, a few items ahead of the consumer. `work` should release the GIL."""
    return ahead(work, items, min(usable_cores(), MAX_FRAME_THREADS))
