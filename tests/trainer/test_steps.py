"""The parts of a training step."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from angioflow.networks.context import BACK, CHANNELS, KNOWN
from angioflow.networks.device import require_kernels
from angioflow.networks.plans import NetworkPlan
from angioflow.records.errors import BadInputError
from angioflow.trainer.checkpoints import Progress
from angioflow.trainer.context_presets import dice_and_cross_entropy
from angioflow.trainer.environment import can_compile
from angioflow.trainer.loop import _step
from angioflow.trainer.mixed_patches import MixedPatches
from angioflow.trainer.muon import Muon
from angioflow.trainer.patches import MappedStudy
from angioflow.trainer.planning import compact_plans
from tests.nnunet import description_of

LABELS = {"background": 0, "artery": 1, "vein": 2, "ignore": 3}
DESCRIPTION = description_of(LABELS, overwrite_image_reader_writer="SimpleITKIO")
PLAN = NetworkPlan(compact_plans(DESCRIPTION, [[0.5] * 3]), DESCRIPTION)


def one_study(shape):
    """Vessels fill the far end of the second axis, which is also where BACK is high."""
    target = np.zeros(shape, np.int8)
    target[:, 40:] = 1
    contexts = np.zeros((2, len(CHANNELS), *(-(-np.array(shape) // 8))), np.float16)
    contexts[:, KNOWN], contexts[:, BACK, :, 5:] = 1, 10
    phases = [(level * target[None]).astype(np.float16) for level in (2, 3)]
    centres = {0: np.array([[0, 10, 40, 10]]), 1: np.array([[1, 20, 44, 30]])}
    return SimpleNamespace(draw_study=lambda: MappedStudy("s", phases, contexts, target, centres))


def test_image_context_and_labels_stay_together_through_every_change():
    np.random.seed(0)
    patches = MixedPatches(one_study((20, 80, 50)), PLAN, mirror_axes=(0, 1, 2), mistakes={})
    for _ in range(10):
        batch = next(patches)
        for (image,), context, target in zip(*(batch[k] for k in ("data", "context", "target"))):  # noqa: B905
            assert (target == 3).sum() == 12 * 32 * 32
            assert image[target == 1].mean() > 1 > 0.2 > image[target == 0].mean()
            cells = target[2::4, 2::4, 2::4]
            assert not context.any() or torch.equal(
                context[BACK][cells < 3] > 5, cells[cells < 3] == 1
            )


def test_a_mistake_is_remembered_at_its_place_in_the_study():
    np.random.seed(0)
    mistakes = {}
    patches = MixedPatches(one_study((40, 80, 50)), PLAN, mirror_axes=(0, 1, 2), mistakes=mistakes)
    for _ in range(3):
        batch = next(patches)
        patches.note_mistakes(batch["places"], (batch["target"] == 1).numpy())
    assert len(mistakes["s"]) > 8
    assert min(y for _, y, _ in mistakes["s"]) >= 40


def test_ignored_voxels_teach_nothing():
    logits = torch.randn(3, 50, generator=torch.manual_seed(0), requires_grad=True)
    target = torch.arange(50) % 4
    loss, _ = dice_and_cross_entropy(logits.log_softmax(0), target)
    loss.backward()
    assert torch.equal(logits.grad.abs().sum(0) == 0, target == 3)


def test_muon_goes_on_from_its_saved_state():
    def run(stop):
        torch.manual_seed(0)
        layer = torch.nn.Conv3d(4, 6, 3).to(memory_format=torch.channels_last_3d)
        image, optimizer = (
            torch.randn(2, 4, 5, 5, 5),
            Muon(layer.parameters(), 0.01, 0, torch.float32),
        )
        for step in range(8):
            if step == stop:
                state, optimizer = (
                    optimizer.state_dict(),
                    Muon(layer.parameters(), 0.01, 0, torch.float32),
                )
                optimizer.load_state_dict(state)
            optimizer.zero_grad()
            (loss := layer(image).square().mean()).backward()
            optimizer.step()
            yield loss.item()

    losses = list(run(None))
    assert losses == list(run(4)) == sorted(losses, reverse=True)


class Scaled:
    """Steps as nnU-Net does on a GPU, where a step that overflows is skipped."""

    def __init__(self, batches):
        self.network, self.dataloader_train = torch.nn.BatchNorm1d(2), iter(batches)
        self.optimizer = torch.optim.SGD(self.network.parameters(), 0.1)
        self.scaler, self.weights = torch.amp.GradScaler("cpu"), self.network.state_dict

    def train_step(self, batch):
        self.optimizer.zero_grad()
        self.scaler.scale(loss := self.network(batch).square().mean()).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return {"loss": loss.item()}


def test_a_skipped_step_leaves_batch_norm_sound_and_a_run_of_them_is_divergence():
    sound, overflowed = torch.tensor([[1.0, 2], [3, 5]]), torch.full((2, 2), torch.inf)
    trainer, progress = Scaled([sound, overflowed, sound, *[overflowed] * 50]), Progress()
    for _ in range(52):
        _step(trainer, progress)
    assert trainer.network.running_mean.tolist() == pytest.approx([0.38, 0.665])
    with pytest.raises(BadInputError, match="diverged at step 53"):
        _step(trainer, progress)


def test_nothing_is_compiled_without_a_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", str(tmp_path / "cc"))
    assert not can_compile()


def test_a_device_that_runs_no_kernel_is_named_with_what_it_needs():
    require_kernels(torch.device("cpu"))
    with pytest.raises(BadInputError, match="driver 580"):
        require_kernels(torch.device("meta"))
