"""`angioflow trace`."""

from typing import Annotated

from cyclopts import Parameter

from angioflow.cli.options import DEFAULT_WORKSPACE, JsonOption, SettingsOption, WorkspaceOption
from angioflow.cli.results import printer
from angioflow.local.trace import trace
from angioflow.pipelines.settings import load_settings


def command(
    images: Annotated[list[str], Parameter(negative=())],
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    min_length_mm: float | None = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> int:
    """Trace and measure the vessels of bone-free angiograms.

    Parameters
    ----------
    images
        Subtracted or bone-removed angiograms in any unit, with vessels brighter than the rest.
    min_length_mm
        A faint trace shorter than this is noise (default 4).
    """
    chosen = load_settings(settings, {"tracing.min_length_mm": min_length_mm})
    _, failures = trace(images, workspace, chosen, on_result=printer(as_json))
    return failures[0].error.exit_code if failures else 0
