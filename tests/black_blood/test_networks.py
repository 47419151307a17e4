import numpy as np
import pytest
import torch

from angioflow.networks.highres import HighRes3DNet
from angioflow.trainer.lsa_presets import dice_and_cross_entropy_loss, squared_dice_loss


def test_highres_is_as_published():
    network = HighRes3DNet(2, 2, deep_supervision=False)
    layers = [each for each in network.modules() if isinstance(each, torch.nn.Conv3d)]
    assert [(each.out_channels, each.dilation[0]) for each in layers] == [
        *[(16, 1)] * 7,
        *[(32, 2)] * 6,
        *[(64, 4)] * 6,
        (2, 1),
    ]
    assert sum(each.numel() for each in network.parameters()) == pytest.approx(0.81e6, rel=0.01)
    logits = network(torch.randn(2, 2, 6, 7, 9, generator=torch.Generator().manual_seed(0)))
    assert logits.shape == (2, 2, 6, 7, 9)
    assert logits.min() < 0


def test_the_published_dice_loss_squares_its_predictions():
    share, target = np.array([0.8, 0.4, 0.1, 0.9]), torch.tensor([1, 1, 0, 2]).view(1, 1, 4)
    logits = torch.tensor(np.log([1 - share, share]))[None]
    vessel = 2 * (0.8 + 0.4) / (0.8**2 + 0.4**2 + 0.1**2 + 2)
    background = 2 * 0.9 / (0.2**2 + 0.6**2 + 0.9**2 + 1)
    assert squared_dice_loss(logits, target) == pytest.approx(-(vessel + background) / 2, abs=1e-4)


@pytest.mark.parametrize("loss", [squared_dice_loss, dice_and_cross_entropy_loss])
def test_an_ignored_voxel_teaches_nothing(loss):
    logits = torch.zeros(1, 2, 3, requires_grad=True)
    loss(logits, torch.tensor([[[0, 1, 2]]])).backward()
    assert logits.grad[0, 1].sign().tolist() == [1, -1, 0]
