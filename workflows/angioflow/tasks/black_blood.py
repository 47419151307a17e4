"""The black-blood task's study steps: from a scan to its lenticulostriate arteries, measured."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from angioflow.black_blood.request import (
    LSA_CHANNELS,
    LSA_CROP,
    LSA_MEASUREMENT,
    LSA_TABLE,
    ChannelsRequest,
    CropRequest,
    GivenLabels,
    MeasurementRequest,
    Predicted,
    TableRequest,
)
from angioflow.catalog.labels import Decisions
from angioflow.catalog.people import with_patients_now
from angioflow.engine.plan import CohortStep, Pipeline, Run, StudyStep
from angioflow.ingest.request import INGEST
from angioflow.records.dataset import Exclusion
from angioflow.records.lsa import ANATOMY, OOF, REGIONAL_MASK, Channels, Crop, QuantisedLogits
from angioflow.records.models import TrainedModel
from angioflow.records.study import IngestRecord
from angioflow.segmenter.request import LSA_ODDS, OddsRequest
from angioflow.store.models import model_named, model_or_promoted
from angioflow.store.workspace import Workspace
from angioflow.tasks.task import INGEST_STEP


def _decisions(run: Run, ingest: IngestRecord) -> Decisions:
    return Decisions.of(run.workspace, ingest.study, supplied=ingest.truth is not None)


def given_labels(run: Run, ingest: IngestRecord) -> GivenLabels | None:
    """The labels that a person drew, corrected or accepted, as the catalogue ranks them."""
    if (version := _decisions(run, ingest).checked_labels(ingest.truth)) is None:
        return None
    values = run.plan.settings.lsa.label_values if version is ingest.truth else None
    return GivenLabels(version=version, values=values)


def channels_for(model: TrainedModel, crop: Crop) -> ChannelsRequest:
    atlas = {name: model.files[name] for name in (ANATOMY, REGIONAL_MASK)}
    return ChannelsRequest(crop=crop, atlas=atlas, usual_noise=model.usual_noise)


def odds_for(run: Run, model: TrainedModel, channels: Channels) -> OddsRequest:
    settings = run.plan.settings
    return OddsRequest(
        channels=channels,
        model=model,
        settings=settings.segmentation.model_copy(update={"model": None}),
        device=settings.compute.device,
    )


def predicted(
    model: TrainedModel, channels: Channels, odds: QuantisedLogits, *, trained_on: bool
) -> Predicted:
    return Predicted(
        model=model.name,
        method=model.training.preset if model.training else "imported",
        trained_on=trained_on,
        findings=model.findings,
        channels=channels,
        odds=odds,
    )


def _model(run: Run) -> TrainedModel | None:
    name = run.plan.settings.lsa.model
    return None if name == OOF else model_or_promoted(run.workspace, name, "lsa")


@lru_cache(maxsize=1)
def _with_patients(workspace: Workspace, model: str, _run: str) -> TrainedModel:
    """Once a run, since it reads the records of every study that the model learned from."""
    return with_patients_now(workspace, model_named(workspace, model))


def _crop(run: Run, study: str) -> CropRequest:
    ingest = run.record(INGEST, study)
    return CropRequest(image=ingest.frames[0].image, centre_lps_mm=ingest.centre_lps_mm)


def _channels(run: Run, study: str) -> ChannelsRequest | None:
    model = _model(run)
    return channels_for(model, run.record(LSA_CROP, study)) if model else None


def _odds(run: Run, study: str) -> OddsRequest | None:
    model = _model(run)
    return odds_for(run, model, run.record(LSA_CHANNELS, study)) if model else None


def _segmented(run: Run, study: str) -> MeasurementRequest:
    model, ingest = _model(run), run.record(INGEST, study)
    source = None
    if model:
        channels, odds = run.record(LSA_CHANNELS, study), run.record(LSA_ODDS, study)
        seen = _with_patients(run.workspace, model.name, run.plan.run).has_seen(ingest)
        source = predicted(model, channels, odds, trained_on=seen)
    # `review drop` changes a correction by its own branch numbers, and leaves supplied labels be.
    correctable = not (ingest.truth or _decisions(run, ingest).corrections)
    crop = run.record(LSA_CROP, study)
    return MeasurementRequest(ingest=ingest, crop=crop, source=source, correctable=correctable)


def _crop_if_labelled(run: Run, study: str) -> CropRequest | None:
    return _crop(run, study) if given_labels(run, run.record(INGEST, study)) else None


def _as_labelled(run: Run, study: str) -> MeasurementRequest | None:
    ingest = run.record(INGEST, study)
    if (given := given_labels(run, ingest)) is None:
        return None
    crop = run.record(LSA_CROP, study)
    return MeasurementRequest(ingest=ingest, crop=crop, source=given, correctable=True)


def table_request(run: Run, pipeline: Pipeline, refused: Sequence[str]) -> TableRequest:
    """`refused` are the codes of what never became a study. Their rows come last, with no id."""
    results = {study: run.result(LSA_MEASUREMENT, study) for study in run.sources}
    failed = [
        Exclusion(study=study, reason=f"{step.name} refused it ({outcome.code})")
        for study in run.sources
        for step in pipeline.study_steps
        if results[study] is None
        and (outcome := run.outcome(step.name, study))
        and outcome.status == "failed"
    ]
    told = {each.study for each in failed} | {study for study in results if results[study]}
    failed += [Exclusion(study=study, reason="no_label") for study in results if study not in told]
    failed += [Exclusion(study="", reason=code) for code in refused]
    return TableRequest(results=list(filter(None, results.values())), failed=failed)


def tabulated(pipeline: Pipeline, refused: Sequence[str]) -> Pipeline:
    table = CohortStep(LSA_TABLE, lambda run: table_request(run, pipeline, refused))
    return replace(pipeline, cohort_steps=(table,))


LSA_SEGMENT = Pipeline(
    "lsa-segment",
    (
        INGEST_STEP,
        StudyStep(LSA_CROP, _crop),
        StudyStep(LSA_CHANNELS, _channels, withdraws=False),
        StudyStep(LSA_ODDS, _odds, withdraws=False),
        StudyStep(LSA_MEASUREMENT, _segmented, withdraws=False),
    ),
)
LSA_MEASURE = Pipeline(
    "lsa-measure",
    (
        INGEST_STEP,
        StudyStep(LSA_CROP, _crop_if_labelled),
        StudyStep(LSA_MEASUREMENT, _as_labelled),
    ),
)
