"""6,080 uncompressed slices to 19 NIfTI frames, against SimpleITK and `dcm2niix -z y`.

The slices show a real head CT, resampled to 512 x 512 x 320, with fresh noise in each. The peers
convert 3 of the 19 series and their time is scaled up; `--full` gives them all.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from angioflow.imaging.files import read_volume
from angioflow.imaging.resample import resample
from tests.benchmarks.common import ANGIOFLOW, CACHE, SHARED, measured
from tests.dicom import classic, clock, write

DATA = SHARED / "data"
SLICES = CACHE / "dicom"
FRAMES, SHAPE, SPACING_MM = 19, (320, 512, 512), (0.5, 0.468, 0.468)

SIMPLEITK = """
import sys, SimpleITK as sitk
for number, folder in enumerate(sys.argv[2:]):
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder), sitk.sitkInt16)
    sitk.WriteImage(image, f"{sys.argv[1]}/{number}.nii.gz")
"""


def make_study():
    head = read_volume(DATA / "head_ct/cranium.nii.gz").canonical()
    fine = head.grid.respaced(SPACING_MM)
    hu = resample(head, fine.subgrid(SHAPE, np.subtract(fine.shape, SHAPE) / 2), fill=-1000).voxels
    noise = np.random.default_rng(0).normal(0, 25, (47, *SHAPE[1:])).astype(np.int16)
    # A scanner's header has some 150 tags, and parsing them is much of the work.
    extra = [(0x00191000 + n, "LO", f"value {n}") for n in range(110)]
    for frame in range(FRAMES):
        slices = classic(
            [(plane + noise[(z + frame) % 47]).clip(-1024) for z, plane in enumerate(hu)],
            series=frame + 1,
            intercept=-1024,
            positions_mm=np.outer(range(SHAPE[0]), (0, 0, SPACING_MM[0])),
            PixelSpacing=list(SPACING_MM[1:]),
            SliceThickness=SPACING_MM[0],
            AcquisitionTime=clock(2 * frame),
        )
        for dataset in slices:
            for element in [(0x00190010, "LO", "MAKER"), *extra]:
                dataset.add_new(*element)
        write(SLICES / f"series{frame:02}", slices)
    (SLICES / ".complete").touch()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    options = parser.parse_args()
    if not (SLICES / ".complete").exists():
        make_study()
    for file in SLICES.glob("*/*"):
        file.read_bytes()  # All start from a warm disk cache.
    some = sorted(SLICES.glob("series*"))[: FRAMES if options.full else 3]
    scale = FRAMES / len(some)
    with tempfile.TemporaryDirectory(dir=SLICES.parent) as out:
        ingest = [ANGIOFLOW, "ingest", SLICES, "-o", f"{out}/space"]
        ours, again = (measured(ingest, ANGIOFLOW_HOME=f"{out}/home") for _ in range(2))
        assert len(list(Path(out).glob("space/studies/*/frames/*/t??.nii.gz"))) == FRAMES
        peers = {
            "SimpleITK": [measured([sys.executable, "-c", SIMPLEITK, out, *some])],
            "dcm2niix -z y": [measured(["dcm2niix", "-z", "y", "-o", out, one]) for one in some],
        }
    print(f"ingest: {ours.wall_s:.1f} s, {ours.peak_gb:.2f} GB; rerun {again.wall_s:.2f} s")
    for name, runs in peers.items():
        wall_s = scale * sum(run.wall_s for run in runs)
        share = f"from {len(some)} of {FRAMES} series"
        print(f"{name}: {wall_s:.1f} s ({share}), {wall_s / ours.wall_s:.1f}x ours")


if __name__ == "__main__":
    main()
