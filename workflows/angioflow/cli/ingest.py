"""`angioflow ingest`."""

from typing import Annotated

from cyclopts import Parameter

from angioflow.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from angioflow.cli.results import printer
from angioflow.local.ingest import ingest


def command(
    sources: Annotated[list[str], Parameter(negative=())],
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    single: Annotated[bool, Parameter(negative=())] = False,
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
    _, failures = ingest(sources, workspace, single=single, on_result=printer(as_json))
    return failures[0].error.exit_code if failures else 0
