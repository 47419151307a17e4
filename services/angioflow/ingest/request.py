"""What the ingest stage is asked to do."""

from pathlib import Path

from pydantic import Field

from angioflow.records.base import Model
from angioflow.records.study import IngestRecord
from angioflow.stage.runner import Stage


class StudySource(Model):
    """One study among the user's files. Excluded fields may name a patient and are never stored."""

    study: str
    patient: str
    stamp: str
    """Changes when a source file's size or time does."""
    shown_as: str = Field(exclude=True)
    """The source, as the user's terminal shows it."""
    files: list[Path] = Field(exclude=True)

    def frame_source(self, frame: int) -> str:
        """Where a frame, counted in time order, came from."""
        return str(self.files[frame])


INGEST = Stage("ingest", 1, StudySource, IngestRecord, "angioflow.ingest.stage:run", "annotate")
