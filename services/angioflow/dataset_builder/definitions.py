"""What a workspace remembers about its datasets: their settings, and each patient's split."""

from collections.abc import Sequence

from angioflow.dataset_builder.request import (
    CasesRequest,
    DatasetRequest,
    DatasetSettings,
    ImportedDataset,
    StudyCases,
)
from angioflow.dataset_builder.selection import cases_request, sort_out
from angioflow.dataset_builder.splits import assign_splits, named_by_patient
from angioflow.records.base import Model
from angioflow.records.dataset import Exclusion
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY_VEIN
from angioflow.store import layout
from angioflow.store.events import EventLog
from angioflow.store.studies import annotated_studies
from angioflow.store.workspace import Workspace


class Placement(Model):
    splits: dict[str, str]
    """Of the patients who are new, or whom the user moved."""


def settings_key(name: str) -> str:
    return f"datasets/{name}/settings.json"


def import_key(name: str) -> str:
    return f"datasets/{name}/import.json"


def dataset_request(
    workspace: Workspace, settings: DatasetSettings, failed: Sequence[Exclusion] = ()
) -> DatasetRequest:
    """From the import of that name, or else from the annotated studies. Places new patients."""
    studies: list[CasesRequest | StudyCases]
    if imported := workspace.read(import_key(settings.name), ImportedDataset):
        # A forgotten patient's files are gone.
        held = {study.study for study in imported.studies if workspace.holds(study.target)}
        kept = [study for study in imported.studies if study.study in held]
        gone = [study for study in imported.studies if study.study not in held]
        exclusions = [Exclusion(study=s.study, reason="its files were removed") for s in gone]
        splits = place(workspace, {s.patient for s in kept}, imported.named_splits, settings)
        studies = [*kept]
    else:
        failures = {exclusion.study for exclusion in failed}
        states = [state for state in annotated_studies(workspace) if state.study not in failures]
        usable, exclusions = sort_out(states, accepted_only=settings.accepted_only)
        exclusions += failed
        named = [(s.annotation.ingest.patient, s.annotation.ingest.split) for s in states]
        splits = place(workspace, {s.annotation.ingest.patient for s in usable}, named, settings)
        studies = [cases_request(state, splits, settings) for state in usable]
    if not studies:
        reasons = "; ".join(sorted({exclusion.reason for exclusion in exclusions}))
        raise BadInputError(
            f"The dataset {settings.name} has no study. "
            + (f"Left out: {reasons}. See `angioflow review`." if reasons else "Annotate some."),
            source=workspace.store.locate(""),
            code="no_studies",
        )
    return DatasetRequest(
        name=settings.name,
        label_set=imported.label_set if imported else ARTERY_VEIN,
        channel=imported.channel if imported else "CT",
        studies=studies,
        splits=splits,
        folds=max([settings.folds, *(int(s) + 1 for s in splits.values() if s.isdecimal())]),
        exclusions=exclusions,
    )


def place(
    workspace: Workspace,
    patients: set[str],
    named: Sequence[tuple[str, str | None]],
    settings: DatasetSettings,
) -> dict[str, str]:
    """One log serves all datasets, so that a test patient of one is trained on in none."""
    log = EventLog(workspace, layout.COHORT, "splits", Placement)
    history = log.history()
    earlier = {p: split for event in history for p, split in event.decision.splits.items()}
    splits = assign_splits(patients, named_by_patient(named), earlier, settings)
    if changed := {p: split for p, split in splits.items() if earlier.get(p) != split}:
        log.append(Placement(splits=changed), author="dataset builder", after=len(history))
    return splits
