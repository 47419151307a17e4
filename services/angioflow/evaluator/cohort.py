"""Score every case of a cohort, a few at a time, with the work on a shared truth done once."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from angioflow.evaluator.label_maps import LabelMap, as_labelled, on_truth_grid, read_label_map
from angioflow.evaluator.phases import Contrast, groups_of, mean_hu
from angioflow.evaluator.request import EvaluationSettings
from angioflow.evaluator.scoring import Score, Scorer
from angioflow.evaluator.targets import CLASSES
from angioflow.imaging.files import read_volume
from angioflow.imaging.sparse import VoxelSet
from angioflow.records.errors import BadInputError
from angioflow.records.labels import LabelSet
from angioflow.records.scores import Scans, TruthKind
from angioflow.stage.progress import report_progress
from angioflow.stage.threads import in_threads


@dataclass(frozen=True)
class TruthFile:
    path: Path
    kind: TruthKind = "supplied"
    unsure: Path | None = None
    classes: tuple[tuple[int, int], ...] = ()
    """For a file in a finer label set than the cohort's: each value, and what it counts as."""


@dataclass(frozen=True)
class Case:
    name: str
    truth: TruthFile
    predictions: Mapping[str, Path]
    """By model."""
    patient: str | None = None
    image: Path | None = None

    @property
    def unit(self) -> str:
        """What statistics take as independent. Scans that share a truth show one head."""
        return self.patient or str(self.truth.path)


@dataclass(frozen=True)
class Legend:
    """What the values in the files mean."""

    truth: LabelSet
    models: Mapping[str, LabelSet]
    ignore: int | None = None
    """A value of the truth that marks unsure voxels."""


@dataclass(frozen=True)
class LeftOut:
    """A case that no model is scored on, so that all are compared on the same ones."""

    case: str
    error: BadInputError


@dataclass
class CaseResult:
    case: Case
    scores: dict[str, list[Score]]
    """By model."""
    contrast: Contrast | None
    notes: list[str]
    groups: list[Scans] = field(default_factory=lambda: ["all"])


class Truth:
    """A truth's labels, less its unsure voxels, which are taken out of predictions too."""

    def __init__(self, file: TruthFile, legend: Legend) -> None:
        self._legend = legend
        labels = read_label_map(file.path)
        self._unsure: list[VoxelSet] = []
        if file.unsure:
            unsure, _ = on_truth_grid(read_label_map(file.unsure), labels, file.unsure)
            self._unsure.append(unsure.voxels)
        if legend.ignore in labels.distinct:
            self._unsure.append(labels.voxels[labels.values == legend.ignore])
        labels = self._sure(labels)
        if file.classes:
            values = labels.values.copy()
            for value, counted_as in file.classes:
                values[labels.values == value] = counted_as
            labels = LabelMap(labels.voxels, values)
        self.labels = as_labelled(labels, legend.truth, file.path, "--labels")

    def prediction(self, path: Path, model: str) -> tuple[LabelMap, str | None]:
        """On this truth's grid, and a note if it had to be resampled."""
        label_set = self._legend.models[model]
        labels = read_label_map(path)
        if label_set == self._legend.truth and self._legend.ignore in labels.distinct:
            labels = labels.where(labels.values != self._legend.ignore)
        labels = as_labelled(labels, label_set, path, "--prediction-labels")
        labels, note = on_truth_grid(labels, self.labels, path)
        return self._sure(labels), note

    def _sure(self, labels: LabelMap) -> LabelMap:
        for unsure in self._unsure:
            labels = labels.without(unsure)
        return labels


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
    _group_by_phase(results)
    return results, left_out


def _score_case(case: Case, truth: Truth, scorer: Scorer, legend: Legend) -> CaseResult:
    scores, notes, contrast = {}, [], None
    if not len(truth.labels.voxels):
        notes.append("The truth is empty.")
    for model, path in case.predictions.items():
        prediction, note = truth.prediction(path, model)
        scores[model] = scorer.score(prediction, legend.models[model])
        notes += [f"The prediction of {model} was {note}."] if note else []
        if not len(prediction.voxels):
            notes.append(f"The prediction of {model} is empty.")
        elif len(truth.labels.voxels) and not np.any(prediction.voxels.within(truth.labels.voxels)):
            notes.append(f"The prediction of {model} touches no true vessel: is it of this scan?")
    lines = [scorer.centreline_mm(vessel) for vessel in CLASSES]
    if case.image and all(map(len, lines)):
        image = read_volume(case.image)
        contrast = Contrast(*(mean_hu(image, line, case.image) for line in lines))
    elif case.image:
        notes.append("It has no phase, which takes both arteries and veins in the truth.")
    return CaseResult(case, scores, contrast, notes)


def _group_by_phase(results: Sequence[CaseResult]) -> None:
    patients: dict[str, list[tuple[CaseResult, Contrast]]] = {}
    for result in results:
        if result.contrast:
            patients.setdefault(result.case.unit, []).append((result, result.contrast))
    for scans in patients.values():
        for (result, _), groups in zip(scans, groups_of([c for _, c in scans]), strict=True):
            result.groups += groups
