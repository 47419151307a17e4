"""A pipeline, a run of it, and the one way that a step is carried out."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from angioflow.ingest.request import StudySource
from angioflow.pipelines.settings import Settings
from angioflow.records.base import Model
from angioflow.records.dataset import Exclusion
from angioflow.records.errors import AngioflowError, BadInputError, PassingFaultError
from angioflow.records.runs import Outcome as Outcome
from angioflow.registration.request import Template
from angioflow.stage.runner import RecordT, Stage, explained, run_stage
from angioflow.store import layout
from angioflow.store.workspace import Workspace


class Plan(Model):
    run: str
    pipeline: str
    settings: Settings
    batches: list[list[str]]
    """Study ids; on a cluster, tickets of uploads, whose studies only ingest can tell."""
    template: Template | None = None


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    plan: Plan
    sources: Mapping[str, StudySource] = field(default_factory=dict)
    """By study id. Paths may name patients, so they are no part of the plan."""

    def record(self, stage: Stage[Any, RecordT], study: str | None = None) -> RecordT:
        """What an earlier step of this run gave, whether it worked or skipped."""
        if (record := self.result(stage, study)) is None:
            raise BadInputError(f"Run {self.plan.run} has no result of {stage.name}.")
        return record

    def result(self, stage: Stage[Any, RecordT], study: str | None = None) -> RecordT | None:
        """None for a step that failed, or had nothing to ask for."""
        outcome = self._outcome(stage, study)
        key = outcome and outcome.record_key
        return self.workspace.read(key, stage.record_type) if key else None

    def failures(self, steps: Sequence["StudyStep"]) -> list[Exclusion]:
        """The studies of this run that one of `steps` set aside."""
        return [
            Exclusion(study=study, reason=f"{step.stage.name} refused it ({outcome.code})")
            for batch in self.plan.batches
            for study in batch
            for step in steps
            if (outcome := self._outcome(step.stage, study)) and outcome.status == "failed"
        ]

    def _outcome(self, stage: Stage[Any, Any], study: str | None) -> Outcome | None:
        return self.workspace.read(layout.outcome_key(self.plan.run, stage.name, study), Outcome)


@dataclass(frozen=True)
class StudyStep:
    """Runs once a batch, on each of its studies."""

    stage: Stage[Any, Any]
    request: Callable[[Run, str], BaseModel | None]
    """None where the study needs no such step."""


@dataclass(frozen=True)
class CohortStep:
    """Runs once, after every batch has passed the steps before it."""

    stage: Stage[Any, Any]
    request: Callable[[Run], BaseModel | None]


@dataclass(frozen=True)
class Pipeline:
    name: str
    study_steps: tuple[StudyStep, ...] = ()
    cohort_steps: tuple[CohortStep, ...] = ()


def run_study_step(run: Run, step: StudyStep, study: str) -> None:
    _carry_out(run, step.stage, study, lambda: step.request(run, study))


def run_cohort_step(run: Run, step: CohortStep) -> None:
    _carry_out(run, step.stage, None, lambda: step.request(run))


def _carry_out(
    run: Run, stage: Stage[Any, Any], study: str | None, request: Callable[[], BaseModel | None]
) -> None:
    key = layout.outcome_key(run.plan.run, stage.name, study)
    subject = layout.study_subject(study) if study else layout.COHORT
    start_s = time.monotonic()
    try:
        asked = request()
        done = None if asked is None else run_stage(run.workspace, stage, subject, asked)
    except AngioflowError as error:
        failure = Outcome(
            status="failed",
            seconds=time.monotonic() - start_s,
            code=error.code,
            cause=error.cause,
            passing=not isinstance(error, BadInputError),
        )
        # A full disk or a lost server must not hide the error that names it.
        with suppress(OSError, PassingFaultError) if failure.passing else nullcontext():
            run.workspace.write(key, failure)
        raise
    outcome = Outcome(
        status="done" if done and not done.skipped else "skipped",
        seconds=time.monotonic() - start_s,
        record_key=done.key if done else None,
    )
    with explained():
        run.workspace.write(key, outcome)
