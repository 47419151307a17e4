"""Where patches are drawn, and the files that nnU-Net's loader draws them from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from angioflow.imaging.volume import Array

_CENTRES = 10_000
_CANDIDATES = 500_000
# Most of a scan is air or plain brain, which a small network learns at once. It errs on what is
# as bright as a vessel, so bone gets most of the patches that hold no vessel by design.
_BRIGHT_SHARE, _TISSUE_SHARE = 0.6, 0.35


def patch_centres(image: Array, target: Array, ignore: int, *, targeted: bool) -> Array:
    """Rows of (label, z, y, x); the label 0 stands for any voxel that is not ignored.

    nnU-Net draws evenly by volume. `targeted` draws vessels by their surface, so that the sinuses
    do not crowd out the thin ones, and the background by how easily it is mistaken.
    """
    random = np.random.default_rng(0)
    flat = target.ravel()
    vessels = np.flatnonzero((flat > 0) & (flat != ignore))
    groups = {int(value): vessels[flat[vessels] == value] for value in np.unique(flat[vessels])}
    candidates = random.integers(flat.size, size=_CANDIDATES)
    groups[0] = candidates[flat[candidates] != ignore]
    rows = [np.empty((0, 4), int)]
    for value, voxels in groups.items():
        if not voxels.size:
            continue
        weights = np.ones(len(voxels))
        if targeted and value:
            steps = np.array(target.strides) // target.itemsize
            weights += sum(flat.take(voxels + s, mode="clip") != value for s in (*steps, *-steps))
            weights **= 2
        elif targeted:
            weights = _background_weights(image.ravel()[voxels], image.ravel()[vessels])
        drawn = random.choice(voxels, _CENTRES, p=weights / weights.sum())
        rows.append(np.stack([np.full(_CENTRES, value), *np.unravel_index(drawn, target.shape)], 1))
    centres: Array = np.concatenate(rows, dtype=np.int32)
    return centres


def _background_weights(values: Array, vessel_values: Array) -> Array:
    bright = values > (np.median(vessel_values) if vessel_values.size else np.inf)
    tissue = ~bright & (values > values.min())
    kinds = bright + 2 * tissue
    shares = np.array([1 - _BRIGHT_SHARE - _TISSUE_SHARE, _BRIGHT_SHARE, _TISSUE_SHARE])
    weights: Array = shares[kinds] / np.bincount(kinds)[kinds]
    return weights


class PatchSource:
    """What nnU-Net's loader takes for a dataset. Its own would unpickle a file for every patch."""

    def __init__(self, files: Mapping[str, Sequence[Path]], labels: Sequence[int]) -> None:
        """`files` are each case's image, target and centres; `labels` include the background."""
        self.identifiers = sorted(files)
        self.folder = str(files[self.identifiers[0]][0].parent)
        self._files = files
        self._labels = labels
        self._centres: dict[str, dict[Any, Array]] = {}

    def load_case(self, name: str) -> tuple[Array, Array, None, dict[str, Any]]:
        image, target, centres = self._files[name]
        if name not in self._centres:
            rows = np.load(centres)["centres"]
            keys = {value: value or (-1, *self._labels) for value in self._labels}
            self._centres[name] = {key: rows[rows[:, 0] == value] for value, key in keys.items()}
        # Mapped anew each time: an open map holds a file descriptor, and there may be thousands.
        arrays = [np.asarray(np.load(path, mmap_mode="c")) for path in (image, target)]
        return arrays[0][None], arrays[1][None], None, {"class_locations": self._centres[name]}
