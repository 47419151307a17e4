"""The evaluator against MONAI and surface-distance, and on a test set of the paper's size.

By default the peers are timed on a share of the labels, and a share of the scans is scored; both
are scaled up, and the output says so. `--full` runs everything.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np

from angioflow.evaluator.label_maps import label_map_of
from angioflow.evaluator.request import EvaluationSettings
from angioflow.evaluator.scoring import Scorer
from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.volume import Grid, Volume
from angioflow.records.label_sets import BINARY, TOPBRAIN
from angioflow.records.tables import write_table
from angioflow.vessels.graph import forest_of
from angioflow.vessels.skeleton import centreline
from tests.benchmarks.common import ANGIOFLOW, CACHE, SHARED, measured
from tests.evaluator.peers import monai_metrics

DATA = SHARED / "data"
COHORT = CACHE / "evaluation"
SCANS, SCANS_A_PATIENT = 165, 12
GRID = Grid.axial((320, 512, 512), (0.5, 0.468, 0.468))


def timed(work, *arguments):
    """Wall and CPU seconds."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    work(*arguments)
    return np.array([time.perf_counter() - wall_s, time.process_time() - cpu_s])


def real_pair(label_step):
    import surface_distance
    import torch

    monai = monai_metrics()
    truth = read_volume(DATA / "topbrain_labels/topcow_ct_001.nii.gz")
    prediction = read_volume(DATA / "vesselverse/topcow_ct_whole_001-nnUNet.nii.gz")
    spacing_mm, predicted = truth.grid.spacing_zyx_mm.tolist(), prediction.voxels > 0.5

    def ours():
        scorer = Scorer(label_map_of(truth), TOPBRAIN, EvaluationSettings())
        scorer.score(label_map_of(prediction), BINARY)

    # Each peer takes its distances once a label, which is the least that its users pay.
    def with_monai(mask):
        pair = (torch.from_numpy(m)[None, None] for m in (mask, predicted))
        monai.compute_average_surface_distance(*pair, include_background=True, spacing=spacing_mm)

    def with_surface_distance(mask):
        surface_distance.compute_surface_distances(mask, predicted, spacing_mm)

    ours()
    own_s = np.median([timed(ours) for _ in range(3)], axis=0)
    values = np.unique(truth.voxels)[1:].tolist()
    structures = [values, [v for v in values if v < 35], [v for v in values if v >= 35]]
    structures += [[value] for value in values]
    chosen = structures[label_step // 2 :: label_step]
    print(f"VesselVerse's prediction against TopBrain 001 (real), {len(structures)} structures")
    print(f"  angioflow, all metrics and settings: {own_s[0]:.2f} s ({own_s[1]:.2f} CPU-s)")
    for name, peer in (("MONAI", with_monai), ("surface-distance", with_surface_distance)):
        peer_s = sum(timed(peer, np.isin(truth.voxels, each)) for each in chosen)
        peer_s *= len(structures) / len(chosen)
        scaled = f", scaled up from {len(chosen)} structures" * (label_step > 1)
        ratio = peer_s / own_s
        print(f"  {name}, distances alone: {peer_s[0]:.1f} s{scaled}")
        print(f"    {ratio[0]:.0f} times as long ({ratio[1]:.0f} times the CPU)")


def centred(path):
    """A label map in the middle of a full-size scan."""
    volume = read_volume(path)
    shift = np.eye(4)
    shift[:3, 3] = volume.grid.corners_mm().mean(axis=0) - GRID.corners_mm().mean(axis=0)
    return resample_labels(volume, GRID, shift).voxels.astype(np.uint8)


def write_cohort(scans):
    """Real named vessels, with real whole-brain trees added to fill the head.

    A prediction is its truth as two classes, shifted and with a slab lost. One noisy image stands
    for all, and is read anew for each scan.
    """
    COHORT.mkdir(parents=True, exist_ok=True)
    rows = [
        {"patient": f"p{n // SCANS_A_PATIENT}", "case": f"scan{n}", "image": "image.nii.gz"}
        for n in range(scans)
    ]
    trees, truth, loaded = None, None, None
    for n, row in enumerate(rows):
        row |= {"truth": f"{row['patient']}.nii.gz", "prediction": f"{row['case']}.nii.gz"}
        if (COHORT / row["prediction"]).exists():
            continue
        if trees is None:
            arteries, veins = (
                centred(DATA / f"whole_brain_trees/{name}.nii.gz") for name in ("arteries", "veins")
            )
            trees = np.maximum(18 * arteries, 40 * veins)
        if loaded != row["patient"]:
            named = centred(sorted(DATA.glob("topbrain_labels/*.nii.gz"))[n // SCANS_A_PATIENT])
            truth, loaded = np.where(named, named, trees), row["patient"]
            write_nifti(COHORT / row["truth"], Volume(truth, GRID))
            classes = (truth > 0).astype(np.uint8) + (truth >= 35)
        rng = np.random.default_rng(n)
        if n == 0:
            hu = rng.integers(0, 64, GRID.shape, np.int16) + 300 * (classes == 1).astype(np.int16)
            write_nifti(COHORT / row["image"], Volume(hu, GRID))
        prediction = np.roll(classes, rng.integers(1, 3), axis=rng.integers(3))
        prediction[(start := rng.integers(60, 240)) : start + 30] = 0
        write_nifti(COHORT / row["prediction"], Volume(prediction, GRID))
    write_table(COHORT / "manifest.csv", list(rows[0]), rows)


def whole_test_set(scans):
    # In a process of its own, since a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, "-m", __spec__.name, "--prepare", str(scans)], check=True)
    with tempfile.TemporaryDirectory() as out:
        manifest = COHORT / "manifest.csv"
        run = measured([ANGIOFLOW, "evaluate", manifest, "--labels", "topbrain", "-o", out])
    print(f"`angioflow evaluate` on {scans} scans of 512 x 512 x 320 with images (hybrid)")
    scaled = f"; {run.wall_s * SCANS / scans:.0f} s scaled up to {SCANS}" * (scans < SCANS)
    print(f"  {run.wall_s:.0f} s ({run.cpu_s:.0f} CPU-s), peak {run.peak_gb:.2f} GB{scaled}")


def thinning():
    from skimage.morphology import skeletonize

    labels = read_volume(COHORT / "p1.nii.gz")
    mask = Volume(labels.voxels > 0, labels.grid)
    forest_of(mask)
    own_s, forest_s = timed(centreline, mask), timed(forest_of, mask)
    ratio = timed(skeletonize, mask.voxels) / own_s
    print(f"A mask of {mask.voxels.sum():,} voxels in 512 x 512 x 320 (hybrid)")
    print(f"  centreline {own_s[0]:.2f} s, trees {forest_s[0]:.2f} s")
    print(f"  scikit-image thins {ratio[0]:.0f} times as long ({ratio[1]:.0f} times the CPU)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=24, choices=range(13, SCANS + 1), metavar="N")
    parser.add_argument("--label-step", type=int, default=4, help="time peers on every nth label")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--prepare", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.prepare:
        write_cohort(options.prepare)
        return
    whole_test_set(SCANS if options.full else options.scans)
    thinning()
    real_pair(1 if options.full else options.label_step)


if __name__ == "__main__":
    main()
