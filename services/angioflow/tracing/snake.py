"""Open-curve snakes (Wang et al., 2011): curves that settle on a ridge and stretch along it.

Each step is `x <- (A + gamma I)^-1 (gamma x + F)`. Only the last few points of a growing end still
move, so a trace costs time in proportion to its length. Positions are millimetres along the axes.
"""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats

ELASTICITY, STIFFNESS, GAMMA = 0.1, 0.5, 1.0
ACTIVE_POINTS = 5
SETTLING_STEPS = 3
# How far an end may coast through background before it stops, and the longest single trace.
MAX_GAP_STEPS = 3
MAX_POINTS = 4000
MAX_RADIUS_STEPS = 16


@dataclass(frozen=True)
class Traces:
    flat: Array
    """The voxel at each point."""
    trace: Array
    """The trace that each point belongs to, from 0."""
    step_mm: float


def stiffness_matrix(points: int) -> Floats:
    """Banded, with free ends: a straight curve costs no bending, however it ends."""
    first, second = (np.diff(np.eye(points), order, axis=0) for order in (1, 2))
    matrix: Floats = ELASTICITY * first.T @ first + STIFFNESS * second.T @ second
    return matrix


def trace_ridges(image: Array, allowed: Array, seeds_zyx: Array, spacing_zyx_mm: Floats) -> Traces:
    """Grow a snake from each seed that no earlier one has covered, within the `allowed` mask."""
    step_mm = float(np.median(spacing_zyx_mm))
    solve = np.linalg.inv(stiffness_matrix(ACTIVE_POINTS) + GAMMA * np.eye(ACTIVE_POINTS))
    covered = np.zeros(image.shape, bool)
    # In units of one step, so that the constants hold at any resolution.
    scale = np.ascontiguousarray(step_mm / spacing_zyx_mm)
    flat, seed = _trace_all(image, allowed, covered, seeds_zyx / scale, scale, solve)
    return Traces(flat, np.unique(seed, return_inverse=True)[1], step_mm)


@kernel
def _value(image: Array, scale: Floats, z: float, y: float, x: float) -> float:
    nz, ny, nx = image.shape
    z = min(max(z * scale[0], 0.0), nz - 1.001)
    y = min(max(y * scale[1], 0.0), ny - 1.001)
    x = min(max(x * scale[2], 0.0), nx - 1.001)
    k, j, i = int(z), int(y), int(x)
    total = 0.0
    for a in range(2):
        for b in range(2):
            weight = (z - k if a else 1 - z + k) * (y - j if b else 1 - y + j)
            total += weight * (
                (1 - x + i) * image[k + a, j + b, i] + (x - i) * image[k + a, j + b, i + 1]
            )
    return total


@kernel
def _voxel(shape: tuple[int, ...], scale: Floats, point: Floats) -> int:
    """The flat index of the nearest voxel, or -1 outside."""
    flat = 0
    for axis in range(3):
        index = int(np.floor(point[axis] * scale[axis] + 0.5))
        if not 0 <= index < shape[axis]:
            return -1
        flat = flat * shape[axis] + index
    return flat


@kernel
def _unit(z: float, y: float, x: float) -> tuple[float, float, float]:
    length = max(np.sqrt(z * z + y * y + x * x), 1e-9)
    return z / length, y / length, x / length


@kernel
def _settle(image: Array, scale: Floats, solve: Floats, points: Floats, moved: Floats) -> None:
    """One implicit step. The force climbs the image across the curve, never along it."""
    last = ACTIVE_POINTS - 1
    for n in range(ACTIVE_POINTS):
        z, y, x = points[n, 0], points[n, 1], points[n, 2]
        a, b = points[max(n - 1, 0)], points[min(n + 1, last)]
        tz, ty, tx = _unit(b[0] - a[0], b[1] - a[1], b[2] - a[2])
        level = max(_value(image, scale, z, y, x), 1e-3)
        gz = (_value(image, scale, z + 1, y, x) - _value(image, scale, z - 1, y, x)) / level
        gy = (_value(image, scale, z, y + 1, x) - _value(image, scale, z, y - 1, x)) / level
        gx = (_value(image, scale, z, y, x + 1) - _value(image, scale, z, y, x - 1)) / level
        along = gz * tz + gy * ty + gx * tx
        gz, gy, gx = gz - along * tz, gy - along * ty, gx - along * tx
        pull = 0.6 / max(1.0, np.sqrt(gz * gz + gy * gy + gx * gx))
        # The ends are stretched by as much as elasticity draws them in.
        stretch = ELASTICITY * ((n == last) - (n == 0))
        moved[n, 0] = GAMMA * z + pull * gz + stretch * tz
        moved[n, 1] = GAMMA * y + pull * gy + stretch * ty
        moved[n, 2] = GAMMA * x + pull * gx + stretch * tx
    for n in range(ACTIVE_POINTS):
        for axis in range(3):
            total = 0.0
            for m in range(ACTIVE_POINTS):
                total += solve[n, m] * moved[m, axis]
            points[n, axis] = total


@kernel
def _direction(image: Array, scale: Floats, seed: Floats) -> tuple[float, float, float]:
    """The brightest line through the seed, among the directions of a small lattice."""
    best, direction = -np.inf, (0.0, 0.0, 1.0)
    for code in range(62):
        dz, dy, dx = _unit(code // 25 - 2.0, code // 5 % 5 - 2.0, code % 5 - 2.0)
        total = 0.0
        for reach in (-3.0, -1.5, 1.5, 3.0):
            total += _value(
                image, scale, seed[0] + reach * dz, seed[1] + reach * dy, seed[2] + reach * dx
            )
        if total > best:
            best, direction = total, (dz, dy, dx)
    return direction


@kernel
def _cover(image: Array, covered: Array, scale: Floats, point: Floats) -> None:
    """Claim the ball out to where the vessel fades, so that no second snake starts in it."""
    z, y, x = point[0], point[1], point[2]
    half, radius = 0.5 * _value(image, scale, z, y, x), 1.0
    while radius < MAX_RADIUS_STEPS:
        bright = 0
        for d in (-radius, radius):
            bright += _value(image, scale, z + d, y, x) > half
            bright += _value(image, scale, z, y + d, x) > half
            bright += _value(image, scale, z, y, x + d) > half
        if bright < 5:
            break
        radius += 1
    radius += 0.5
    nz, ny, nx = covered.shape
    for k in range(max(0, int((z - radius) * scale[0])), min(nz, int((z + radius) * scale[0]) + 1)):
        for j in range(
            max(0, int((y - radius) * scale[1])), min(ny, int((y + radius) * scale[1]) + 1)
        ):
            for i in range(
                max(0, int((x - radius) * scale[2])), min(nx, int((x + radius) * scale[2]) + 1)
            ):
                square = (k / scale[0] - z) ** 2 + (j / scale[1] - y) ** 2 + (i / scale[2] - x) ** 2
                if square <= radius * radius:
                    covered[k, j, i] = True


@kernel
def _grow(
    image: Array,
    allowed: Array,
    covered: Array,
    scale: Floats,
    solve: Floats,
    curve: Floats,
    count: int,
) -> int:
    """Stretch the last end of `curve[:count]` to background or another trace; the new count."""
    moved = np.empty((ACTIVE_POINTS, 3))
    gap = 0
    while count < len(curve) and gap <= MAX_GAP_STEPS:
        tip, back = curve[count - 1], curve[count - 3]
        dz, dy, dx = _unit(tip[0] - back[0], tip[1] - back[1], tip[2] - back[2])
        curve[count, 0], curve[count, 1], curve[count, 2] = tip[0] + dz, tip[1] + dy, tip[2] + dx
        count += 1
        for _ in range(SETTLING_STEPS):
            _settle(image, scale, solve, curve[count - ACTIVE_POINTS : count], moved)
        voxel = _voxel(image.shape, scale, curve[count - 1])
        if voxel >= 0 and covered.flat[voxel]:
            return count
        gap = 0 if voxel >= 0 and allowed.flat[voxel] else gap + 1
        # Claimed some way behind the tip: a snake that circles in a sac meets itself and stops.
        if count > MAX_RADIUS_STEPS + ACTIVE_POINTS:
            behind = _voxel(image.shape, scale, curve[count - MAX_RADIUS_STEPS])
            if behind >= 0:
                covered.flat[behind] = True
    return count - gap


@kernel
def _trace_all(
    image: Array, allowed: Array, covered: Array, seeds: Floats, scale: Floats, solve: Floats
) -> tuple[Array, Array]:
    flat, trace = [], []
    curve = np.empty((MAX_POINTS, 3))
    for number in range(len(seeds)):
        seed = seeds[number]
        if covered.flat[_voxel(image.shape, scale, seed)]:
            continue
        direction = _direction(image, scale, seed)
        for n in range(ACTIVE_POINTS):
            for axis in range(3):
                curve[n, axis] = seed[axis] + 0.5 * (n - ACTIVE_POINTS // 2) * direction[axis]
        count = _grow(
            image, allowed, covered, scale, solve, curve[: MAX_POINTS // 2], ACTIVE_POINTS
        )
        for n in range(count // 2):
            for axis in range(3):
                curve[n, axis], curve[count - 1 - n, axis] = (
                    curve[count - 1 - n, axis],
                    curve[n, axis],
                )
        count = _grow(image, allowed, covered, scale, solve, curve, count)
        for n in range(count):
            _cover(image, covered, scale, curve[n])
            voxel = _voxel(image.shape, scale, curve[n])
            if voxel >= 0:
                flat.append(voxel)
                trace.append(number)
    return np.array(flat), np.array(trace)
