import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from angioflow.imaging.head_summary import summarise_head
from angioflow.imaging.volume import Grid, Volume
from angioflow.networks import context as channel
from angioflow.networks.context import context_of_patch, head_context
from angioflow.networks.plans import NetworkPlan
from angioflow.networks.preprocess import network_input
from tests.nnunet import description_of, residual_plans
from tests.phantoms import stored_as

MIDDLE_MM = np.array([10, -20, 300])


def places_mm(grid):
    return grid.points_mm(np.moveaxis(np.indices(grid.shape), 0, -1)) - MIDDLE_MM


def head(artery_hu=400, vein_hu=100, noise_hu=10):
    """A ball of brain in a shell of bone, with one artery in front and one sinus behind."""
    grid = Grid.axial((100, 110, 96), 1.5, MIDDLE_MM - (70, 85, 72))
    x, y, z = np.moveaxis(places_mm(grid), -1, 0)
    radius_mm = np.sqrt(x**2 + y**2 + z**2)
    hu = np.select([radius_mm < 62, radius_mm < 68], [35.0, 1200], -1000)
    hu[(np.hypot(y + 25, z) < 2.5) & (abs(x) < 30)] += artery_hu
    hu[(np.hypot(y - 42, x) < 2.5) & (abs(z) < 20)] += vein_hu
    noise = np.random.default_rng(0).normal(0, noise_hu, hu.shape)
    return Volume((hu + noise).astype(np.int16), grid)


@pytest.mark.parametrize(("artery_hu", "vein_hu"), [(400, 100), (150, 350)])
def test_the_summary_tells_the_phase_and_the_noise_however_the_scan_is_stored(artery_hu, vein_hu):
    scan = head(artery_hu, vein_hu)
    for stored in (scan, stored_as(scan)):
        summary = summarise_head(stored)
        assert summary.middle_lps_mm == pytest.approx(MIDDLE_MM, abs=1.5)
        assert (summary.artery_hu, summary.vein_hu) == pytest.approx((artery_hu, vein_hu), abs=20)
        assert summary.noise_hu == pytest.approx(10, abs=1.5)


def test_a_slab_has_no_context():
    slab = head().cropped((slice(35, 65), slice(None), slice(None)))
    assert summarise_head(slab) is None
    assert not head_context(None, slab.grid).any()


def test_a_patchs_context_names_its_own_place_on_any_grid():
    summary, rng = summarise_head(head()), np.random.default_rng(0)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.random(random_state=0).as_matrix() * (0.5, 0.6, 0.7)
    matrix[:3, 3] = MIDDLE_MM - matrix[:3, :3] @ (40, 40, 40)
    grid = Grid((80, 85, 90), matrix)
    context = head_context(summary, grid)
    for start in rng.integers(48, size=(10, 3)):
        patch = context_of_patch(context, start, (32, 16, 8), (4, 4, 2))
        assert patch.shape == (len(channel.CHANNELS), 8, 4, 4)
        place_mm = 40 * patch[[channel.LEFT, channel.BACK, channel.UP], -1, 0, 1]
        expected_mm = grid.points_mm(start + np.array([30, 2, 3])) - MIDDLE_MM
        assert np.linalg.norm(place_mm - expected_mm) < 5
        assert patch[channel.DEPTH].min() > 0


def test_the_networks_grid_lies_where_its_voxels_came_from():
    grid = Grid.axial((30, 40, 50), (1.0, 0.8, 0.6), (5, 6, 7))
    ramp = grid.points_mm(np.moveaxis(np.indices(grid.shape), 0, -1)) @ (1, 2, 3) + 100
    plan = NetworkPlan(residual_plans(spacing=(0.7, 0.7, 0.9)), description_of())
    region = (slice(12, 18), slice(15, 25), slice(20, 30))
    source = network_input([Volume(ramp.astype(np.float32), grid)], plan, region)
    expected = source.grid.points_mm((4, 3, 2)) @ (1, 2, 3) + 100
    assert 120 * float(source.image[0, 4, 3, 2]) + 200 == pytest.approx(expected, abs=0.05)


def test_a_ridge_of_bone_that_reaches_into_the_brain_is_no_artery():
    scan = head(artery_hu=150)
    x, y, z = np.moveaxis(places_mm(scan.grid), -1, 0)
    scan.voxels[(abs(z + 10) < 1.6) & (y < -5) & (np.hypot(x, y) > 50) & (scan.voxels > 0)] = 1200
    assert summarise_head(scan).artery_hu == pytest.approx(150, abs=20)
