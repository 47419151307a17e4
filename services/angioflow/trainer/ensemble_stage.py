"""Join the networks of several folds into one model, which predicts with their mean."""

from datetime import UTC, datetime

from angioflow.records.models import TrainedModel, Training
from angioflow.reporting.model_card import publish_card
from angioflow.stage.runner import Attempt, fingerprint
from angioflow.store import models
from angioflow.trainer.request import ENSEMBLE, EnsembleRequest


def join_folds(request: EnsembleRequest, attempt: Attempt) -> TrainedModel:
    workspace, folds = attempt.workspace, request.folds
    training = _training([fold.training for fold in folds if fold.training])
    name = f"{training.preset}-{fingerprint(ENSEMBLE, request)[:10]}"
    if (model := models.find_model(workspace, name)) is None:
        prefix, files = models.new_results_prefix(name), {}
        for path, file in {p: f for fold in folds for p, f in fold.files.items()}.items():
            workspace.store.copy(file.key, f"{prefix}/{path}")
            files[path] = file.model_copy(update={"key": f"{prefix}/{path}"})
        joined = {
            "name": name,
            "created": datetime.now(UTC),
            "files": files,
            "weights": [path for fold in folds for path in fold.weights],
            "patients": sorted({patient for fold in folds for patient in fold.patients}),
            "studies": sorted({study for fold in folds for study in fold.studies}),
            "training": training,
        }
        model = models.create_model(workspace, folds[0].model_copy(update=joined), prefix)
    publish_card(workspace, model)
    for fold in folds:
        workspace.store.delete(f"{models.CHECKPOINTS}/{fold.name}")
    return model


def _training(folds: list[Training]) -> Training:
    """It has the curves of the fold that learned least, so that a failed fold shows."""
    weakest = min(folds, key=lambda f: max((e.validation_dice for e in f.history), default=0))
    studies = {study.study: study for fold in folds for study in fold.studies}
    numbers = ", ".join(str(fold.fold) for fold in folds)
    joined = {
        "studies": [studies[study] for study in sorted(studies)],
        "fold": "all",
        "method": f"{weakest.method}, once for each of the folds {numbers}",
        "steps": min(fold.steps for fold in folds),
        "minutes": sum(fold.minutes for fold in folds),
        "notes": [f"Fold {fold.fold}: {note}" for fold in folds for note in fold.notes],
    }
    return weakest.model_copy(update=joined)
