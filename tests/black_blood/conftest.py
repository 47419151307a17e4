"""A simulated scan on disk, for the `lsa` commands."""

import numpy as np
import pytest

from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject


@pytest.fixture
def subject(tmp_path):
    def write(seed=30, change=lambda labels, _: labels, **settings):
        made = simulate_subject(BlackBloodSettings(**settings), seed)
        write_nifti(tmp_path / "scan.nii.gz", made.scan)
        labels = change(made.labels.voxels.astype(np.uint8), made)
        write_nifti(tmp_path / "drawn.nii.gz", Volume(labels, made.labels.grid))
        return [tmp_path / "scan.nii.gz"], tmp_path / "drawn.nii.gz", tmp_path / "workspace"

    return write
