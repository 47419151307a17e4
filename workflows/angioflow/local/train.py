"""Train a model on one of the workspace's datasets."""

from dataclasses import dataclass
from pathlib import Path

from angioflow.local.dataset import open_with_dataset, run_on_dataset
from angioflow.local.models import drawn_card, results_folder
from angioflow.local.presets import with_preset
from angioflow.pipelines.cohort import train_pipeline
from angioflow.pipelines.settings import Settings
from angioflow.tasks.cta_training import CTA


@dataclass(frozen=True)
class Trained:
    model: str
    folder: str
    """An nnU-Net v2 results folder."""
    report: str
    """The model's card."""


def train(workspace: Path | str, settings: Settings | None = None) -> Trained:
    """Brings the dataset up to date first. A training that was stopped or killed goes on."""
    settings = settings or Settings()
    space = open_with_dataset(workspace, settings)
    run = run_on_dataset(space, train_pipeline(CTA), with_preset(space, settings))
    (model,) = CTA.trained(run)
    return Trained(model.name, results_folder(space, model), drawn_card(space, model))
