"""A vessel's diameter from the image's cross-sections, to a fraction of a voxel.

Each ray from the centreline is compared with the profile of a disc under the scanner's blur. A
thin lumen is dim and no narrower than the blur, so its radius can be read only if the blur and the
brightness of the blood are known. Both are taken from the wide vessels of the same scan.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import ndimage, special

from angioflow.anatomy.centrelines import Path
from angioflow.imaging.spline import sample_hu
from angioflow.imaging.volume import Floats, Mask, Volume
from angioflow.stage.threads import in_threads

_RAYS = 16
_REACHES_MM = np.arange(0.125, 10, 0.25, dtype=np.float32)
_RADII_MM = np.arange(0, 8, 0.025, dtype=np.float32)
_BLURS_MM = np.geomspace(0.15, 2.0, 49)
_BLUR_SECTIONS = 300
# A ray's background lies this many deviations of the blur outside the wall.
_RIM_BLURS = (2.4, 3.6)
# From this radius, in deviations of the blur, a lumen shows its own brightness.
_RESOLVED_BLURS = 1.9
_MIN_RESOLVED_SECTIONS = 10
# A ray whose end is off the background by this share of the contrast ran into bone or a vessel.
_MAX_RIM_SHARE = 0.25
_MIN_CLEAN_RAYS = 5
# In median deviations of the background. Below it the scan holds no contrast in this vessel.
_MIN_CONTRAST_NOISES = 5
_FWHM = 2.355


@dataclass(frozen=True)
class Diameters:
    by_vessel: Mapping[str, list[Floats]]
    """For each path, one for each point; NaN where bone or other vessels hide the wall."""
    resolution_mm: float
    """The full width at half maximum of the blur, which sampling adds to."""


@dataclass(frozen=True)
class _Sections:
    """The cross-sections of one path."""

    rays: Floats
    """(points, rays, reaches), and NaN where nothing was sampled."""
    radius_mm: Floats
    """A first guess."""

    @property
    def radial(self) -> Floats:
        """(points, reaches): the median over the rays, which a few stray ones do not move."""
        return _median(self.rays.transpose(0, 2, 1))


def image_diameters(
    image: Volume,
    vessels: Mapping[str, Sequence[Path]],
    alike: Mapping[str, Sequence[str]],
    in_another: Callable[[str, Floats], Mask],
) -> Diameters | None:
    """None if the image shows no vessel as bright.

    `alike` lists, for each vessel, those whose blood is about as bright, the likest first.
    `in_another` says which points lie in a vessel other than the one named.
    """
    voxel_mm = float(np.median(image.grid.spacing_zyx_mm))

    def sampled(name: str) -> list[_Sections]:
        return [_sampled(image, p, voxel_mm, partial(in_another, name)) for p in vessels[name]]

    sections = dict(zip(vessels, in_threads(sampled, vessels), strict=True))
    radial = {name: np.concatenate([s.radial for s in own]) for name, own in sections.items()}
    guess_mm = {name: np.concatenate([s.radius_mm for s in own]) for name, own in sections.items()}
    blur_mm = _blur_mm(*(np.concatenate(list(each.values())) for each in (radial, guess_mm)))
    if blur_mm is None:
        return None
    levels = _blood_levels(radial, guess_mm, blur_mm, alike)

    def diameters_mm(name: str) -> list[Floats]:
        return [2 * _radii_mm(each, levels[name], blur_mm) for each in sections[name]]

    by_vessel = dict(zip(vessels, in_threads(diameters_mm, vessels), strict=True))
    return Diameters(by_vessel, _FWHM * blur_mm)


def _sampled(
    image: Volume, path: Path, voxel_mm: float, in_another: Callable[[Floats], Mask]
) -> _Sections:
    tangents = path.tangents
    u = np.cross(tangents, np.eye(3)[np.abs(tangents).argmin(axis=1)])
    u /= np.linalg.norm(u, axis=1, keepdims=True)
    angles = 2 * np.pi * np.arange(_RAYS)[:, None] / _RAYS
    ways = np.cos(angles) * u[:, None] + np.sin(angles) * np.cross(tangents, u)[:, None]
    radius_mm = ndimage.median_filter(path.radius_mm, 3, mode="nearest")

    def cast(centres_mm: Floats, ways: Floats, reach_mm: Floats) -> Floats:
        count = int(np.searchsorted(_REACHES_MM, reach_mm.max()))
        point, step = np.nonzero(_REACHES_MM[:count] < reach_mm[:, None])
        at_mm = centres_mm[point, None] + _REACHES_MM[step, None, None] * ways[point]
        rays = np.full((len(ways), ways.shape[1], len(_REACHES_MM)), np.nan, np.float32)
        rays[point, :, step] = sample_hu(image, at_mm.reshape(-1, 3)).reshape(at_mm.shape[:2])
        return rays

    # Where two vessels touch, the image has no wall between them, and only the labels do.
    centres_mm = path.points_mm
    past_wall_mm = radius_mm[:, None, None, None] + voxel_mm * np.array([[0.5], [1.5]])
    beside = in_another(centres_mm[:, None, None] + past_wall_mm * ways[:, :, None])
    touching = np.asarray(beside.any(axis=2))
    alone = ~touching.any(axis=1, keepdims=True)
    # The labels' centreline is off by up to half a voxel, which would pass for blur.
    for _ in range(2):
        rays = cast(centres_mm, ways[:, ::2], radius_mm + 1.5 * voxel_mm)
        centres_mm = centres_mm + alone * _towards_centre_mm(rays, ways[:, ::2], voxel_mm)
    rays = cast(centres_mm, ways, radius_mm + 1.2 + 3 * voxel_mm)
    # The blur carries that vessel's brightness into the next ray on either side too.
    rays[touching | np.roll(touching, 1, axis=1) | np.roll(touching, -1, axis=1)] = np.nan
    return _Sections(rays, radius_mm)


def _towards_centre_mm(rays: Floats, ways: Floats, voxel_mm: float) -> Floats:
    """To the centroid of the bright lumen. Bone pulls no harder than blood does."""
    middle = _median(rays[:, :, 0])[:, None, None]
    lowest = np.fmin.reduce(_median(rays.transpose(0, 2, 1)), axis=1)[:, None, None]
    with np.errstate(all="ignore"):
        inside = np.nan_to_num((rays - lowest) / (middle - lowest) - 0.4, posinf=0).clip(0, 0.7)
    # Only as far as the wall, so that a neighbour beyond a dark gap has no pull.
    weights = inside * np.logical_and.accumulate(inside > 0, axis=2) * _REACHES_MM
    shift_mm = np.einsum("pr,prx->px", weights @ _REACHES_MM, ways)
    shift_mm /= weights.sum(axis=(1, 2))[:, None] + 1e-6
    shift_mm *= np.minimum(1, voxel_mm / (np.linalg.norm(shift_mm, axis=1, keepdims=True) + 1e-6))
    smooth: Floats = ndimage.gaussian_filter1d(shift_mm, 1.0, axis=0, mode="nearest")
    return smooth


@cache
def _discs(blur_mm: float) -> Floats:
    """(radii, reaches): a disc of brightness 1 under Gaussian blur is a non-central chi-square."""
    radii, reaches = np.broadcast_arrays(_RADII_MM[:, None] / blur_mm, _REACHES_MM / blur_mm)
    near = np.abs(radii - reaches) < 5
    discs = (radii > reaches).astype(np.float32)
    discs[near] = special.chndtr(radii[near] ** 2, 2, reaches[near] ** 2)
    return discs


def _free_fit(radial: Floats, guess_mm: Floats, blur_mm: float) -> tuple[Floats, Floats, Floats]:
    """With contrast and background free: the radius, the blood's level and the misfit's share."""
    discs, weights = _discs(blur_mm), np.where(np.isnan(radial), 0, _REACHES_MM + 0.5)
    values = np.nan_to_num(radial).astype(float)
    with np.errstate(all="ignore"):
        weights = weights / weights.sum(axis=1, keepdims=True)
        mean, disc_mean = (weights * values).sum(axis=1), weights @ discs.T
        values -= mean[:, None]
        covariance = (weights * values) @ discs.T
        variance = weights @ (discs**2).T - disc_mean**2
        plausible = (np.abs(_RADII_MM - guess_mm[:, None]) < 1.0) & (variance > 1e-6)
        explained = np.where(plausible & (covariance > 0), covariance**2 / variance, 0)
        best = np.arange(len(values)), explained.argmax(axis=1)
        level = mean + (1 - disc_mean[best]) * covariance[best] / variance[best]
        misfit = 1 - explained[best] / (weights * values**2).sum(axis=1)
    return _RADII_MM[best[1]], level, np.nan_to_num(misfit, nan=1.0)


def _blur_mm(radial: Floats, guess_mm: Floats) -> float | None:
    """The deviation that best fits the wider half of the sections, where the wall stands alone."""
    wide = np.flatnonzero(guess_mm >= min(float(np.quantile(guess_mm, 0.7)), 1.2))
    wide = wide[:: 1 + len(wide) // _BLUR_SECTIONS]
    radial, guess_mm = radial[wide], guess_mm[wide]

    def misfit(step: int) -> float:
        # The cleaner sections speak for the scanner, and the others for their neighbours.
        shares = np.sort(_free_fit(radial, guess_mm, _BLURS_MM[step])[2])
        return float(shares[: 1 + len(shares) // 2].mean())

    rough = min(range(4, len(_BLURS_MM), 8), key=misfit)
    closer = min(range(rough - 4, rough + 5, 2), key=misfit)
    best = min(range(max(closer - 1, 0), min(closer + 2, len(_BLURS_MM))), key=misfit)
    return float(_BLURS_MM[best]) if misfit(best) < 0.5 else None


def _blood_levels(
    radial: Mapping[str, Floats],
    guess_mm: Mapping[str, Floats],
    blur_mm: float,
    alike: Mapping[str, Sequence[str]],
) -> dict[str, float]:
    """A vessel's own if it is wide enough to show it, else that of the likest one that is."""
    widths_mm, levels = {}, {}
    for name in radial:
        every = slice(None, None, 1 + len(radial[name]) // _BLUR_SECTIONS)
        radius_mm, level, misfit = _free_fit(radial[name][every], guess_mm[name][every], blur_mm)
        # Noise trades radius for level, so a section's own radius would pick the dim ones.
        radius_mm = ndimage.median_filter(radius_mm, 9, mode="nearest")
        widths_mm[name], levels[name] = radius_mm[misfit < 0.5], level[misfit < 0.5]

    def level_of(names: Sequence[str]) -> float:
        for name in names:
            resolved = widths_mm[name] >= _RESOLVED_BLURS * blur_mm
            if np.count_nonzero(resolved) >= _MIN_RESOLVED_SECTIONS:
                return float(np.median(levels[name][resolved]))
        width_mm, level = (np.concatenate([of[n] for n in names]) for of in (widths_mm, levels))
        return float(np.median(level[width_mm >= np.median(width_mm)])) if len(level) else np.nan

    return {name: level_of([name, *alike[name]]) for name in radial}


def _radii_mm(sections: _Sections, blood: float, blur_mm: float) -> Floats:
    """Of the circle with each section's area."""
    radius_mm = _fitted_mm(sections.rays, sections.radius_mm, blood, blur_mm)
    # Labels that are too thin put the first rim inside the blur.
    wider_mm = ndimage.median_filter(np.fmax(radius_mm, sections.radius_mm), 3, mode="nearest")
    return _fitted_mm(sections.rays, wider_mm, blood, blur_mm)


def _fitted_mm(rays: Floats, guess_mm: Floats, blood: float, blur_mm: float) -> Floats:
    sampled = (~np.isnan(rays)).any(axis=1).sum(axis=1)
    last_mm = np.minimum(guess_mm + _RIM_BLURS[1] * blur_mm, _REACHES_MM[(sampled - 1).clip(min=0)])
    first_mm = np.minimum(guess_mm + _RIM_BLURS[0] * blur_mm, last_mm - 0.3)
    count = max(1, int(sampled.max()))
    rays, reaches_mm, discs = rays[:, :, :count], _REACHES_MM[:count], _discs(blur_mm)[:, :count]
    window = (reaches_mm <= last_mm[:, None])[:, None]
    rim = window & (reaches_mm >= first_mm[:, None])[:, None]
    with np.errstate(all="ignore"):
        ends = np.where(rim, rays, 0).sum(axis=2) / rim.sum(axis=2)
        background = _running_median(_median(ends), 9)
        contrast = blood - background
        clean = np.abs(ends - background[:, None]) < _MAX_RIM_SHARE * contrast[:, None]
        noise = _median(np.abs(rays - background[:, None, None])[np.broadcast_to(rim, rays.shape)])
        # In an image without noise, rounding alone would pass for contrast.
        clean &= contrast[:, None] > _MIN_CONTRAST_NOISES * noise + 1e-3 * abs(blood)
        shares = (rays - background[:, None, None]) / contrast[:, None, None]
        # Calcium in the wall is brighter than blood.
        clean &= ~(window & ~(shares < 1.6)).any(axis=2)
        weights = (window[:, 0] * reaches_mm).astype(np.float32)
        overlap = (np.nan_to_num(shares).astype(np.float32) * weights[:, None]) @ discs.T
        ray_mm = _RADII_MM[(2 * overlap - (weights @ (discs**2).T)[:, None]).argmax(axis=2)]
        return _mean_radius_mm(ray_mm, clean)


def _mean_radius_mm(ray_mm: Floats, clean: Mask) -> Floats:
    count = clean.sum(axis=1)
    radius_mm = np.sqrt((ray_mm**2 * clean).sum(axis=1) / count)
    return np.where(count >= _MIN_CLEAN_RAYS, radius_mm, np.nan)


def _median(values: Floats) -> Floats:
    """Along the last axis, without the NaNs; `np.nanmedian` is many times slower."""
    if not values.size:
        return np.full(values.shape[:-1], np.nan)
    ordered = np.sort(values, axis=-1)
    count = (~np.isnan(values)).sum(axis=-1, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, at, -1)[..., 0] for at in ((count - 1) // 2, count // 2)
    )
    median: Floats = (low + high) / 2
    return median


def _running_median(values: Floats, width: int) -> Floats:
    padded = np.pad(values, width // 2, constant_values=np.nan)
    return _median(np.lib.stride_tricks.sliding_window_view(padded, width))
