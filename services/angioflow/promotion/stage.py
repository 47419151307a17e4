"""Judge a candidate by the score table, and promote it if it passes."""

from angioflow.promotion.request import PromotionRequest
from angioflow.promotion.rule import gating_scores, judge
from angioflow.records.errors import CONFLICT, PassingFaultError
from angioflow.records.models import Judgement, Promotion
from angioflow.reporting.model_card import publish_card
from angioflow.stage.runner import Attempt
from angioflow.store import models


def run(request: PromotionRequest, attempt: Attempt) -> Judgement:
    workspace, evaluation, settings = attempt.workspace, request.evaluation, request.settings
    name, incumbent, task = request.candidate.name, request.incumbent, request.candidate.task
    scores = gating_scores(
        [score for score in evaluation.scores if score.model in (name, incumbent)]
    )
    better, reasons = judge(scores, name, incumbent, settings)
    log, promoted = models.promotion_log(workspace, task), models.promoted_name(workspace, task)
    if settings.against is None and promoted not in (name, incumbent):
        cause = "The promoted model changed while this one was being scored. Run again."
        raise PassingFaultError(cause, code=CONFLICT)
    promoting = False
    if better and settings.against is None and promoted != name:
        withdrawal = Promotion(action="rollback", model=name)
        if settings.candidate is None and any(e.decision == withdrawal for e in log.history()):
            reasons.append("It was once rolled back, so only `models promote` promotes it again.")
        else:
            promoting, promoted = True, name
    judgement = Judgement(
        model=name,
        against=incumbent,
        better=better,
        promoted=promoted == name,
        reasons=[*reasons, *request.notes],
        dataset=request.dataset,
        snapshot=evaluation.snapshot,
        patients=len(evaluation.patients),
        truth_kinds=evaluation.truth_kinds,
        scores=scores,
        table=evaluation.table,
        report=evaluation.report,
    )
    # Scoring the promoted model again, alone, must not erase the comparison that it won.
    known = models.latest_judgement(workspace, name)
    if incumbent or known is None or known.snapshot != judgement.snapshot:
        workspace.write(models.judgement_key(name), judgement)
    publish_card(workspace, request.candidate)
    # Last, since after it a rerun would score the model alone.
    if promoting:
        promotion = Promotion(action="promote", model=name)
        log.append(promotion, author="promotion rule", after=request.decisions)
    return judgement
