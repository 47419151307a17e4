"""`angioflow ingest`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from angioflow.cli.options import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from angioflow.cli.output import print_error, print_result
from angioflow.local.executor import Failure
from angioflow.local.ingest import Ingested, ingest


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

    def show(result: Ingested | Failure) -> None:
        if isinstance(result, Failure):
            print_error(result.error)
        else:
            print_result(asdict(result), as_json=as_json)

    _, failures = ingest(sources, workspace, single=single, on_result=show)
    return failures[0].error.exit_code if failures else 0
