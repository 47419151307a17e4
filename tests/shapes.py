"""Small masks whose geometry is known."""

from itertools import permutations, product

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from angioflow.imaging.volume import Grid, Volume

SPACING_ZYX_MM = (0.7, 0.4, 0.5)


def segment(start_mm, end_mm):
    return np.linspace(start_mm, end_mm, 400)


def curve_length_mm(curve):
    return np.linalg.norm(np.diff(curve, axis=0), axis=1).sum()


def tubes(*curves_and_radii, size_mm=40, spacing_zyx_mm=SPACING_ZYX_MM):
    """Round-ended tubes about curves of LPS points, in a cube that starts at the origin."""
    grid = Grid.axial(np.ceil(size_mm / np.array(spacing_zyx_mm)), spacing_zyx_mm)
    points = grid.points_mm(np.indices(grid.shape).reshape(3, -1).T)
    mask = np.zeros(len(points), bool)
    for curve, radius_mm in curves_and_radii:
        mask |= np.isfinite(KDTree(curve).query(points, distance_upper_bound=radius_mm)[0])
    return Volume(mask.reshape(grid.shape), grid)


def blobs(seed, share=0.2, shape=(14, 19, 23), spacing_zyx_mm=SPACING_ZYX_MM, blur=1.2):
    """Random shapes with loops, cavities and specks, which reach the edge of the grid."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return Volume(field > np.quantile(field, 1 - share), Grid.axial(shape, spacing_zyx_mm))


def stored_otherwise(volume):
    """The same volume in each of the 48 orders and directions of its axes."""
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        matrix = np.eye(4)
        matrix[:3, :3] = np.eye(3)[:, order] * signs
        yield volume.oriented_like(Grid((1, 1, 1), matrix))
