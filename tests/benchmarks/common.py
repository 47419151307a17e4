"""What benchmarks share: where inputs lie, the hybrid studies, and how a command is measured."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(os.environ.get("ANGIOFLOW_SHARED", "../shared"))
CACHE = Path(
    os.environ.get("ANGIOFLOW_BENCH_CACHE", Path(tempfile.gettempdir()) / "angioflow-bench")
)
ANGIOFLOW = Path(sys.executable).with_name("angioflow")

# Seed, label map and options. No setting was chosen on any of these seeds or label maps.
HYBRID_STUDIES = {
    "default": (101, "011", ""),
    "noise": (102, "012", "--noise-hu 50"),
    "motion": (103, "013", "--motion 4"),
    "late": (104, "014", "--late-side-s 5"),
    "delay": (105, "015", "--delay-s 10"),
    "distal": (108, "010", "--distal-arteries"),
    "three": (107, "018", "--frames 0 6 9"),
}


def hybrid_study(name):
    """Made once, in about 5 minutes and 1.9 GB."""
    folder = CACHE / f"hybrid_{name}"
    if not (folder / "truth/frames.json").exists():
        seed, labels, options = HYBRID_STUDIES[name]
        file = SHARED / f"data/topbrain_labels/topcow_ct_{labels}.nii.gz"
        command = [SHARED / "exam/make_study.py", folder, "--seed", str(seed), "--labels", file]
        subprocess.run([sys.executable, *command, *options.split()], check=True)
    return folder


@dataclass
class Measured:
    wall_s: float
    cpu_s: float
    peak_gb: float
    output: str


def measured(command, **environment):
    start_s = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    wall_s = time.perf_counter() - start_s
    return Measured(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, output)
