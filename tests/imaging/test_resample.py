"""Resampling's short cuts give what its plain definition does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.resample import index_map, resample
from angioflow.imaging.volume import Grid, Volume, transform_points
from tests.phantoms import stored_as

GRID = Grid.axial((6, 9, 90), (1.0, 0.5, 0.4), (3, -2, 7))
FILL = -7


def noise(rng):
    hu = rng.integers(0, 3000, GRID.shape).astype(np.int16)
    hu[3, 4, 40] = NO_DATA
    return Volume(hu, GRID)


def source_indices(target, matrix=None):
    indices = np.moveaxis(np.indices(target.shape), 0, -1)
    return np.moveaxis(transform_points(index_map(GRID, target, matrix), indices), -1, 0)


@given(st.integers(0, 1000), st.sampled_from([0, 0.002, 0.02, 0.3, 1]))
def test_long_rows_are_interpolated_linearly_and_padding_spoils_its_cell(seed, turn):
    rng = np.random.default_rng(seed)
    source, matrix, centre = noise(rng), np.eye(4), GRID.corners_mm().mean(axis=0)
    matrix[:3, :3] = Rotation.from_rotvec(rng.normal(0, turn, 3)).as_matrix()
    matrix[:3, 3] = centre - matrix[:3, :3] @ centre + rng.normal(0, 0.4, 3)
    at = source_indices(GRID, matrix)
    expected = ndimage.map_coordinates(source.voxels, at, float, order=1, mode="nearest")
    off = np.moveaxis(at, 0, -1)
    outside = ((off < -0.5) | (off >= np.subtract(GRID.shape, 0.5))).any(axis=-1)
    expected[outside | (np.abs(off - (3, 4, 40)) < 1).all(axis=-1)] = FILL
    # Within a thousandth of a voxel's centre, its neighbour does not count.
    clear = (np.abs(at - np.rint(at)) > 1.1e-3).all(axis=0)
    found = resample(source, GRID, matrix, fill=FILL).voxels
    assert found[clear] == pytest.approx(expected[clear], abs=0.51)


@given(
    st.permutations(range(3)),
    st.tuples(*[st.booleans()] * 3),
    st.tuples(*[st.integers(-8, 8)] * 3),
    st.booleans(),
)
def test_a_grid_of_the_same_voxels_takes_them_as_they_are(order, flips, start, nearest):
    source = noise(np.random.default_rng(0))
    box = GRID.subgrid((7, 8, 60), start)
    target = stored_as(Volume(np.zeros(box.shape), box), order, flips).grid
    at = np.rint(source_indices(target))
    expected = ndimage.map_coordinates(source.voxels, at, order=0, cval=FILL)
    expected[expected == NO_DATA] = FILL
    assert np.array_equal(resample(source, target, fill=FILL, nearest=nearest).voxels, expected)
