"""How a network that takes the head's context is trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from nnunetv2.training.lr_scheduler.polylr import PolyLRScheduler

from angioflow.networks.context_branch import add_context_branch, forward_with_context
from angioflow.networks.device import fastest_type
from angioflow.networks.plans import NetworkPlan
from angioflow.trainer.mixed_patches import Mistakes, MixedPatches
from angioflow.trainer.muon import Muon
from angioflow.trainer.presets import CompactTrainer, Trainer

# Vessels fill a few hundredths of a patch, so cross-entropy is small beside the Dice loss.
_CROSS_ENTROPY_WEIGHT = 3.0
# A voxel is a mistake if its true label got less than about 30%.
_WRONG_LOG_SHARE = -1.2
_PATCHES = (
    "patches mixed from each study's phases and drawn again where the network erred, with the "
    "place in the head and the brightness of its large vessels as a further input, and changes of "
    "brightness, noise and sharpness"
)


class ContextTrainer(Trainer):
    """Unchanged, it is the `paper` preset with `--context`."""

    recipe = f"Dice and cross-entropy loss, SGD with Nesterov momentum 0.99, {_PATCHES}"
    max_gradient_norm: ClassVar[float] = 12
    plan: NetworkPlan
    mistakes: Mistakes

    @classmethod
    def of(cls, plan: NetworkPlan, device: torch.device) -> Trainer:
        trainer = super().of(plan, device)
        trainer.plan, trainer.mistakes = plan, {}
        # bfloat16 does not overflow, so its gradients need no scaling.
        trainer.enable_deep_supervision, trainer.grad_scaler = False, None
        return trainer

    def build_network_architecture(self, plans_manager: Any, *others: Any) -> torch.nn.Module:
        network: torch.nn.Module = super().build_network_architecture(plans_manager, *others)
        add_context_branch(network)
        return network

    @contextmanager
    def loading(self, workers: int | None) -> Iterator[None]:
        """No workers: the next patches depend on this step's mistakes, and are quick to make."""
        training, validation = self.sources
        self.dataloader_train = MixedPatches(
            training, self.plan, mirror_axes=self.mirror_axes, mistakes=self.mistakes
        )
        self.dataloader_val = MixedPatches(validation, self.plan)
        yield

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        self.optimizer.zero_grad()
        loss, of_truth = dice_and_cross_entropy(*self._log_shares(batch))
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.max_gradient_norm)
        self.optimizer.step()
        wrong = (of_truth < _WRONG_LOG_SHARE).view(batch["target"].shape)
        self.dataloader_train.note_mistakes(batch["places"], wrong.cpu().numpy())
        return {"loss": loss.item()}

    def validation_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        log_shares, target = self._log_shares(batch)
        loss, _ = dice_and_cross_entropy(log_shares, target)
        classes = len(log_shares)
        pairs = target * classes + log_shares.max(0).indices
        counts = pairs.bincount(minlength=classes**2)[: classes**2].view(classes, -1).cpu().numpy()
        hits = counts.diagonal()
        return {
            "loss": loss.item(),
            "tp_hard": hits[1:],
            "fp_hard": (counts.sum(0) - hits)[1:],
            "fn_hard": (counts.sum(1) - hits)[1:],
        }

    def state(self) -> dict[str, Any]:
        return super().state() | {"mistakes": self.mistakes}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.mistakes = state["mistakes"]

    def _do_i_compile(self) -> bool:
        return False

    def _half_type(self) -> torch.dtype:
        if self.device.type == "cpu":
            return fastest_type(self.device)
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float32

    def _log_shares(self, batch: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
        """Shaped (class, voxel), and each voxel's true label."""
        dtype = self._half_type()
        image, context = (
            batch[name].to(self.device, dtype).movedim(1, -1).contiguous().movedim(-1, 1)
            for name in ("data", "context")
        )
        with torch.autocast(self.device.type, dtype, enabled=dtype != torch.float32):
            logits = forward_with_context(self.network, image, context).movedim(1, 0)
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format).flatten(1)
        return logits.log_softmax(0), batch["target"].to(self.device).flatten().long()


class CompactContextTrainer(ContextTrainer, CompactTrainer):
    """The `compact` preset for CT."""

    recipe = f"Dice and cross-entropy loss, Muon, {_PATCHES}"
    max_gradient_norm = 1

    @classmethod
    def of(cls, plan: NetworkPlan, device: torch.device) -> Trainer:
        trainer = super().of(plan, device)
        trainer.initial_lr = 0.015
        # The context is mirrored with its patch, so the network still knows which way is up.
        trainer.mirror_axes = (0, 1, 2)
        return trainer

    def configure_optimizers(self) -> tuple[torch.optim.Optimizer, Any]:
        self.network.to(memory_format=torch.channels_last_3d)
        parameters = self.network.parameters()
        optimizer = Muon(parameters, self.initial_lr, self.weight_decay, self._half_type())
        return optimizer, PolyLRScheduler(optimizer, self.initial_lr, self.num_epochs)


def dice_and_cross_entropy(
    log_shares: torch.Tensor, target: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss, and the log of the share that each voxel's true label got.

    The label after the last class is ignored, and its voxels get 0.
    """
    classes = len(log_shares)
    known = (target < classes).float()
    true = (target == torch.arange(classes, device=target.device)[:, None]).float()
    of_truth = (log_shares * true).sum(0)
    shares = log_shares[1:].exp() * known
    dice = (2 * (shares * true[1:]).sum(1) + 1) / (shares.sum(1) + true[1:].sum(1) + 1)
    cross_entropy = -of_truth.sum() / known.sum().clamp(min=1)
    return _CROSS_ENTROPY_WEIGHT * cross_entropy - dice.mean(), of_truth.detach()


CONTEXT_TRAINERS: dict[str, type[Trainer]] = {
    "paper": ContextTrainer,
    "compact": CompactContextTrainer,
}
