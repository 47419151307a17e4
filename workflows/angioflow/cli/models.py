"""`angioflow models`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    SettingsOption,
    WorkspaceOption,
)
from angioflow.cli.output import print_note, print_result
from angioflow.local import models
from angioflow.pipelines.settings import load_settings
from angioflow.records.dataset import Task
from angioflow.stage.extras import require_extra

Model = Annotated[str, Parameter(help="A name from `angioflow models`.")]
TestSet = Annotated[str | None, Parameter(help="Whose test set to use; by default `annotated`.")]

command = App(name="models")


@command.default
@command.command(name="list")
def list_(*, workspace: WorkspaceOption = DEFAULT_WORKSPACE, as_json: JsonOption = False) -> None:
    """List the models, oldest first, with their latest scores."""
    listed = models.list_models(workspace)
    for model in listed:
        print_result(asdict(model), as_json=as_json)
    if not listed:
        print_note("The workspace has no model yet.")


@command.command
def compare(
    model: Model,
    against: Model,
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    dataset: TestSet = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score two models on one test set, and promote neither."""
    require_extra("trainer")
    chosen = load_settings(settings, {"dataset.name": dataset})
    print_result(asdict(models.compare(model, against, workspace, chosen)), as_json=as_json)


@command.command
def promote(
    model: Model,
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    dataset: TestSet = None,
    margin: float | None = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> int:
    """Make a model the default, if it scores better than the promoted one; else exit with 1.

    Parameters
    ----------
    margin
        How much Dice or clDice it may lose for any one class or phase; 0.02.
    """
    require_extra("trainer")
    chosen = load_settings(settings, {"dataset.name": dataset, "promotion.margin": margin})
    result = models.promote(model, workspace, chosen)
    print_result(asdict(result), as_json=as_json)
    return 0 if result.promoted else 1


@command.command
def rollback(
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    task: Annotated[Task, Parameter(help="lsa is the black-blood model.")] = "cta",
    as_json: JsonOption = False,
) -> None:
    """Undo the last promotion."""
    withdrawn, promoted = models.rollback(workspace, task)
    print_result({"withdrawn": withdrawn, "promoted": promoted}, as_json=as_json)


@command.command(name="import")
def import_(
    folder: Path,
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    name: str | None = None,
    orientation: str | None = None,
    as_json: JsonOption = False,
) -> None:
    """Take in an nnU-Net v2 results folder, without running code from it.

    Parameters
    ----------
    folder
        It holds plans.json, dataset.json and fold_*. `starter` is the model that ships.
    name
        What to call the model.
    orientation
        Where the x, y and z axes of its training files point, such as LPS or RAS.
    """
    require_extra("trainer")
    listed = models.import_model(folder, workspace, name=name, orientation=orientation)
    print_result(asdict(listed), as_json=as_json)


@command.command
def import_paper(
    download: Annotated[Path, Parameter(help="The authors' download, unpacked.")],
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Take in the weights that the authors of the dynamic CTA paper publish (CC BY-NC-SA 4.0)."""
    require_extra("trainer")
    for listed in models.import_published(download, workspace):
        print_result(asdict(listed), as_json=as_json)


@command.command
def export(
    model: Model,
    folder: Annotated[Path, Parameter(help="A new folder.")],
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Write a model as a results folder for stock nnU-Net, with its card."""
    written = models.export_model(model, folder, workspace)
    print_result({"model": model, "folder": written}, as_json=as_json)
