"""What ingest notes about a frame besides its voxels."""

import numpy as np
import pytest

from angioflow.imaging.coarse import binned
from angioflow.imaging.ct import NO_DATA, read_ct
from angioflow.imaging.nifti import read_nifti, write_nifti
from angioflow.imaging.volume import Grid, Volume
from angioflow.records.study import IngestRecord
from angioflow.store import layout
from angioflow.store.workspace import Workspace
from tests.dicom import classic, write
from tests.phantoms import stored_as


def stored_frames(workspace, result):
    key = layout.latest_key(layout.study_subject(result.study), "ingest")
    return Workspace.open(workspace).read(key, IngestRecord).frames


def write_padded_study(folder, spacing_zyx_mm):
    folder.mkdir()
    for frame in range(3):
        hu = np.random.default_rng(frame).normal(35, 10, (12, 21, 30)).astype(np.int16)
        hu[:, 15:], hu[:, :5, :5] = hu[:, 15:] - 1035, -2048
        volume = stored_as(Volume(hu, Grid.axial(hu.shape, spacing_zyx_mm, (3, -7, 11))))
        write_nifti(folder / f"t{frame}.nii.gz", volume)
    return folder


@pytest.mark.parametrize("spacing_zyx_mm", [(0.5, 0.45, 0.4), (2, 0.5, 0.5)])
def test_the_coarse_copy_is_what_the_frame_would_give(tmp_path, workspace, taken, spacing_zyx_mm):
    result = taken(write_padded_study(tmp_path / "in", spacing_zyx_mm))
    for frame in stored_frames(workspace, result):
        expected = binned(read_ct(workspace / frame.image.key), 1.0)
        coarse = read_nifti(workspace / frame.coarse.key)
        assert coarse.grid.matches(expected.grid)
        assert np.array_equal(coarse.voxels, expected.voxels)
        assert (coarse.voxels == NO_DATA).any()
        assert read_nifti(workspace / frame.image.key).voxels.min() == -2048


def test_frames_that_are_coarse_already_get_no_copy(tmp_path, workspace, taken):
    result = taken(write_padded_study(tmp_path / "in", (0.5, 0.8, 0.8)))
    assert [frame.coarse for frame in stored_frames(workspace, result)] == [None] * 3


def test_the_widest_gap_outlives_resampling(tmp_path, workspace, taken):
    depths_mm = [0, 1, 2, 3, 8, 13]
    hu = np.random.default_rng(0).integers(-1000, 100, (len(depths_mm), 8, 8))
    write(tmp_path / "in", classic(hu, positions_mm=np.outer(depths_mm, [0, 0, 1])))
    (frame,) = stored_frames(workspace, taken(tmp_path / "in"))
    assert read_nifti(workspace / frame.image.key).grid.spacing_zyx_mm.max() == pytest.approx(1)
    assert frame.widest_gap_mm == 5
