"""Label ordinary CTA scans with a trained model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from angioflow.ingest.request import StudySource
from angioflow.local.executor import Failure, plan_run, results_of
from angioflow.local.models import model_name_of
from angioflow.local.sources import find_studies
from angioflow.pipelines.run import Run
from angioflow.pipelines.segment import SEGMENT
from angioflow.pipelines.settings import Settings, changed
from angioflow.segmenter.request import SEGMENTER
from angioflow.store.workspace import Workspace


@dataclass(frozen=True)
class Segmented:
    source: str
    study: str
    model: str
    labels: str
    swc: dict[str, str]
    morphometry: str
    report: str
    warnings: list[str]
    notes: list[str]


def segment(
    images: Sequence[Path | str],
    workspace: Path | str,
    settings: Settings | None = None,
    *,
    model: Path | str | None = None,
    on_result: Callable[[Segmented | Failure], None] = lambda _: None,
) -> tuple[list[Segmented], list[Failure]]:
    """`model` is a name in the workspace, or a results folder, which is then imported."""
    space, settings = Workspace.open(workspace), settings or Settings()
    name = str(model) if model else settings.segmentation.model
    settings = changed(settings, {"segmentation.model": model_name_of(space, name, "cta")})
    studies, failures = find_studies(space, images, single=True)
    run = plan_run(space, SEGMENT, settings, studies)
    return results_of(run, SEGMENT, _segmented, failures, on_result)


def _segmented(run: Run, source: StudySource) -> Segmented:
    record, locate = run.record(SEGMENTER, source.study), run.workspace.locate
    return Segmented(
        source=source.shown_as,
        study=source.study,
        model=record.model,
        labels=locate(record.labels),
        swc={structure: locate(file) for structure, file in record.swc.items()},
        morphometry=locate(record.morphometry),
        report=locate(record.report),
        warnings=record.warnings,
        notes=source.notes,
    )
