"""Optimally oriented flux (Law and Chung, ECCV 2008), for tubes darker than their surroundings.

The flux of the image's gradient through a sphere, direction by direction, is the Hessian of the
image summed over the ball. Cosine transforms give it exactly, with the scan mirrored at its faces.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import fft

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Volume
from angioflow.stage.threads import in_threads

RADII_MM = (0.2, 0.3, 0.4, 0.5, 0.6)

_PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


def dark_tubes(scan: Volume, radii_mm: Sequence[float] = RADII_MM) -> Volume:
    """The geometric mean of the outward flux in the two directions across a tube, at the best
    radius, and 0 where either flows inwards. It is in the scan's units per millimetre.

    As published, the scan is first blurred by a Gaussian as wide as its finest spacing.
    """
    if not len(radii_mm) or min(radii_mm) <= 0:
        raise ValueError(f"The radii must be positive, but are {list(radii_mm)} mm.")
    spacing_mm = scan.grid.spacing_zyx_mm
    padding = [(0, fft.next_fast_len(n, real=True) - n) for n in scan.grid.shape]
    voxels = np.pad(scan.voxels.astype(np.float32), padding, mode="symmetric")
    # Cubes of the flux must stay within single precision, whatever the scan's units.
    scale = float(np.ptp(voxels)) or 1.0
    voxels -= voxels.mean()
    voxels /= scale

    steps = (np.pi * np.arange(n) / (n * h) for n, h in zip(voxels.shape, spacing_mm, strict=True))
    waves = np.ix_(*(step.astype(np.float32) for step in steps))
    wave = np.sqrt(waves[0] ** 2 + waves[1] ** 2 + waves[2] ** 2)
    wave[0, 0, 0] = 1
    spectrum = fft.dctn(voxels, overwrite_x=True)
    spectrum *= np.exp(-0.5 * (wave * float(spacing_mm.min())) ** 2) / wave

    best = np.zeros(spectrum.shape, np.float32)
    for radius_mm in radii_mm:
        # With the division above: the ball's spectrum over the sphere's area, j1(kr) / k.
        phase = wave * float(radius_mm)
        summed = (np.sin(phase) / phase - np.cos(phase)) / phase * spectrum
        flux = in_threads(partial(_second_derivative, summed, waves), _PAIRS)
        _keep_stronger(best.ravel(), *(part.ravel() for part in flux))
    return Volume(best[tuple(slice(n) for n in scan.grid.shape)] * np.float32(scale), scan.grid)


def _second_derivative(spectrum: Floats, waves: Sequence[Array], axes: tuple[int, int]) -> Array:
    first, second = axes
    factor = waves[first] * waves[second]
    if first == second:
        return np.asarray(fft.idctn(spectrum * -factor, overwrite_x=True))
    # One derivative turns cosines into sines, and those are counted from the first harmonic.
    sines = fft.idstn(np.roll(spectrum * factor, -1, axes), axes=axes, overwrite_x=True)
    return np.asarray(fft.idct(sines, axis=3 - first - second, overwrite_x=True))


@kernel
def _keep_stronger(
    best: Array, zz: Array, yy: Array, xx: Array, zy: Array, zx: Array, yx: Array
) -> None:
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    two, three, six = np.float32(2), np.float32(3), np.float32(6)
    for i in range(len(best)):
        mean = (zz[i] + yy[i] + xx[i]) / three
        a, b, c, d, e, f = zz[i] - mean, yy[i] - mean, xx[i] - mean, zy[i], zx[i], yx[i]
        variance = (a * a + b * b + c * c + two * (d * d + e * e + f * f)) / six
        spread = np.sqrt(variance)
        determinant = a * (b * c - f * f) - d * (d * c - e * f) + e * (d * f - e * b)
        skew = max(one - determinant / (two * variance * spread + np.float32(1e-30)), zero)
        # The lowest eigenvalue is mean - 2 spread root, where (root + 1)(2 root - 1)^2 = skew.
        # Iterating gains a digit a step and, unlike the arc cosine, vectorises.
        root = half + half * np.sqrt(half * skew)
        for _ in range(4):
            root = half + half * np.sqrt(skew / (one + root))
        middle = max(mean + spread * root, zero)
        product = middle * middle - three * variance * max(one - root * root, zero)
        best[i] = max(best[i], np.sqrt(max(product, zero)))
