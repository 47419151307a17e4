"""A store in a folder."""

import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()

    def _path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise ValueError(f"The key {key!r} leads outside the workspace.")
        return self.root / key

    def read(self, key: str) -> bytes | None:
        try:
            return self._path(key).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, key: str, data: bytes) -> None:
        path = self.local_path(key)
        partial = path.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def size_bytes(self, key: str) -> int | None:
        path = self._path(key)
        return path.stat().st_size if path.is_file() else None

    def children(self, prefix: str) -> list[str]:
        return sorted(path.name for path in self._path(prefix).glob("[!.]*"))

    def walk(self, prefix: str) -> Iterator[str]:
        for path in sorted(self._path(prefix).rglob("[!.]*")):
            if path.is_file():
                yield path.relative_to(self.root).as_posix()

    def delete(self, prefix: str) -> None:
        path = self._path(prefix)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def local_path(self, key: str) -> Path:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def upload(self, key: str) -> None:
        # A record must not outlive its files in a power cut.
        with self._path(key).open("rb+") as file:
            os.fsync(file.fileno())

    def download(self, key: str) -> Path:
        return self._path(key)

    def release(self) -> None:
        """Nothing was copied."""

    def locate(self, key: str) -> str:
        return str(self._path(key))
