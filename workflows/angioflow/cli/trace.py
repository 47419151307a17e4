"""`angioflow trace`."""

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    SettingsOption,
    Sources,
    WorkspaceOption,
)
from angioflow.cli.results import exit_code, printer
from angioflow.local.trace import trace
from angioflow.pipelines.settings import load_settings
from angioflow.stage.extras import require_extra


def command(
    images: Sources,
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
    require_extra("tracing")
    chosen = load_settings(settings, {"tracing.min_length_mm": min_length_mm})
    _, failures = trace(images, workspace, chosen, on_result=printer(as_json))
    return exit_code(failures)
