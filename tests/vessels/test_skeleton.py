import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import euler_number

from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Grid, Volume
from angioflow.vessels.components import count_components, without_cavities
from angioflow.vessels.depth import depths_mm
from angioflow.vessels.skeleton import centreline
from tests.shapes import SPACING_ZYX_MM, blobs, segment, stored_otherwise, tubes

random_masks = st.builds(
    blobs, st.integers(0, 10**6), st.floats(0.02, 0.9), blur=st.sampled_from([0.3, 0.8, 2.0])
)


def topology(mask):
    padded = np.pad(mask, 1)
    pieces = ndimage.label(padded, np.ones((3, 3, 3)))[1]
    return pieces, ndimage.label(~padded)[1], euler_number(padded, connectivity=3)


@given(random_masks)
def test_sparse_operations_equal_their_dense_counterparts(mask):
    voxels, dense = VoxelSet.of(mask.voxels, mask.grid), mask.voxels
    depth = ndimage.distance_transform_edt(np.pad(dense, 1), SPACING_ZYX_MM)[1:-1, 1:-1, 1:-1]
    assert depths_mm(voxels) == pytest.approx(depth[dense], rel=1e-5)
    assert np.array_equal(voxels.on_surface(), ~ndimage.binary_erosion(dense)[dense])
    assert count_components(voxels) == topology(dense)[0]
    filled = without_cavities(voxels).dense(True, bool)
    assert np.array_equal(filled, ndimage.binary_fill_holes(dense))


@given(random_masks)
def test_thinning_keeps_pieces_loops_and_cavities(mask):
    line = centreline(mask).voxels
    assert not (line & ~mask.voxels).any()
    assert topology(line) == topology(mask.voxels)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("width", [(1, 1), (1, 2), (2, 2), (2, 3), (4, 4), (3, 6), (6, 6)])
def test_a_straight_bar_of_any_width_keeps_its_length(axis, width):
    mask = np.zeros((50, 10, 10), bool)
    mask[5:45, 2 : 2 + width[0], 2 : 2 + width[1]] = True
    mask = np.moveaxis(mask, 0, axis)
    line = np.moveaxis(centreline(Volume(mask, Grid.axial(mask.shape, 0.5))).voxels, axis, 0)
    assert (line[5 + max(width) : 45 - max(width)].sum(axis=(1, 2)) == 1).all()
    assert np.abs(np.argwhere(line[25])[0] - 2 - (np.array(width) - 1) / 2).max() <= 0.5


@pytest.mark.parametrize("radius_mm", [0.6, 1.3, 3.0])
def test_the_centreline_of_an_oblique_tube_is_centred(radius_mm):
    axis = segment((6, 8, 5), (33, 25, 34))
    mask = tubes((axis, radius_mm))
    points = mask.grid.points_mm(np.argwhere(centreline(mask).voxels))
    assert KDTree(axis).query(points)[0].mean() < 0.3
    assert KDTree(points).query(axis)[0].max() < 1.5


def test_storage_order_changes_nothing():
    mask = blobs(3)
    expected = centreline(mask).voxels
    for other in stored_otherwise(mask):
        assert np.array_equal(centreline(other).canonical().voxels, expected)


@pytest.mark.parametrize("fill", [False, True])
def test_only_an_empty_mask_has_an_empty_centreline(fill):
    mask = Volume(np.full((4, 6, 8), fill), Grid.axial((4, 6, 8), 1.0))
    assert centreline(mask).voxels.any() == fill


def test_a_set_is_the_same_however_its_volume_is_stored_and_finds_its_way_back():
    mask = blobs(5)
    numbered = Volume(mask.voxels * mask.voxels.cumsum().reshape(mask.grid.shape), mask.grid)
    for other in stored_otherwise(numbered):
        voxels, values = nonzero_voxels(other)
        assert np.array_equal(voxels.indices_zyx, np.argwhere(mask.voxels))
        assert np.array_equal(values, np.arange(1, len(voxels) + 1))
        assert np.array_equal(other.voxels.take(voxels.flat_on(other.grid)), values)
