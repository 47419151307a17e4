"""From faint lines in noise to counted trees: each algorithm on answers known by hand."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from angioflow.black_blood.flux_labels import best_threshold
from angioflow.black_blood.geometry import Region
from angioflow.black_blood.lines import best_line, whitened_darkness
from angioflow.black_blood.linking import Prices, linked
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.black_blood.regional_mask import carried, prevalence_of, regional_mask
from angioflow.black_blood.stems import measures_of, rooted_forest
from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Grid, Volume
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject
from angioflow.records.lsa import WHITE
from angioflow.vessels.components import count_components

HERE = Region(np.eye(4))
# The left territory, from x = 10, y = -10 and z = -20.
GRID = Grid.axial((100, 40, 50), (0.4, 0.4, 0.4), (10, -10, -20))
UP = np.array([0.0, 0, 1])


def parent_artery(dark=True):
    """Its top lies at plane 14."""
    image = np.full(GRID.shape, WHITE, np.int16)
    image[6:15, 5:35] = 0 if dark else WHITE
    return ParentArtery(Volume(image, GRID), HERE)


def measured(mask, artery=None):
    forest = rooted_forest(VoxelSet.of(mask, GRID), HERE)
    return measures_of(forest, "left", HERE, artery or parent_artery(), GRID)


def drawn(*lines):
    mask = np.zeros(GRID.shape, bool)
    for corners in lines:
        for start, end in pairwise(corners):
            mask[*np.rint(np.linspace(start, end, 300)).astype(int).T] = True
    return mask


def test_whitening_makes_interpolated_noise_independent_and_leaves_white_noise():
    white = np.random.default_rng(0).normal(size=(48, 56, 64))
    for noise in (white, ndimage.gaussian_filter(white, (0.7, 0.7, 0.5))):
        found = whitened_darkness(Volume(noise, Grid.axial(noise.shape, (0.3, 0.3, 0.5)))).voxels
        for axis in range(3):
            assert abs(np.mean(found * np.roll(found, 1, axis))) < 0.2 * found.var()


@settings(max_examples=8)
@given(lean=st.tuples(*[st.integers(-18, 18)] * 2), seed=st.integers(0, 99))
def test_a_line_gains_on_the_noise_whichever_way_it_leans(lean, seed):
    grid = Grid.axial((50, 24, 24), 0.3)
    line = np.zeros(grid.shape, bool)
    ends = np.array([[0, 11.5, 11.5], [49, 11.5, 11.5]]) + np.outer([-0.5, 0.5], [0, *lean])
    line[*np.rint(np.linspace(*ends, 50)).astype(int).T] = True
    noise = np.random.default_rng(seed).normal(size=grid.shape)
    signal, background = (
        best_line(Volume(each.astype(np.float32), grid), 2.2, UP, 40).voxels[12:-12]
        for each in (line, noise)
    )
    # A voxel alone gives 1, a line along an axis 4.8, and one between four voxels half of that.
    assert np.median(signal[line[12:-12]]) > 2
    assert background.std() < 1


def test_linking_bridges_a_gap_and_rejects_a_tube_that_leads_nowhere():
    log_odds = np.full(GRID.shape, -12, np.float32)
    log_odds[15:90, 10:12, 10:12] = 3
    log_odds[50:55, 10:12, 10:12] = -3
    log_odds[55:75, 30:32, 40:42] = 5
    kept = linked(Volume(log_odds, GRID), parent_artery(), Prices()).voxels
    assert count_components(VoxelSet.of(kept, GRID)) == 1
    assert kept[15:50, 10:12, 10:12].all()
    assert kept[55:90, 10:12, 10:12].all()
    assert not kept[:, 20:].any()


def test_linking_does_not_cross_a_long_gap_for_a_speck():
    log_odds = np.full(GRID.shape, -12, np.float32)
    log_odds[15:80, 10, 10] = -5
    log_odds[15:40, 10, 10] = log_odds[78:80, 10, 10] = 3
    kept = linked(Volume(log_odds, GRID), parent_artery(), Prices()).voxels
    assert np.flatnonzero(kept.any(axis=(1, 2))).tolist() == list(range(15, 40))


def test_nothing_is_rejected_where_no_parent_artery_shows():
    log_odds = np.full(GRID.shape, -12, np.float32)
    log_odds[55:75, 30, 40] = 5
    kept = linked(Volume(log_odds, GRID), parent_artery(dark=False), Prices()).voxels
    np.testing.assert_array_equal(kept, log_odds > 0)


def test_a_straight_stem_with_a_branch_and_a_loose_piece():
    stem, branch = [(15, 10, 10), (90, 10, 10)], [(50, 10, 10), (80, 10, 40)]
    found = measured(drawn(stem, branch, [(70, 30, 30), (90, 30, 30)]))
    assert (found.stems, found.branches, found.fragments) == (1, 1, 1)
    assert found.length_mm == pytest.approx(0.4 * (75 + 30 * 2**0.5 + 20), rel=0.03)
    assert found.tortuosity < 1.1


def test_stems_that_cross_or_touch_twice_are_still_two():
    straight = [(15, 10, 20), (95, 10, 20)]
    crossing = [(15, 10, 5), (95, 10, 40)]
    weaving = [(15, 10, 30), (40, 10, 20), (55, 10, 28), (70, 10, 20), (95, 10, 35)]
    for other in (crossing, weaving):
        found = measured(drawn(straight, other))
        assert (found.stems, found.branches) == (2, 0)


def test_stems_that_share_their_origin_start_there_and_not_at_a_tip():
    found = measured(drawn([(90, 10, 5), (15, 10, 25), (80, 10, 45)], [(50, 10, 16), (85, 30, 16)]))
    assert (found.stems, found.branches, found.fragments) == (2, 1, 0)


def test_a_hemisphere_without_labels_has_no_means():
    found = measured(np.zeros(GRID.shape, bool))
    assert (found.stems, found.length_mm, found.tortuosity, found.radius_mm) == (0, 0, None, None)


@pytest.mark.parametrize(
    ("seed", "spacing_mm"),
    [(20, (0.5, 0.3, 0.3)), (21, (0.5, 0.5, 0.5)), (22, (0.4, 0.4, 0.6)), (23, (0.5, 0.5, 0.5))],
)
def test_true_labels_give_the_phantoms_counts_and_lengths(seed, spacing_mm):
    subject = simulate_subject(BlackBloodSettings(spacing_mm=spacing_mm), seed)
    region, scan = Region(subject.region), subject.scan
    scaled = scan.voxels * (WHITE / np.percentile(scan.voxels, 75))
    artery = ParentArtery(Volume(scaled, scan.grid), region)
    forest = rooted_forest(nonzero_voxels(subject.labels)[0], region)
    for side, true in subject.hemispheres.items():
        assert artery.is_found(side)
        found = measures_of(forest, side, region, artery, scan.grid)
        assert (found.stems, found.branches, found.fragments) == (true.stems, true.branches, 0)
        assert found.length_mm == pytest.approx(true.length_mm, rel=0.05)
        assert found.tortuosity == pytest.approx(true.tortuosity, abs=0.03)


def test_the_regional_mask_is_what_is_common_on_either_side_and_follows_the_head():
    common, rare = [20.0, 0, 0], [30.0, 20, 20]
    prevalence = prevalence_of([np.array([common])] * 9 + [np.array([common, rare])])
    moved = np.eye(4)
    moved[:3, 3] = (100, -7, 3)
    grid = Grid.axial((60, 60, 90), 1.0, (55, -35, -25))
    mask = regional_mask(carried(prevalence, Region(moved), grid))
    points = np.array([common, [-20, 3, 0], [20, 6, 0], rare]) + moved[:3, 3]
    assert mask[*grid.indices_zyx(points).astype(int).T].tolist() == [True, True, False, False]


def test_the_flux_threshold_is_the_one_with_the_best_dice():
    flux = np.array([[[0, 10, 20, 30, 40, 50]]])
    assert best_threshold([(flux, flux >= 30, 3)]) == 21
