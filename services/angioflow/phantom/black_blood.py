"""A simulated black-blood scan, whose lenticulostriate arteries are known exactly."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import fft
from scipy.spatial.transform import Rotation

from angioflow.imaging.deep_brain import FLUID
from angioflow.imaging.nearest import nearest_voxels
from angioflow.imaging.resample import resample
from angioflow.imaging.volume import Array, Floats, Grid, Volume, transform_points
from angioflow.phantom.anatomy import Part, Tubes
from angioflow.phantom.perforators import (
    WIDEST_STEM_MM,
    Vessel,
    grow_perforators,
    large_arteries,
    perivascular_spaces,
)
from angioflow.phantom.rasterise import draw_blurred, draw_parts
from angioflow.phantom.t1_head import draw_t1_head
from angioflow.records.base import Model
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import Side

Spacing = Annotated[float, Field(ge=0.2, le=1.5)]
Stems = Annotated[int, Field(ge=0, le=12)]

MAX_VOXELS = 60_000_000
# The middle and the size of the field of view, (x, y, z).
_BLOCK_MM = ((0, 2, 2), (100, 72, 72))
_HEAD_MM = ((0, 14, -4), (176, 224, 200))
_ACQUIRED_MM = (0.64, 0.51, 0.51)
_BLOOD = 0.06
_M1_ROOM_MM = 19.0
_MIRRORS: dict[Side, tuple[int, ...]] = {"left": (1, 1, 1), "right": (-1, 1, 1)}


class BlackBloodSettings(Model):
    noise: float = Field(0.06, ge=0, le=1)
    """The standard deviation, as a share of white matter's signal."""
    spacing_mm: tuple[Spacing, Spacing, Spacing] = (0.5, 0.5, 0.5)
    """From left to right, front to back, and bottom to top."""
    whole_head: bool = False
    """Else a block around the basal ganglia."""
    stems: tuple[Stems, Stems] | None = None
    """Left and right; by default 3 to 6 on each, or as many as coarse voxels keep apart."""
    crowded: bool = False
    """Let stems and branches touch, so that labels may no longer tell their number."""
    perivascular_spaces: int = Field(10, ge=0, le=100)
    """On each side."""
    tilt_degrees: float = Field(6.0, ge=0, le=25)
    """The most that the head is turned about each axis."""


@dataclass(frozen=True)
class TrueArteries:
    """One hemisphere's, in the scan's LPS. A stem starts at the wall of the parent artery and runs
    to its farthest tip; a branch starts on its stem's centreline. Means are weighted by length."""

    stem_lines: list[Vessel]
    branch_lines: list[Vessel]

    @property
    def lines(self) -> list[Vessel]:
        return self.stem_lines + self.branch_lines

    @property
    def stems(self) -> int:
        return len(self.stem_lines)

    @property
    def branches(self) -> int:
        return len(self.branch_lines)

    @property
    def length_mm(self) -> float:
        return sum(line.length_mm for line in self.lines)

    @property
    def tortuosity(self) -> float | None:
        return self._mean([line.tortuosity for line in self.lines])

    @property
    def radius_mm(self) -> float | None:
        return self._mean([line.radii_mm.mean() for line in self.lines])

    def _mean(self, values: list[float]) -> float | None:
        lengths_mm = [line.length_mm for line in self.lines]
        return float(np.average(values, weights=lengths_mm)) if values else None


@dataclass(frozen=True)
class BlackBloodSubject:
    scan: Volume
    labels: Volume
    region: Floats
    """Rigid, from region coordinates to the scan's LPS."""
    hemispheres: dict[Side, TrueArteries]


def simulate_subject(settings: BlackBloodSettings, seed: int) -> BlackBloodSubject:
    """A seed has the same anatomy and pose at every level of noise."""
    rng = np.random.default_rng(seed)
    grid, region = _placed(settings, rng)
    to_scan = region @ np.diag([*rng.uniform(0.94, 1.04, 3), 1])
    # Two labels are then never neighbours, even across a corner.
    diagonal_mm = float(np.linalg.norm(settings.spacing_mm))
    clearance_mm = (
        0 if settings.crowded else 0.3 + diagonal_mm + max(2 * WIDEST_STEM_MM, diagonal_mm)
    )

    hemispheres, large, spaces = {}, [], []
    room = _M1_ROOM_MM // max(clearance_mm, 1)
    counts = settings.stems or np.minimum(rng.integers(3, 7, 2), int(room)).tolist()
    for (side, mirror), count in zip(_MIRRORS.items(), counts, strict=True):
        pose = to_scan @ np.diag([*mirror, 1])
        arteries = large_arteries(rng)
        stems, branches = grow_perforators(arteries[0], count, clearance_mm, rng)
        hemispheres[side] = TrueArteries(_moved(stems, pose), _moved(branches, pose))
        large += _moved(arteries, pose)
        spaces += _moved(
            perivascular_spaces(settings.perivascular_spaces, stems + branches, rng), pose
        )
    small = [line for arteries in hemispheres.values() for line in arteries.lines]

    to_head = np.linalg.inv(to_scan)
    corners_mm = transform_points(to_head, grid.corners_mm())
    bounds_mm = np.clip([corners_mm.min(axis=0), corners_mm.max(axis=0)], -140, 140)
    signal = resample(draw_t1_head(bounds_mm, rng.uniform(0, 2), rng), grid, to_head).voxels
    blur_mm = 0.3 * float(np.mean(settings.spacing_mm))
    for vessels, brightness in ((spaces, FLUID), (large + small, _BLOOD)):
        tubes = _tubes(vessels)
        share = draw_blurred(tubes, np.ones(len(tubes.parts)), grid, np.eye(4), blur_mm)
        signal += share * (brightness - signal)
    scan = Volume(_scanned(signal, grid, settings.noise, rng), grid)
    return BlackBloodSubject(scan, _labels(small, large, grid), region, hemispheres)


def _placed(settings: BlackBloodSettings, rng: np.random.Generator) -> tuple[Grid, Floats]:
    middle_mm, size_mm = np.array(_HEAD_MM if settings.whole_head else _BLOCK_MM)
    shape = np.rint(size_mm / settings.spacing_mm).astype(int)
    if shape.prod() > MAX_VOXELS:
        raise BadInputError(
            f"The phantom would have {shape.prod():,} voxels, and the limit is {MAX_VOXELS:,}. "
            "Choose coarser voxels, or a block instead of the whole head."
        )
    grid = Grid.axial(tuple(shape[::-1]), settings.spacing_mm[::-1], rng.uniform(-150, 50, 3))
    region = np.eye(4)
    angles = rng.uniform(-1, 1, 3) * settings.tilt_degrees
    region[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    shift_mm = rng.uniform(-0.03, 0.03, 3) * size_mm
    region[:3, 3] = grid.corners_mm().mean(axis=0) + shift_mm - region[:3, :3] @ middle_mm
    return grid, region


def _moved(vessels: list[Vessel], pose: Floats) -> list[Vessel]:
    return [Vessel(transform_points(pose, v.points_mm), v.radii_mm) for v in vessels]


def _tubes(vessels: list[Vessel]) -> Tubes:
    rows = [
        np.column_stack([v.points_mm[:-1], v.points_mm[1:], (v.radii_mm[:-1] + v.radii_mm[1:]) / 2])
        for v in vessels
    ]
    table = np.vstack([np.empty((0, 7)), *rows])
    parts = np.full(len(table), Part.ARTERY)
    return Tubes(table[:, :3], table[:, 3:6], table[:, 6].copy(), np.zeros(len(table)), parts)


def _labels(small: list[Vessel], large: list[Vessel], grid: Grid) -> Volume:
    """The lumen and, as a paintbrush would, the voxels on a centreline thinner than they are."""
    tubes = _tubes(small)
    labels = draw_parts(tubes, grid, np.eye(4))
    steps = int(1.2 / grid.spacing_zyx_mm.min()) + 2
    on_line, inside = nearest_voxels(np.linspace(tubes.starts_mm, tubes.ends_mm, steps), grid)
    labels[*on_line[inside].T] = 1
    labels[draw_parts(_tubes(large), grid, np.eye(4)) > 0] = 0
    return Volume(labels, grid)


def _scanned(signal: Floats, grid: Grid, noise: float, rng: np.random.Generator) -> Array:
    """Under a coil's bias, with complex noise, and zero-filled where voxels are finer than the
    acquisition's."""
    for axis in np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in grid.shape)):
        signal *= np.exp(rng.uniform(-0.1, 0.1) * axis + rng.uniform(0, 0.1) * (axis**2 - 0.3))
    gain = rng.uniform(300, 900)
    kept = np.rint(grid.shape * np.minimum(grid.spacing_zyx_mm / _ACQUIRED_MM[::-1], 1)).astype(int)
    real, imaginary = rng.standard_normal((2, *kept), np.float32)
    deviation = noise * float(np.sqrt(signal.size / kept.prod()))
    real = deviation * real + fft.dctn(signal, norm="ortho")[tuple(map(slice, kept))]
    parts = (fft.idctn(part, s=grid.shape, norm="ortho") for part in (real, deviation * imaginary))
    return np.asarray(np.rint(gain * np.hypot(*parts)), np.int16)
