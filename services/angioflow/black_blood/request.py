"""What each stage of the black-blood pipeline is asked to do, but for the networks' own."""

from typing import Annotated

from pydantic import AfterValidator, Field, PositiveInt

from angioflow.catalog.splits import Proposal
from angioflow.records.base import Artifact, Model
from angioflow.records.dataset import Exclusion, LabelOrigin
from angioflow.records.labels import LabelVersion
from angioflow.records.lsa import (
    RESULT_STAGE,
    Channels,
    Crop,
    Hemisphere,
    LsaResult,
    Method,
    QuantisedLogits,
    Side,
)
from angioflow.records.models import Name
from angioflow.records.study import Finding, IngestRecord
from angioflow.stage.runner import Needs, Stage


def _once_each(methods: list[Method]) -> list[Method]:
    return list(dict.fromkeys(methods))


class LsaSettings(Model):
    methods: Annotated[list[Method], AfterValidator(_once_each)] = Field(
        ["connected", "highres", "unet", "oof"], min_length=1
    )
    """The methods to compare. The first network among them may be promoted."""
    test_share: float = Field(0.25, gt=0, lt=1)
    """The share of subjects to test on, unless the user names the test subjects."""
    label_values: list[PositiveInt] | None = Field(None, min_length=1)
    """The values of supplied labels that are LSAs; by default all but 0."""
    model: Name | None = None
    """The model to segment with, by default the promoted one. `oof` needs no model."""


class CropRequest(Model):
    image: Artifact
    centre_lps_mm: tuple[float, float, float] | None


class ChannelsRequest(Model):
    crop: Crop
    atlas: dict[str, Artifact]
    """ANATOMY and REGIONAL_MASK."""
    truth: dict[Side, Hemisphere] | None = None
    """The labels to train on. A side that has none is left out."""
    usual_noise: tuple[float, float] | None = None
    """The quartiles of the noise in the model's training scans."""


class GivenLabels(Model):
    """What a person drew, corrected or accepted."""

    version: LabelVersion
    values: list[int] | None


class Predicted(Model):
    model: str
    method: str
    trained_on: bool
    findings: list[Finding]
    """The findings about the model itself."""
    channels: Channels
    odds: QuantisedLogits


class ThresholdedFlux(Model):
    """The paper's OOF, within the regional mask."""

    threshold: int
    channels: Channels


class MeasurementRequest(Model):
    ingest: IngestRecord
    crop: Crop
    source: GivenLabels | Predicted | ThresholdedFlux | None
    """With None, starting labels are made by a vesselness filter."""
    correctable: bool
    """Whether the report tells how to drop a branch by its number."""


class Subject(Model):
    """A scan with a person's labels."""

    study: str
    patient: str
    crop: Crop
    truth: dict[Side, Hemisphere]
    origin: LabelOrigin


class AtlasRequest(Model):
    training: list[Subject]
    with_flux: bool


class Learned(Model):
    """What is learned from the training subjects before any network is trained."""

    atlas: dict[str, Artifact]
    """ANATOMY and REGIONAL_MASK."""
    flux_threshold: int | None
    description: Artifact
    """nnU-Net's dataset.json."""


class CohortRequest(Model):
    training: list[Subject]
    test: list[Subject]
    exclusions: list[Exclusion]
    with_flux: bool
    proposal: Proposal | None = Field(None, exclude=True)


class Cohort(Learned, CohortRequest):
    """The request, and what was learned from its training subjects alone."""


class TableRequest(Model):
    results: list[LsaResult]
    failed: list[Exclusion]


class Table(Model):
    table: Artifact


_BEFORE, _AFTER = "angioflow.black_blood.stage", "angioflow.black_blood.result_stage"
_EXTRA = "black-blood"
LSA_CROP = Stage(
    "lsa_crop",
    1,
    CropRequest,
    Crop,
    f"{_BEFORE}:crop",
    _EXTRA,
    needs=Needs("black-blood", "1Gi", "4Gi"),
)
LSA_ATLAS = Stage("lsa_atlas", 1, AtlasRequest, Learned, f"{_BEFORE}:learn", _EXTRA)
"""A stage of its own, so that a change among the test subjects does not repeat it."""
LSA_COHORT = Stage(
    "lsa_cohort",
    1,
    CohortRequest,
    Cohort,
    f"{_BEFORE}:make_cohort",
    _EXTRA,
    needs=Needs("black-blood", "1Gi", "6Gi"),
    inner=(LSA_ATLAS,),
)
LSA_CHANNELS = Stage(
    "lsa_channels",
    1,
    ChannelsRequest,
    Channels,
    f"{_BEFORE}:make_channels",
    _EXTRA,
    needs=Needs("black-blood", "512Mi", "3Gi"),
    settings=("lsa.model",),
    bulky=True,
)
LSA_MEASUREMENT = Stage(
    RESULT_STAGE,
    2,
    MeasurementRequest,
    LsaResult,
    f"{_AFTER}:measure",
    _EXTRA,
    needs=Needs("black-blood", "1Gi", "4Gi"),
    settings=("lsa.label_values",),
)
LSA_TABLE = Stage(
    "lsa_table",
    1,
    TableRequest,
    Table,
    f"{_AFTER}:tabulate",
    _EXTRA,
    needs=Needs("black-blood", "256Mi", "4Gi", "250m"),
)
