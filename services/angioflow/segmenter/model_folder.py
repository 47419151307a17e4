"""A model outside any workspace: an nnU-Net v2 results folder, perhaps from `models export`."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from angioflow.networks.device import prepare_device
from angioflow.records.base import Recipe
from angioflow.records.dataset import Task
from angioflow.records.errors import BadInputError
from angioflow.records.labels import LabelSet
from angioflow.records.lsa import ANATOMY, REGIONAL_MASK
from angioflow.records.models import DeviceName, TrainedModel
from angioflow.segmenter.predictor import Predictor
from angioflow.segmenter.request import SegmentationSettings
from angioflow.segmenter.results_folder import ResultsFolder, checkpoint_files, read_results_folder
from angioflow.store import models
from angioflow.store.workspace import sha256_of

ATLAS_FILES = (ANATOMY, REGIONAL_MASK)


@dataclass(frozen=True)
class ModelFolder:
    results: ResultsFolder
    exported: TrainedModel | None
    """The record that `models export` wrote beside the weights."""
    task: Task
    orientation: str

    @property
    def label_set(self) -> LabelSet:
        return self.exported.label_set if self.exported else self.results.label_set

    def predictor(
        self, recipe: Recipe, settings: SegmentationSettings, device: DeviceName
    ) -> Predictor:
        return Predictor(
            self.results.plan,
            self.results.weights.values(),
            orientation=self.orientation,
            mirror_axes=self.results.mirror_axes,
            device=prepare_device(device),
            recipe=recipe,
            settings=settings,
        )


def read_model_folder(
    folder: Path, orientation: str | None = None, *, published: bool = False
) -> ModelFolder:
    """`orientation` is how the training images were stored, where the folder does not say.
    `published` is for a folder of the paper's authors, which is then run as their script does."""
    exported = _exported_record(folder)
    task = exported.task if exported else "cta"
    results = read_results_folder(folder, one_channel=task == "cta", published=published)
    orientation = orientation or (exported.orientation if exported else results.orientation())
    if orientation is None:
        raise BadInputError(
            "The model tells left from right, but does not record how its training images were "
            "stored, so its sides could come out swapped. Import it with `angioflow models "
            "import --orientation LPS`, or RAS and so on: where those files' x, y and z point.",
            source=folder,
            code="model",
        )
    return ModelFolder(results, exported, task, orientation)


def _exported_record(folder: Path) -> TrainedModel | None:
    """What `models export` wrote beside the weights, if they are still the same ones."""
    path = folder / models.EXPORTED_RECORD
    if not path.is_file():
        return None
    try:
        record = TrainedModel.model_validate_json(path.read_bytes())
        atlas = [folder / name for name in ATLAS_FILES if record.task == "lsa"]
        names = [*record.weights, *(file.name for file in atlas)]
        expected = {folder / name: record.files[name].sha256 for name in names}
    except (ValidationError, KeyError) as error:
        cause = "It is damaged, or from a later angioflow. Export the model again, or upgrade."
        raise BadInputError(cause, source=path, code="model") from error
    found = [*checkpoint_files(folder), *filter(Path.is_file, atlas)]
    if {file: sha256_of(file) for file in found} != expected:
        cause = "The weights beside it are not those that were exported. Export the model again."
        raise BadInputError(cause, source=path, code="model")
    return record
