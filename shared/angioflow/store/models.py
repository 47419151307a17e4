"""A workspace's models, and which of them is promoted."""

import re

from angioflow.records.dataset import Task
from angioflow.records.errors import BadInputError
from angioflow.records.models import NAME_PATTERN, Judgement, Promotion, TrainedModel
from angioflow.store import layout
from angioflow.store.events import EventLog
from angioflow.store.workspace import Workspace

MODELS = "models"
CHECKPOINTS = "checkpoints"
PROGRESS_PAGE = "progress.html"
EXPORTED_RECORD = "angioflow.json"
_TOPICS = {"cta": "promotion", "lsa": "lsa_promotion"}
_USES = {"cta": "CTA, with `segment`", "lsa": "black-blood MRI, with `lsa segment`"}
_FIRST_STEPS = {
    "cta": "`run` trains one, and --model starter gives rough labels to correct.",
    "lsa": "`lsa run` trains one, and --model oof starts labels without.",
}


def model_key(name: str) -> str:
    return f"{MODELS}/{name}/model.json"


def judgement_key(name: str) -> str:
    return f"{MODELS}/{name}/scores.json"


def card_key(name: str) -> str:
    return f"{MODELS}/{name}/card.html"


def new_results_prefix(name: str) -> str:
    return f"{MODELS}/{name}/{layout.new_id()}"


def find_model(workspace: Workspace, name: str) -> TrainedModel | None:
    valid = re.fullmatch(NAME_PATTERN, name)
    return workspace.read(model_key(name), TrainedModel) if valid else None


def create_model(workspace: Workspace, model: TrainedModel, results_prefix: str) -> TrainedModel:
    """The model that stands. A second run of the same training may have finished first, and a
    model never changes; the files under `results_prefix` are then removed."""
    if (first := workspace.create(model_key(model.name), model)) != model:
        workspace.store.delete(results_prefix)
    return first


def all_models(workspace: Workspace) -> list[TrainedModel]:
    """Oldest first."""
    found = (find_model(workspace, name) for name in workspace.store.children(MODELS))
    return sorted((model for model in found if model), key=lambda model: model.created)


def model_named(workspace: Workspace, name: str, task: Task | None = None) -> TrainedModel:
    """The model of that name. With a `task`, a model for another task is refused."""
    if model := find_model(workspace, name):
        if task not in (None, model.task):
            raise BadInputError(f"The model {name} is for {_USES[model.task]}.", code="model")
        return model
    known = ", ".join(model.name for model in all_models(workspace)) or "none"
    raise BadInputError(f"The workspace has no model {name}. Its models: {known}.", code="model")


def latest_judgement(workspace: Workspace, name: str) -> Judgement | None:
    return workspace.read(judgement_key(name), Judgement)


def promotion_log(workspace: Workspace, task: Task = "cta") -> EventLog[Promotion]:
    return EventLog(workspace, layout.COHORT, _TOPICS[task], Promotion)


def standing_promotions(workspace: Workspace, task: Task = "cta") -> list[str]:
    """The promotions that were not rolled back, oldest first. The last is the promoted model."""
    standing: list[str] = []
    for event in promotion_log(workspace, task).history():
        if event.decision.action == "promote":
            standing.append(event.decision.model)
        elif standing[-1:] == [event.decision.model]:
            standing.pop()
    return standing


def promoted_name(workspace: Workspace, task: Task = "cta") -> str | None:
    return next(reversed(standing_promotions(workspace, task)), None)


def model_or_promoted(workspace: Workspace, name: str | None, task: Task = "cta") -> TrainedModel:
    if chosen := name or promoted_name(workspace, task):
        return model_named(workspace, chosen, task)
    known = ", ".join(m.name for m in all_models(workspace) if m.task == task) or "it has none"
    raise BadInputError(
        f"No model is promoted. Give --model a results folder, or one of its models ({known}). "
        + _FIRST_STEPS[task],
        source=workspace.store.locate(""),
        code="model",
    )
