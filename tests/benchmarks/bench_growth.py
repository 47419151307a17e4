"""CPU time and memory at ten times the usual frames, studies and vessels, on phantoms.

Each job runs in a process that has done the usual job once already, so that no fixed cost of
starting hides how the rest grows.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.volume import Grid, Volume
from angioflow.local.annotate import annotate
from angioflow.local.dataset import build_dataset
from angioflow.local.evaluate import evaluate
from angioflow.local.ingest import ingest
from angioflow.local.review import list_studies
from angioflow.local.trace import trace
from tests.benchmarks.common import CACHE, measured, print_table
from tests.phantoms import simulate, write_study

SEED = 9200
TIMES = 10


def write_frames(folder, count):
    write_study(folder / "studies", seed=SEED, frames=count)


def write_studies(folder, count):
    """One phantom, made another patient each time by the value of one voxel."""
    phantom = simulate(seed=SEED, head_mm=100, frames=7)
    frames = [phantom.frame(frame) for frame in range(7)]
    for study in range(count):
        (own := folder / f"studies/{study}").mkdir(parents=True)
        for number, frame in enumerate(frames):
            frame.voxels[1, 1, 1] = -1000 + study
            write_nifti(own / f"t{number}.nii.gz", frame)


def write_scans(folder, count):
    """So small that only the bookkeeping counts."""
    (folder / "studies").mkdir(parents=True)
    for scan in range(count):
        voxels = np.random.default_rng(scan).integers(-1000, 1000, (8, 8, 8), np.int16)
        write_nifti(folder / f"studies/{scan}.nii.gz", Volume(voxels, Grid.axial((8, 8, 8), 1)))


def write_vessels(folder, count):
    """A still head that holds its own vessels, and copies of them turned about its centre."""
    phantom = simulate(seed=SEED, head_mm=150, motion=0)
    frames, own = [phantom.frame(frame) for frame in range(9)], phantom.labels(0)
    brain = ndimage.binary_erosion(abs(frames[0].voxels - 35) < 70, iterations=3)
    labels = own.voxels.copy()
    for turn in Rotation.random(count - 1, random_state=0).as_matrix() if count > 1 else []:
        matrix = np.eye(4)
        matrix[:3, :3] = turn
        np.copyto(
            labels, resample_labels(own, own.grid, matrix).voxels, where=brain & (labels == 0)
        )
    (folder / "studies").mkdir(parents=True)
    for number, frame in enumerate(frames):
        for value in (1, 2):
            blood_hu = np.percentile((frame.voxels - frames[0].voxels)[own.voxels == value], 75)
            added = ndimage.gaussian_filter(blood_hu * ((labels == value) & (own.voxels == 0)), 0.5)
            frame.voxels[:] += added.astype(np.int16)
        write_nifti(folder / f"studies/t{number}.nii.gz", frame)
    noise = np.random.default_rng(0).normal(0, 15, labels.shape)
    angiogram = ndimage.gaussian_filter(400.0 * (labels > 0), 0.5) + noise
    write_nifti(folder / "angiogram.nii.gz", Volume(angiogram.astype(np.int16), own.grid))
    write_nifti(folder / "truth.nii.gz", Volume(labels, own.grid))
    write_nifti(folder / "moved.nii.gz", Volume(np.roll(labels, 1, 0), own.grid))


def succeed(results_and_failures):
    assert not results_and_failures[1], results_and_failures[1]


JOBS = {
    "annotate": lambda folder, space: succeed(annotate([folder / "studies"], space)),
    "ingest": lambda folder, space: succeed(ingest([folder / "studies"], space, single=True)),
    "dataset": lambda _, space: build_dataset(space),
    "review": lambda _, space: list_studies(space),
    "trace": lambda folder, space: succeed(trace([folder / "angiogram.nii.gz"], space)),
    "evaluate": lambda folder, space: evaluate(
        folder / "moved.nii.gz", folder / "truth.nii.gz", space, labels="artery_vein"
    ),
}
# What makes the input, the usual count, and the jobs in order. A job's second time is a rerun.
GROWING = {
    "frames": (write_frames, 19, ["annotate"]),
    "studies": (write_studies, 4, ["annotate", "annotate", "dataset", "review"]),
    "scans": (write_scans, 200, ["ingest", "ingest"]),
    "vessels": (write_vessels, 1, ["annotate", "trace", "evaluate"]),
}


def input_of(what, count):
    folder = CACHE / f"growth_{what}_{count}"
    if not (folder / ".complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        GROWING[what][0](folder, count)
        (folder / ".complete").touch()
    return folder


def resident_mb(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def cost(job, folder, space):
    """CPU seconds, and the megabytes that it adds at its peak."""
    Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak so far.
    before_mb, start_s = resident_mb("VmRSS"), time.process_time()
    JOBS[job](folder, space)
    return time.process_time() - start_s, resident_mb("VmHWM") - before_mb


def print_costs(what, scratch):
    _, usual, jobs = GROWING[what]
    costs = [
        [cost(job, input_of(what, count), scratch / f"workspace{turn}") for job in jobs]
        for turn, count in enumerate((usual, usual, TIMES * usual))
    ]
    print(json.dumps(costs[1:]))


def rows(what):
    _, usual, jobs = GROWING[what]
    for count in (usual, TIMES * usual):
        input_of(what, count)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        command = [sys.executable, "-m", __spec__.name, what, "--scratch", scratch]
        # glibc then gives arrays back when they are freed, so that each job's peak is its own.
        done = measured(command, ANGIOFLOW_HOME=f"{scratch}/home", MALLOC_MMAP_THRESHOLD_="262144")
    for index, (job, *costs) in enumerate(zip(jobs, *json.loads(done.output), strict=True)):
        (usual_s, usual_mb), (grown_s, grown_mb) = costs
        yield [
            f"{what}, {usual:,} to {TIMES * usual:,}" + "x" * (usual == 1),
            f"`{job}`" + " again" * (job in jobs[:index]),
            f"{usual_s:.2f} to {grown_s:.2f} s, {grown_s / usual_s:.1f}x",
            f"{usual_mb:.0f} to {grown_mb:.0f} MB",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="*", help=f"any of {', '.join(GROWING)}; by default all")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.scratch:
        return print_costs(*options.what, options.scratch)
    table = (row for what in options.what or GROWING for row in rows(what))
    print_table(["what grows", "job", "CPU time", "added memory"], table)


if __name__ == "__main__":
    main()
