"""`angioflow monitor`."""

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    WorkspaceOption,
)
from angioflow.stage.extras import require_extra


def command(
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    address: str = "127.0.0.1",
    port: int = 9464,
    refresh_seconds: float = 60,
    retrain_every_hours: float | None = None,
) -> None:
    """Serve a workspace's metrics to Prometheus. It only reads.

    Parameters
    ----------
    address
        Where to listen; 0.0.0.0 is every interface.
    port
        The metrics are at /metrics.
    refresh_seconds
        How often the workspace is read.
    retrain_every_hours
        The longest gap in the schedule of retraining, for the alert on a missed one.
    """
    require_extra("monitor")
    from angioflow.monitor.server import serve

    serve(workspace, address, port, refresh_seconds, retrain_every_hours)
