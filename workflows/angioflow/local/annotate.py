"""Label the arteries and veins of dynamic CTA studies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from angioflow.ingest.request import StudySource
from angioflow.local.executor import Failure, plan_run, results_of
from angioflow.local.sources import find_studies
from angioflow.local.template import store_template
from angioflow.pipelines.annotate import ANNOTATE
from angioflow.pipelines.run import Run
from angioflow.pipelines.settings import Settings
from angioflow.quality.request import QUALITY
from angioflow.records.study import Verdict
from angioflow.store.workspace import Workspace


@dataclass(frozen=True)
class Annotated:
    source: str
    notes: list[str]
    study: str
    verdict: Verdict
    reasons: list[str]
    reference_frame: int
    transforms: list[str]
    artery_volume: str
    vein_volume: str
    time_to_peak: str
    swc: dict[str, str]
    morphometry: str
    unsure: str | None
    labels: str
    report: str


def annotate(
    studies: Sequence[Path | str],
    workspace: Path | str,
    settings: Settings | None = None,
    *,
    template: Path | None = None,
    template_roi: Path | None = None,
    on_result: Callable[[Annotated | Failure], None] = lambda _: None,
) -> tuple[list[Annotated], list[Failure]]:
    """A bad study is set aside, and the others go on."""
    space = Workspace.open(workspace)
    stored = store_template(space, template, template_roi)
    sources, failures = find_studies(space, studies)
    run = plan_run(space, ANNOTATE, settings or Settings(), sources, stored)
    return results_of(run, ANNOTATE, _annotated, failures, on_result)


def _annotated(run: Run, source: StudySource) -> Annotated:
    record, locate = run.record(QUALITY, source.study), run.workspace.locate
    labels = record.tracing.labels
    return Annotated(
        source=source.shown_as,
        notes=source.notes,
        study=source.study,
        verdict=record.verdict,
        reasons=[finding.message for finding in record.findings],
        reference_frame=record.registration.reference_frame,
        transforms=[locate(pose.transform) for pose in record.registration.poses],
        artery_volume=locate(record.separation.artery),
        vein_volume=locate(record.separation.vein),
        time_to_peak=locate(record.separation.time_to_peak),
        swc={name: locate(file) for name, file in record.tracing.swc.items()},
        morphometry=locate(record.tracing.morphometry),
        unsure=locate(labels.unsure) if labels.unsure else None,
        labels=locate(labels.labels),
        report=locate(record.report),
    )
