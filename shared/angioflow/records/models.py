"""A trained model: an immutable version that leads back to its data."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, Protocol

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, StringConstraints

from angioflow.records.base import Artifact, Model
from angioflow.records.dataset import Exclusion, LabelOrigin, Task
from angioflow.records.labels import LabelSet
from angioflow.records.scores import MeanScore, TruthKind
from angioflow.records.study import Finding

DICE_FLOOR = 0.4
"""Below this Dice a model is not promoted. A vesselness filter reaches about half of it, and each
default network, trained in full on simulated scans, well over it."""
STARTER = "starter"
STARTER_CAUTION = (
    "The starter model has never seen a patient's CTA: it learned from simulated scans of one "
    "real skull. Check and correct its labels, and then fine-tune it on them."
)
_FEWEST_STEPS = 100
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"


def _three_axes(code: str) -> str:
    if sorted("LPSRAI".find(letter) % 3 for letter in code if letter in "LPSRAI") != [0, 1, 2]:
        raise ValueError("give one of L or R, one of P or A and one of S or I, as in LPS")
    return code


def _plain(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("begin with a letter or digit, and use up to 64 of _.-, 0-9, A-Z and a-z")
    return name


Name = Annotated[str, AfterValidator(_plain)]
"""The name of a model or a dataset. It becomes part of a key in the store."""
Orientation = Annotated[
    str, StringConstraints(to_upper=True, max_length=3), AfterValidator(_three_axes)
]
"""Where a file's x, y and z axes point."""
DeviceName = Literal["auto", "cpu", "cuda"]
Fold = NonNegativeInt | Literal["all"]


class ComputeSettings(Model):
    """How the work is done; none of it makes a finished stage run again."""

    device: DeviceName = "auto"
    workers: NonNegativeInt | None = None
    """Processes that prepare batches. By default none on a CPU, and as many as fit for a GPU.
    A training with the head's context uses none."""
    checkpoint_minutes: Annotated[PositiveFloat, Field(le=10)] = 5


class TrainingStudy(Model):
    study: str
    patient: str
    frames: list[int]
    labels: LabelOrigin
    simulated: bool | None = None
    """Whether its source marked the scan as simulated; None where that was not recorded."""


class Epoch(Model):
    step: int
    loss: float
    validation_loss: float
    validation_dice: float
    """Measured on patches. With the fold `all` they come from the training patients."""


class ScanTraits(Model):
    """What tells one CTA from another, for a network."""

    noise_hu: float
    contrast_hu: float
    """The brighter of the large arteries and the straight sinus, above the brain."""


class Training(Model):
    dataset: str
    dataset_key: str
    """The key of the dataset's dataset.json."""
    studies: list[TrainingStudy]
    exclusions: list[Exclusion]
    preset: str
    fold: Fold
    seed: int
    base: str | None
    """The model that was fine-tuned."""
    method: str
    """Network, loss and optimiser, in words."""
    steps: int
    minutes: float
    device: str
    history: list[Epoch]
    notes: list[str]
    """Resumptions and damaged checkpoints."""
    hardest: ScanTraits | None = None
    """The most noise and the least contrast in its scans, but for the worst twentieth."""


class Scanned(Protocol):
    @property
    def study(self) -> str: ...
    @property
    def patient(self) -> str: ...


class TrainedModel(Model):
    name: Name
    created: datetime
    versions: dict[str, str]
    """The versions of angioflow and of the libraries that made the model."""
    label_set: LabelSet
    configuration: str
    orientation: Orientation
    mirror_axes: list[int]
    files: dict[str, Artifact]
    """By path within an nnU-Net v2 results folder."""
    weights: list[str]
    """The files that predict, one for each fold."""
    patients: list[str]
    """Every patient whom the weights are known to have learned from, through fine-tuning too."""
    studies: list[str]
    """Their studies. A study keeps its id when a manifest later names its patient."""
    patients_complete: bool
    """False when the weights, or those they began from, were trained elsewhere."""
    training: Training | None
    task: Task = "cta"
    usual_noise: tuple[float, float] | None = None
    """The quartiles of the noise in its black-blood training scans."""
    licence: str | None = None
    """The terms of the weights, or of those that they began from, where they are known."""
    is_starter: bool = False
    """It ships with angioflow."""
    base_simulated: bool = False
    """The weights that it was fine-tuned from had learned from simulated scans alone."""

    @property
    def learned_from_simulations(self) -> bool:
        """Whether it has learned next to nothing from any real scan."""
        if (training := self.training) is None or self.is_starter:
            return self.is_starter
        if training.base and not self.base_simulated:
            return False
        barely_tuned = bool(training.base) and training.steps < _FEWEST_STEPS
        return barely_tuned or all(study.simulated for study in training.studies)

    @property
    def findings(self) -> list[Finding]:
        """What holds for every scan that the model labels."""
        if self.is_starter:
            return [Finding(code="starter", verdict="check", message=STARTER_CAUTION)]
        if (training := self.training) is None or not training.history:
            return []
        dice = max(epoch.validation_dice for epoch in training.history)
        if dice >= DICE_FLOOR / 2 and (training.base or training.steps >= _FEWEST_STEPS):
            return []
        message = (
            f"The model {self.name} is barely trained: after {training.steps:,} steps its Dice on "
            f"its own validation patches was {dice:.2f}. Train it for longer."
        )
        return [Finding(code="barely_trained", verdict="check", message=message)]

    def has_seen(self, case: Scanned) -> bool:
        return bool(self.seen_patients([case]))

    def seen_patients(self, cases: Iterable[Scanned]) -> set[str]:
        patients, studies = set(self.patients), set(self.studies)
        return {case.patient for case in cases if case.patient in patients or case.study in studies}


class Promotion(Model):
    """A decision on which model is the default."""

    action: Literal["promote", "rollback"]
    model: str
    """The model that is promoted or withdrawn."""


class Judgement(Model):
    """A model's scores on a test set, beside those of the model it was held against."""

    model: str
    against: str | None
    better: bool
    promoted: bool
    reasons: list[str]
    dataset: str
    snapshot: str
    patients: int
    truth_kinds: list[TruthKind]
    scores: list[MeanScore]
    table: Artifact
    report: Artifact
