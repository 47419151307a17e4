"""`angioflow run`."""

import sys
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from angioflow.cli.options import DEFAULT_WORKSPACE, JsonOption, SettingsOption, WorkspaceOption
from angioflow.cli.output import print_error, print_result
from angioflow.cli.training_flags import DatasetFlags, TrainingFlags
from angioflow.ingest.request import StudySource
from angioflow.local.run import run_cohort
from angioflow.pipelines.settings import load_settings
from angioflow.records.base import Recipe
from angioflow.records.models import DeviceName
from angioflow.records.study import Annotation


def command(
    cohort: Annotated[list[str], Parameter(negative=())],
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    recipe: Recipe | None = None,
    dataset: DatasetFlags | None = None,
    training: TrainingFlags | None = None,
    device: DeviceName | None = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> int:
    """Annotate a cohort, train on it, score the model and promote it.

    Parameters
    ----------
    cohort
        A folder of studies, or a CSV manifest.
    recipe
        paper selects the published methods in every stage.
    device
        By default a GPU, if there is one.
    """
    flags: dict[str, object] = {"recipe": recipe, "compute.device": device}
    flags |= (dataset or DatasetFlags()).dotted() | (training or TrainingFlags()).dotted()

    def show(source: StudySource, annotation: Annotation) -> None:
        line = f"{source.shown_as}: study {source.study}, {annotation.verdict}"
        print(line, *source.notes, sep="\n  ", file=sys.stderr, flush=True)

    result, failures = run_cohort(
        cohort,
        workspace,
        load_settings(settings, flags),
        on_study=show,
        on_failure=lambda failure: print_error(failure.error),
    )
    print_result(asdict(result), as_json=as_json)
    return failures[0].error.exit_code if failures else 0
