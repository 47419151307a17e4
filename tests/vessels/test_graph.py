import csv

import numpy as np
import pytest

from angioflow.imaging.files import read_volume
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Volume
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY_VEIN
from angioflow.vessels.components import count_components
from angioflow.vessels.graph import forest_of, forests_of
from angioflow.vessels.morphometry import write_morphometry
from angioflow.vessels.swc import read_swc, write_swc
from tests.shapes import blobs, curve_length_mm, segment, stored_otherwise, tubes

TURN = np.linspace(0, 1, 600)[:, None]
CURVES = {
    "straight": segment((20.1, 20.15, 4), (20.1, 20.15, 36)),
    "oblique": segment((5, 8, 4), (34, 21, 35)),
    "shallow": segment((4, 18, 16), (36, 23, 20)),
    "arc": np.hstack([20 + 14 * np.cos(4 * TURN), 20 + 14 * np.sin(4 * TURN), 10 + 15 * TURN]),
    "helix": np.hstack([20 + 4 * np.cos(20 * TURN), 20 + 4 * np.sin(20 * TURN), 4 + 32 * TURN]),
}


@pytest.fixture(scope="module")
def tree():
    """A trunk that forks, with one arm that forks again."""
    return tubes(
        (segment((20, 20, 4), (20, 20, 16)), 2.5),
        (segment((20, 20, 16), (6, 20, 30)), 1.2),
        (segment((20, 20, 16), (28, 20, 26)), 1.5),
        (segment((28, 20, 26), (28, 10, 35)), 0.8),
        (segment((28, 20, 26), (34, 28, 35)), 0.8),
    )


@pytest.mark.parametrize("radius_mm", [0.6, 1.0, 2.0])
@pytest.mark.parametrize("name", CURVES)
def test_a_tube_is_one_branch_of_the_true_length_and_radius(name, radius_mm):
    curve = CURVES[name]
    (branch,) = forest_of(tubes((curve, radius_mm))).branches
    length_mm = curve_length_mm(curve)
    assert branch.length_mm == pytest.approx(length_mm, rel=0.04)
    assert branch.radius_mm == pytest.approx(radius_mm, abs=0.1)
    chord_mm = np.linalg.norm(curve[-1] - curve[0])
    assert branch.tortuosity == pytest.approx(length_mm / chord_mm, rel=0.04)


def test_a_tree_is_rooted_at_its_trunk(tree):
    forest = forest_of(tree)
    assert np.linalg.norm(forest.points_mm[0] - (20, 20, 4)) < 1
    assert sorted(branch.order for branch in forest.branches) == [1, 2, 2, 3, 3]
    assert forest.beyond(1) == [1, 2, 3, 4, 5]
    (arm,) = forest.nearest_branch(np.array([[25.0, 20, 22]]))
    assert len(forest.beyond(arm)) == 3
    assert forest.beyond(6) == []


def test_the_rim_of_a_trunk_does_not_go_to_its_twig():
    trunk, twig = segment((20, 20, 6), (20, 20, 34)), segment((20, 20, 20), (36, 20, 20))
    forest = forest_of(tubes((trunk, 4), (twig, 0.6)))
    rim, tip = forest.nearest_branch(np.array([[23.0, 20, 22.5], [34, 20, 20]]))
    assert forest.branches[rim - 1].radius_mm > 3
    assert forest.branches[tip - 1].radius_mm < 1


def test_a_loop_is_broken_where_it_is_thinnest():
    angle = 2 * np.pi * TURN
    ring = np.hstack([20 + 12 * np.cos(angle), 20 + 0 * angle, 20 + 12 * np.sin(angle)])
    (branch,) = forest_of(tubes((ring, 0.6), (ring[25:-25], 1.5))).branches
    assert np.linalg.norm(branch.points_mm[[0, -1]] - ring[0], axis=1).max() < 3


def test_an_aneurysm_a_flat_sinus_and_a_cavity_add_no_branches():
    sac = tubes((CURVES["straight"], 1.5), (np.array([[24.0, 20, 20]]), 4.5))
    sinus = tubes(*[(CURVES["oblique"] + (0, y, 0), 2) for y in np.linspace(-3, 3, 9)])
    hollow = tubes((CURVES["straight"], 3))
    hollow.voxels[28, 50, 40] = False
    for mask in (sac, sinus, hollow):
        assert len(forest_of(mask).branches) == 1
    assert forest_of(hollow).radius_mm[3:-3].min() > 2.8


def test_storage_order_changes_nothing(tree):
    expected = forest_of(tree)
    for other in list(stored_otherwise(tree))[::5]:
        forest = forest_of(other)
        assert np.array_equal(forest.parent, expected.parent)
        assert np.allclose(forest.points_mm, expected.points_mm)


@pytest.mark.parametrize("seed", range(6))
def test_each_piece_becomes_one_tree(seed):
    mask = blobs(seed, share=0.03 + 0.05 * seed, blur=0.7)
    forest = forest_of(mask)
    assert (forest.parent < 0).sum() == count_components(VoxelSet.of(mask.voxels, mask.grid))
    assert (forest.parent < np.arange(len(forest.parent))).all()
    assert (forest.radius_mm > 0).all()
    assert sum(b.length_mm for b in forest.branches) == pytest.approx(forest.length_mm)


def test_branch_numbers_are_unique_and_survive_the_files(tree, tmp_path):
    labels = tree.voxels.astype(np.uint8)
    labels[5:50, 3, 3] = 2
    forests = forests_of(Volume(labels, tree.grid), ARTERY_VEIN)
    for name, forest in forests.items():
        write_swc(tmp_path / f"{name}.swc", forest)
        again = read_swc(tmp_path / f"{name}.swc")
        assert np.array_equal(again.branch, forest.branch)
        assert np.allclose(again.points_mm, forest.points_mm, atol=1e-3)
    write_morphometry(tmp_path / "branches.csv", forests)
    rows = list(csv.DictReader((tmp_path / "branches.csv").read_text("utf-8-sig").splitlines()))
    assert [row["branch"] for row in rows] == list("123456")
    assert (rows[5]["structure"], rows[5]["parent"]) == ("vein", "")
    assert float(rows[5]["length_mm"]) == pytest.approx(44 * 0.7, abs=0.35)


def test_an_empty_mask_gives_an_empty_forest(tree, tmp_path):
    write_swc(tmp_path / "none.swc", forest_of(Volume(tree.voxels & False, tree.grid)))
    forest = read_swc(tmp_path / "none.swc")
    assert (forest.branches, forest.length_mm) == ([], 0)
    assert forest.nearest_branch(np.zeros((1, 3))).tolist() == [0]


def test_a_damaged_swc_file_is_refused(tmp_path):
    (tmp_path / "cut.swc").write_text("# first_branch 1\n1 0 1 2 3 1 -1\n2 0 1")
    with pytest.raises(BadInputError, match=r"cut\.swc"):
        read_swc(tmp_path / "cut.swc")


def test_real_arteries_are_rooted_in_a_neck_vessel(public_data):
    labels = read_volume(public_data / "topbrain_labels/topcow_ct_002.nii.gz")
    forest = forest_of(Volume((labels.voxels > 0) & (labels.voxels < 35), labels.grid))
    root = np.rint(labels.grid.indices_zyx(forest.points_mm[0])).astype(int)
    carotids_and_vertebrals = (4, 6, 23, 24)
    assert labels.voxels[tuple(root)] in carotids_and_vertebrals
