"""The noise of a magnitude MR image, and non-local means (Buades et al., 2005) to lessen it."""

from itertools import product

import numpy as np
from scipy import linalg

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Volume
from angioflow.stage.threads import in_threads

# Interpolation by the scanner ties the noise of neighbours together, but not this far apart.
# Several distances even out the ripples that zero-filling leaves in the correlation.
_INDEPENDENT_MM = (1.0, 1.25, 1.5)
_NOISE_SAMPLES = 60_000

_SEARCH_MM = 1.6
_SEARCH_VOXELS = (2, 5)
# Patches stop counting at this mean squared difference, in noise variances; twins differ by 2.
_CUT_OFF = 6.0
# Ten times a twin's weight. Along a thin vessel there are few twins, and the voxel stays itself.
_OWN_WEIGHT = 2.0
_SLAB_SLICES = 24


def noise_level(scan: Volume) -> float:
    """The noise's standard deviation inside tissue, in the scan's units.

    Eight voxels at the corners of a cube give eight Haar coefficients with independent noise. The
    mean says whether the cube lies in tissue, six more whether that is flat, and the last, which
    alternates along all three axes, then holds little but noise.
    """
    rng, shape = np.random.default_rng(0), np.array(scan.grid.shape)
    corners = np.array(list(product((0, 1), repeat=3)))
    cubes = []
    for side_mm in _INDEPENDENT_MM:
        side = np.minimum(np.maximum(np.rint(side_mm / scan.grid.spacing_zyx_mm), 1), shape - 1)
        starts = rng.integers(0, shape - side.astype(int), (_NOISE_SAMPLES, 1, 3))
        cubes.append(scan.voxels[tuple((starts + corners * side.astype(int)).T)])
    haar = np.abs(linalg.hadamard(8) @ np.hstack(cubes).astype(float)) / np.sqrt(8)
    if not haar[0].any():
        return 0.0
    haar = haar[:, haar[0] >= 0.7 * np.average(haar[0], weights=haar[0])]
    roughness = np.square(haar[1:7]).sum(axis=0)
    noise = haar[7, roughness <= np.quantile(roughness, 0.4)]
    # A median alone would come in steps, because scans hold whole numbers.
    noise = noise[noise <= 4 * np.quantile(noise, 0.68)]
    return float(np.sqrt(np.square(noise).mean()))


def non_local_means(scan: Volume, noise: float) -> Volume:
    """Average each voxel with those nearby whose 3 x 3 x 3 surroundings look like its own.

    Squares are averaged, since Rician noise adds a known 2 noise^2 to their mean.
    """
    if noise <= 0:
        return Volume(scan.voxels.astype(np.float32), scan.grid)
    spacing_mm = scan.grid.spacing_zyx_mm
    offsets = _half_of_search(spacing_mm)
    margin = np.abs(offsets).max(axis=0) + 1
    margin[0] += 1
    padded = np.pad(scan.voxels, np.stack([margin, margin], axis=1), mode="reflect")
    steps = offsets @ [padded[0].size, padded.shape[2], 1]
    out = np.empty(scan.grid.shape, np.float32)

    def fill(start: int) -> None:
        slab = padded[start : start + _SLAB_SLICES + 2 * margin[0]].astype(np.float32)
        slab /= noise
        squares = np.square(slab)
        sums, weights = squares * _OWN_WEIGHT, np.full_like(slab, _OWN_WEIGHT)
        _add_neighbours(slab, squares, steps, margin[0], 1 / (27 * _CUT_OFF), sums, weights)
        inner = tuple(slice(m, -m) for m in margin)
        means = np.maximum(sums[inner] / weights[inner] - 2, 0)
        out[start : start + _SLAB_SLICES] = noise * np.sqrt(means)

    list(in_threads(fill, range(0, len(out), _SLAB_SLICES)))
    return Volume(out, scan.grid)


def _half_of_search(spacing_mm: Floats) -> Array:
    """(z, y, x) offsets within the search radius; of each opposite pair, the later in memory."""
    reach = np.clip(_SEARCH_MM / spacing_mm, *_SEARCH_VOXELS)
    offsets = np.array(list(product(*(range(-int(r), int(r) + 1) for r in reach))))
    offsets = offsets[len(offsets) // 2 + 1 :]
    return np.asarray(offsets[np.square(offsets / reach).sum(axis=1) <= 1])


@kernel
def _add_neighbours(
    image: Array,
    squares: Array,
    steps: Array,
    margin: int,
    falloff: float,
    sums: Array,
    weights: Array,
) -> None:
    """Slices are taken as flat rows, so that every loop is long; what wraps lands in the margin."""
    slices, row, size = image.shape[0], image.shape[2], image[0].size
    image, squares, sums, weights = image.ravel(), squares.ravel(), sums.ravel(), weights.ravel()
    recent = np.zeros((3, size), np.float32)
    deep, wide = np.zeros(size + 2 * row + 2, np.float32), np.zeros(size + 2, np.float32)
    weight = np.empty(size, np.float32)
    zero, one, slope = np.float32(0), np.float32(1), np.float32(falloff)
    for step in steps:
        first = margin - (step + size // 2) // size
        for z in range(first - 1, slices - margin + 1):
            here, there = image[z * size :], image[z * size + step :]
            new, old, older = recent[z % 3], recent[(z + 1) % 3], recent[(z + 2) % 3]
            centred = deep[row + 1 :]
            for i in range(size):
                change = here[i] - there[i]
                new[i] = change * change
                centred[i] = change * change + old[i] + older[i]
            if z <= first:
                continue
            _sum_of_three(deep, row, wide)
            _sum_of_three(wide, 1, weight)
            for i in range(size):
                likeness = max(one - slope * weight[i], zero)
                weight[i] = (likeness * likeness) * (likeness * likeness)
            at = (z - 1) * size
            _add(weight, squares[at + step :], sums[at:], weights[at:])
            _add(weight, squares[at:], sums[at + step :], weights[at + step :])


@kernel
def _sum_of_three(values: Array, step: int, out: Array) -> None:
    second, third = values[step:], values[2 * step :]
    for i in range(len(out)):
        out[i] = values[i] + second[i] + third[i]


@kernel
def _add(weight: Array, values: Array, sums: Array, weights: Array) -> None:
    for i in range(len(weight)):
        sums[i] += weight[i] * values[i]
        weights[i] += weight[i]
