"""Output folders outside the workspace."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from angioflow.records.errors import BadInputError


@contextmanager
def new_folder(location: str | PathLike[str]) -> Iterator[Path]:
    """Never writes among a user's files, and leaves nothing behind if the work fails."""
    folder = Path(location).expanduser().absolute()
    existed = folder.exists()
    if existed and (folder.is_file() or any(folder.iterdir())):
        cause = "This is no empty folder, and nothing in it will be replaced. Name a new one."
        raise BadInputError(cause, source=location)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        if existed:
            folder.mkdir(exist_ok=True)
        raise
