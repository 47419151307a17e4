"""Checkpoints in the store. Each is written under a new name, and a record then commits it."""

import logging
import re
import secrets
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from angioflow.networks.weights import Weights, read_checkpoint, write_checkpoint
from angioflow.records.base import Artifact, Model, artifacts_in
from angioflow.records.errors import AngioflowError, BadInputError
from angioflow.records.models import Epoch
from angioflow.store.workspace import Workspace

_KEPT = 2
_NAME = re.compile(r"/\d+-[^/]+$")
_log = logging.getLogger(__name__)


class Progress(BaseModel):
    step: int = 0
    seconds: float = 0
    losses: list[float] = Field(default_factory=list)
    """The losses of the epoch in progress."""
    skipped_in_a_row: int = 0
    """The latest steps whose loss was no number."""
    history: list[Epoch] = Field(default_factory=list)
    smoothed_dice: float = 0
    best_dice: float = -1
    notes: list[str] = Field(default_factory=list)


class Checkpoint(Model):
    progress: Progress
    state: Artifact
    best: Artifact | None


class Checkpoints:
    """Keeps the last two checkpoints, and the weights with the best validation Dice."""

    def __init__(self, workspace: Workspace, prefix: str) -> None:
        self._workspace, self._prefix = workspace, prefix
        self._sound: list[tuple[str, Checkpoint]] = []
        self._best: Artifact | None = None
        self._new_best: Weights | None = None

    def resume(self) -> tuple[Progress, dict[str, Any] | None]:
        """Load the newest sound checkpoint. If all are damaged, it raises rather than start
        afresh."""
        notes = []
        for key in reversed([key for key in self._keys() if key.endswith(".json")]):
            try:
                if (checkpoint := self._workspace.read(key, Checkpoint)) is None:
                    continue
                state = read_checkpoint(self._workspace.fetch(checkpoint.state))
            except AngioflowError:
                notes.append(f"The checkpoint of step {_step_of(key):,} was damaged.")
                continue
            self._sound, self._best = [(key, checkpoint)], checkpoint.best
            progress = checkpoint.progress.model_copy(deep=True)
            for note in (*notes, f"Resumed at step {progress.step:,}."):
                progress.notes.append(note)
                _log.warning(note)
            return progress, state
        if notes:
            raise BadInputError(
                "Every checkpoint of this training is damaged. Restore them, or delete this "
                "folder to train from the start.",
                source=self._workspace.store.locate(self._prefix),
                code="damaged_checkpoint",
            )
        return Progress(), None

    def note_best(self, weights: Weights) -> None:
        # nnU-Net lists each tensor under several names; one copy of it is stored once.
        unique = {tensor.data_ptr(): tensor for tensor in weights.values()}
        copies = {address: tensor.to("cpu", copy=True) for address, tensor in unique.items()}
        self._new_best = {name: copies[tensor.data_ptr()] for name, tensor in weights.items()}

    def save(self, progress: Progress, state: dict[str, Any]) -> None:
        name = f"{self._prefix}/{progress.step:09}-{secrets.token_hex(4)}"
        if self._new_best is not None:
            self._best = self._keep(f"{name}-best.pth", {"network_weights": self._new_best})
            self._new_best = None
        kept = self._keep(f"{name}.pth", state)
        checkpoint = Checkpoint(progress=progress, state=kept, best=self._best)
        self._workspace.write(f"{name}.json", checkpoint)
        self._sound = [*self._sound, (f"{name}.json", checkpoint)][-_KEPT:]
        self._remove_old(progress.step)

    def best_weights(self) -> Weights | None:
        """The best weights, or None if there are none or they are damaged."""
        try:
            path = self._workspace.fetch(self._best) if self._best else None
            return read_checkpoint(path)["network_weights"] if path else None
        except AngioflowError:
            _log.warning("The best checkpoint is damaged; the model gets the final one only.")
            return None

    def _keys(self) -> list[str]:
        return sorted(k for k in self._workspace.store.walk(self._prefix) if _NAME.search(k))

    def _keep(self, key: str, content: dict[str, Any]) -> Artifact:
        try:
            write_checkpoint(self._workspace.store.local_path(key), content)
            return self._workspace.keep(key)
        except BaseException:
            self._workspace.store.delete(key)
            raise

    def _remove_old(self, step: int) -> None:
        needed = {key for key, _ in self._sound}
        needed |= {file.key for _, checkpoint in self._sound for file in artifacts_in(checkpoint)}
        # Records go first. Later steps may be those of a second run of the same training.
        for key in sorted(self._keys(), key=lambda key: not key.endswith(".json")):
            if key not in needed and _step_of(key) < step:
                self._workspace.store.delete(key)


def _step_of(key: str) -> int:
    return int(Path(key).name.partition("-")[0])
