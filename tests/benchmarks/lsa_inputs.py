"""Inputs for the black-blood benchmarks, made from the exam and from mricron-data's T1 head."""

import hashlib
from pathlib import Path

import numpy as np
from scipy import ndimage

from angioflow.black_blood.denoise import noise_level
from angioflow.black_blood.region import find_region
from angioflow.imaging.nifti import read_nifti, write_nifti
from angioflow.imaging.resample import resample
from angioflow.imaging.volume import Grid, Volume
from tests.benchmarks.common import CACHE
from tests.black_blood.heads import TEMPLATES

SAGITTAL_SHAPE = (160, 896, 756)


def whole_scan(block_file, label_file):
    """An exam block, voxel for voxel, inside a head on the paper's 756 x 896 x 160 sagittal grid.

    The slab is 80 mm wide, so the block loses its outer 16 mm. Made once, in about 20 s.
    """
    digest = hashlib.sha256(Path(block_file).read_bytes() + Path(label_file).read_bytes())
    folder = CACHE / f"lsa_whole_{digest.hexdigest()[:12]}"
    paths = folder / "scan.nii.gz", folder / "labels.nii.gz"
    if all(path.exists() for path in paths):
        return paths

    block, head = read_nifti(Path(block_file)), read_nifti(TEMPLATES / "ch2.nii.gz").canonical()
    region = find_region(block)
    to_head = find_region(head) @ np.linalg.inv(region)
    # Slices run to the left, rows downwards and columns backwards.
    to_block = np.array([[0, -1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    middle = block.grid.indices_zyx((region @ (0, 16, -10, 1))[:3])
    to_block[:3, 3] = np.rint(middle - to_block[:3, :3] @ SAGITTAL_SHAPE / 2)
    grid = Grid(SAGITTAL_SHAPE, block.grid.index_to_lps @ to_block)

    gain = block.voxels.mean() / resample(head, block.grid, to_head).voxels.mean()
    head = Volume(head.voxels * np.float32(gain), head.grid)
    voxels = resample(block, grid, fill=-1, nearest=True).voxels
    noise, rng = noise_level(block), np.random.default_rng(0)
    for index, plane in enumerate(voxels):
        signal = resample(head, grid.subgrid((1, *plane.shape), (index, 0, 0)), to_head).voxels[0]
        parts = ndimage.gaussian_filter(rng.standard_normal((2, *plane.shape)), (0, 0.7, 0.7))
        real, imaginary = parts * noise / parts.std()
        plane[plane < 0] = np.rint(np.hypot(signal + real, imaginary))[plane < 0]

    folder.mkdir(parents=True, exist_ok=True)
    write_nifti(paths[0], Volume(voxels, grid))
    write_nifti(paths[1], resample(read_nifti(Path(label_file)), grid, nearest=True))
    return paths
