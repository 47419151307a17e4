"""`angioflow phantom`: a simulated cohort with its truth."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from angioflow.local.folders import new_folder
from angioflow.phantom.settings import PhantomSettings
from angioflow.records.errors import BadInputError
from angioflow.records.tables import write_table

MAX_STUDIES = 1000


@dataclass(frozen=True)
class PhantomStudy:
    study: str
    frames: list[Path]
    times_s: list[float]
    truth: Path
    truth_frame: int
    manifest: Path


def phantom(
    folder: str | PathLike[str],
    settings: PhantomSettings | None = None,
    *,
    studies: int = 1,
    held_out: int = 0,
) -> list[PhantomStudy]:
    """Study n has the seed `settings.seed + n`. The manifest is written last.

    The last `held_out` studies become the test set, and the manifest then gives only their truth,
    so that a model learns from automatic labels and is scored against true ones.
    """
    settings = settings or PhantomSettings()
    if not 1 <= studies <= MAX_STUDIES or not 0 <= held_out <= studies:
        raise BadInputError(
            f"{studies} studies with {held_out} held out were asked for. "
            f"Ask for 1 to {MAX_STUDIES} studies, and hold out at most that many."
        )
    splits = ["train" if held_out else ""] * (studies - held_out) + ["test"] * held_out
    with new_folder(folder) as root:
        seeds = range(settings.seed, settings.seed + studies)
        written = [_write(root, settings.model_copy(update={"seed": seed})) for seed in seeds]
        rows = [
            _row(study, split, two_phase=bool(settings.two_phase))
            for study, split in zip(written, splits, strict=True)
        ]
        write_table(written[0].manifest, list(rows[-1]), rows)
    return written


def _write(root: Path, settings: PhantomSettings) -> PhantomStudy:
    from angioflow.phantom.files import write_frames, write_truth
    from angioflow.phantom.simulation import Phantom

    simulated, name = Phantom(settings), f"phantom_{settings.seed:03d}"
    frames = list(write_frames(simulated, root / "studies" / name).values())
    truth, manifest = root / "labels" / f"{name}.nii.gz", root / "manifest.csv"
    write_truth(simulated, truth, root / "truth" / name)
    return PhantomStudy(name, frames, simulated.times_s, truth, simulated.arterial_frame, manifest)


def _row(study: PhantomStudy, split: str, *, two_phase: bool) -> dict[str, object]:
    phases = {path.name.partition(".")[0]: path for path in study.frames}
    paths = phases if two_phase else {"study": study.frames[0].parent}
    row: dict[str, object] = {"patient": study.study, "split": split}
    if split != "train":
        paths["truth"], row["truth_frame"] = study.truth, study.truth_frame
    root = study.manifest.parent
    return {column: path.relative_to(root).as_posix() for column, path in paths.items()} | row
