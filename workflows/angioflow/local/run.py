"""The whole chain: annotate a cohort, train on it, score the model and promote it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from angioflow.engine.plan import Run
from angioflow.ingest.request import StudySource
from angioflow.local.dataset import with_dataset_settings
from angioflow.local.executor import Failure, plan_run, require_studies, results_of
from angioflow.local.models import Judged, judged
from angioflow.local.presets import with_preset
from angioflow.local.sources import find_studies
from angioflow.local.template import store_template
from angioflow.pipelines.cohort import RUN
from angioflow.pipelines.settings import Settings
from angioflow.quality.request import QUALITY
from angioflow.records.names import Paths
from angioflow.records.study import Verdict
from angioflow.store.workspace import Workspace
from angioflow.tasks.task import INGEST_STEP


@dataclass(frozen=True)
class StudyVerdict:
    source: str
    study: str
    verdict: Verdict | None
    """None for an ordinary scan, which is only taken in."""
    notes: list[str]


def run_cohort(
    cohort: Paths | None,
    workspace: Path | str,
    settings: Settings | None = None,
    *,
    single: bool = False,
    template: Path | None = None,
    template_roi: Path | None = None,
    on_study: Callable[[StudyVerdict | Failure], None] = lambda _: None,
) -> tuple[Judged, list[Failure]]:
    """A bad study is set aside. The model learns from all usable studies of the workspace.

    With `single`, the cohort is ordinary CTA, which is taken in with the labels that a manifest
    gives it. With no cohort, nothing new is taken in.
    """
    space = Workspace.open(workspace, create=bool(cohort))
    studies, failures = (
        find_studies(space, cohort, "single" if single else "dynamic") if cohort else ([], [])
    )
    pipeline = replace(RUN, study_steps=(INGEST_STEP,)) if single else RUN
    require_studies(studies, failures, on_study)
    settings = with_dataset_settings(space, with_preset(space, settings or Settings()))
    run = plan_run(
        space, pipeline, settings, studies, store_template(space, template, template_roi)
    )
    _, failures = results_of(run, pipeline, _verdict, failures, on_study)
    return judged(run), failures


def _verdict(run: Run, source: StudySource) -> StudyVerdict:
    verdict = rated.verdict if (rated := run.result(QUALITY, source.study)) else None
    return StudyVerdict(source.shown_as, source.study, verdict, source.notes)
