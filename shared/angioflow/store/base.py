"""The one interface that a workspace's storage offers."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Store(Protocol):
    """Keys are `/`-separated paths made by angioflow, never from users' text."""

    def read(self, key: str) -> bytes | None:
        """The object, or None if there is none."""

    def write(self, key: str, data: bytes) -> None:
        """Replace the object; readers see the old one or the new one, never a part."""

    def size_bytes(self, key: str) -> int | None:
        """The object's size, or None if there is none."""

    def children(self, prefix: str) -> list[str]:
        """The sorted names one level below a prefix."""

    def walk(self, prefix: str) -> Iterator[str]:
        """Every key below a prefix."""

    def delete(self, prefix: str) -> None:
        """Remove one object, or all below a prefix."""

    def local_path(self, key: str) -> Path:
        """Where on this machine a large object is written before `upload`."""

    def upload(self, key: str) -> None:
        """Make the file at `local_path(key)` a durable object. The file may then be gone."""

    def download(self, key: str) -> Path:
        """A file on this machine with the object's content, for reading only."""

    def release(self) -> None:
        """Free the space of downloaded copies; their paths are void afterwards."""

    def locate(self, key: str) -> str:
        """The object's address, as shown to users."""
