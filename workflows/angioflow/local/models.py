"""List, compare, import, export, promote and roll back models."""

import getpass
import hashlib
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from angioflow.engine.plan import Run
from angioflow.local.dataset import open_with_dataset, run_on_dataset
from angioflow.local.folders import new_folder
from angioflow.networks.plans import read_plan
from angioflow.pipelines.cohort import TASKS, judge_pipeline
from angioflow.pipelines.settings import Settings, changed
from angioflow.pipelines.settings_file import in_words
from angioflow.promotion.request import PROMOTION
from angioflow.records.dataset import Task
from angioflow.records.errors import BadInputError
from angioflow.records.models import STARTER, Judgement, Promotion, TrainedModel
from angioflow.records.scores import measure_name
from angioflow.reporting.headline import headline
from angioflow.segmenter.published import published_folders
from angioflow.segmenter.request import (
    MODEL_IMPORT,
    STARTER_FOLDER,
    ImportRequest,
    results_folder_of,
)
from angioflow.stage.runner import run_stage
from angioflow.store import layout, models
from angioflow.store.workspace import Workspace
from angioflow.tasks.black_blood_training import as_last_run

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listed:
    model: str
    promoted: bool
    created: str
    origin: str
    truth: str | None
    dice: dict[str, float]
    """By class and phase, from the latest scoring."""
    folder: str
    report: str
    licence: str | None


@dataclass(frozen=True)
class Judged:
    model: str
    against: str | None
    better: bool
    promoted: bool
    reasons: list[str]
    truth: str
    dice: dict[str, float]
    dice_against: dict[str, float]
    scores: list[str]
    """Each Dice of both, with its interval and its number of patients."""
    table: str
    evaluation: str
    """The evaluator's report."""
    report: str
    """The model's card."""


def results_folder(space: Workspace, model: TrainedModel) -> str:
    name = model.weights[0]
    return space.store.locate(model.files[name].key.removesuffix(f"/{name}"))


def drawn_card(space: Workspace, model: TrainedModel) -> str:
    """Draw the model's card again, since no digest guards it, and return its address."""
    from angioflow.reporting.model_card import publish_card

    publish_card(space, model)
    return space.store.locate(models.card_key(model.name))


def list_models(workspace: Path | str) -> list[Listed]:
    space = Workspace.open(workspace, create=False)
    return [_listed(space, model) for model in models.all_models(space)]


def compare(
    model: str, against: str, workspace: Path | str, settings: Settings | None = None
) -> Judged:
    """Score both on the test set as it is now. Nothing is promoted."""
    return _judge(workspace, settings, model, against)


def promote(model: str, workspace: Path | str, settings: Settings | None = None) -> Judged:
    """Score it beside the promoted model, and promote it if it passes the rule."""
    return _judge(workspace, settings, model, None)


def rollback(workspace: Path | str, task: Task = "cta") -> tuple[str, str | None]:
    """Undo the last promotion: the model that is withdrawn, and the one now promoted."""
    space = Workspace.open(workspace, create=False)
    log = models.promotion_log(space, task)
    # Counted first, so that a decision that comes in between is a conflict.
    decisions = len(log.history())
    if (name := models.promoted_name(space, task)) is None:
        raise BadInputError("No model is promoted.", source=workspace, code="model")
    withdrawal = Promotion(action="rollback", model=name)
    log.append(withdrawal, author=getpass.getuser(), after=decisions)
    return name, models.promoted_name(space, task)


def import_model(
    folder: Path | str,
    workspace: Path | str,
    *,
    name: str | None = None,
    orientation: str | None = None,
) -> Listed:
    """Take in an nnU-Net v2 results folder. No code from it is run."""
    return _import(results_folder_of(Path(folder)), workspace, name, orientation)


def import_published(download: Path | str, workspace: Path | str) -> list[Listed]:
    """Take in the models that the authors of the dynamic CTA paper publish."""
    folders = published_folders(Path(download).expanduser().resolve())
    return [_import(path, workspace, name, published=True) for name, path in folders.items()]


def with_starter(space: Workspace, *names: str | None) -> None:
    """Bring the starter model into the workspace, if it is one of these and is not there yet."""
    if STARTER in names and not models.find_model(space, STARTER):
        import_model(STARTER_FOLDER, space.store.locate(""))


def _import(
    folder: Path,
    workspace: Path | str,
    name: str | None,
    orientation: str | None = None,
    *,
    published: bool = False,
) -> Listed:
    folder = folder.expanduser().resolve()
    if not (folder / "plans.json").is_file():
        cause = "It has no plans.json. Give the nnU-Net results folder that holds fold_*."
        raise BadInputError(cause, source=folder, code="model")
    files = sorted([*folder.glob("*.json"), *folder.glob("fold_*/*.pth")])
    marks = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    stamp = hashlib.sha256(repr(marks).encode()).hexdigest()
    try:
        request = ImportRequest(
            stamp=stamp, name=name, orientation=orientation, published=published, folder=folder
        )
    except ValidationError as error:
        raise BadInputError(f"The {in_words(error)}") from error
    space = Workspace.open(workspace)
    done = run_stage(space, MODEL_IMPORT, layout.COHORT, request)
    if done.skipped:
        drawn_card(space, done.record)
    return _listed(space, done.record)


def model_name_of(space: Workspace, given: str | None, task: Task) -> str:
    """The name of the model to use: a given name, a results folder once imported, or the promoted
    model.

    A run fixes it at its start, so that a promotion does not split its scans between two models.
    """
    if given and not models.find_model(space, given):
        folder = results_folder_of(Path(given)).expanduser()
        given = import_model(folder, space.store.locate("")).model if folder.exists() else given
    return models.model_or_promoted(space, given, task).name


def export_model(name: str, folder: Path | str, workspace: Path | str) -> Path:
    """Write a results folder for stock nnU-Net, with the model's record and card."""
    space = Workspace.open(workspace, create=False)
    model = models.model_named(space, name)
    if read_plan(space, model).has_context:
        _log.warning(
            "Stock nnU-Net runs this model without the head's context, and then confuses arteries "
            "and veins far more often. `segment --model FOLDER` and `api.segment` run it in full. "
            "For stock nnU-Net, train with --no-context."
        )
    with new_folder(folder) as target:
        (target / models.EXPORTED_RECORD).write_text(model.model_dump_json(indent=1), "utf-8")
        if card := space.store.read(models.card_key(name)):
            (target / "card.html").write_bytes(card)
        # plans.json goes last, so that a folder which was cut short is no results folder.
        for path in sorted(model.files, key=lambda path: path == "plans.json"):
            (target / path).parent.mkdir(exist_ok=True)
            shutil.copyfile(space.fetch(model.files[path]), target / path)
    return target


def judged(run: Run) -> Judged:
    space, judgement = run.workspace, run.record(PROMOTION)
    return Judged(
        model=judgement.model,
        against=judgement.against,
        better=judgement.better,
        promoted=judgement.promoted,
        reasons=judgement.reasons,
        truth=_truth(judgement),
        dice=_dice(judgement, judgement.model),
        dice_against=_dice(judgement, judgement.against),
        scores=[
            headline(score, judgement.truth_kinds).replace(": ", f", {score.scans} scans: ", 1)
            for score in judgement.scores
            if score.metric == "dice"
        ],
        table=space.locate(judgement.table),
        evaluation=space.locate(judgement.report),
        report=drawn_card(space, models.model_named(space, judgement.model)),
    )


def _judge(
    workspace: Path | str, settings: Settings | None, model: str, against: str | None
) -> Judged:
    names = {"promotion.candidate": model, "promotion.against": against}
    settings = changed(settings or Settings(), names)
    space = open_with_dataset(workspace, settings)
    with_starter(space, model, against)
    task = models.model_named(space, model).task
    if against:
        models.model_named(space, against, task)
    settings = as_last_run(space, settings) if task == "lsa" else settings
    return judged(run_on_dataset(space, judge_pipeline(TASKS[task]), settings))


def _listed(space: Workspace, model: TrainedModel) -> Listed:
    judgement, origin = models.latest_judgement(space, model.name), "imported"
    if model.is_starter:
        origin = "ships with angioflow, and learned from simulated scans alone"
    elif training := model.training:
        origin = (
            f"{training.preset}, {training.steps:,} steps on {len(training.studies)} studies "
            f"of the dataset {training.dataset}"
        )
    return Listed(
        model=model.name,
        promoted=model.name == models.promoted_name(space, model.task),
        created=f"{model.created:%Y-%m-%d %H:%M} UTC",
        origin=origin,
        truth=_truth(judgement) if judgement else None,
        dice=_dice(judgement, model.name) if judgement else {},
        folder=results_folder(space, model),
        report=space.store.locate(models.card_key(model.name)),
        licence=model.licence,
    )


def _truth(judgement: Judgement) -> str:
    kinds = judgement.truth_kinds
    return (
        f"{measure_name(kinds)} against {' and '.join(kinds)} labels of {judgement.patients} "
        f"test patients (snapshot {judgement.snapshot[:12]})"
    )


def _dice(judgement: Judgement, model: str | None) -> dict[str, float]:
    return {
        f"{score.structure}, {score.scans} scans": round(score.value, 3)
        for score in judgement.scores
        if score.model == model and score.metric == "dice"
    }
