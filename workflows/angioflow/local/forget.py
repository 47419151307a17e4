"""Erase a patient from a workspace and from the user's table."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from angioflow.dataset_builder.definitions import import_key
from angioflow.dataset_builder.request import CASE_IMPORT, ImportedDataset
from angioflow.ingest.request import INGEST
from angioflow.ingest.scan import Scan
from angioflow.local.identity import Identity, TableRow
from angioflow.local.search import SEARCHES
from angioflow.local.study_names import file_names, studies_called
from angioflow.records.errors import BadInputError
from angioflow.store import layout, models
from angioflow.store.workspace import Workspace

_OWNING_STAGES = (INGEST.name, CASE_IMPORT.name)


class _Owned(BaseModel):
    patient: str


@dataclass(frozen=True)
class Forgotten:
    patient: str
    studies: dict[str, str | None]
    """The source of each, where the table knew it."""
    decisions: int
    """Corrections and acceptances that go with them."""
    models: list[str]
    """These learned from the patient, and are left in place."""
    evaluations: list[str]
    """These name the patient or a study of theirs, and go too."""
    unchecked_evaluations: list[str]
    """These have cases that the workspace cannot trace to anyone, and are left in place."""
    erased: bool


def forget(
    patient: Path | str,
    workspace: Path | str,
    *,
    dry_run: bool = False,
    before_erasing: Callable[[Forgotten], None] = lambda _: None,
) -> Forgotten:
    """`patient` is their id, their name in a manifest, their PatientID, or one of their studies.

    `before_erasing` is shown what will go, and may refuse by raising.
    """
    space = Workspace.open(workspace, create=False)
    identity = Identity.of(space)
    rows = {row.study: row for row in identity.rows()}
    owners = {study: row.patient for study, row in rows.items()} | _owners(space)
    meant = _patient(space, identity, str(patient), owners, rows)
    studies = [study for study, owner in owners.items() if owner == meant]
    scans = [rows[study].scan for study in studies if study in rows]
    theirs, unchecked = _evaluations(space, identity, meant, studies, scans)
    result = Forgotten(
        patient=meant,
        studies={study: rows[study].scan.shown_as if study in rows else None for study in studies},
        decisions=sum(map(partial(_decisions, space), studies)),
        # By study too: a manifest may have named the patient only after a model was trained.
        models=[
            model.name
            for model in models.all_models(space)
            if meant in model.patients or {*model.studies} & {*studies}
        ],
        evaluations=[space.store.locate(prefix) for prefix in theirs],
        unchecked_evaluations=[space.store.locate(prefix) for prefix in unchecked],
        erased=not dry_run,
    )
    if not dry_run:
        before_erasing(result)
        for prefix in theirs:
            space.store.delete(prefix)
        _erase_copies(space, meant, studies)
        # Searches list every file that they saw, and are cheap to make again.
        identity.private.store.delete(SEARCHES)
        for person in {meant, *(identity.patient_id(scan.person) for scan in scans)}:
            identity.downloads.delete(person)
        # What tells whose a study is goes last, so that an interrupted run can be finished.
        for study in studies:
            subject = layout.study_subject(study)
            for stage in sorted(space.store.children(subject), key=_OWNING_STAGES.__contains__):
                space.store.delete(f"{subject}/{stage}")
            space.store.delete(subject)
            space.store.delete(f"{layout.DAMAGED}/{subject}")
        identity.erase(studies)
    return result


def _owners(space: Workspace) -> dict[str, str]:
    def owner(study: str) -> str | None:
        keys = (layout.latest_key(layout.study_subject(study), stage) for stage in _OWNING_STAGES)
        return next((found.patient for key in keys if (found := space.read(key, _Owned))), None)

    studies = space.store.children(layout.STUDIES)
    owners = zip(studies, space.store.each(owner, studies), strict=True)
    return {study: patient for study, patient in owners if patient}


def _decisions(space: Workspace, study: str) -> int:
    """Counted by their files, so that a damaged log does not stand in the way."""
    keys = space.store.walk(layout.events_prefix(layout.study_subject(study), "review"))
    return len(set(map(layout.first_copy, keys)))


def _patient(
    space: Workspace,
    identity: Identity,
    name: str,
    owners: dict[str, str],
    rows: dict[str, TableRow],
) -> str:
    known = {*owners.values(), *(p for model in models.all_models(space) for p in model.patients)}
    ids = {name.lower(), identity.patient_id(name)}
    # A folder's bare name, such as `1`, is too likely to be another patient's number.
    studies = studies_called(space, identity, name, by_file_name=False, rows=rows.values())
    studies += [s for s, row in rows.items() if identity.patient_id(row.scan.person) in ids]
    meant = known & ids | {owners[study] for study in studies if study in owners}
    meant = meant or ids & {*identity.downloads.children("")}
    if len(meant) != 1:
        cause = "The workspace has no such patient or study."
        several = f"This could be any of {', '.join(sorted(meant))}. Give one patient's id."
        raise BadInputError(several if meant else cause, source=name)
    return meant.pop()


def _evaluations(
    space: Workspace, identity: Identity, patient: str, studies: list[str], scans: list[Scan]
) -> tuple[list[str], list[str]]:
    """Of those that `evaluate` wrote under the user's own case names: theirs, and maybe theirs."""
    names = [name for scan in scans for name in (scan.person, *file_names(scan))]
    ids = {patient, *studies, *map(identity.patient_id, names)}
    theirs, unchecked = [], []
    for name in space.store.children(layout.EVALUATIONS):
        prefix = f"{layout.EVALUATIONS}/{name}"
        summary = json.loads(space.store.read(f"{prefix}/summary.json") or b"{}")
        cases = [*summary.get("cases", []), *summary.get("left_out", [])]
        texts = {text for case in cases for text in (case["case"], case.get("patient")) if text}
        if any(
            ids & {text, identity.patient_id(text), *layout.STUDY_ID.findall(text)}
            for text in texts
        ):
            theirs.append(prefix)
        elif not cases or not all(layout.STUDY_ID.search(case["case"]) for case in cases):
            unchecked.append(prefix)
    return theirs, unchecked


def _erase_copies(space: Workspace, patient: str, studies: list[str]) -> None:
    """Datasets' and trainers' copies are named after their study, and reports may picture it."""

    def is_theirs(key: str) -> bool:
        page = space.store.read(key) or b"" if key.endswith(".html") else b""
        name = key.rpartition("/")[2]
        return any(name.startswith(study) or study.encode() in page for study in studies)

    for top in set(space.store.children("")) - {layout.STUDIES, models.MODELS}:
        space.store.delete_each(list(filter(is_theirs, space.store.walk(top))))
    for name in space.store.children("datasets"):
        if imported := space.read(import_key(name), ImportedDataset):
            left = {
                "studies": [each for each in imported.studies if each.patient != patient],
                "named_splits": [pair for pair in imported.named_splits if pair[0] != patient],
            }
            space.write(import_key(name), imported.model_copy(update=left))
