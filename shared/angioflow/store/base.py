"""The one interface that a workspace's storage offers."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol, TypeVar

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def inside(key: str) -> str:
    if key.startswith("/") or ".." in key.split("/"):
        raise ValueError(f"The key {key!r} leads outside the workspace.")
    return key


def ahead(
    work: Callable[[ItemT], ResultT], items: Iterable[ItemT], threads: int
) -> Iterator[ResultT]:
    """Like `map`, in threads. Results come in order, and the work stays just ahead of the
    consumer."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[ResultT]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@dataclass(frozen=True, slots=True)
class Listed:
    key: str
    size_bytes: int
    etag: str
    """Changes when the content does."""
    modified: datetime


class Store(Protocol):
    """Keys are `/`-separated paths made by angioflow, never from users' text."""

    cheap_bytes: int
    """An object up to this size costs so little to read that its digest is always checked."""

    def read(self, key: str) -> bytes | None:
        """The object, or None if there is none."""

    def write(self, key: str, data: bytes) -> None:
        """Replace the object; readers see the old one or the new one, never a part."""

    def create(self, key: str, data: bytes) -> bool:
        """Write the object unless there is one. Of two writers, one alone is told True."""

    def copy(self, key: str, target: str) -> None:
        """Replace `target` as `write` does, with no bytes passing through this machine."""

    def size_bytes(self, key: str) -> int | None:
        """The object's size, or None if there is none."""

    def sha256(self, key: str) -> str | None:
        """The object's digest as it is now, or None if there is no such object."""

    def children(self, prefix: str) -> list[str]:
        """The sorted names one level below a prefix."""

    def walk(self, prefix: str) -> Iterator[str]:
        """Every key below a prefix, but for hidden files."""

    def listing(self, start: str) -> Iterator[Listed]:
        """Every object whose key starts with this text, a folder's one after another."""

    def delete(self, prefix: str) -> None:
        """Remove one object, or all below a prefix."""

    def delete_each(self, keys: Iterable[str]) -> None:
        """Remove exactly these objects, in few requests."""

    def local_path(self, key: str) -> Path:
        """Where on this machine a large object is written before `upload`."""

    def upload(self, key: str) -> str:
        """Make the file at `local_path(key)`, which may then be gone, durable. Gives its digest."""

    def download(self, key: str, sha256: str) -> Path | None:
        """The object at `local_path(key)`, for reading only; None if it is not this content."""

    def release(self, keys: Iterable[str] | None = None) -> None:
        """Free the space of these downloaded copies, or of all. Their paths are void afterwards."""

    def free_scratch_bytes(self) -> float:
        """The room for downloaded copies; infinite where reading needs none."""

    def turn(self, name: str) -> AbstractContextManager[None]:
        """Wait while another process does the same work, where the store has locks. No result may
        depend on it."""

    def each(self, work: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
        """Like `map`, for small requests: several at once where that is faster."""

    def locate(self, key: str) -> str:
        """The object's address, as shown to users."""
