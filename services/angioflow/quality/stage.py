"""The quality stage: a verdict with its reasons, and the study's report."""

from angioflow.imaging.stored import stored_volume
from angioflow.quality.report import write_study_report
from angioflow.quality.request import QualityRequest
from angioflow.quality.verdict import findings_of
from angioflow.records.study import Annotation
from angioflow.records.verdict import verdict_of
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads
from angioflow.vessels.swc import read_swc


def run(request: QualityRequest, attempt: Attempt) -> Annotation:
    findings = findings_of(request.registration, request.separation, request.tracing)
    verdict = verdict_of(findings)
    version = request.tracing.labels
    reference, labels, unsure = in_threads(
        lambda file: stored_volume(attempt, file),
        filter(None, [request.ingest.frames[version.frame].image, version.labels, version.unsure]),
    )
    write_study_report(
        attempt.path("report.html"),
        reference=reference,
        labels=labels,
        unsure=unsure,
        forests={name: read_swc(attempt.fetch(file)) for name, file in request.tracing.swc.items()},
        verdict=verdict,
        findings=findings,
        **dict(request),
    )
    return Annotation(
        verdict=verdict, findings=findings, report=attempt.keep("report.html"), **dict(request)
    )
