import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from scipy.ndimage import gaussian_filter
from skimage.transform import resize as skimage_resize

from angioflow.imaging.volume import Grid, Volume
from angioflow.networks.plans import NetworkPlan
from angioflow.networks.preprocess import as_trained, network_input, network_target
from angioflow.networks.resize import axis_matrix, resize
from angioflow.records.errors import BadInputError
from tests.nnunet import description_of, residual_plans

sizes = st.tuples(*[st.integers(2, 40)] * 3)


@given(old=sizes, new=sizes, order=st.sampled_from([1, 3]))
def test_resizing_by_axis_equals_scikit_image(old, new, order):
    values = np.random.default_rng(0).normal(size=old).astype(np.float32)
    ours = resize(torch.from_numpy(values), list(map(axis_matrix, old, new, [order] * 3)))
    theirs = skimage_resize(values, new, order, mode="edge", clip=False, anti_aliasing=False)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("spacing", "changes"),
    [
        ((1.3, 0.7, 0.9), {}),
        ((3.7, 0.8, 0.8), {}),
        ((1, 1, 1), {"normalization_schemes": ["ZScoreNormalization"]}),
        (
            (1.3, 1, 1),
            {"normalization_schemes": ["ZScoreNormalization"], "use_mask_for_norm": [True]},
        ),
    ],
)
def test_input_and_target_equal_those_of_nnunet(spacing, changes):
    smooth = gaussian_filter(np.random.default_rng(0).normal(size=(17, 26, 31)), 2)
    hu = (200 + 4000 * smooth).astype(np.float32)
    hu[:, :3], hu[:5, :9, :9] = 0, 0
    labels = np.digitize(hu, [300, 400]).astype(np.uint8)
    plan = NetworkPlan(residual_plans(**changes), description_of())
    manager = PlansManager(plan.plans)
    image, target, _ = DefaultPreprocessor(verbose=False).run_case_npy(
        hu[None],
        labels[None].astype(np.int16),
        {"spacing": spacing},
        manager,
        manager.get_configuration("3d_fullres"),
        plan.description,
    )
    if "use_mask_for_norm" not in changes:
        target = target.clip(0)  # Its loader does the same.

    grid = Grid.axial(hu.shape, spacing)
    scan = Volume(hu, grid)
    # Across thick slices, nnU-Net clips the spline's overshoot to each slice's own range.
    assert np.mean(np.abs(network_input([scan], plan).image.numpy() - image) < 1e-3) > 0.99
    assert np.mean(network_target(scan, Volume(labels, grid), plan) == target[0]) > 0.995


def test_a_scan_too_large_at_the_models_spacing_is_refused():
    scan = Volume(np.ones((20, 20, 20)), Grid.axial((20, 20, 20), 500))
    with pytest.raises(BadInputError, match="10000 x 10000 x 10000 mm"):
        network_input([scan], NetworkPlan(residual_plans(), description_of()))


def test_axes_run_as_the_orientation_and_the_plans_say():
    plans = residual_plans() | {"transpose_forward": [2, 0, 1]}
    volume = Volume(np.zeros((2, 3, 4)), Grid.axial((2, 3, 4), 1))
    turned = as_trained(volume, "RAS", NetworkPlan(plans, description_of()))
    steps_lps = turned.grid.index_to_lps[:3, :3].T
    np.testing.assert_array_equal(steps_lps, [[-1, 0, 0], [0, 0, 1], [0, -1, 0]])
