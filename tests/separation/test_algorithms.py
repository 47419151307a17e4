import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from angioflow.imaging.ct import NO_DATA
from angioflow.separation.algorithm_1 import suppress
from angioflow.separation.curve_fit import fit_curves
from angioflow.separation.piece_graph import seeded_forest
from angioflow.separation.series import fill_gaps
from angioflow.vessels.bolus import Bolus, find_bolus

TIMES_S = np.array([0.0, 4, 6, 8, 10, 13, 17, 25])
ARTERY_HU = np.array([0.0, 90, 400, 310, 150, 70, 50, 40])
VEIN_HU = np.array([0.0, 0, 10, 70, 220, 300, 160, 60])


def test_algorithm_1_gives_each_voxel_to_the_brighter_phase_and_ties_to_neither():
    artery, vein = suppress(np.array([300, 20, 150]), np.array([40, 250, 150]))
    assert (artery.tolist(), vein.tolist()) == ([300, 0, 0], [0, 250, 0])


def test_gaps_are_interpolated_in_time_and_held_at_the_ends():
    gap = NO_DATA
    hu = np.array([[0, gap, gap, 5], [gap, 7, gap, 5], [30, gap, gap, 5]], np.int16)
    voxels, missing = fill_gaps(hu, np.array([0.0, 1, 3]))
    assert hu.T.tolist() == [[0, 10, 30], [7, 7, 7], [0, 0, 0], [5, 5, 5]]
    assert (voxels.tolist(), missing.sum(axis=0).tolist()) == ([0, 1, 2], [1, 2, 3])


@given(st.integers(0, 1000), st.floats(0.05, 0.95))
def test_curves_are_found_whichever_kind_holds_most_voxels(seed, arterial_share):
    rng = np.random.default_rng(seed)
    curves = np.where(rng.random(3000) < arterial_share, ARTERY_HU[:, None], VEIN_HU[:, None])
    bolus = find_bolus(40 + curves + rng.normal(0, 10, curves.shape), TIMES_S)
    assert bolus.artery_hu == pytest.approx(ARTERY_HU, abs=25)
    assert bolus.vein_hu == pytest.approx(VEIN_HU, abs=25)
    assert (bolus.arterial_frame, bolus.venous_frame) == (2, 5)


def test_the_fit_recovers_enhancement_and_timing_whatever_the_baseline():
    hu = np.zeros((8, 5000))
    hu[:, 0], hu[:, 1], hu[3, 2] = 900 + ARTERY_HU, -50 + VEIN_HU / 2, 400
    fit = fit_curves(hu.astype(np.int16), Bolus(ARTERY_HU, VEIN_HU), np.ones(5000, bool))
    points = fit.points[:, :2]
    assert fit.plane.lateness(points) == pytest.approx([0, 1], abs=1e-3)
    assert np.hypot(*points) / fit.plane.gains == pytest.approx([400, 150], abs=0.5)
    assert fit.misfit_hu[:2].max() < 1 < 100 < fit.misfit_hu[2]


def test_a_chain_between_two_seeds_breaks_at_its_worst_link():
    links = np.array([[0, 1, 2, 3], [1, 2, 3, 4]])
    forest = seeded_forest(links, np.array([0.1, 0.2, 0.9, 0.0]), np.isin(range(5), [0, 4]))
    assert sorted(map(sorted, forest.T.tolist())) == [[0, 1], [1, 2], [3, 4]]
