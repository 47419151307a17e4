"""Matched filters for vessels that are too faint to see in any one slice.

A distal LSA is thinner than a voxel and darkens it by less than the noise, but it runs nearly
straight for millimetres. Summed along the right line, it stands out.
"""

from itertools import product

import numpy as np
from scipy import fft, ndimage

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Volume
from angioflow.stage.threads import in_threads

BACKGROUND_MM = 1.0
# Beyond the band that a scanner measured there is only rounding, which must not be blown up.
_MOST_GAIN = 4.0
_WINDOW_SIGMAS = 1.7
# Between two directions, lines part by this much at one sigma from their middle.
_PARTING_MM = 0.28
_LEAST_TAP_SHARE = 0.15
_CHUNK_VOXELS = 1024
_SLAB_PLANES = 16
_CORNERS = np.array(list(product((0, 1), repeat=3)))


def whitened_darkness(scan: Volume) -> Volume:
    """How much darker than its surroundings each voxel is, with the noise made independent.

    Interpolation makes neighbours share their noise, and blurs a thin vessel in just the same way.
    Dividing by the noise's spectrum undoes both.
    """
    voxels = scan.voxels.astype(np.float32)
    sigma = BACKGROUND_MM / scan.grid.spacing_zyx_mm
    darkness = ndimage.gaussian_filter(voxels, sigma, truncate=2.5) - voxels
    spectrum = fft.dctn(darkness, norm="ortho")
    for axis, size in enumerate(voxels.shape):
        # Differences across the other two axes leave the noise, and little anatomy.
        lines = np.diff(np.diff(np.moveaxis(voxels, axis, -1), axis=0)[::3], axis=1)[:, ::3]
        power = np.mean(fft.dct(lines, norm="ortho") ** 2, axis=(0, 1))
        power = ndimage.uniform_filter1d(power, size // 16 * 2 + 1, mode="reflect")
        power = np.minimum.accumulate(power) + 1e-12
        gain = np.sqrt(power[size // 8] / power).clip(1, _MOST_GAIN)
        spectrum *= gain.astype(np.float32).reshape(-1, *[1] * (2 - axis))
    return Volume(fft.idctn(spectrum, norm="ortho"), scan.grid)


def best_line(darkness: Volume, sigma_mm: float, up_lps: Floats, within_deg: float) -> Volume:
    """The highest weighted sum along a line through each voxel, over directions around `up_lps`.

    The weights fall off as a Gaussian of `sigma_mm`, and leave independent noise at its size.
    """
    to_index = np.linalg.inv(darkness.grid.index_to_lps[:3, :3])
    ways = directions(up_lps, np.radians(within_deg), _PARTING_MM / sigma_mm) @ to_index.T
    offsets, weights = zip(*(_taps(way * sigma_mm) for way in ways), strict=True)
    margin = np.abs(np.concatenate(offsets)).max(axis=0) + np.array([1, 0, 0])
    padded = np.pad(darkness.voxels, np.stack([margin, margin], axis=1))
    plane = padded[0].size
    steps = np.concatenate(offsets) @ [plane, padded.shape[2], 1]
    stops = np.cumsum([len(each) for each in weights])
    best = np.empty_like(padded)

    def fill(first: int) -> None:
        last = min(first + _SLAB_PLANES, len(padded) - margin[0])
        taps = steps, np.concatenate(weights, dtype=np.float32), stops
        _best_sum(padded.ravel(), *taps, first * plane, best[first:last].ravel())

    list(in_threads(fill, range(margin[0], len(padded) - margin[0], _SLAB_PLANES)))
    inner = tuple(slice(pad, pad + n) for pad, n in zip(margin, darkness.grid.shape, strict=True))
    return Volume(best[inner], darkness.grid)


def directions(axis: Floats, within_rad: float, apart_rad: float) -> Floats:
    """Spread evenly over a cone, on a sunflower's spiral."""
    depth = 1 - np.cos(within_rad)
    index = np.arange(np.ceil(2 * np.pi * depth / apart_rad**2))
    along, turn = 1 - depth * index / len(index), index * np.pi * (3 - np.sqrt(5))
    u = np.cross(axis, [0, 1, 0])
    u /= np.linalg.norm(u)
    across = np.outer(np.cos(turn), u) + np.outer(np.sin(turn), np.cross(axis, u))
    directions: Floats = np.outer(along, axis) + np.sqrt(1 - along**2)[:, None] * across
    return directions


def _taps(sigma_zyx: Floats) -> tuple[Array, Floats]:
    """The voxels along a line through 0, and their weights. Their number is a multiple of 4."""
    along = np.linspace(-_WINDOW_SIGMAS, _WINDOW_SIGMAS, 101)
    points = np.outer(along, sigma_zyx)
    corners = np.floor(points) + _CORNERS[:, None]
    shares = np.prod(1 - np.abs(corners - points), axis=2) * np.exp(-(along**2) / 2)
    voxels = corners.reshape(-1, 3).astype(int)
    # Sorting one number a voxel is several times as fast as sorting rows.
    keys = voxels @ [1 << 32, 1 << 16, 1]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    offsets, weights = voxels[first], np.bincount(which, shares.ravel())
    count = np.count_nonzero(weights > _LEAST_TAP_SHARE * weights.max())
    kept = np.argsort(-weights, kind="stable")[: -(-count // 4) * 4]
    return offsets[kept], weights[kept] / np.linalg.norm(weights[kept])


@kernel
def _best_sum(
    voxels: Floats, steps: Array, weights: Floats, stops: Array, first: int, best: Floats
) -> None:
    for start in range(0, len(best), _CHUNK_VOXELS):
        out = best[start : start + _CHUNK_VOXELS]
        out[:] = -np.inf
        total, at, tap = np.zeros_like(out), first + start, 0
        for stop in stops:
            while tap < stop:
                a, b = voxels[at + steps[tap] :], voxels[at + steps[tap + 1] :]
                c, d = voxels[at + steps[tap + 2] :], voxels[at + steps[tap + 3] :]
                wa, wb, wc, wd = weights[tap], weights[tap + 1], weights[tap + 2], weights[tap + 3]
                for n in range(len(total)):
                    total[n] += wa * a[n] + wb * b[n] + wc * c[n] + wd * d[n]
                tap += 4
            for n in range(len(total)):
                out[n] = total[n] if total[n] > out[n] else out[n]
                total[n] = 0
