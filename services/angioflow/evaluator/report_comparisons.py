"""The section of the evaluation's page that compares the models."""

from collections.abc import Sequence

from markupsafe import Markup

from angioflow.evaluator.cells import number, span, stacked
from angioflow.evaluator.findings import Findings
from angioflow.evaluator.metrics import LEADING, metric_columns, metric_title
from angioflow.evaluator.report_figures import SCANS_TITLES
from angioflow.evaluator.summary import Comparison
from angioflow.records.scores import CAVEAT_MARKS
from angioflow.reporting.page import Section, table, wide

_LEVEL = 0.05
_WITHHELD = "not tested"


def comparisons(findings: Findings) -> Section | None:
    if len(findings.models) < 2:
        return None
    caption = (
        "The first model less the second, above its 95% interval and the adjusted p-value of a "
        f"paired permutation test over patients; bold where that is under {_LEVEL}. The adjustment "
        "covers all tests that belong together; the intervals are not adjusted. With n patients "
        "no p-value can be under 2 / 2ⁿ, so a small test set shows little."
    )
    if len(findings.settings.units) > 1:
        caption += " Distances are tested once, in millimetres."
    if findings.legend.undertrained:
        caption += f" Where an undertrained model loses, it is {_WITHHELD}."
    parts = [Markup("<p>A test takes at least two patients.</p>")]
    if findings.comparisons:
        parts = [wide(_leading(findings)), _all(findings, findings.comparisons)]
    return Section("Differences between models", caption, parts)


def _models(findings: Findings, each: Comparison) -> str:
    return f"{findings.legend.shown(each.model)} minus {findings.legend.shown(each.against)}"


def _bold_if_significant(text: str, each: Comparison) -> str:
    significant = each.p_adjusted is not None and each.p_adjusted < _LEVEL
    return Markup("<b>{}</b>").format(text) if significant else text


def _leading(findings: Findings) -> Markup:
    """A row for each pair of models and structure, and a column for each metric."""
    names = LEADING if findings.plain else (*LEADING, "mdc")
    columns = metric_columns(names, findings.settings.units[:1])
    rows: dict[tuple[str, ...], dict[str, Markup]] = {}
    for each in findings.comparisons:
        if each.metric in columns and each.scans == "all" and each.setting != "named":
            text = number(each.difference, "+") + CAVEAT_MARKS[each.caveat]
            test = Markup("{}<br>p {:.2g}").format
            below = (
                _WITHHELD
                if each.p_adjusted is None
                else test(span(each.low, each.high, "+"), each.p_adjusted)
            )
            key = (*[each.structure] * (not findings.plain), _models(findings, each))
            rows.setdefault(key, {})[each.metric] = stacked(_bold_if_significant(text, each), below)
    titles = [metric_title(column, arrow=True) for column in columns]
    return table(
        [*["structure"] * (not findings.plain), "models", *titles],
        ([*key, *map(cells.get, columns)] for key, cells in rows.items()),
    )


def _all(findings: Findings, every: Sequence[Comparison]) -> Markup:
    first = 2 if findings.plain else 0
    rows = [
        (
            each.structure,
            SCANS_TITLES[each.scans],
            metric_title(each.metric, arrow=True) + CAVEAT_MARKS[each.caveat],
            _models(findings, each),
            number(each.difference, "+"),
            span(each.low, each.high, "+"),
            each.patients,
            _WITHHELD if each.p is None else f"{each.p:.2g}",
            each.p_adjusted and _bold_if_significant(f"{each.p_adjusted:.2g}", each),
        )[first:]
        for each in every
    ]
    columns = ("structure", "scans", "metric", "models", "difference", "95% interval", "n", "p")
    return table((*columns, "p, adjusted")[first:], rows, folded_as=f"All {len(rows)} comparisons")
