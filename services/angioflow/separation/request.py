"""What the separation stage is asked to do."""

from angioflow.records.base import Model, Recipe
from angioflow.records.study import Frame, RegistrationRecord, SeparationRecord
from angioflow.stage.runner import Needs, Stage


class SeparationRequest(Model):
    frames: list[Frame]
    registration: RegistrationRecord
    recipe: Recipe


SEPARATION = Stage(
    "separation",
    4,
    SeparationRequest,
    SeparationRecord,
    "angioflow.separation.stage:run",
    "annotate",
    needs=Needs("separation", "3Gi", "8Gi"),
    settings=("recipe",),
    bulky=True,
)
