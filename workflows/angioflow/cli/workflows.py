"""`angioflow workflows`."""


def command() -> None:
    """Print the Argo WorkflowTemplates and the CronWorkflow, before the chart's values apply."""
    from angioflow.argo.workflows import as_yaml

    print(as_yaml(), end="")
