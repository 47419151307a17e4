"""Run a pipeline as a plain loop."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from angioflow.engine.plan import Pipeline, Plan, Run
from angioflow.engine.steps import run_cohort_step, run_study_step
from angioflow.imaging.held import holding
from angioflow.ingest.request import StudySource
from angioflow.pipelines.settings import Settings
from angioflow.records.base import Model
from angioflow.records.errors import (
    CONFLICT,
    DAMAGED,
    AngioflowError,
    BadInputError,
    PassingFaultError,
)
from angioflow.records.scans import out_of_memory
from angioflow.registration.request import Template
from angioflow.stage.progress import report_progress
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
    error: AngioflowError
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


def require_studies(
    studies: Sequence[StudySource],
    failures: Sequence[Failure],
    on_failure: Callable[[Failure], None],
) -> None:
    """Raise if every source was refused. The cohort steps would otherwise go on with the old
    studies."""
    if failures and not studies:
        for failure in failures[:-1]:
            on_failure(failure)
        raise failures[-1].error


def execute(
    run: Run,
    pipeline: Pipeline,
    on_study: Callable[[StudySource, Failure | None], None] = lambda *_: None,
) -> list[Failure]:
    """Bad input or a crash sets a study aside. A fault of the machine ends the run, and so does
    any error in a cohort step."""
    failures = []
    try:
        for done, study in enumerate(run.sources):
            report_progress("studies", done, len(run.sources))
            failure = _with_repairs(partial(run_study, run, pipeline, study))
            on_study(run.sources[study], failure)
            failures += [failure] if failure else []
            run.workspace.store.release()
        if run.sources:
            report_progress("studies", len(run.sources), len(run.sources))
        _with_repairs(partial(_run_cohort, run, pipeline))
    finally:
        # It also tells the monitor that the run is over.
        summary = Summary(studies=len(run.sources), failed=[f.study for f in failures if f.study])
        with suppress(OSError, PassingFaultError):
            run.workspace.write(layout.summary_key(run.plan.run), summary)
    return failures


def _with_repairs(work: Callable[[], ResultT]) -> ResultT:
    """Try again after each file that turns out damaged, and each decision that another run beat."""
    seen = set()
    while True:
        try:
            return work()
        except PassingFaultError as error:
            if error.code not in (DAMAGED, CONFLICT) or error.source in seen:
                raise
            seen.add(error.source)


def _run_cohort(run: Run, pipeline: Pipeline) -> None:
    # A cohort step may be the first to read a study's file, which only its own steps can make.
    for study in run.sources.keys() & set(map(layout.study_of, run.workspace.damage.noted)):
        run_study(run, pipeline, study)
    for step in pipeline.cohort_steps:
        run_cohort_step(run, step)
        run.workspace.store.release()


def results_of(
    run: Run,
    pipeline: Pipeline,
    describe: Callable[[Run, StudySource], ResultT],
    refused: Sequence[Failure],
    on_result: Callable[[ResultT | Failure], None],
) -> tuple[list[ResultT], list[Failure]]:
    """Execute the run, and hand on each study's result as it comes. `refused` never became
    studies."""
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
        with holding() if pipeline.study_steps[1:] else nullcontext():
            for step in pipeline.study_steps:
                run_study_step(run, step, study)
    except BadInputError as error:
        if error.source is None:
            known = error.frame is not None
            error.source = source.frame_source(error.frame or 0) if known else source.shown_as
        return Failure(source.shown_as, error, study)
    except PassingFaultError as error:
        if error.code != "memory":
            raise
        return Failure(source.shown_as, out_of_memory(source.scan.voxels, source.shown_as), study)
    return None
