"""Turn a patch of CT into one from another bolus, dose, kernel, slice thickness and pose."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from angioflow.imaging.volume import Floats
from angioflow.networks import context as channel
from angioflow.networks.plans import NetworkPlan

_BRAIN_HU, _MOST_NOISE_HU = 36, 33
_NOISE_MARGIN_VOXELS = 48
# White noise, and that of two softer kernels; in voxels.
_NOISE_GRAINS = ((0, 0, 0), (0.4, 0.6, 0.6), (0.5, 0.9, 0.9))
# The context is never measured exactly. These are standard deviations, in its own units.
_CONTEXT_ERRORS = {channel.ASIDE: 0.04, channel.BACK: 0.1, channel.UP: 0.15, channel.DEPTH: 0.1}
_NOD_RAD, _LEVEL_ERROR = 0.15, 0.12
_LEVELS = [channel.ARTERY_LEVEL, channel.VEIN_LEVEL]
# So that the network also labels crops, and runs in stock nnU-Net.
_SHARE_WITHOUT_CONTEXT = 0.12


class Augmentation:
    def __init__(self, plan: NetworkPlan) -> None:
        window = plan.plans["foreground_intensity_properties_per_channel"]["0"]
        self._low, self._high, self._brain = (
            np.float32((hu - window["mean"]) / window["std"])
            for hu in (window["percentile_00_5"], window["percentile_99_5"], _BRAIN_HU)
        )
        self._most_noise, self._slice_axis = _MOST_NOISE_HU / window["std"], plan.axes.index(0)
        size = np.add(plan.patch, _NOISE_MARGIN_VOXELS)
        white = np.random.default_rng(0).standard_normal(size, np.float32)
        noises = (ndimage.gaussian_filter(white, np.take(g, plan.axes)) for g in _NOISE_GRAINS)
        self._noises = [noise / noise.std() for noise in noises]

    def __call__(self, image: Floats, context: Floats, rng: Generator) -> None:
        """Changes both in place. `image` is (z, y, x), and normalised."""
        if rng.random() < 0.6:
            gain = math.exp(rng.uniform(-0.3, 0.25))
            image += np.float32(gain - 1) * (image - self._brain)
            context[_LEVELS] *= gain
        if rng.random() < 0.15:
            _smooth(image, [self._slice_axis], rng.uniform(0, 1 / 3))
        if rng.random() < 0.3:
            _smooth(image, range(3), rng.uniform(-0.2, 0.15))
        if rng.random() < 0.7:
            corner = rng.integers(_NOISE_MARGIN_VOXELS, size=3)
            box = tuple(slice(at, at + n) for at, n in zip(corner, image.shape, strict=True))
            noise = self._noises[rng.integers(len(self._noises))][box]
            # What the window has cut off shows no noise.
            inside = image > self._low + self._most_noise / 2
            image += np.float32(rng.uniform(0, self._most_noise)) * noise * inside
        image.clip(self._low, self._high, out=image)
        _disturb(context, rng)


def _smooth(image: Floats, axes: Sequence[int], share: float) -> None:
    """Each neighbour gets this share. A negative one sharpens."""
    for axis in axes:
        rows = np.moveaxis(image, axis, 0)
        rows[1:-1] += np.float32(share) * (rows[2:] + rows[:-2] - 2 * rows[1:-1])


def _disturb(context: Floats, rng: Generator) -> None:
    if not context[channel.KNOWN].any() or rng.random() < _SHARE_WITHOUT_CONTEXT:
        context[:] = 0
        return
    nodded = (context[channel.BACK] + 1j * context[channel.UP]) * np.exp(
        1j * rng.normal(0, _NOD_RAD)
    )
    context[channel.BACK], context[channel.UP] = nodded.real, nodded.imag
    for index, deviation in _CONTEXT_ERRORS.items():
        context[index] += rng.normal(0, deviation)
    for index in _LEVELS:
        context[index] *= math.exp(rng.normal(0, _LEVEL_ERROR))
