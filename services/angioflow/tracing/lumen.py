"""Which voxels lie inside a vessel's lumen, judged from the image around each.

Blur lowers a thin vessel's peak and widens it, so no one threshold suits thin and wide alike. A
small neural network looks at the voxels nearby, the noise and the sharpness of the scan instead.
It learned from simulated tubes, sheets and sacs alone; `scripts/train_lumen.py` rebuilds it.
"""

from functools import cache
from importlib.resources import files
from itertools import product

import numpy as np
from scipy.special import expit

from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Floats
from angioflow.stage.threads import in_threads
from angioflow.tracing.angiogram import USUAL_SHARPNESS, Angiogram

WEIGHTS_FILE = "lumen.npz"
_NEAR = [step for step in product(range(-3, 4), repeat=3) if np.dot(step, step) <= 9]
_FAR = [
    np.rint(4.7 * np.divide(way, np.linalg.norm(way)))
    for way in product((-1, 0, 1), repeat=3)
    if any(way)
]
OFFSETS = np.array(_NEAR + _FAR, np.int32)
# After the image's values: the sharpness along each axis, the noise, and the brightest voxel near.
INPUTS = len(OFFSETS) + 5
# As shares of a filled lumen. Dimmer voxels never lie in one, and brighter ones always do.
LEVELS_IN_DOUBT = (0.1, 0.85)
# Real lumens are uneven, which the network may take for a wall. This bright, a voxel is lumen
# anyway.
SURE_LEVEL = 0.65
# The least noise that the network has seen, and what is assumed where the background was blanked.
LEAST_NOISE, UNKNOWN_NOISE = 0.012, 0.06
_BATCH = 4096


def lumen_probability(image: Angiogram) -> Floats:
    """For each of the image's voxels: the chance that it lies in a lumen."""
    sure = np.maximum(image.smooth, image.values) > SURE_LEVEL
    probability, places = sure.astype(np.float32), places_in_doubt(image)
    places = places[~sure[places]]
    *hidden, (weights, bias) = _layers()

    def judge(start: int) -> None:
        batch = places[start : start + _BATCH]
        values = inputs(image, batch)
        for layer_weights, layer_bias in hidden:
            values = values @ layer_weights
            np.maximum(np.add(values, layer_bias, out=values), 0, out=values)
        probability[batch] = expit(values @ weights + bias)[:, 0]

    if len(places):
        judge(0)  # It fills the image's cached properties, which the threads then share.
    list(in_threads(judge, range(_BATCH, len(places), _BATCH)))
    return probability


def places_in_doubt(image: Angiogram) -> Array:
    low, high = LEVELS_IN_DOUBT
    return np.flatnonzero((image.smooth > low) & (image.smooth <= high))


def inputs(image: Angiogram, places: Array) -> Floats:
    """(places, INPUTS), with the axes turned so that the image rises fastest along the first.

    The network so needs to learn each shape in one pose only, and treats mirror images alike.
    """
    before, after = image.smooth[image.voxels.neighbours[:, :, places]].transpose(1, 2, 0)
    slopes = after - before
    order = np.argsort(-np.abs(slopes), axis=1, kind="stable")
    signs = np.where(np.take_along_axis(slopes, order, axis=1) < 0, -1, 1)
    found = np.empty((len(places), INPUTS), np.float32)
    _gather(image.dense, image.voxels.indices_zyx[places], order, signs, OFFSETS, found)
    found[:, -5:-2] = 10 * (image.sharpness[order] - USUAL_SHARPNESS)
    noise = image.noise[places]
    found[:, -2] = 4 * np.sqrt(np.where(noise > 0, noise.clip(LEAST_NOISE), UNKNOWN_NOISE)) - 0.8
    found[:, -1] = np.minimum(image.peak[places], 1.5)
    return found


@cache
def _layers() -> list[tuple[Floats, Floats]]:
    with files(__package__).joinpath(WEIGHTS_FILE).open("rb") as file, np.load(file) as stored:
        arrays = [stored[f"arr_{n}"].astype(np.float32) for n in range(len(stored))]
    return list(zip(arrays[::2], arrays[1::2], strict=True))


@kernel
def _gather(
    image: Array, centres: Array, order: Array, signs: Array, offsets: Array, out: Array
) -> None:
    flat, shape = image.reshape(-1), image.shape
    strides = (shape[1] * shape[2], shape[2], 1)
    for n in range(len(centres)):
        a, b, c = order[n, 0], order[n, 1], order[n, 2]
        at_a, at_b, at_c = centres[n, a], centres[n, b], centres[n, c]
        last_a, last_b, last_c = shape[a] - 1, shape[b] - 1, shape[c] - 1
        step_a, step_b, step_c = strides[a], strides[b], strides[c]
        sign_a, sign_b, sign_c = signs[n, 0], signs[n, 1], signs[n, 2]
        for column in range(len(offsets)):
            at = min(max(at_a + sign_a * offsets[column, 0], 0), last_a) * step_a
            at += min(max(at_b + sign_b * offsets[column, 1], 0), last_b) * step_b
            at += min(max(at_c + sign_c * offsets[column, 2], 0), last_c) * step_c
            out[n, column] = min(flat[np.uint64(at)], np.float32(1.5))
