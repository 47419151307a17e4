"""A store in an S3 bucket. Large objects pass through a scratch folder, a part at a time."""

import hashlib
import io
import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.deleteobjects import DeleteObject
from minio.error import MinioException, S3Error

from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.store.base import sha256_of
from angioflow.store.folder import FolderStore

_PART_BYTES = 16 << 20
_CHUNK_BYTES = 1 << 20
_CONNECTIONS = 32
# An ETag is no digest of an object that came in parts, so each object carries its own.
_DIGEST = "x-amz-meta-sha256"


@dataclass(frozen=True, slots=True)
class Listed:
    key: str
    size_bytes: int
    etag: str
    modified: datetime


def connect() -> Minio:
    """From the usual AWS_* variables alone: no default service, and no metadata look-up."""
    needed = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    if missing := [name for name in needed if not os.environ.get(name)]:
        raise BadInputError(f"To use S3, set {' and '.join(missing)}.", code="store")
    url = urlsplit(os.environ["AWS_ENDPOINT_URL"])
    if url.scheme not in ("http", "https") or url.path.strip("/") or url.username:
        cause = "AWS_ENDPOINT_URL must be a server's address alone, such as https://s3.example.org."
        raise BadInputError(cause, code="store")
    return Minio(
        url.netloc,
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        session_token=os.environ.get("AWS_SESSION_TOKEN"),
        secure=url.scheme == "https",
        region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or None,
        http_client=urllib3.PoolManager(
            timeout=urllib3.Timeout(connect=10, read=120),
            maxsize=_CONNECTIONS,
            ca_certs=os.environ.get("AWS_CA_BUNDLE") or None,
            retries=urllib3.Retry(4, backoff_factor=0.2, status_forcelist=(500, 502, 503, 504)),
        ),
    )


class S3Store:
    def __init__(self, location: str) -> None:
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self._client = connect()
        self._scratch = FolderStore(Path(tempfile.mkdtemp(prefix="angioflow-")))
        self._etags: dict[str, str] = {}
        weakref.finalize(self, _remove, self._scratch.root, os.getpid())

    def read(self, key: str) -> bytes | None:
        content = io.BytesIO()
        return content.getvalue() if self._get(key, content) else None

    def write(self, key: str, data: bytes) -> None:
        self._put(key, io.BytesIO(data), len(data), hashlib.sha256(data).hexdigest())

    def size_bytes(self, key: str) -> int | None:
        return self._stat(key)[0]

    def children(self, prefix: str) -> list[str]:
        below = self._below(prefix)
        with self._reaching(prefix):
            found = self._client.list_objects(self._bucket, below)
            names = {str(item.object_name).removeprefix(below).rstrip("/") for item in found}
        return sorted(name for name in names if name and not name.startswith("."))

    def walk(self, prefix: str) -> Iterator[str]:
        keys = (item.key for item in self.listing(self._below(prefix).removeprefix(self._prefix)))
        return (key for key in keys if not key.rpartition("/")[2].startswith("."))

    def listing(self, start: str) -> Iterator[Listed]:
        """Every object whose key starts with this text, fetched a page at a time."""
        with self._reaching(""):
            for item in self._client.list_objects(self._bucket, self._name(start), recursive=True):
                if not item.is_dir and item.last_modified:
                    key = str(item.object_name).removeprefix(self._prefix)
                    yield Listed(key, item.size or 0, item.etag or "", item.last_modified)

    def delete(self, prefix: str) -> None:
        with self._reaching(prefix):
            below = self._client.list_objects(self._bucket, self._below(prefix), recursive=True)
            names = chain((str(item.object_name) for item in below), [self._name(prefix)])
            doomed = (DeleteObject(name) for name in names if name)
            for refusal in self._client.remove_objects(self._bucket, doomed):
                if refusal.code != "NoSuchKey":
                    raise self._fault(prefix, f"The S3 server refused to delete ({refusal.code}).")
        self._scratch.delete(prefix)

    def local_path(self, key: str) -> Path:
        self._etags.pop(key, None)
        return self._scratch.local_path(key)

    def upload(self, key: str) -> None:
        path = self.local_path(key)
        with path.open("rb") as file:
            self._put(key, file, path.stat().st_size, sha256_of(path))
        path.unlink()

    def download(self, key: str) -> Path:
        path, etag = self._scratch.local_path(key), self._stat(key)[1]
        if not (etag and self._etags.get(key) == etag and path.exists()):
            self.copy_to(key, path)
            self._etags[key] = etag or ""
        return path

    def copy_to(self, key: str, path: Path) -> None:
        """The file appears whole or not at all, even while another thread fetches it too."""
        partial = path.with_name(f".{secrets.token_hex(8)}.partial")
        try:
            with partial.open("wb") as file:
                if not self._get(key, file):
                    raise self._fault(key, "The object is gone.", "damaged_store")
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def release(self) -> None:
        self._scratch.delete("")

    def locate(self, key: str) -> str:
        return f"s3://{self._bucket}/{self._name(key)}".rstrip("/")

    def _name(self, key: str) -> str:
        self._scratch.locate(key)  # Refuses a key that leads outside.
        return self._prefix + key

    def _below(self, prefix: str) -> str:
        return self._name(f"{prefix.rstrip('/')}/" if prefix else "")

    def _stat(self, key: str) -> tuple[int | None, str | None]:
        with self._reaching(key):
            try:
                found = self._client.stat_object(self._bucket, self._name(key))
            except S3Error as error:
                if error.code != "NoSuchKey":
                    raise
                return None, None
        return found.size, found.etag

    def _get(self, key: str, target: io.BufferedIOBase) -> bool:
        digest = hashlib.sha256()
        with self._reaching(key):
            try:
                response = self._client.get_object(self._bucket, self._name(key))
            except S3Error as error:
                if error.code != "NoSuchKey":
                    raise
                return False
            try:
                for chunk in response.stream(_CHUNK_BYTES, decode_content=False):
                    digest.update(chunk)
                    target.write(chunk)
            finally:
                response.close()
                response.release_conn()
        if response.headers.get(_DIGEST, digest.hexdigest()) != digest.hexdigest():
            cause = "The object is not what was stored. Restore it, or delete it and run again."
            raise self._fault(key, cause, "damaged_store")
        return True

    def _put(self, key: str, data: io.BytesIO | io.BufferedReader, size: int, sha256: str) -> None:
        with self._reaching(key):
            self._client.put_object(
                self._bucket,
                self._name(key),
                data,
                size,
                metadata={_DIGEST: sha256},
                # S3 takes at most 10,000 parts.
                part_size=max(_PART_BYTES, size // 9_999),
                # The client's parallel uploads queue every part in memory.
                num_parallel_uploads=1,
            )

    @contextmanager
    def _reaching(self, key: str) -> Iterator[None]:
        """Never bad input, which would set a sound study aside. The client's words name keys."""
        try:
            yield
        except S3Error as error:
            cause = f"The S3 server answered {error.code}. Check the bucket and the credentials."
            raise self._fault(key, cause) from error
        except (MinioException, urllib3.exceptions.HTTPError) as error:
            reason = getattr(error, "reason", None) or error
            cause = f"The S3 server can't be reached ({type(reason).__name__}). Check "
            tls = isinstance(reason, urllib3.exceptions.SSLError)
            fix = "AWS_CA_BUNDLE, which names its CA." if tls else "AWS_ENDPOINT_URL."
            raise self._fault(key, cause + fix) from error

    def _fault(self, key: str, cause: str, code: str = "store") -> PassingFaultError:
        return PassingFaultError(cause, source=self.locate(key), code=code)


def _remove(folder: Path, owner: int) -> None:
    # A forked worker that exits must not take its parent's files along.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
