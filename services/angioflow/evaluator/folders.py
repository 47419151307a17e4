"""The volumes in a folder, by the name of their case."""

from collections.abc import Sequence
from pathlib import Path

from angioflow.imaging.files import VOLUME_SUFFIXES
from angioflow.records.errors import BadInputError
from angioflow.records.names import folded, require_utf8

MAX_CASES = 20_000
# nnU-Net names an image after its case and its channel.
_FIRST_CHANNEL = "_0000"


def case_name(path: Path) -> str:
    suffix = next((s for s in VOLUME_SUFFIXES if path.name.lower().endswith(s)), "")
    return path.name[: len(path.name) - len(suffix)].removesuffix(_FIRST_CHANNEL)


def model_names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    parts = [(*path.absolute().parts[1:-1], case_name(path.absolute())) for path in paths]
    for count in range(1, max(map(len, parts), default=1) + 1):
        names = ["/".join(each[-count:]) for each in parts]
        if len(set(names)) == len(names):
            return names
    return [str(path) for path in paths]


class Files:
    """The volumes in a folder by case name, or one file that stands for every case."""

    def __init__(self, path: Path, role: str) -> None:
        if not path.exists():
            raise BadInputError("There is no such file or folder.", source=path, code="unreadable")
        self.path, self.role, self.single = path, role, not path.is_dir()
        self.by_case: dict[str, list[Path]] = {}
        for file in [] if self.single else sorted(path.iterdir()):
            if file.name.lower().endswith(VOLUME_SUFFIXES) and not file.name.startswith("."):
                require_utf8(file)
                self.by_case.setdefault(folded(case_name(file)), []).append(file)
        if not self.single and not self.by_case:
            raise BadInputError("The folder holds no NIfTI, NRRD or MHA file.", source=path)
        require_few(len(self.by_case), path)

    def find(self, case: str) -> Path:
        found = [self.path] if self.single else self.by_case.get(folded(case), [])
        if len(found) == 1:
            return found[0]
        cause = (
            f"{' and '.join(file.name for file in found)} are both case {case}. Remove one."
            if found
            else f"It holds no {self.role} named {case}, so that case is unpaired. Give its files "
            "one name, or pair them in a manifest."
        )
        raise BadInputError(cause, source=self.path, code="unpaired")


def require_few(count: int, source: Path | None) -> None:
    if count > MAX_CASES:
        raise BadInputError(f"{count:,} cases are past the limit of {MAX_CASES:,}.", source=source)
