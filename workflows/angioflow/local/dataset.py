"""Build an nnU-Net dataset from the workspace's labels."""

from dataclasses import dataclass
from pathlib import Path

from angioflow.catalog.people import members, same_people
from angioflow.dataset_builder.definitions import settings_key
from angioflow.dataset_builder.request import (
    DATASET_BUILDER,
    DATASET_FOLDER,
    DatasetSettings,
    FolderRequest,
)
from angioflow.engine.plan import Pipeline, Run
from angioflow.local.executor import execute, plan_run
from angioflow.pipelines.cohort import dataset_pipeline
from angioflow.pipelines.settings import Settings
from angioflow.records.errors import BadInputError
from angioflow.stage.runner import run_stage
from angioflow.store import layout
from angioflow.store.workspace import Workspace
from angioflow.tasks.cta_training import CTA


@dataclass(frozen=True)
class BuiltDataset:
    name: str
    folder: str
    """An nnU-Net raw dataset."""
    training_patients: int
    training_scans: int
    test_patients: list[str]
    test_scans: int
    left_out: dict[str, str]
    """The reason, by study."""
    same_person: list[list[str]]
    """Groups of studies that show one skull under different patient ids, and so share a side."""


def with_dataset_settings(space: Workspace, settings: Settings) -> Settings:
    """A dataset keeps the settings that it was last given, so that `train` needs none of them."""
    key = settings_key(settings.dataset.name)
    before = space.read(key, DatasetSettings) or DatasetSettings()
    dataset = before.model_copy(update=settings.dataset.model_dump(exclude_unset=True))
    space.write(key, dataset)
    return settings.model_copy(update={"dataset": dataset})


def run_on_dataset(space: Workspace, pipeline: Pipeline, settings: Settings) -> Run:
    """Carry out a pipeline that takes in no new study."""
    run = plan_run(space, pipeline, with_dataset_settings(space, settings))
    execute(run, pipeline)
    return run


def open_with_dataset(workspace: Path | str, settings: Settings) -> Workspace:
    """A misspelt name must not become a new dataset of the annotated studies."""
    space, name = Workspace.open(workspace, create=False), settings.dataset.name
    if name != DatasetSettings().name and space.read(settings_key(name), DatasetSettings) is None:
        known = ", ".join(space.store.children("datasets")) or "none"
        raise BadInputError(f"It has no dataset {name}. Its datasets: {known}.", source=workspace)
    return space


def build_dataset(workspace: Path | str, settings: Settings | None = None) -> BuiltDataset:
    space = Workspace.open(workspace, create=False)
    dataset = run_on_dataset(space, dataset_pipeline(CTA), settings or Settings()).record(
        DATASET_BUILDER
    )
    folder = run_stage(space, DATASET_FOLDER, layout.COHORT, FolderRequest(dataset=dataset)).record
    studies = sorted({each.study for each in (*dataset.training, *dataset.held_out)})
    groups = same_people(members(space, studies))
    return BuiltDataset(
        name=dataset.name,
        folder=space.store.locate(folder.description.key.rpartition("/")[0]),
        training_patients=len({case.patient for case in dataset.training}),
        training_scans=len(dataset.training),
        test_patients=sorted({case.patient for case in dataset.held_out}),
        test_scans=len(dataset.held_out),
        left_out={exclusion.study: exclusion.reason for exclusion in dataset.exclusions},
        same_person=[
            [m.study for m in group] for group in groups if len({m.patient for m in group}) > 1
        ],
    )
