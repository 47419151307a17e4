"""An image as a network takes it: what nnU-Net's DefaultPreprocessor gives, in a fraction of
its time and memory. Training and segmentation share it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from nnunetv2.preprocessing.normalization import default_normalization_schemes
from scipy.ndimage import binary_fill_holes

from angioflow.imaging.nifti import MAX_VOXELS
from angioflow.imaging.volume import Array, Box, Floats, Grid, Volume, bounding_box
from angioflow.networks.plans import NetworkPlan
from angioflow.networks.resize import axis_matrix, reach, resize
from angioflow.records.errors import BadInputError

OUTSIDE = -1
"""nnU-Net's label for the zeros around a masked image."""
NORMALISATIONS = (
    "CTNormalization",
    "ZScoreNormalization",
    "NoNormalization",
    "RescaleTo01Normalization",
)
# nnU-Net does not interpolate across slices that are this much thicker than pixels are wide.
_ANISOTROPY = 3
_MAX_SIDE = 8192


def as_trained(volume: Volume, orientation: str, plan: NetworkPlan) -> Volume:
    """Flip and swap axes into the network's order.

    `orientation` names where a training file's x, y and z axes point, as in "RAS".
    """
    matrix = np.diag([0.0, 0, 0, 1])
    for column, axis in enumerate(plan.axes):
        letter = "LPSRAI".index(orientation[2 - axis])
        matrix[letter % 3, column] = 1 if letter < 3 else -1
    return volume.oriented_like(Grid((1, 1, 1), matrix))


@dataclass(frozen=True)
class NetworkInput:
    image: torch.Tensor
    """(channel, z, y, x)."""
    back: list[Floats]
    """For each axis, the matrix that takes the network's output to the scan's voxels."""
    grid: Grid
    """Of `image`."""


def network_input(
    channels: Sequence[Volume], plan: NetworkPlan, region: Box | None = None, box: Box | None = None
) -> NetworkInput:
    """`channels` are `as_trained`. With a `region`, only the part that bears on it is returned.

    The network's grid spans `box` of the scan: by default its `nonzero_box`.
    """
    scan = channels[0]
    box = box or nonzero_box(scan)
    cropped = scan.grid.cropped(box)
    back, start = [], []
    forward = _matrices(cropped, plan, "data")
    step = np.divide(cropped.shape, [len(matrix) for matrix in forward])
    for axis, matrix in enumerate(_matrices(cropped, plan, "probabilities")):
        whole = np.zeros((scan.grid.shape[axis], matrix.shape[1]), np.float32)
        whole[box[axis]] = matrix
        needed = reach(whole[region[axis]]) if region else slice(0, None)
        start.append((needed.start + 0.5) * step[axis] - 0.5)
        forward[axis] = forward[axis][needed]
        back.append(whole[:, needed])
    images = []
    for index, channel in enumerate(channels[: plan.channels]):
        image = torch.from_numpy(_normalised(channel.voxels[box], plan, index))
        low, high = torch.aminmax(image)
        # Cubic splines overshoot at edges.
        images.append(resize(image, forward).clamp_(low, high))
    # A whole head's one channel is not worth a copy.
    image = torch.stack(images) if images[1:] else images[0].contiguous()[None]
    return NetworkInput(image, back, cropped.subgrid(image.shape[1:], start, step))


def network_target(
    scan: Volume, labels: Volume, plan: NetworkPlan, box: Box | None = None
) -> Array:
    """The labels on the grid of `network_input([scan], plan)`; both are `as_trained`."""
    box = box or nonzero_box(scan)
    values = labels.voxels[box].astype(np.int8 if labels.voxels.max() < 128 else np.int16)
    if plan.configuration["use_mask_for_norm"][0]:
        values[(values == 0) & ~binary_fill_holes(scan.voxels[box] != 0)] = OUTSIDE
    matrices = _matrices(scan.grid.cropped(box), plan, "seg")
    shape = tuple(len(matrix) for matrix in matrices)
    if shape == values.shape:
        return values
    result, best = np.zeros(shape, values.dtype), np.zeros(shape, np.float32)
    for value in np.unique(values):
        share = resize(torch.from_numpy(values == value).float(), matrices).numpy()
        result[share >= best] = value
        np.maximum(best, share, out=best)
    return result


def nonzero_box(scan: Volume) -> Box:
    box = bounding_box(scan.voxels)
    if box[0].stop == 0:
        raise BadInputError("Every voxel is 0. Export the scan again.", code="empty")
    return box


def require_size(shape: Array, scan: Grid) -> None:
    """`shape` is the scan's at the model's voxel size."""
    if shape.prod() > MAX_VOXELS or shape.max() > _MAX_SIDE:
        extent = " x ".join(f"{mm:.0f}" for mm in scan.shape * scan.spacing_zyx_mm)
        raise BadInputError(
            f"It spans {extent} mm, which at the model's voxel size is past the limit of "
            f"{MAX_VOXELS:,} voxels, or {_MAX_SIDE:,} a side. Crop it to the head, or mend the "
            "voxel size in its header.",
            code="geometry",
        )


def _normalised(voxels: Array, plan: NetworkPlan, channel: int) -> Floats:
    masked = plan.configuration["use_mask_for_norm"][channel]
    name = plan.configuration["normalization_schemes"][channel]
    scheme = getattr(default_normalization_schemes, name)
    statistics = plan.plans["foreground_intensity_properties_per_channel"][str(channel)]
    inside = np.where(binary_fill_holes(voxels != 0), 0, OUTSIDE) if masked else None
    image: Floats = scheme(masked, statistics).run(voxels.astype(np.float32), inside)
    return image


def _matrices(grid: Grid, plan: NetworkPlan, what: str) -> list[Floats]:
    """Onto the network's grid for `data` and `seg`; back from it for `probabilities`."""
    spacings = [grid.spacing_zyx_mm, np.array(plan.spacing_mm)]
    shapes = [np.array(grid.shape), np.rint(grid.shape * spacings[0] / spacings[1]).clip(1)]
    require_size(shapes[1], grid)
    if what == "probabilities":
        spacings, shapes = spacings[::-1], shapes[::-1]
    options = plan.configuration[f"resampling_fn_{what}_kwargs"]
    orders = [options.get("order", 1)] * 3
    forced = options.get("force_separate_z")
    thick = [s for s in spacings if forced or (forced is None and s.max() > _ANISOTROPY * s.min())]
    if thick and np.count_nonzero(thick[0] == thick[0].max()) == 1:
        orders[thick[0].argmax()] = options.get("order_z", 0)
    return [
        axis_matrix(int(old), int(new), order)
        for old, new, order in zip(*shapes, orders, strict=True)
    ]
