"""Search the user's files for scans, reading nothing that is unchanged since the last search."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from angioflow.ingest.address import Address
from angioflow.ingest.manifest import manifest_in, read_manifest
from angioflow.ingest.request import FRAMES
from angioflow.ingest.scan import MAX_FILES, Found, Wanted, modality_of
from angioflow.local.identity import Identity, home
from angioflow.records.errors import BadInputError
from angioflow.records.names import require_utf8
from angioflow.stage.progress import report_progress
from angioflow.store.folder import FolderStore
from angioflow.store.workspace import MARKER_KEY

SEARCHES = "searches"
_VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".mha")
_NEVER_DICOM = (
    *(".json", ".csv", ".tsv", ".txt", ".md", ".log", ".tfm", ".html", ".pdf", ".png", ".jpg"),
    *(".itksnap", ".label", ".xlsx", "readme", "changes", "license"),
)


@dataclass(frozen=True)
class Search:
    identity: Identity
    wanted: Wanted

    def source(self, source: Address) -> Found:
        report_progress("finding studies")
        if isinstance(source.place, str):
            found = self._server(source.place, source.series)
        else:
            found = self._disk(source.place, source.series)
        if not (found.scans or found.refusals or found.label_maps):
            named = " in the series named" if source.series else ""
            reasons = (f" Left out {reason}." for reason in found.left_out)
            modality = modality_of(self.wanted)
            cause = f"It holds no {modality} scan as NIfTI or DICOM{named}.{''.join(reasons)}"
            raise BadInputError(cause, source=source.place, code="no_study")
        return found

    def phases(self, phases: list[Path], subtractions: list[Path]) -> Found:
        def search() -> Found:
            from angioflow.ingest.nifti_search import scan_of_phases

            return Found(scans=[scan_of_phases(phases, subtractions)])

        return self._remembered("phases", [*phases, *subtractions], search)

    def _disk(self, path: Path, series: Sequence[str]) -> Found:
        if not path.exists():
            raise BadInputError("There is no such file or folder.", source=path, code="unreadable")
        # A DICOMDIR may be stale; the files beside it tell the truth.
        path = path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path
        found, others = Found(), []

        def is_cohort(folder: Path) -> bool:
            if folder == path or self.wanted == "single" or not _has_manifest(folder):
                return False
            cause = "Its manifest gives its patients and splits. Give it as a source of its own."
            found.refuse(BadInputError(cause, code="manifest"), folder)
            return True

        if (path / MARKER_KEY).is_file():
            cause = "It is a workspace, which is never searched. Keep scans and results apart."
            raise BadInputError(cause, source=path, code="no_study")
        for files in _folders(path, is_cohort) if path.is_dir() else [[path]]:
            try:
                for file in files:
                    if is_volume(file.name) or may_be_dicom(file.name):
                        require_utf8(file)
            except BadInputError as error:
                found.refuse(error, path)
                continue
            if volumes := [file for file in files if is_volume(file.name)]:
                found.add(self._mr(volumes) if self.wanted == "mr" else self._volumes(volumes))
            others += [file for file in files if may_be_dicom(file.name)]
        if others := list(filter(Path.is_file, others)):
            found.add(self._dicom(others, series))
        return found

    def _server(self, url: str, series: Sequence[str]) -> Found:
        from angioflow.ingest.dicom_download import download

        def inbox_of(person: str) -> FolderStore:
            return FolderStore(self.identity.downloads.root / self.identity.patient_id(person))

        found = Found()
        for address, files in download(url, modality_of(self.wanted), inbox_of):
            here = self._dicom(files, series)
            found.scans.extend(scan.at(address) for scan in here.scans)
            found.refusals.extend(r.model_copy(update={"source": address}) for r in here.refusals)
            found.left_out.extend(here.left_out)
        return found

    def _dicom(self, files: list[Path], series: Sequence[str]) -> Found:
        def search() -> Found:
            from angioflow.ingest.dicom_search import search_dicom

            return search_dicom(files, self.wanted, series)

        return self._remembered(f"dicom {self.wanted} {series}", files, search)

    def _volumes(self, files: list[Path]) -> Found:
        single = self.wanted == "single"

        def search() -> Found:
            from angioflow.ingest.nifti_search import search_folder

            return search_folder(files, single=single)

        sidecars = sorted(files[0].parent.glob("*.[jJ][sS][oO][nN]"))
        return self._remembered(f"volumes {single}", [*files, *sidecars], search)

    def _mr(self, files: list[Path]) -> Found:
        from angioflow.ingest.mr_search import search_mr

        # Each file apart, so that one new scan in a cohort's folder has no other read again.
        found = Found()
        for done, file in enumerate(files):
            report_progress("finding studies", done, len(files))
            found.add(self._remembered("mr", [file], partial(search_mr, file)))
        return found

    def _remembered(self, kind: str, files: Sequence[Path], search: Callable[[], Found]) -> Found:
        stamps = [_stamp(file) for file in files]
        key = f"{SEARCHES}/{self.identity.digest(kind, FRAMES.version, stamps)}.json"
        if (found := self.identity.private.read(key, Found)) is None:
            found = search()
            self.identity.private.write(key, found)
        return found


def is_volume(name: str) -> bool:
    return name.lower().endswith(_VOLUME_SUFFIXES)


def may_be_dicom(name: str) -> bool:
    return not name.lower().endswith(_VOLUME_SUFFIXES + _NEVER_DICOM)


def volume_files(folder: Path) -> list[Path]:
    """At any depth."""
    return [f for files in _folders(folder, lambda _: False) for f in files if is_volume(f.name)]


def _stamp(file: Path) -> tuple[str, int, int, int]:
    try:
        status = file.stat()
    except FileNotFoundError as error:
        cause = "It is a link to a file that is not there."
        raise BadInputError(cause, source=file, code="unreadable") from error
    return str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _has_manifest(folder: Path) -> bool:
    """Other tools' files of that name don't count."""
    try:
        return bool((manifest := manifest_in(folder)) and read_manifest(manifest))
    except BadInputError:
        return False


def _folders(root: Path, is_skipped: Callable[[Path], bool]) -> Iterator[list[Path]]:
    """The files of each folder, but for hidden ones and workspaces."""

    def refuse(error: OSError) -> None:
        raise BadInputError(f"{error.strerror}.", source=error.filename, code="unreadable")

    seen, count = {home().resolve()}, 0
    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        if MARKER_KEY in files or folder.resolve() in seen or is_skipped(folder):
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if (count := count + len(files)) > MAX_FILES:
            cause = f"It holds more than the limit of {MAX_FILES:,} files. Give it in parts."
            raise BadInputError(cause, source=root, code="too_large")
        yield [folder / name for name in sorted(files) if not name.startswith(".")]
