"""`angioflow run`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    DeviceOption,
    JsonOption,
    SettingsOption,
    Switch,
    TemplateOption,
    TemplateRoiOption,
    WorkspaceOption,
)
from angioflow.cli.output import print_error, print_note, print_result
from angioflow.cli.results import exit_code
from angioflow.cli.training_flags import DatasetFlags, TrainingFlags
from angioflow.local.executor import Failure
from angioflow.local.run import StudyVerdict, run_cohort
from angioflow.pipelines.settings import load_settings
from angioflow.records.base import Recipe
from angioflow.stage.extras import require_extra


def command(
    cohort: Annotated[list[str] | None, Parameter(negative=())] = None,
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    single: Switch = False,
    recipe: Recipe | None = None,
    template: TemplateOption = None,
    template_roi: TemplateRoiOption = None,
    dataset: DatasetFlags | None = None,
    training: TrainingFlags | None = None,
    device: DeviceOption = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> int:
    """Annotate a cohort, train on it, score the model and promote it.

    Parameters
    ----------
    cohort
        A folder of studies, or a CSV manifest. Without it, the workspace's labels are trained on.
    single
        The cohort is ordinary CTA: scans with the labels of a manifest, or reviewed ones.
    recipe
        paper selects the published methods in every stage.
    """
    require_extra("annotate", "trainer")
    flags: dict[str, object] = {"recipe": recipe, "compute.device": device}
    flags |= (dataset or DatasetFlags()).dotted() | (training or TrainingFlags()).dotted()

    def show(study: StudyVerdict | Failure) -> None:
        if isinstance(study, Failure):
            print_error(study.error)
        else:
            print_note(
                f"{study.source}: study {study.study}, {study.verdict or 'taken in'}", *study.notes
            )

    chosen = load_settings(settings, flags)
    result, failures = run_cohort(
        cohort,
        workspace,
        chosen,
        single=single,
        template=template,
        template_roi=template_roi,
        on_study=show,
    )
    print_result(asdict(result), as_json=as_json)
    return exit_code(failures)
