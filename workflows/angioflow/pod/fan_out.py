"""Spread the jobs of a map step over pods.

The step's first pod finds the jobs that have no result yet, and stores them in batches.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from angioflow.engine.plan import Job, MapStep, Run
from angioflow.engine.steps import run_jobs
from angioflow.records.base import Model
from angioflow.records.errors import BadInputError
from angioflow.stage.runner import fingerprint
from angioflow.store import layout

ItemT = TypeVar("ItemT")

# Each pod adds to the workflow object, which Argo caps at 1 MB once compressed. So batches grow
# before their number does, and again once there are MAX_BATCHES.
USUAL_BATCHES, MAX_BATCHES = 50, 400
LARGE_BATCH = 250


class StoredJob(Model):
    study: str | None
    request: dict[str, Any] | str
    """Only its fingerprint, where the pod builds it again."""


class Batch(Model):
    jobs: dict[str, StoredJob]


def in_batches(items: Sequence[ItemT], least: int) -> list[list[ItemT]]:
    """A pod takes seconds to start, so it is given at least `least` items."""
    usual = min(math.ceil(len(items) / USUAL_BATCHES), LARGE_BATCH)
    size = max(least, usual, math.ceil(len(items) / MAX_BATCHES))
    return [list(items[start : start + size]) for start in range(0, len(items), size)]


def divide(run: Run, step: MapStep) -> int:
    """The number of batches. This pod does a single batch itself, unless that takes a GPU."""
    batches: list[list[str]] = []

    def hand_over(jobs: Mapping[str, Job]) -> bool:
        parts = in_batches(list(jobs), step.least_batch)
        if len(parts) == 1 and not step.stage.needs.gpu:
            return False
        batches.extend(parts)
        for number, names in enumerate(parts):
            batch = Batch(jobs={name: _stored(step, jobs[name]) for name in names})
            run.workspace.write(layout.jobs_key(run.plan.run, step.name, number), batch)
        return True

    run_jobs(run, step, None, lambda: step.jobs(run), hand_over)
    return len(batches)


def run_batch(run: Run, step: MapStep, number: int) -> None:
    def jobs() -> dict[str, Job]:
        batch = run.workspace.read(layout.jobs_key(run.plan.run, step.name, number), Batch)
        if batch is None:
            raise BadInputError(f"Run {run.plan.run} has no batch {number} of {step.name}.")
        if step.least_batch == 1:
            own = {name: job for name, job in step.jobs(run).items() if name in batch.jobs}
            if {name: _stored(step, job) for name, job in own.items()} != batch.jobs:
                raise BadInputError(
                    "While this pod waited, a patient was forgotten or moved, or another model "
                    "was promoted. Run again.",
                    code="changed",
                )
            return own
        kind = step.stage.request_type
        # The device is this pod's own.
        device = (
            {"device": run.plan.settings.compute.device} if "device" in kind.model_fields else {}
        )
        return {
            name: Job(job.study, kind.model_validate(job.request | device))
            for name, job in batch.jobs.items()
            if isinstance(job.request, dict)
        }

    run_jobs(run, step, f"batch-{number}", jobs)


def _stored(step: MapStep, job: Job) -> StoredJob:
    if step.least_batch == 1:
        return StoredJob(study=job.study, request=fingerprint(step.stage, job.request))
    return StoredJob(study=job.study, request=job.request.model_dump(mode="json"))
