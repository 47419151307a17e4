"""Build an nnU-Net dataset from the workspace's labels, or import one."""

import re
from dataclasses import dataclass
from pathlib import Path

from angioflow.dataset_builder.definitions import import_key, settings_key
from angioflow.dataset_builder.raw_dataset import read_raw_dataset
from angioflow.dataset_builder.request import (
    CASE_IMPORT,
    DATASET_BUILDER,
    CaseImportRequest,
    DatasetSettings,
    ImportedDataset,
)
from angioflow.dataset_builder.splits import named_by_patient
from angioflow.local.executor import execute, plan_run
from angioflow.local.identity import Identity
from angioflow.pipelines.run import Pipeline, Run
from angioflow.pipelines.settings import Settings, changed
from angioflow.pipelines.training import DATASET
from angioflow.records.errors import BadInputError
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import run_stage
from angioflow.store import layout
from angioflow.store.workspace import Workspace, sha256_of

# A dataset that angioflow wrote names its patients by id, and they must stay the same patients.
_PATIENT_ID = re.compile(r"p-[0-9a-f]{12}")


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
    dataset = run_on_dataset(space, DATASET, settings or Settings()).record(DATASET_BUILDER)
    return BuiltDataset(
        name=dataset.name,
        folder=space.store.locate(dataset.description.key.rpartition("/")[0]),
        training_patients=len({case.patient for case in dataset.training}),
        training_scans=len(dataset.training),
        test_patients=sorted({case.patient for case in dataset.held_out}),
        test_scans=len(dataset.held_out),
        left_out={exclusion.study: exclusion.reason for exclusion in dataset.exclusions},
    )


def import_dataset(
    folder: Path | str,
    workspace: Path | str,
    settings: Settings | None = None,
    *,
    patients: Path | None = None,
) -> BuiltDataset:
    """Under the dataset name in `settings`, or else the folder's own."""
    folder, settings = Path(folder).expanduser().resolve(), settings or Settings()
    raw = read_raw_dataset(folder, patients)
    if "name" not in settings.dataset.model_fields_set:
        name = "_".join(re.findall(r"[A-Za-z0-9]+", folder.name))[:64] or "imported"
        settings = changed(settings, {"dataset.name": name})
    name = settings.dataset.name
    if name == DatasetSettings().name:
        raise BadInputError(f"The name {name} is kept for the annotated studies. Give another.")
    space = Workspace.open(workspace)
    identity = Identity.of(space)
    people = [
        case.patient if _PATIENT_ID.fullmatch(case.patient) else identity.patient_id(case.patient)
        for case in raw.cases
    ]
    named = [(patient, case.split) for patient, case in zip(people, raw.cases, strict=True)]
    named_by_patient(named)  # Conflicts are refused before the work.
    studies = []
    for done, (patient, case) in enumerate(zip(people, raw.cases, strict=True)):
        report_progress("importing", done, len(raw.cases))
        study = f"s-{identity.digest('import', name, case.name)[:12]}"
        request = CaseImportRequest(
            study=study,
            patient=patient,
            stamp=identity.digest(sha256_of(case.image), sha256_of(case.labels)),
            label_set=raw.label_set,
            ignore=raw.ignore,
            image=case.image,
            labels=case.labels,
        )
        studies.append(run_stage(space, CASE_IMPORT, layout.study_subject(study), request).record)
    imported = ImportedDataset(
        label_set=raw.label_set, channel=raw.channel, studies=studies, named_splits=named
    )
    space.write(import_key(name), imported)
    return build_dataset(workspace, settings)
