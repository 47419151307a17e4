"""`angioflow run`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from angioflow.cli.options import DEFAULT_WORKSPACE, JsonOption, SettingsOption, WorkspaceOption
from angioflow.cli.output import print_error, print_result
from angioflow.cli.training_flags import DatasetFlags, TrainingFlags
from angioflow.local.executor import Failure
from angioflow.local.run import StudyVerdict, run_cohort
from angioflow.pipelines.settings import load_settings
from angioflow.records.base import Recipe
from angioflow.records.models import DeviceName


def command(
    cohort: Annotated[list[str], Parameter(negative=())],
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    recipe: Recipe | None = None,
    template: Path | None = None,
    template_roi: Path | None = None,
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
    template
        A head CT, to find the head as the paper does.
    template_roi
        The head region, drawn on the template.
    device
        By default a GPU, if there is one.
    """
    flags: dict[str, object] = {"recipe": recipe, "compute.device": device}
    flags |= (dataset or DatasetFlags()).dotted() | (training or TrainingFlags()).dotted()

    def show(study: StudyVerdict | Failure) -> None:
        if isinstance(study, Failure):
            print_error(study.error)
        else:
            line = f"{study.source}: study {study.study}, {study.verdict}"
            print(line, *study.notes, sep="\n  ", file=sys.stderr, flush=True)

    chosen = load_settings(settings, flags)
    result, failures = run_cohort(
        cohort, workspace, chosen, template=template, template_roi=template_roi, on_study=show
    )
    print_result(asdict(result), as_json=as_json)
    return failures[0].error.exit_code if failures else 0
