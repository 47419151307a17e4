"""Where patches are drawn, and the files that nnU-Net's loader draws them from."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from angioflow.imaging.volume import Array
from angioflow.networks.plans import NetworkPlan
from angioflow.trainer.workers import end_with_trainer

_CENTRES = 10_000
_CANDIDATES = 500_000
# Most of a scan is air or plain brain, which a small network learns at once. It errs on thin bone
# and on bone's edges, which are as bright as vessels. The shares are of air, tissue, voxels as
# bright as vessels, and denser ones.
_BACKGROUND_SHARES = np.array([0.03, 0.17, 0.65, 0.15])
_OFF_CENTRE_SHARE = 0.45
# A case's centres take 0.5 MB, in each worker.
_CASES_REMEMBERED = 400


def patch_centres(
    target: Array, ignore: int, patch: Sequence[int] | None, ct: Array | None = None
) -> Array:
    """Rows of (label, z, y, x); the label 0 stands for any voxel that is not ignored.

    nnU-Net draws evenly by volume. Given a small `patch`, vessels are drawn by their surface, so
    that the sinuses do not crowd out the thin ones, and patches are shifted, or the network learns
    that their centre is a vessel. Given the `ct`, background is drawn by how easily it is mistaken.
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
        if patch and value:
            steps = np.array(target.strides) // target.itemsize
            weights += sum(flat.take(voxels + s, mode="clip") != value for s in (*steps, *-steps))
        elif ct is not None and vessels.size:
            weights = _background_weights(ct.ravel()[voxels], ct.ravel()[vessels])
        drawn = random.choice(voxels, _CENTRES, p=weights / weights.sum())
        points = np.stack(np.unravel_index(drawn, target.shape), 1)
        if patch:
            points += np.rint(
                random.uniform(-1, 1, points.shape) * patch * _OFF_CENTRE_SHARE
            ).astype(int)
        rows.append(np.insert(points.clip(0, np.subtract(target.shape, 1)), 0, value, axis=1))
    centres: Array = np.concatenate(rows, dtype=np.int32)
    return centres


def _background_weights(values: Array, vessel_values: Array) -> Array:
    typical, brightest = np.percentile(vessel_values, (50, 99))
    kinds = sum(values > edge for edge in (values.min(), typical, 1.5 * brightest))
    weights: Array = _BACKGROUND_SHARES[kinds] / np.bincount(kinds)[kinds]
    return weights


class PatchSource:
    """What nnU-Net's loader takes for a dataset. Its own would unpickle a file for every patch."""

    def __init__(self, files: Mapping[str, Sequence[Path]], plan: NetworkPlan) -> None:
        """`files` are each case's image, target and centres."""
        self.identifiers = sorted(files)
        self.folder = str(files[self.identifiers[0]][0].parent)
        self._files, self._trainer_id = files, os.getpid()
        self._labels, self._channels = range(plan.outputs), plan.channels
        self._centres: dict[str, dict[Any, Array]] = {}

    def load_case(self, name: str) -> tuple[Array, Array, None, dict[str, Any]]:
        if os.getpid() != self._trainer_id:
            end_with_trainer(os.getpid())
        image, target, centres = self._files[name]
        if name not in self._centres:
            if len(self._centres) >= _CASES_REMEMBERED:
                self._centres.popitem()
            rows = np.load(centres)["centres"]
            keys = {value: value or (-1, *self._labels) for value in self._labels}
            self._centres[name] = {key: rows[rows[:, 0] == value] for value, key in keys.items()}
        # Mapped anew each time: an open map holds a file descriptor, and there may be thousands.
        arrays = [np.asarray(np.load(path, mmap_mode="c")) for path in (image, target)]
        about = {"class_locations": self._centres[name]}
        return arrays[0][: self._channels], arrays[1][None], None, about
