"""Black-blood preparation: denoising and the flux filter against their peers, and the region.

Times are CPU seconds, so that no one gains from more threads. Needs DIPY and mricron-data.
"""

import subprocess
import sys
import time
from itertools import product

import ants
import numpy as np
from dipy.denoise.nlmeans import nlmeans
from skimage.filters import frangi
from skimage.restoration import denoise_nl_means

from angioflow.black_blood.denoise import noise_level, non_local_means
from angioflow.black_blood.flux import RADII_MM, dark_tubes
from angioflow.black_blood.region import find_region
from angioflow.imaging.nifti import read_nifti
from angioflow.records.errors import BadInputError
from tests.benchmarks.common import CACHE, SHARED
from tests.benchmarks.lsa_inputs import whole_scan
from tests.black_blood.heads import (
    FIELDS_MM,
    region_errors,
    rescanned,
    template,
    with_wide_ventricles,
)

# No setting was chosen on this seed.
SEED = 301
# Around the left perforators: 24 mm each way.
CROP = np.s_[60:140, 70:150, 120:168]
HEMISPHERE = np.s_[30:190, 30:190, 96:192]
EQUAL = 1.05


def exam_files(noise):
    folder = CACHE / f"lsa_preparation_{noise}"
    files = folder / "images/sub-01.nii.gz", folder / "labels/sub-01.nii.gz"
    if not files[1].exists():
        options = f"--subjects 1 --seed {SEED} --noise {noise}".split()
        script = SHARED / "exam/make_black_blood.py"
        subprocess.run([sys.executable, script, folder, *options], check=True)
    return files


def timed(function, *arguments, **options):
    start_s = time.process_time()
    return function(*arguments, **options), time.process_time() - start_s


def with_ants(voxels, _, patch, search):
    image = ants.from_numpy(voxels)
    return ants.denoise_image(image, p=patch, r=search, noise_model="Rician").numpy()


def with_dipy(voxels, noise, method, search, strength):
    return nlmeans(
        voxels, strength * noise, patch_radius=1, block_radius=search, method=method, num_threads=1
    )


def with_skimage(voxels, noise, patch, search, strength):
    return denoise_nl_means(voxels, patch, search, strength * noise, preserve_range=True)


PEERS = {
    "ANTs": (with_ants, [(1, 1), (1, 2), (1, 3), (2, 2)]),
    "DIPY": (with_dipy, list(product(("classic", "blockwise"), (1, 2, 3), (0.6, 0.8, 1.0, 1.3)))),
    "scikit-image": (with_skimage, list(product((3, 5), (1, 2, 3, 4), (0.5, 0.7, 0.9, 1.1, 1.4)))),
}


def denoising():
    noisy, labels, clean = map(read_nifti, (*exam_files(0.08), exam_files(0)[0]))
    noise, true_noise = noise_level(noisy), (noisy.voxels - clean.voxels).std()
    print(f"Noise: estimated {noise:.2f}, true {true_noise:.2f}")
    noisy, vessels = noisy.cropped(CROP), labels.voxels[CROP] > 0

    def errors(voxels):
        squares = np.square((voxels - clean.voxels[CROP]) / true_noise)
        return np.sqrt([squares.mean(), squares[vessels].mean()])

    non_local_means(noisy, noise)
    ours, our_s = timed(non_local_means, noisy, noise)
    our_errors = errors(ours.voxels)
    print(f"RMS error overall and on {vessels.sum()} vessel voxels, as shares of the noise")
    print(f"  angioflow: {our_errors.round(3)} in {our_s:.3f} s")
    for name, (denoise, settings) in PEERS.items():
        runs = []
        for setting in settings:
            voxels, seconds = timed(denoise, noisy.voxels.astype(np.float32), noise, *setting)
            worse = max((errors(voxels) / our_errors).max(), EQUAL)
            runs.append((worse, seconds, errors(voxels).round(3), setting))
        worse, seconds, found, setting = min(runs, key=lambda run: run[:2])
        kind = "fastest at equal error" if worse == EQUAL else "never equal; closest"
        print(
            f"  {name}, {kind} {setting}: {found} in {seconds:.2f} s, "
            f"{seconds / our_s:.1f} times ours"
        )


def flux():
    scan = read_nifti(exam_files(0.08)[0])
    dark_tubes(scan.cropped(CROP))
    scan = scan.cropped(HEMISPHERE)
    _, our_s = timed(dark_tubes, scan)
    sigmas = np.divide(RADII_MM, scan.grid.spacing_zyx_mm.min() * np.sqrt(2))
    _, peer_s = timed(frangi, scan.voxels.astype(np.float32), sigmas)
    print(
        f"Flux with {len(RADII_MM)} radii on {scan.voxels.size:,} voxels: {our_s:.2f} s; "
        f"Frangi {peer_s:.1f} s, {peer_s / our_s:.1f} times ours"
    )


def region():
    heads = [template("ch2"), template("ch2bet"), with_wide_ventricles(template("ch2"), 5)]
    print("Region on posed ch2: the midline's error in mm and degrees, the origin's, the nod's")
    for (field, field_mm), warp_mm in product(FIELDS_MM.items(), (0, 2)):
        options = {"tilt_degrees": 12 if field == "block" else 25, "warp_mm": warp_mm}
        errors = []
        for seed, head in enumerate(heads * 2, SEED):
            scan, true = rescanned(head, field_mm, seed, **options)
            try:
                errors.append(region_errors(find_region(scan), true))
            except BadInputError as error:
                print(f"  refused: {error}")
        print(
            f"  {field}, warped by {warp_mm} mm: {len(errors)} of {2 * len(heads)} found, median "
            f"{np.median(errors, axis=0).round(1)}, worst {np.max(errors, axis=0).round(1)}"
        )
    scan = read_nifti(whole_scan(*exam_files(0.08))[0]).canonical()
    print(f"  on {scan.grid.shape} voxels: {timed(find_region, scan)[1]:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (denoising, flux, region)}
    for name in sys.argv[1:] or parts:
        parts[name]()
