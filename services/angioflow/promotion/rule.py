"""The promotion rule: better overall, and nowhere much worse."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from angioflow.promotion.request import PromotionSettings
from angioflow.records.dataset import Case
from angioflow.records.errors import BadInputError
from angioflow.records.models import TrainedModel
from angioflow.records.scores import MeanScore

Cell = tuple[str, str, str]


def require_unseen(model: TrainedModel, cases: Iterable[Case]) -> None:
    if seen := sorted({case.patient for case in cases if model.has_seen(case)}):
        raise BadInputError(
            f"The model {model.name} was trained on the test patient {', '.join(seen)}, so its "
            "scores would flatter it. Train a new one, or move the patient out of the test set.",
            code="leak",
        )


def gating_scores(scores: Sequence[MeanScore]) -> list[MeanScore]:
    """Dice and clDice by class and phase; of all vessels too, if a model has no classes."""
    usable = [
        score
        for score in scores
        if score.metric in ("dice", "cldice")
        and score.scans in ("all", "arterial", "venous")
        and score.caveat is None
    ]
    by_class = [score for score in usable if score.setting == "artery_vein"]
    return by_class if {s.model for s in by_class} == {s.model for s in usable} else usable


def judge(
    scores: Sequence[MeanScore], candidate: str, rival: str | None, settings: PromotionSettings
) -> tuple[bool, list[str]]:
    """Whether the candidate passes, and why, by the `gating_scores`."""
    new, old = (_cells(scores, name) for name in (candidate, rival))
    shared = new.keys() & old.keys() if rival else new.keys()
    overall = [cell for cell in shared if cell[1:] == ("all", "dice")]
    if not overall:
        return False, ["The table has no Dice that may decide a promotion."]
    new_dice = fmean(new[cell] for cell in overall)
    if new_dice <= settings.min_dice:
        return False, [f"Its mean Dice, {new_dice:.3f}, is not above {settings.min_dice:g}."]
    if rival is None:
        return True, [f"Its mean Dice is {new_dice:.3f}, and it has no rival."]
    lacking = sorted({structure for structure, *_ in old.keys() - new.keys()})
    losses = [f"It lacks a score for the {structure}, which {rival} has." for structure in lacking]
    for cell in sorted(shared):
        if new[cell] < old[cell] - settings.margin:
            structure, scans, metric = cell
            losses.append(
                f"The {structure}'s {metric} on {scans} scans falls from {old[cell]:.3f} to "
                f"{new[cell]:.3f}, by more than {settings.margin:g}."
            )
    old_dice = fmean(old[cell] for cell in overall)
    summary = f"Its mean Dice is {new_dice:.3f}, and that of {rival} is {old_dice:.3f}."
    return new_dice > old_dice and not losses, [summary, *losses]


def _cells(scores: Sequence[MeanScore], model: str | None) -> dict[Cell, float]:
    return {(s.structure, s.scans, s.metric): s.value for s in scores if s.model == model}
