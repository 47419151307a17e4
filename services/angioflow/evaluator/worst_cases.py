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
from angioflow.evaluator.targets import answer_to
from angioflow.evaluator.truth import Truth
from angioflow.records.scores import CAVEAT_MARKS
from angioflow.reporting.colours import ARTERY_COLOUR, VEIN_COLOUR, Colour, css
from angioflow.reporting.page import Section, figure, fold, table, wide
from angioflow.reporting.slices import AXIAL, CORONAL, SAGITTAL

_FALSE_COLOUR: Colour = (175, 175, 175)
_MISSED_COLOUR: Colour = (60, 220, 90)
_PICTURED_CASES = 3
_OPEN_ROWS = 10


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
    columns = [
        (t, metric) for t in findings.targets("binary", "artery_vein") for metric in ("dice", "mdc")
    ]
    header = ["case", "model", "phase", *(f"{t.name} {metric_title(m)}" for t, m in columns)]
    rows = [
        [
            result.case.name,
            model,
            result.period,
            *((s := result.score(model, *column)) and _marked(s) for column in columns),
        ]
        for result, model in ranked
    ]
    parts = [wide(table(header, rows[:_OPEN_ROWS]))]
    if more := rows[_OPEN_ROWS:]:
        parts.append(table(header, more, folded_as=f"{len(more)} more"))
    colours = {"true artery or vessel": ARTERY_COLOUR, "true vein": VEIN_COLOUR}
    colours |= {"false": _FALSE_COLOUR, "missed": _MISSED_COLOUR}
    parts.append(legend([(name, css(colour)) for name, colour in colours.items()]))
    cases = list({result.case.name: result for result, _ in ranked}.values())
    shown = dict.fromkeys(range(min(_PICTURED_CASES, len(cases))), "")
    shown.setdefault(len(cases) // 2, ", the median case")
    for rank, remark in shown.items():
        pictures = list(_projections(findings, cases[rank]))
        parts.append(fold(cases[rank].case.name + remark, pictures, opened=rank == 0))
    return Section(
        "Cases, the worst first",
        "A pixel of a projection shows as missed if half of the true voxels behind it are. False "
        "vessels show only where no true one does. "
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
        for target in findings.classes:
            true = truth.labels.select(target.values)
            values, _ = answer_to(target, findings.legend.models[model], merge_sides=False)
            predicted = prediction.select(values)
            found, false = true.within(predicted), predicted[~predicted.within(true)]
            layers = [
                (false[false.on_surface()].points_mm(), _FALSE_COLOUR),
                (
                    true[found].points_mm(),
                    VEIN_COLOUR if target.name == "vein" else ARTERY_COLOUR,
                ),
                (true[~found].points_mm(), _MISSED_COLOUR),
            ]
            for plane in (CORONAL, SAGITTAL, AXIAL):
                picture = projection(layers, plane, extent_mm, float(grid.spacing_zyx_mm.max()))
                yield figure(picture, f"{model}: {target.name}, {plane.name.lower()}")
