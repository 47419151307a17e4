"""Load a model from a folder, for the functions that run one."""

from pathlib import Path
from typing import TYPE_CHECKING

from angioflow.api.arguments import StrPath, checked
from angioflow.records.dataset import Task
from angioflow.records.errors import BadInputError
from angioflow.records.models import Orientation
from angioflow.segmenter.request import results_folder_of
from angioflow.stage.extras import require_extra

if TYPE_CHECKING:
    from angioflow.segmenter.model_folder import ModelFolder

_USES = {"cta": "CTA, with api.segment", "lsa": "black-blood MRI, with api.lsa_segment"}


def load_model(model: StrPath, task: Task, orientation: str | None = None) -> "ModelFolder":
    folder = results_folder_of(checked("model", model, Path))
    orientation = checked("orientation", orientation, Orientation | None)
    if not folder.is_dir():
        raise BadInputError(
            "There is no such folder. Give an nnU-Net v2 results folder, or write a workspace's "
            "model into one with `angioflow models export`.",
            source=folder,
            code="model",
        )
    require_extra("trainer")
    from angioflow.segmenter.model_folder import read_model_folder

    loaded = read_model_folder(folder, orientation)
    if loaded.task != task:
        raise BadInputError(f"This model is for {_USES[loaded.task]}.", source=folder, code="model")
    return loaded
