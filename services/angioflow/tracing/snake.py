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
_BATCH_POINTS = 1 << 16
# A point, and then one step to either side along each axis.
_STAR = np.array([(0, 0, 0), *(side * axis for axis in np.eye(3) for side in (1, -1))])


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
    seeds, curve = np.ascontiguousarray(seeds_zyx / scale), np.empty((MAX_POINTS, 3))
    batches, done = [np.empty((2, 0), np.int64)], 0
    while done < len(seeds):
        out = np.empty((2, _BATCH_POINTS), np.int64)
        done, count = _trace_from(done, image, allowed, covered, seeds, scale, solve, curve, out)
        batches.append(out[:, :count])
    flat, seed = np.concatenate(batches, axis=1)
    return Traces(flat, np.unique(seed, return_inverse=True)[1], step_mm)


@kernel
def _value(image: Array, scale: Floats, z: float, y: float, x: float) -> float:
    nz, ny, nx = image.shape
    z = min(max(z * scale[0], 0.0), nz - 1.001)
    y = min(max(y * scale[1], 0.0), ny - 1.001)
    x = min(max(x * scale[2], 0.0), nx - 1.001)
    k, j, i = int(z), int(y), int(x)
    total = 0.0
    for corner in range(4):
        a, b = corner >> 1, corner & 1
        weight = (z - k if a else 1 - z + k) * (y - j if b else 1 - y + j)
        plane, row = np.uint64(k + a), np.uint64(j + b)
        left, right = image[plane, row, np.uint64(i)], image[plane, row, np.uint64(i + 1)]
        total += weight * ((1 - x + i) * left + (x - i) * right)
    return total


@kernel
def _sample_star(image: Array, scale: Floats, point: Floats, reach: float, out: Floats) -> None:
    """One loop for all seven points: each call of `_value` in the source is compiled anew."""
    for n in range(len(out)):
        z, y, x = _STAR[n, 0] * reach, _STAR[n, 1] * reach, _STAR[n, 2] * reach
        out[n] = _value(image, scale, point[0] + z, point[1] + y, point[2] + x)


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
def _settle(
    image: Array, scale: Floats, solve: Floats, points: Floats, moved: Floats, star: Floats
) -> None:
    """One implicit step. The force climbs the image across the curve, never along it."""
    last = len(points) - 1
    for n in range(len(points)):
        z, y, x = points[n, 0], points[n, 1], points[n, 2]
        a, b = points[max(n - 1, 0)], points[min(n + 1, last)]
        tz, ty, tx = _unit(b[0] - a[0], b[1] - a[1], b[2] - a[2])
        _sample_star(image, scale, points[n], 1.0, star)
        level = max(star[0], 1e-3)
        gz, gy, gx = (
            (star[1] - star[2]) / level,
            (star[3] - star[4]) / level,
            (star[5] - star[6]) / level,
        )
        along = gz * tz + gy * ty + gx * tx
        gz, gy, gx = gz - along * tz, gy - along * ty, gx - along * tx
        pull = 0.6 / max(1.0, np.sqrt(gz * gz + gy * gy + gx * gx))
        # The ends are stretched by as much as elasticity draws them in.
        stretch = ELASTICITY * ((n == last) - (n == 0))
        moved[n, 0] = GAMMA * z + pull * gz + stretch * tz
        moved[n, 1] = GAMMA * y + pull * gy + stretch * ty
        moved[n, 2] = GAMMA * x + pull * gx + stretch * tx
    for n in range(len(points)):
        for axis in range(points.shape[1]):
            total = 0.0
            for m in range(len(points)):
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
def _cover(image: Array, covered: Array, scale: Floats, point: Floats, star: Floats) -> None:
    """Claim the ball out to where the vessel fades, so that no second snake starts in it."""
    z, y, x = point[0], point[1], point[2]
    radius = 1.0
    while radius < MAX_RADIUS_STEPS:
        _sample_star(image, scale, point, radius, star)
        bright = 0
        for n in range(1, len(star)):
            bright += star[n] > 0.5 * star[0]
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
    star: Floats,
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
            _settle(image, scale, solve, curve[count - ACTIVE_POINTS : count], moved, star)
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
def _trace_from(
    first: int,
    image: Array,
    allowed: Array,
    covered: Array,
    seeds: Floats,
    scale: Floats,
    solve: Floats,
    curve: Floats,
    out: Array,
) -> tuple[int, int]:
    """Fill `out` with each point's voxel and seed. Returns the next seed and the points' count."""
    filled, star = 0, np.empty(len(_STAR))
    for number in range(first, len(seeds)):
        seed = seeds[number]
        if filled + MAX_POINTS > out.shape[1]:
            return number, filled
        if covered.flat[_voxel(image.shape, scale, seed)]:
            continue
        direction, count = _direction(image, scale, seed), len(solve)
        for n in range(count):
            for axis in range(3):
                curve[n, axis] = seed[axis] + 0.5 * (n - count // 2) * direction[axis]
        for room in (MAX_POINTS // 2, MAX_POINTS):
            count = _grow(image, allowed, covered, scale, solve, curve[:room], count, star)
            # After the first half, the curve is turned round to grow at its other end.
            for n in range(count // 2 * (room < MAX_POINTS)):
                for axis in range(3):
                    other = curve[count - 1 - n, axis]
                    curve[count - 1 - n, axis], curve[n, axis] = curve[n, axis], other
        for n in range(count):
            _cover(image, covered, scale, curve[n], star)
            voxel = _voxel(image.shape, scale, curve[n])
            if voxel >= 0:
                out[0, filled], out[1, filled] = voxel, number
                filled += 1
    return len(seeds), filled
