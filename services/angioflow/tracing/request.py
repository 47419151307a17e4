"""What the tracing stage is asked to do."""

from pydantic import PositiveFloat

from angioflow.records.base import Artifact, Model, Recipe
from angioflow.records.study import SeparationRecord, TracingRecord
from angioflow.stage.runner import Stage


class TracingSettings(Model):
    min_length_mm: PositiveFloat = 4.0
    """A faint trace shorter than this, and joined to nothing, is noise."""


class TracingRequest(Model):
    separation: SeparationRecord
    reference: Artifact
    """The frame whose grid the labels are written on."""
    reference_frame: int
    recipe: Recipe
    settings: TracingSettings


TRACING = Stage(
    "tracing", 1, TracingRequest, TracingRecord, "angioflow.tracing.stage:run", "annotate"
)
