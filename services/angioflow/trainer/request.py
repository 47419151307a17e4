"""What the trainer is asked to do."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from angioflow.records.base import Artifact, Model
from angioflow.records.dataset import Dataset, TrainingCase
from angioflow.records.labels import LabelSet
from angioflow.records.lsa import Network
from angioflow.records.models import (
    ComputeSettings,
    Fold,
    Name,
    Orientation,
    ScanTraits,
    TrainedModel,
)
from angioflow.stage.runner import Needs, Stage, fingerprint

PresetName = Literal["compact", "paper"]
Preset = PresetName | Network
PreprocessingName = Literal[PresetName, "lsa"]
"""The networks for black blood share one preprocessing."""
FULL_STEPS = {
    "compact": 50_000,
    "paper": 250_000,
    "connected": 12_000,
    "highres": 40_000,
    "unet": 40_000,
    "small_unet": 4_000,
}
"""How many steps each preset trains for by default."""
PROMOTED = "promoted"
"""As the model to fine-tune: the promoted one, if it is fit to start from."""
CPU_MINUTES = 20
"""On a CPU, a black-blood network that is given no length stops at its own, or after this long."""


PLANNING_STUDIES = 50
"""Plans are made from at most this many studies, so that their cost does not grow with a cohort."""


def _split_at_commas(value: object) -> object:
    return value.split(",") if isinstance(value, str) and "," in value else value


Folds = Annotated[
    Fold | Annotated[list[NonNegativeInt], Field(min_length=1)], BeforeValidator(_split_at_commas)
]


class TrainingSettings(Model):
    preset: PresetName | None = None
    """By default `paper` on a large GPU or in the paper's recipe, and else `compact`. A model
    that is fine-tuned keeps its own."""
    fold: Folds = "all"
    """Several, such as 0,1,2, are each trained in full and make one model."""
    minutes: PositiveFloat | None = None
    """The schedule is fitted to this much training time."""
    steps: PositiveInt | None = None
    """With `minutes` too, training stops at whichever ends first. With neither, it takes
    FULL_STEPS."""
    seed: int = Field(0, ge=0, lt=2**31)
    fine_tune: Name | None = None
    """The model to start from, or PROMOTED."""
    context: bool | None = None
    """Train with the head's context, on mixed phases. By default for `compact` on CT; a model
    that is fine-tuned keeps its own choice."""
    cache_gb: PositiveFloat = 100
    """The most training data that is at hand at once. A change does not make another model."""

    @property
    def folds(self) -> list[Fold]:
        return [*sorted(set(self.fold))] if isinstance(self.fold, list) else [self.fold]


class SurveyRequest(Model):
    image: Artifact
    labels: Artifact | None
    """Given where the brightness matters."""
    ignore: int


class Survey(Model):
    """What plans depend on, for one study."""

    spacing_zyx_mm: list[float]
    extent_zyx_mm: list[float]
    brightness: float
    """The 95th percentile of the labelled voxels, or 0."""


class KeptPlans(Model):
    plans: str
    """The text of plans.json."""
    surveys: list[Survey]
    """The studies that they were made for."""


class PlanningRequest(Model):
    dataset: str
    sample: list[list[TrainingCase]]
    """The cases of up to PLANNING_STUDIES studies."""
    description: Artifact
    """The dataset's dataset.json."""
    preset: PreprocessingName
    base: TrainedModel | None
    """The model to fine-tune, whose plans are taken over."""
    context: bool | None = None


class Planned(Model):
    plans: Artifact
    description: Artifact
    orientation: Orientation


class PreprocessingRequest(Model):
    cases: list[TrainingCase]
    """One study's."""
    planned: Planned
    preset: PreprocessingName


class PreparedStudy(Model):
    """Scans that share one target. All lie on one grid, and are NumPy files to be mapped."""

    patient: str
    phases: dict[str, Artifact]
    """By case: (channel, z, y, x), normalised, in 16 bits."""
    target: Artifact
    centres: Artifact
    contexts: Artifact | None = None
    """(phase, channel, z, y, x), for plans that take the head's context."""
    traits: list[ScanTraits] = Field(default_factory=list)
    """Of the phases that show a whole head in CT."""


class PreparedStudies(Model):
    studies: list[PreparedStudy]
    """One for CTA, and one for each hemisphere of a black-blood scan."""


class Preprocessed(Planned):
    studies: list[PreparedStudy]


class TrainingRequest(Model):
    """A change to an excluded field does not make another model."""

    data: Preprocessed
    label_set: LabelSet
    fold: Fold
    one_of_several: bool = False
    """The network is one fold of an ensemble, and no model of the workspace by itself."""
    validation: list[str]
    """The cases that are not trained on; none for the fold `all`."""
    preset: Preset
    settings: TrainingSettings
    """With the defaults for its preset, folds and cache, which other fields give."""
    base: TrainedModel | None
    model_files: dict[str, Artifact] = Field(default_factory=dict)
    """Copied into the model, which needs them to make its input."""
    dataset: Dataset = Field(exclude=True)
    compute: ComputeSettings = Field(exclude=True)
    cache_gb: float = Field(exclude=True)


class EnsembleRequest(Model):
    folds: list[TrainedModel]


_PLANNING = "angioflow.trainer.planning_stage"
SURVEY = Stage("survey", 1, SurveyRequest, Survey, f"{_PLANNING}:survey", "trainer")
PLANNING = Stage(
    "planning",
    1,
    PlanningRequest,
    Planned,
    f"{_PLANNING}:plan_network",
    "trainer",
    needs=Needs("trainer", "2Gi", "8Gi"),
    inner=(SURVEY,),
)
"""Raising its version also discards the plans that workspaces have kept."""
PREPROCESSING = Stage(
    "preprocessing",
    5,
    PreprocessingRequest,
    PreparedStudies,
    "angioflow.trainer.preprocessing_stage:preprocess",
    "trainer",
    needs=Needs("trainer", "4Gi", "16Gi"),
    bulky=True,
)
TRAINER = Stage(
    "trainer",
    1,
    TrainingRequest,
    TrainedModel,
    "angioflow.trainer.stage:train",
    "trainer",
    needs=Needs("trainer", "16Gi", "32Gi", "4", gpu=True),
)
ENSEMBLE = Stage(
    "ensemble",
    1,
    EnsembleRequest,
    TrainedModel,
    "angioflow.trainer.ensemble_stage:join_folds",
    "trainer",
    needs=Needs("trainer", "1Gi", "3Gi"),
)


def is_undertrained(model: TrainedModel) -> bool:
    """Whether it was trained for fewer steps than its preset asks."""
    training = model.training
    return training is not None and training.steps < FULL_STEPS[training.preset]


def model_name(request: TrainingRequest) -> str:
    """The name of the model that this request gives. It is known without torch or a GPU."""
    return f"{request.preset}-{fingerprint(TRAINER, request)[:10]}"
