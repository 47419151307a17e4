"""What promotion is asked to do."""

from pydantic import Field

from angioflow.records.base import Model
from angioflow.records.models import Judgement, Name, TrainedModel
from angioflow.records.scores import Evaluation
from angioflow.stage.runner import Needs, Stage


class PromotionSettings(Model):
    margin: float = Field(0.02, ge=0, le=1)
    """How much Dice or clDice the candidate may lose for any one class or phase."""
    min_dice: float | None = Field(None, ge=0, lt=1)
    """The candidate's mean Dice must be above this. By default each class must reach DICE_FLOOR
    in its own phase."""
    candidate: Name | None = None
    """By default the model that the run trains."""
    against: Name | None = None
    """Compare with this model, and promote nothing. By default it is the promoted model."""


class PromotionRequest(Model):
    evaluation: Evaluation
    dataset: str
    candidate: TrainedModel
    incumbent: str | None
    """Among the evaluation's models, which may be more than these two."""
    settings: PromotionSettings
    decisions: int
    """How many promotions and rollbacks there have been; after another, it is judged anew."""
    notes: list[str] = Field(default_factory=list)
    """On the test set. They follow the reasons."""


PROMOTION = Stage(
    "promotion",
    1,
    PromotionRequest,
    Judgement,
    "angioflow.promotion.stage:run",
    "tools",
    needs=Needs("tools", "256Mi", "2Gi", "250m"),
)
