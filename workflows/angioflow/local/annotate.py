"""Label the arteries and veins of dynamic CTA studies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from angioflow.anatomy.request import ANATOMY
from angioflow.catalog.studies import study_state
from angioflow.engine.plan import Run
from angioflow.imaging.compile_ahead import compiling_ahead
from angioflow.imaging.held import holding
from angioflow.ingest.request import StudySource
from angioflow.local.anatomy import anatomy_in, study_files
from angioflow.local.executor import Failure, plan_run, results_of
from angioflow.local.outputs import NO_EXTRAS, Extras, Outputs, VesselResults, outputs_of
from angioflow.local.sources import find_studies
from angioflow.local.template import store_template
from angioflow.pipelines.settings import Settings
from angioflow.quality.request import QUALITY
from angioflow.records.names import Paths
from angioflow.records.study import Verdict
from angioflow.tasks.cta import ANNOTATE


@dataclass(frozen=True)
class Annotated(VesselResults):
    verdict: Verdict
    reasons: list[str]
    occlusions: list[dict[str, object]]
    reference_frame: int
    transforms: list[str]
    artery_volume: str
    vein_volume: str
    time_to_peak: str
    peak_time: str
    unsure: str | None
    labels: str
    """The last correction, else the automatic labels. Names, times and trees are of these."""
    kind: str
    supplied_labels: str | None
    """Those of the manifest. Datasets take them in place of automatic ones."""


def annotate(
    studies: Paths,
    workspace: Path | str,
    settings: Settings | None = None,
    *,
    template: Path | None = None,
    template_roi: Path | None = None,
    to: Path | str | None = None,
    table: Path | str | None = None,
    extras: Extras = NO_EXTRAS,
    on_result: Callable[[Annotated | Failure], None] = lambda _: None,
) -> tuple[list[Annotated], list[Failure]]:
    """A bad study is set aside, and the others go on.

    `to` is a new folder, in which each study gets one of its own that also holds the `extras`.
    `table` is a new CSV file for the vessels of all the studies.
    """
    with (
        outputs_of(workspace, to, table, extras, dynamic=True) as outputs,
        holding(),
        compiling_ahead("angioflow.local.warm_up"),
    ):
        space = outputs.workspace
        stored = store_template(space, template, template_roi)
        sources, failures = find_studies(space, studies)
        outputs.expect(sources)
        run = plan_run(space, ANNOTATE, settings or Settings(), sources, stored)
        done = results_of(run, ANNOTATE, partial(_annotated, outputs), failures, on_result)
        outputs.add_failures(done[1])
    return done


def _annotated(outputs: Outputs, run: Run, source: StudySource) -> Annotated:
    record, locate = run.record(QUALITY, source.study), run.workspace.locate
    files = study_files(record, run.record(ANATOMY, source.study))
    state = study_state(run.workspace, source.study)
    if state and state.correction:
        corrected = anatomy_in(run.workspace, state, run.plan.settings.anatomy)
        files = study_files(state.annotation, corrected)
        files = replace(files, verdict=record.verdict, report=state.report)
    labels, supplied = files.anatomy.labels, record.ingest.truth
    assert files.anatomy.peak_time
    return Annotated(
        **outputs.add(source, files),
        verdict=record.verdict,
        reasons=[finding.message for finding in record.findings],
        occlusions=[found.model_dump() for found in files.anatomy.occlusions],
        reference_frame=record.registration.reference_frame,
        transforms=[locate(pose.transform) for pose in record.registration.poses],
        artery_volume=locate(record.separation.artery),
        vein_volume=locate(record.separation.vein),
        time_to_peak=locate(record.separation.time_to_peak),
        peak_time=locate(files.anatomy.peak_time),
        unsure=locate(labels.unsure) if labels.unsure else None,
        labels=locate(labels.labels),
        kind=labels.kind,
        supplied_labels=locate(supplied.labels) if supplied else None,
    )
