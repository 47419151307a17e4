"""From a user's black-blood scans and label files to studies with keyed ids."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from angioflow.ingest.file_names import ImageIndex, Name, side_of, subject_names, unpaired
from angioflow.ingest.manifest import Entry
from angioflow.ingest.request import DrawnTruth, StudySource
from angioflow.ingest.scan import Point, Scan, VolumeFile
from angioflow.local.executor import Failure
from angioflow.local.identity import Identity
from angioflow.local.search import Search, volume_files
from angioflow.local.sources import Searched, as_before, gather, search_sources
from angioflow.records.errors import BadInputError
from angioflow.store.workspace import Workspace, sha256_of

Labels = Path | Sequence[Path]
"""A folder, whose files pair with scans by name; or the files of one scan."""


@dataclass(frozen=True)
class _LabelFile:
    path: Path
    name: Name


def find_lsa_studies(
    workspace: Workspace,
    images: Sequence[Path | str],
    labels: Labels | None = None,
    *,
    centre_lps_mm: Point | Literal["auto"] | None = None,
    side_by_side: bool = False,
) -> tuple[list[StudySource], list[Failure]]:
    """Each of `images` is an MR scan, a folder of them or a manifest; each scan is a study.

    A scan keeps its patient, split, labels and centre until they are given anew: by `labels`,
    which speaks for every scan given with it, by a manifest's column, or by `centre_lps_mm`,
    where `auto` takes an earlier centre back. With `side_by_side`, other processes may be taking
    a subject's other visits just now, so a new patient's id comes from the name that they share.
    """
    if isinstance(labels, Path):
        if not (labels := labels.expanduser().absolute()).exists():
            raise BadInputError(
                "There is no such file or folder.", source=labels, code="unreadable"
            )
        labels = labels if labels.is_dir() else [labels]
    identity = Identity.of(workspace)
    searched = search_sources(Search(identity, "mr"), images)
    _leave_out_labels(searched, labels)
    scans = [scan for each in searched for scan in each.found.scans]
    if centre_lps_mm not in (None, "auto"):
        _require_one_centre(centre_lps_mm, scans)
    paired, stray = _paired(searched, labels) if labels else ({}, [])
    # A new visit joins the patient of a known one, even if their folder has moved since.
    for scan in scans:
        if row := identity.row(identity.study_id(scan)):
            _note_patient(identity, scan, row.study, row.patient)

    def study_of(scan: Scan, entry: Entry | None) -> StudySource:
        study = as_before(workspace, identity, scan, _new_patient(identity, scan, side_by_side))
        given: dict[str, object] = {}
        files = paired.get(scan.parts[0], [])
        if entry:
            given = {"patient": identity.patient_id(entry.patient or scan.person)}
            given |= {"split": entry.split} if "split" in entry.columns else {}
            given |= {"centre_lps_mm": entry.centre_lps_mm} if "centre_mm" in entry.columns else {}
            files = [*files, _LabelFile(entry.truth, [entry.truth.name])] if entry.truth else files
        if labels is not None or (entry and "truth" in entry.columns):
            given["truth"] = _truth(files)
        if centre_lps_mm is not None:
            given["centre_lps_mm"] = None if centre_lps_mm == "auto" else tuple(centre_lps_mm)
        study = study.model_copy(update=given)
        _note_patient(identity, scan, study.study, study.patient)
        return study

    studies, failures = gather(identity, searched, study_of)
    return studies, [*failures, *stray]


def _require_one_centre(centre_lps_mm: Sequence[float], scans: list[Scan]) -> None:
    if len(centre_lps_mm) != 3 or not all(map(math.isfinite, centre_lps_mm)):
        raise BadInputError(f"The centre is {centre_lps_mm}. Give x, y and z in LPS millimetres.")
    if (count := len({tuple(scan.parts) for scan in scans})) > 1:
        raise BadInputError(
            f"A centre places the crop of one scan, and there are {count}. Give that scan alone, "
            "or a manifest with the column centre_mm."
        )


def _leave_out_labels(searched: list[Searched], labels: Labels | None) -> None:
    """Whatever is in a folder of labels among the images is no scan, even if it is damaged."""
    given = [labels] if isinstance(labels, Path) else labels or []
    with_scans = [each.found for each in searched if each.found.scans]
    for each in searched:
        found = each.found
        if isinstance(labels, Path) and not (each.entry or Path(each.place).is_relative_to(labels)):
            found.scans[:] = [s for s in found.scans if not Path(s.place).is_relative_to(labels)]
            found.refusals[:] = [
                r for r in found.refusals if not Path(r.source).is_relative_to(labels)
            ]
        if not found.label_maps:
            continue
        stray = [file for file in found.label_maps if not any(map(file.is_relative_to, given))]
        # A shell's `*` gives each label file as a source of its own.
        if not (found.scans or found.refusals) and (each.entry or not with_scans):
            cause = "It is a label map and not an MR scan. Give the scan, and this as its labels."
            found.refuse(BadInputError(cause, code="no_study"), found.label_maps[0])
        elif stray and with_scans and not each.entry:
            others = f" and {len(stray) - 1} more" if stray[1:] else ""
            # Only a scan can carry the note.
            (found if found.scans else with_scans[0]).left_out.append(
                f"{stray[0]}{others}: labels, which count only if given as such"
            )


def _paired(
    searched: list[Searched], labels: Labels
) -> tuple[dict[str, list[_LabelFile]], list[Failure]]:
    """The label files by their scan's digest, and those that have no one scan."""
    names: dict[str, list[Name]] = defaultdict(list)
    shown: dict[str, str] = {}
    for each in searched:
        for scan in each.found.scans:
            names[scan.parts[0]] += _names(scan, each.place)
            shown.setdefault(scan.parts[0], scan.shown_as)
    scans, index = list(names), ImageIndex(list(names.values()))
    if isinstance(labels, Path):
        files, by_name = _in_folder(searched, labels) if scans else [], True
    else:
        files = [_LabelFile(file, file.parts[-2:]) for file in labels]
        by_name = len(scans) != 1 or any(each.found.refusals for each in searched)
    paired, failures = defaultdict(list), []
    for file in files:
        fitting = index.images_of(file.name) if by_name else [0]
        if not fitting and isinstance(labels, Path):
            fitting = index.images_of((labels.name, *file.name))
        if len(fitting) == 1:
            paired[scans[fitting[0]]].append(file)
        else:
            cause = unpaired([shown[scans[n]] for n in fitting])
            error = BadInputError(cause, source=file.path, code="unpaired")
            failures.append(Failure(str(file.path), error))
    return paired, failures


def _in_folder(searched: list[Searched], folder: Path) -> list[_LabelFile]:
    """Its volumes, but for the scans among them and the files that a manifest has paired."""
    scans = {Path(scan.place).resolve() for each in searched for scan in each.found.scans}
    if not (files := [file for file in volume_files(folder) if file.resolve() not in scans]):
        raise BadInputError("The folder holds no label file: NIfTI, NRRD or MHA.", source=folder)
    taken = {Path(refusal.source).resolve() for each in searched for refusal in each.found.refusals}
    taken |= {each.entry.truth.resolve() for each in searched if each.entry and each.entry.truth}
    return [_LabelFile(f, f.relative_to(folder).parts) for f in files if f.resolve() not in taken]


def _names(scan: Scan, source: Path | str) -> list[Name]:
    """Its path from the source's own folder on; and for DICOM, the PatientID."""
    names: list[Name] = []
    if isinstance(source, Path):
        start = source.parent if source.is_dir() else source.parent.parent
        place = Path(scan.place)
        names.append(place.relative_to(start).parts if start in place.parents else place.parts[-2:])
    return names if _file_of(scan) else [*names, [scan.person]]


def _file_of(scan: Scan) -> Path | None:
    image = scan.frames[0].image
    return image.path if isinstance(image, VolumeFile) else None


def _truth(files: list[_LabelFile]) -> DrawnTruth | None:
    files = list({file.path.resolve(): file for file in files}.values())
    if files[1:] and sorted(side_of(file.name) or "" for file in files) != ["left", "right"]:
        cause = (
            f"It and {files[1].path} are both labels of one scan. Keep one; or, if each holds a "
            "hemisphere, end their names in _left and _right."
        )
        raise BadInputError(cause, source=files[0].path, code="unpaired")
    paths = [file.path for file in files]
    return DrawnTruth(files=paths, stamps=list(map(sha256_of, paths))) if paths else None


def _subject(scan: Scan) -> tuple[str | None, str | None]:
    return subject_names(file) if (file := _file_of(scan)) else (None, None)


def _new_patient(identity: Identity, scan: Scan, by_name: bool) -> str:
    nearby, anywhere = _subject(scan)
    noted = (identity.noted_patient(name) for name in (scan.person, nearby, anywhere) if name)
    name = anywhere or (nearby if by_name else None) or scan.person
    return next(filter(None, noted), identity.patient_id(name))


def _note_patient(identity: Identity, scan: Scan, study: str, patient: str) -> None:
    for name in filter(None, (scan.person, *_subject(scan))):
        identity.note_patient(name, study, patient)
