"""One simulated head in three phases of contrast, with its true labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scripts.starter import tubes
from scripts.starter.sources import Sources
from scripts.starter.tubes import Kind
from torch.nn.functional import grid_sample, interpolate

from angioflow.imaging.ct import AIR_HU
from angioflow.imaging.volume import Array, Floats, Grid, Volume, transform_points
from angioflow.phantom.anatomy import Tubes
from angioflow.phantom.rasterise import draw_parts

VOXEL_MM = 0.5
GRID = Grid.axial((360, 432, 352), VOXEL_MM, (-88, -112, -102))
_BLOOD_HU = 42
_LATTICE = GRID.subgrid(np.array(GRID.shape) // 8, [3.5] * 3, 8)
_LATTICE_MM = _LATTICE.points_mm(np.moveaxis(np.indices(_LATTICE.shape), 0, -1))


@dataclass(frozen=True)
class Head:
    labels: Volume
    plain_hu: Floats
    arteries: Floats
    """How much of the arteries' contrast each voxel shows."""
    veins: Floats
    tissue: Floats

    def phases(self, rng: Generator) -> Iterator[Volume]:
        """Near the arterial peak, near the venous peak, and with both about as bright."""
        peak_hu, even_hu = rng.uniform(280, 600), rng.uniform(150, 380)
        for artery_hu, vein_hu in (
            (peak_hu, peak_hu * rng.uniform(0.05, 0.4)),
            peak_hu * rng.uniform((0.2, 0.7), (0.55, 1.0)),
            even_hu * rng.uniform(0.8, 1.2, 2),
        ):
            hu = _blurred(rng.standard_normal(GRID.shape, np.float32), rng.uniform(0.1, 0.4))
            hu *= np.float32(rng.uniform(6, 26) / hu[::9].std())
            hu += self.plain_hu
            for share, level_hu in (
                (self.arteries, artery_hu),
                (self.veins, vein_hu),
                (self.tissue, (artery_hu + vein_hu) * rng.uniform(0.08, 0.25)),
            ):
                hu += share * np.float32(level_hu)
            yield Volume(hu.clip(-1024, 3071).astype(np.int16), GRID)


def simulate_head(sources: Sources, rng: Generator) -> Head:
    pose = _turned(
        rng.normal((-4, 0, 0), (9, 4, 4)), rng.uniform((0.94, 0.88, 0.86), (1.14, 1.04, 1.02))
    )
    places_mm = transform_points(np.linalg.inv(pose), _LATTICE_MM)
    in_head_mm = (places_mm + _fields(3, 45, rng) * 2.5) * (rng.choice([-1, 1]), 1, 1)
    hu = _varied_bone(_warped(sources.head_hu, in_head_mm), rng)
    cranial, skin = (
        Volume(_sampled(depth, in_head_mm), _LATTICE)
        for depth in (sources.cranial_depth_mm, sources.skin_depth_mm)
    )
    from_graph = rng.random() < 0.7
    posed = list(tubes.neck_vessels(rng))
    if from_graph:
        graphs = list(filter(tubes.has_circle, sources.graphs))
        posed += tubes.graph_arteries(graphs[rng.integers(len(graphs))], rng)
    kinds = draw_parts(Tubes.joined(posed), GRID, pose)
    lining = Tubes.joined([*tubes.sinuses(cranial, rng), *tubes.look_alikes(skin, rng)])
    kinds = np.where(kinds, kinds, draw_parts(lining, GRID, np.eye(4)))

    fit = sources.trees_size_mm / sources.brain_size_mm * (rng.choice([-1, 1]), 1, 1)
    nodded_mm = transform_points(_turned((rng.normal(0, 7), 0, 0), 1), places_mm)
    trees = _warped(sources.trees, (nodded_mm + _fields(3, 25, rng) * 3) * fit)
    in_cranium = _enlarged(cranial.voxels) > 0
    kinds[(trees < -rng.uniform(0.3, 0.55)) & in_cranium & (kinds == 0)] = Kind.VEIN
    if not from_graph:
        kinds[(trees > rng.uniform(0.3, 0.55)) & (kinds != Kind.CALCIUM)] = Kind.ARTERY
    kinds[hu < -300] = 0
    # A graph from a larger head reaches through the vault.
    vault = slice(round(GRID.indices_zyx((0, 0, 0))[0]), None)
    kinds[vault][(kinds[vault] == Kind.ARTERY) & ~in_cranium[vault]] = 0

    blur_mm = rng.uniform(0.24, 0.42)

    def seen(shares: dict[Kind, float]) -> Floats:
        table = np.array([shares.get(Kind(kind), 0) if kind else 0 for kind in range(7)], "f4")
        return _blurred(table[kinds], blur_mm)

    scalp = rng.uniform(0.4, 1)
    arteries = seen({Kind.ARTERY: 1, Kind.SCALP_ARTERY: scalp})
    veins = seen({Kind.VEIN: 1, Kind.SCALP_VEIN: scalp})
    hu += (arteries + veins).clip(max=1) * (_BLOOD_HU - hu)
    hu += seen({Kind.CALCIUM: rng.uniform(400, 1000)})
    near_air = _enlarged(ndimage.gaussian_filter((hu[4::8, 4::8, 4::8] < -600).astype("f4"), 0.7))
    mucosa = (near_air > 0.1) & (_enlarged(skin.voxels) > 6) & (np.abs(hu - 30) < 120)
    tissue = seen({Kind.ENHANCING_TISSUE: 1}) + np.float32(0.5) * mucosa
    tissue += np.float32(0.1) * in_cranium * _enlarged(_fields(1, 6, rng)[..., 0].clip(-1, 1) + 1)
    # Blood reaches the parts of a head at different times.
    arteries *= _enlarged(1 + 0.06 * _fields(1, 50, rng)[..., 0])
    veins *= _enlarged(1 + 0.12 * _fields(1, 50, rng)[..., 0])
    return Head(Volume(kinds * (kinds <= Kind.VEIN), GRID), hu, arteries, veins, tissue)


def _varied_bone(hu: Floats, rng: Generator) -> Floats:
    """Thinner or thicker, sharper or softer, and as dense as at any tube voltage and age."""
    hu += np.float32(rng.uniform(-0.3, 1.5)) * (hu - _blurred(hu, 0.5))
    gain = rng.uniform(0.6, 1.5) * np.exp(0.22 * _fields(1, 20, rng)[..., 0])
    bone = (hu - 100).clip(min=0)
    thinned = (bone - _enlarged(rng.uniform(0, 250) * _fields(1, 15, rng)[..., 0].clip(0))).clip(0)
    return (hu - bone + thinned * _enlarged(gain) + np.float32(rng.normal(0, 5))).clip(AIR_HU)


def _turned(degrees: ArrayLike, scales: ArrayLike) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scales
    return matrix


def _fields(count: int, scale_mm: float, rng: Generator) -> Floats:
    """Smooth noise of unit deviation on the lattice, shaped (z, y, x, count)."""
    noise = rng.normal(size=(*_LATTICE.shape, count))
    smooth = ndimage.gaussian_filter(noise, scale_mm / 12, mode="wrap", axes=(0, 1, 2))
    fields: Floats = smooth / smooth.std()
    return fields


def _enlarged(on_lattice: Array) -> Floats:
    values = torch.from_numpy(on_lattice.astype(np.float32))[None, None]
    return interpolate(values, GRID.shape, mode="trilinear")[0, 0].numpy()


def _sampled(volume: Volume, points_mm: Floats) -> Floats:
    indices = np.moveaxis(volume.grid.indices_zyx(points_mm), -1, 0)
    values: Floats = ndimage.map_coordinates(volume.voxels, indices, order=1, mode="nearest")
    return values


def _warped(volume: Volume, lattice_mm: Floats) -> Floats:
    """On GRID. `lattice_mm` says where in the volume each point of the lattice lies."""
    shares = 2 * volume.grid.indices_zyx(lattice_mm) / np.subtract(volume.grid.shape, 1) - 1
    places = torch.stack([torch.from_numpy(_enlarged(shares[..., k])) for k in (2, 1, 0)], -1)
    values = torch.from_numpy(volume.voxels)[None, None]
    # Past the vertex, which the source cuts off, there is air.
    floor = min(float(values.min()), 0) * (values.min() < -1)
    return (grid_sample(values - floor, places[None], align_corners=True)[0, 0] + floor).numpy()


def _blurred(values: Floats, sigma_mm: float) -> Floats:
    """Three taps an axis, which is near enough to a Gaussian that is narrower than a voxel."""
    side = math.exp(-0.5 * (VOXEL_MM / sigma_mm) ** 2)
    result = torch.from_numpy(values)
    for axis in range(3):
        source, result = result.movedim(axis, 0), result.clone()
        result.movedim(axis, 0)[1:].add_(source[:-1], alpha=side)
        result.movedim(axis, 0)[:-1].add_(source[1:], alpha=side)
    return result.div_((1 + 2 * side) ** 3).numpy()
