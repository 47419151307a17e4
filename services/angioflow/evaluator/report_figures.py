"""The sections of the evaluation's page that are made of plots."""

from collections.abc import Sequence

from markupsafe import Markup

from angioflow.evaluator.cases import EARLY, CaseResult
from angioflow.evaluator.figures import BoxRow, Dot, box_plot, hue, legend, scatter_plot
from angioflow.evaluator.findings import Findings
from angioflow.evaluator.metrics import (
    LEADING,
    metric_column,
    metric_columns,
    metric_of,
    metric_title,
)
from angioflow.evaluator.targets import Target
from angioflow.records.scores import CAVEAT_MARKS, Scans
from angioflow.reporting.page import Section, fold

SCANS_TITLES: dict[Scans, str] = {
    "all": "all",
    "peak_arterial": "best arterial of each patient",
    "not_early": "all but early arterial",
    "arterial": "arterial",
    "venous": "venous",
}


def _row(
    label: str, findings: Findings, results: Sequence[CaseResult], target: Target, metric: str
) -> BoxRow:
    boxes, marks = [], set()
    for index, model in enumerate(findings.models):
        scores = [(r.case.name, s) for r in results if (s := r.score(model, target, metric))]
        boxes.append((hue(index), [Dot(s.value, case, hue(index)) for case, s in scores]))
        marks |= {CAVEAT_MARKS[score.caveat] for _, score in scores}
    return BoxRow(label + "".join(sorted(marks)), boxes)


def _plot(rows: Sequence[BoxRow], metric: str) -> list[Markup]:
    rows = [row for row in rows if any(dots for _, dots in row.boxes)]
    share = metric_of(metric).kind == "share"
    return [box_plot(rows, metric_title(metric, arrow=True), share=share)] if rows else []


def _model_legend(findings: Findings) -> Markup:
    return legend([(findings.legend.shown(m), hue(n)) for n, m in enumerate(findings.models)])


def distributions(findings: Findings) -> Section | None:
    if len(findings.results) < 2:
        return None
    names, units = (*LEADING, "mdc", "adhd"), findings.settings.units
    first = metric_columns(LEADING if findings.plain else names, units[:1])
    more = [column for column in metric_columns(names, units) if column not in first]
    parts = [] if findings.plain else [_model_legend(findings)]
    parts += [plot for metric in first for plot in _spread(findings, metric)]
    if plots := [plot for metric in more for plot in _spread(findings, metric)]:
        parts.append(fold("; ".join(map(metric_title, more)), plots, opened=False))
    return Section("Spread over cases", "Each dot is a case; point at one for its name.", parts)


def _spread(findings: Findings, metric: str) -> list[Markup]:
    """A row for each structure or, if there is but one, for each model."""
    targets = findings.targets("binary", "artery_vein")
    rows = [_row(target.name, findings, findings.results, target, metric) for target in targets]
    if findings.plain:
        boxes = zip(findings.models, rows[0].boxes, strict=True)
        rows = [BoxRow(findings.legend.shown(model), [box]) for model, box in boxes]
    return _plot(rows, metric)


def by_name(findings: Findings) -> list[Markup]:
    results = [r for r in findings.results if r.period != EARLY]
    rows = [_row(t.name, findings, results, t, "mdc") for t in findings.targets("named")]
    rows = [row for row in rows if any(dots for _, dots in row.boxes)]
    half = (len(rows) + 1) // 2
    plots = [*_plot(rows[:half], "mdc"), *_plot(rows[half:], "mdc")]
    return [_model_legend(findings), *plots] if plots else []


def by_phase(findings: Findings) -> Section | None:
    phased = [result for result in findings.results if result.contrast]
    if not phased:
        return None
    metrics = ("mdc", metric_column("adhd", findings.settings.units[0]))
    parts = [_model_legend(findings)]
    for metric in metrics:
        rows = [
            _row(
                f"{target.name}, {phase}",
                findings,
                [r for r in phased if r.period == phase],
                target,
                metric,
            )
            for target in findings.classes
            for phase in (EARLY, "arterial", "venous")
        ]
        parts += _plot(rows, metric)
    colours = {patient: hue(index) for index, patient in enumerate(findings.patients)}
    for model in findings.models:
        plots = []
        for target, metric in ((t, m) for t in findings.classes for m in metrics):
            points = [
                (
                    r.contrast.artery_hu - r.contrast.vein_hu,
                    Dot(score.value, r.case.name, colours[r.unit]),
                )
                for r in phased
                if r.contrast and (score := r.score(model, target, metric))
            ]
            x_label = "← venous · artery minus vein, HU · arterial →"
            y_label = f"{target.name}: {metric_title(metric)}"
            plots.append(scatter_plot(points, x_label, y_label, share=metric == "mdc"))
        title = f"Each scan of {findings.legend.shown(model)}, coloured by patient"
        parts.append(fold(title, plots, opened=len(parts) < 4))
    return Section(
        "By contrast phase",
        "A scan is arterial if its mean HU is higher on the true arteries' centrelines than on "
        "the veins'. A vessel that holds no contrast can hardly be found, so look at each class "
        "in its own phase first.",
        parts,
    )
