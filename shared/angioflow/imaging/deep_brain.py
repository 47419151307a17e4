"""A sketch of the middle of an adult brain on T1-weighted MRI, as chains of ellipsoids.

Its coordinates are the "region coordinates" of the black-blood pipeline: millimetres to the left
of the mid-sagittal plane, behind the anterior commissure and, about, above it.
"""

import numpy as np

from angioflow.imaging.volume import Floats, Grid, Volume

WHITE, GREY, FLUID = 1.0, 0.7, 0.25

# The left half, painted in this order. A chain runs through (x, y, z) and three semi-axes.
# fmt: off
_TISSUES = {
    "medial cortex": (GREY, [(0, 0, 10, 7, 140, 120)]),
    "midline fissure": (0.35, [(0, 0, 10, 1.5, 140, 120)]),
    "corpus callosum": (WHITE, [(0, -21, 8, 16, 9, 11), (0, -4, 10, 18, 18, 17),
                                (0, 16, 10, 18, 18, 20), (0, 36, 16, 16, 9, 11)]),
    "orbital cortex": (GREY, [(14, -50, -21, 30, 10, 7), (14, -11, -18, 24, 8, 8)]),
    "hippocampus": (GREY, [(32, -12, -32, 16, 10, 10), (24, 3, -22, 12, 9, 11),
                           (27, 20, -17, 10, 8, 10), (22, 37, -6, 10, 7, 9)]),
    "cerebellum": (GREY, [(0, 52, -22, 28, 18, 22)]),
    "insula": (GREY, [(37, -21, 0, 9, 8, 11), (43, -6, -2, 9, 12, 17), (43, 10, 4, 9, 12, 16),
                      (42, 26, 14, 10, 8, 9)]),
    "opercula": (GREY, [(50, -14, -8, 12, 9, 9), (54, 4, 3, 12, 9, 9), (54, 26, 15, 12, 9, 8)]),
    "insular cistern": (0.4, [(38, -20, 0, 2.5, 5, 8), (44, -8, -3, 2.5, 9, 12),
                              (43, 8, 4, 2.5, 9, 12), (40, 24, 14, 3, 5, 5)]),
    "lateral fissure": (0.35, [(10, -2, -17, 5, 4, 3), (24, -5, -18, 4, 3, 3),
                               (35, -10, -18, 4, 4, 3), (48, -14, -9, 7, 5, 3),
                               (54, 4, 3, 12, 4, 2), (54, 26, 15, 12, 4, 2)]),
    "putamen": (0.83, [(20, -12, -3, 6, 6, 9), (25, -3, 2, 5, 8, 11), (30, 13, 3, 3, 6, 8)]),
    "caudate": (0.77, [(7, -10, -7, 7, 6, 6), (12, -15, 5, 6, 8, 9), (14, -3, 17, 5, 7, 6),
                       (17, 18, 22, 3, 6, 3)]),
    "basal cisterns": (FLUID, [(0, -1, -27, 16, 12, 13), (0, 22, -20, 21, 15, 12),
                               (0, 36, -4, 12, 8, 9), (0, 30, 10, 7, 5, 7)]),
    "brainstem": (0.92, [(0, 19, -5, 17, 13, 9), (0, 21, -14, 17, 11, 8),
                         (0, 27, -34, 17, 14, 13)]),
    "interpeduncular fossa": (FLUID, [(0, 11, -18, 5, 7, 7)]),
    "thalamus": (0.86, [(7, 9, 8, 7, 7, 8), (11, 20, 7, 10, 11, 10), (15, 28, 5, 8, 6, 8)]),
}
_THIRD_VENTRICLE = [(0, 2, -6, 2, 4, 8), (0, 14, 0, 2, 8, 7), (0, 26, 6, 2.5, 5, 6)]
_LATERAL_VENTRICLE = [(14, -25, 4, 3, 3, 7), (7, -18, 10, 5, 4, 8), (4.5, -6, 14, 4, 6, 9),
                      (8, 6, 22, 7, 6, 4), (11, 20, 23, 8, 6, 4), (18, 33, 19, 6, 6, 6),
                      (25, 42, 12, 6, 5, 9), (32, 40, 0, 3, 4, 5)]
_TEMPORAL_HORN = [(32, 40, 0, 3, 4, 5), (34, 24, -12, 2, 3, 2), (28, 9, -21, 3, 3, 2)]
# fmt: on

_LOW_MM, _HIGH_MM = np.array([0, -100, -60]), np.array([76, 120, 90])
_LINKS = 6


def deep_brain(voxel_mm: float, widening_mm: float = 0.0) -> Volume:
    """White matter is 1. `widening_mm` swells the ventricles, as age and disease do."""
    axes = [np.arange(low, high, voxel_mm) for low, high in zip(_LOW_MM, _HIGH_MM, strict=True)]
    left = np.full([len(axis) for axis in axes], WHITE, np.float32)
    for brightness, chain in _TISSUES.values():
        _paint(left, axes, np.array(chain, float), brightness)
    for chain, swelling in (
        (_LATERAL_VENTRICLE, (0.8, 0, 0.4, 1, 1, 1)),
        (_THIRD_VENTRICLE, (0, 0, 0, 0.5, 0, 0.3)),
        (_TEMPORAL_HORN, (0, 0, 0, 0.4, 0.4, 0.4)),
    ):
        _paint(left, axes, np.add(chain, widening_mm * np.array(swelling)), FLUID)
    voxels = np.ascontiguousarray(np.concatenate([left[:0:-1], left]).T)
    return Volume(voxels, Grid.axial(voxels.shape, voxel_mm, (-axes[0][-1], *_LOW_MM[1:])))


def _paint(image: Floats, axes: list[Floats], chain: Floats, brightness: float) -> None:
    """On an (x, y, z) image, with edges about a voxel wide."""
    voxel_mm = axes[0][1] - axes[0][0]
    along = np.linspace(0, len(chain) - 1, _LINKS * (len(chain) - 1) + 1)
    links = np.stack([np.interp(along, range(len(chain)), column) for column in chain.T], axis=1)
    cover = np.zeros_like(image)
    for centre, semi_axes in links.reshape(-1, 2, 3):
        offsets = [(axis - c) / s for axis, c, s in zip(axes, centre, semi_axes, strict=True)]
        box = tuple(slice(*np.searchsorted(offset, (-1.5, 1.5))) for offset in offsets)
        x, y, z = np.ix_(*(o[s].astype(np.float32) for o, s in zip(offsets, box, strict=True)))
        depth = (1 - np.sqrt(x * x + y * y + z * z)) * float(semi_axes.min() / voxel_mm)
        np.maximum(cover[box], np.minimum(depth + 0.5, 1), out=cover[box])
    image += cover * (brightness - image)
