from itertools import product

import numpy as np
import pytest
from scipy import ndimage, signal

from angioflow.black_blood import denoise
from angioflow.black_blood.denoise import noise_level, non_local_means
from angioflow.imaging.volume import Grid, Volume

GRID = Grid.axial((80, 70, 50), (0.3, 0.3, 0.5))


def zero_filled(white):
    for axis, share in enumerate((0.3 / 0.51, 0.3 / 0.51, 0.5 / 0.64)):
        size = white.shape[axis]
        white = signal.resample(white.take(range(round(size * share)), axis), size, axis=axis)
    return white


def blurred(white):
    return ndimage.gaussian_filter(white, (0.75, 0.75, 0.55), mode="wrap")


def rician(clean, noise, correlate=np.asarray, grid=GRID):
    real, imaginary = map(correlate, np.random.default_rng(1).normal(size=(2, *clean.shape)))
    scale = noise / real.std()
    return Volume(np.hypot(clean + scale * real, scale * imaginary), grid)


def tissues():
    """Air, then folded grey and white matter under a bias field."""
    folds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GRID.shape), (9, 9, 6))
    clean = blurred(np.where(folds > 0, 200.0, 140.0)) * np.linspace(0.8, 1.2, GRID.shape[2])
    clean[:45] = 0
    return clean


@pytest.mark.parametrize("correlate", [np.asarray, zero_filled, blurred])
@pytest.mark.parametrize("noise", [5, 16, 35])
def test_noise_is_measured_whether_or_not_the_scan_was_interpolated(correlate, noise):
    scan = rician(tissues(), noise, correlate)
    assert noise_level(scan) == pytest.approx(noise, rel=0.08)
    masked = np.where(tissues() > 0, np.rint(scan.voxels), 0).astype(np.int16)
    assert noise_level(Volume(masked, GRID)) == pytest.approx(noise, rel=0.08)


@pytest.mark.parametrize("value", [0, 7])
def test_a_constant_has_no_noise_and_stays_as_it_is(value):
    scan = Volume(np.full(GRID.shape, value, np.int16), GRID)
    assert noise_level(scan) == 0
    assert (non_local_means(scan, 0.0).voxels == value).all()


@pytest.mark.parametrize("shape", [(30, 7, 9), (1, 2, 3)])
def test_the_kernel_computes_the_plain_formula(shape):
    scan = rician(np.full(shape, 6.0), 1.0, grid=Grid.axial(shape, (0.5, 0.7, 1.0)))
    padded = np.pad(scan.voxels, 5, mode="reflect")
    sums, weights = 0, 0
    for offset in product(range(-3, 4), repeat=3):
        if np.square(np.divide(offset, (1.6 / 0.5, 1.6 / 0.7, 2))).sum() <= 1:
            other = np.roll(padded, offset, (0, 1, 2))
            distance = ndimage.uniform_filter((padded - other) ** 2, 3)
            weight = np.maximum(1 - distance / denoise._CUT_OFF, 0) ** 4
            weight *= 1 if any(offset) else denoise._OWN_WEIGHT
            sums, weights = sums + weight * other**2, weights + weight
    expected = np.sqrt(sums / weights - 2)[5:-5, 5:-5, 5:-5]
    np.testing.assert_allclose(non_local_means(scan, 1.0).voxels, expected, rtol=1e-4)


@pytest.mark.parametrize("correlate", [np.asarray, zero_filled])
def test_noise_halves_and_a_tube_one_voxel_wide_stays(correlate):
    clean = np.full(GRID.shape, 100.0)
    tube = (np.arange(80), 10 + np.arange(80) // 2, 20 + np.arange(80) // 8)
    clean[tube] = 50
    denoised = non_local_means(rician(clean, 8, correlate), 8).voxels
    assert denoised.dtype == np.float32
    assert np.sqrt(np.square(denoised - clean).mean()) < 4
    assert denoised[tube].mean() < 65


def test_the_rician_floor_is_taken_off():
    scan = rician(np.full(GRID.shape, 20.0), 10)
    assert scan.voxels.mean() > 22
    assert non_local_means(scan, 10).voxels.mean() == pytest.approx(20, abs=1)
