"""The evaluation's page: its tables. Plots are in `report_figures`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from markupsafe import Markup

from angioflow.evaluator import report_figures
from angioflow.evaluator.findings import Findings
from angioflow.evaluator.metrics import METRICS, metric_column, metric_title
from angioflow.evaluator.report_figures import SCANS_TITLES
from angioflow.evaluator.scoring import missed_mm
from angioflow.evaluator.summary import Comparison
from angioflow.evaluator.worst_cases import worst_cases
from angioflow.records.scores import CAVEAT_MARKS, MeanScore, Scans, Setting
from angioflow.reporting.page import Section, banner, table, wide, write_page

_OPEN_NOTES = 6
_LEVEL = 0.05


def write_report(path: Path, findings: Findings) -> None:
    sections = [
        _binary(findings),
        _by_class(findings),
        report_figures.distributions(findings),
        _comparison(findings),
        report_figures.by_phase(findings),
        _named(findings),
        _by_radius(findings),
        worst_cases(findings),
        _definitions(findings),
    ]
    title = f"{findings.measure.capitalize()} of {', '.join(findings.models)}"
    write_page(path, title, [s for s in sections if s and s.parts], top=_top(findings))


def _top(findings: Findings) -> Markup:
    top = Markup()
    if findings.left_out:
        headline = f"Incomplete: {_counted(len(findings.left_out), 'case')} could not be scored"
        lines = [f"{each.case}: {each.error}" for each in findings.left_out]
        top += banner(headline, lines, tone="fail")
    scope = _counted(len(findings.results), "case")
    if all(result.case.patient for result in findings.results):
        scope += f" of {_counted(len(findings.patients), 'patient')}"
    kinds = " and ".join(findings.truth_kinds)
    headline = f"{scope}, against {kinds} labels ({findings.legend.truth.name})"
    case_notes = findings.case_notes
    top += banner(headline, [*findings.notes, *case_notes[:_OPEN_NOTES]])
    if more := case_notes[_OPEN_NOTES:]:
        top += table(["note"], ([note] for note in more), folded_as=f"{len(more)} more notes")
    return top


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _number(value: float) -> str:
    return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


def _cell(mean: MeanScore) -> Markup:
    text = Markup("<b>{}</b>{}").format(_number(mean.value), CAVEAT_MARKS[mean.caveat])
    if mean.sd is None or mean.low is None or mean.high is None:
        return text
    return Markup(
        '<span style="white-space: nowrap">{} ±{}<br><small>{} to {}</small></span>'
    ).format(text, _number(mean.sd), _number(mean.low), _number(mean.high))


def _score_tables(
    findings: Findings, setting: Setting, scans: Sequence[Scans], *, folded_as: str | None = None
) -> list[Markup]:
    """The paper's metrics in one table, and those that count false positives in another."""
    tables = []
    for recall in (True, False):
        names = [name for name, metric in METRICS.items() if metric.recall == recall]
        columns = [metric_column(name, findings.settings.unit) for name in names]
        rows: dict[tuple[Scans, str, str], dict[str, MeanScore]] = {}
        for mean in findings.means:
            if mean.setting == setting and mean.scans in scans and mean.metric in columns:
                rows.setdefault((mean.scans, mean.structure, mean.model), {})[mean.metric] = mean
        if not rows:
            continue
        by_scans = len({key[0] for key in rows}) > 1
        lines = [
            [
                *([SCANS_TITLES[group]] if by_scans else []),
                structure,
                model,
                max(mean.cases for mean in cells.values()),
                *(_cell(cells[column]) if column in cells else None for column in columns),
            ]
            for (group, structure, model), cells in sorted(
                rows.items(), key=lambda row: scans.index(row[0][0])
            )
        ]
        header = [*(["scans"] if by_scans else []), "structure", "model", "cases"]
        titles = [metric_title(column, arrow=True) for column in columns]
        folded = folded_as and f"{folded_as}: {', '.join(METRICS[name].title for name in names)}"
        tables.append(wide(table([*header, *titles], lines, folded_as=folded)))
    return tables


def _binary(findings: Findings) -> Section:
    return Section(
        "Vessel against background",
        "The mean over patients ± its standard deviation, above its 95% interval. mDC, tSens and "
        "adHD see only what was missed, and a model that marks everything does well on them: read "
        "them beside Dice and precision.",
        _score_tables(findings, "binary", ["all"])
        + _score_tables(findings, "binary", list(SCANS_TITLES)[1:], folded_as="By phase"),
    )


def _by_class(findings: Findings) -> Section:
    return Section(
        "Artery against vein",
        "An artery that was called a vein is missed as an artery and false as a vein.",
        _score_tables(findings, "artery_vein", ["all", "peak_arterial"])
        + _score_tables(
            findings, "artery_vein", ["not_early", "arterial", "venous"], folded_as="By phase"
        ),
    )


def _named(findings: Findings) -> Section:
    plot = report_figures.by_name(findings)
    return Section(
        "Named vessels",
        "A vessel counts in each case whose truth holds it, found or not. Dice and the metrics "
        "beside it also count the cases where a model made it up, so their number differs by "
        "model. Where phases are known, the plot leaves out early arterial scans.",
        plot + _score_tables(findings, "named", ["all", "not_early"], folded_as="Table"),
    )


def _by_radius(findings: Findings) -> Section:
    return Section(
        "By vessel radius",
        "Wide vessels hold most voxels, so they hide thin ones in every other table. The radius "
        "is the true vessel's, at the nearest point of its centreline.",
        _score_tables(findings, "radius", ["all"]),
    )


def _comparison(findings: Findings) -> Section | None:
    if len(findings.models) < 2:
        return None
    main: list[Comparison] = []
    rest: list[Comparison] = []
    for each in findings.comparisons:
        leading = each.metric in ("dice", "cldice", "mdc") and each.setting != "named"
        (main if leading and each.scans == "all" else rest).append(each)
    parts = [wide(_comparison_table(main))] if main else []
    if rest:
        parts.append(_comparison_table(rest, f"{len(rest)} more comparisons"))
    return Section(
        "Differences between models",
        "A paired permutation test over patients. The adjustment covers all tests of one "
        "setting and group of scans; the intervals are not adjusted. With n patients no p-value "
        "can be under 2 / 2ⁿ, so a small test set shows little.",
        parts or [Markup("<p>A test takes at least two patients.</p>")],
    )


def _comparison_table(comparisons: Iterable[Comparison], folded_as: str | None = None) -> Markup:
    rows = [
        (
            each.structure,
            SCANS_TITLES[each.scans],
            metric_title(each.metric, arrow=True) + CAVEAT_MARKS[each.caveat],
            f"{each.model} minus {each.against}",
            f"{each.difference:+.3f}",
            f"{each.low:+.3f} to {each.high:+.3f}",
            each.patients,
            f"{each.p:.2g}",
            Markup("<b>{:.2g}</b>" if each.p_adjusted < _LEVEL else "{:.2g}").format(
                each.p_adjusted
            ),
        )
        for each in comparisons
    ]
    columns = ("structure", "scans", "metric", "models", "difference", "95% interval", "n", "p")
    return table((*columns, "p, adjusted"), rows, folded_as=folded_as)


def _definitions(findings: Findings) -> Section:
    settings = findings.settings
    return Section(
        "Definitions",
        "A structure that one side lacks scores 0, and lies at a distance of "
        f"{missed_mm(findings.legend.truth, settings):g} mm. The tolerance of surface Dice is "
        f"{settings.tolerance:g} {settings.unit}. Unsure voxels are left out of both sides.",
        [table(("metric", "meaning"), ((m.title, m.meaning) for m in METRICS.values()))],
    )
