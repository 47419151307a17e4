"""Find where a file that a viewer saved lies among a scan's voxels."""

from itertools import product

import numpy as np

from angioflow.imaging.volume import SAME_PLACE_MM, Box, Floats, Grid
from angioflow.records.errors import BadInputError

_SAME_INDEX_VOXELS = 0.1
# DICOM rounds a spacing, which adds up from one end of a scan to the other.
_MAX_DRIFT_VOXELS = 0.3
# A qform's quaternion, in single precision, turns a grid by up to half of this.
_SAME_DIRECTION_DEG = 0.08


def with_lost_skew(saved: Grid, own: Grid) -> Grid:
    """ITK-SNAP squares the axes of a tilted scan in what it saves, and leaves the voxels alone."""
    squared = (
        saved.shape == own.shape
        and np.allclose(saved.index_to_lps[:, 3], own.index_to_lps[:, 3], atol=SAME_PLACE_MM)
        and _is_square(saved)
        and not _is_square(own)
        and (_directions(saved) * _directions(own)).sum(axis=0).min() > 0.8
    )
    return own if squared else saved


def box_within(saved: Grid, own: Grid) -> Box:
    """The voxels of `own` that `saved` stands for; its axes must already run as `own`'s do."""
    saved = with_lost_skew(saved, own)
    drift = np.abs(saved.spacing_zyx_mm / own.spacing_zyx_mm - 1) * saved.shape
    if drift.max() > _MAX_DRIFT_VOXELS:
        spacings = [_listed(grid.spacing_zyx_mm, ".5g") for grid in (saved, own)]
        raise _differs(f"its spacing is {spacings[0]} mm, and the scan's {spacings[1]} mm")
    turn_deg = np.degrees(np.linalg.norm(_directions(saved) - _directions(own), axis=0).max())
    if turn_deg > _SAME_DIRECTION_DEG:
        raise _differs(f"its direction is turned by {turn_deg:.2g} degrees")
    # A viewer counts from one corner of the scan, along the axes as it has rounded them.
    corners = np.array(list(product(*[(0, n - 1) for n in own.shape])))
    starts = [
        own.indices_zyx(saved.index_to_lps[:3, 3]),
        *(corners - saved.indices_zyx(own.points_mm(corners))),
    ]
    exact = min(starts, key=lambda start: np.abs(start - np.rint(start)).max())
    start = np.rint(exact).astype(int)
    stop = start + saved.shape
    off_lattice = np.abs(exact - start).max() > _SAME_INDEX_VOXELS
    if saved.shape == own.shape and (off_lattice or start.any()):
        shift_mm = np.linalg.norm(exact * own.spacing_zyx_mm)
        raise _differs(f"its origin lies {shift_mm:.3g} mm from the scan's")
    if (beyond := np.maximum(-start, stop - own.shape).max()) > 0:
        raise _differs(
            f"by its origin and its size of {_listed(np.array(saved.shape), 'd')}, it reaches "
            f"{beyond} voxels outside the scan's {_listed(np.array(own.shape), 'd')}"
        )
    if off_lattice:
        raise _differs(f"its origin lies {np.abs(exact - start).max():.2g} voxels off the lattice")
    return tuple(map(slice, start.tolist(), stop.tolist()))


def _directions(grid: Grid) -> Floats:
    return grid.index_to_lps[:3, :3] / grid.spacing_zyx_mm


def _is_square(grid: Grid) -> bool:
    return np.allclose(_directions(grid).T @ _directions(grid), np.eye(3), atol=1e-4)


def _listed(values_zyx: Floats, form: str) -> str:
    return " x ".join(format(value, form) for value in values_zyx[::-1])


def _differs(what: str) -> BadInputError:
    return BadInputError(
        f"Its header disagrees with its scan's: {what}. Was it drawn on another scan, or on a "
        "resampled copy? Save it from a viewer that has this scan open.",
        code="geometry",
    )
