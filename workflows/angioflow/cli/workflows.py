"""`angioflow workflows`."""

from angioflow.stage.extras import require_extra


def command() -> None:
    """Print the Argo WorkflowTemplates and the CronWorkflow, before the chart's values apply."""
    require_extra("argo")
    from angioflow.argo.workflows import as_yaml

    print(as_yaml(), end="")
