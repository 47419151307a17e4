"""`angioflow prune`."""

from dataclasses import asdict

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    Switch,
    WorkspaceOption,
)
from angioflow.cli.output import print_result
from angioflow.local.prune import DEFAULT_AGE_HOURS, prune


def command(
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    older_than_hours: float = DEFAULT_AGE_HOURS,
    dry_run: Switch = False,
    as_json: JsonOption = False,
) -> None:
    """Remove abandoned attempts and unused intermediates; never a correction or a model's lineage.

    Parameters
    ----------
    older_than_hours
        Spare younger files, which a running command may be using. Give 0 if none is running.
    dry_run
        Only say what would go.
    """
    result = prune(workspace, older_than_hours=older_than_hours, dry_run=dry_run)
    print_result(asdict(result), as_json=as_json)
