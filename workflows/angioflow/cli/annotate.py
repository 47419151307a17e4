"""`angioflow annotate`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from angioflow.cli.options import DEFAULT_WORKSPACE, JsonOption, SettingsOption, WorkspaceOption
from angioflow.cli.results import printer
from angioflow.local.annotate import annotate
from angioflow.pipelines.settings import load_settings
from angioflow.records.base import Recipe


def command(
    studies: Annotated[list[str], Parameter(negative=())],
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    recipe: Recipe | None = None,
    engine: Literal["fast", "ants"] | None = None,
    template: Path | None = None,
    template_roi: Path | None = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> int:
    """Label the arteries (1) and veins (2) of dynamic CTA studies.

    Parameters
    ----------
    studies
        Folders of NIfTI frames, 4D NIfTI files, DICOM, folders of studies or CSV manifests.
    recipe
        paper selects the published methods: ANTs, 0.468 mm voxels and Algorithm 1.
    engine
        The registration engine; by default the recipe's.
    template
        A head CT to take the head region from, as the paper does. None is needed.
    template_roi
        The head region, drawn on the template.
    """
    _, failures = annotate(
        studies,
        workspace,
        load_settings(settings, {"recipe": recipe, "registration.engine": engine}),
        template=template,
        template_roi=template_roi,
        on_result=printer(as_json),
    )
    return failures[0].error.exit_code if failures else 0
