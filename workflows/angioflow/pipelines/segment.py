"""From an ordinary CTA to labels, centrelines and a report."""

from angioflow.ingest.request import INGEST
from angioflow.pipelines.annotate import INGEST_ONLY
from angioflow.pipelines.run import Pipeline, Run, StudyStep
from angioflow.segmenter.request import SEGMENTER, ScanRequest
from angioflow.store.models import model_or_promoted


def _segmentation(run: Run, study: str) -> ScanRequest:
    settings, frame = run.plan.settings, run.record(INGEST, study).frames[0]
    return ScanRequest(
        study=study,
        image=frame.image,
        widest_gap_mm=frame.widest_gap_mm,
        model=model_or_promoted(run.workspace, settings.segmentation.model),
        recipe=settings.recipe,
        settings=settings.segmentation.model_copy(update={"model": None}),
        device=settings.compute.device,
    )


SEGMENT = Pipeline("segment", (*INGEST_ONLY.study_steps, StudyStep(SEGMENTER, _segmentation)))
