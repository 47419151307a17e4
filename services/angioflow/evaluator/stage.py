"""Score the models of a run against one snapshot of test labels."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from angioflow.evaluator.cases import Case, CaseResult, Legend, TruthFile
from angioflow.evaluator.cohort import group_results, score_cohort
from angioflow.evaluator.findings import Findings
from angioflow.evaluator.outputs import REPORT, SUMMARY, TABLE, write_outputs
from angioflow.evaluator.phases import Contrast
from angioflow.evaluator.request import (
    EvaluationRequest,
    EvaluationSettings,
    ScoredScan,
    ScoringRequest,
    StudyScores,
    common_label_set,
)
from angioflow.evaluator.scoring import Score
from angioflow.records.base import Artifact
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY, ARTERY_VEIN, VEIN, LabelSet
from angioflow.records.scores import Evaluation
from angioflow.stage.runner import Attempt


def run(request: EvaluationRequest, attempt: Attempt) -> Evaluation:
    models = list(request.scans[0].predictions)
    if not models or any(scan.predictions.keys() != set(models) for scan in request.scans):
        raise BadInputError("Every test scan needs a prediction of every model.")
    named = {*request.undertrained, *(model for scan in request.scans for model in scan.measures)}
    if unknown := sorted(named - set(models)):
        raise BadInputError(f"{unknown[0]} is not among the scored models: {', '.join(models)}.")
    truth_sets = [scan.truth.label_set for scan in request.scans]
    legend = Legend(
        truth=common_label_set(truth_sets),
        models={model: request.prediction_labels.get(model, ARTERY_VEIN) for model in models},
        undertrained=tuple(model for model in models if model in request.undertrained),
    )
    scans = {scan.case: scan for scan in request.scans}
    if request.scores is None:
        cases = [_case(scan, legend.truth, attempt.fetch) for scan in request.scans]
        cases = _with_whole_truths(cases) if request.whole_truth else cases
        findings = Findings(_scored(cases, legend, request.settings), legend, request.settings)
    else:
        cases = [_case(scan, legend.truth, lambda file: Path(file.key)) for scan in request.scans]
        findings = Findings(
            _joined(cases, request.scores, attempt),
            legend,
            request.settings,
            with_files=lambda case: _case(scans[case.name], legend.truth, attempt.fetch),
        )
    findings = replace(findings, remarks=request.notes)
    files = {name: attempt.keep(name) for name in write_outputs(attempt.path, findings)}
    return Evaluation(
        models=models,
        snapshot=_snapshot(request),
        patients=findings.patients,
        truth_kinds=findings.truth_kinds,
        scores=[mean for mean in findings.means if mean.overall],
        table=files.pop(TABLE),
        summary=files.pop(SUMMARY),
        report=files.pop(REPORT),
        other_tables=list(files.values()),
    )


def score_study(request: ScoringRequest, attempt: Attempt) -> StudyScores:
    legend = Legend(truth=request.truth_set, models={request.model: request.label_set})
    cases = [_case(scan, legend.truth, attempt.fetch) for scan in request.scans]
    rows = [
        {
            "case": result.case.name,
            "scores": result.scores,
            "contrast": result.contrast and asdict(result.contrast),
            "notes": result.notes,
            # An empty truth is told by its path, which is this machine's own.
            "head": result.case.patient if "/" in result.head else result.head,
            "unsure_share": result.unsure_share,
        }
        for result in _scored(cases, legend, request.settings)
    ]
    attempt.path("scores.json").write_text(json.dumps(rows), encoding="utf-8")
    return StudyScores(scores=attempt.keep("scores.json"))


def _scored(cases: list[Case], legend: Legend, settings: EvaluationSettings) -> list[CaseResult]:
    results, left_out = score_cohort(cases, legend, settings)
    if left_out:
        # A promotion must not rest on the cases that happened to be readable.
        raise BadInputError(f"Test scan {left_out[0].case}: {left_out[0].error.cause}")
    return results


def _joined(cases: list[Case], files: list[Artifact], attempt: Attempt) -> list[CaseResult]:
    """The results of `score_study` for each model, as if all had been scored together."""
    by_case: dict[str, list[dict[str, Any]]] = {case.name: [] for case in cases}
    for path in attempt.workspace.store.each(attempt.fetch, files):
        for row in json.loads(path.read_bytes()):
            by_case[row["case"]].append(row)
    results = []
    for case in cases:
        rows = by_case[case.name]
        found = {model: scores for row in rows for model, scores in row["scores"].items()}
        if found.keys() != case.predictions.keys():
            raise BadInputError(f"Test scan {case.name} was not scored for every model.")
        scores = {model: [Score(*each) for each in found[model]] for model in case.predictions}
        notes = list(dict.fromkeys(note for row in rows for note in row["notes"]))
        first = rows[0]
        contrast = Contrast(**first["contrast"]) if first["contrast"] else None
        results.append(
            CaseResult(case, scores, contrast, notes, first["head"], first["unsure_share"])
        )
    group_results(results)
    return results


def _case(scan: ScoredScan, common: LabelSet, fetch: Callable[[Artifact], Path]) -> Case:
    truth = scan.truth
    unsure = fetch(truth.unsure) if truth.unsure else None
    structures = truth.label_set.structures
    finer = structures if structures != common.structures else []
    classes = tuple((s.value, ARTERY if s.vessel == "artery" else VEIN) for s in finer)
    return Case(
        name=scan.case,
        truth=TruthFile(fetch(truth.labels), truth.truth_kind, unsure, classes),
        predictions={model: fetch(labels) for model, labels in scan.predictions.items()},
        patient=scan.patient,
        image=fetch(scan.image) if scan.image else None,
        true_measures=scan.true_measures,
        measures=scan.measures,
    )


def _with_whole_truths(cases: list[Case]) -> list[Case]:
    """Cases that share a truth go on sharing it."""
    predicted: dict[TruthFile, list[Path]] = {}
    for case in cases:
        files = (path for path in case.predictions.values() if isinstance(path, Path))
        predicted.setdefault(case.truth, []).extend(files)
    whole = {truth: replace(truth, widened_to=tuple(paths)) for truth, paths in predicted.items()}
    return [replace(case, truth=whole[case.truth]) for case in cases]


def _snapshot(request: EvaluationRequest) -> str:
    content = sorted(
        (scan.case, scan.truth.labels.sha256, scan.truth.unsure.sha256 if scan.truth.unsure else "")
        for scan in request.scans
    )
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:24]
