"""From a dynamic CTA to labels, a verdict and a report."""

from angioflow.ingest.request import INGEST, StudySource
from angioflow.pipelines.run import Pipeline, Run, StudyStep
from angioflow.quality.request import QUALITY, QualityRequest
from angioflow.registration.request import REGISTRATION, RegistrationRequest
from angioflow.separation.request import SEPARATION, SeparationRequest
from angioflow.tracing.request import TRACING, TracingRequest


def _ingest(run: Run, study: str) -> StudySource:
    return run.sources[study]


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


def _quality(run: Run, study: str) -> QualityRequest:
    return QualityRequest(
        ingest=run.record(INGEST, study),
        registration=run.record(REGISTRATION, study),
        separation=run.record(SEPARATION, study),
        tracing=run.record(TRACING, study),
    )


INGEST_ONLY = Pipeline("ingest", (StudyStep(INGEST, _ingest),))
ANNOTATE = Pipeline(
    "annotate",
    (
        *INGEST_ONLY.study_steps,
        StudyStep(REGISTRATION, _registration),
        StudyStep(SEPARATION, _separation),
        StudyStep(TRACING, _tracing),
        StudyStep(QUALITY, _quality),
    ),
)
