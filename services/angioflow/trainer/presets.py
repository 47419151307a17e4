"""A preset is plans and a subclass of nnU-Net's trainer; all presets share one loop."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np
import torch
from batchgeneratorsv2.transforms.intensity.brightness import MultiplicativeBrightnessTransform
from batchgeneratorsv2.transforms.intensity.gaussian_noise import GaussianNoiseTransform
from batchgeneratorsv2.transforms.spatial.mirroring import MirrorTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from batchgeneratorsv2.transforms.utils.random import RandomTransform
from batchgeneratorsv2.transforms.utils.remove_label import RemoveLabelTansform
from nnunetv2.training.dataloading import data_loader
from nnunetv2.training.lr_scheduler.polylr import PolyLRScheduler
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from angioflow.networks.device import fastest_type
from angioflow.networks.plans import CONFIGURATION, NetworkPlan
from angioflow.networks.weights import Weights
from angioflow.records.errors import BadInputError
from angioflow.trainer.environment import can_compile
from angioflow.trainer.patches import PatchSource
from angioflow.trainer.piped_batches import handing_over
from angioflow.trainer.workers import memory_limit_bytes, worker_count

# In float32, before and after its normalisation.
_BYTES_PER_FEATURE = 8
_BACKGROUND_LOGIT = 4.0
_NEW_BRANCH_SHARE = 0.1


class Trainer(nnUNetTrainer):  # type: ignore[misc]
    """nnU-Net's network, loss, optimiser and augmentation, on data that is handed to it.

    Unchanged, it is the `paper` preset.
    """

    recipe: ClassVar[str] = (
        "Dice and cross-entropy loss with deep supervision, SGD with Nesterov momentum 0.99, "
        "nnU-Net's augmentation"
    )
    fine_tuning_rate_share: ClassVar[float] = 0.1
    batch_statistics_share: ClassVar[float] = math.inf
    """After this share of the schedule, batch norm uses its running statistics."""

    def __init__(
        self,
        plans: dict[str, Any],
        configuration: str,
        fold: int | str,
        dataset_json: dict[str, Any],
        device: torch.device,
    ) -> None:
        # nnU-Net reads its arguments back by these names.
        plans = plans | {"continue_training": False}
        super().__init__(plans, configuration, fold, dataset_json, device)
        self.mirror_axes: tuple[int, ...] = (0, 1, 2)
        self.sources: Sequence[PatchSource] = ()

    @classmethod
    def of(cls, plan: NetworkPlan, device: torch.device) -> "Trainer":
        trainer = cls(plan.plans, CONFIGURATION, "all", plan.description, device)
        # nnU-Net gives the coarsest output no weight, which leaves none if there is only one.
        stages = plan.configuration["architecture"]["arch_kwargs"].get("n_stages", 0)
        trainer.enable_deep_supervision = stages > 2
        return trainer

    def prepare(self, sources: Sequence[PatchSource]) -> None:
        """Build the network, loss and optimiser. `sources` are for training and validation."""
        self.sources = sources
        self.preprocessed_dataset_folder = sources[0].folder
        self.initialize()
        size = self.configuration_manager.patch_size
        features = self.batch_size * int(self.network.compute_conv_feature_map_size(size))
        needed_gb, limit_gb = features * _BYTES_PER_FEATURE / 1e9, memory_limit_bytes() / 1e9
        if self.device.type == "cpu" and needed_gb > limit_gb:
            raise BadInputError(
                f"On a CPU this network needs about {needed_gb:.0f} GB to train, and there are "
                f"{limit_gb:.0f}. Use a GPU, or the preset compact.",
                code="memory",
            )

    @contextmanager
    def loading(self, workers: int | None) -> Iterator[None]:
        """Use within `nnunet_scratch`, which restores the environment."""
        batch_bytes = 8 * self.batch_size * math.prod(self.configuration_manager.patch_size)
        if workers is None:
            # On a CPU, the network itself makes the best use of every core.
            workers = worker_count(batch_bytes) if self.device.type == "cuda" else 0
        os.environ["nnUNet_n_proc_DA"] = str(workers)  # noqa: SIM112
        # The loader would search the process for thread pools before every batch, in 7 ms.
        limit = patch.object(data_loader, "threadpool_limits", ThreadpoolController().limit)
        with limit, handing_over(workers, batch_bytes):
            self.dataloader_train, self.dataloader_val = self.get_dataloaders()
            try:
                yield
            finally:
                for loader in (self.dataloader_train, self.dataloader_val) if workers else ():
                    loader._finish()

    def set_progress(self, share: float) -> None:
        """Call before each step, with the share of the schedule that is behind."""
        if self.network.training != (wanted := share < self.batch_statistics_share):
            self.network.train(wanted)
        self.lr_scheduler.step(share * self.num_epochs)

    def weights(self) -> Weights:
        return self._bare_network().state_dict()

    def state(self) -> dict[str, Any]:
        return {
            "network_weights": self.weights(),
            "optimizer_state": self.optimizer.state_dict(),
            "grad_scaler_state": self.grad_scaler and self.grad_scaler.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._bare_network().load_state_dict(state["network_weights"])
        self.optimizer.load_state_dict(state["optimizer_state"])
        if self.grad_scaler and state["grad_scaler_state"]:
            self.grad_scaler.load_state_dict(state["grad_scaler_state"])

    def start_from(self, weights: Weights, *, heads: bool) -> None:
        """Load another model's weights. Without `heads`, the output layers stay untrained."""
        start = dict(self.weights())
        for name, own in start.items():
            if name not in weights:
                # A context branch that the other model lacks starts with little effect.
                start[name] = _NEW_BRANCH_SHARE * own
            elif ".seg_layers." not in name or (heads and own.shape == weights[name].shape):
                start[name] = weights[name]
        self._bare_network().load_state_dict(start)

    def method(self) -> str:
        configuration = self.configuration_manager
        parameters = sum(weights.numel() for weights in self.network.parameters())
        return (
            f"{configuration.network_arch_class_name.rpartition('.')[2]} of {parameters:,} "
            f"parameters, on batches of {self.batch_size} patches of "
            f"{' x '.join(map(str, configuration.patch_size))} voxels at "
            f"{' x '.join(f'{mm:.3g}' for mm in configuration.spacing)} mm, with {self.recipe}, "
            f"and {self.schedule()}"
        )

    def schedule(self) -> str:
        return f"a learning rate that fell polynomially from {self.initial_lr:.2g}"

    def _bare_network(self) -> torch.nn.Module:
        """The network without torch.compile's wrapper."""
        network: torch.nn.Module = self.network._modules.get("_orig_mod", self.network)
        return network

    def _do_i_compile(self) -> bool:
        """On a GPU nnU-Net compiles its network, which fails without triton and a C compiler."""
        return bool(super()._do_i_compile()) and can_compile()

    def get_tr_and_val_datasets(self) -> Sequence[PatchSource]:
        return self.sources

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, ...]:  # noqa: N802
        *others, _ = super().configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        return *others, self.mirror_axes

    def print_to_log_file(self, *_: object, **__: object) -> None:
        """Write nothing, since the model's record holds the history."""


class AdamTrainer(Trainer):
    """For networks with batch norm and one output, in 16 bits on a CPU too."""

    @classmethod
    def of(cls, plan: NetworkPlan, device: torch.device) -> Trainer:
        trainer = super().of(plan, device)
        trainer.num_val_iterations_per_epoch = 10
        trainer.enable_deep_supervision = False
        return trainer

    def initialize(self) -> None:
        super().initialize()
        # Starting from even odds, hundreds of steps go into learning that vessels are rare, and
        # a Dice loss may end with no vessel at all.
        with torch.no_grad():
            for head in self._bare_network().modules():
                # No other convolution of these networks has a bias.
                if isinstance(head, torch.nn.Conv3d) and head.bias is not None:
                    head.weight.mul_(0.3)
                    head.bias[0] = _BACKGROUND_LOGIT

    def configure_optimizers(self) -> tuple[torch.optim.Optimizer, Any]:
        self.network.to(memory_format=torch.channels_last_3d)
        optimizer = torch.optim.AdamW(
            self.network.parameters(), self.initial_lr, weight_decay=self.weight_decay, fused=True
        )
        return optimizer, PolyLRScheduler(optimizer, self.initial_lr, self.num_epochs)

    def train_step(self, batch: dict[str, Any]) -> Any:
        with self._precision():
            return super().train_step(batch)

    def validation_step(self, batch: dict[str, Any]) -> Any:
        with self._precision():
            return super().validation_step(batch)

    def _precision(self) -> Any:
        """Compute in 16 bits on a CPU too. nnU-Net does so only on a GPU."""
        if fastest_type(self.device) != torch.bfloat16:
            return nullcontext()
        # The cache would outlive the optimiser's step.
        return torch.autocast("cpu", torch.bfloat16, cache_enabled=False)


class CompactTrainer(AdamTrainer):
    """Learns in thousands of steps on a CPU, where SGD with full augmentation has barely begun."""

    recipe = (
        "Dice and cross-entropy loss, AdamW, patches drawn from thin vessels and from bone, "
        "changes of brightness and noise"
    )
    fine_tuning_rate_share = 0.3
    _WARM_UP_SHARE = 0.02
    # Four small patches are no sample of a head. The network comes to lean on their statistics,
    # which prediction lacks, unless it ends its training on the running ones.
    batch_statistics_share = 0.3

    @classmethod
    def of(cls, plan: NetworkPlan, device: torch.device) -> Trainer:
        trainer = super().of(plan, device)
        trainer.initial_lr, trainer.weight_decay = 6e-3, 1e-2
        trainer.oversample_foreground_percent = 0.6
        # Left and right only: a head is never upside down, and that tells vessels apart.
        trainer.mirror_axes = (plan.axes.index(2),)
        return trainer

    def set_progress(self, share: float) -> None:
        super().set_progress(share)
        for group in self.optimizer.param_groups:
            group["lr"] *= min(1.0, 0.1 + share / self._WARM_UP_SHARE)

    def _build_loss(self) -> Callable[[torch.Tensor, torch.Tensor], Any]:
        loss = super()._build_loss()
        return lambda logits, target: loss(logits.float().contiguous(), target)

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, ...]:  # noqa: N802
        return (0, 0), False, np.array(self.configuration_manager.patch_size), self.mirror_axes

    def get_training_transforms(self, *_: object, **__: object) -> Any:
        brightness = MultiplicativeBrightnessTransform((0.8, 1.25), synchronize_channels=True)
        noise = GaussianNoiseTransform((0, 0.15), p_per_channel=1, synchronize_channels=True)
        transforms = [RandomTransform(brightness, 0.3), RandomTransform(noise, 0.15)]
        if self.mirror_axes:
            transforms.append(MirrorTransform(self.mirror_axes))
        return ComposeTransforms([*transforms, RemoveLabelTansform(-1, 0)])


TRAINERS: dict[str, type[Trainer]] = {"paper": Trainer, "compact": CompactTrainer}
