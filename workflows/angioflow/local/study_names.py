"""The studies that a user means by an id, the start of one, or a source's path or name."""

from pathlib import Path

from angioflow.local.identity import Identity
from angioflow.store import layout
from angioflow.store.workspace import Workspace

_SHORTEST_ID = len("s-0000")


def studies_called(workspace: Workspace, identity: Identity | None, name: str) -> list[str]:
    """Without an identity, only ids are known."""
    studies = workspace.store.children(layout.STUDIES)
    found = [
        study for study in studies if len(name) >= _SHORTEST_ID and study.startswith(name.lower())
    ]
    if found or identity is None:
        return found
    given = Path(name).expanduser().resolve()
    for row in identity.rows():
        place = Path(row.scan.place)
        names = (row.scan.shown_as, place.name, place.name.partition(".")[0])
        if row.study in studies and (name in names or place.resolve().is_relative_to(given)):
            found.append(row.study)
    return found
