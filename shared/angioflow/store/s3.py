"""A store in an S3 bucket. Large objects pass through a scratch folder, a part at a time."""

import hashlib
import io
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.commonconfig import CopySource
from minio.credentials.credentials import Credentials
from minio.credentials.providers import StaticProvider, WebIdentityProvider
from minio.deleteobjects import DeleteObject
from minio.error import MinioException, S3Error
from pydantic import ByteSize, TypeAdapter

from angioflow.records.errors import DAMAGED, BadInputError, PassingFaultError
from angioflow.store.base import ItemT, ResultT, ahead, inside, sha256_of
from angioflow.store.base import Listed as Listed
from angioflow.store.folder import FolderStore, draft_of
from angioflow.store.scratch import scratch_folder

_PART_BYTES = 16 << 20
_CHUNK_BYTES = 1 << 20
_CONNECTIONS = 32
_REQUESTS_AT_ONCE = 8
# An ETag is no digest of an object that came in parts, so each object carries its own.
_DIGEST = "x-amz-meta-sha256"
_UNCONFIRMED = "The S3 server did not confirm the write. Run again."
_TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")


def connect() -> Minio:
    """From the usual AWS_* variables alone: no default service, and no metadata look-up."""
    web_identity = "AWS_WEB_IDENTITY_TOKEN_FILE" in os.environ and not _variable(
        "AWS_ACCESS_KEY_ID"
    )
    keys = [] if web_identity else ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    if missing := [name for name in ("AWS_ENDPOINT_URL", *keys) if not _variable(name)]:
        raise BadInputError(f"To use S3, set {' and '.join(missing)}.", code="store")
    url = urlsplit(os.environ["AWS_ENDPOINT_URL"])
    if url.scheme not in ("http", "https") or url.path.strip("/") or url.username:
        cause = "AWS_ENDPOINT_URL must be a server's address alone, such as https://s3.example.org."
        raise BadInputError(cause, code="store")
    # Without a region, the client reads it from the address or asks the bucket.
    region = _variable("AWS_REGION") or _variable("AWS_DEFAULT_REGION")
    pool = urllib3.PoolManager(
        timeout=urllib3.Timeout(connect=10, read=120),
        maxsize=_CONNECTIONS,
        ca_certs=_variable("AWS_CA_BUNDLE"),
        retries=urllib3.Retry(4, backoff_factor=0.2, status_forcelist=(500, 502, 503, 504)),
    )
    credentials = (
        _WebIdentity(region, pool)
        if web_identity
        else StaticProvider(
            os.environ[keys[0]], os.environ[keys[1]], _variable("AWS_SESSION_TOKEN")
        )
    )
    secure = url.scheme == "https"
    return Minio(
        url.netloc, secure=secure, region=region, http_client=pool, credentials=credentials
    )


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None


class _WebIdentity(WebIdentityProvider):
    """Trades the pod's token for temporary keys, as with IRSA, and again when they expire."""

    def __init__(self, region: str | None, pool: urllib3.PoolManager) -> None:
        if not (endpoint := _variable("AWS_ENDPOINT_URL_STS")) and not region:
            cause = "For a web identity, set AWS_REGION, or AWS_ENDPOINT_URL_STS outside AWS."
            raise BadInputError(cause, code="store")
        token = Path(os.environ["AWS_WEB_IDENTITY_TOKEN_FILE"])
        super().__init__(
            jwt_provider_func=lambda: {"access_token": token.read_text().strip()},
            sts_endpoint=endpoint or f"https://sts.{region}.amazonaws.com",
            role_arn=_variable("AWS_ROLE_ARN"),
            role_session_name=_variable("AWS_ROLE_SESSION_NAME") or "angioflow",
            http_client=pool,
        )

    def retrieve(self) -> Credentials:
        try:
            return super().retrieve()
        except (ValueError, OSError, SyntaxError, urllib3.exceptions.HTTPError):
            cause = (
                "The web identity got no keys. Check AWS_ROLE_ARN, AWS_WEB_IDENTITY_TOKEN_FILE and "
                "the role's trust policy."
            )
            # The client's own message holds the token.
            raise PassingFaultError(cause, code="store") from None


class S3Store:
    # The service guards its own disks, and a changed object shows in the listing.
    cheap_bytes = 0

    def __init__(self, location: str) -> None:
        self._bucket, _, prefix = location.removeprefix("s3://").partition("/")
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        self._client = connect()
        self._downloaded: dict[str, str] = {}

    @cached_property
    def _scratch(self) -> FolderStore:
        return FolderStore(scratch_folder(self))

    def read(self, key: str) -> bytes | None:
        content = io.BytesIO()
        return content.getvalue() if self._get(key, content.write) else None

    def write(self, key: str, data: bytes) -> None:
        self._put(key, io.BytesIO(data), len(data), hashlib.sha256(data).hexdigest())

    def create(self, key: str, data: bytes) -> bool:
        headers = {"If-None-Match": "*", _DIGEST: hashlib.sha256(data).hexdigest()}
        with self._reaching(key):
            try:
                # The public method would turn the condition into metadata. The store's contract
                # test fails if a release of the client changes this one.
                written = self._client._put_object(self._bucket, self._name(key), data, {**headers})
                if not written.etag:
                    raise self._fault(key, _UNCONFIRMED)
            except S3Error as error:
                if error.code in _TAKEN:
                    return False
                if error.code != "NotImplemented":
                    raise
                if self.size_bytes(key) is not None:
                    return False
                self.write(key, data)
        return True

    def copy(self, key: str, target: str) -> None:
        with self._reaching(key):
            source = CopySource(self._bucket, self._name(key))
            try:
                self._client.copy_object(self._bucket, self._name(target), source)
            except ValueError as error:
                raise self._fault(target, _UNCONFIRMED) from error

    def size_bytes(self, key: str) -> int | None:
        with self._reaching(key):
            try:
                return self._client.stat_object(self._bucket, self._name(key)).size
            except S3Error as error:
                if error.code != "NoSuchKey":
                    raise
                return None

    def sha256(self, key: str) -> str | None:
        return self._get(key, len, checked=False)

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
        with self._reaching(""):
            for item in self._client.list_objects(self._bucket, self._name(start), recursive=True):
                if not item.is_dir and item.last_modified:
                    key = str(item.object_name).removeprefix(self._prefix)
                    yield Listed(key, item.size or 0, item.etag or "", item.last_modified)

    def delete(self, prefix: str) -> None:
        with self._reaching(prefix):
            below = self._client.list_objects(self._bucket, self._below(prefix), recursive=True)
            self._remove(chain((str(item.object_name) for item in below), [self._name(prefix)]))
        if "_scratch" in vars(self):
            self._scratch.delete(prefix)

    def delete_each(self, keys: Iterable[str]) -> None:
        with self._reaching(""):
            self._remove(map(self._name, keys))

    def local_path(self, key: str) -> Path:
        self._downloaded.pop(key, None)
        return self._scratch.local_path(key)

    def upload(self, key: str) -> str:
        sha256 = sha256_of(path := self.local_path(key))
        with path.open("rb") as file:
            self._put(key, file, path.stat().st_size, sha256)
        path.unlink()
        return sha256

    def download(self, key: str, sha256: str) -> Path | None:
        path = self._scratch.local_path(key)
        if self._downloaded.get(key) != sha256 or not path.exists():
            with draft_of(path) as draft:
                with draft.open("wb") as file:
                    if self._get(key, file.write, checked=False) != sha256:
                        return None
                draft.replace(path)
            self._downloaded[key] = sha256
        return path

    def copy_to(self, key: str, path: Path) -> None:
        """For a user's object, whose digest no record knows."""
        with path.open("wb") as file:
            if not self._get(key, file.write):
                raise self._fault(key, "The object is gone.", DAMAGED)

    def release(self, keys: Iterable[str] | None = None) -> None:
        # Not the whole folder: a stage may be writing there.
        for key in list(self._downloaded if keys is None else keys):
            if self._downloaded.pop(key, None):
                self._scratch.delete_each([key])

    def free_scratch_bytes(self) -> float:
        free_bytes = shutil.disk_usage(self._scratch.root).free
        if limit := _variable("ANGIOFLOW_SCRATCH_SIZE"):
            # Kubernetes writes 200Gi, and the parser wants 200GiB.
            return min(free_bytes, TypeAdapter(ByteSize).validate_python(f"{limit}B"))
        return free_bytes

    def turn(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()

    def each(self, work: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
        return ahead(work, items, _REQUESTS_AT_ONCE)

    def locate(self, key: str) -> str:
        return f"s3://{self._bucket}/{self._name(key)}".rstrip("/")

    def _name(self, key: str) -> str:
        return self._prefix + inside(key)

    def _below(self, prefix: str) -> str:
        return self._name(f"{prefix.rstrip('/')}/" if prefix else "")

    def _remove(self, names: Iterable[str]) -> None:
        doomed = (DeleteObject(name) for name in names if name)
        for refusal in self._client.remove_objects(self._bucket, doomed):
            if refusal.code != "NoSuchKey":
                raise self._fault("", f"The S3 server refused to delete ({refusal.code}).")

    def _get(
        self, key: str, take: Callable[[bytes], object], *, checked: bool = True
    ) -> str | None:
        """The digest of what came, or None if there is no such object."""
        digest = hashlib.sha256()
        with self._reaching(key):
            try:
                response = self._client.get_object(self._bucket, self._name(key))
            except S3Error as error:
                if error.code != "NoSuchKey":
                    raise
                return None
            try:
                for chunk in response.stream(_CHUNK_BYTES, decode_content=False):
                    digest.update(chunk)
                    take(chunk)
            finally:
                response.close()
                response.release_conn()
        if checked and response.headers.get(_DIGEST, digest.hexdigest()) != digest.hexdigest():
            cause = "The object is not what was stored. Restore it, or delete it and run again."
            raise self._fault(key, cause, DAMAGED)
        return digest.hexdigest()

    def _put(self, key: str, data: io.BytesIO | io.BufferedReader, size: int, sha256: str) -> None:
        with self._reaching(key):
            written = self._client.put_object(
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
        # S3 may answer the last request with status 200 and an error in the body.
        if not written.etag:
            raise self._fault(key, _UNCONFIRMED)

    @contextmanager
    def _reaching(self, key: str) -> Iterator[None]:
        """A server's fault is never bad input, which would set a sound study aside."""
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
