"""A workspace: typed records and checked files on top of a store."""

from os import PathLike
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from angioflow.records.base import Artifact
from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.store.base import Store
from angioflow.store.base import sha256_of as sha256_of
from angioflow.store.locations import open_store

FORMAT_VERSION = 1
MARKER_KEY = "workspace.json"

RecordT = TypeVar("RecordT", bound=BaseModel)


class Marker(BaseModel):
    format: int


class Workspace:
    def __init__(self, store: Store) -> None:
        self.store = store

    @classmethod
    def open(cls, location: str | PathLike[str], *, create: bool = True) -> "Workspace":
        """`location` is a folder, or s3://bucket/prefix."""
        workspace = cls(open_store(location))
        marker = workspace.read(MARKER_KEY, Marker)
        if marker is None and not create:
            raise BadInputError("This is not an angioflow workspace.", source=location)
        if marker is None:
            workspace.write(MARKER_KEY, Marker(format=FORMAT_VERSION))
        elif marker.format > FORMAT_VERSION:
            raise BadInputError(
                f"The workspace has format {marker.format}, and this angioflow reads up to "
                f"{FORMAT_VERSION}. Upgrade angioflow.",
                source=location,
            )
        return workspace

    def read(self, key: str, record_type: type[RecordT]) -> RecordT | None:
        data = self.store.read(key)
        try:
            return None if data is None else record_type.model_validate_json(data)
        except ValidationError as error:
            raise self._damaged(key) from error

    def write(self, key: str, record: BaseModel) -> None:
        self.store.write(key, record.model_dump_json(indent=1).encode())

    def keep(self, key: str) -> Artifact:
        """Store the file that was written at `store.local_path(key)`."""
        path = self.store.local_path(key)
        artifact = Artifact(key=key, sha256=sha256_of(path), size_bytes=path.stat().st_size)
        self.store.upload(key)
        return artifact

    def holds(self, artifact: Artifact) -> bool:
        return self.store.size_bytes(artifact.key) == artifact.size_bytes

    def fetch(self, artifact: Artifact) -> Path:
        """A file with the artifact's content, for reading only."""
        if not self.holds(artifact):
            raise self._damaged(artifact.key)
        path = self.store.download(artifact.key)
        # gzip has a checksum of its own, which reading verifies at no cost.
        if path.suffix != ".gz" and sha256_of(path) != artifact.sha256:
            raise self._damaged(artifact.key)
        return path

    def locate(self, artifact: Artifact) -> str:
        return self.store.locate(artifact.key)

    def _damaged(self, key: str) -> PassingFaultError:
        return PassingFaultError(
            "A stored file is missing or damaged. Restore it, or delete it and run again.",
            source=self.store.locate(key),
            code="damaged_store",
        )
