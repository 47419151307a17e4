"""A local run keeps frames in memory between its stages, and that changes no result."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from angioflow.imaging import held, nifti
from angioflow.imaging.ct import LEFT_OUT, NO_DATA
from angioflow.imaging.packed_head import PackedHead
from angioflow.imaging.volume import Grid, Volume
from angioflow.local.annotate import annotate
from angioflow.records.study import Motion
from angioflow.separation.series import PosedFrame, read_series
from tests.phantoms import write_study

GRID = Grid.axial((21, 50, 67), (1.5, 0.7, 0.7))
STILL = Motion(
    matrix_lps=np.eye(4).tolist(), shift_mm=0, rotation_deg=0, misfit_hu=0, dropped=False
)


def block(seed):
    """Tissue in noisy air, with padding in a corner and a thin holder along one side."""
    hu = np.random.default_rng(seed).normal(-1000, 20, GRID.shape).astype(np.int16)
    hu[3:, 10:40, 8:35] += 1040
    hu[:, :, 60:63] += 1200
    hu[-2:, :, :12] = NO_DATA
    return Volume(hu, GRID)


@given(st.integers(0, 1000))
def test_a_packed_head_keeps_the_tissue_and_invents_nothing(seed):
    ct = block(seed)
    hu = PackedHead.of(ct).unpacked().voxels
    assert (hu[2:, 10:40, 8:35] != LEFT_OUT).all()
    assert (hu[:, :, 45:] == LEFT_OUT).all()
    assert np.array_equal(hu[hu != LEFT_OUT], ct.voxels[hu != LEFT_OUT])


@pytest.mark.parametrize(("last_column", "reads"), [(30, 0), (50, 2)])
def test_a_frame_is_read_again_only_if_its_packed_head_falls_short(last_column, reads):
    zones, read = np.zeros(GRID.shape, np.uint8), []
    zones[6:, 15:35, 13:last_column] = 1

    def frame(seed, *head):
        return PosedFrame(lambda: read.append(seed) or block(seed), seed, STILL, None, None, *head)

    packed = [frame(n, PackedHead.of(block(n)).unpacked) for n in range(2)]
    hu = read_series(packed, Volume(zones, GRID)).hu
    assert len(read) == reads
    assert np.array_equal(hu, read_series([frame(0), frame(1)], Volume(zones, GRID)).hu)


def test_frames_are_inflated_once_and_give_the_same_files_as_when_none_is_held(
    tmp_path, monkeypatch
):
    options = {"head_mm": 80, "spacing_mm": 0.65, "times_s": (0, 10, 16), "cone": True}
    write_study(tmp_path / "study", seed=42, **options)
    reads, read_frames = Counter(), nifti.read_frames
    monkeypatch.setattr(
        nifti, "read_frames", lambda path: reads.update([path.name]) or read_frames(path)
    )

    def digests(workspace):
        reads.clear()
        assert not annotate([tmp_path / "study"], workspace)[1]
        files = workspace.glob("studies/*/*/*/*.nii.gz")
        return {file.name: hash(file.read_bytes()) for file in files}

    from_memory = digests(tmp_path / "held")
    assert [reads[f"frame_0{n}.nii.gz"] for n in range(3)] == [1, 1, 1]
    # The report shows the arterial and the venous frame whole.
    assert [reads[f"t0{n}.nii.gz"] for n in range(3)] == [0, 1, 1]
    assert reads["t00_coarse.nii.gz"] == 1
    assert held.is_empty()
    monkeypatch.setattr(held, "MAX_HELD_BYTES", 0)
    assert digests(tmp_path / "read") == from_memory
    assert reads["t00_coarse.nii.gz"] == 2
