"""Simulated studies for tests. `options` are the fields of `PhantomSettings`."""

from functools import lru_cache

import numpy as np

from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume, transform_points
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject
from angioflow.phantom.files import write_frames
from angioflow.phantom.settings import PhantomSettings
from angioflow.phantom.simulation import Phantom

TINY = {"head_mm": 90, "spacing_mm": 1.3, "frames": 5}
"""For tests of plumbing, where the quality of the labels is beside the point."""


@lru_cache(maxsize=8)
def simulate(**options):
    """A `Phantom`; its frames are made only when asked for."""
    return Phantom(PhantomSettings(**options))


def write_study(folder, *, suffix=".nii.gz", **options):
    """Write frames and sidecars into `folder`, and return the `Phantom` that knows their truth."""
    phantom = simulate(**options)
    write_frames(phantom, folder, suffix)
    return phantom


def write_black_blood(folder, name, seed):
    """A coarse black-blood scan into `folder`/images, and its labels into `folder`/labels."""
    subject = simulate_subject(BlackBloodSettings(spacing_mm=(0.8, 0.8, 0.8)), seed)
    for kind, volume in (("images", subject.scan), ("labels", subject.labels)):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        write_nifti(folder / kind / f"{name}.nii.gz", volume)


def stored_as(volume, order=(2, 0, 1), flips=(True, False, True)):
    """The same voxels in the same places, with the axes swapped and reversed."""
    grid = volume.grid
    steps = np.where(flips, -1, 1)
    target = type(grid)(grid.shape, grid.index_to_lps[:, [*order, 3]] * [*steps, 1])
    return volume.oriented_like(target)


def write_mask(path, mask, grid):
    write_nifti(path, Volume(np.asarray(mask, np.uint8), grid))
    return path


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def share_marked(phantom, frame, part, mask):
    """How much of one `Part` a mask on that frame's grid covers."""
    return float(np.mean(np.asarray(mask, bool)[phantom.parts(frame).voxels == part]))


def transform_error_mm(phantom, reference, frame, matrix):
    """Mean distance, over the skull, between where `matrix` and the truth send a point."""
    vault = phantom.head.on_vault_mm(np.random.default_rng(0).normal(size=(200, 3)), 0)
    points = transform_points(phantom.pose(reference), vault)
    error = np.asarray(matrix) - phantom.transform(reference, frame)
    return float(np.linalg.norm(transform_points(error, points), axis=1).mean())
