"""The promotion rule: good enough, better overall, and nowhere much worse."""

from collections.abc import Sequence
from statistics import fmean
from typing import TypeVar

from angioflow.catalog.people import with_patients_now
from angioflow.promotion.request import PromotionSettings
from angioflow.records.dataset import HeldOutCase
from angioflow.records.errors import BadInputError
from angioflow.records.models import DICE_FLOOR, Scanned, TrainedModel
from angioflow.records.scores import MeanScore
from angioflow.store.workspace import Workspace

Cell = tuple[str, str, str]
_OWN_PHASES = (("artery", "arterial"), ("vein", "venous"))
CaseT = TypeVar("CaseT", bound=Scanned)


def fair_cases(
    workspace: Workspace, scored: Sequence[TrainedModel], cases: Sequence[CaseT]
) -> list[CaseT]:
    """The test cases that are new to every model. The first model may not have seen any."""
    seen = [sorted(with_patients_now(workspace, model).seen_patients(cases)) for model in scored]
    if seen and seen[0]:
        raise BadInputError(
            f"The model {scored[0].name} was trained on the test patient {', '.join(seen[0])}, so "
            "its scores would flatter it. Train a new one, or move the patient out of the test "
            "set.",
            code="leak",
        )
    # The user may have moved a patient to the test set after an incumbent learned from them.
    fair = [case for case in cases if not any(case.patient in patients for patients in seen)]
    if not fair:
        raise BadInputError(
            f"The model {scored[0].name} cannot be scored: the dataset has no test patient that is "
            f"new to {scored[-1].name}. Add a patient, with the split `test`.",
            code="no_test_set",
        )
    return fair


def with_independent_truth(
    scored: Sequence[TrainedModel], cases: Sequence[HeldOutCase]
) -> tuple[list[HeldOutCase], list[str]]:
    """The cases whose labels did not begin as a scored model's prediction, and notes on the rest.

    The first model is never scored on its own. Only if no other case is left are the incumbent's
    used: they favour it, so they cannot promote a worse model.
    """
    candidate, names = scored[0].name, {model.name for model in scored}
    independent = [case for case in cases if case.truth.model not in names]
    chosen = independent or [case for case in cases if case.truth.model != candidate]
    remedy = "Give a test patient supplied labels, or correct those of another model."
    if not chosen:
        raise BadInputError(
            f"The model {candidate} cannot be scored: every test scan's labels began as its own "
            f"prediction. {remedy}",
            code="no_test_set",
        )
    notes = []
    if dropped := len(cases) - len(chosen):
        notes.append(f"Test scans left out, since a scored model began their labels: {dropped}.")
    if not independent:
        notes.append(
            f"The test labels all began as predictions of {scored[-1].name}, which favours it. "
            + remedy
        )
    return chosen, notes


def gating_scores(scores: Sequence[MeanScore]) -> list[MeanScore]:
    """Dice and clDice by phase, for the finest structures that every model labels."""
    usable = [
        score
        for score in scores
        if score.metric in ("dice", "cldice")
        and score.scans in ("all", "arterial", "venous")
        and score.caveat is None
    ]
    for setting in ("named", "artery_vein"):
        chosen = [score for score in usable if score.setting == setting]
        if {s.model for s in chosen} == {s.model for s in usable}:
            return chosen
    return [score for score in usable if score.setting != "named"]


def judge(
    scores: Sequence[MeanScore], candidate: str, incumbent: str | None, settings: PromotionSettings
) -> tuple[bool, list[str]]:
    """Whether the candidate passes, and why, by the `gating_scores`."""
    new, old = (_cells(scores, name) for name in (candidate, incumbent))
    shared = new.keys() & old.keys() if incumbent else new.keys()
    overall = [cell for cell in shared if cell[1:] == ("all", "dice")]
    if not overall:
        return False, ["The table has no Dice that may decide a promotion."]
    new_dice = fmean(new[cell] for cell in overall)
    if settings.min_dice is None:
        if too_low := _below_the_floor(new):
            return False, [*too_low, "Train for longer, or set promotion.min_dice."]
    elif new_dice <= settings.min_dice:
        return False, [f"Its mean Dice, {new_dice:.3f}, is not above {settings.min_dice:g}."]
    if incumbent is None:
        return True, [f"It is good enough to be the first model (mean Dice {new_dice:.3f})."]
    lacking = sorted({structure for structure, *_ in old.keys() - new.keys()})
    losses = [
        f"It lacks a score for the {structure}, which {incumbent} has." for structure in lacking
    ]
    for cell in sorted(shared):
        if new[cell] < old[cell] - settings.margin:
            structure, scans, metric = cell
            losses.append(
                f"The {structure}'s {metric} on {scans} scans falls from {old[cell]:.3f} to "
                f"{new[cell]:.3f}, by more than {settings.margin:g}."
            )
    old_dice = fmean(old[cell] for cell in overall)
    summary = f"Its mean Dice is {new_dice:.3f}, and that of {incumbent} is {old_dice:.3f}."
    return new_dice > old_dice and not losses, [summary, *losses]


def _below_the_floor(cells: dict[Cell, float]) -> list[str]:
    """Each class is judged in its own phase, since a vein is dark in an arterial scan."""
    dice = {cell[:2]: value for cell, value in cells.items() if cell[2] == "dice"}
    floors = {cell: DICE_FLOOR for cell in _OWN_PHASES if cell in dice}
    # Where no test scan has a class in its own phase, it is faint, but must not be missed outright.
    faint = {structure for structure, _ in _OWN_PHASES} - {structure for structure, _ in floors}
    overall = sorted(cell for cell in dice if cell[1] == "all")
    if floors:
        floors |= {cell: DICE_FLOOR / 2 for cell in overall if cell[0] in faint}
    return [
        f"The {structure}'s Dice on {scans} scans is {dice[structure, scans]:.3f}, and a model "
        f"needs {floor:g} to be promoted"
        + (", since no test scan shows it at its peak." if floor < DICE_FLOOR else ".")
        for (structure, scans), floor in (floors or dict.fromkeys(overall, DICE_FLOOR)).items()
        if dice[structure, scans] < floor
    ]


def _cells(scores: Sequence[MeanScore], model: str | None) -> dict[Cell, float]:
    return {(s.structure, s.scans, s.metric): s.value for s in scores if s.model == model}
