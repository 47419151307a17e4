"""What the segmenter is asked to do."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from angioflow.records.base import Artifact, Model, Recipe
from angioflow.records.lsa import Channels, QuantisedLogits
from angioflow.records.models import STARTER, DeviceName, Name, Orientation, TrainedModel
from angioflow.records.segmentation import SegmentedScan as SegmentedScan
from angioflow.stage.runner import Needs, Stage


class SegmentationSettings(Model):
    model: Name | None = None
    """By default the promoted one."""
    mirror: bool | None = None
    """Average over the mirrorings that the model allows. By default for black blood, and
    in the paper's recipe."""
    overlap: float | None = Field(None, ge=0, le=0.9)
    """The least share of a tile that the next one covers; 0.1, and 0.5 in the paper's recipe."""
    skip_air: bool = True
    """Leave out the tiles of a CT that hold no part of the head."""
    context: bool = True
    """Give the head's context to a model that takes it. Stock nnU-Net never does."""
    precision: Literal["fastest", "float32"] = "fastest"


class PredictionRequest(Model):
    image: Artifact
    model: TrainedModel
    recipe: Recipe
    settings: SegmentationSettings
    device: DeviceName = Field(exclude=True)


class Prediction(Model):
    labels: Artifact
    """On the image's own grid."""


class ScanRequest(PredictionRequest):
    study: str
    widest_gap_mm: float | None = None
    simulated: bool = False


class OddsRequest(Model):
    channels: Channels
    model: TrainedModel
    settings: SegmentationSettings
    device: DeviceName = Field(exclude=True)


class ImportRequest(Model):
    stamp: str
    """Changes when a file of the folder does."""
    name: Name | None
    orientation: Orientation | None
    published: bool = False
    """The folder is one of those that the paper's authors publish."""
    folder: Path = Field(exclude=True)


_STAGE = "angioflow.segmenter.stage"
_ON_GPU = Needs("trainer", "6Gi", "16Gi", gpu=True)
SEGMENTER = Stage(
    "segmenter",
    3,
    ScanRequest,
    SegmentedScan,
    f"{_STAGE}:segment_scan",
    "trainer",
    needs=_ON_GPU,
    settings=("recipe", "segmentation"),
)
PREDICTION = Stage(
    "prediction", 1, PredictionRequest, Prediction, f"{_STAGE}:predict", "trainer", needs=_ON_GPU
)
"""The labels of one test scan, without measurements or a report."""
# A crop is small enough for a CPU, so that `lsa-segment` never waits for a GPU.
LSA_ODDS = Stage(
    "lsa_odds",
    1,
    OddsRequest,
    QuantisedLogits,
    f"{_STAGE}:predict_odds",
    "trainer",
    needs=Needs("trainer", "2Gi", "8Gi"),
    settings=("lsa.model", "segmentation"),
    bulky=True,
)
MODEL_IMPORT = Stage(
    "model_import", 1, ImportRequest, TrainedModel, f"{_STAGE}:import_model", "trainer"
)
STARTER_FOLDER = Path(__file__).with_name("starter")
"""The starter model, as `models export` writes one. `scripts/starter` rebuilds it."""


def results_folder_of(given: Path) -> Path:
    """The word `starter` stands for the model that ships, unless a model's folder has that name."""
    is_word = given == Path(STARTER) and not (given / "plans.json").exists()
    return STARTER_FOLDER if is_word else given
