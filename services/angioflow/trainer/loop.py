"""The one training loop. Unlike nnU-Net's, it can stop after any step and fit a time budget."""

import math
import random
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch

from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.records.models import Epoch
from angioflow.stage.progress import report_progress
from angioflow.trainer.checkpoints import Progress
from angioflow.trainer.presets import Trainer

# nnU-Net's smoothing of the validation Dice, by which it picks its best checkpoint.
_DICE_MEMORY = 0.9
_MOST_SKIPPED = 50


@dataclass(frozen=True)
class Budget:
    steps: float = math.inf
    seconds: float = math.inf

    def spent(self, progress: Progress) -> float:
        return max(progress.step / self.steps, progress.seconds / self.seconds)


def run_loop(
    trainer: Trainer,
    progress: Progress,
    budget: Budget,
    *,
    seed: int,
    checkpoint_s: float,
    on_best: Callable[[], None],
    save: Callable[[], None],
    before_step: Callable[[float], None] = lambda _: None,
) -> None:
    """Train until the budget is spent, updating `progress`; `save` writes a checkpoint."""
    with _noting_stop_signals() as stop:
        saved_s = tick_s = time.monotonic()
        saved_step = progress.step
        try:
            while (spent := budget.spent(progress)) < 1 and not stop.is_set():
                before_step(spent)
                # A wait for the next patients' files is no training time.
                tick_s = time.monotonic()
                trainer.set_progress(spent)
                reseed(seed, progress.step)
                _step(trainer, progress)
                epoch_ended = progress.step % trainer.num_iterations_per_epoch == 0
                if epoch_ended and _end_epoch(trainer, progress, seed, stop):
                    on_best()
                step_s, tick_s = time.monotonic() - tick_s, time.monotonic()
                progress.seconds += step_s
                _show(progress, budget)
                if tick_s + step_s - saved_s >= checkpoint_s and not stop.is_set():
                    _require_sound(trainer, progress)
                    save()
                    saved_s = tick_s = time.monotonic()
                    saved_step = progress.step
            if spent >= 1 and progress.losses and _end_epoch(trainer, progress, seed, stop):
                on_best()
            cause = "Training was stopped" if stop.is_set() else None
        except _LostWorkerError:
            # A signal to the whole process group reaches the workers too.
            cause = "Training was stopped" if stop.is_set() else "A worker died (out of memory?)"
        if progress.step > saved_step or not cause:
            _require_sound(trainer, progress)
            save()
    if cause:
        raise PassingFaultError(
            f"{cause} at step {progress.step:,}, and saved. The same command resumes it.",
            code="stopped",
        )


def reseed(*numbers: int) -> None:
    """Call before each step, so that a resumed training draws the same patches as an unbroken
    one."""
    value = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    random.seed(value)
    np.random.seed(value)
    torch.manual_seed(value)


class _LostWorkerError(Exception):
    pass


def _batch(loader: Iterator[dict[str, Any]]) -> dict[str, Any]:
    try:
        return next(loader)
    except (RuntimeError, StopIteration) as error:
        if not hasattr(loader, "num_processes"):
            raise
        raise _LostWorkerError from error


def _step(trainer: Trainer, progress: Progress) -> None:
    statistics = [each for each in trainer.network.buffers() if each.is_floating_point()]
    before = [each.clone() for each in statistics]
    loss = float(trainer.train_step(_batch(trainer.dataloader_train))["loss"])
    progress.step += 1
    if math.isfinite(loss):
        progress.losses.append(loss)
        progress.skipped_in_a_row = 0
        return
    # A GPU skips a step that overflowed, but batch norm has already taken its statistics in.
    for now, then in zip(statistics, before, strict=True):
        now.copy_(then)
    progress.skipped_in_a_row += 1
    _require_sound(trainer, progress)


def _require_sound(trainer: Trainer, progress: Progress) -> None:
    finite = all(tensor.isfinite().all() for tensor in trainer.weights().values())
    if not finite or progress.skipped_in_a_row >= _MOST_SKIPPED:
        cause = f"Training diverged at step {progress.step:,}. Try another --seed."
        raise BadInputError(cause, code="diverged")


def _end_epoch(trainer: Trainer, progress: Progress, seed: int, stop: threading.Event) -> bool:
    """Validate, and tell whether the network is the best so far."""
    reseed(seed, progress.step, 1)
    trainer.network.eval()
    # An epoch that the budget cut short gets its share of the validation.
    share = min(1, len(progress.losses) / trainer.num_iterations_per_epoch)
    outputs: list[dict[str, Any]] = []
    with torch.no_grad():
        for _ in range(math.ceil(share * trainer.num_val_iterations_per_epoch)):
            if stop.is_set():
                return False
            outputs.append(trainer.validation_step(_batch(trainer.dataloader_val)))
    losses = [float(output["loss"]) for output in outputs if np.isfinite(output["loss"])]
    if not losses:
        return False
    hits, *errors = (sum(o[f"{count}_hard"] for o in outputs) for count in ("tp", "fp", "fn"))
    sizes = np.asarray(2 * hits + sum(errors))
    dice = float(np.mean((2 * hits / sizes.clip(1))[sizes > 0])) if sizes.any() else 0.0
    smoothed = progress.smoothed_dice if progress.history else dice
    progress.smoothed_dice = _DICE_MEMORY * smoothed + (1 - _DICE_MEMORY) * dice
    progress.history.append(
        Epoch(
            step=progress.step,
            loss=float(np.mean(progress.losses)),
            validation_loss=float(np.mean(losses)),
            validation_dice=dice,
        )
    )
    progress.losses.clear()
    is_best = progress.smoothed_dice > progress.best_dice
    progress.best_dice = max(progress.best_dice, progress.smoothed_dice)
    return is_best


def describe(progress: Progress, budget: Budget) -> str:
    spent = min(budget.spent(progress), 1)
    left = timedelta(seconds=round(progress.seconds * (1 - spent) / spent))
    parts = [f"step {progress.step:,}"]
    if progress.history:
        epoch = progress.history[-1]
        parts += [f"loss {epoch.loss:.3f}", f"patch Dice {epoch.validation_dice:.2f}"]
    return ", ".join([*parts, f"{left} left"])


def _show(progress: Progress, budget: Budget) -> None:
    report_progress(f"training: {describe(progress, budget)}", budget.spent(progress), 1)


@contextmanager
def _noting_stop_signals() -> Iterator[threading.Event]:
    """SIGTERM and Ctrl-C let the step finish; a second one acts at once."""
    stop = threading.Event()
    main = threading.current_thread() is threading.main_thread()
    before = {s: signal.getsignal(s) for s in (signal.SIGTERM, signal.SIGINT) if main}

    def note(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, before[signal.Signals(number)])

    for number in before:
        signal.signal(number, note)
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
