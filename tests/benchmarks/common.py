"""What benchmarks share: where inputs lie, the hybrid studies, and how a command is measured."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import chain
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


def full_size_study():
    """The folder whose `frames` and `truth` the speed benchmarks use."""
    given = os.environ.get("ANGIOFLOW_BENCH_STUDY")
    return Path(given) if given else hybrid_study("default")


@dataclass
class Measured:
    wall_s: float
    cpu_s: float
    peak_gb: float
    output: str

    def __add__(self, later):
        """As one job."""
        return Measured(
            self.wall_s + later.wall_s,
            self.cpu_s + later.cpu_s,
            max(self.peak_gb, later.peak_gb),
            self.output + later.output,
        )


# A child's peak memory counts from its parent's, so a small process stands between the two.
_LAUNCHER = """
import os, sys, time
start_s = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
wall_s = time.perf_counter() - start_s
print("\\0", wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measured(command, **environment):
    words = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(words, stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    output, _, usage = done.stdout.rpartition("\0")
    if done.returncode:
        raise subprocess.CalledProcessError(done.returncode, command, output)
    return Measured(*map(float, usage.split()), output)


def warm_disk_cache(paths):
    """Read these files, or those in these folders, so that no command starts from the disk."""
    for path in paths:
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            file.read_bytes()


def print_table(columns, rows):
    """As Markdown, each row as soon as it is known."""
    for cells in chain([columns, ["---"] * len(columns)], rows):
        print("|", " | ".join(cells), "|", flush=True)
    print()
