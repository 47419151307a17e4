"""Carry out one step, record its outcome, and set a study aside that fails in it."""

import sys
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress

from angioflow.catalog.standing import note_refusal
from angioflow.engine.plan import AnyCohortStep, Job, MapStep, Run, StudyStep
from angioflow.records.errors import DAMAGED, AngioflowError, BadInputError, PassingFaultError
from angioflow.records.runs import Outcome
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import look_up, run_stage, translate_errors
from angioflow.store import layout

KILLED, CRASHED, NO_SPACE = "killed", "crashed", "no_space"
OF_THE_INSTALLATION = (NO_SPACE, DAMAGED, "missing_extra")
"""The codes of failures that say nothing about the study."""


class CrashError(BadInputError):
    """angioflow itself failed on one study, which is set aside like one with bad input."""

    exit_code = 1


def run_study_step(run: Run, step: StudyStep, study: str) -> None:
    """Raises BadInputError if the study is to be set aside, which a crash counts as."""

    def jobs() -> dict[str, Job]:
        request = step.request(run, study)
        return {} if request is None else {"": Job(study, request)}

    try:
        run_jobs(run, step, study, jobs)
    except AngioflowError as error:
        if isinstance(error, BadInputError):
            withdraw(run, step, study, error.code)
        raise
    except Exception as error:
        crash = as_crash(error)
        set_aside(run, step.name, study, crash.code, crash.cause)
        withdraw(run, step, study, crash.code)
        raise crash from error
    withdraw(run, step, study, None)


def run_cohort_step(run: Run, step: AnyCohortStep) -> None:
    def jobs() -> dict[str, Job]:
        if isinstance(step, MapStep):
            return dict(step.jobs(run))
        if (request := step.request(run)) is None:
            return {}
        step.commit(run, request)
        return {"": Job(None, request)}

    run_jobs(run, step, None, jobs)


def withdraw(run: Run, step: StudyStep, study: str, code: str | None) -> None:
    """Tell the catalogue that the step refused the study or, with no code, that it passed."""
    if step.withdraws and code not in OF_THE_INSTALLATION:
        with translate_errors():
            note_refusal(run.workspace, study, step.name, code)


def set_aside(run: Run, step: str, item: str, code: str, cause: str | None = None) -> str:
    """Record the failure of a study or an upload in this run, and return its code."""
    failure = Outcome(status="failed", seconds=0, code=code, cause=cause)
    run.workspace.write(layout.outcome_key(run.plan.run, step, item), failure)
    return code


def as_crash(error: BaseException) -> CrashError:
    """Print where it happened. A library's message may hold a file's name, so it is left out."""
    traceback.print_tb(error.__traceback__)
    print(type(error).__name__, file=sys.stderr)
    return CrashError(f"angioflow failed ({type(error).__name__}).", code=CRASHED)


def run_jobs(
    run: Run,
    step: StudyStep | AnyCohortStep,
    item: str | None,
    jobs: Callable[[], Mapping[str, Job]],
    hand_over: Callable[[Mapping[str, Job]], bool] | None = None,
) -> None:
    """Record the outcome under `item`: a study, a batch, or None for the cohort.

    `hand_over` is offered the jobs that have no result yet, and tells whether others will do them.
    """
    key, start_s = layout.outcome_key(run.plan.run, step.name, item), time.monotonic()
    keys, worked, space = {}, False, run.workspace
    try:
        with translate_errors():
            todo = jobs()
            if hand_over:
                looked = space.store.each(
                    lambda job: look_up(space, step.stage, job.subject, job.request), todo.values()
                )
                found = dict(zip(todo, looked, strict=True))
                keys = {name: key for name, (key, _) in found.items()}
                todo = {name: todo[name] for name, (_, done) in found.items() if not done}
                if todo and hand_over(todo):
                    todo = {}
        for number, (name, job) in enumerate(todo.items()):
            if name:
                report_progress(step.stage.name, number, len(todo))
                space.store.release()
            done = run_stage(space, step.stage, job.subject, job.request)
            keys[name], worked = done.key, worked or not done.skipped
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
        status="done" if worked else "skipped",
        seconds=time.monotonic() - start_s,
        record_key=keys.pop("", None),
        record_keys=keys,
    )
    with translate_errors():
        run.workspace.write(key, outcome)
