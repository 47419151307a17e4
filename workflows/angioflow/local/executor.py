"""Run a pipeline as a plain loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from angioflow.ingest.request import StudySource
from angioflow.pipelines.run import Pipeline, Plan, Run, run_cohort_step, run_study_step
from angioflow.pipelines.settings import Settings
from angioflow.records.base import Model
from angioflow.records.errors import BadInputError
from angioflow.registration.request import Template
from angioflow.store import layout
from angioflow.store.workspace import Workspace

ResultT = TypeVar("ResultT")


class Summary(Model):
    studies: int
    failed: list[str]


@dataclass(frozen=True)
class Failure:
    """A study that was set aside; the others went on."""

    source: str
    error: BadInputError
    study: str | None = None


def plan_run(
    workspace: Workspace,
    pipeline: Pipeline,
    settings: Settings,
    sources: Sequence[StudySource] = (),
    template: Template | None = None,
) -> Run:
    by_study = {source.study: source for source in sources}
    plan = Plan(
        run=layout.new_id(),
        pipeline=pipeline.name,
        settings=settings,
        batches=[[study] for study in by_study],
        template=template,
    )
    workspace.write(layout.plan_key(plan.run), plan)
    return Run(workspace, plan, by_study)


def execute(
    run: Run,
    pipeline: Pipeline,
    on_study: Callable[[StudySource, Failure | None], None] = lambda *_: None,
) -> list[Failure]:
    """Bad input sets a study aside. Any other error, and any in a cohort step, ends the run."""
    failures = []
    for batch in run.plan.batches:
        for study in batch:
            failure = run_study(run, pipeline, study)
            on_study(run.sources[study], failure)
            failures += [failure] if failure else []
            run.workspace.store.release()
    summary = Summary(studies=len(run.sources), failed=[f.study for f in failures if f.study])
    run.workspace.write(layout.summary_key(run.plan.run), summary)
    for step in pipeline.cohort_steps:
        run_cohort_step(run, step)
    return failures


def results_of(
    run: Run,
    pipeline: Pipeline,
    describe: Callable[[Run, StudySource], ResultT],
    refused: Sequence[Failure],
    on_result: Callable[[ResultT | Failure], None],
) -> tuple[list[ResultT], list[Failure]]:
    """Execute, and hand on each study's result as it comes. `refused` never became studies."""
    results: list[ResultT] = []

    def on_study(source: StudySource, failure: Failure | None) -> None:
        if failure is None:
            results.append(describe(run, source))
        on_result(failure or results[-1])

    for failure in refused:
        on_result(failure)
    return results, [*refused, *execute(run, pipeline, on_study)]


def run_study(run: Run, pipeline: Pipeline, study: str) -> Failure | None:
    """Take one study through the pipeline's study steps."""
    source = run.sources[study]
    try:
        for step in pipeline.study_steps:
            run_study_step(run, step, study)
    except BadInputError as error:
        if error.source is None:
            known = error.frame is not None
            error.source = source.frame_source(error.frame or 0) if known else source.shown_as
        return Failure(source.shown_as, error, study)
    return None
