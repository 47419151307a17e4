"""The whole chain: annotate a cohort, train on it, score the model and promote it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from angioflow.ingest.request import StudySource
from angioflow.local.dataset import plan_on_dataset
from angioflow.local.executor import Failure, execute
from angioflow.local.models import Judged, judged
from angioflow.local.sources import find_studies
from angioflow.pipelines.settings import Settings
from angioflow.pipelines.training import RUN
from angioflow.quality.request import QUALITY
from angioflow.records.study import Annotation
from angioflow.store.workspace import Workspace


def run_cohort(
    cohort: Sequence[Path | str],
    workspace: Path | str,
    settings: Settings | None = None,
    *,
    on_study: Callable[[StudySource, Annotation], None] = lambda *_: None,
    on_failure: Callable[[Failure], None] = lambda _: None,
) -> tuple[Judged, list[Failure]]:
    """A bad study is set aside. The model learns from all usable studies of the workspace."""
    space = Workspace.open(workspace)
    studies, failures = find_studies(space, cohort)
    if failures and not studies:
        for failure in failures[:-1]:
            on_failure(failure)
        raise failures[-1].error
    for failure in failures:
        on_failure(failure)
    run = plan_on_dataset(space, RUN, settings or Settings(), studies)

    def annotated(source: StudySource, failure: Failure | None) -> None:
        if failure:
            on_failure(failure)
        else:
            on_study(source, run.record(QUALITY, source.study))

    failures += execute(run, RUN, annotated)
    return judged(run), failures
