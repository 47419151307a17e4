"""A model's files in the workspace, which form an nnU-Net v2 results folder."""

import json
import shutil
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from angioflow.networks.context_branch import BRANCH
from angioflow.networks.plans import DESCRIPTION, PLANS, NetworkPlan
from angioflow.networks.weights import EXTRA_WEIGHTS, Weights, read_checkpoint, write_checkpoint
from angioflow.records.base import Artifact
from angioflow.records.models import TrainedModel
from angioflow.stage.runner import Attempt
from angioflow.store.workspace import Workspace

FINAL, BEST = "checkpoint_final.pth", "checkpoint_best.pth"


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("angioflow", "nnunetv2", "torch")}


def keep_plan(attempt: Attempt, plan: NetworkPlan) -> dict[str, Artifact]:
    for name, content in ((PLANS, plan.plans), (DESCRIPTION, plan.description)):
        attempt.path(name).write_text(json.dumps(content, indent=1))
    return {name: attempt.keep(name) for name in (PLANS, DESCRIPTION)}


def keep_copy(attempt: Attempt, name: str, file: Path) -> Artifact:
    shutil.copyfile(file, attempt.path(name))
    return attempt.keep(name)


def keep_weights(
    attempt: Attempt, name: str, weights: Weights, plan: NetworkPlan, mirror_axes: Sequence[int]
) -> Artifact:
    """Store weights with all that stock nnU-Net needs to predict from them."""
    extra = {name: tensor for name, tensor in weights.items() if name.startswith(BRANCH)}
    checkpoint = {
        "network_weights": {name: tensor for name, tensor in weights.items() if name not in extra},
        EXTRA_WEIGHTS: extra,
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": plan.configuration_name},
        "inference_allowed_mirroring_axes": tuple(mirror_axes) or None,
    }
    write_checkpoint(attempt.path(name), checkpoint)
    return attempt.keep(name)


def read_weights(workspace: Workspace, model: TrainedModel) -> Iterator[Weights]:
    """The weights of each fold in turn."""
    for name in model.weights:
        yield read_checkpoint(workspace.fetch(model.files[name]))["network_weights"]
