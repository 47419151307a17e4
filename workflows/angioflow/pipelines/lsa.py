"""From a black-blood scan to its lenticulostriate arteries and their measurements."""

from collections.abc import Sequence
from dataclasses import replace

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
    ThresholdedFlux,
)
from angioflow.ingest.request import INGEST
from angioflow.pipelines.annotate import INGEST_ONLY
from angioflow.pipelines.run import CohortStep, Pipeline, Run, StudyStep
from angioflow.records.dataset import Exclusion
from angioflow.records.lsa import ANATOMY, OOF, REGIONAL_MASK, Channels, Crop, Odds
from angioflow.records.models import Scanned, TrainedModel
from angioflow.records.study import IngestRecord
from angioflow.segmenter.request import LSA_ODDS, OddsRequest
from angioflow.store import layout
from angioflow.store.models import model_or_promoted
from angioflow.store.studies import human_labels


def given_labels(run: Run, ingest: IngestRecord) -> GivenLabels | None:
    """The last correction, else the supplied labels, else the last that were accepted."""
    corrected, accepted = human_labels(run.workspace, ingest.study)
    if ingest.truth and not corrected:
        return GivenLabels(version=ingest.truth, values=run.plan.settings.lsa.label_values)
    version = corrected or accepted
    return GivenLabels(version=version, values=None) if version else None


def measurement(
    run: Run,
    ingest: IngestRecord,
    crop: Crop,
    source: GivenLabels | Predicted | ThresholdedFlux | None,
) -> MeasurementRequest:
    # `review drop` acts on a standing correction, by the branch numbers that it was made with.
    correctable = (
        isinstance(source, GivenLabels) or not human_labels(run.workspace, ingest.study)[0]
    )
    return MeasurementRequest(ingest=ingest, crop=crop, source=source, correctable=correctable)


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


def with_patients_now(run: Run, model: TrainedModel) -> TrainedModel:
    """A manifest may since have named the patient of a training scan, and of their other visits."""

    def source(study: str) -> Scanned | None:
        key = layout.latest_key(layout.study_subject(study), INGEST.name)
        return run.sources.get(study) or run.workspace.read(key, IngestRecord)

    now = {each.patient for each in run.workspace.store.each(source, model.studies) if each}
    return model.model_copy(update={"patients": sorted({*model.patients, *now})})


def predicted(
    model: TrainedModel, channels: Channels, odds: Odds, *, trained_on: bool
) -> Predicted:
    return Predicted(
        model=model.name,
        method=model.training.preset if model.training else "imported",
        trained_on=trained_on,
        channels=channels,
        odds=odds,
    )


def _model(run: Run) -> TrainedModel | None:
    name = run.plan.settings.lsa.model
    return None if name == OOF else model_or_promoted(run.workspace, name, "lsa")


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
        seen = with_patients_now(run, model).has_seen(ingest)
        source = predicted(model, channels, odds, trained_on=seen)
    return measurement(run, ingest, run.record(LSA_CROP, study), source)


def _crop_if_labelled(run: Run, study: str) -> CropRequest | None:
    return _crop(run, study) if given_labels(run, run.record(INGEST, study)) else None


def _as_labelled(run: Run, study: str) -> MeasurementRequest | None:
    ingest = run.record(INGEST, study)
    given = given_labels(run, ingest)
    return measurement(run, ingest, run.record(LSA_CROP, study), given) if given else None


def table_request(run: Run, pipeline: Pipeline, refused: Sequence[str]) -> TableRequest:
    """`refused` are the codes of what never became a study. Their rows come last, with no id."""
    results = {study: run.result(LSA_MEASUREMENT, study) for study in run.sources}
    failed = run.failures(pipeline.study_steps)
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
        *INGEST_ONLY.study_steps,
        StudyStep(LSA_CROP, _crop),
        StudyStep(LSA_CHANNELS, _channels),
        StudyStep(LSA_ODDS, _odds),
        StudyStep(LSA_MEASUREMENT, _segmented),
    ),
)
LSA_MEASURE = Pipeline(
    "lsa-measure",
    (
        *INGEST_ONLY.study_steps,
        StudyStep(LSA_CROP, _crop_if_labelled),
        StudyStep(LSA_MEASUREMENT, _as_labelled),
    ),
)
