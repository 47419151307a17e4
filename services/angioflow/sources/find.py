"""The one way from what a user names to studies with their files and labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from angioflow.records.errors import BadInputError
from angioflow.records.names import Paths, as_list
from angioflow.records.scans import Found, Point, Refusal, Scan, Wanted
from angioflow.records.tables import TABLE_SUFFIXES
from angioflow.sources.address import Address, address_of
from angioflow.sources.file_names import VISITS_NEED_A_MANIFEST, bids_subject, likely_visits
from angioflow.sources.label_files import LabelFile, Labels, Searched, one_scans, pair_labels
from angioflow.sources.manifest import Statement, entry_of, manifest_in, outline_of, read_manifest
from angioflow.sources.search import Cache, Search


@dataclass(frozen=True)
class FoundStudy:
    """Any of it may name a patient, so none of it is stored in a workspace."""

    scan: Scan
    said: Statement
    """What a manifest or the command's arguments say of the scan."""
    subjects: list[str]
    """The BIDS subject's names: within their dataset's folder, and perhaps in any folder."""

    @property
    def patient_named(self) -> bool:
        return bool(self.said.patient or self.scan.named or self.subjects)


def find_sources(
    sources: Paths,
    wanted: Wanted,
    *,
    labels: Labels | None = None,
    centre_lps_mm: Point | Literal["auto"] | None = None,
    training: bool = False,
    cache: Cache | None = None,
) -> tuple[list[FoundStudy], list[Refusal]]:
    """Each source is a study, a folder of studies, an archive, a DICOMweb query or a manifest.

    A folder that holds `manifest.csv` stands for that manifest. `labels` speaks for every scan,
    so a scan with no file there has no labels. A centre of `auto` takes an earlier one back.
    With `training`, scans that may be visits of one unnamed person are refused.
    """
    search = Search(wanted, cache)
    addresses = [address_of(str(source), Path.cwd()) for source in as_list(sources)]
    searched = [each for address in addresses for each in _search(search, address)]
    paired, unpaired = pair_labels(searched, labels)
    scans = [scan for each in searched for scan in each.found.scans]
    centre = None if centre_lps_mm in (None, "auto") else _one_centre(centre_lps_mm, scans)
    unlisted = (
        scan.file for each in searched if not each.said.patient for scan in each.found.scans
    )
    visits = likely_visits(filter(None, unlisted)) if training else set()
    studies, refusals = [], []
    for found, said, place in searched:
        _tell_what_is_left_out(found)
        for scan in found.scans:
            try:
                if scan.file in visits and not said.patient:
                    raise BadInputError(VISITS_NEED_A_MANIFEST, code="manifest")
                own = said
                if labels is not None:
                    listed = [LabelFile(file, [file.name]) for file in said.labels]
                    own = own.stating(labels=one_scans([*paired[scan.parts[0]], *listed]))
                if centre_lps_mm is not None:
                    own = own.stating(centre_lps_mm=centre)
                studies.append(_study(scan, own))
            except BadInputError as error:
                refusal = Refusal.of(error, scan.shown_as)
                found.refusals.append(refusal.model_copy(update={"place": scan.place}))
        row = {"place": str(place), "patient": said.patient, "split": said.split}
        refusals += [each.model_copy(update=row if said.listed else {}) for each in found.refusals]
    return studies, refusals + unpaired


def _search(search: Search, address: Address) -> Iterator[Searched]:
    source = address.place
    if isinstance(source, Path) and search.wanted != "single":
        source = manifest_in(source) or source
    try:
        if (
            isinstance(source, Path)
            and source.suffix.lower() in TABLE_SUFFIXES
            and not source.is_dir()
        ):
            yield from _search_rows(search, source)
        else:
            yield Searched(search.source(address), Statement(), source)
    except BadInputError as error:
        yield Searched(Found(refusals=[Refusal.of(error, source)]), Statement(), source)


def _search_rows(search: Search, manifest: Path) -> Iterator[Searched]:
    unmentioned = True
    for row in read_manifest(manifest):
        place, readable = outline_of(row, manifest.parent)
        try:
            entry = entry_of(
                row,
                manifest.parent,
                one_frame=search.wanted == "mr",
                single=search.wanted == "single",
            )
            if entry.study:
                found = search.source(entry.study)
            else:
                found = search.phases(entry.phases, entry.subtractions)
            if len(found.scans) > 1:
                cause = f"Its study holds {len(found.scans)} scans. Give each its own row."
                raise BadInputError(cause, code="manifest")
            if unmentioned and found.scans and entry.said.columns:
                unmentioned = False
                found.scans[0].notes.append(
                    f"These columns of {manifest.name} have no effect on the results: "
                    f"{', '.join(entry.said.columns)}."
                )
            yield Searched(found, entry.said, place)
        except BadInputError as error:
            refusal = Refusal.of(error, f"{manifest}, line {row.line}")
            yield Searched(Found(refusals=[refusal]), readable, place)


def _tell_what_is_left_out(found: Found) -> None:
    """In the notes of a source's first scan; or, if it has none, after its last refusal."""
    notes = [f"Left out {reason}." for reason in found.left_out]
    if found.scans:
        found.scans[0].notes.extend(notes)
    elif found.refusals:
        last = found.refusals[-1]
        found.refusals[-1] = last.model_copy(update={"cause": " ".join([last.cause, *notes])})


def _study(scan: Scan, said: Statement) -> FoundStudy:
    if said.labels and said.labels_frame >= len(scan.frames):
        cause = (
            f"truth_frame is {said.labels_frame}, but frames run from 0 to {len(scan.frames) - 1}."
        )
        raise BadInputError(cause, code="manifest")
    return FoundStudy(scan, said, bids_subject(scan.file) if scan.file else [])


def _one_centre(centre_lps_mm: Sequence[float], scans: list[Scan]) -> Point:
    if len(centre_lps_mm) != 3 or not all(map(math.isfinite, centre_lps_mm)):
        raise BadInputError(f"The centre is {centre_lps_mm}. Give x, y and z in LPS millimetres.")
    if (count := len({tuple(scan.parts) for scan in scans})) > 1:
        raise BadInputError(
            f"A centre places the crop of one scan, and there are {count}. Give that scan alone, "
            "or a manifest with the column centre_mm."
        )
    x, y, z = centre_lps_mm
    return x, y, z
