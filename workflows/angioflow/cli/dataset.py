"""`angioflow dataset`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    SettingsOption,
    WorkspaceOption,
)
from angioflow.cli.output import print_result
from angioflow.cli.training_flags import DatasetFlags
from angioflow.local.dataset import build_dataset
from angioflow.local.dataset_import import import_dataset
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from angioflow.stage.extras import require_extra


def command(
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    name: str | None = None,
    source: Annotated[Path | None, Parameter(name="--import")] = None,
    patients: Path | None = None,
    flags: DatasetFlags | None = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build an nnU-Net dataset from the workspace's labels, or import one.

    Parameters
    ----------
    name
        By default `annotated`, or the imported folder's name. A dataset remembers its settings.
    source
        An nnU-Net v2 raw dataset, with any label set.
    patients
        For an import: a CSV of case, patient and optionally split.
    """
    require_extra("dataset-builder")
    chosen = load_settings(settings, {"dataset.name": name, **(flags or DatasetFlags()).dotted()})
    if patients and not source:
        raise BadInputError("--patients goes with --import. Annotated studies have a manifest.")
    if source:
        built = import_dataset(source, workspace, chosen, patients=patients)
    else:
        built = build_dataset(workspace, chosen)
    print_result(asdict(built), as_json=as_json)
