"""`connected` on drawn tubes in noise, with log-odds that stand for a network's."""

import numpy as np
import pytest
from scipy import fft, ndimage
from scipy.spatial import KDTree

from angioflow.black_blood.connected import connected_labels
from angioflow.black_blood.lines import whitened_darkness
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Volume
from angioflow.records.lsa import WHITE
from angioflow.vessels.components import count_components
from tests.black_blood.test_vessels import GRID, measured, parent_artery

NOISE = 150
PLANES = np.arange(15, 85, 0.25)
STEM = np.c_[PLANES, 20 + 0 * PLANES, 10 + 0.004 * (PLANES - 30).clip(min=0) ** 2]
BRANCH = np.linspace(STEM[80], (75, 34, 16), 160)


def voxels_on(line):
    mask = np.zeros(GRID.shape, bool)
    mask[*np.rint(line).astype(int).T] = True
    return mask


def labels_of(tubes, known, seed, width=1, band=1):
    """`tubes` are (line, darkness in deviations of the noise). The network sees those `known`."""
    noise = np.random.default_rng(seed).normal(size=GRID.shape)
    darkness = noise + np.max([depth * voxels_on(line) for line, depth in tubes], axis=0)
    # A scanner that fills its spectrum with zeros leaves noise that whitening cannot part.
    spectrum = fft.dctn(darkness, norm="ortho")
    spectrum[:, round(band * 40) :] = spectrum[:, :, round(band * 50) :] = 0
    darkness = fft.idctn(spectrum, norm="ortho")
    seen = ndimage.maximum_filter(voxels_on(np.concatenate(known)), (1, width, width))
    log_odds = Volume(np.where(seen, 5, -7.5).astype(np.float32), GRID)
    whitened = whitened_darkness(Volume(WHITE - NOISE * darkness, GRID))
    return connected_labels(log_odds, whitened, 0.08, parent_artery()).voxels


def share_found(line, labels):
    return np.mean(KDTree(np.argwhere(labels)).query(line)[0] < 1.5)


def share_false(labels, *lines):
    return np.mean(KDTree(np.concatenate(lines)).query(np.argwhere(labels))[0] > 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_tip_and_a_faint_branch_are_found_beyond_the_networks_labels(seed):
    labels = labels_of([(STEM[:140], 4), (STEM, 2), (BRANCH, 2)], [STEM[:140]], seed)
    assert count_components(VoxelSet.of(labels, GRID)) == 1
    assert share_found(STEM[140:], labels) > 0.8
    assert share_found(BRANCH, labels) > 0.8
    assert share_false(labels, STEM, BRANCH) < 0.1
    assert (measured(labels).stems, measured(labels).branches) == (1, 1)


@pytest.mark.parametrize("band", [1, 0.7])
def test_noise_adds_no_branch_and_hardly_a_tip(band):
    stem = STEM[:140]
    found = [labels_of([(stem, 4)], [stem], seed, band=band) for seed in range(6)]
    assert min(share_found(stem, labels) for labels in found) > 0.9
    assert [measured(labels).branches for labels in found] == [0] * 6
    beyond_mm = [0.4 * (np.argwhere(labels)[:, 0].max() - stem[-1, 0]) for labels in found]
    assert np.mean(beyond_mm) < 1.5


@pytest.mark.parametrize("seed", range(4))
def test_a_perivascular_space_that_touches_a_stem_is_no_branch(seed):
    space = np.linspace(STEM[100], np.add(STEM[100], (14, 9, 0)), 60)
    labels = labels_of([(STEM, 3), (space, 6)], [STEM, space], seed)
    assert share_found(STEM, labels) > 0.9
    assert share_found(space[40:], labels) == 0
    assert measured(labels).branches == 0


def test_a_winding_vessel_is_not_cut_short():
    turn = (PLANES - 15) / 4
    helix = np.c_[PLANES, 20 + 4 * np.sin(turn), 20 + 4 * np.cos(turn)]
    found = [labels_of([(helix, 4)], [helix], seed) for seed in range(4)]
    assert min(share_found(helix, labels) for labels in found) > 0.95
    assert np.mean([share_false(labels, helix) for labels in found]) < 0.05


def test_labels_are_as_wide_as_the_network_draws_them():
    thin, wide = (labels_of([(STEM, 4)], [STEM], 0, width).sum() for width in (1, 3))
    assert thin < 2 * voxels_on(STEM).sum()
    assert wide > 5 * 70


def test_a_vessel_that_leaves_the_crop_ends_at_its_face():
    leaving = np.linspace((15, 20, 30), (60, 20, 49), 200)
    labels = labels_of([(leaving, 4)], [leaving], 0)
    assert share_found(leaving, labels) > 0.9
    assert share_false(labels, leaving) < 0.05
