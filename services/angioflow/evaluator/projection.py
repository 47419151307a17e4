"""Layers of points as a still picture, seen along one of the patient's axes."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup
from PIL import Image

from angioflow.imaging.volume import Floats
from angioflow.reporting.colours import Colour
from angioflow.reporting.slices import Plane, data_url

_PIXELS = 400
_FARTHEST_BRIGHTNESS = 0.45


def projection(
    layers: Sequence[tuple[Floats, Colour]], plane: Plane, extent_mm: Floats, voxel_mm: float
) -> Markup:
    """A pixel shows the layer with the most points on its ray, and nearer points are brighter.

    The first layer shows only where no other does. `extent_mm` holds the lowest and the highest
    corner of what is to be shown.
    """
    axes = np.transpose([plane.down, plane.right, np.cross(plane.right, plane.down)])
    width_mm = 1.1 * float(np.ptp(extent_mm, axis=0).max()) + 4 * voxel_mm
    brush = int(np.ceil(voxel_mm * _PIXELS / width_mm))
    picture = np.zeros((_PIXELS, _PIXELS, 3), np.uint8)
    most = np.zeros((_PIXELS, _PIXELS))
    for index, (points_mm, colour) in enumerate(layers):
        placed = (points_mm - extent_mm.mean(axis=0)) @ axes / width_mm + 0.5
        rows, columns = (placed[:, :2] * _PIXELS - brush / 2).astype(int).clip(0, _PIXELS - 1).T
        depth = np.full((_PIXELS + brush,) * 2, np.inf)
        count = np.zeros(depth.shape)
        np.minimum.at(depth, (rows, columns), placed[:, 2])
        np.add.at(count, (rows, columns), 1)
        for axis in (0, 1):
            depth = np.min([np.roll(depth, shift, axis) for shift in range(brush)], axis=0)
            count = np.sum([np.roll(count, shift, axis) for shift in range(brush)], axis=0)
        depth, count = depth[:_PIXELS, :_PIXELS], count[:_PIXELS, :_PIXELS]
        hit = (count > 0) & (count >= most)
        most = np.maximum(most, count) if index else most
        brightness = np.interp(depth[hit], (0.2, 0.8), (1, _FARTHEST_BRIGHTNESS))
        picture[hit] = np.outer(brightness, colour)
    sides = zip(("left", "right", "top", "bottom"), plane.letters, strict=True)
    return Markup('<div class="view slice"><img src="{}" alt="{} projection">{}</div>').format(
        data_url(Image.fromarray(picture), "png", compress_level=3),
        plane.name,
        Markup().join(Markup('<b class="{}">{}</b>').format(*side) for side in sides),
    )
