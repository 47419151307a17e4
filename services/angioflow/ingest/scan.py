"""What a search of the user's files finds. Any of it may name a patient: none is stored."""

from pathlib import Path

from pydantic import Field

from angioflow.records.base import Model
from angioflow.records.errors import BadInputError

MIN_FRAMES = 3
MAX_FRAMES = 100
NOMINAL_STEP_S = 3.0


class VolumeFile(Model):
    path: Path
    index: int | None = None
    """Which volume of a 4D file."""

    @property
    def shown_as(self) -> str:
        return str(self.path) if self.index is None else f"{self.path}, volume {self.index}"


Image = VolumeFile


class ScanFrame(Model):
    image: Image
    time_s: float
    subtracted: Image | None = None


class Scan(Model):
    shown_as: str
    frames: list[ScanFrame]
    times_measured: bool
    parts: list[str]
    """What identifies each image wherever it lies and whatever it is called, in time order."""
    person: str
    """What identifies the patient where no manifest does."""
    notes: list[str] = Field(default_factory=list)


class Refusal(Model):
    source: str
    cause: str
    code: str


class Found(Model):
    scans: list[Scan] = Field(default_factory=list)
    refusals: list[Refusal] = Field(default_factory=list)
    left_out: list[str] = Field(default_factory=list)

    def add(self, other: "Found") -> None:
        self.scans.extend(other.scans)
        self.refusals.extend(other.refusals)
        self.left_out.extend(other.left_out)

    def refuse(self, error: BadInputError, source: object) -> None:
        """`source` is named where the error names none."""
        named = str(error.source or source)
        self.refusals.append(Refusal(source=named, cause=error.cause, code=error.code))


def require_frame_count(count: int, source: str | Path) -> None:
    if count < MIN_FRAMES:
        cause = (
            f"It has only {'one frame' if count == 1 else f'{count} frames'}, and a dynamic study "
            f"needs at least {MIN_FRAMES}. Two phases with their subtractions go in a manifest; "
            "for a single scan use `segment`."
        )
    elif count > MAX_FRAMES:
        cause = f"It has {count} frames, past the limit of {MAX_FRAMES} a study."
    else:
        return
    raise BadInputError(cause, source=source, code="frame_count")
