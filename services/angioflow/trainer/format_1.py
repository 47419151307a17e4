"""Find a training that the first release began or finished.

That release preprocessed a whole dataset in one record, and named the model after it. Today's name
for the same training differs, so without this its checkpoints would be passed over.
"""

import json
from typing import Any

from angioflow.records.base import Artifact, Model
from angioflow.records.models import Orientation
from angioflow.stage.runner import digest_of
from angioflow.store import layout, models
from angioflow.store.checksum import without_checksum
from angioflow.store.workspace import Workspace
from angioflow.trainer.request import PreparedStudy, Preprocessed, TrainingRequest


class PreparedCase(Model):
    image: Artifact
    target: Artifact
    centres: Artifact


class PreprocessedDataset(Model):
    plans: Artifact
    description: Artifact
    orientation: Orientation
    cases: dict[str, PreparedCase]


def earlier_training(
    workspace: Workspace, request: TrainingRequest
) -> tuple[str, Preprocessed] | None:
    """The name that the same training had then, and the data that it was given."""
    dataset, base = request.dataset, None
    if request.base:
        # As it was stored, without the fields that models have gained since.
        stored = workspace.store.read(models.model_key(request.base.name)) or b"null"
        base = json.loads(without_checksum(stored))
    asked: dict[str, Any] = {
        "cases": dataset.training,
        "description": dataset.description,
        "preset": "lsa" if dataset.task == "lsa" else request.preset,
        "base": base,
    }
    key = layout.record_key(layout.COHORT, "preprocessing", digest_of("preprocessing", 2, asked))
    if request.one_of_several or request.settings.context:
        return None
    if not (data := workspace.read_if_sound(key, PreprocessedDataset)):
        return None
    settings = request.settings.model_dump(include={"minutes", "steps", "seed", "fine_tune"})
    asked = {
        "data": data,
        "label_set": request.label_set,
        "validation": request.validation,
        "preset": request.preset,
        "settings": settings | {"preset": None, "fold": request.fold},
        "base": base,
        "model_files": request.model_files,
    }
    name = f"{request.preset}-{digest_of('trainer', 1, asked)[:10]}"
    begun = name in workspace.store.children(models.CHECKPOINTS)
    if not begun and not models.find_model(workspace, name):
        return None
    patients = {case.name: case.patient for case in dataset.training}
    studies = [
        PreparedStudy(
            patient=patients[case], phases={case: f.image}, target=f.target, centres=f.centres
        )
        for case, f in data.cases.items()
    ]
    return name, Preprocessed(
        plans=data.plans,
        description=data.description,
        orientation=data.orientation,
        studies=studies,
    )
