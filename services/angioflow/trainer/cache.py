"""A rolling cache of patients, so that a training needs the same scratch space for any cohort.

The patients are shuffled into a ring. A window of them is at hand, and it moves around the ring a
whole number of times as the schedule runs, so each patient is in it for the same share of the
training. Its place follows from the share of the schedule that is behind, so a resumed training
goes on where it was.
"""

import ctypes
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from angioflow.records.base import Artifact, artifacts_in
from angioflow.records.dataset import grouped
from angioflow.stage.progress import report_progress
from angioflow.store.workspace import Workspace
from angioflow.trainer.request import PreparedStudy

Patient = Sequence[PreparedStudy]

# The most patients that are fetched ahead of the window, side by side.
_MOST_AHEAD = 4
# The window moves on by one patient no more often than this, unless one round needs it to.
_STEPS_PER_MOVE, _SECONDS_PER_MOVE = 50, 15


@dataclass(frozen=True)
class Window:
    """The patients that are at hand. Worker processes see it move."""

    ring: Sequence[Patient]
    size: int
    folder: Path
    start: ctypes.c_int64
    """In shared memory."""

    def draw(self) -> PreparedStudy:
        """One of a patient's studies. Each patient is as likely, however many scans they have."""
        patient = self.ring[(self.start.value + np.random.randint(self.size)) % len(self.ring)]
        return patient[np.random.randint(len(patient))]

    def path(self, file: Artifact) -> Path:
        """It is gone once the window has moved past the file's patient."""
        return self.folder / file.key


def by_patient(studies: Sequence[PreparedStudy], seed: int) -> list[Patient]:
    """Shuffled."""
    patients = grouped(studies, lambda study: study.patient)
    return [patients[index] for index in np.random.default_rng(seed).permutation(len(patients))]


def size_bytes(patients: Sequence[Patient]) -> int:
    return sum(file.size_bytes for file in artifacts_in(patients))


def fitting(ring: Sequence[Patient], room_bytes: float) -> int:
    """How many patients fit, wherever in the ring they start; at least one."""
    ends = np.cumsum([0, *[size_bytes([patient]) for patient in ring] * 2])
    counts = np.searchsorted(ends, ends[: len(ring)] + room_bytes, "right") - 1
    return int(np.clip((counts - np.arange(len(ring))).min(), 1, len(ring)))


def rounds_for(patients: int, steps: float, seconds: float) -> int:
    """As many as the schedule has time to fetch, since more rounds mix the patients better."""
    return max(1, int(min(steps / _STEPS_PER_MOVE, seconds / _SECONDS_PER_MOVE) / patients))


class RollingCache:
    """Holds at most `room_bytes` of files, or one patient's if they are more."""

    def __init__(
        self, workspace: Workspace, ring: Sequence[Patient], room_bytes: float, rounds: int = 1
    ) -> None:
        self._workspace, self._ring = workspace, ring
        self._held_count = size = fitting(ring, room_bytes)
        self._moves = 0 if size == len(ring) else rounds * len(ring)
        if self._moves and size > 1:
            size -= min(_MOST_AHEAD, max(1, size // 5))
        self._held: dict[int, Future[None]] = {}
        self._pool = ThreadPoolExecutor(_MOST_AHEAD)
        start = multiprocessing.RawValue(ctypes.c_int64, -1)
        self.window = Window(ring, size, workspace.store.local_path(""), start)

    def move_to(self, share: float) -> None:
        """Call with the share of the schedule that is behind. It waits for the window's files."""
        start = int(share * self._moves) % len(self._ring)
        if start == self.window.start.value:
            return
        wanted = [(start + offset) % len(self._ring) for offset in range(self._held_count)]
        for index in self._held.keys() - set(wanted):
            self._drop(index)
        for index in wanted:
            if index not in self._held:
                self._held[index] = self._pool.submit(self._fetch, index)
        for done, index in enumerate(wanted[: self.window.size]):
            if self.window.start.value < 0:
                report_progress("fetching patients", done, self.window.size)
            self._held[index].result()
        self.window.start.value = start

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for index in list(self._held):
            self._drop(index)

    def _fetch(self, index: int) -> None:
        for file in artifacts_in(self._ring[index]):
            self._workspace.fetch(file)

    def _drop(self, index: int) -> None:
        if not (fetching := self._held.pop(index)).cancel():
            fetching.exception()
        self._workspace.store.release([file.key for file in artifacts_in(self._ring[index])])
