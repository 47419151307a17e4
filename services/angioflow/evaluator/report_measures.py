"""The section of the evaluation's page on counts, lengths and other measurements."""

from markupsafe import Markup

from angioflow.evaluator.cells import number, span
from angioflow.evaluator.figures import Dot, hue, identity_plot
from angioflow.evaluator.findings import Findings
from angioflow.evaluator.measures import Agreement
from angioflow.reporting.page import Section, figure, fold, table, wide

_OPEN_QUANTITIES = 3
_COLUMNS = (
    *("model", "cases", "true mean", "bias", "95% interval"),
    *("mean absolute error", "exact", "correlation"),
)


def measures(findings: Findings) -> Section:
    parts: list[Markup] = []
    for quantity in dict.fromkeys(each.quantity for each in findings.agreements):
        these = [each for each in findings.agreements if each.quantity == quantity]
        content = [wide(table(_COLUMNS, [_row(findings, each) for each in these]))]
        content += [_plot(findings, each) for each in these if each.cases]
        title = quantity.replace("_mm", ", mm").replace("_", " ")
        parts.append(fold(title, content, opened=len(parts) < _OPEN_QUANTITIES))
    return Section(
        "Measurements against the truth's",
        "Bias is the prediction's value less the truth's. A high correlation can go with a large "
        "bias, so read both. On the dashed line the two are equal; each plot has its own scale, "
        "and a larger dot stands for several cases.",
        parts,
    )


def _row(findings: Findings, each: Agreement) -> list[object]:
    def shown(value: float | None, sign: str = "") -> str | None:
        return None if value is None else number(value, sign)

    return [
        findings.legend.shown(each.model),
        f"{each.cases} of {each.cases + each.undefined}" if each.undefined else each.cases,
        shown(each.true_mean),
        shown(each.bias, "+"),
        span(each.low, each.high, "+"),
        shown(each.mean_absolute_error),
        None if each.exact is None else f"{each.exact:.0%}",
        shown(each.correlation),
    ]


def _plot(findings: Findings, agreement: Agreement) -> Markup:
    colour = hue(findings.models.index(agreement.model))
    points = [
        (each.truth, Dot(each.value, each.case, colour))
        for each in findings.measured
        if (each.model, each.quantity) == (agreement.model, agreement.quantity)
        and each.value is not None
    ]
    return figure(
        identity_plot(points, "truth", "prediction"), findings.legend.shown(agreement.model)
    )
