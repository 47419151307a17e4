"""The table of branches."""

from collections.abc import Mapping
from pathlib import Path

from angioflow.records.tables import write_table
from angioflow.vessels.graph import Forest

COLUMNS = ("structure", "branch", "parent", "length_mm", "radius_mm", "tortuosity", "order")


def write_morphometry(path: Path, forests: Mapping[str, Forest]) -> None:
    """One row a branch; `parent` is empty at a root."""
    rows = [
        (
            structure,
            branch.number,
            branch.parent,
            round(branch.length_mm, 2),
            round(branch.radius_mm, 3),
            round(branch.tortuosity, 3),
            branch.order,
        )
        for structure, forest in forests.items()
        for branch in forest.branches
    ]
    write_table(path, COLUMNS, (dict(zip(COLUMNS, row, strict=True)) for row in rows))
