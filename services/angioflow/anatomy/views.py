"""Pictures of the vessels from three sides, and the movie of their filling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from angioflow.anatomy.times import Filling
from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats

PIXELS = 520
_MARGIN_MM = 10.0
_MOVIE_PIXELS = 400
_MOVIE_SPEED = 4.0
_MOVIE_FRAME_MS = (120, 700)


@dataclass(frozen=True)
class View:
    name: str
    right: tuple[int, int, int]
    down: tuple[int, int, int]
    letters: str
    """The patient's side at the picture's left, right, top and bottom."""

    @property
    def axes(self) -> Floats:
        """From LPS to the picture's column, its row, and depth away from the viewer."""
        return np.array([self.right, self.down, np.cross(self.right, self.down)], float)


FRONT = View("front", (1, 0, 0), (0, 0, -1), "RLSI")
LEFT = View("left", (0, 1, 0), (0, 0, -1), "APSI")
BELOW = View("below", (1, 0, 0), (0, 1, 0), "RLAP")
VIEWS = (FRONT, BELOW, LEFT)


def surface_views(voxels: VoxelSet, colours: Array) -> dict[str, Image.Image]:
    """By view: the nearest voxel in each pixel, shaded by its slope. `colours` is (voxels, 3)."""
    outer = voxels.on_surface()
    points_mm, colours = voxels[outer].points_mm(), colours[outer]
    centre_mm, width_mm = _field(points_mm)
    pictures = {}
    for view in VIEWS:
        at = (points_mm - centre_mm) @ view.axes.T * (PIXELS / width_mm) + PIXELS / 2
        reach = _footprint_mm(voxels, view) * (PIXELS / width_mm / 2)
        nearest, depth = np.full((PIXELS,) * 2, -1, np.int32), np.full((PIXELS,) * 2, float(PIXELS))
        _draw_points(at, reach, nearest, depth)
        behind = np.maximum(depth - np.roll(depth, 1, 0), depth - np.roll(depth, 1, 1))
        light = (1 - 0.12 * behind.clip(0, 4)) * (1.15 - 0.4 * depth / PIXELS).clip(0, 1)
        rgb = colours[nearest] * (light * (nearest >= 0))[..., None]
        pictures[view.name] = _lettered(Image.fromarray(rgb.astype(np.uint8)), view)
    return pictures


def movie_frames(filling: Filling) -> tuple[list[Image.Image], list[int]]:
    """Each frame's brightest enhancement from the three sides, and how long to show it, in ms.

    The first picture is of all frames together, so that a page which is printed shows something.
    """
    points_mm = filling.cells.points_mm()
    centre_mm, width_mm = _field(points_mm)
    white_hu = max(float(np.quantile(filling.enhancement_hu.max(axis=0), 0.99)), 1.0)
    greys = (255 * (filling.enhancement_hu / white_hu).clip(0, 1) ** 0.8).astype(np.uint8)
    greys = np.r_[greys.max(axis=0, keepdims=True), greys]
    frames = [Image.new("L", (len(VIEWS) * _MOVIE_PIXELS, _MOVIE_PIXELS)) for _ in greys]
    for column, view in enumerate(VIEWS):
        # Pixels no smaller than the cells, so that none falls between them.
        size = np.maximum(width_mm // _footprint_mm(filling.cells, view), 1).astype(int)
        at = ((points_mm - centre_mm) @ view.axes[:2].T / width_mm + 0.5) * size
        pixel = at.astype(int).clip(0, size - 1) @ [1, size[0]]
        for frame, grey in zip(frames, greys, strict=True):
            brightest = np.zeros(size.prod(), np.uint8)
            np.maximum.at(brightest, pixel, grey)
            picture = Image.fromarray(brightest.reshape(size[::-1]))
            picture = picture.resize((_MOVIE_PIXELS,) * 2, Image.Resampling.BILINEAR)
            frame.paste(_lettered(picture, view), (column * _MOVIE_PIXELS, 0))
    captions = ["all frames", *(f"{time_s:.1f} s" for time_s in filling.times_s)]
    for frame, caption in zip(frames, captions, strict=True):
        _write(frame, (6, 6), caption, "lt")
    shown_ms = 1000 / _MOVIE_SPEED * np.diff(filling.times_s, prepend=-np.inf, append=np.inf)
    return frames, shown_ms.clip(*_MOVIE_FRAME_MS).astype(int).tolist()


def _field(points_mm: Floats) -> tuple[Floats, float]:
    """The centre and the side of a cube round the points."""
    low_mm, high_mm = points_mm.min(axis=0), points_mm.max(axis=0)
    return (low_mm + high_mm) / 2, float((high_mm - low_mm).max()) + 2 * _MARGIN_MM


def _footprint_mm(voxels: VoxelSet, view: View) -> Floats:
    """A voxel's width and height in a view."""
    footprint_mm: Floats = np.abs(view.axes[:2] @ voxels.grid.index_to_lps[:3, :3]).sum(axis=1)
    return footprint_mm


@kernel
def _draw_points(at: Floats, reach: Floats, nearest: Array, depth: Floats) -> None:
    side = len(depth)
    for n in range(len(at)):
        x, y, z = at[n, 0], at[n, 1], at[n, 2]
        for row in range(max(int(y - reach[1] + 0.5), 0), min(int(y + reach[1] + 0.5) + 1, side)):
            for k in range(max(int(x - reach[0] + 0.5), 0), min(int(x + reach[0] + 0.5) + 1, side)):
                if z < depth[row, k]:
                    nearest[row, k], depth[row, k] = n, z


def _lettered(picture: Image.Image, view: View) -> Image.Image:
    far, middle = picture.width - 4, picture.width / 2
    places = ((4, middle), (far, middle), (middle, 4), (middle, far))
    for letter, place, anchor in zip(view.letters, places, ("lm", "rm", "mt", "mb"), strict=True):
        _write(picture, place, letter, anchor)
    return picture


def _write(picture: Image.Image, place: Sequence[float], text: str, anchor: str) -> None:
    ImageDraw.Draw(picture).text((place[0], place[1]), text, "white", _FONT, anchor)


_FONT = ImageFont.load_default(15)
