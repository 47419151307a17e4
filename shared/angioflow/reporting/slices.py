"""Slices with the labels outlined.

Planes are laid out in the patient's coordinates and sampled from there, so how a file stores its
axes has no say in which side is shown where.
"""

import base64
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from markupsafe import Markup
from PIL import Image

from angioflow.imaging.ct import AIR_HU
from angioflow.imaging.resample import resample, resample_labels
from angioflow.imaging.volume import Array, Floats, Grid, Volume, transform_points
from angioflow.reporting.colours import UNSURE_COLOUR, Colour
from angioflow.reporting.page import figure, render
from angioflow.stage.threads import in_threads

_MAX_PIXELS = 600
_PIXELS_PER_VOXEL = 3
_MARGIN_MM = 20.0
_UNSURE_ALPHA = 110


@dataclass(frozen=True)
class Plane:
    name: str
    normal: int
    """The LPS axis that the plane cuts."""
    right: tuple[int, int, int]
    down: tuple[int, int, int]
    letters: str
    """The patient's side at the picture's left, right, top and bottom."""


AXIAL = Plane("Axial", 2, (1, 0, 0), (0, 1, 0), "RLAP")
CORONAL = Plane("Coronal", 1, (1, 0, 0), (0, 0, -1), "RLSI")
SAGITTAL = Plane("Sagittal", 0, (0, 1, 0), (0, 0, -1), "APSI")
_CUTS = (
    *((AXIAL, share) for share in (0.08, 0.25, 0.42, 0.58, 0.75, 0.92)),
    (CORONAL, 0.25),
    (CORONAL, 0.6),
    (SAGITTAL, 0.5),
)
_CUTS_OF_ONE_KIND = (
    *((AXIAL, share) for share in (0.12, 0.37, 0.62, 0.87)),
    (CORONAL, 0.45),
    (SAGITTAL, 0.5),
)
_SLAB_PLANES, _SLAB_STEP_MM, _SLAB_MARGIN_MM = 10, 0.4, 6.0
_SLAB_CUTS = (
    *((CORONAL, share) for share in (0.15, 0.4, 0.6, 0.85)),
    *((SAGITTAL, share) for share in (0.25, 0.75)),
)


def slice_figures(
    image: Volume,
    labels: Volume,
    unsure: Volume | None,
    colours: dict[int, Colour],
    *,
    labelled_mm: Floats,
    unsure_mm: Floats,
    dark_vessels: bool = False,
    phase: str | None = None,
    to_image: Floats | None = None,
) -> list[Markup]:
    """Slices spread over the labelled points, and three through the most unsure ones.

    `dark_vessels` are too faint for a slice, and are shown as the darkest voxel through a slab.
    `phase` names the frame, where arteries and veins each have their own and so fewer slices.
    `to_image` maps the labels' points into an image that lies in another pose.
    """
    spread_mm = labelled_mm if len(labelled_mm) else image.grid.corners_mm()
    low_mm, high_mm = spread_mm.min(axis=0), spread_mm.max(axis=0)
    margin_mm, slab = (_SLAB_MARGIN_MM, _SLAB_PLANES) if dark_vessels else (_MARGIN_MM, 1)
    width_mm = float((high_mm - low_mm).max()) + 2 * margin_mm * bool(len(labelled_mm))
    shares = _SLAB_CUTS if dark_vessels else _CUTS_OF_ONE_KIND if phase else _CUTS
    cuts = [(plane, _quantile_mm(spread_mm[:, plane.normal], share), "") for plane, share in shares]
    if len(unsure_mm):
        for plane in (AXIAL, CORONAL, SAGITTAL):
            cuts.append((plane, _fullest_mm(unsure_mm[:, plane.normal]), ", the most unsure"))
    voxel_mm = min(each.grid.spacing_zyx_mm.min() for each in (image, labels))
    pixels = min(round(_PIXELS_PER_VOXEL * width_mm / voxel_mm) + 1, _MAX_PIXELS)
    to_image = np.eye(4) if to_image is None else to_image
    black, white = _window(image, transform_points(to_image, labelled_mm), dark_vessels)

    def draw(cut: tuple[Plane, float, str]) -> Markup:
        plane, position_mm, remark = cut
        centre_mm = (low_mm + high_mm) / 2
        centre_mm[plane.normal] = position_mm
        grid = _plane_grid(plane, centre_mm, width_mm, pixels)
        step = _SLAB_STEP_MM / grid.spacing_zyx_mm[0]
        grid = grid.subgrid((slab, *grid.shape[1:]), (step * (1 - slab) / 2, 0, 0), (step, 1, 1))
        fill = AIR_HU if image.voxels.dtype.kind in "if" and image.voxels.itemsize > 1 else 0
        values = resample(image, grid, to_image, fill=fill).voxels.min(axis=0).astype(np.float32)
        grey = np.clip((values - black) * (255 / (white - black)), 0, 255).astype(np.uint8)
        overlay = _overlay(
            resample_labels(labels, grid).voxels.max(axis=0),
            resample_labels(unsure, grid).voxels.max(axis=0) if unsure else None,
            colours,
        )
        picture = render(
            "slice.html",
            image=data_url(Image.fromarray(grey), "jpeg", quality=85),
            overlay=data_url(overlay, "png", compress_level=3),
            plane=plane,
        )
        caption = f"{plane.name}, {'xyz'[plane.normal]} = {position_mm:z.0f} mm{remark}"
        return figure(picture, f"{caption}; {phase} frame" if phase else caption)

    return list(in_threads(draw, cuts))


def _values_at(image: Volume, points_mm: Floats) -> Array:
    """Of the nearest voxels."""
    indices = np.rint(image.grid.indices_zyx(points_mm)).astype(int)
    values: Array = image.voxels[tuple(np.clip(indices, 0, np.subtract(image.grid.shape, 1)).T)]
    return values


def _quantile_mm(positions_mm: Floats, share: float) -> float:
    return float(np.quantile(positions_mm[:: 1 + len(positions_mm) // 20_000], share))


def _fullest_mm(positions_mm: Floats) -> float:
    bins = (positions_mm - positions_mm.min()).astype(int)
    return float(positions_mm[bins == np.bincount(bins).argmax()][0])


def _window(image: Volume, labelled_mm: Floats, dark_vessels: bool) -> tuple[float, float]:
    """Black and white, set by the vessels' brightness, so that the image need not be in HU."""
    some_mm = labelled_mm[:: 1 + len(labelled_mm) // 5000]
    sample = _values_at(image, some_mm) if len(some_mm) else image.voxels[::4, ::4, ::4]
    bright = float(np.quantile(sample, 0.9))
    white = 1.25 * bright if bright > 0 else 500.0
    return (0.3 * white, 0.95 * white) if dark_vessels else (-0.15 * white, white)


def _plane_grid(plane: Plane, centre_mm: Floats, width_mm: float, pixels: int) -> Grid:
    pixel_mm = width_mm / pixels
    matrix = np.eye(4)
    matrix[:3, :3] = pixel_mm * np.transpose([np.eye(3)[plane.normal], plane.down, plane.right])
    matrix[:3, 3] = centre_mm - np.add(plane.right, plane.down) * (width_mm - pixel_mm) / 2
    return Grid((1, pixels, pixels), matrix)


def _overlay(labels: Array, unsure: Array | None, colours: dict[int, Colour]) -> Image.Image:
    """Each outline lies just outside its structure, so that it hides no thin vessel."""
    palette = [(0, 0, 0, 0), (*UNSURE_COLOUR, _UNSURE_ALPHA)]
    palette += [(*colour, 255) for colour in colours.values()]
    entries, labelled = np.zeros(labels.shape, np.uint16), labels != 0
    values = labels[labelled]
    entries[labelled] = sum(entry * (values == value) for entry, value in enumerate(colours, 2))
    padded = np.pad(entries, 1)
    shown = np.zeros_like(entries) if unsure is None else (unsure != 0).astype(np.uint16)
    for beside in (padded[2:, 1:-1], padded[:-2, 1:-1], padded[1:-1, 2:], padded[1:-1, :-2]):
        np.copyto(shown, beside, where=(beside != entries) & (beside > 0))
    rgba = np.array(palette, np.uint8)
    if len(palette) > 256:
        return Image.fromarray(rgba[shown])
    # With a palette, the picture is a quarter of the data to compress.
    picture = Image.fromarray(shown.astype(np.uint8))
    picture.putpalette(rgba.tobytes(), "RGBA")
    return picture


def data_url(image: Image.Image, kind: str, **options: int) -> str:
    file = BytesIO()
    image.save(file, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
