"""Flags that `run`, `dataset` and `train` share."""

from dataclasses import asdict, dataclass
from typing import Literal

from cyclopts import Parameter


@Parameter(name="*", group="Dataset")
@dataclass(frozen=True)
class DatasetFlags:
    max_phases: int | None = None
    """Scans of each training study; 5 at first. 1 takes the arterial peak alone."""
    test_share: float | None = None
    """Of the patients, where a manifest names no test patient; 0.2 at first."""
    folds: int | None = None
    """5 at first."""
    accepted_only: bool | None = None
    """Take only the studies that a person has accepted."""
    labels: Literal["artery_vein", "topbrain", "dynavessel"] | None = None
    """artery_vein at first. The others train on each vessel's automatic name."""

    def dotted(self) -> dict[str, object]:
        return {f"dataset.{name}": value for name, value in asdict(self).items()}


@Parameter(name="*", group="Training")
@dataclass(frozen=True)
class TrainingFlags:
    preset: Literal["compact", "paper"] | None = None
    """compact suits a CPU. paper is ResEnc L, and is the default on a GPU with 24 GB."""
    minutes: float | None = None
    """Fit the schedule to this much training time."""
    steps: int | None = None
    """Fit the schedule to this many steps."""
    fold: str | None = None
    """The fold to validate on, or all (the default). Several, such as 0,1,2, make one model."""
    fine_tune: str | None = None
    """A model of the workspace to start from, `promoted` or `starter`."""
    context: bool | None = None
    """Tell the network where in the head it is, and train on mixed phases. compact does so by
    default."""
    seed: int | None = None
    """Of the initial weights and the patches."""

    def dotted(self) -> dict[str, object]:
        return {f"training.{name}": value for name, value in asdict(self).items()}
