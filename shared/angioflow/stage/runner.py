"""Run a stage once for each distinct request: skip what is done, commit what succeeds."""

import hashlib
import json
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from angioflow.records.base import Artifact, artifacts_in
from angioflow.records.errors import PassingFaultError
from angioflow.stage.extras import missing_library
from angioflow.stage.progress import report_progress
from angioflow.store import layout
from angioflow.store.workspace import Workspace

RequestT = TypeVar("RequestT", bound=BaseModel)
RecordT = TypeVar("RecordT", bound=BaseModel)


@dataclass(frozen=True)
class Stage(Generic[RequestT, RecordT]):
    name: str
    version: int
    """Raise it when the same request would give another result."""
    request_type: type[RequestT]
    record_type: type[RecordT]
    entry: str
    """`module:function` taking (request, Attempt); imported only when there is work to do."""
    extra: str
    """The install extra that holds the entry's libraries."""


@dataclass(frozen=True)
class Attempt:
    """One try at a stage. Its files count for nothing until a record names them."""

    workspace: Workspace
    prefix: str

    def path(self, name: str) -> Path:
        """Where to write the output `name`."""
        return self.workspace.store.local_path(f"{self.prefix}/{name}")

    def keep(self, name: str) -> Artifact:
        """Store the output written at `path(name)`."""
        return self.workspace.keep(f"{self.prefix}/{name}")

    def fetch(self, artifact: Artifact) -> Path:
        return self.workspace.fetch(artifact)


@dataclass(frozen=True)
class Done(Generic[RecordT]):
    record: RecordT
    key: str
    skipped: bool


def _by_content(value: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == Artifact.model_fields.keys():
            return value["sha256"]
        return {name: _by_content(item) for name, item in value.items()}
    return [_by_content(item) for item in value] if isinstance(value, list) else value


def fingerprint(stage: Stage[RequestT, Any], request: RequestT) -> str:
    """Covers the inputs' digests (not their keys), the settings and the stage's version."""
    content = [stage.name, stage.version, _by_content(request.model_dump(mode="json"))]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:24]


@contextmanager
def explained(extra: str = "all") -> Iterator[None]:
    """Turn a missing library or a failing machine into a message for the user."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_library(str(error.name), extra) from error
    except OSError as error:
        cause = f"{error.strerror or type(error).__name__}. Mend that and run again."
        raise PassingFaultError(cause, source=error.filename, code="system") from error
    except MemoryError as error:
        raise PassingFaultError("Out of memory.", code="memory") from error


def run_stage(
    workspace: Workspace, stage: Stage[RequestT, RecordT], subject: str, request: RequestT
) -> Done[RecordT]:
    """`subject` is the prefix that the results go under, such as `studies/<id>`."""
    key = layout.record_key(subject, stage.name, fingerprint(stage, request))
    try:
        with explained(stage.extra):
            record = workspace.read(key, stage.record_type)
            if record is not None and all(map(workspace.holds, artifacts_in(record))):
                done = Done(record, key, skipped=True)
            else:
                done = Done(_attempt(workspace, stage, subject, request, key), key, skipped=False)
            workspace.write(layout.latest_key(subject, stage.name), done.record)
    except PassingFaultError as error:
        # A write to a full disk names no file.
        error.source = error.source or workspace.store.locate(f"{subject}/{stage.name}")
        raise
    return done


def _attempt(
    workspace: Workspace, stage: Stage[RequestT, RecordT], subject: str, request: RequestT, key: str
) -> RecordT:
    report_progress(stage.name)
    attempt = Attempt(workspace, layout.attempt_prefix(subject, stage.name))
    try:
        record: RecordT = pkgutil.resolve_name(stage.entry)(request, attempt)
        workspace.write(key, record)
    except BaseException:
        workspace.store.delete(attempt.prefix)
        raise
    return record
