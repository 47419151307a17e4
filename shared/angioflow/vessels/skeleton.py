"""Centrelines by thinning: voxels are peeled off, shallowest first, while the topology holds.

A voxel's 3 x 3 x 3 neighbourhood is held in 27 bits, bit `9 z + 3 y + x`, so that the test for a
simple point (Bertrand and Malandain, 1994) is a few shifts.
"""

from itertools import product

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Array, Floats, Mask, Volume
from angioflow.vessels.depth import depths_mm

_LEVELS_PER_VOXEL = 4
# Depth grows by 1 mm a mm from a bump on the wall inwards, and by about 0 along a vessel.
_MAX_TIP_SLOPE = 0.6

_OFFSETS = np.array(list(product((-1, 0, 1), repeat=3)))


def _bits_where(chosen: Mask) -> int:
    return sum(1 << int(bit) for bit in np.flatnonzero(chosen))


_STEPS_AWAY = np.abs(_OFFSETS).sum(axis=1)
_FACES = _bits_where(_STEPS_AWAY == 1)
_FACES_AND_EDGES = _bits_where((_STEPS_AWAY == 1) | (_STEPS_AWAY == 2))
_SIDES = np.array([4, 22, 10, 16, 12, 14])
_AROUND = _bits_where(_STEPS_AWAY > 0)
_NOT_FIRST_Y, _NOT_LAST_Y = _bits_where(_OFFSETS[:, 1] > -1), _bits_where(_OFFSETS[:, 1] < 1)
_NOT_FIRST_X, _NOT_LAST_X = _bits_where(_OFFSETS[:, 2] > -1), _bits_where(_OFFSETS[:, 2] < 1)


def centreline(mask: Volume) -> Volume:
    """Curves one voxel wide, with the mask's components, loops and cavities, on its grid."""
    voxels, _ = nonzero_voxels(mask)
    line = np.zeros(mask.grid.shape, bool)
    line.put(voxels[on_centreline(voxels, depths_mm(voxels))].flat_on(mask.grid), True)
    return Volume(line, mask.grid)


def on_centreline(voxels: VoxelSet, depth_mm: Floats) -> Mask:
    """Which of the voxels thinning leaves, given their `depths_mm`."""
    spacing_mm = voxels.grid.spacing_zyx_mm.round(4)
    level_mm = max(spacing_mm.min() / _LEVELS_PER_VOXEL, float(depth_mm.max(initial=0)) / 254)
    levels = np.clip(np.rint(depth_mm / level_mm), 1, 255).astype(np.uint8)
    box = voxels.painted_box(levels)
    _thin(
        box.reshape(-1),
        voxels.in_box[np.argsort(levels, kind="stable")],
        np.cumsum(np.bincount(levels)),
        _OFFSETS @ np.array(box.strides),
        np.linalg.norm(_OFFSETS * spacing_mm, axis=1) * _MAX_TIP_SLOPE / level_mm,
    )
    left: Mask = box.reshape(-1)[voxels.in_box] != 0
    return left


@kernel
def _grown_along_x(bits: int) -> int:
    return bits | (bits & _NOT_LAST_X) << 1 | (bits & _NOT_FIRST_X) >> 1


@kernel
def _grown_along_y(bits: int) -> int:
    return bits | (bits & _NOT_LAST_Y) << 3 | (bits & _NOT_FIRST_Y) >> 3


@kernel
def _is_simple(around: int) -> bool:
    """One 26-connected piece of vessel, and one 6-connected piece of background, touch it."""
    open_faces = ~around & _FACES
    if around == 0 or open_faces == 0:
        return False
    piece, before = around & -around, 0
    while piece != before:
        before, piece = piece, _grown_along_y(_grown_along_x(piece))
        piece = (piece | piece << 9 | piece >> 9) & around
    if piece != around:
        return False
    piece, before = open_faces & -open_faces, 0
    while piece != before:
        before = piece
        piece = _grown_along_x(piece) | _grown_along_y(piece) | piece << 9 | piece >> 9
        piece &= ~around & _FACES_AND_EDGES
    return piece & open_faces == open_faces


@kernel
def _can_go(levels: Array, at: int, steps: Array, tip_rises: Floats) -> bool:
    around = 0
    for bit in range(27):
        around |= np.int64(levels[np.uint64(at + steps[bit])] != 0) << bit  # type: ignore[assignment]
    around &= _AROUND
    if around & (around - 1):
        return _is_simple(around)
    for bit in range(27):
        if around == 1 << bit:
            return bool(levels[at + steps[bit]] > levels[at] + tip_rises[bit])
    return False


@kernel
def _peel(levels: Array, active: Array, chosen: Array, steps: Array, tip_rises: Floats) -> int:
    """Peel the six sides in turn until nothing goes. What is left moves to the front."""
    count, before = len(active), -1
    while count != before:
        for face in _SIDES:
            step, n = steps[face], 0
            for at in active[:count]:
                # A voxel needs one behind it, or a flat ribbon would unravel from its end.
                exposed = levels[at + step] == 0 and levels[at - step] != 0
                if exposed and levels[at] != 0 and _can_go(levels, at, steps, tip_rises):
                    chosen[n] = at
                    n += 1
            for at in chosen[:n]:
                if _can_go(levels, at, steps, tip_rises):
                    levels[at] = 0
        before, count = count, 0
        for at in active[:before]:
            if levels[at] != 0:
                active[count] = at
                count += 1
    return count


def _thin(levels: Array, by_level: Array, stops: Array, steps: Array, tip_rises: Floats) -> None:
    active, chosen = by_level[:0], np.empty_like(by_level)
    for level in np.flatnonzero(np.diff(stops)) + 1:
        active = np.concatenate([active, by_level[stops[level - 1] : stops[level]]])
        active = active[: _peel(levels, active, chosen, steps, tip_rises)]
        # Only a voxel beside deeper ones can be freed by the levels to come.
        active = active[levels[active + steps[:, None]].max(axis=0, initial=0) > level]
    active = by_level[levels[by_level] != 0]
    active = active[: _peel(levels, active, chosen, steps, tip_rises)]
    # Spare voxels that touch the curve by edges and corners alone have nothing behind them.
    while _sweep(levels, active, steps, tip_rises):
        pass


@kernel
def _sweep(levels: Array, active: Array, steps: Array, tip_rises: Floats) -> bool:
    changed = False
    for at in active:
        if levels[at] != 0 and _can_go(levels, at, steps, tip_rises):
            levels[at], changed = 0, True
    return changed
