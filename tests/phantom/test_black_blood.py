import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from angioflow.imaging.coarse import components
from angioflow.imaging.volume import transform_points
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject
from angioflow.records.errors import BadInputError


def simulated(seed=0, **settings):
    return simulate_subject(BlackBloodSettings(**settings), seed)


def at(volume, points_mm):
    return volume.voxels[tuple(np.rint(volume.grid.indices_zyx(points_mm)).astype(int).T)]


@pytest.mark.parametrize(
    ("seed", "spacing_mm"), list(enumerate([(0.5, 0.3, 0.3), (0.5,) * 3, (0.8,) * 3, (1.5,) * 3]))
)
def test_each_stem_is_one_piece_of_label_on_its_own_side(seed, spacing_mm):
    subject = simulated(seed, spacing_mm=spacing_mm)
    pieces = components(subject.labels.voxels)
    assert pieces.max() == sum(side.stems for side in subject.hemispheres.values())
    for side, arteries in subject.hemispheres.items():
        assert arteries.stems >= 3
        for line in arteries.lines:
            assert at(subject.labels, line.points_mm[2:]).all()
            x_mm = transform_points(np.linalg.inv(subject.region), line.points_mm)[:, 0]
            assert ((x_mm > 0) == (side == "left")).all()


def test_the_labels_hold_the_volume_that_the_truth_states():
    subject = simulated(spacing_mm=(0.3, 0.3, 0.3), stems=(5, 0))
    left, right = subject.hemispheres["left"], subject.hemispheres["right"]
    labelled_mm3 = subject.labels.voxels.sum() * subject.labels.grid.voxel_mm3
    assert labelled_mm3 == pytest.approx(np.pi * left.radius_mm**2 * left.length_mm, rel=0.15)
    assert left.stems == 5
    assert 1 < left.tortuosity < 1.3
    assert (right.stems, right.branches, right.length_mm, right.radius_mm) == (0, 0, 0, None)


def test_noise_changes_nothing_else_and_arteries_are_dark():
    clean, noisy = simulated(noise=0), simulated(noise=0.1)
    np.testing.assert_array_equal(clean.labels.voxels, noisy.labels.voxels)
    np.testing.assert_array_equal(noisy.scan.voxels, simulated(noise=0.1).scan.voxels)
    white = np.percentile(clean.scan.voxels, 80)
    noise = (noisy.scan.voxels - clean.scan.voxels)[clean.scan.voxels > 0.6 * white].std()
    assert noise / white == pytest.approx(0.1, rel=0.12)
    labels = clean.labels.voxels > 0
    around = ndimage.binary_dilation(labels, iterations=3) & ~labels
    assert clean.scan.voxels[labels].mean() < 0.75 * clean.scan.voxels[around].mean()


def test_stems_that_do_not_fit_are_refused_unless_they_may_crowd():
    with pytest.raises(BadInputError, match="12 stems do not fit"):
        simulated(stems=(12, 0), spacing_mm=(1, 1, 1))
    subject = simulated(stems=(12, 0), spacing_mm=(1, 1, 1), crowded=True)
    origins_mm = [line.points_mm[0] for line in subject.hemispheres["left"].stem_lines]
    assert len(origins_mm) == 12
    assert np.sort(cdist(origins_mm, origins_mm))[:, 1].min() < 2


def test_too_many_voxels_are_refused():
    with pytest.raises(BadInputError, match="the limit is"):
        simulated(whole_head=True, spacing_mm=(0.2, 0.2, 0.2))
