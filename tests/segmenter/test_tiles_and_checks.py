import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nnunetv2.inference.sliding_window_prediction import compute_steps_for_sliding_window

from angioflow.imaging.files import read_volume
from angioflow.imaging.head_region import head_mask, head_region
from angioflow.imaging.volume import Grid, Volume
from angioflow.networks.plans import NetworkPlan
from angioflow.networks.preprocess import NetworkInput
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY_VEIN
from angioflow.segmenter.decision import Decision
from angioflow.segmenter.label_checks import label_findings
from angioflow.segmenter.predictor import Labelling
from angioflow.segmenter.scan_checks import scan_warnings
from angioflow.segmenter.sliding_window import label_volume, tile_starts
from tests.nnunet import description_of, residual_plans
from tests.phantoms import simulate

PLAN = NetworkPlan(residual_plans(), description_of())
overlaps = st.sampled_from([0, 0.1, 0.5, 0.75])


@given(tile=st.integers(4, 64), more=st.integers(0, 300), overlap=overlaps)
def test_tiles_lie_where_nnunet_puts_them(tile, more, overlap):
    (stock,) = compute_steps_for_sliding_window([tile + more], [tile], 1 - overlap)
    assert tile_starts(tile + more, tile, overlap) == stock


@given(shape=st.tuples(*[st.integers(1, 20)] * 3), overlap=overlaps.filter(lambda o: o < 0.6))
def test_every_voxel_gets_its_own_label_whatever_the_tiling(shape, overlap):
    wanted = np.random.default_rng(0).integers(5, size=shape)
    image = torch.from_numpy(wanted).float()[None]
    source = NetworkInput(image, [np.eye(n) for n in shape], Grid.axial(shape, 1.0))

    def forward(tile, start):
        inside = np.maximum(start, 0)
        assert tile[0][tuple(inside - start)] == wanted[tuple(inside)]
        return torch.cat([(tile == value).float() for value in range(5)])

    labels = label_volume(source, forward, (8, 6, 10), overlap, decide=Decision())
    np.testing.assert_array_equal(labels, wanted)


def test_the_head_region_holds_every_vessel_and_leaves_out_air():
    phantom = simulate(shape=(130, 170, 150), cone=True)
    scan = phantom.frame(phantom.arterial_frame)
    inside = head_mask(head_region(scan), scan).voxels
    assert inside[phantom.labels(phantom.arterial_frame).voxels > 0].all()
    assert inside.mean() < 0.4


def test_a_scan_like_the_training_data_gets_no_warning():
    phantom = simulate()
    assert scan_warnings(phantom.frame(phantom.arterial_frame), PLAN) == []


@pytest.mark.parametrize("scheme", ["CTNormalization", "ZScoreNormalization"])
@pytest.mark.parametrize(
    ("options", "offset_hu", "words"), [({"contrast_hu": 0}, 0, "no contrast"), ({}, 1024, "HU")]
)
def test_a_ct_model_refuses_what_is_no_cta(options, offset_hu, words, scheme):
    scan, plans = simulate(**options).frame(3), residual_plans()
    scan = Volume(scan.voxels + offset_hu, scan.grid)
    plans["configurations"]["3d_fullres"]["normalization_schemes"] = [scheme]
    with pytest.raises(BadInputError, match=words):
        scan_warnings(scan, NetworkPlan(plans, description_of() | {"channel_names": {"0": "CTA"}}))
    if scheme != "CTNormalization":
        mri = description_of() | {"channel_names": {"0": "TOF-MRA"}}
        assert scan_warnings(scan, NetworkPlan(plans, mri)) == []


def test_labels_that_cannot_be_a_heads_vessels_fail():
    labels = simulate().labels(3)
    assert label_findings(Labelling(labels, 1), ARTERY_VEIN) == []
    for value in (0, 1):
        even = Volume(np.full_like(labels.voxels, value), labels.grid)
        (finding,) = label_findings(Labelling(even, 1), ARTERY_VEIN)
        assert finding.verdict == "fail"


def test_thick_slices_get_their_warning_though_ingest_resampled_them():
    warnings = scan_warnings(simulate().frame(3), PLAN, widest_gap_mm=5)
    assert any("5 mm apart" in warning for warning in warnings)


def test_a_real_unenhanced_head_is_refused(public_data):
    scan = read_volume(public_data / "head_ct/cranium.nii.gz")
    with pytest.raises(BadInputError, match="no contrast"):
        scan_warnings(scan, PLAN)
