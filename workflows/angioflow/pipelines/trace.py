"""From a bone-free angiogram to a mask, centrelines, measurements and a report."""

from angioflow.ingest.request import INGEST
from angioflow.pipelines.annotate import INGEST_ONLY
from angioflow.pipelines.run import Pipeline, Run, StudyStep
from angioflow.tracing.request import ANGIOGRAM, AngiogramRequest


def _angiogram(run: Run, study: str) -> AngiogramRequest:
    image = run.record(INGEST, study).frames[0].image
    return AngiogramRequest(study=study, image=image, settings=run.plan.settings.tracing)


TRACE = Pipeline("trace", (*INGEST_ONLY.study_steps, StudyStep(ANGIOGRAM, _angiogram)))
