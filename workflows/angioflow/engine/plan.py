"""A pipeline as data, and one run of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import BaseModel

from angioflow.ingest.request import StudySource
from angioflow.pipelines.settings import Settings
from angioflow.records.base import Model
from angioflow.records.errors import BadInputError
from angioflow.records.runs import Outcome
from angioflow.registration.request import Template
from angioflow.stage.runner import RecordT, Stage
from angioflow.store import layout
from angioflow.store.workspace import Workspace


class Plan(Model):
    run: str
    pipeline: str
    settings: Settings
    batches: list[list[str]]
    """Study ids. On a cluster they are tickets of uploads, whose studies only ingest can tell."""
    template: Template | None = None


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    plan: Plan
    sources: Mapping[str, StudySource] = field(default_factory=dict)
    """By study id. Paths may name patients, so they are no part of the plan."""

    def outcome(self, step: str, study: str | None = None) -> Outcome | None:
        return self.workspace.read(layout.outcome_key(self.plan.run, step, study), Outcome)

    def record(self, stage: Stage[Any, RecordT], study: str | None = None) -> RecordT:
        """What an earlier step of this run gave, whether it worked or skipped."""
        if (record := self.result(stage, study)) is None:
            raise BadInputError(f"Run {self.plan.run} has no result of {stage.name}.")
        return record

    def result(self, stage: Stage[Any, RecordT], study: str | None = None) -> RecordT | None:
        """Like `record`, but None for a step that failed or had nothing to do."""
        outcome = self.outcome(stage.name, study)
        key = outcome and outcome.record_key
        return self.workspace.read(key, stage.record_type) if key else None

    def records(self, step: str, stage: Stage[Any, RecordT]) -> dict[str, RecordT]:
        """The records of an earlier map step, under the names of its jobs and in their order."""
        if (outcome := self.outcome(step)) is None:
            raise BadInputError(f"Run {self.plan.run} has no result of {step}.")
        keys, space = outcome.record_keys, self.workspace
        found = space.store.each(lambda key: space.read(key, stage.record_type), keys.values())
        # A study that was forgotten during the run has no record any more.
        return {name: record for name, record in zip(keys, found, strict=True) if record}


@dataclass(frozen=True)
class StudyStep:
    """Runs a stage on each study of a batch."""

    stage: Stage[Any, Any]
    request: Callable[[Run, str], BaseModel | None]
    """Gives None where the study needs no such step. It writes nothing."""
    withdraws: bool = True
    """A study that this step sets aside stays out of datasets until the step succeeds. False
    where a failure says nothing about the labels that count, as when a model labels the study."""

    @property
    def name(self) -> str:
        return self.stage.name


@dataclass(frozen=True)
class CohortStep:
    """Runs a stage once, after every batch has passed the study steps."""

    stage: Stage[Any, Any]
    request: Callable[[Run], BaseModel | None]
    commit: Callable[[Run, Any], None] = lambda *_: None
    """Stores what the request decided, such as new patients' sides, before the stage runs."""

    @property
    def name(self) -> str:
        return self.stage.name


class Job(NamedTuple):
    study: str | None
    """The study that the result is stored under, or None for the cohort."""
    request: BaseModel

    @property
    def subject(self) -> str:
        return layout.study_subject(self.study) if self.study else layout.COHORT


@dataclass(frozen=True)
class MapStep:
    """A cohort step that runs a stage many times. Each job is stored and skipped on its own."""

    name: str
    stage: Stage[Any, Any]
    jobs: Callable[[Run], Mapping[str, Job]]
    least_batch: int = 16
    """The fewest jobs that a cluster gives to a pod. With 1, each pod builds its own request."""


AnyCohortStep = CohortStep | MapStep


@dataclass(frozen=True)
class Pipeline:
    name: str
    study_steps: tuple[StudyStep, ...] = ()
    cohort_steps: tuple[AnyCohortStep, ...] = ()

    def stages(self) -> list[Stage[Any, Any]]:
        """Those of its steps, and the stages inside them."""
        steps = self.study_steps + self.cohort_steps
        return [stage for step in steps for stage in step.stage.with_inner()]
