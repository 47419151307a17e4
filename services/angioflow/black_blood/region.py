"""Find the basal ganglia in a T1-weighted scan, whatever its header says of the origin.

A region is a rigid 4 x 4 matrix from the coordinates of `imaging.deep_brain` to the scan's LPS.
The head's symmetry gives the midline. A sketch of the deep brain then slides and nods along it.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from angioflow.black_blood.matching import (
    LEVER_MM,
    Pattern,
    coarse_copy,
    fit,
    local_contrast,
    motions,
    peaks,
    tissue_level,
    without_stretch,
)
from angioflow.black_blood.symmetry import best_plane_near, likely_planes
from angioflow.imaging.deep_brain import deep_brain
from angioflow.imaging.volume import Floats, Grid, Mask, Volume, transform_points
from angioflow.records.errors import BadInputError

_SIZES_MM = (20, 600)
_VOXEL_MM = 2.0
_SEARCH_BLUR_MM, _FIT_BLUR_MM = 3.0, 1.5
_WIDENINGS_MM = (0.0, 3.0, 6.0)
_NODS_DEGREES = np.arange(-40, 41, 10)
_SLIDE_MM = 4.0
_PLANES, _PLACES_IN_PLANE = 3, 3

# Centre and semi-axes of what is compared: all brain, so that skull and face do not matter.
_COMPARED_MM = ((0, 6, 6), (50, 50, 36))
# Where the arteries run, which a scan must show.
_NEEDED = Grid.axial((11, 8, 17), 4.0, (-32, -14, -18))
_MIN_COVERED = 0.9
# Two real heads gave 0.57 or more, and parts of them away from the basal ganglia 0.42 or less.
_MIN_CORRELATION = 0.48
_MIN_CONTRAST = 0.15
_MIN_SYMMETRY = 0.4
_MAX_OFF_MIDLINE_MM = 10.0

_GIVE_T1 = "Give a T1-weighted scan that shows the basal ganglia of both sides."
_GIVE_CENTRE = (
    f"{_GIVE_T1} If this is one, give the anterior commissure's place in LPS millimetres with "
    "--centre-mm X Y Z."
)


@dataclass(frozen=True)
class _Match:
    placement: Floats
    correlation: float
    contrast: float


def find_region(scan: Volume) -> Floats:
    head = _Head(scan, _GIVE_CENTRE)
    planes = likely_planes(head.blurred, head.tissue(1200), _PLANES)
    starts = [start for plane in planes for start in _places_along(head, plane)]
    # Few points are enough to choose among the starts.
    rough = max(
        (_match(head, start, 1500) for start in starts), key=lambda match: match.correlation
    )
    match = _match(head, without_stretch(rough.placement), 8000)
    region, symmetry = head.midline_near(without_stretch(match.placement))
    if (
        match.correlation < _MIN_CORRELATION
        or match.contrast < _MIN_CONTRAST
        or symmetry < _MIN_SYMMETRY
    ):
        raise _refusal(
            "The basal ganglia were not found in it. Its likeliest part correlates by "
            f"{match.correlation:.2f} with their usual look ({_MIN_CORRELATION} is needed), at "
            f"{match.contrast:.0%} of the usual contrast ({_MIN_CONTRAST:.0%}), and by "
            f"{symmetry:.2f} with its own mirror image ({_MIN_SYMMETRY})."
        )
    needed_mm = transform_points(region, _points_mm(_NEEDED))
    if (covered := _inside(scan.grid, needed_mm).mean()) < _MIN_COVERED:
        raise _refusal(f"It shows only {covered:.0%} of the basal ganglia.")
    return region


def region_at(scan: Volume, centre_lps_mm: ArrayLike) -> Floats:
    """The region whose origin is the user's point. Its axes follow a clear midline nearby, or else
    the scanner's."""
    region = np.eye(4)
    region[:3, 3] = centre_lps_mm
    if not _inside(scan.grid, region[:3, 3]):
        low, high = (np.round(end(scan.grid.corners_mm(), 0)).tolist() for end in (np.min, np.max))
        raise BadInputError(
            f"The centre {region[:3, 3].tolist()} lies outside it: it runs from {low} to {high} "
            "in LPS millimetres. If your viewer shows RAS, change the signs of X and Y. "
            "--find-centre takes the centre back.",
            code="geometry",
        )
    head = _Head(scan, _GIVE_T1)
    (plane,) = likely_planes(head.blurred, head.tissue(1200), 1)
    _, along, up = transform_points(np.linalg.inv(plane), region[:3, 3])
    plane[:3, 3] = transform_points(plane, (0, along, up))
    plane, symmetry = head.midline_near(plane)
    off_midline_mm = np.linalg.norm(plane[:3, 3] - region[:3, 3])
    if symmetry >= _MIN_SYMMETRY and off_midline_mm <= _MAX_OFF_MIDLINE_MM:
        region[:3, :3] = plane[:3, :3]
    return region


class _Head:
    """Coarse copies of a scan."""

    def __init__(self, scan: Volume, advice: str) -> None:
        size_mm = scan.grid.shape * scan.grid.spacing_zyx_mm
        if size_mm.min() < _SIZES_MM[0] or size_mm.max() > _SIZES_MM[1]:
            size = " x ".join(f"{mm:.4g}" for mm in size_mm[::-1])
            limits = f"each side must be {_SIZES_MM[0]} to {_SIZES_MM[1]} mm"
            raise _refusal(f"By its header it measures {size} mm, and {limits}.", advice)
        coarse = coarse_copy(scan, _VOXEL_MM)
        low, high = np.quantile(coarse.voxels, (0.002, 0.998))
        if low == high:
            raise _refusal(f"It is blank: all but a few of its values are {low:g}.", advice)
        if low < -800 and abs(np.median(coarse.voxels[coarse.voxels > min(-500, high - 1)])) < 100:
            cause = f"It looks like CT, not MRI: its values run from {low:.0f} to {high:.0f}."
            raise _refusal(cause, advice)
        # Some tools store MRI around a mean of zero.
        coarse = Volume(np.maximum(coarse.voxels - min(low, 0), 0, dtype=np.float32), coarse.grid)
        self.grid = coarse.grid
        self.is_tissue = coarse.voxels > 0.25 * tissue_level(coarse.voxels)
        self.blurred = local_contrast(coarse, _SEARCH_BLUR_MM)
        self.sharp = local_contrast(coarse, _FIT_BLUR_MM)

    def tissue(self, count: int) -> Pattern:
        return Pattern.of(self.blurred, self.is_tissue, count)

    def midline_near(self, region: Floats) -> tuple[Floats, float]:
        """Find the midline from the deep brain alone, since it bends towards the poles and the
        neck."""
        deep = Pattern.of(self.sharp, _compared(self.grid, region), 10_000)
        return best_plane_near(self.sharp, deep, region)


def _places_along(head: _Head, plane: Floats) -> list[Floats]:
    """The few placements on a plane where the sketch fits best."""
    tissue = head.tissue(3000)
    plane, _ = best_plane_near(head.blurred, tissue, plane)
    in_plane_mm = transform_points(np.linalg.inv(plane), tissue.points_mm)[:, 1:]
    low, high = np.quantile(in_plane_mm, (0.02, 0.98), axis=0)
    slides = (np.arange(a, b + 1, _SLIDE_MM) for a, b in zip(low, high, strict=True))
    tried = list(product(*slides, np.radians(_NODS_DEGREES) * LEVER_MM))
    parameters = np.zeros((len(tried), 9))
    parameters[:, 1:4] = tried
    placements = plane @ motions(parameters)
    scores = _sketch(_WIDENINGS_MM[1] / 2, _SEARCH_BLUR_MM, 500).scores(head.blurred, placements)
    return [placements[peak] for peak in peaks(scores, parameters, _PLACES_IN_PLANE, apart_mm=14)]


def _match(head: _Head, start: Floats, points: int) -> _Match:
    sketches = [_sketch(widening_mm, _FIT_BLUR_MM, points) for widening_mm in _WIDENINGS_MM]
    sketch = max(sketches, key=lambda sketch: sketch.scores(head.sharp, start[None])[0])
    placement = fit(sketch, head.sharp, start)
    correlation, share, contrast = sketch.compare(head.sharp, placement[None])[:, 0]
    # A block cut close around the region holds two thirds of the sketch, and loses nothing here.
    return _Match(placement, correlation * min(np.sqrt(share / 0.65), 1), contrast)


@cache
def _sketch(widening_mm: float, blur_mm: float, points: int) -> Pattern:
    return Pattern.of(*_sketch_contrast(widening_mm, blur_mm), points)


@cache
def _sketch_contrast(widening_mm: float, blur_mm: float) -> tuple[Volume, Mask]:
    sketch = deep_brain(_VOXEL_MM, widening_mm)
    return local_contrast(sketch, blur_mm), _compared(sketch.grid, np.eye(4))


def _compared(grid: Grid, region: Floats) -> Mask:
    centre, semi_axes = _COMPARED_MM
    offsets = transform_points(np.linalg.inv(region), _points_mm(grid)) - centre
    return np.asarray(np.square(offsets / semi_axes).sum(axis=-1) <= 1)


def _points_mm(grid: Grid) -> Floats:
    return grid.points_mm(np.moveaxis(np.indices(grid.shape), 0, -1))


def _inside(grid: Grid, points_mm: Floats) -> Mask:
    indices = grid.indices_zyx(points_mm) + 0.5
    return np.asarray(((indices >= 0) & (indices <= grid.shape)).all(axis=-1))


def _refusal(cause: str, advice: str = _GIVE_CENTRE) -> BadInputError:
    return BadInputError(f"{cause} {advice}", code="no_region")
