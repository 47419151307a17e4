"""The vessels that no open mask holds, as tubes. Points are LPS mm from the middle of the brain."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import ndimage

from angioflow.anatomy.naming.artery_graphs import ArteryGraph
from angioflow.imaging.volume import Floats, Volume
from angioflow.phantom.anatomy import Tubes
from angioflow.phantom.trees import smooth_path

# The graphs' own numbers for the tops of both carotids and of the basilar artery.
_CIRCLE_JUNCTIONS = (3, 4, 18)
_CIRCLE_MM = np.array([0, -14, -14])


class Kind(IntEnum):
    """The first two are the labels' values."""

    ARTERY = 1
    VEIN = 2
    SCALP_ARTERY = 3
    SCALP_VEIN = 4
    ENHANCING_TISSUE = 5
    CALCIUM = 6


def tube(path_mm: Floats, radii_mm: ArrayLike, kind: Kind, rng: Generator) -> Tubes:
    count = len(path_mm) - 1
    ends = np.atleast_1d(radii_mm)
    radii = np.interp(np.linspace(0, len(ends) - 1, count), range(len(ends)), ends)
    radii *= 1 + ndimage.gaussian_filter1d(rng.normal(0, 0.25, count), 3)
    return Tubes(path_mm[:-1], path_mm[1:], radii, np.zeros(count), np.full(count, kind))


def winding(start_mm: ArrayLike, end_mm: ArrayLike, length_mm: float, rng: Generator) -> Floats:
    """A smooth path that is roughly this long."""
    legs = max(round(length_mm / rng.uniform(9, 16)), 2)
    waypoints = np.linspace(start_mm, np.add(end_mm, 1e-3), legs + 1)
    slack_mm = np.sqrt(max(length_mm**2 - np.sum((waypoints[-1] - waypoints[0]) ** 2), 0))
    waypoints[1:-1] += rng.normal(0, 0.42 * slack_mm / legs, (legs - 1, 3))
    return smooth_path(waypoints)


def graph_arteries(graph: ArteryGraph, rng: Generator) -> Iterator[Tubes]:
    """The graphs keep only forks, tips and lengths, so the bends are random."""
    circle = graph.points_mm[np.isin(graph.junction, _CIRCLE_JUNCTIONS)].mean(axis=0)
    points = graph.points_mm - circle + rng.normal(_CIRCLE_MM, (2, 5, 5))
    scale = rng.uniform(0.7, 1.15)
    for (a, b), length, radius in zip(graph.edges, graph.length_mm, graph.radius_mm, strict=True):
        path = winding(points[a], points[b], length, rng)
        yield tube(path, max(scale * radius, 0.45), Kind.ARTERY, rng)


def has_circle(graph: ArteryGraph) -> bool:
    return set(_CIRCLE_JUNCTIONS) <= set(graph.junction.tolist())


def neck_vessels(rng: Generator) -> Iterator[Tubes]:
    """Carotid and vertebral arteries, from the skull base down. They cut their own canals."""
    for side in (-1, 1):
        for waypoints, radius_mm in (
            ([(13, -22, -22), (14, -10, -32), (26, -4, -44), (27, -4, -70), (27, -4, -125)], 2.4),
            ([(3, 4, -42), (11, 16, -58), (24, 22, -68), (29, 10, -78), (17, 6, -125)], 1.7),
        ):
            knots = rng.normal(np.multiply(waypoints, (side, 1, 1)), 4) + rng.normal(0, 3, 3)
            yield tube(smooth_path(knots), radius_mm * rng.uniform(0.7, 1.2), Kind.ARTERY, rng)


def sinuses(cranial_depth_mm: Volume, rng: Generator) -> Iterator[Tubes]:
    angles = np.linspace(rng.uniform(2.0, 3.0), rng.uniform(-0.5, -0.3), 14)
    rays = np.stack([rng.normal(0, 0.015, 14) + rng.normal(0, 0.02), *_circle(angles)], axis=1)
    radius_mm = rng.uniform(2.0, 3.6)
    sagittal = smooth_path(_at_depth(cranial_depth_mm, rays, rng.uniform(1, 2 * radius_mm + 1)))
    for aside, inward, share in ((0, 0.02, 1), (-1, 0, 0.7), (1, 0, 0.7)):
        strand = sagittal * (1 - inward) + [aside * radius_mm * rng.uniform(0.4, 1.1), 0, 0]
        yield tube(strand, share * radius_mm * np.array([0.45, 1, 1.1]), Kind.VEIN, rng)
    galen = rng.normal((0, 24, 0), (1.5, 5, 5))
    straight = smooth_path([galen, galen + rng.normal((0, 9, 5), 1.5), sagittal[-1]])
    yield tube(straight, rng.uniform(1.4, 2.6, 3), Kind.VEIN, rng)
    for side in (-1, 1):
        for start, radii_mm in (((2, -10, 4), (0.7, 1.2)), ((20, -10, -14), (0.6, 1.1))):
            path = winding(rng.normal(np.multiply(start, (side, 1, 1)), 2), galen, 52, rng)
            yield tube(path, radii_mm, Kind.VEIN, rng)
        if rng.random() < 0.7:
            across, behind = _circle(np.linspace(1.3, 0.3, 6))
            rays = np.stack([side * across, behind, np.linspace(-0.4, -0.85, 6)], axis=1)
            neck = rng.normal([(34 * side, 8, -68), (36 * side, 4, -125)], 3)
            knots = [sagittal[-1], *_at_depth(cranial_depth_mm, rays, 2.0), *neck]
            yield tube(smooth_path(knots), rng.uniform(2, 4.2), Kind.VEIN, rng)


def look_alikes(skin_depth_mm: Volume, rng: Generator) -> Iterator[Tubes]:
    """What is bright but is no vessel of the brain."""
    for _ in range(rng.integers(8, 30)):
        rays = rng.normal(size=3) + rng.normal(0, 0.2, (8, 3)).cumsum(axis=0)
        path = smooth_path(_at_depth(skin_depth_mm, rays, rng.uniform(1.5, 4)))
        kind = Kind.SCALP_ARTERY if rng.random() < 0.5 else Kind.SCALP_VEIN
        yield tube(path, rng.uniform(0.5, 1.3), kind, rng)
    for side in (-1, 1):
        plexus = winding((6 * side, 2, 8), rng.normal((26 * side, 32, -4), 4), 45, rng)
        for _ in range(4):
            frond = plexus + ndimage.gaussian_filter1d(rng.normal(0, 3, plexus.shape), 1.5, axis=0)
            yield tube(frond, rng.uniform(0.8, 1.6), Kind.ENHANCING_TISSUE, rng)
        for centre in (plexus[-3], (0, 20, -4), (13 * side, -20, -22), (14 * side, -10, -32)):
            for _ in range(rng.integers(3)):
                spot = rng.normal(centre, 2.5) + rng.normal(0, 0.8, (3, 3))
                yield tube(spot, rng.uniform(0.6, 1.6), Kind.CALCIUM, rng)
    if rng.random() < 0.3:
        tumour = rng.normal(0, 25, 3) + rng.normal(0, 4, (5, 3))
        yield tube(tumour, rng.uniform(5, 12), Kind.ENHANCING_TISSUE, rng)


def _circle(angles: Floats) -> tuple[Floats, Floats]:
    return np.cos(angles), np.sin(angles)


def _at_depth(depth_mm: Volume, rays: Floats, wanted_mm: float) -> Floats:
    """Where each ray from the origin first comes this near to the surface."""
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    points = rays[:, None] * np.arange(30, 140, 0.5)[:, None]
    indices = np.moveaxis(depth_mm.grid.indices_zyx(points), -1, 0)
    depths = ndimage.map_coordinates(depth_mm.voxels, indices, order=1, cval=-1)
    found: Floats = points[range(len(rays)), (depths <= wanted_mm).argmax(axis=1)]
    return found
