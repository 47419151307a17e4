"""Keep what one stage has unpacked in memory, for the later stages of the same process.

Inflating the frames is the largest cost of a run. Nothing here changes a result: whatever is not
held is read from its file, as it always is in a pod.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MAX_HELD_BYTES = 2_100_000_000
"""Enough for the heads and the coarse copies of about 20 full-size frames."""

_lock = threading.Lock()
_items: dict[str, tuple[Any, int]] = {}
_open_blocks = 0


@contextmanager
def holding() -> Iterator[None]:
    """Things are held only inside such a block, and the end of any block frees them all."""
    global _open_blocks
    with _lock:
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            _items.clear()


def has_room(size_bytes: int = 0) -> bool:
    """Always False outside `holding`."""
    held_bytes = sum(size for _, size in list(_items.values()))
    return _open_blocks > 0 and held_bytes + size_bytes <= MAX_HELD_BYTES


def hold(key: str, item: object, size_bytes: int) -> bool:
    """False if there is no room. The key must change whenever the item would."""
    with _lock:
        if fits := has_room(size_bytes):
            _items[key] = item, size_bytes
    return fits


def held(key: str) -> Any:
    """The item, which others share and so must not be changed; or None."""
    return _items.get(key, (None,))[0]


def take(key: str) -> Any:
    """Like `held`, for the item's last reader."""
    with _lock:
        return _items.pop(key, (None,))[0]


def is_empty() -> bool:
    return not _items


def file_key(path: Path) -> str:
    status = path.stat()
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
