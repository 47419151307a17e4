"""The CTA task's study steps: from a dynamic study, a single scan or an angiogram to labels."""

from angioflow.anatomy.request import ANATOMY, AnatomyRequest, DynamicStudy, anatomy_request
from angioflow.catalog.labels import uncorrected
from angioflow.catalog.studies import scan_result
from angioflow.engine.plan import Pipeline, Run, StudyStep
from angioflow.ingest.request import INGEST
from angioflow.quality.request import QUALITY, QualityRequest
from angioflow.registration.request import REGISTRATION, RegistrationRequest
from angioflow.segmenter.request import SEGMENTER, ScanRequest
from angioflow.separation.request import SEPARATION, SeparationRequest
from angioflow.store.models import model_or_promoted
from angioflow.tasks.task import INGEST_STEP
from angioflow.tracing.request import ANGIOGRAM, TRACING, AngiogramRequest, TracingRequest


def _registration(run: Run, study: str) -> RegistrationRequest:
    return RegistrationRequest(
        frames=run.record(INGEST, study).frames,
        recipe=run.plan.settings.recipe,
        settings=run.plan.settings.registration,
        template=run.plan.template,
    )


def _separation(run: Run, study: str) -> SeparationRequest:
    return SeparationRequest(
        frames=run.record(INGEST, study).frames,
        registration=run.record(REGISTRATION, study),
        recipe=run.plan.settings.recipe,
    )


def _tracing(run: Run, study: str) -> TracingRequest:
    reference_frame = run.record(REGISTRATION, study).reference_frame
    return TracingRequest(
        separation=run.record(SEPARATION, study),
        reference=run.record(INGEST, study).frames[reference_frame].image,
        reference_frame=reference_frame,
        settings=run.plan.settings.tracing,
    )


def _dynamic_anatomy(run: Run, study: str) -> AnatomyRequest:
    return AnatomyRequest(
        study=study,
        labels=run.record(TRACING, study).labels,
        settings=run.plan.settings.anatomy,
        dynamic=DynamicStudy.of(
            run.record(INGEST, study),
            run.record(REGISTRATION, study),
            run.record(SEPARATION, study),
        ),
    )


def _quality(run: Run, study: str) -> QualityRequest:
    return QualityRequest(
        ingest=run.record(INGEST, study),
        registration=run.record(REGISTRATION, study),
        separation=run.record(SEPARATION, study),
        tracing=run.record(TRACING, study),
        anatomy_sections=run.record(ANATOMY, study).sections,
    )


def _segmentation(run: Run, study: str) -> ScanRequest:
    settings, frame = run.plan.settings, run.record(INGEST, study).frames[0]
    return ScanRequest(
        study=study,
        image=frame.image,
        widest_gap_mm=frame.widest_gap_mm,
        simulated=run.record(INGEST, study).simulated,
        model=model_or_promoted(run.workspace, settings.segmentation.model),
        recipe=settings.recipe,
        settings=settings.segmentation.model_copy(update={"model": None}),
        device=settings.compute.device,
    )


def _scan_anatomy(run: Run, study: str) -> AnatomyRequest:
    result = scan_result(run.workspace, run.record(INGEST, study), run.record(SEGMENTER, study))
    return anatomy_request(result, uncorrected(result), run.plan.settings.anatomy)


def _angiogram(run: Run, study: str) -> AngiogramRequest:
    image = run.record(INGEST, study).frames[0].image
    return AngiogramRequest(study=study, image=image, settings=run.plan.settings.tracing)


ANNOTATE = Pipeline(
    "annotate",
    (
        INGEST_STEP,
        StudyStep(REGISTRATION, _registration),
        StudyStep(SEPARATION, _separation),
        StudyStep(TRACING, _tracing),
        StudyStep(ANATOMY, _dynamic_anatomy, withdraws=False),
        StudyStep(QUALITY, _quality),
    ),
)
SEGMENT = Pipeline(
    "segment",
    (
        INGEST_STEP,
        StudyStep(SEGMENTER, _segmentation, withdraws=False),
        StudyStep(ANATOMY, _scan_anatomy, withdraws=False),
    ),
)
TRACE = Pipeline("trace", (INGEST_STEP, StudyStep(ANGIOGRAM, _angiogram, withdraws=False)))
