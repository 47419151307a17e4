"""Score every case of a cohort, a few at a time, with the work on a shared truth done once."""

import threading
from collections.abc import Iterator, Sequence

from angioflow.evaluator.cases import Case, CaseResult, LeftOut, Legend, TruthFile
from angioflow.evaluator.doubts import doubt_about
from angioflow.evaluator.label_maps import volume_of
from angioflow.evaluator.phases import Contrast, groups_of, mean_hu
from angioflow.evaluator.request import EvaluationSettings
from angioflow.evaluator.scoring import Scorer
from angioflow.evaluator.targets import CLASSES
from angioflow.evaluator.truth import Truth
from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import with_unnamed
from angioflow.stage.progress import report_progress
from angioflow.stage.threads import in_threads


class _SharedTruth:
    """Prepared by the first thread that needs it, and freed with its last case."""

    def __init__(self, file: TruthFile, legend: Legend, settings: EvaluationSettings) -> None:
        self._file, self._legend, self._settings = file, legend, settings
        self._lock = threading.Lock()
        self._prepared: tuple[Truth, Scorer] | None = None

    def prepared(self) -> tuple[Truth, Scorer]:
        with self._lock:
            if self._prepared is None:
                truth = Truth(self._file, self._legend)
                self._prepared = truth, Scorer(truth.labels, self._legend.truth, self._settings)
            return self._prepared


def score_cohort(
    cases: Sequence[Case], legend: Legend, settings: EvaluationSettings
) -> tuple[list[CaseResult], list[LeftOut]]:
    by_truth: dict[TruthFile, list[Case]] = {}
    for case in cases:
        by_truth.setdefault(case.truth, []).append(case)

    def jobs() -> Iterator[tuple[Case, _SharedTruth]]:
        for file, sharing in by_truth.items():
            shared = _SharedTruth(file, legend, settings)
            yield from ((case, shared) for case in sharing)

    def attempt(job: tuple[Case, _SharedTruth]) -> CaseResult | LeftOut:
        case, shared = job
        try:
            return _score_case(case, *shared.prepared(), legend)
        except BadInputError as error:
            # A fresh error, whose traceback holds no volumes.
            return LeftOut(case.name, BadInputError(error.cause, source=error.source))

    results, left_out = [], []
    for done, outcome in enumerate(in_threads(attempt, jobs()), start=1):
        report_progress("scoring", done, len(cases))
        if isinstance(outcome, LeftOut):
            left_out.append(outcome)
        else:
            results.append(outcome)
    group_results(results)
    return results, left_out


def group_results(results: Sequence[CaseResult]) -> None:
    """Give each result its patient and its phases, which depend on the others."""
    _group_by_patient(results)
    _group_by_phase(results)


def _score_case(case: Case, truth: Truth, scorer: Scorer, legend: Legend) -> CaseResult:
    scores, notes, contrast = {}, [], None
    if not len(truth.labels.voxels):
        notes.append("The truth is empty.")
    for model, path in case.predictions.items():
        prediction, note = truth.prediction(path, model)
        scores[model] = scorer.score(prediction, legend.models[model])
        doubt = doubt_about(
            prediction,
            truth.labels,
            same_label_set=with_unnamed(legend.models[model]) == with_unnamed(legend.truth),
        )
        shown = legend.shown(model)
        notes += [f"The prediction of {shown} {each}" for each in (note, doubt) if each]
    lines = [scorer.centreline_mm(vessel) for vessel in CLASSES]
    if case.image and all(map(len, lines)):
        image = volume_of(case.image)
        contrast = Contrast(*(mean_hu(image, line, str(case.image)) for line in lines))
    elif case.image:
        notes.append("It has no phase, which takes both arteries and veins in the truth.")
    return CaseResult(case, scores, contrast, notes, truth.head, truth.unsure_share)


def _group_by_patient(results: Sequence[CaseResult]) -> None:
    units: dict[str, str] = {}
    for result in sorted(results, key=lambda result: not result.case.patient):
        units.setdefault(result.head, result.case.patient or result.case.name)
        result.unit = result.case.patient or units[result.head]


def _group_by_phase(results: Sequence[CaseResult]) -> None:
    patients: dict[str, list[tuple[CaseResult, Contrast]]] = {}
    for result in results:
        if result.contrast:
            patients.setdefault(result.unit, []).append((result, result.contrast))
    for scans in patients.values():
        for (result, _), groups in zip(scans, groups_of([c for _, c in scans]), strict=True):
            result.groups += groups
