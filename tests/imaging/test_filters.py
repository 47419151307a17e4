import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from angioflow.imaging.coarse import binned
from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.spline import resample_evenly, runs_of, sample_hu
from angioflow.imaging.volume import Grid, Volume, transform_points

GRID = Grid.axial((8, 12, 40), (1.0, 0.5, 0.5), (3, -2, 7))
SEEDS = st.integers(0, 1000)


@given(SEEDS, st.floats(0, 0.5))
def test_even_resampling_is_a_quadratic_spline_that_padding_spoils(seed, turn):
    rng = np.random.default_rng(seed)
    hu = rng.integers(-1000, 3000, GRID.shape).astype(np.int16)
    hu[4, 6, 20] = NO_DATA
    matrix, centre = np.eye(4), GRID.corners_mm().mean(axis=0)
    matrix[:3, :3] = Rotation.from_rotvec(rng.normal(0, turn, 3)).as_matrix()
    matrix[:3, 3] = centre - matrix[:3, :3] @ centre + rng.normal(0, 0.4, 3)
    mask = rng.random(GRID.shape) < 0.95
    found = resample_evenly(Volume(hu, GRID), GRID, runs_of(mask), matrix)
    at = GRID.indices_zyx(transform_points(matrix, GRID.points_mm(np.argwhere(mask))))
    expected = ndimage.map_coordinates(hu, at.T, float, order=2, prefilter=False, mode="nearest")
    seen = found != NO_DATA
    assert seen.mean() > 0.1
    assert found[seen] == pytest.approx(expected[seen], abs=0.6)
    assert not seen[(np.abs(at - (4, 6, 20)) < 1.49).all(axis=1)].any()
    at_points = sample_hu(Volume(hu, GRID), GRID.points_mm(at))
    assert np.isnan(at_points[~seen]).all()
    assert np.nanmax(np.abs(at_points - expected)) < 0.01


def test_blocks_are_means_at_their_centres():
    z, y, x = np.indices(GRID.shape)
    hu = (200 * z + 20 * y + 2 * x).astype(np.int16)
    hu[0, 0, 0] = NO_DATA
    blocks = binned(Volume(hu, GRID), 2.0)
    assert blocks.voxels[0, 0, 0] == NO_DATA
    at = GRID.indices_zyx(blocks.grid.points_mm((2, 1, 5)))
    assert blocks.voxels[2, 1, 5] == pytest.approx(at @ (200, 20, 2))


@given(SEEDS)
def test_a_voxel_set_agrees_with_dense_morphology(seed):
    mask = np.random.default_rng(seed).random(GRID.shape) < 0.2
    voxels = VoxelSet.of(mask, GRID)
    assert np.array_equal(
        voxels.dilated(2).dense(True, bool), ndimage.binary_dilation(mask, iterations=2)
    )
    parts, count = ndimage.label(mask)
    assert len(set(zip(voxels.components(), parts[mask], strict=True))) == count
    assert voxels.components().max() + 1 == count


def test_filters_on_a_full_set_are_the_dense_ones():
    values = np.random.default_rng(0).random(GRID.shape).astype(np.float32)
    voxels = VoxelSet.of(np.ones(GRID.shape, bool), GRID)
    highest = voxels.highest_near(values.ravel(), 2)
    assert np.array_equal(highest, ndimage.maximum_filter(values, 5).ravel())
    expected = values
    for axis in range(3):
        expected = ndimage.convolve1d(expected, [0.125, 0.75, 0.125], axis)
    assert voxels.blurred(values.ravel(), 0.5) == pytest.approx(expected.ravel(), abs=1e-5)
