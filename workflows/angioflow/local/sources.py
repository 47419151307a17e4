"""From the paths that a user gives to studies with keyed ids."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from angioflow.ingest.address import Address, address_of
from angioflow.ingest.manifest import Entry, entry_of, manifest_in, read_manifest
from angioflow.ingest.request import INGEST, KeptTruth, StudySource, SuppliedTruth
from angioflow.ingest.scan import Found, Scan
from angioflow.local.executor import Failure
from angioflow.local.identity import Identity, TableRow
from angioflow.local.search import Search
from angioflow.records.errors import BadInputError
from angioflow.records.study import IngestRecord
from angioflow.records.tables import TABLE_SUFFIXES
from angioflow.store import layout
from angioflow.store.workspace import Workspace, sha256_of


class Searched(NamedTuple):
    """One source, or one row of a manifest."""

    found: Found
    entry: Entry | None
    place: Path | str


def find_studies(
    workspace: Workspace,
    sources: Sequence[Path | str],
    *,
    single: bool = False,
    either: bool = False,
) -> tuple[list[StudySource], list[Failure]]:
    """Each source is a study, a folder of studies or a manifest.

    With `single`, each single-phase scan is a study of one frame; with `either`, only that of a
    DICOM study with no dynamic series. A folder that holds `manifest.csv` stands for that
    manifest, so that its patients and splits are not lost.
    """
    search = Search(
        Identity.of(workspace), "single" if single else "either" if either else "dynamic"
    )
    searched = search_sources(search, sources)
    return gather(search.identity, searched, partial(_study, workspace, search.identity))


def search_sources(search: Search, sources: Sequence[Path | str]) -> list[Searched]:
    addresses = (address_of(str(source), Path.cwd()) for source in sources)
    return [each for address in addresses for each in _search(search, address)]


def gather(
    identity: Identity,
    searched: Sequence[Searched],
    study_of: Callable[[Scan, Entry | None], StudySource],
) -> tuple[list[StudySource], list[Failure]]:
    """Make a study of each scan, once, and note where it came from."""
    studies: dict[str, StudySource] = {}
    failures = []
    for found, entry, _ in searched:
        for scan in found.scans:
            if scan is found.scans[0]:
                scan.notes.extend(f"Left out {reason}." for reason in found.left_out)
            try:
                _add(studies, study := study_of(scan, entry))
                if entry and entry.patient:
                    identity.note_patient(scan.person, study.study, study.patient)
            except BadInputError as error:
                found.refuse(error, scan.shown_as)
        failures += [
            Failure(r.source, BadInputError(r.cause, source=r.source, code=r.code))
            for r in found.refusals
        ]
    for study in studies.values():
        identity.note(
            TableRow(study=study.study, patient=study.patient, stamp=study.stamp, scan=study.scan)
        )
    return list(studies.values()), failures


def as_before(workspace: Workspace, identity: Identity, scan: Scan, patient: str) -> StudySource:
    """With all that was said of it when it was last given. `patient` is for a new study."""
    source = StudySource(
        study=identity.study_id(scan),
        patient=patient,
        stamp=identity.digest(scan.parts, scan.revision, [frame.time_s for frame in scan.frames]),
        scan=scan,
    )
    key = layout.latest_key(layout.study_subject(source.study), INGEST.name)
    if (before := workspace.read(key, IngestRecord)) is None:
        return source
    truth = before.truth
    kept = truth and KeptTruth(version=truth, image=before.frames[truth.frame].image)
    said = {"patient": before.patient, "split": before.split, "centre_lps_mm": before.centre_lps_mm}
    return source.model_copy(update=said | {"truth": kept})


def _search(search: Search, address: Address) -> Iterator[Searched]:
    source = address.place
    if isinstance(source, Path) and search.wanted != "single":
        source = manifest_in(source) or source
    try:
        if (
            isinstance(source, str)
            or source.suffix.lower() not in TABLE_SUFFIXES
            or source.is_dir()
        ):
            yield Searched(search.source(address), None, source)
            return
        rows = read_manifest(source)
    except BadInputError as error:
        yield _refused(error, source)
        return
    for row in rows:
        try:
            entry = entry_of(row, source.parent, one_frame=search.wanted == "mr")
            if entry.study:
                found = search.source(entry.study)
            else:
                found = search.phases(entry.phases, entry.subtractions)
            if len(found.scans) > 1:
                cause = f"Its study holds {len(found.scans)} scans. Give each its own row."
                raise BadInputError(cause, code="manifest")
            yield Searched(found, entry, entry.study.place if entry.study else source)
        except BadInputError as error:
            yield _refused(error, f"{source}, line {row.line}")


def _refused(error: BadInputError, source: Path | str) -> Searched:
    found = Found()
    found.refuse(error, source)
    return Searched(found, None, source)


def _study(
    workspace: Workspace, identity: Identity, scan: Scan, entry: Entry | None
) -> StudySource:
    named = entry and entry.patient
    patient = identity.patient_id(named) if named else identity.patient_of(scan)
    source = as_before(workspace, identity, scan, patient)
    if entry is None:
        return source
    said = {"patient": patient, "split": entry.split, "truth": _truth(scan, entry)}
    return source.model_copy(update=said)


def _truth(scan: Scan, entry: Entry) -> SuppliedTruth | None:
    if entry.truth is None:
        return None
    if entry.truth_frame >= len(scan.frames):
        cause = (
            f"truth_frame is {entry.truth_frame}, but frames run from 0 to {len(scan.frames) - 1}."
        )
        raise BadInputError(cause, code="manifest")
    return SuppliedTruth(file=entry.truth, stamp=sha256_of(entry.truth), frame=entry.truth_frame)


def _add(studies: dict[str, StudySource], study: StudySource) -> None:
    first = studies.setdefault(study.study, study)
    if (first.patient, first.split) != (study.patient, study.split):
        cause = f"It is the same scan as {first.shown_as}, under another patient or split."
        raise BadInputError(cause, code="manifest")
    if sorted(first.scan.parts) != sorted(study.scan.parts):
        cause = f"It and {first.shown_as} are two versions of one study. Give only one."
        raise BadInputError(cause, code="manifest")
    if first.shown_as != study.shown_as:
        first.notes.append(f"Left out {study.shown_as}: a copy of this study.")
