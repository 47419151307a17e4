"""`angioflow train`."""

from dataclasses import asdict

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    DeviceOption,
    JsonOption,
    SettingsOption,
    WorkspaceOption,
)
from angioflow.cli.output import print_result
from angioflow.cli.training_flags import TrainingFlags
from angioflow.local.train import train
from angioflow.pipelines.settings import load_settings
from angioflow.records.base import Recipe
from angioflow.stage.extras import require_extra


def command(
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    dataset: str | None = None,
    recipe: Recipe | None = None,
    training: TrainingFlags | None = None,
    device: DeviceOption = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a model on the workspace's dataset. If it is stopped, the same command resumes it.

    Parameters
    ----------
    dataset
        By default `annotated`.
    recipe
        paper selects the paper's preset.
    """
    require_extra("trainer")
    flags = {"dataset.name": dataset, "recipe": recipe, "compute.device": device}
    chosen = load_settings(settings, {**flags, **(training or TrainingFlags()).dotted()})
    print_result(asdict(train(workspace, chosen)), as_json=as_json)
