import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from angioflow.imaging.coarse import binned
from angioflow.imaging.ct import as_ct
from angioflow.imaging.files import read_volume
from angioflow.imaging.resample import resample, resample_labels
from angioflow.imaging.tube_voltage import with_bone_gain
from angioflow.imaging.volume import Grid, Volume
from angioflow.imaging.zones import Zone
from angioflow.phantom.anatomy import Part
from angioflow.records.errors import BadInputError
from angioflow.registration.ants_engine import ants_matrix
from angioflow.registration.gauss_newton import pyramid
from angioflow.registration.head import head_zones
from angioflow.registration.ruined_frames import ruined_frames
from angioflow.registration.series import align_series
from tests.phantoms import simulate, transform_error_mm


def pyramids(phantom):
    frames = (phantom.frame(n) for n in range(len(phantom.times_s)))
    return [pyramid(as_ct(Volume(frame.voxels.copy(), frame.grid))) for frame in frames]


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 50, "motion": 5},
        {"seed": 51, "jaw_motion": 4},
        {"seed": 56, "unenhanced_first": True, "motion": 3},
        {"seed": 52, "cone": True, "clip": True},
    ],
    ids=str,
)
def test_poses_are_found_to_a_twentieth_of_a_millimetre(options):
    phantom = simulate(**options)
    found = align_series(pyramids(phantom), np.array(phantom.times_s))
    assert abs(found.reference_frame - phantom.arterial_frame) <= 1
    assert not found.ruined.any()
    errors_mm = [
        transform_error_mm(phantom, found.reference_frame, frame, matrix)
        for frame, matrix in enumerate(found.matrices)
    ]
    assert np.mean(errors_mm) < 0.05


def test_a_frame_with_another_origin_is_still_found():
    phantom = simulate(seed=53, frames=5)
    frames = pyramids(phantom)
    shift = np.eye(4)
    shift[:3, 3] = (60, -45, 300)
    frames[4] = [
        Volume(v.voxels, Grid(v.grid.shape, shift @ v.grid.index_to_lps)) for v in frames[4]
    ]
    found = align_series(frames, np.array(phantom.times_s))
    matrix = np.linalg.inv(shift) @ found.matrices[4]
    assert transform_error_mm(phantom, found.reference_frame, 4, matrix) < 0.1


def test_ants_gives_the_same_map_in_the_same_direction():
    phantom = simulate(seed=54, frames=3, motion=3, head_mm=90, spacing_mm=1.3)
    matrix = ants_matrix(phantom.frame(1), phantom.frame(2), "Rigid")
    assert transform_error_mm(phantom, 1, 2, np.eye(4)) > 1.5
    assert transform_error_mm(phantom, 1, 2, matrix) < 0.4


@pytest.mark.parametrize("frame", [0, 3])
def test_zones_hold_the_sinuses_and_not_the_scalp_with_or_without_contrast(frame):
    phantom = simulate(seed=55, bone_flap=True)
    parts = phantom.parts(frame)
    zones = resample_labels(head_zones(phantom.frame(frame)), parts.grid).voxels
    assert np.mean(zones[parts.voxels == Part.SINUS] != Zone.OUTSIDE) > 0.97
    assert np.mean(zones[parts.voxels == Part.SCALP_VESSEL] == Zone.CRANIAL) < 0.01


@pytest.mark.parametrize(
    "head",
    ["cranium", "dental_metal", "haemorrhage", "thick_slices", "thick_vault", "visible_human_male"],
)
def test_a_real_cranium_has_a_brains_volume_in_any_pose_and_with_noise(public_data, head):
    ct = binned(as_ct(read_volume(public_data / f"head_ct/{head}.nii.gz")), 2)
    rng, pose = np.random.default_rng(len(head)), np.eye(4)
    pose[:3, :3], pose[:3, 3] = (
        Rotation.random(rng=rng).as_matrix(),
        ct.grid.corners_mm().mean(axis=0),
    )
    posed = resample(ct, Grid.axial((130,) * 3, 2.0, -130), pose, fill=-1000)
    noisy = (np.maximum(posed.voxels, -1000) + rng.normal(0, 35, posed.grid.shape)).astype(np.int16)
    zones = head_zones(Volume(noisy, posed.grid))
    assert 1100 < np.sum(zones.voxels == Zone.CRANIAL) * zones.grid.voxel_mm3 / 1000 < 1900


def test_a_scan_with_no_skull_is_refused():
    water = np.random.default_rng(0).normal(0, 10, (40, 50, 60)).astype(np.int16)
    with pytest.raises(BadInputError, match="No skull"):
        head_zones(Volume(water, Grid.axial(water.shape, 2.0)))


@pytest.mark.parametrize("gain", [1, 0.75])
def test_a_thin_sliced_first_scan_is_told_by_its_tube_voltage(gain):
    """Noise stands in for what another scan's kernel leaves. In one scan that ruins a frame."""
    phantom = simulate(seed=53, frames=5)
    first = phantom.frame(0)
    noise = np.random.default_rng(0).normal(0, 220, first.grid.shape) * (first.voxels > 200)
    hu = (with_bone_gain(first.voxels, gain) + noise).astype(np.int16)
    frames = [pyramid(as_ct(Volume(hu, first.grid))), *pyramids(phantom)[1:]]
    found = align_series(frames, np.array(phantom.times_s))
    assert 45 < found.misfit_hu[0] < 112
    assert found.ruined.tolist() == [gain == 1, False, False, False, False]


def test_a_blurred_first_frame_is_not_taken_for_a_plain_scan():
    phantom = simulate(seed=57, frames=4, head_mm=100)
    first = phantom.frame(0)
    blurred = Volume(ndimage.gaussian_filter(first.voxels, 1.1), first.grid)
    found = align_series([pyramid(blurred), *pyramids(phantom)[1:]], np.array(phantom.times_s))
    assert found.misfit_hu[0] < 112
    assert found.ruined[0]


def test_a_plain_first_scan_may_fit_less_well_than_the_phases():
    rng = np.random.default_rng(0)
    skull_hu = rng.normal(600, 500, 5000) + rng.normal(0, [[75], [10], [10], [10]], (4, 5000))
    assert ruined_frames(skull_hu).tolist() == [True, False, False, False]
    assert not ruined_frames(skull_hu, plain_first=True).any()
