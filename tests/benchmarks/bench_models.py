"""`compact` and the starter on whole hybrid clinic heads, and how often `segment`'s verdict is
right.

Without `--model`, `compact` first learns from the automatic labels of four other patients, which
takes 45 minutes. Without `--verdicts`, the held-out heads are scored at each phase.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import ndimage

from angioflow.imaging.files import read_volume
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.volume import Volume
from angioflow.local.annotate import annotate
from angioflow.local.models import export_model
from angioflow.local.train import train
from angioflow.phantom.scanner import add_noise, in_thick_slices
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from angioflow.records.segmentation import findings_of_warnings
from angioflow.records.verdict import verdict_of
from angioflow.segmenter.model_folder import read_model_folder
from angioflow.segmenter.request import STARTER_FOLDER, SegmentationSettings
from angioflow.segmenter.segment import segment
from tests.benchmarks.common import CACHE, SHARED, print_table
from tests.phantoms import dice

# Skull, label map, seed, nod in degrees, and the kind of study.
TRAINING = [
    ("cranium", "002", 201, 0, "routine"),
    ("visible_human_male", "004", 202, 5, "routine"),
    ("cranium", "005", 203, -8, "tumour"),
    ("visible_human_male", "006", 204, -4, "weak-heart"),
]
HEADS = {
    "tuning": ("dental_metal", "007", 211, 0),
    "first": ("dental_metal", "011", 221, 6),
    "second": ("dental_metal", "013", 222, -6),
}
PHASES_S = {"plain": 0, "early": 9, "arterial": 13, "between": 15, "venous": 19, "late": 25}
STEPS = 30_000


def _patient(skull, labels, seed, pitch_deg):
    return {
        "skull": SHARED / f"data/head_ct/{skull}.nii.gz",
        "labels": SHARED / f"data/topbrain_labels/topcow_ct_{labels}.nii.gz",
        "seed": seed,
        "pitch_deg": pitch_deg,
    }


def held_out_head(name):
    """Six frames with no motion, so that the truth fits each of them exactly."""
    folder = CACHE / f"clinic_{name}"
    if not (folder / "truth/t05_to_truth.tfm").exists():
        sys.path.append(str(SHARED / "exam"))
        import make_clinic

        options = SimpleNamespace(
            **_patient(*HEADS[name]), coarsen=1, motion=0, distal_arteries=False
        )
        patient = make_clinic.make_patient(options, np.random.default_rng(options.seed))
        case, rng = (
            make_clinic.Case(tuple(PHASES_S.values())),
            np.random.default_rng([options.seed, 0]),
        )
        make_clinic.write_case(folder, patient, case, options, rng)
    artery, vein = (read_volume(folder / f"truth/{kind}.nii.gz") for kind in ("artery", "vein"))
    truth = Volume((artery.voxels + 2 * vein.voxels).astype(np.uint8), artery.grid)
    return truth, lambda phase: read_volume(
        folder / f"frames/t{list(PHASES_S).index(phase):02}.nii"
    )


def trained_compact():
    folder, workspace = CACHE / "clinic_model", CACHE / "clinic_workspace"
    if not folder.exists():
        os.environ["ANGIOFLOW_HOME"] = str(CACHE / "home")
        for *patient, case in TRAINING:
            study = CACHE / f"clinic_{patient[2]}"
            flags = [f"--{k.replace('_', '-')}={v}" for k, v in _patient(*patient).items()]
            if not study.exists():
                command = [sys.executable, SHARED / "exam/make_clinic.py", study, "--cases", case]
                subprocess.run([*command, *flags], check=True)
            annotate(study / case / "frames", workspace)
        settings = {"dataset.test_share": 0, "training": {"preset": "compact", "steps": STEPS}}
        export_model(train(workspace, load_settings(None, settings)).model, folder, workspace)
    return folder


def labeller(folder, **settings):
    model = read_model_folder(folder)
    predictor = model.predictor("default", SegmentationSettings(**settings), "cpu")
    return lambda scan: segment(
        scan, predictor, model.label_set, model.exported, widest_gap_mm=None, simulated=False
    )


def findings_of(result):
    return [*findings_of_warnings(result.warnings), *result.findings]


def accuracy(label, heads, phases):
    for name in heads:
        truth, frame = held_out_head(name)
        for phase in phases:
            scan, start_s = frame(phase), time.perf_counter()
            result = label(scan)
            seconds, findings = time.perf_counter() - start_s, findings_of(result)
            scores = (f"{dice(result.labels.voxels == v, truth.voxels == v):.3f}" for v in (1, 2))
            codes = ", ".join(finding.code for finding in findings)
            yield [name, phase, " / ".join(scores), f"{seconds:.1f}", verdict_of(findings), codes]


def spoilt(scan, plain, trouble, rng):
    """The scan with one trouble, of a random strength."""
    hu = scan.voxels.astype(np.float32)
    if trouble == "noise":
        add_noise(hu, rng.uniform(15, 90), rng)
    elif trouble == "weak bolus":
        share = rng.uniform(0.25, 0.8)
        hu = share * hu + (1 - share) * plain.voxels
        add_noise(hu, 30 * np.sqrt(1 - share**2 - (0.75 * (1 - share)) ** 2), rng)
    elif trouble == "soft kernel":
        hu = ndimage.gaussian_filter(hu, rng.uniform(0.6, 2.0), truncate=2)
    elif trouble == "movement":
        hu += rng.uniform(0.25, 0.5) * (np.roll(hu, rng.integers(2, 8), 2) - hu)
    elif trouble == "thick slices":
        return in_thick_slices(scan, rng.choice([1.0, 1.5, 2.5]))
    elif trouble == "slab":
        first = rng.integers(60, 120)
        return scan.cropped((slice(first, first + rng.integers(80, 180)), *[slice(None)] * 2))
    elif trouble == "upside down":
        hu = hu[::-1].copy()
    return Volume(hu.astype(np.int16), scan.grid)


TROUBLES = ("noise", "weak bolus", "soft kernel", "movement", "thick slices", "slab", "upside down")


def verdicts(label, heads, seed, tally):
    """A scan is judged by the class whose phase it is: wrong if its Dice is under 0.70, and good
    from 0.85."""
    for number, name in enumerate(heads):
        truth, frame = held_out_head(name)
        plain, rng = frame("plain"), np.random.default_rng([seed, number])
        for value, phase in ((1, "arterial"), (2, "venous")):
            for trouble in ("none", *TROUBLES):
                scan = spoilt(frame(phase), plain, trouble, rng)
                true = resample_labels(truth, scan.grid).voxels == value
                try:
                    result = label(scan)
                except BadInputError:
                    tally["refused", "refused"] += 1
                    continue
                score = dice(result.labels.voxels == value, true[:: -1 if "down" in trouble else 1])
                kind = "wrong" if score < 0.7 else "good" if score >= 0.85 else "fair"
                tally[kind, verdict := verdict_of(findings := findings_of(result))] += 1
                codes = ", ".join(finding.code for finding in findings)
                yield [name, phase, trouble, f"{score:.3f}", verdict, codes]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a results folder, or starter")
    parser.add_argument("--heads", nargs="+", choices=HEADS, default=["first", "second"])
    parser.add_argument("--phases", nargs="+", choices=PHASES_S, default=list(PHASES_S)[1:])
    parser.add_argument("--no-context", action="store_true", help="as stock nnU-Net runs it")
    parser.add_argument("--verdicts", type=int, metavar="SEED")
    given = parser.parse_args()
    folder = STARTER_FOLDER if given.model == "starter" else Path(given.model or trained_compact())
    label, tally = labeller(folder, context=not given.no_context), Counter()
    if given.verdicts is None:
        columns = ["head", "phase", "Dice, artery / vein", "seconds", "verdict", "reasons"]
        print_table(columns, accuracy(label, given.heads, given.phases))
    else:
        columns = ["head", "phase", "trouble", "Dice", "verdict", "reasons"]
        print_table(columns, verdicts(label, given.heads, given.verdicts, tally))
        print(sorted(tally.items()))


if __name__ == "__main__":
    main()
