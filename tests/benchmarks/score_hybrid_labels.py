"""Automatic labels against the truth of full-size hybrid studies, as a Markdown table.

Arguments choose rows; by default all are run. Making the studies takes about 35 minutes, once.
"""

import json
import sys
import tempfile
from pathlib import Path

import SimpleITK as sitk

from tests.benchmarks.common import ANGIOFLOW, CACHE, HYBRID_STUDIES, SHARED, hybrid_study, measured

ROWS = {name: (name, []) for name in HYBRID_STUDIES} | {
    "two_phase": ("three", []),
    "paper_three": ("three", ["--recipe", "paper"]),
    "paper_default": ("default", ["--recipe", "paper", "--engine", "fast"]),
}


def as_two_phases(study, folder):
    """A manifest of the paper's input: two phases, each less an aligned baseline, clipped at 0."""
    baseline = sitk.ReadImage(study / "frames/t00.nii.gz")
    phases, subtractions = [study / f"frames/t0{frame}.nii.gz" for frame in (1, 2)], []
    for frame, phase in enumerate(phases, 1):
        # The truth is in the baseline's pose.
        to_baseline = sitk.ReadTransform(study / f"truth/t0{frame}_to_truth.tfm")
        aligned = sitk.Resample(baseline, to_baseline, useNearestNeighborExtrapolator=True)
        subtractions.append(folder / f"subtracted{frame}.nii")
        sitk.WriteImage(sitk.Maximum(sitk.ReadImage(phase) - aligned, 0), subtractions[-1])
    row = ",".join(str(file.absolute()) for file in phases + subtractions)
    (folder / "phases.csv").write_text(
        f"arterial,venous,arterial_subtracted,venous_subtracted\n{row}\n"
    )
    return folder / "phases.csv"


def main():
    print(
        "| study | verdict | Dice | centreline recall | swapped |\n| --- | --- | --- | --- | --- |"
    )
    for row in sys.argv[1:] or ROWS:
        name, flags = ROWS[row]
        study, two_phase = hybrid_study(name), row == "two_phase"
        with tempfile.TemporaryDirectory(dir=CACHE) as out:
            source = as_two_phases(study, Path(out)) if two_phase else study / "frames"
            command = [ANGIOFLOW, "annotate", source, "-o", f"{out}/workspace", "--json", *flags]
            result = json.loads(measured(command, ANGIOFLOW_HOME=f"{out}/home").output)
            frame = result["reference_frame"] + two_phase
            command = [sys.executable, SHARED / "exam/score_labels.py", study, result["labels"]]
            scores = json.loads(measured([*command, "--frame", frame]).output)
        cells = [
            " / ".join(f"{scores[kind][metric]:{form}}" for kind in ("artery", "vein"))
            for metric, form in (("dice", ".3f"), ("centreline_recall", ".3f"), ("swapped", ".2%"))
        ]
        print("|", " | ".join([row, result["verdict"], *cells]), "|", flush=True)
        print(*result["reasons"], file=sys.stderr)


if __name__ == "__main__":
    main()
