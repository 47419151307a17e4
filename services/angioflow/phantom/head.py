"""A lopsided head, as signed distances in mm that are negative inside.

Distances are smooth, so they can be sampled in any pose before their edges are blurred. Every
frame then has the same sharpness, which moving a finished image would not give.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from angioflow.imaging.volume import Floats, Grid, Volume

SCALP_MM = 5.0
_FIELD_STEP_MM = 1.6
_CANAL_RADIUS_MM = 3.0

Coordinates = Sequence[Floats] | Floats
"""x, y and z in LPS mm, as three arrays that broadcast."""


@dataclass(frozen=True)
class HeadFields:
    skin: Volume
    cavity: Volume
    skull: Volume
    loose_bone: Volume
    """The jaw and the spine."""
    texture: Volume
    """Smooth noise of unit deviation: grey and white matter, denser and lighter bone."""


class Head:
    """Centred on the origin. Places are given as fractions of `size_mm`."""

    def __init__(self, size_mm: float, rng: np.random.Generator) -> None:
        self.size_mm = size_mm
        self._semi_axes = np.array([0.33, 0.41, 0.35]) * rng.uniform(0.94, 1.04, 3)
        self._waves = rng.normal(0, 4.5 / size_mm, (4, 3)).tolist()
        self._phases = rng.uniform(0, 2 * np.pi, 4).tolist()
        self._jitter = rng.normal(0, 0.008, (12, 3))
        self._texture_seed = int(rng.integers(1 << 32))
        entries = [[0.1, -0.07], [-0.1, -0.07], [0.0, 0.04], [0.17, 0.1], [-0.17, 0.1]]
        self.canals_mm = size_mm * (entries + rng.normal(0, 0.008, (5, 2)))
        """(x, y) of the left and right carotid, the basilar, and the left and right jugular."""

    def floor_mm(self, x: Floats, y: Floats) -> Floats:
        """The height of the skull base: higher over the eyes, with a ridge behind each ear."""
        u, v = x / self.size_mm, y / self.size_mm
        ridges = np.exp(-(((v - 0.5 * abs(u) + 0.06) / 0.035) ** 2)) * np.tanh(8 * abs(u))
        height: Floats = -0.17 - 0.035 * np.tanh(14 * (v + 0.16)) + (0.04 + 0.04 * u) * ridges
        return self.size_mm * (height + 0.04 * u)

    def cavity_mm(self, at: Coordinates) -> Floats:
        cavity: Floats = np.maximum(self._vault_mm(at), self.floor_mm(at[0], at[1]) - at[2])
        return cavity

    def thickness_mm(self, at: Coordinates) -> Floats:
        return 4.8 + 0.9 * self._wave(at, 3, 2.5) + 1.5 * at[1] / self.size_mm

    def on_vault_mm(self, directions: ArrayLike, depth_mm: float) -> Floats:
        """The points, shaped (n, 3), that lie this far inside the inner table."""
        rays = np.asarray(directions) / np.linalg.norm(directions, axis=1, keepdims=True)
        points: Floats = rays * 0.35 * self.size_mm
        for _ in range(6):
            points = points - rays * (self._vault_mm(points.T) + depth_mm)[:, None]
        return points

    def fields(self, *, bone_flap: bool) -> HeadFields:
        count = int(1.3 * self.size_mm / _FIELD_STEP_MM)
        axis = (np.arange(count, dtype=np.float32) - (count - 1) / 2) * _FIELD_STEP_MM
        grid = Grid.axial((count,) * 3, _FIELD_STEP_MM, float(axis[0]))
        at = (axis[None, None, :], axis[None, :, None], axis[:, None, None])
        cavity = self.cavity_mm(at)
        outer_table = cavity - self.thickness_mm(at)
        air_cells = _union(
            self._ellipsoid_mm(at, (0.02, -0.17, -0.26), (0.05, 0.06, 0.035), jitter=0),
            self._ellipsoid_mm(at, (-0.25, 0.06, -0.26), (0.02, 0.03, 0.03), jitter=9),
        )
        skull = np.maximum(_union(outer_table, *self._face_mm(at)), -_union(cavity, air_cells))
        for x, y in self.canals_mm.tolist():
            canal = np.hypot(at[0] - x, at[1] - y) - _CANAL_RADIUS_MM
            skull = np.maximum(skull, -np.maximum(canal, at[2]))
        if bone_flap:
            skull = np.maximum(skull, -self._ellipsoid_mm(at, (-0.33, -0.03, 0.1), (0.17,) * 3))
        skin = _union(
            outer_table - SCALP_MM,
            self._ellipsoid_mm(at, (0, -0.15, -0.3), (0.31, 0.3, 0.3)),
            self._ellipsoid_mm(at, (0, 0.06, -0.45), (0.31, 0.27, 0.5)),
            self._ellipsoid_mm(at, (0, -0.45, -0.29), (0.04, 0.07, 0.08), jitter=2),
        )
        noise = np.random.default_rng(self._texture_seed).standard_normal(grid.shape, np.float32)
        texture = ndimage.gaussian_filter(noise, 1.8, truncate=3)
        fields = (np.maximum(skin, -air_cells), cavity, skull, self._loose_bone_mm(at))
        return HeadFields(
            *(
                Volume(field.astype(np.float32), grid)
                for field in (*fields, texture / texture.std())
            )
        )

    def _face_mm(self, at: Coordinates) -> list[Floats]:
        """Eye sockets, cheek arches, mastoids, and a knob at the back."""
        bones = [self._ellipsoid_mm(at, (0.04, 0.42, -0.08), (0.06, 0.05, 0.04), jitter=3)]
        for side, jitter in ((1, 4), (-1, 7)):
            eye = self._ellipsoid_mm(at, (0.12 * side, -0.33, -0.25), (0.07, 0.1, 0.07), jitter)
            arch = self._ellipsoid_mm(
                at, (0.25 * side, -0.16, -0.28), (0.02, 0.13, 0.025), jitter + 1
            )
            mastoid = self._ellipsoid_mm(
                at, (0.25 * side, 0.06, -0.26), (0.045, 0.06, 0.07), jitter + 2
            )
            bones += [np.maximum(abs(eye) - 1.2, -0.38 * self.size_mm - at[1]), arch, mastoid]
        return bones

    def _loose_bone_mm(self, at: Coordinates) -> Floats:
        x, y, z = (axis / self.size_mm for axis in at)
        jaw = np.hypot(np.hypot(x, 0.75 * (y + 0.1)) - 0.2, 0.5 * (z + 0.42)) - 0.025
        between_discs = (np.minimum(z, -0.3) + 0.3) % 0.1 - 0.05
        vertebrae = np.hypot(np.hypot(x, y - 0.15) - 0.06, between_discs) - 0.027
        return self.size_mm * _union(np.maximum(jaw, y + 0.1), vertebrae)

    def _wave(self, at: Coordinates, index: int, pitch: float = 1.0) -> Floats:
        kx, ky, kz = (pitch * k for k in self._waves[index])
        wave: Floats = np.sin(kx * at[0] + ky * at[1] + (kz * at[2] + self._phases[index]))
        return wave

    def _vault_mm(self, at: Coordinates) -> Floats:
        bumps = self._wave(at, 0) + self._wave(at, 1) + self._wave(at, 2)
        return self._ellipsoid_mm(at, (0, 0, 0), self._semi_axes) + 0.007 * self.size_mm * bumps

    def _ellipsoid_mm(
        self, at: Coordinates, centre: ArrayLike, semi_axes: ArrayLike, jitter: int | None = None
    ) -> Floats:
        """Exact to first order near the surface, which is where it matters."""
        centre_mm = self.size_mm * np.add(centre, 0 if jitter is None else self._jitter[jitter])
        axes_mm = (self.size_mm * np.asarray(semi_axes)).tolist()
        scaled = [
            ((p - c) / a) ** 2 for p, c, a in zip(at, centre_mm.tolist(), axes_mm, strict=True)
        ]
        level = np.sqrt(sum(scaled) + 1e-6)
        slope = np.sqrt(sum((s + 3e-7) / a**2 for s, a in zip(scaled, axes_mm, strict=True)))
        distance: Floats = level * (level - 1) / slope
        return distance


def _union(*distances: Floats) -> Floats:
    return reduce(np.minimum, distances)
