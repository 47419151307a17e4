"""The full-size study as 6,080 uncompressed slices, against SimpleITK and `dcm2niix -z y`.

The peers only convert. They get 2 of the 19 series and their time is scaled up; `--full` gives
them all.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from angioflow.imaging.files import read_volume
from angioflow.sources.frame_order import measured_times_s
from tests.benchmarks.common import (
    ANGIOFLOW,
    CACHE,
    full_size_study,
    measured,
    print_table,
    warm_disk_cache,
)
from tests.dicom import clock, placed, write

SLICES = CACHE / "dicom_study"

SIMPLEITK = """
import sys, SimpleITK as sitk
for number, folder in enumerate(sys.argv[2:]):
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder), sitk.sitkInt16)
    sitk.WriteImage(image, f"{sys.argv[1]}/{number}.nii.gz")
"""


def make_study():
    files = sorted(full_size_study().glob("frames/*.nii.gz"))
    # A scanner's header has some 150 tags, and parsing them is much of the work.
    extra = [(0x00191000 + n, "LO", f"value {n}") for n in range(110)]
    for frame, (file, time_s) in enumerate(zip(files, measured_times_s(files), strict=True)):
        slices = placed(read_volume(file), series=frame + 1, AcquisitionTime=clock(time_s))
        for dataset in slices:
            for element in [(0x00190010, "LO", "MAKER"), *extra]:
                dataset.add_new(*element)
        write(SLICES / f"series{frame:02}", slices)
    (SLICES / ".complete").touch()


def ours(command, frames):
    """The first run and the rerun."""
    warm_disk_cache([SLICES])
    with tempfile.TemporaryDirectory(dir=CACHE) as out:
        words = [ANGIOFLOW, command, SLICES, "-o", f"{out}/space"]
        runs = [measured(words, ANGIOFLOW_HOME=f"{out}/home") for _ in range(2)]
        assert len(list(Path(out).glob("space/studies/*/frames/*/t??.nii.gz"))) == frames
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    parser.add_argument(
        "--commands", nargs="+", choices=["ingest", "annotate"], default=["ingest", "annotate"]
    )
    options = parser.parse_args()
    if not (SLICES / ".complete").exists():
        make_study()
    series = sorted(SLICES.glob("series*"))
    some = series if options.full else series[:2]
    warm_disk_cache(some)
    with tempfile.TemporaryDirectory(dir=CACHE) as out:
        peers = [
            [measured(["dcm2niix", "-z", "y", "-o", out, one]) for one in some],
            [measured([sys.executable, "-c", SIMPLEITK, out, *some])],
        ]
    peers_s = [len(series) / len(some) * sum(run.wall_s for run in runs) for runs in peers]

    def row(command):
        first, again = ours(command, len(series))
        costs = f"{first.wall_s:.1f} s", f"{first.peak_gb:.2f} GB", f"{again.wall_s:.1f} s"
        return [f"`{command}`", *costs, *(f"{s:.0f} s, {s / first.wall_s:.1f}x" for s in peers_s)]

    columns = ["from DICOM", "time", "memory", "rerun", "`dcm2niix -z y`", "SimpleITK"]
    print_table(columns, map(row, options.commands))
    print(f"The peers converted {len(some)} of {len(series)} series.")


if __name__ == "__main__":
    main()
