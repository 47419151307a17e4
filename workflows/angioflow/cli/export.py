"""`angioflow export`."""

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    WorkspaceOption,
)
from angioflow.cli.results import exit_code, printer
from angioflow.stage.extras import require_extra


def command(
    *studies: str,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    to: str = "angioflow-export",
    send: str | None = None,
    as_json: JsonOption = False,
) -> int:
    """Write labels as DICOM SEG, on their source series and under the right patient.

    Parameters
    ----------
    studies
        Ids or sources. By default every study that has labels.
    to
        The folder for the files, which name their patients.
    send
        Also send them to this DICOMweb server, such as https://pacs.example/dicom-web.
    """
    require_extra("dicom", "reporting")
    from angioflow.local.export import export

    _, failures = export(studies, workspace, to, send_to=send, on_result=printer(as_json))
    return exit_code(failures)
