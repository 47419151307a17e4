"""`angioflow ingest`."""

from angioflow.cli.options import DEFAULT_WORKSPACE, JsonOption, Sources, Switch, WorkspaceOption
from angioflow.cli.results import exit_code, printer
from angioflow.local.ingest import ingest
from angioflow.stage.extras import require_extra


def command(
    sources: Sources,
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    single: Switch = False,
    as_json: JsonOption = False,
) -> int:
    """Turn DICOM or NIfTI into ordered frames.

    Parameters
    ----------
    sources
        Studies, folders of studies, zip archives, CSV manifests or DICOMweb queries.
    single
        Take each single-phase scan as a study of one frame.
    """
    require_extra("dicom")
    _, failures = ingest(sources, workspace, single=single, on_result=printer(as_json))
    return exit_code(failures)
