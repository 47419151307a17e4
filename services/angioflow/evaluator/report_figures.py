"""The sections of the evaluation's page that are made of pictures."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import numpy as np
from markupsafe import Markup

from angioflow.evaluator.cohort import CaseResult, Truth
from angioflow.evaluator.figures import (
    FALSE_COLOUR,
    MISSED_COLOUR,
    BoxRow,
    Dot,
    box_plot,
    hue,
    legend,
    projection,
    scatter_plot,
)
from angioflow.evaluator.findings import Findings
from angioflow.evaluator.metrics import metric_column, metric_of, metric_title
from angioflow.evaluator.scoring import Score
from angioflow.evaluator.targets import Target, answer_to, targets_of
from angioflow.records.scores import CAVEAT_MARKS, Scans
from angioflow.reporting.colours import ARTERY_COLOUR, VEIN_COLOUR, css
from angioflow.reporting.page import Section, figure, table
from angioflow.reporting.slices import AXIAL, CORONAL, SAGITTAL

SCANS_TITLES: dict[Scans, str] = {
    "all": "all",
    "peak_arterial": "best arterial of each patient",
    "not_early": "all but early arterial",
    "arterial": "arterial",
    "venous": "venous",
}
_PICTURED_CASES = 3
_OPEN_ROWS = 10
_PHASES: dict[str, Callable[[CaseResult], bool]] = {
    "early arterial": lambda result: "not_early" not in result.groups,
    "arterial": lambda result: {"arterial", "not_early"} <= set(result.groups),
    "venous": lambda result: {"venous", "not_early"} <= set(result.groups),
}


def _targets(findings: Findings, setting: str | None = None) -> list[Target]:
    targets = targets_of(findings.legend.truth, findings.settings.merge_sides)
    return [t for t in targets if (t.setting == setting if setting else t.setting != "named")]


def _classes(findings: Findings) -> list[Target]:
    return _targets(findings, "artery_vein") or _targets(findings, "binary")


def _score(result: CaseResult, model: str, target: Target, metric: str) -> Score | None:
    wanted = (target.setting, target.name, metric)
    return next((score for score in result.scores[model] if score[:3] == wanted), None)


def _row(
    label: str, findings: Findings, results: Sequence[CaseResult], target: Target, metric: str
) -> BoxRow:
    boxes, marks = [], set()
    for index, model in enumerate(findings.models):
        scores = [(r.case.name, s) for r in results if (s := _score(r, model, target, metric))]
        boxes.append((hue(index), [Dot(s.value, case, hue(index)) for case, s in scores]))
        marks |= {CAVEAT_MARKS[score.caveat] for _, score in scores}
    return BoxRow(label + "".join(sorted(marks)), boxes)


def _plot(rows: Sequence[BoxRow], metric: str) -> list[Markup]:
    rows = [row for row in rows if any(dots for _, dots in row.boxes)]
    share = metric_of(metric).kind == "share"
    return [box_plot(rows, metric_title(metric, arrow=True), share=share)] if rows else []


def _model_legend(findings: Findings) -> Markup:
    return legend([(model, hue(index)) for index, model in enumerate(findings.models)])


def distributions(findings: Findings) -> Section | None:
    if len(findings.results) < 2:
        return None
    parts = [_model_legend(findings)]
    for name in ("dice", "cldice", "mdc", "adhd", "hd95", "avd"):
        metric = metric_column(name, findings.settings.unit)
        rows = [_row(t.name, findings, findings.results, t, metric) for t in _targets(findings)]
        parts += _plot(rows, metric)
    return Section("Spread over cases", "Each dot is a case; point at one for its name.", parts)


def by_name(findings: Findings) -> list[Markup]:
    results = [r for r in findings.results if not r.contrast or "not_early" in r.groups]
    rows = [_row(t.name, findings, results, t, "mdc") for t in _targets(findings, "named")]
    rows = [row for row in rows if any(dots for _, dots in row.boxes)]
    half = (len(rows) + 1) // 2
    plots = [*_plot(rows[:half], "mdc"), *_plot(rows[half:], "mdc")]
    return [_model_legend(findings), *plots] if plots else []


def by_phase(findings: Findings) -> Section | None:
    phased = [result for result in findings.results if result.contrast]
    if not phased:
        return None
    metrics = ("mdc", metric_column("adhd", findings.settings.unit))
    parts = [_model_legend(findings)]
    for metric in metrics:
        rows = [
            _row(f"{target.name}, {phase}", findings, list(filter(test, phased)), target, metric)
            for target in _classes(findings)
            for phase, test in _PHASES.items()
        ]
        parts += _plot(rows, metric)
    colours = {patient: hue(index) for index, patient in enumerate(findings.patients)}
    for model in findings.models:
        plots = []
        for target, metric in ((t, m) for t in _classes(findings) for m in metrics):
            points = [
                (
                    r.contrast.artery_hu - r.contrast.vein_hu,
                    Dot(score.value, r.case.name, colours[r.case.unit]),
                )
                for r in phased
                if r.contrast and (score := _score(r, model, target, metric))
            ]
            x_label = "← venous · artery minus vein, HU · arterial →"
            y_label = f"{target.name}: {metric_title(metric)}"
            plots.append(scatter_plot(points, x_label, y_label, share=metric == "mdc"))
        parts.append(_fold(f"Each scan of {model}, coloured by patient", plots, len(parts) < 4))
    return Section(
        "By contrast phase",
        "A scan is arterial if its mean HU is higher on the true arteries' centrelines than on "
        "the veins'. A vessel that holds no contrast can hardly be found, so look at each class "
        "in its own phase first.",
        parts,
    )


def _fold(summary: str, parts: Sequence[Markup], opened: bool) -> Markup:
    return Markup('<details{}><summary>{}</summary><div class="parts">{}</div></details>').format(
        " open" if opened else "", summary, Markup().join(parts)
    )


def _standing(scores: Sequence[Score]) -> float:
    """Dice by class where it holds, else binary Dice, else mDC."""
    for wanted in (("artery_vein", "dice"), ("binary", "dice"), ("binary", "mdc")):
        if values := [s.value for s in scores if (s.setting, s.metric) == wanted and not s.caveat]:
            return fmean(values)
    return 1.0


def _marked(score: Score) -> str:
    return f"{score.value:.3f}{CAVEAT_MARKS[score.caveat]}"


def worst_cases(findings: Findings) -> Section:
    ranked = sorted(
        ((result, model) for result in findings.results for model in findings.models),
        key=lambda pair: _standing(pair[0].scores[pair[1]]),
    )
    columns = [(t, metric) for t in _targets(findings) for metric in ("dice", "mdc")]
    header = ["case", "model", "phase", *(f"{t.name} {metric_title(m)}" for t, m in columns)]
    rows = [
        [
            result.case.name,
            model,
            result.contrast and next(name for name, test in _PHASES.items() if test(result)),
            *((s := _score(result, model, *column)) and _marked(s) for column in columns),
        ]
        for result, model in ranked
    ]
    parts = [Markup('<div class="wide">{}</div>').format(table(header, rows[:_OPEN_ROWS]))]
    if more := rows[_OPEN_ROWS:]:
        parts.append(table(header, more, folded_as=f"{len(more)} more"))
    colours = {"true artery or vessel": ARTERY_COLOUR, "true vein": VEIN_COLOUR}
    colours |= {"false": FALSE_COLOUR, "missed": MISSED_COLOUR}
    parts.append(legend([(name, css(colour)) for name, colour in colours.items()]))
    cases = list({result.case.name: result for result, _ in ranked}.values())
    shown = dict.fromkeys(range(min(_PICTURED_CASES, len(cases))), "")
    shown.setdefault(len(cases) // 2, ", the median case")
    for rank, remark in shown.items():
        pictures = list(_projections(findings, cases[rank]))
        parts.append(_fold(cases[rank].case.name + remark, pictures, rank == 0))
    return Section(
        "Cases, the worst first",
        "In the projections, missed vessels are drawn over true ones, and those over false ones. "
        "A model without classes answers for arteries and veins with one mask, so each class "
        "shows as false in the other's picture.",
        parts,
    )


def _projections(findings: Findings, result: CaseResult) -> Iterator[Markup]:
    truth = Truth(result.case.truth, findings.legend)
    grid = truth.labels.grid
    for model, path in result.case.predictions.items():
        prediction, _ = truth.prediction(path, model)
        shown = np.concatenate([truth.labels.voxels.indices_zyx, prediction.voxels.indices_zyx])
        if not len(shown):
            continue
        shown_mm = grid.points_mm(shown[:: 1 + len(shown) // 200_000])
        extent_mm = np.array([shown_mm.min(axis=0), shown_mm.max(axis=0)])
        for target in _classes(findings):
            true = truth.labels.select(target.values)
            values, _ = answer_to(target, findings.legend.models[model], merge_sides=False)
            predicted = prediction.select(values)
            found, false = true.within(predicted), predicted[~predicted.within(true)]
            layers = [
                (false[false.on_surface()].points_mm(), FALSE_COLOUR),
                (
                    true[found].points_mm(),
                    VEIN_COLOUR if target.name == "vein" else ARTERY_COLOUR,
                ),
                (true[~found].points_mm(), MISSED_COLOUR),
            ]
            for plane in (CORONAL, SAGITTAL, AXIAL):
                picture = projection(layers, plane, extent_mm, float(grid.spacing_zyx_mm.max()))
                yield figure(picture, f"{model}: {target.name}, {plane.name.lower()}")
