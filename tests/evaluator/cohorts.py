"""Small label files, and a cohort of them with phases and two models."""

import csv
from pathlib import Path

import numpy as np

from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Grid, Volume

GRID = Grid.axial((16, 22, 30), (0.8, 0.4, 0.5), (-5, 3, 40))
HU_BY_PHASE = {"early": (100, 42), "arterial": (400, 90), "venous": (140, 350)}


def labels(artery_end=27, vein_end=27, artery=1, vein=2):
    voxels = np.zeros(GRID.shape, np.uint8)
    voxels[3:6, 3:6, 3:artery_end] = artery
    voxels[9:13, 12:17, 3:vein_end] = vein
    return voxels


def save(path, voxels, grid=GRID):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_nifti(path, Volume(voxels, grid))
    return path


def write_cohort(folder, patients=6):
    """`good` finds more than `weak` in every patient. Each patient's phases share a truth."""
    lines = ["case,patient,truth"]
    for patient in range(patients):
        save(folder / f"truth/p{patient}.nii.gz", labels())
        for phase, (artery_hu, vein_hu) in HU_BY_PHASE.items():
            case = f"p{patient}_{phase}"
            hu = np.array([30, artery_hu, vein_hu], np.int16)[labels()]
            save(folder / f"images/{case}_0000.nii.gz", hu)
            end = 3 if phase == "early" else 27 - patient
            save(folder / f"good/{case}.nii.gz", labels(end, 26))
            save(folder / f"weak/{case}.nii.gz", labels(max(end - 6, 3), 20 - patient))
            lines.append(f"{case},P{patient},p{patient}.nii.gz")
    (folder / "manifest.csv").write_text("\n".join(lines))


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def values_in(table):
    keys = ("case", "setting", "structure", "metric")
    return {tuple(row[key] for key in keys): float(row["value"]) for row in read_rows(table)}
