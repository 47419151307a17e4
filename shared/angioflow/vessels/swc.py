"""Forests as SWC files, in LPS millimetres."""

import re
from pathlib import Path

import numpy as np

from angioflow.records.errors import BadInputError
from angioflow.vessels.graph import Forest

_UNDEFINED_TYPE = 0
_HEADER = """\
angioflow centrelines; coordinates are LPS millimetres
A branch starts at each root and after each fork; branches are numbered in the order of the file.
first_branch {first_branch}
id type x y z radius parent"""


def write_swc(path: Path, forest: Forest) -> None:
    count = len(forest.parent)
    rows = np.column_stack(
        [
            np.arange(1, count + 1),
            np.full(count, _UNDEFINED_TYPE),
            forest.points_mm,
            forest.radius_mm,
            np.where(forest.parent < 0, -1, forest.parent + 1),
        ]
    )
    header = _HEADER.format(first_branch=forest.first_branch)
    np.savetxt(path, rows, fmt="%d %d %.3f %.3f %.3f %.3f %d", header=header)


def read_swc(path: Path) -> Forest:
    """A file that `write_swc` wrote, with the branch numbers that it had."""
    refusal = BadInputError("This is no SWC file as angioflow writes them.", source=path)
    try:
        text = path.read_text(encoding="utf-8")
        lines = [line.split() for line in text.splitlines() if not line.startswith("#")]
        rows = np.array(lines, float).reshape(len(lines), 7)
    except ValueError as error:
        raise refusal from error
    first_branch = re.search(r"^# first_branch (\d+)$", text, re.MULTILINE)
    ids = np.arange(1, len(rows) + 1)
    if not first_branch or (rows[:, 0] != ids).any() or (rows[:, 6] >= ids).any():
        raise refusal
    parent = np.maximum(rows[:, 6].astype(np.int64) - 1, -1)
    return Forest(rows[:, 2:5], rows[:, 5], parent, int(first_branch[1]))
