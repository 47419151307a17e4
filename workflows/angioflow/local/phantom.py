"""`angioflow phantom`: a simulated cohort with its truth."""

import csv
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from angioflow.phantom.settings import PhantomSettings
from angioflow.records.errors import BadInputError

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
    from angioflow.phantom.files import write_frames, write_truth
    from angioflow.phantom.simulation import Phantom

    root, settings = Path(folder).absolute(), settings or PhantomSettings()
    if not 1 <= studies <= MAX_STUDIES or not 0 <= held_out <= studies:
        raise BadInputError(
            f"{studies} studies with {held_out} held out were asked for. "
            f"Ask for 1 to {MAX_STUDIES} studies, and hold out at most that many."
        )
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise BadInputError("This is no empty folder. Name a new one.", source=folder)
    written, rows = [], []
    for index in range(studies):
        seed = settings.seed + index
        simulated, name = Phantom(settings.model_copy(update={"seed": seed})), f"phantom_{seed:03d}"
        images = write_frames(simulated, root / "studies" / name)
        truth, truth_frame = root / "labels" / f"{name}.nii.gz", simulated.arterial_frame
        write_truth(simulated, truth, root / "truth" / name)
        in_test_set = index >= studies - held_out
        row = {"study": name if settings.two_phase else f"studies/{name}", "patient": name}
        row["split"] = "test" if in_test_set else "train" if held_out else ""
        if settings.two_phase:
            row |= {column: path.relative_to(root).as_posix() for column, path in images.items()}
        if in_test_set or not held_out:
            row |= {"truth": truth.relative_to(root).as_posix(), "truth_frame": str(truth_frame)}
        rows.append(row)
        frames, manifest = list(images.values()), root / "manifest.csv"
        written.append(PhantomStudy(name, frames, simulated.times_s, truth, truth_frame, manifest))
    with manifest.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[-1]))
        writer.writeheader()
        writer.writerows(rows)
    return written
