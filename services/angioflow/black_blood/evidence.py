"""What a whitened crop says for or against a thin vessel, and which voxels are explained already.

Points here are (z, y, x) indices times the voxel size, so that lengths are in millimetres.
"""

import numpy as np
from scipy import ndimage

from angioflow.black_blood.lines import BACKGROUND_MM
from angioflow.imaging.volume import Array, Floats, Mask, Volume
from angioflow.records.lsa import WHITE

FREE, OTHER_TUBE = 0, -1
"""The owners of a voxel that are no artery. Arteries are numbered from 1."""

# Black blood is this much darker than the tissue around it.
_CONTRAST = 0.8 * WHITE
# In a clean scan, the tissue's own texture counts as noise: as dark as a vessel of this radius.
_TEXTURE_RADIUS_MM = 0.09
# In more noise than this, the same vessel gives less evidence, so a fainter one is looked for.
_USUAL_NOISE, _LEAST_CLARITY = 0.08, 0.5
_SURROUNDINGS_MM = 0.7
# A vessel's own voxels were brightened too, so it is this much darker than they show.
_HALO_GAIN = 1.2
_NOISE_SLICES = 6
# The network's say, as a log-likelihood ratio a millimetre at each of these log-odds. It cannot
# tell the faintest vessels from tissue, but it knows edges and the parent artery.
_LOG_ODDS, _PRIOR_PER_MM = (-16.0, -13.0, -2.0, 2.0), (-1.5, 0.0, 0.0, 1.0)
_OUTSIDE_PER_MM = -15.0
_TAKEN_MM = 0.55


class Evidence:
    def __init__(self, darkness: Volume, log_odds: Volume, noise: float) -> None:
        """The volumes share a canonical grid, and `darkness` is whitened and 0 outside the
        network's input. `noise` is the crop's, as a share of white matter's signal."""
        self.grid, self.spacing_mm = darkness.grid, darkness.grid.spacing_zyx_mm
        self.step_mm = float(self.spacing_mm.min())
        self.taken_mm = max(_TAKEN_MM, float(self.spacing_mm.max()))
        """How far from its centreline a tube darkens the voxels."""
        self.clarity = max((_USUAL_NOISE / max(noise, _USUAL_NOISE)) ** 2, _LEAST_CLARITY)
        self.owner = np.zeros(self.grid.shape, np.int16)
        self.log_odds = np.ascontiguousarray(log_odds.voxels, np.float32)
        self.prior_per_mm = np.interp(self.log_odds, _LOG_ODDS, _PRIOR_PER_MM).astype(np.float32)
        # A track that leaves the grid is read at its faces, and must end there.
        for axis in range(3):
            np.moveaxis(self.prior_per_mm, axis, 0)[[0, -1]] = _OUTSIDE_PER_MM
        self._calibrate(np.ascontiguousarray(darkness.voxels, np.float32))

    def _calibrate(self, values: Floats) -> None:
        noise, self.independence = _noise_of(values)
        self.spread = float(np.sqrt(np.prod(1 - self.independence[1:] / 3)))
        """The deviation of the noise where it is interpolated along a line."""
        self._unit = np.float32(max(noise, self._depth(_TEXTURE_RADIUS_MM)))
        self.whole = values / self._unit
        """The darkness, in deviations of the noise."""
        self.darkness = self.whole * (self.owner == FREE)
        """The same, but 0 at voxels that have an owner."""

    def _depth(self, radius_mm: float) -> float:
        return _CONTRAST * np.pi * radius_mm**2 * self.step_mm / self.grid.voxel_mm3

    def darkness_of(self, radius_mm: float) -> float:
        """Of a vessel that runs through the middle of its voxels, in deviations of the noise."""
        return self._depth(radius_mm) / float(self._unit)

    def level(self) -> None:
        """Even out the background, once the clear vessels have been taken.

        Whitening has brightened the surroundings of each, which would hide a branch beside it.
        And the dark side of an edge would pass for a line.
        """

        def blurred(values: Floats, sigma_mm: float) -> Floats:
            sigma = sigma_mm / self.spacing_mm
            return np.asarray(ndimage.gaussian_filter(values, sigma, truncate=2.5))

        taken, values = self.owner != FREE, self.whole * self._unit
        values += _HALO_GAIN * blurred(values * taken, BACKGROUND_MM)
        values -= blurred(values * ~taken, _SURROUNDINGS_MM)
        self._calibrate(values * (self.whole != 0))

    def steps(self, length_mm: float) -> int:
        return max(round(length_mm / self.step_mm), 1)

    def at(self, volume: Array, points_mm: Floats, order: int = 1) -> Array:
        indices = np.moveaxis(points_mm / self.spacing_mm, -1, 0)
        return np.asarray(ndimage.map_coordinates(volume, indices, order=order, mode="nearest"))

    def is_free(self, points_mm: Floats) -> Mask:
        return np.asarray(self.at(self.owner, points_mm, order=0) == FREE)

    def lps_mm(self, points_mm: Floats) -> Floats:
        return self.grid.points_mm(points_mm / self.spacing_mm)

    def near(self, points_mm: Floats, reach_mm: float | Floats) -> Array:
        """The flat indices of the voxels within reach of a point, and of the nearest to each."""
        half = np.ceil(np.max(reach_mm) / self.spacing_mm - 0.5).astype(int)
        around = np.argwhere(np.ones(2 * half + 1)) - half
        indices = np.rint(points_mm / self.spacing_mm).astype(int)[:, None] + around
        away_mm = np.linalg.norm(indices * self.spacing_mm - points_mm[:, None], axis=-1)
        indices = indices[(away_mm < np.reshape(reach_mm, (-1, 1))) | ~around.any(axis=1)]
        inside = ((indices >= 0) & (indices < self.grid.shape)).all(axis=1)
        return np.asarray(np.ravel_multi_index(tuple(indices[inside].T), self.grid.shape))

    def take(self, points_mm: Floats, owner: int) -> None:
        """Give the voxels along a tube to `owner`, so that they count for no other vessel."""
        flat = self.near(points_mm, self.taken_mm)
        flat = flat[self.owner.take(flat) <= FREE]
        self.owner.put(flat, owner)
        self.darkness.put(flat, 0)

    def release(self, points_mm: Floats, owner: int) -> None:
        flat = self.near(points_mm, self.taken_mm)
        flat = flat[self.owner.take(flat) == owner]
        self.owner.put(flat, FREE)
        self.darkness.put(flat, self.whole.take(flat))


def _noise_of(values: Floats) -> tuple[float, Floats]:
    """The noise's deviation and, for each axis, 1 less its correlation between neighbours.

    Both are taken from sums along a line: where whitening left slices alike, each tells less.
    """
    slabs = values[: len(values) // _NOISE_SLICES * _NOISE_SLICES]
    sums = slabs.reshape(-1, _NOISE_SLICES, *slabs.shape[1:])[::3].sum(axis=1)
    shown = sums != 0

    def spread(these: Floats, among: Array) -> float:
        return 1.4826 * float(np.median(np.abs(these[among]))) if among.any() else 1.0

    whole = spread(sums, shown)
    across = [
        (spread(np.diff(sums, axis=axis), np.delete(shown, 0, axis)) / whole) ** 2 / 2
        for axis in (1, 2)
    ]
    return whole / _NOISE_SLICES**0.5, np.clip([np.mean(across), *across], 0, 1)
