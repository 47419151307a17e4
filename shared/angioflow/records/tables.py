"""CSV tables: read as people save them, and written so that spreadsheets keep text as text."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from angioflow.records.errors import BadInputError

MAX_TABLE_BYTES = 64 << 20
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 50
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Row:
    line: int
    """Counted from 1, as an editor shows it."""
    cells: dict[str, str]
    """By column name, in lower case with underscores."""

    def __getitem__(self, column: str) -> str:
        """The cell without surrounding space; empty for a column that the table lacks."""
        return self.cells.get(column, "")


def read_table(
    path: Path, required: Collection[str] = (), optional: Collection[str] = ()
) -> list[Row]:
    """The rows below the header: the line that names the most of these columns.

    Separator, letter case, titles above the header and empty rows make no difference.
    """
    text = _read_text(path)
    known = {*required, *optional}
    top = "".join(io.StringIO(text, newline="").readlines()[:_HEADER_SEARCH_LINES])
    candidates = [
        (separator, line, [_column_name(cell) for cell in cells])
        for separator in _SEPARATORS
        for line, cells in _records(top, separator, path, strict=False)
    ]
    if not candidates:
        raise BadInputError("The table is empty.", source=path, code="table")
    separator, header_line, header = max(candidates, key=lambda c: len(known.intersection(c[2])))
    missing = [name for name in required if name not in header]
    if missing or not known.intersection(header):
        cause = f"No header names the column {', '.join(missing) or ' or '.join(optional)}."
        raise BadInputError(cause, source=path, code="table")
    if twice := sorted(name for name in known if header.count(name) > 1):
        raise BadInputError(f"The column {twice[0]} stands twice.", source=path, code="table")

    rows = []
    for line, cells in _records(text, separator, path, strict=True):
        if line <= header_line or [_column_name(cell) for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            cause = (
                f"Line {line} has {len(cells)} cells under {len(header)} columns. "
                f"Put quotes around a cell that holds {separator!r}."
            )
            raise BadInputError(cause, source=path, code="table")
        cells += [""] * (len(header) - len(cells))
        named = zip(header, map(_unguarded, cells), strict=False)
        rows.append(Row(line, {name: cell for name, cell in named if name}))
    return rows


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Give numbers as numbers: text such as `-1` is guarded. None is an empty cell."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_guarded, columns))
        writer.writerows([_guarded(row.get(column)) for column in columns] for row in rows)


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise BadInputError("There is no such file.", source=path, code="unreadable")
    if path.stat().st_size > MAX_TABLE_BYTES:
        cause = f"The table is past the limit of {MAX_TABLE_BYTES >> 20} MB."
        raise BadInputError(cause, source=path, code="table")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        cause = 'It is not text in UTF-8. Save it again as "CSV UTF-8".'
        raise BadInputError(cause, source=path, code="table") from error


def _records(text: str, separator: str, path: Path, *, strict: bool) -> list[tuple[int, list[str]]]:
    """Each record that is not empty, with its line number."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        records = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        cause = f"Line {reader.line_num} is not CSV ({error}). Check its quotes."
        raise BadInputError(cause, source=path, code="table") from error
    return [(line, cells) for line, cells in records if any(cells)]


def _column_name(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.casefold()))


def _guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
