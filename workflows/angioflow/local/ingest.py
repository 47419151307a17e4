"""Turn DICOM or NIfTI into ordered frames in a workspace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from angioflow.ingest.request import INGEST, StudySource
from angioflow.local.executor import Failure, execute, plan_run
from angioflow.local.sources import find_studies
from angioflow.pipelines.annotate import INGEST_ONLY
from angioflow.pipelines.settings import Settings
from angioflow.store.workspace import Workspace


@dataclass(frozen=True)
class Ingested:
    source: str
    study: str
    patient: str
    frames: list[str]
    times_s: list[float]
    times_measured: bool
    subtracted: list[str]
    notes: list[str]


def ingest(
    sources: Sequence[Path | str],
    workspace: Path | str,
    *,
    single: bool = False,
    on_result: Callable[[Ingested | Failure], None] = lambda _: None,
) -> tuple[list[Ingested], list[Failure]]:
    """A bad study is set aside, and the others go on."""
    space = Workspace.open(workspace)
    studies, failures = find_studies(space, sources, single=single, either=True)
    for failure in failures:
        on_result(failure)
    run = plan_run(space, INGEST_ONLY, Settings(), studies)
    results: list[Ingested] = []

    def on_study(source: StudySource, failure: Failure | None) -> None:
        if failure is None:
            record = run.record(INGEST, source.study)
            ingested = Ingested(
                source=source.shown_as,
                study=record.study,
                patient=record.patient,
                frames=[space.locate(frame.image) for frame in record.frames],
                times_s=[frame.time_s for frame in record.frames],
                times_measured=record.times_measured,
                subtracted=[space.locate(f.subtracted) for f in record.frames if f.subtracted],
                notes=source.notes,
            )
            results.append(ingested)
        on_result(failure or results[-1])

    return results, failures + execute(run, INGEST_ONLY, on_study)
