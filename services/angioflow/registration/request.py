"""What the registration stage is asked to do."""

from typing import Literal

from angioflow.records.base import Artifact, Model, Recipe
from angioflow.records.study import Frame, RegistrationRecord
from angioflow.stage.runner import Needs, Stage


class Template(Model):
    """A head CT and a region drawn on it, as the paper uses to find the head."""

    image: Artifact
    roi: Artifact


class RegistrationSettings(Model):
    engine: Literal["fast", "ants"] | None = None
    """By default `fast`, and `ants` in the paper's recipe."""


class RegistrationRequest(Model):
    frames: list[Frame]
    recipe: Recipe
    settings: RegistrationSettings
    template: Template | None = None


REGISTRATION = Stage(
    "registration",
    4,
    RegistrationRequest,
    RegistrationRecord,
    "angioflow.registration.stage:run",
    "annotate",
    needs=Needs("registration", "1536Mi", "6Gi"),
    settings=("recipe", "registration"),
)
