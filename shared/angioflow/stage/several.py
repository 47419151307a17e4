"""Make one stage of many runs of another, each of which is stored and skipped on its own."""

from typing import Any, Generic

from pydantic import BaseModel, Field, SerializeAsAny

from angioflow.records.base import Model
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt, RecordT, Stage, run_stage
from angioflow.store import layout


class Job(Model):
    subject: str
    request: SerializeAsAny[BaseModel]

    @classmethod
    def of_study(cls, study: str, request: BaseModel) -> "Job":
        return cls(subject=layout.study_subject(study), request=request)


class Jobs(Model):
    jobs: dict[str, Job]
    stage: Any = Field(exclude=True)


class Several(Model, Generic[RecordT]):
    records: dict[str, RecordT]
    """Under the names of their jobs."""


def several(name: str, stage: Stage[Any, RecordT]) -> Stage[Jobs, Several[RecordT]]:
    record_type = Several[stage.record_type]  # type: ignore[name-defined]
    return Stage(name, stage.version, Jobs, record_type, f"{__name__}:run_all", stage.extra)


def run_all(request: Jobs, attempt: Attempt) -> Several[Any]:
    stage, records = request.stage, {}
    for done, (name, job) in enumerate(request.jobs.items()):
        report_progress(stage.name, done, len(request.jobs))
        records[name] = run_stage(attempt.workspace, stage, job.subject, job.request).record
    return Several[stage.record_type](records=records)  # type: ignore[name-defined]
