"""Lay a pattern of points over a coarse copy of a scan, and move it until the two correlate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Mask, Volume

# Turns and stretches are counted in the millimetres that they move a point this far out.
LEVER_MM = 35.0

_SURROUNDINGS_MM = 10.0
# Fat and air would otherwise outweigh the brain.
_CONTRAST_RANGE = (-0.7, 0.3)
_PROBE_MM = 0.25
# A stretch by a tenth, along one axis, costs this much correlation.
_STRETCH_COST = 0.005


def coarse_copy(scan: Volume, voxel_mm: float) -> Volume:
    """Block means in single precision, of at most about three voxels along each axis."""
    grid = scan.grid
    skips = np.maximum(voxel_mm / 2.5 // grid.spacing_zyx_mm, 1).astype(int)
    voxels = scan.voxels[:: skips[0], :: skips[1], :: skips[2]]
    factors = np.clip(np.rint(voxel_mm / grid.spacing_zyx_mm / skips), 1, voxels.shape).astype(int)
    shape = voxels.shape // factors
    total = np.zeros(shape, np.float32)
    for first in np.ndindex(*factors):
        total += voxels[tuple(map(slice, first, shape * factors, factors))]
    total = np.nan_to_num(total / np.float32(factors.prod()), posinf=0, neginf=0)
    return Volume(total, grid.subgrid(shape, (factors - 1) * skips / 2, factors * skips))


def tissue_level(voxels: Array) -> float:
    """The mean weighted by brightness, to which air adds little however much there is."""
    return float(np.square(voxels, dtype=float).sum() / (voxels.sum(dtype=float) or 1))


def local_contrast(image: Volume, blur_mm: float, known: Mask | None = None) -> Volume:
    """How much brighter each place is than its surroundings, which a bias field does not change."""
    weights = np.ones_like(image.voxels) if known is None else known.astype(np.float32)

    def smoothed(width_mm: float) -> Array:
        sigma = width_mm / image.grid.spacing_zyx_mm
        total = ndimage.gaussian_filter(image.voxels * weights, sigma, truncate=2.5)
        share = 1 if known is None else ndimage.gaussian_filter(weights, sigma, truncate=2.5)
        return np.asarray(total / np.maximum(share, 1e-6))

    around = smoothed(_SURROUNDINGS_MM)
    contrast = (smoothed(blur_mm) - around) / (around + 0.1 * tissue_level(around) + 1e-30)
    return Volume(np.clip(contrast, *_CONTRAST_RANGE).astype(np.float32), image.grid)


@dataclass(frozen=True)
class Pattern:
    points_mm: Floats
    values: Floats

    @classmethod
    def of(cls, image: Volume, within: Mask, count: int) -> "Pattern":
        """At most `count` of the image's voxels, the same ones each time."""
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(within))[:count]
        chosen.sort()
        indices = np.stack(np.unravel_index(chosen, within.shape), axis=1)
        return cls(image.grid.points_mm(indices), image.voxels.take(chosen))

    def compare(self, image: Volume, placements: Floats) -> Floats:
        """For (n, 4, 4) matrices into the image's LPS, three rows: the correlation, the share of
        the points that fall inside, and the image's contrast as a multiple of the pattern's."""
        to_index = np.linalg.inv(image.grid.index_to_lps) @ placements
        return _compare(image.voxels, to_index, self.points_mm, self.values)

    def scores(self, image: Volume, placements: Floats) -> Floats:
        """Correlation, marked down where few points stand behind it."""
        correlation, share, _ = self.compare(image, placements)
        return np.asarray(correlation * np.sqrt(share))


def motions(parameters: Floats) -> Floats:
    """(n, 4, 4) from rows of three shifts, three turns and three stretches, in millimetres."""
    shifts, turns, stretches = np.split(parameters, 3, axis=1)
    matrices = np.tile(np.eye(4), (len(parameters), 1, 1))
    matrices[:, :3, :3] = Rotation.from_rotvec(turns / LEVER_MM).as_matrix()
    matrices[:, :3, :3] *= np.exp(stretches / LEVER_MM)[:, None]
    matrices[:, :3, 3] = shifts
    return matrices


def without_stretch(placement: Floats) -> Floats:
    rigid = placement.copy()
    left, _, right = np.linalg.svd(placement[:3, :3])
    rigid[:3, :3] = left @ right
    return rigid


def peaks(scores: Floats, places_mm: Floats, count: int, apart_mm: float) -> list[int]:
    """Where the highest scores are, leaving out the neighbours of a higher one."""
    found = []
    for _ in range(count):
        found.append(int(scores.argmax()))
        near = np.linalg.norm(places_mm - places_mm[found[-1]], axis=1) < apart_mm
        scores = np.where(near, -np.inf, scores)
    return found


def climb(score: Callable[[Floats], Floats], start: Floats, free: tuple[int, ...]) -> Floats:
    """The placement near `start` that scores best; `free` are columns of `motions`."""
    directions = np.eye(9)[list(free)]
    probes = _PROBE_MM * np.vstack([np.zeros(9), directions, -directions])

    def loss(values: Floats) -> tuple[float, Floats]:
        parameters = values @ directions + probes
        stretch = np.square(parameters[:, 6:] / (0.1 * LEVER_MM)).sum(axis=1)
        losses = 100 * (_STRETCH_COST * stretch - score(start @ motions(parameters)))
        ahead, behind = losses[1:].reshape(2, -1)
        return losses[0], (ahead - behind) / (2 * _PROBE_MM)

    options = {"maxfun": 40, "maxls": 4, "ftol": 1e-5}
    best = optimize.minimize(
        loss, np.zeros(len(free)), jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(start @ motions(best.x[None] @ directions)[0])


def fit(pattern: Pattern, image: Volume, start: Floats) -> Floats:
    """Shift, turn and mildly stretch a placement, without a pull towards the scan's middle."""
    return climb(lambda tried: pattern.compare(image, tried)[0], start, tuple(range(9)))


@kernel
def _compare(voxels: Array, to_index: Floats, points: Floats, values: Floats) -> Floats:
    nz, ny, nx = voxels.shape
    flat, out = voxels.ravel(), np.zeros((3, len(to_index)))
    row, plane, one = np.uint64(nx), np.uint64(ny * nx), np.uint64(1)
    for n in range(len(to_index)):
        m = to_index[n]
        count = sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0.0
        for p in range(len(values)):
            x, y, z = points[p, 0], points[p, 1], points[p, 2]
            k = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]
            j = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]
            i = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
            # Points fade out towards the faces, so that the result has no steps.
            weight = min(min(k, nz - 1 - k), min(j, ny - 1 - j), min(i, nx - 1 - i), 1.0)
            if not weight > 0:
                continue
            at = np.uint64((int(k) * ny + int(j)) * nx + int(i))
            k, j, i = k - int(k), j - int(j), i - int(i)
            b = 0.0
            for corner, share in ((at, 1 - k), (at + plane, k)):
                front = flat[corner] + i * (flat[corner + one] - flat[corner])
                back = flat[corner + row] + i * (flat[corner + row + one] - flat[corner + row])
                b += share * (front + j * (back - front))
            a = values[p]
            count += weight
            sum_a, sum_aa = sum_a + weight * a, sum_aa + weight * a * a
            sum_b, sum_bb = sum_b + weight * b, sum_bb + weight * b * b
            sum_ab += weight * a * b
        spread_a, spread_b = count * sum_aa - sum_a**2, count * sum_bb - sum_b**2
        if count > 20 and min(spread_a, spread_b) > 1e-9 * count**2:
            shared = count * sum_ab - sum_a * sum_b
            out[0, n], out[2, n] = shared / np.sqrt(spread_a * spread_b), shared / spread_a
        out[1, n] = count / max(len(values), 1)
    return out
