"""Dice with the whole cohort at hand, and with a cache a tenth of its size, on small phantoms."""

import argparse
import os
import tempfile
from pathlib import Path

from angioflow.imaging.nifti import write_nifti
from angioflow.local.ingest import ingest
from angioflow.local.run import run_cohort
from angioflow.pipelines.settings import load_settings
from tests.benchmarks.common import print_table
from tests.phantoms import simulate

TRAINING_PATIENTS, TEST_PATIENTS = 40, 8


def write_cohort(folder):
    """One scan of each head, between the arteries' peak and the veins', with its true labels."""
    rows = ["study,truth,patient,split"]
    for seed in range(TRAINING_PATIENTS + TEST_PATIENTS):
        phantom = simulate(head_mm=80, spacing_mm=1.1, times_s=(13,), seed=500 + seed)
        write_nifti(folder / f"{seed}.nii", phantom.frame(0))
        write_nifti(folder / f"{seed}-labels.nii", phantom.labels(0))
        rows.append(
            f"{seed}.nii,{seed}-labels.nii,{seed},{'test' if seed < TEST_PATIENTS else 'train'}"
        )
    (folder / "pairs.csv").write_text("\n".join(rows))
    return folder / "pairs.csv"


def rows(folder, steps, seeds):
    out, cache_gb = folder / "workspace", 100
    assert ingest(write_cohort(folder), out, single=True)[1] == []
    for number, name in enumerate(("all patients", "a tenth")):
        # A model's name does not depend on the cache, so each training has a seed of its own.
        for seed in range(number * seeds, (number + 1) * seeds):
            training = {"steps": steps, "seed": seed, "cache_gb": cache_gb, "preset": "compact"}
            dice = run_cohort(None, out, load_settings(None, {"training": training}))[0].dice
            yield [
                name,
                str(seed),
                *(f"{dice[f'{kind}, all scans']:.3f}" for kind in ("artery", "vein")),
            ]
        cache_gb = sum(f.stat().st_size for f in out.glob("studies/*/preprocessing/*/*")) / 1e10


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ANGIOFLOW_HOME"] = f"{scratch}/home"
        columns = ["cache", "seed", "artery Dice", "vein Dice"]
        print_table(columns, rows(Path(scratch), given.steps, given.seeds))
