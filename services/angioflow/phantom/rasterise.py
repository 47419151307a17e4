"""Draw tubes on a grid, in any pose."""

import math

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats, Grid, transform_points
from angioflow.phantom.anatomy import Tubes


def draw_blurred(tubes: Tubes, values: Floats, grid: Grid, pose: Floats, blur_mm: float) -> Floats:
    """Each tube's value, times the share of it that a scanner with this blur sees in a voxel."""
    return _draw(tubes, values, grid, pose, blur_mm)


def draw_parts(tubes: Tubes, grid: Grid, pose: Floats) -> Array:
    """The part that holds each voxel's centre; where two do, the one drawn first."""
    return _draw(tubes, tubes.parts, grid, pose, 0.0).astype(np.uint8)


def _draw(tubes: Tubes, values: Array, grid: Grid, pose: Floats, blur_mm: float) -> Floats:
    spacing = grid.spacing_zyx_mm
    starts, ends = (
        grid.indices_zyx(transform_points(pose, points)) * spacing
        for points in (tubes.starts_mm, tubes.ends_mm)
    )
    out = np.zeros(grid.shape, np.float32)
    _draw_tubes(out, spacing, starts, ends, tubes.radii_mm, values.astype(float), blur_mm)
    return out


@kernel
def _draw_tubes(
    out: Floats,
    spacing: Floats,
    starts: Floats,
    ends: Floats,
    radii: Floats,
    values: Floats,
    blur: float,
) -> None:
    low, high = np.zeros(3, np.int64), np.zeros(3, np.int64)
    for n in range(len(radii)):
        a, b, radius = starts[n], ends[n], radii[n]
        reach = radius + 3 * blur
        for axis in range(3):
            low[axis] = max(math.ceil((min(a[axis], b[axis]) - reach) / spacing[axis]), 0)
            last = math.floor((max(a[axis], b[axis]) + reach) / spacing[axis])
            high[axis] = min(last + 1, out.shape[axis])
        dz, dy, dx = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        length2 = dz * dz + dy * dy + dx * dx + 1e-9
        # The profile of a blurred slab, scaled to the exact value at a blurred disc's centre.
        steep = 1 / (math.sqrt(2) * blur + 1e-9)
        scale = (
            values[n] * (1 - math.exp(-((radius * steep) ** 2))) / (2 * math.erf(radius * steep))
        )
        for k in range(low[0], high[0]):
            for j in range(low[1], high[1]):
                for i in range(low[2], high[2]):
                    z, y, x = k * spacing[0] - a[0], j * spacing[1] - a[1], i * spacing[2] - a[2]
                    t = min(max((z * dz + y * dy + x * dx) / length2, 0.0), 1.0)
                    d = math.sqrt((z - t * dz) ** 2 + (y - t * dy) ** 2 + (x - t * dx) ** 2)
                    if d > reach:
                        continue
                    if blur > 0:
                        profile = math.erf((radius - d) * steep) + math.erf((radius + d) * steep)
                        out[k, j, i] = max(out[k, j, i], scale * profile)
                    elif out[k, j, i] == 0:
                        out[k, j, i] = values[n]
