"""A store in a folder."""

import fcntl
import math
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from angioflow.store.base import ItemT, Listed, ResultT, inside, sha256_of

PARTIAL = ".partial"
_LOCKS = ".locks"


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A hidden file beside `path`, to be renamed once it is whole."""
    draft = path.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


class FolderStore:
    # Labels, transforms, tables and reports, but not a study's frames.
    cheap_bytes = 4 << 20

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self._digests: dict[str, str] = {}

    def _path(self, key: str) -> Path:
        return self.root / inside(key)

    def read(self, key: str) -> bytes | None:
        try:
            return self._path(key).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, key: str, data: bytes) -> None:
        with draft_of(path := self.local_path(key)) as draft:
            draft.write_bytes(data)
            _sync(draft)
            draft.replace(path)

    def create(self, key: str, data: bytes) -> bool:
        with draft_of(path := self.local_path(key)) as draft:
            draft.write_bytes(data)
            _sync(draft)
            try:
                os.link(draft, path)
            except OSError:
                if path.exists():
                    return False
                draft.replace(path)  # This disk has no links.
        return True

    def copy(self, key: str, target: str) -> None:
        with draft_of(path := self.local_path(target)) as draft:
            try:
                os.link(self._path(key), draft)
            except OSError:
                shutil.copyfile(self._path(key), draft)
                _sync(draft)
            draft.replace(path)

    def size_bytes(self, key: str) -> int | None:
        path = self._path(key)
        return path.stat().st_size if path.is_file() else None

    def sha256(self, key: str) -> str | None:
        """A file is read once, for as long as it stays the same."""
        path = self._path(key)
        try:
            if (version := _version(path.stat())) not in self._digests:
                self._digests[version] = sha256_of(path)
        except FileNotFoundError:
            return None
        return self._digests[version]

    def children(self, prefix: str) -> list[str]:
        return [entry.name for entry in _entries(self._path(prefix)) if entry.name[0] != "."]

    def walk(self, prefix: str) -> Iterator[str]:
        keys = (item.key for item in self.listing(prefix and f"{prefix.rstrip('/')}/"))
        return (key for key in keys if not key.rpartition("/")[2].startswith("."))

    def listing(self, start: str) -> Iterator[Listed]:
        folder, slash, name = start.rpartition("/")
        for entry in _entries(self._path(folder)):
            key = folder + slash + entry.name
            if not entry.name.startswith(name) or key == _LOCKS:
                continue
            if entry.is_dir():
                yield from self.listing(f"{key}/")
                continue
            with suppress(FileNotFoundError):
                status = entry.stat()
                modified = datetime.fromtimestamp(status.st_mtime, UTC)
                yield Listed(key, status.st_size, _version(status), modified)

    def delete(self, prefix: str) -> None:
        path = self._path(prefix)
        while path.is_dir():
            # Another run may be deleting the same files.
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
        path.unlink(missing_ok=True)

    def delete_each(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._path(key).unlink(missing_ok=True)

    def local_path(self, key: str) -> Path:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def upload(self, key: str) -> str:
        _sync(path := self._path(key))
        digest = self._digests[_version(path.stat())] = sha256_of(path)
        return digest

    def download(self, key: str, sha256: str) -> Path | None:
        return self._path(key) if self.sha256(key) == sha256 else None

    def release(self, keys: Iterable[str] | None = None) -> None:
        """Nothing was copied."""

    def free_scratch_bytes(self) -> float:
        return math.inf

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        path = self.local_path(f"{_LOCKS}/{name}")
        with path.open("w") as file:
            # It ends with its process, and no forked worker inherits it. Some disks have none.
            with suppress(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                path.unlink(missing_ok=True)

    def each(self, work: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
        return map(work, items)

    def locate(self, key: str) -> str:
        return str(self._path(key))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _version(status: os.stat_result) -> str:
    """The same for each name of one file."""
    return f"{status.st_dev}-{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"


def _sync(path: Path) -> None:
    """A record must not outlive its files in a power cut."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
