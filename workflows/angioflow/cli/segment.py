"""`angioflow segment`."""

from pathlib import Path
from typing import Literal

from angioflow.cli.options import (
    DEFAULT_WORKSPACE,
    DeviceOption,
    JsonOption,
    SettingsOption,
    Sources,
    WorkspaceOption,
)
from angioflow.cli.output import print_note
from angioflow.cli.output_options import MeshesOption, NamesOption, TableOption
from angioflow.cli.results import exit_code, printer
from angioflow.local.executor import Failure
from angioflow.local.segment import Segmented, segment
from angioflow.pipelines.settings import load_settings
from angioflow.records.base import Recipe
from angioflow.stage.extras import require_extra


def command(
    images: Sources,
    /,
    *,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    model: str | None = None,
    names: NamesOption = None,
    to: Path | None = None,
    table: TableOption = None,
    meshes: MeshesOption = False,
    recipe: Recipe | None = None,
    mirror: bool | None = None,
    overlap: float | None = None,
    precision: Literal["fastest", "float32"] | None = None,
    device: DeviceOption = None,
    settings: SettingsOption = None,
    as_json: JsonOption = False,
) -> int:
    """Label ordinary CTA scans with a trained model.

    Parameters
    ----------
    images
        NIfTI or DICOM scans, or folders of them.
    model
        A model of the workspace (by default the promoted one), an nnU-Net v2 results folder, or
        `starter`, which ships with angioflow.
    to
        A new folder. Each scan gets a copy of its labels there, named after it for `evaluate`, and
        a folder of its results.
    recipe
        paper runs as the authors do: the head alone, at 0.468 mm, mirrored, overlap 0.5.
    mirror
        Average over mirrored copies, if the model allows it; up to 8 times slower.
    overlap
        The share of a tile that the next one covers.
    precision
        fastest is 16-bit where the machine has it.
    """
    require_extra("trainer")
    flags = {"mirror": mirror, "overlap": overlap, "precision": precision}
    dotted = {f"segmentation.{name}": value for name, value in flags.items()}
    chosen = load_settings(
        settings, {**dotted, "anatomy.names": names, "recipe": recipe, "compute.device": device}
    )

    def show(result: Segmented | Failure) -> None:
        for warning in [] if isinstance(result, Failure) else result.warnings:
            print_note(f"warning: {result.source}: {warning}")
        printer(as_json)(result)

    _, failures = segment(
        images, workspace, chosen, model=model, to=to, table=table, meshes=meshes, on_result=show
    )
    return exit_code(failures)
