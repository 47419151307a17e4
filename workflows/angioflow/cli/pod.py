"""`angioflow pod`: the entry point of the workflows' containers. It prints ids only."""

import json
import resource
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from angioflow.engine.steps import as_crash
from angioflow.pipelines.cluster import SELF_TEST, training_need
from angioflow.pipelines.settings import load_settings
from angioflow.pod.ending import end
from angioflow.pod.gpu_deadline import STOPPED_LABEL, stop_overdue
from angioflow.pod.plan import LEAST_UPLOADS
from angioflow.pod.plan import plan as plan_run
from angioflow.pod.site import Site, move_to_self_test
from angioflow.pod.steps import carry_out, planned_run, share_jobs
from angioflow.records.errors import AngioflowError, BadInputError
from angioflow.records.models import DeviceName
from angioflow.records.runs import Result
from angioflow.stage.runner import translate_errors
from angioflow.store import layout

command = App(name="pod", help="Run one step of a workflow.")

RunOption = Annotated[str, Parameter(env_var="ANGIOFLOW_RUN")]
PipelineOption = Annotated[str, Parameter(env_var="ANGIOFLOW_PIPELINE")]


@contextmanager
def _site(pipeline: str, *, sees_names: bool = False) -> Iterator[Site]:
    if pipeline == SELF_TEST:
        move_to_self_test()
    site = Site.from_environment()
    try:
        with translate_errors():
            yield site
    except AngioflowError as error:
        error.source = None if sees_names else error.source
        raise
    except Exception as error:
        if not sees_names:
            raise
        sys.exit(as_crash(error).exit_code)


@command.command
def plan(
    *,
    run: RunOption,
    pipeline: PipelineOption,
    output: Path,
    settings: Annotated[str, Parameter(env_var="ANGIOFLOW_SETTINGS")] = "",
    settle_minutes: float = 0,
    upload: Annotated[str, Parameter(env_var="ANGIOFLOW_UPLOAD")] = "",
    least_uploads: Annotated[int, Parameter(env_var="ANGIOFLOW_LEAST_UPLOADS")] = LEAST_UPLOADS,
) -> None:
    """Write the run's plan, and the number of its batches to `output`."""
    with _site(pipeline, sees_names=True) as site, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "settings.yaml")
        file.write_text(settings)
        chosen = load_settings(file, {})
        made = plan_run(
            site,
            run,
            pipeline,
            chosen,
            settle_minutes=settle_minutes,
            only=upload,
            least_uploads=least_uploads,
        )
    output.write_text(str(len(made.batches)))


@command.command
def step(
    name: str,
    /,
    *,
    run: RunOption,
    pipeline: PipelineOption,
    batch: int | None = None,
    device: Annotated[DeviceName, Parameter(env_var="ANGIOFLOW_DEVICE")] = "cpu",
) -> None:
    """Run one stage, on a batch or on the cohort."""
    with _site(pipeline, sees_names=name == "ingest") as site:
        carry_out(site, run, name, batch, device)
    _print_peak_memory()


@command.command
def jobs(
    name: str,
    *,
    run: RunOption,
    pipeline: PipelineOption,
    batch: int | Literal["divide"],
    output: Path,
    device: Annotated[DeviceName, Parameter(env_var="ANGIOFLOW_DEVICE")] = "cpu",
) -> None:
    """Do one batch of a step's jobs, or divide them and write the number of batches to `output`."""
    with _site(pipeline) as site:
        batches = share_jobs(site, run, name, None if batch == "divide" else batch, device)
    output.write_text(str(batches))
    _print_peak_memory()


def _print_peak_memory() -> None:
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


@command.command
def decide(*, run: RunOption, pipeline: PipelineOption, min_changed: int, output: Path) -> None:
    """Write to `output` whether training is needed."""
    if min_changed < 1:
        raise BadInputError(f"min-changed is {min_changed}. Give 1 or more.")
    with _site(pipeline) as site:
        need = training_need(planned_run(site.workspace, run), min_changed)
        site.workspace.write(layout.need_key(run), need)
    print(need.reason)
    output.write_text(json.dumps(need.needed))


@command.command
def finish(
    *,
    run: RunOption,
    pipeline: PipelineOption,
    status: str,
    output: Path,
    out_of_memory: bool = False,
    labels: Annotated[str, Parameter(env_var="ANGIOFLOW_LABELS")] = "{}",
) -> None:
    """Record how the run ended. `status` and `labels` are the workflow's."""
    failure: Result | None = None
    if status != "Succeeded":
        stopped = STOPPED_LABEL in json.loads(labels)
        failure = "no_gpu" if stopped else "out_of_memory" if out_of_memory else "failed"
    with _site(pipeline) as site:
        ending = end(site, run, pipeline, failure, killed=out_of_memory).model_dump_json()
    print(ending)
    output.write_text(ending)


@command.command
def gpu_deadline(*, hours: float, release: str = "angioflow") -> None:
    """Stop the workflows that have waited longer than this for a GPU."""
    for workflow in stop_overdue(timedelta(hours=hours), release):
        print(f"Stopped {workflow}.")


@command.command
def prepare_self_test() -> None:
    """Put a phantom into the inbox of the self-test."""
    from angioflow.pod.self_test import prepare

    prepare()


@command.command
def check_self_test() -> None:
    """Wait for the self-test's run, and compare its labels with the phantom's truth."""
    from angioflow.pod.self_test import check

    check()
