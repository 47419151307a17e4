"""What the quality stage is asked to do."""

from angioflow.records.base import Model
from angioflow.records.study import (
    Annotation,
    IngestRecord,
    RegistrationRecord,
    SeparationRecord,
    TracingRecord,
)
from angioflow.stage.runner import Stage


class QualityRequest(Model):
    ingest: IngestRecord
    registration: RegistrationRecord
    separation: SeparationRecord
    tracing: TracingRecord


QUALITY = Stage("quality", 1, QualityRequest, Annotation, "angioflow.quality.stage:run", "annotate")
