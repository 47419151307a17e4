"""Where patches are drawn, and the files that nnU-Net's loader draws them from."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from angioflow.imaging.volume import Array
from angioflow.networks.plans import NetworkPlan
from angioflow.records.base import Artifact
from angioflow.trainer.cache import Window
from angioflow.trainer.request import PreparedStudy
from angioflow.trainer.workers import end_with_trainer

_CENTRES = 10_000
_CANDIDATES = 500_000
# Most of a scan is air or plain brain, which a small network learns at once. It errs on thin bone
# and on bone's edges, which are as bright as vessels. The shares are of air, tissue, voxels as
# bright as vessels, and denser ones.
_BACKGROUND_SHARES = np.array([0.03, 0.17, 0.65, 0.15])
_OFF_CENTRE_SHARE = 0.45
# A study's centres take 0.5 MB, in each worker.
_STUDIES_REMEMBERED = 400
_MOST_MAPS = 100
_MOVING_S, _LONGEST_MOVE_S = 0.01, 1800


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


@dataclass(frozen=True)
class MappedStudy:
    """A study's files, memory-mapped. Writing to an array changes no file."""

    name: str
    phases: list[Array]
    """Each (channel, z, y, x), in the order of their frames."""
    contexts: Array
    """One for each phase, if the plans take the head's context."""
    target: Array
    centres: dict[Any, Array]
    """nnU-Net's `class_locations`."""


class PatchSource:
    """What nnU-Net's loader takes for a dataset. It draws the case itself, from the patients that
    the cache has at hand."""

    def __init__(self, window: Window, plan: NetworkPlan) -> None:
        # nnU-Net looks at the file endings in some folder of cases, once.
        self.identifiers, self.folder = ["any"], str(window.path(window.draw().target).parent)
        self._window, self._trainer_id = window, os.getpid()
        self._labels, self._channels = range(plan.outputs), plan.channels
        self._centres: dict[str, dict[Any, Array]] = {}
        self._maps: dict[str, Array] = {}
        self._mapped_at = window.start.value

    def draw_study(self) -> MappedStudy:
        in_worker = os.getpid() != self._trainer_id
        if in_worker:
            end_with_trainer(os.getpid())
        give_up_s = time.monotonic() + _LONGEST_MOVE_S
        while True:
            try:
                return self._mapped(self._window.draw())
            except FileNotFoundError:
                if not in_worker or time.monotonic() > give_up_s:
                    raise
                # The window is moving on. A file that is mapped already stays readable.
                time.sleep(_MOVING_S)

    def load_case(self, _: str) -> tuple[Array, Array, None, dict[str, Any]]:
        study = self.draw_study()
        phase = study.phases[np.random.randint(len(study.phases))]
        return phase, study.target[None], None, {"class_locations": study.centres}

    def _mapped(self, study: PreparedStudy) -> MappedStudy:
        path, key = self._window.path, study.centres.key
        if key not in self._centres:
            if len(self._centres) >= _STUDIES_REMEMBERED:
                del self._centres[next(iter(self._centres))]
            rows = np.load(path(study.centres))["centres"]
            keys = {value: value or (-1, *self._labels) for value in self._labels}
            self._centres[key] = {name: rows[rows[:, 0] == value] for value, name in keys.items()}
        target, *phases = map(self._array, (study.target, *study.phases.values()))
        contexts = self._array(study.contexts) if study.contexts else np.empty(0)
        images = [phase[: self._channels] for phase in phases]
        return MappedStudy(study.target.sha256, images, contexts, target, self._centres[key])

    def _array(self, file: Artifact) -> Array:
        """A new map costs a page fault for every few rows of a patch. But an open one holds a file
        descriptor, and the disk space of a file that the cache has dropped."""
        if self._mapped_at != self._window.start.value:
            self._maps, self._mapped_at = {}, self._window.start.value
        if (array := self._maps.get(file.key)) is None:
            array = np.asarray(np.load(self._window.path(file), mmap_mode="c"))
            if len(self._maps) < _MOST_MAPS:
                self._maps[file.key] = array
        return array
