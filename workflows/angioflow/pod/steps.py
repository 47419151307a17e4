"""Carry out one step of a planned run, on a batch or on the cohort."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from angioflow.engine.plan import MapStep, Plan, Run, StudyStep
from angioflow.engine.steps import run_cohort_step, run_study_step, withdraw
from angioflow.ingest.request import INGEST
from angioflow.local.executor import Summary
from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.pipelines.settings import changed
from angioflow.pod.fan_out import divide, run_batch
from angioflow.pod.faults import NOT_THE_UPLOADS_FAULT, guarded, to_remake
from angioflow.pod.ingest import ingest_batch
from angioflow.pod.site import Site
from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.records.models import DeviceName
from angioflow.records.runs import Heartbeat, Outcome, Receipt
from angioflow.stage.progress import listening
from angioflow.store import layout
from angioflow.store.workspace import Workspace

_HEARTBEAT_S = 30


def planned_run(workspace: Workspace, run: str) -> Run:
    if (plan := workspace.read(layout.plan_key(run), Plan)) is None:
        raise BadInputError(f"The workspace has no plan for run {run}.")
    return Run(workspace, plan)


def batch_summaries(run: Run) -> list[Summary]:
    """The summaries of the batches that are finished."""
    keys = (layout.batch_summary_key(run.plan.run, n) for n in range(len(run.plan.batches)))
    return [summary for key in keys if (summary := run.workspace.read(key, Summary))]


def _on_device(site: Site, name: str, device: DeviceName) -> Run:
    """`device` is the pod's own, so that a pod that was given a GPU never trains without it."""
    if device == "cuda":
        from angioflow.networks.device import prepare_device  # Only the trainer's image has torch.

        # A GPU that is missing must fail the step, and not set each scan aside.
        prepare_device(device)
    run = planned_run(site.workspace, name)
    settings = changed(run.plan.settings, {"compute.device": device})
    return replace(run, plan=run.plan.model_copy(update={"settings": settings}))


def share_jobs(site: Site, name: str, step: str, batch: int | None, device: DeviceName) -> int:
    """Do one batch of a map step or, with None, divide the step. Gives the batches now to do."""
    run = _on_device(site, name, device)
    steps = WORKFLOWS[run.plan.pipeline].pipeline.cohort_steps
    chosen = {each.name: each for each in steps if isinstance(each, MapStep)}[step]
    with _beating(run, step):
        if batch is None:
            return divide(run, chosen)
        run_batch(run, chosen, batch)
    return 0


def carry_out(site: Site, name: str, step: str, batch: int | None, device: DeviceName) -> None:
    run = _on_device(site, name, device)
    spec = WORKFLOWS[run.plan.pipeline]
    steps = spec.pipeline.study_steps
    with _beating(run, step):
        if batch is None or spec.inbox is None:
            run_cohort_step(run, {s.name: s for s in spec.pipeline.cohort_steps}[step])
        elif step == INGEST.name:
            ingest_batch(site, run, spec.inbox, batch)
        else:
            index = [each.name for each in steps].index(step)
            _study_step(run, steps[index], steps[index - 1], batch)
            if index == len(steps) - 1:
                _close(run, steps, batch)


def _receipts(run: Run, batch: int) -> dict[str, Receipt]:
    read = {
        ticket: run.workspace.read(layout.ingested_key(run.plan.run, ticket), Receipt)
        for ticket in run.plan.batches[batch]
    }
    return {ticket: receipt for ticket, receipt in read.items() if receipt}


def _outcome(run: Run, step: StudyStep, study: str) -> Outcome | None:
    """A step's outcome for a study. It is None after a passing fault, since the step is still to
    do."""
    outcome = run.outcome(step.name, study)
    return None if outcome is None or outcome.passing else outcome


def _study_step(run: Run, step: StudyStep, previous: StudyStep, batch: int) -> None:
    for study in (study for receipt in _receipts(run, batch).values() for study in receipt.studies):
        before = _outcome(run, previous, study)
        if before and before.status != "failed" and _outcome(run, step, study) is None:
            code = guarded(run, step.name, study, partial(run_study_step, run, step, study))
            withdraw(run, step, study, code)
            run.workspace.store.release()
            print(f"{study}: set aside ({code})" if code else f"{study}: done")


def _close(run: Run, steps: tuple[StudyStep, ...], batch: int) -> None:
    """Write the final receipts, so that a run that fails later has still finished this batch."""
    studies, failed = 0, []
    for ticket, receipt in _receipts(run, batch).items():
        codes, results = list(receipt.failures), {}
        failed += receipt.refused + [ticket.partition("/")[0]] * (len(codes) - len(receipt.refused))
        studies += len(receipt.studies) + len(codes)
        for study in receipt.studies:
            for step in steps:
                if (outcome := _outcome(run, step, study)) and outcome.status == "failed":
                    codes.append(outcome.code or "other")
                    failed.append(study)
                elif outcome and outcome.record_key and step is steps[-1]:
                    results[study] = outcome.record_key
        if set(codes).isdisjoint(NOT_THE_UPLOADS_FAULT):
            final = receipt.model_copy(update={"failures": codes, "results": results})
            run.workspace.write(layout.receipt_key(ticket), final)
            for key in to_remake(run.workspace, steps):
                if layout.study_of(key) in receipt.studies:
                    run.workspace.damage.clear(key)
    summary = Summary(studies=studies, failed=failed)
    run.workspace.write(layout.batch_summary_key(run.plan.run, batch), summary)


@contextmanager
def _beating(run: Run, step: str) -> Iterator[None]:
    """A beat follows real progress, not a timer, so that a step that hangs falls silent."""
    last_s = -math.inf

    def beat(activity: str, done: float = 0, total: float | None = None) -> None:
        nonlocal last_s
        if time.monotonic() - last_s < _HEARTBEAT_S:
            return
        last_s, share = time.monotonic(), done / total if total else None
        print(activity if share is None else f"{activity} ({share:.0%})")
        # Days of training must not end for want of a heartbeat.
        with suppress(PassingFaultError):
            heartbeat = Heartbeat(step=step, time=datetime.now(UTC), share_done=share)
            run.workspace.write(layout.heartbeat_key(run.plan.run), heartbeat)

    beat(step)
    with listening(beat):
        yield
