"""A cohort's CSV manifest."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from angioflow.records.errors import BadInputError
from angioflow.records.names import as_on_disk
from angioflow.records.scans import Point
from angioflow.records.tables import Row, read_table
from angioflow.sources.address import Address, address_of
from angioflow.sources.manifest_columns import NOTHING, SIDES, renamed_columns

MANIFEST_NAME = "manifest.csv"
_PHASES = ("arterial", "venous", "late")
_PHASE_COLUMNS = (*_PHASES, *(f"{phase}_subtracted" for phase in _PHASES))
_PATIENT_COLUMNS = ("patient", "patient_id", "patientid", "subject", "subject_id", "participant_id")
_CENTRE_COLUMNS = ("centre_mm", "center_mm", "centre", "center")
PATH_COLUMNS = ("study", "truth", *_PHASE_COLUMNS)
COLUMNS = (*PATH_COLUMNS, *_PATIENT_COLUMNS, "split", "truth_frame", *_CENTRE_COLUMNS)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?")
_WHOLE_NUMBER = re.compile(r"(\d{1,6})(?:[.,]0*)?(?:[eE]\+?0+)?")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")


@dataclass(frozen=True)
class Statement:
    """What a user says of a study, in a manifest's row or in a command's arguments."""

    patient: str | None = None
    split: str | None = None
    labels: tuple[Path, ...] = ()
    labels_frame: int = 0
    centre_lps_mm: Point | None = None
    stated: frozenset[str] = frozenset()
    """Which of `split`, `labels` and `centre_lps_mm` were spoken of. An empty cell says that there
    is none, and a missing column says nothing."""
    listed: bool = False
    """Whether a manifest lists the study."""
    columns: dict[str, str] = field(default_factory=dict)
    """The row's other cells, by heading."""

    def stating(self, **values: Any) -> "Statement":
        return replace(self, **values, stated=self.stated.union(values))


@dataclass(frozen=True)
class Entry:
    """A manifest's row. It has either a `study`, or phases with their subtractions."""

    study: Address | None
    phases: list[Path]
    subtractions: list[Path]
    said: Statement


def manifest_in(folder: Path) -> Path | None:
    files = (path for path in folder.glob("[mM]*") if path.name.lower() == MANIFEST_NAME)
    return min(files, default=None)


def has_manifest(folder: Path) -> bool:
    """Whether the folder has a `manifest.csv` of studies, and not another tool's."""
    try:
        return bool((manifest := manifest_in(folder)) and _listed_rows(manifest))
    except BadInputError:
        return False


def read_manifest(path: Path) -> list[Row]:
    """The rows, with the split and the truth under those headings."""
    rows = _listed_rows(path)
    try:
        renamed = renamed_columns(rows, COLUMNS)
    except BadInputError as error:
        error.source = path
        raise
    return [Row(r.line, {renamed.get(k, k): cell for k, cell in r.cells.items()}) for r in rows]


def _listed_rows(path: Path) -> list[Row]:
    rows = read_table(path, optional=COLUMNS)
    if not rows:
        raise BadInputError("The manifest lists no study.", source=path, code="manifest")
    columns = rows[0].cells.keys()
    if "arterial" not in columns and not ("study" in columns and columns & set(_PATIENT_COLUMNS)):
        cause = (
            "A manifest needs the columns study and patient, or arterial, venous, "
            f"arterial_subtracted and venous_subtracted. This has {', '.join(columns)}."
        )
        raise BadInputError(cause, source=path, code="manifest")
    return rows


def outline_of(row: Row, folder: Path) -> tuple[Path | str, Statement]:
    """Which study a row is about, with its patient and side, even if the row has a fault."""
    named = (_cell(row, "study") or _cell(row, "arterial") or MANIFEST_NAME).replace("\\", "/")
    patient = next(filter(None, (_cell(row, column) for column in _PATIENT_COLUMNS)), None)
    said = Statement(patient, SIDES.get(row["split"].casefold()), listed=True)
    return address_of(named, folder).place, said


def entry_of(row: Row, folder: Path, *, one_frame: bool = False, single: bool = False) -> Entry:
    """Paths count from `folder`, the manifest's own."""
    phases, subtractions = [], []
    if not one_frame and any(_cell(row, column) for column in _PHASE_COLUMNS):
        for phase in (
            _PHASES if _cell(row, "late") or _cell(row, "late_subtracted") else _PHASES[:2]
        ):
            phases.append(_path(row, phase, folder))
            subtractions.append(_path(row, f"{phase}_subtracted", folder))
    patient_column = next((name for name in _PATIENT_COLUMNS if name in row.cells), None)
    if patient_column and not _cell(row, patient_column):
        raise _fault("The patient is missing; splits go by patient.")
    if patient_column and _ROUNDED.fullmatch(row[patient_column]):
        raise _fault(
            f"The patient {row[patient_column]} is a number that a spreadsheet has rounded, so it "
            "may stand for several. Save that column as text."
        )
    truth = _path(row, "truth", folder) if _cell(row, "truth") else None
    # Phases have a natural frame to draw on; a dynamic study has none.
    frame = _WHOLE_NUMBER.fullmatch(
        _cell(row, "truth_frame") or ("0" if phases or one_frame or single else "")
    )
    if truth and not frame:
        raise _fault(
            f"truth_frame is {row['truth_frame']!r}. "
            "Give the frame that the truth was drawn on, counted from 0 in time order."
        )
    centre = next((name for name in _CENTRE_COLUMNS if one_frame and name in row.cells), None)
    used = {*PATH_COLUMNS, "split", "truth_frame", patient_column, centre}
    said = Statement(
        patient=row[patient_column] if patient_column else None,
        labels_frame=int(frame[1]) if frame else 0,
        listed=True,
        columns={heading: cell for heading, cell in row.cells.items() if heading not in used},
    )
    if "split" in row.cells:
        said = said.stating(split=_split(_cell(row, "split")))
    if "truth" in row.cells:
        said = said.stating(labels=(truth,) if truth else ())
    if centre:
        said = said.stating(centre_lps_mm=_centre(_cell(row, centre)))
    return Entry(None if phases else _study(row, folder), phases, subtractions, said)


def _cell(row: Row, column: str) -> str:
    return "" if row[column].casefold() in NOTHING else row[column]


def _text(row: Row, column: str) -> str:
    if not (text := _cell(row, column)):
        raise _fault(f"The cell under {column} is empty.")
    return text.replace("\\", "/")


def _study(row: Row, folder: Path) -> Address:
    address = address_of(_text(row, "study"), folder)
    if isinstance(address.place, Path) and not address.place.exists():
        raise _fault(f"There is no study at {address.place}.")
    return address


def _path(row: Row, column: str, folder: Path) -> Path:
    path = as_on_disk(folder, _text(row, column))
    if not path.is_file():
        raise _fault(f"There is no {column} at {path}.")
    return path


def _split(text: str) -> str | None:
    if fold := _WHOLE_NUMBER.fullmatch(text):
        return str(int(fold[1]))
    if text and text.casefold() not in SIDES:
        raise _fault(f"The split is {text!r}. Give test, train, a fold's number, or nothing.")
    return SIDES.get(text.casefold())


def _centre(text: str) -> Point | None:
    if text.casefold() in ("", "auto"):
        return None
    plain = text.replace("\N{MINUS SIGN}", "-").strip("()[] ")
    # Where spaces part the three numbers, a comma within one is its decimal mark.
    spaced = [piece.replace(",", ".") for piece in re.split(r"[,;]?\s+|;", plain)]
    numbers = spaced if len(spaced) == 3 else [piece.strip() for piece in plain.split(",")]
    if len(numbers) != 3 or not all(map(_NUMBER.fullmatch, numbers)):
        raise _fault(f"The centre is {text!r}. Give x y z in LPS millimetres, such as 0 -12.5 8.")
    x, y, z = map(float, numbers)
    return x, y, z


def _fault(cause: str) -> BadInputError:
    return BadInputError(cause, code="manifest")
