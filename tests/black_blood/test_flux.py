import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from angioflow.black_blood.flux import dark_tubes
from angioflow.imaging.volume import Grid, Volume

GRID = Grid.axial((45, 41, 27), (0.3, 0.3, 0.5))
MIDDLE = (22, 20, 13)
POINTS_MM = GRID.points_mm(np.moveaxis(np.indices(GRID.shape), 0, -1)) - GRID.points_mm(MIDDLE)


def dip(widths_mm, seed=0):
    """A dark Gaussian in a random pose, as the matrix of its quadratic form."""
    turn = Rotation.random(random_state=seed).as_matrix()
    return turn @ np.diag(np.power(widths_mm, -2.0)) @ turn.T


def depth(form, points_mm):
    return np.exp(-0.5 * np.einsum("...i,ij,...j", points_mm, form, points_mm))


def surface_integral(form, centre_mm, radius_mm):
    """The mean over a sphere of gradient times normal, for the dip blurred by 0.3 mm."""
    widening = np.eye(3) + 0.3**2 * form
    form = form @ np.linalg.inv(widening)
    height, angle = np.linspace(-1, 1, 4001)[1::2], np.arange(2000) * np.pi * (3 - np.sqrt(5))
    ring = np.sqrt(1 - height**2)
    normals = np.stack([ring * np.cos(angle), ring * np.sin(angle), height], axis=1)
    points = centre_mm + radius_mm * normals
    gradients = points @ form * depth(form, points)[:, None] / np.sqrt(np.linalg.det(widening))
    _, second, first = np.linalg.eigvalsh(gradients.T @ normals / len(normals))
    return np.sqrt(first * second) if second > 0 else 0.0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("widths_mm", [(0.5, 0.5, 1e6), (0.5, 0.9, 1.5), (0.7, 0.7, 0.7)])
def test_the_response_is_the_flux_through_a_sphere(widths_mm, seed):
    form = dip(widths_mm, seed)
    scan = Volume(1 - depth(form, POINTS_MM), GRID)
    response = dark_tubes(scan, (0.4, 1.0)).voxels
    for index in (MIDDLE, (23, 19, 13), (22, 21, 14)):
        expected = max(surface_integral(form, POINTS_MM[index], r) for r in (0.4, 1.0))
        assert response[index] == pytest.approx(expected, rel=0.02, abs=1e-3)


def test_bright_tubes_and_dark_sheets_give_next_to_nothing():
    tube, sheet = (depth(dip(w), POINTS_MM) for w in ((0.5, 0.5, 1e6), (0.5, 1e6, 1e6)))
    dark, bright, flat = (dark_tubes(Volume(v, GRID)).voxels[MIDDLE] for v in (-tube, tube, -sheet))
    assert bright == 0
    assert flat < 0.05 * dark


def test_a_tube_at_one_face_does_not_show_at_the_other():
    voxels = np.full(GRID.shape, 100, np.int16)
    voxels[:, :2, 12:14] = 0
    response = dark_tubes(Volume(voxels, GRID)).voxels
    assert response[:, -8:].max() < 1e-3 * response.max()
    assert np.ptp(response[:, 0, 12]) < 1e-3 * response.max()


@pytest.mark.parametrize("gain", [0, 1e-12, 7, 1e15])
def test_the_response_is_linear_in_the_scan(gain):
    voxels = np.random.default_rng(0).random(GRID.shape)
    plain, scaled = (dark_tubes(Volume(v, GRID)).voxels for v in (voxels, gain * (voxels + 3)))
    assert scaled.dtype == np.float32
    assert scaled.min() >= 0
    np.testing.assert_allclose(scaled, gain * plain, atol=5e-3 * gain * plain.max())


@pytest.mark.parametrize("radii_mm", [(), (0.5, 0.0)])
def test_radii_must_be_positive(radii_mm):
    with pytest.raises(ValueError, match="radii must be positive"):
        dark_tubes(Volume(np.zeros(GRID.shape), GRID), radii_mm)
