"""The quality stage: a verdict with its reasons, and the study's report."""

from angioflow.imaging.frames import shown_frames
from angioflow.imaging.stored import shared_volume
from angioflow.quality.report import write_study_report
from angioflow.quality.request import QualityRequest
from angioflow.quality.verdict import findings_of
from angioflow.records.study import Annotation
from angioflow.records.verdict import verdict_of
from angioflow.reporting.stored_sections import read_sections
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads
from angioflow.vessels.swc import read_swc


def run(request: QualityRequest, attempt: Attempt) -> Annotation:
    version, frames = request.tracing.labels, request.ingest.frames
    shown = shown_frames(frames, version.frame, request.separation.curves)
    reference, venous, labels, unsure = in_threads(
        lambda file: shared_volume(attempt, file),
        filter(None, [*shown, version.labels, version.unsure]),
    )
    findings = findings_of(
        request.registration.poses,
        request.separation,
        request.tracing,
        reference.grid,
        frames[version.frame].slice_mm,
    )
    verdict = verdict_of(findings)
    records = dict(request)
    sections = records.pop("anatomy_sections")
    write_study_report(
        attempt.path("report.html"),
        reference=reference,
        venous=venous,
        labels=labels,
        unsure=unsure,
        forests={name: read_swc(attempt.fetch(file)) for name, file in request.tracing.swc.items()},
        verdict=verdict,
        findings=findings,
        anatomy_sections=read_sections(attempt.fetch(sections)) if sections else (),
        **records,
    )
    return Annotation(
        verdict=verdict, findings=findings, report=attempt.keep("report.html"), **records
    )
