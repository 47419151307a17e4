"""Tiny lopsided heads in HU, and ways to save them."""

import json

import nibabel as nib
import numpy as np

SHAPE_ZYX = (6, 20, 24)
AFFINE_RAS = np.array([[-0.5, 0, 0, 10], [0, -0.6, 0, 20], [0, 0, 1.5, -30], [0, 0, 0, 1]])


def head(frame=0, seed=0, shape=SHAPE_ZYX):
    """Noisy air and brain, with one bright spot that tells the frame and any flip."""
    hu = np.full(shape, -1000.0)
    hu[:, 3:-4, 5:-2] = 40
    hu += np.random.default_rng([seed, frame]).normal(0, 5, shape)
    hu[1, 5, 7] = 500 + frame
    return hu.astype(np.int16)


def frame_number(voxels):
    return int(voxels.max()) - 500


def save(path, voxels_zyx, affine=AFFINE_RAS):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels_zyx.T, affine), path)
    return path


def save_study(folder, names=("t0", "t1", "t2"), clocks=(), seed=0, suffix=".nii.gz"):
    for frame, name in enumerate(names):
        save(folder / f"{name}{suffix}", head(frame, seed))
    for name, clock in zip(names, clocks, strict=False):
        (folder / f"{name}.json").write_text(json.dumps({"AcquisitionTime": clock}))
    return folder
