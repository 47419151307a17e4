"""Run a stage once for each distinct request: skip what is done, commit what succeeds."""

import hashlib
import json
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from angioflow.records.base import Artifact, artifacts_in
from angioflow.records.errors import PassingFaultError
from angioflow.stage.extras import missing_library
from angioflow.stage.progress import report_progress
from angioflow.store import layout
from angioflow.store.workspace import Workspace

RequestT = TypeVar("RequestT", bound=BaseModel)
RecordT = TypeVar("RecordT", bound=BaseModel)


@dataclass(frozen=True)
class Needs:
    """What a step needs from a cluster. docs/kubernetes.md gives the measured peaks."""

    image: str
    memory_request: str
    memory_limit: str
    cpu_request: str = "1"
    gpu: bool = False
    key: bool = False
    """Only the steps that make ids are given the id key."""


@dataclass(frozen=True)
class Stage(Generic[RequestT, RecordT]):
    """All that is known about a stage. Fingerprints, `prune` and the Argo YAML follow from it."""

    name: str
    version: int
    """Raise it when the same request would give another result."""
    request_type: type[RequestT]
    record_type: type[RecordT]
    entry: str
    """`module:function` taking (request, Attempt); imported only when there is work to do."""
    extra: str
    """The install extra that holds the entry's libraries."""
    needs: Needs = Needs("tools", "1Gi", "3Gi")
    settings: tuple[str, ...] = ()
    """The settings that a study's result depends on, such as `tracing` or `lsa.model`. On a
    cluster, a change to one of them makes finished uploads run again."""
    inner: tuple["Stage[Any, Any]", ...] = ()
    """The stages that the entry runs itself."""
    bulky: bool = False
    """Its files are large and can be made again, so `prune` keeps only the current ones."""

    def with_inner(self) -> list["Stage[Any, Any]"]:
        """This stage, then its inner stages at any depth."""
        return [self, *(each for stage in self.inner for each in stage.with_inner())]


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
        # When a model was made has no bearing on what it gives.
        return {name: _by_content(item) for name, item in value.items() if name != "created"}
    return [_by_content(item) for item in value] if isinstance(value, list) else value


def _content(value: object) -> Any:
    return _by_content(to_jsonable_python(value))


def digest_of(*parts: object) -> str:
    """Of records and plain values, in which a file counts by its content alone."""
    return hashlib.sha256(json.dumps(_content(parts), sort_keys=True).encode()).hexdigest()[:24]


def fingerprint(stage: Stage[RequestT, Any], request: RequestT) -> str:
    """Covers the inputs' digests (not their keys), the settings and every stage's version."""
    return digest_of(stage.name, *(each.version for each in stage.with_inner()), request)


@contextmanager
def translate_errors(extra: str = "all") -> Iterator[None]:
    """Turn a missing library or a failing machine into a message for the user."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_library(str(error.name), extra) from error
    except OSError as error:
        cause = f"{error.strerror or type(error).__name__}. Fix that and run again."
        raise PassingFaultError(cause, source=error.filename, code="system") from error
    except MemoryError as error:
        raise PassingFaultError("Out of memory.", code="memory") from error


def run_stage(
    workspace: Workspace, stage: Stage[RequestT, RecordT], subject: str, request: RequestT
) -> Done[RecordT]:
    """`subject` is the prefix that the results go under, such as `studies/<id>`."""
    name = fingerprint(stage, request)
    key, latest = (
        layout.record_key(subject, stage.name, name),
        layout.latest_key(subject, stage.name),
    )
    try:
        with translate_errors(stage.extra), workspace.store.turn(name):
            record, faulty = _stored(workspace, stage, key)
            skipped = record is not None and not faulty
            if record is None or faulty:
                attempt = Attempt(workspace, layout.attempt_prefix(subject, stage.name))
                record = _carried_out(stage, request, attempt, key, record, faulty)
            if not skipped or workspace.read_if_sound(latest, stage.record_type) != record:
                workspace.write(latest, record)
    except PassingFaultError as error:
        # A write to a full disk names no file.
        error.source = error.source or workspace.store.locate(f"{subject}/{stage.name}")
        raise
    return Done(record, key, skipped)


def look_up(
    workspace: Workspace, stage: Stage[RequestT, Any], subject: str, request: RequestT
) -> tuple[str, bool]:
    """The key of the request's record, and whether it is done. If so, it counts as skipped."""
    key = layout.record_key(subject, stage.name, fingerprint(stage, request))
    record, faulty = _stored(workspace, stage, key)
    if record is None or faulty:
        return key, False
    latest = layout.latest_key(subject, stage.name)
    if workspace.read_if_sound(latest, stage.record_type) != record:
        workspace.write(latest, record)
    return key, True


def _stored(
    workspace: Workspace, stage: Stage[Any, RecordT], key: str
) -> tuple[RecordT | None, list[Artifact]]:
    """An earlier run's record, and those of its files that are missing or damaged."""
    if (record := workspace.read_if_sound(key, stage.record_type)) is None:
        return None, []
    faulty, newer = workspace.damage.among(artifacts_in(record), key)
    if newer and not faulty:
        # As after a copy of the workspace. Now the record is the newer, and no rerun reads them.
        workspace.write(key, record)
    return record, faulty


def _carried_out(
    stage: Stage[RequestT, RecordT],
    request: RequestT,
    attempt: Attempt,
    key: str,
    earlier: RecordT | None,
    faulty: list[Artifact],
) -> RecordT:
    report_progress(stage.name)
    workspace = attempt.workspace
    try:
        record: RecordT = pkgutil.resolve_name(stage.entry)(request, attempt)
        made = {artifact.key: artifact for artifact in artifacts_in(record)}
        left = workspace.damage.repair(faulty, made.values())
        if unmade := next((artifact for artifact in left if artifact.key in made), None):
            raise workspace.lost(unmade)
    except BaseException:
        with suppress(OSError, PassingFaultError):
            workspace.store.delete(attempt.prefix)
        raise
    if earlier is not None and not left and _content(earlier) == _content(record):
        workspace.write(key, earlier)
        workspace.store.delete(attempt.prefix)
        return earlier
    # If this seems to fail, the files stay: the record may have arrived, and be in use already.
    workspace.write(key, record)
    for artifact in left:
        workspace.damage.clear(artifact.key)
    return record
