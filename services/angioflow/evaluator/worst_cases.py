"""The section of the evaluation's page that ranks the cases and shows the worst."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from markupsafe import Markup

from angioflow.evaluator.cases import CaseResult
from angioflow.evaluator.figures import legend
from angioflow.evaluator.findings import Findings
from angioflow.evaluator.metrics import metric_title
from angioflow.evaluator.projection import projection
from angioflow.evaluator.scoring import Score
from angioflow.evaluator.targets import Target, answer_to
from angioflow.evaluator.truth import Truth
from angioflow.records.scores import CAVEAT_MARKS
from angioflow.reporting.colours import ARTERY_COLOUR, VEIN_COLOUR, Colour, css
from angioflow.reporting.page import Section, figure, fold, table, wide
from angioflow.reporting.slices import AXIAL, CORONAL, SAGITTAL, Plane

_FALSE_COLOUR: Colour = (175, 175, 175)
_MISSED_COLOUR: Colour = (60, 220, 90)
_PICTURED_CASES = 3
_OPEN_ROWS = 10
_Table = tuple[list[str], list[list[str | None]]]


def _standing(scores: Sequence[Score]) -> float:
    """Dice by class where it holds, else binary Dice, else mDC."""
    for wanted in (("artery_vein", "dice"), ("binary", "dice"), ("binary", "mdc")):
        if values := [s.value for s in scores if (s.setting, s.metric) == wanted and not s.caveat]:
            return fmean(values)
    return 1.0


def _marked(score: Score | None) -> str | None:
    return f"{score.value:.3f}{CAVEAT_MARKS[score.caveat]}" if score else None


def worst_cases(findings: Findings) -> Section:
    cases = sorted(findings.results, key=lambda r: fmean(map(_standing, r.scores.values())))
    header, rows = _by_case(findings, cases) if findings.plain else _by_case_and_model(findings)
    parts = [wide(table(header, rows[:_OPEN_ROWS]))]
    if more := rows[_OPEN_ROWS:]:
        parts.append(table(header, more, folded_as=f"{len(more)} more"))
    colours = {f"true {target.name}": _colour(target) for target in findings.classes}
    colours |= {"false": _FALSE_COLOUR, "missed": _MISSED_COLOUR}
    parts.append(legend([(name, css(colour)) for name, colour in colours.items()]))
    shown = dict.fromkeys(range(min(_PICTURED_CASES, len(cases))), "")
    shown.setdefault(len(cases) // 2, ", the median case")
    for rank, remark in shown.items():
        pictures = list(_projections(findings, cases[rank]))
        parts.append(fold(cases[rank].case.name + remark, pictures, opened=rank == 0))
    caption = (
        "The truth stands beside each model, at one scale. A pixel of a projection shows as missed "
        "if half of the true voxels behind it are. False vessels show only where no true one does."
    )
    if len(findings.classes) > 1:
        caption += (
            " A model without classes answers for arteries and veins with one mask, so each class "
            "shows as false in the other's picture."
        )
    return Section("Cases, the worst first", caption, parts)


def _by_case(findings: Findings, cases: Sequence[CaseResult]) -> _Table:
    (vessel,) = findings.classes
    rows = [
        [result.case.name, *(_marked(result.score(m, vessel, "dice")) for m in findings.models)]
        for result in cases
    ]
    return ["Dice of case", *map(findings.legend.shown, findings.models)], rows


def _by_case_and_model(findings: Findings) -> _Table:
    ranked = sorted(
        ((result, model) for result in findings.results for model in findings.models),
        key=lambda pair: _standing(pair[0].scores[pair[1]]),
    )
    columns = [
        (t, metric) for t in findings.targets("binary", "artery_vein") for metric in ("dice", "mdc")
    ]
    phased = any(result.period for result in findings.results)
    rows = [
        [
            result.case.name,
            findings.legend.shown(model),
            *[result.period] * phased,
            *(_marked(result.score(model, *column)) for column in columns),
        ]
        for result, model in ranked
    ]
    titles = [f"{target.name} {metric_title(metric)}" for target, metric in columns]
    return ["case", "model", *["phase"] * phased, *titles], rows


def _colour(target: Target) -> Colour:
    return VEIN_COLOUR if target.name == "vein" else ARTERY_COLOUR


def _projections(findings: Findings, result: CaseResult) -> Iterator[Markup]:
    case = findings.with_files(result.case)
    truth = Truth(case.truth, findings.legend)
    predictions = {m: truth.prediction(path, m)[0] for m, path in case.predictions.items()}
    grid = truth.labels.grid
    shown = [each.voxels.indices_zyx for each in (truth.labels, *predictions.values())]
    shown_mm = grid.points_mm(np.concatenate([zyx[:: 1 + len(zyx) // 200_000] for zyx in shown]))
    if not len(shown_mm):
        return
    extent_mm = np.array([shown_mm.min(axis=0), shown_mm.max(axis=0)])
    voxel_mm = float(grid.spacing_zyx_mm.max())
    for target in findings.classes:
        true = truth.labels.select(target.values)
        rows: dict[Plane, list[Markup]] = {CORONAL: [], SAGITTAL: [], AXIAL: []}
        for model in (None, *predictions):
            predicted, caption = true, "truth"
            if model is not None:
                values, _ = answer_to(target, findings.legend.models[model], merge_sides=False)
                predicted, caption = predictions[model].select(values), findings.legend.shown(model)
                if dice := _marked(result.score(model, target, "dice")):
                    caption += f", Dice {dice}"
            found, false = true.within(predicted), predicted[~predicted.within(true)]
            layers = [
                (false[false.on_surface()].points_mm(), _FALSE_COLOUR),
                (true[found].points_mm(), _colour(target)),
                (true[~found].points_mm(), _MISSED_COLOUR),
            ]
            for plane, row in rows.items():
                row.append(figure(projection(layers, plane, extent_mm, voxel_mm), caption))
        for plane, row in rows.items():
            beside = Markup('<div class="beside">{}</div>').format(Markup().join(row))
            yield fold(f"{target.name}, {plane.name.lower()}", [beside], opened=plane == CORONAL)
