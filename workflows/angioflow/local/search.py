"""Search the user's files for scans, reading nothing that is unchanged since the last search."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from angioflow.ingest.request import FRAMES
from angioflow.ingest.scan import Found
from angioflow.local.identity import Identity
from angioflow.records.errors import BadInputError
from angioflow.stage.progress import report_progress
from angioflow.store.workspace import MARKER_KEY

SEARCHES = "searches"
MAX_FILES = 500_000
_VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha")


@dataclass(frozen=True)
class Search:
    identity: Identity
    single: bool = False
    """Look for single-phase scans, not dynamic studies."""

    def source(self, path: Path) -> Found:
        report_progress("finding studies")
        if not path.exists():
            raise BadInputError("There is no such file or folder.", source=path, code="unreadable")
        found = Found()
        for files in _folders(path) if path.is_dir() else [[path]]:
            if volumes := [f for f in files if f.name.lower().endswith(_VOLUME_SUFFIXES)]:
                found.add(self._volumes(volumes))
        if not found.scans and not found.refusals:
            cause = " ".join(["It holds no CT as NIfTI or DICOM.", *_sentences(found.left_out)])
            raise BadInputError(cause, source=path, code="no_study")
        return found

    def phases(self, phases: list[Path], subtractions: list[Path]) -> Found:
        def search() -> Found:
            from angioflow.ingest.nifti_search import scan_of_phases

            return Found(scans=[scan_of_phases(phases, subtractions)])

        return self._remembered("phases", [*phases, *subtractions], search)

    def _volumes(self, files: list[Path]) -> Found:
        def search() -> Found:
            from angioflow.ingest.nifti_search import search_folder

            return search_folder(files, single=self.single)

        sidecars = sorted(files[0].parent.glob("*.[jJ][sS][oO][nN]"))
        return self._remembered("volumes", [*files, *sidecars], search)

    def _remembered(self, kind: str, files: Sequence[Path], search: Callable[[], Found]) -> Found:
        stamps = [_stamp(file) for file in files]
        key = f"{SEARCHES}/{self.identity.digest(kind, FRAMES.version, self.single, stamps)}.json"
        if (found := self.identity.private.read(key, Found)) is None:
            found = search()
            if found.scans:
                self.identity.private.write(key, found)
        return found


def _stamp(file: Path) -> tuple[str, int, int, int]:
    try:
        status = file.stat()
    except FileNotFoundError as error:
        cause = "It is a link to a file that is not there."
        raise BadInputError(cause, source=file, code="unreadable") from error
    return str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _folders(root: Path) -> Iterator[list[Path]]:
    """The files of each folder, but for hidden ones and workspaces."""

    def refuse(error: OSError) -> None:
        raise BadInputError(f"{error.strerror}.", source=error.filename, code="unreadable")

    seen, count = set(), 0
    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        if MARKER_KEY in files or folder.resolve() in seen:
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if (count := count + len(files)) > MAX_FILES:
            cause = f"It holds more than the limit of {MAX_FILES:,} files. Give it in parts."
            raise BadInputError(cause, source=root, code="too_large")
        yield [folder / name for name in sorted(files) if not name.startswith(".")]


def _sentences(left_out: list[str]) -> list[str]:
    return [f"Left out {reason}." for reason in left_out]
