import itertools

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from angioflow.imaging.ct import NO_DATA, as_ct
from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import read_frames, write_nifti
from angioflow.imaging.resample import resample
from angioflow.imaging.volume import Grid, Volume
from angioflow.records.errors import BadInputError

ORDERS = list(itertools.permutations(range(3)))


def ramp():
    grid = Grid.axial((6, 10, 14), (2.0, 0.7, 0.5), (-3, 4, 11))
    return Volume(np.arange(840, dtype=np.int16).reshape(grid.shape), grid)


def stored_as(volume, order, flips):
    matrix = np.eye(4)
    matrix[:3, :3] = np.eye(3)[:, order] * np.where(flips, -1, 1)
    return volume.oriented_like(Grid((1, 1, 1), matrix))


@given(st.sampled_from(ORDERS), st.tuples(*[st.booleans()] * 3))
def test_reorienting_moves_no_voxel_in_the_patient(order, flips):
    stored = stored_as(ramp(), order, flips)
    index = np.argwhere(stored.voxels == 140 * 2 + 14 * 3 + 5)[0]
    assert stored.grid.points_mm(index) == pytest.approx([-3 + 2.5, 4 + 2.1, 11 + 4])
    assert np.array_equal(stored.canonical().voxels, ramp().voxels)
    assert stored.canonical().grid.matches(ramp().grid)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
def test_itk_places_our_files_and_we_place_its(tmp_path, order, suffix):
    stored = stored_as(ramp(), order, (True, False, True))
    write_nifti(tmp_path / "ours.nii.gz", stored)
    image = sitk.ReadImage(tmp_path / "ours.nii.gz")
    assert image[image.TransformPhysicalPointToIndex((-0.5, 6.1, 15))] == 327
    sitk.WriteImage(image, tmp_path / f"theirs{suffix}")
    again = read_volume(tmp_path / f"theirs{suffix}")
    assert again.grid.matches(stored.grid)
    assert np.array_equal(again.voxels, stored.voxels)


def test_4d_scaled_big_endian_file_reads_as_nibabel_does(tmp_path):
    data = np.random.default_rng(0).normal(0, 300, (5, 4, 3, 2))
    header = nib.Nifti1Header(endianness=">")
    nib.save(nib.Nifti1Image(data, np.eye(4), header, dtype=np.int16), tmp_path / "a.nii.gz")
    frames = np.stack([frame.voxels for frame in read_frames(tmp_path / "a.nii.gz")])
    assert frames == pytest.approx(nib.load(tmp_path / "a.nii.gz").get_fdata().T, abs=1e-3)


def test_lengths_in_metres_are_refused(tmp_path):
    image = nib.Nifti1Image(ramp().voxels, np.diag([0.001, 0.001, 0.001, 1]))
    image.header.set_xyzt_units("meter", "sec")
    nib.save(image, tmp_path / "a.nii")
    with pytest.raises(BadInputError, match="Save it in millimetres"):
        read_volume(tmp_path / "a.nii")


@pytest.mark.parametrize("damage", [lambda b: b[:-200], lambda b: b[:-8] + bytes(8)])
def test_a_cut_or_corrupt_file_is_named(tmp_path, damage):
    path = tmp_path / "a.nii.gz"
    write_nifti(path, ramp())
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BadInputError, match=r"a\.nii\.gz: The file is cut off or damaged"):
        read_volume(path)


@given(st.integers(0, 1000))
def test_resampling_agrees_with_itk(seed):
    rng = np.random.default_rng(seed)
    source = Volume(rng.normal(size=(6, 10, 14)).astype(np.float32), ramp().grid)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rng.normal(0, 0.05, 3)).as_matrix()
    matrix[:3, 3] = rng.normal(0, 1, 3)
    image = sitk.GetImageFromArray(source.voxels)
    image.SetSpacing((0.5, 0.7, 2.0))
    image.SetOrigin((-3, 4, 11))
    transform = sitk.AffineTransform(matrix[:3, :3].ravel(), matrix[:3, 3])
    expected = sitk.GetArrayFromImage(sitk.Resample(image, transform, sitk.sitkLinear, -7))
    moved = resample(source, source.grid, matrix, fill=-7).voxels
    assert moved == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("padding", [-3024, -2048, -1024, 0])
def test_padding_is_found_and_never_blended_into_tissue(padding):
    hu = np.random.default_rng(0).integers(1, 60, (8, 30, 30)).astype(np.int16)
    z, y, x = np.indices(hu.shape)
    outside = np.hypot(y - 14.5, x - 14.5) > 5 + 2 * np.minimum(z, 7 - z)
    hu[outside] = hu[4, 15, 15] = padding
    ct = as_ct(Volume(hu, Grid.axial(hu.shape, 1.0)))
    assert np.array_equal(ct.voxels == NO_DATA, outside)
    ct.voxels[4, 15, 15] = 30
    moved = resample(ct, ct.grid.subgrid(hu.shape, 0.4), fill=NO_DATA).voxels
    assert moved[moved != NO_DATA].min() >= 1
