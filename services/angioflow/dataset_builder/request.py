"""What the dataset builder is asked to do."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveInt

from angioflow.catalog.splits import MAX_FOLDS, Proposal
from angioflow.records.anatomy import Names
from angioflow.records.base import Artifact, Model
from angioflow.records.dataset import Dataset, Exclusion, LabelOrigin
from angioflow.records.label_sets import LABEL_SETS, with_unnamed
from angioflow.records.labels import LabelSet, LabelVersion
from angioflow.records.models import Name
from angioflow.stage.runner import Needs, Stage

PATIENTS_TABLE = "patients.csv"
UNNAMED, NOT_CT = "its vessels could not be named", "its image is not CT in Hounsfield units"
"""The reasons to leave a study out that only show once it is worked on."""


class DatasetSettings(Model):
    name: Name = "annotated"
    max_phases: PositiveInt = 5
    """Of a study that is trained on; 1 takes the arterial peak alone."""
    max_test_phases: PositiveInt = 5
    test_share: float = Field(0.2, ge=0, le=1)
    """Of the patients, unless the user names the test patients."""
    folds: int = Field(5, ge=2, le=MAX_FOLDS)
    accepted_only: bool = False
    """Leave out studies that passed, too, until a person accepts them."""
    labels: Literal["artery_vein", Names] = "artery_vein"
    """With a set of names, each vessel has the name that the anatomy stage gives it."""

    @property
    def label_set(self) -> LabelSet:
        return with_unnamed(LABEL_SETS[self.labels])


class Phase(Model):
    frame: int
    image: Artifact
    to_frame_lps: list[list[float]]
    """Maps points of the labels' pose into this frame."""


class NamedLabels(Model):
    labels: Artifact
    label_set: LabelSet


class CasesRequest(Model):
    study: str
    patient: str
    labels: LabelVersion
    named: NamedLabels | None = None
    """The same voxels by name, for a dataset of named vessels."""
    ignore_masks: list[Artifact]
    """On the labels' grid. Their union is left out of training and scoring."""
    phases: list[Phase]
    known_to_be_ct: bool = True
    """False for a scan that came with its labels, which no stage has looked at."""


class CaseImportRequest(Model):
    """Excluded fields may name a patient, and are never stored."""

    study: str
    patient: str
    stamp: str
    label_set: LabelSet
    ignore: int | None
    image: Path = Field(exclude=True)
    labels: Path = Field(exclude=True)


class StudyCases(Model):
    """A study's scans and its one label map, all on one grid."""

    study: str
    patient: str
    images: dict[int, Artifact]
    """By frame."""
    target: Artifact
    """The labels, with the ignore label painted in."""
    truth: LabelVersion
    origin: LabelOrigin
    left_out_because: str | None = None
    """It then has no images."""


class ImportedDataset(Model):
    label_set: LabelSet
    channel: str
    studies: list[StudyCases]
    named_splits: list[tuple[str, str | None]]
    """Each case's patient, and the split that the user gave it."""


class DatasetRequest(Model):
    name: Name
    label_set: LabelSet
    channel: str
    studies: list[CasesRequest | StudyCases]
    splits: dict[str, str]
    """`test` or a fold number, by patient."""
    folds: int
    exclusions: list[Exclusion]
    proposal: Proposal = Field(exclude=True)


class FolderRequest(Model):
    dataset: Dataset


class DatasetFolder(Model):
    name: Name
    description: Artifact
    """Its dataset.json, which the other files lie beside."""
    files: list[Artifact]


_STAGE = "angioflow.dataset_builder.stage"
_EXTRA = "dataset-builder"
_NEEDS = Needs("dataset-builder", "2Gi", "6Gi")
CASES = Stage(
    "cases",
    2,
    CasesRequest,
    StudyCases,
    f"{_STAGE}:register_cases",
    _EXTRA,
    needs=_NEEDS,
    bulky=True,
)
"""One study's part, kept apart so that a new patient costs only that patient's work."""
CASE_IMPORT = Stage(
    "case_import", 1, CaseImportRequest, StudyCases, f"{_STAGE}:import_case", _EXTRA
)
DATASET_BUILDER = Stage(
    "dataset_builder",
    2,
    DatasetRequest,
    Dataset,
    f"{_STAGE}:run",
    _EXTRA,
    needs=_NEEDS,
    inner=(CASES,),
    bulky=True,
)
"""The list of a dataset's cases. It refers to their files, and copies none."""
DATASET_FOLDER = Stage(
    "dataset_folder", 1, FolderRequest, DatasetFolder, f"{_STAGE}:write_folder", _EXTRA, bulky=True
)
"""The dataset as stock nnU-Net reads it."""
