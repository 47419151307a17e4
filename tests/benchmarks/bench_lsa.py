"""The black-blood pipeline on hybrid subjects: 21 to train on, and 10 of another seed to score.

Trainings are kept in the cache. The first run takes about 45 minutes.
"""

import argparse
import csv
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from angioflow.imaging.files import read_volume
from angioflow.imaging.sparse import nonzero_voxels
from angioflow.store.models import all_models
from angioflow.store.workspace import Workspace
from angioflow.vessels.graph import forest_of
from angioflow.vessels.trees import steps_mm
from tests.benchmarks.common import ANGIOFLOW, CACHE, SHARED, measured, print_table
from tests.benchmarks.lsa_inputs import whole_scan
from tests.benchmarks.lsa_truth import true_trees

# Settings were chosen on seeds 0, 55, 7071 and 7072.
TRAINING_SEED, TEST_SEED, TEST_SUBJECTS = 0, 9313, 10
NOISE, NOISES = 0.08, (0.04, 0.08, 0.12, 0.16)
# A centreline is found, or is true, if the other labels have a voxel this near.
NEAR_MM = 0.6
# As many as a CPU affords. The paper takes 40,000.
PAPER_STEPS = 100
WORKSPACE, HOME = CACHE / "lsa_workspace", CACHE / "lsa_home"
METRICS = ("dice", "cldice", "hd95_mm", "avd_mm", "hd95_voxels", "avd_voxels")
MEASURES = ("stems", "branches", "length_mm")


def subjects(seed, count, noise=NOISE):
    folder = CACHE / f"lsa_{seed}_{noise}"
    if not (folder / f"labels/sub-{count:02}.nii.gz").exists():
        options = "--seed", seed, "--subjects", count, "--noise", noise
        measured([sys.executable, SHARED / "exam/make_black_blood.py", folder, *options])
    return folder


def scored_subjects(noise=NOISE):
    return subjects(TEST_SEED, TEST_SUBJECTS, noise)


def lsa(*words, workspace=WORKSPACE):
    done = measured([ANGIOFLOW, "lsa", *words, "-o", workspace, "--json"], ANGIOFLOW_HOME=str(HOME))
    done.rows = [json.loads(line) for line in done.output.splitlines()]
    return done


def manifest():
    lines = ["study,truth,patient,split"]
    for split, folder in (("train", subjects(TRAINING_SEED, 21)), ("test", scored_subjects())):
        for image in sorted((folder / "images").iterdir()):
            lines.append(f"{image},{folder / 'labels' / image.name},{split} {image.name},{split}")
    (CACHE / "lsa.csv").write_text("\n".join(lines))
    return CACHE / "lsa.csv"


def print_scores(*options):
    (result,) = lsa("run", manifest(), *options).rows
    with Path(result["table"]).with_name("means.csv").open() as file:
        means = {(row["model"], row["metric"]): row for row in csv.DictReader(file)}
    trainings = {model.name: model.training for model in all_models(Workspace.open(WORKSPACE))}

    def row(name):
        training = trainings.get(name)
        cells = (means[name, metric] for metric in METRICS)
        return [
            name,
            f"{training.steps:,} ({training.minutes:.0f} min)" if training else "",
            *(f"{float(cell['value']):.2f} ± {float(cell['sd']):.2f}" for cell in cells),
        ]

    print_table(["method", "steps", *METRICS], map(row, result["scores"]))
    print(result["report"], end="\n\n")


def default():
    print_scores("--methods", "connected,small_unet,oof")


def paper():
    print_scores("--methods", "highres,unet", "--steps", PAPER_STEPS)
    for model in all_models(Workspace.open(WORKSPACE)):
        if model.training.steps == PAPER_STEPS:
            print(model.name, *(f"{e.step}: loss {e.loss:.3f};" for e in model.training.history))


def measures_of(rows):
    """(hemispheres, measures)."""
    return np.array(
        [[row[side][m] for m in MEASURES] for row in rows for side in ("left", "right")]
    )


def overlap(found, true):
    """For two files of labels: the Dice, and in millimetres the true centrelines, those of them
    that were found, and the false ones."""
    found, true = (nonzero_voxels(read_volume(Path(f)).canonical())[0] for f in (found, true))

    def lengths_mm(own, other):
        forest = forest_of(own)
        near = KDTree(other.points_mm()).query(forest.points_mm)[0] < NEAR_MM
        return np.bincount(near, steps_mm(forest.parent, forest.points_mm), 2)

    (missed_mm, found_mm), (false_mm, _) = lengths_mm(true, found), lengths_mm(found, true)
    dice = 2 * np.isin(found.flat, true.flat).sum() / (len(found) + len(true))
    return dice, missed_mm + found_mm, found_mm, false_mm


def counts():
    """From true labels against what was drawn, and from predictions against true labels."""
    folder = scored_subjects()
    given = lsa("measure", folder / "images", folder / "labels").rows
    true = measures_of(given)
    trees = [side for n in range(len(given)) for side in true_trees(TEST_SEED, n + 1).values()]
    stems, branches, whole_mm, apart_mm = (
        np.array([tree[name] for tree in trees]) for name in (*MEASURES, "apart_mm")
    )
    print(
        f"True labels: stems exact in {np.sum(true[:, 0] == stems)} of {len(stems)} hemispheres, "
        f"bias {np.mean(true[:, 0] - stems):+.1f}; branches correlate at "
        f"{np.corrcoef(true[:, 1], branches)[0, 1]:.2f}. Length "
        f"{np.mean(true[:, 2] / whole_mm - 1):+.1%} of all centrelines, and within "
        f"{np.abs(true[:, 2] / apart_mm - 1).max():.1%} of those that share no label.\n"
    )

    def row(noise):
        model = ("--model", OPTIONS.model) if OPTIONS.model else ()
        done = lsa("segment", scored_subjects(noise) / "images", *model).rows
        pairs = zip(done, given, strict=True)
        dice, *lengths_mm = np.transpose([overlap(a["labels"], b["labels"]) for a, b in pairs])
        true_mm, found_mm, false_mm = np.sum(lengths_mm, axis=1)
        found = measures_of(done)
        cells = [
            f"{np.mean(one - other):+.1f}, {np.abs(one - other).mean():.1f}, "
            f"{np.corrcoef(one, other)[0, 1]:.2f}"
            for one, other in zip(found.T, true.T, strict=True)
        ]
        verdicts = ", ".join(sorted({each["verdict"] for each in done}))
        shares = found[:, 2].sum() / true[:, 2].sum(), found_mm / true_mm, false_mm / true_mm
        shown = f"{dice.mean():.3f} ± {dice.std(ddof=1):.2f}", *(f"{s:.1%}" for s in shares)
        return [f"{noise:.0%}", *shown, *cells, verdicts]

    titles = ["noise", "Dice", "length measured", "length found", "false length"]
    titles += [f"{name}: bias, error, r" for name in MEASURES]
    print_table([*titles, "verdicts"], map(row, OPTIONS.noises))


def whole():
    folder = scored_subjects()
    scan, labels = whole_scan(*(folder / part / "sub-01.nii.gz" for part in ("images", "labels")))
    read = f"from angioflow.imaging.files import *; read_volume(Path({str(scan)!r}))"
    reading = measured([sys.executable, "-c", read])
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        for part in ("models", "cohort/events"):
            shutil.copytree(WORKSPACE / part, Path(scratch, part))
        done = lsa("segment", scan, workspace=scratch)
        found, true = (read_volume(Path(f)).voxels != 0 for f in (done.rows[0]["labels"], labels))
    print(
        f"A 756 x 896 x 160 scan, from file to measurements: {done.wall_s:.0f} s and "
        f"{done.peak_gb:.1f} GB, {done.wall_s / reading.wall_s:.0f} times reading it. "
        f"Dice {2 * (found & true).sum() / (found.sum() + true.sum()):.2f}."
    )


PARTS = {part.__name__: part for part in (default, paper, counts, whole)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--model", help="for counts: an exported model, not the promoted one")
    parser.add_argument("--noises", type=float, nargs="+", default=NOISES, help="for counts")
    OPTIONS = parser.parse_args()
    for name in OPTIONS.parts or PARTS:
        PARTS[name]()
