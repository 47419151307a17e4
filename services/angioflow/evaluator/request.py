"""What the evaluator is asked to do."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field, PositiveFloat

from angioflow.records.base import Artifact, Model
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY_VEIN, LabelSet, LabelVersion
from angioflow.records.scores import Evaluation
from angioflow.stage.runner import Needs, Stage


class EvaluationSettings(Model):
    unit: Literal["mm", "voxels", "both"] = "mm"
    """Of distances, and of the tolerance, which is in mm with `both`."""
    tolerance: PositiveFloat = 1.0
    """Surface Dice counts a surface voxel that lies this near to the other surface."""
    missed_mm: PositiveFloat | None = None
    """The distance to a structure that is absent: 90 with TopCoW's labels, otherwise 290."""
    partial_truth: bool | None = None
    """The truth leaves real vessels unlabelled, as TopCoW's and TopBrain's are taken to do."""
    merge_sides: bool = False
    """Score the left and the right vessel of a name as one."""

    @property
    def units(self) -> tuple[str, ...]:
        """The first is the tolerance's, and the one that models are compared in."""
        return ("mm", "voxels") if self.unit == "both" else (self.unit,)


class ScoredScan(Model):
    """One test scan. Its files lie in one pose; their grids may differ."""

    case: str
    patient: str
    truth: LabelVersion
    """The phases of a study share one, and the work on it is done once."""
    image: Artifact | None = None
    """In HU; it gives the scan's phase."""
    predictions: dict[str, Artifact]
    """By model name; every scan has the same models."""
    true_measures: dict[str, float] = Field(default_factory=dict)
    """Such as `stems` or `length_mm`, taken from the truth."""
    measures: dict[str, dict[str, float]] = Field(default_factory=dict)
    """The same from each model's prediction. One that is undefined is left out."""


class EvaluationRequest(Model):
    scans: list[ScoredScan] = Field(min_length=1)
    prediction_labels: dict[str, LabelSet] = Field(default_factory=dict)
    """By model name; a model that is not named labels arteries 1 and veins 2."""
    settings: EvaluationSettings = Field(default_factory=EvaluationSettings)
    whole_truth: bool = False
    """No true vessel lies outside a truth's box, so what is predicted there is false."""
    notes: list[str] = Field(default_factory=list)
    """For the top of the report."""
    undertrained: list[str] = Field(default_factory=list)
    """Models that did not get their full schedule. No other is said to beat them."""
    scores: list[Artifact] | None = None
    """What the scoring stage gave for these scans. Without it, they are scored here."""


class ScoringRequest(Model):
    """One model on the scans of one study."""

    scans: list[ScoredScan]
    model: str
    label_set: LabelSet
    truth_set: LabelSet
    """The test set's `common_label_set`."""
    settings: EvaluationSettings


class StudyScores(Model):
    scores: Artifact


def common_label_set(label_sets: Sequence[LabelSet]) -> LabelSet:
    """Truths that were labelled in different sets meet as arteries and veins."""
    alike = all(each.structures == label_sets[0].structures for each in label_sets)
    if not alike and not all(s.vessel for each in label_sets for s in each.structures):
        raise BadInputError(
            "The test labels come in different label sets, and not all of their structures are "
            "arteries or veins. Correct them to one set."
        )
    return label_sets[0] if alike else ARTERY_VEIN


_VERSION = 3
_NEEDS = Needs("evaluator", "1Gi", "6Gi")
SCORING = Stage(
    "scoring",
    _VERSION,
    ScoringRequest,
    StudyScores,
    "angioflow.evaluator.stage:score_study",
    "evaluator",
    needs=_NEEDS,
)
EVALUATOR = Stage(
    "evaluator",
    _VERSION,
    EvaluationRequest,
    Evaluation,
    "angioflow.evaluator.stage:run",
    "evaluator",
    needs=_NEEDS,
)
