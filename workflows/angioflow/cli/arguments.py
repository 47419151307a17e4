"""Slips on the command line that would do harm before a command noticed them."""

from collections.abc import Sequence
from inspect import BoundArguments
from pathlib import Path

from angioflow.records.errors import BadInputError
from angioflow.records.names import require_utf8


def require_sound(words: Sequence[str], bound: BoundArguments) -> None:
    for word in words:
        require_utf8(word)
    # As a path it would mean this folder. A pod is given its unset parameters that way.
    if "" in words and words[0] != "pod":
        raise BadInputError("An argument is empty, as from a variable that is not set.")
    if (workspace := bound.arguments.get("workspace")) is None:
        return
    if Path(workspace).is_file():
        raise BadInputError("It is a file. Give -o a folder.", source=workspace)
    # Searches pass over workspaces, so these scans would be missing from every later cohort.
    given = [each for one in bound.args for each in (one if isinstance(one, list) else [one])]
    if Path(workspace).resolve() in (Path(str(each)).resolve() for each in given):
        raise BadInputError("It is also the input. Give -o another folder.", source=workspace)
