"""The crop of scans as other tools leave them."""

import numpy as np
import pytest

from angioflow.black_blood.crop import cropped
from angioflow.black_blood.geometry import TERRITORY_MM, Region
from angioflow.imaging.volume import Volume
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject
from angioflow.records.errors import BadInputError


@pytest.fixture(scope="module")
def made():
    subject = simulate_subject(BlackBloodSettings(spacing_mm=(0.8, 0.8, 0.8)), 30)
    scan, region = subject.scan.canonical(), Region(subject.region)
    return scan, region, cropped(scan, region)


def test_a_scan_stored_around_a_mean_of_zero_gives_the_same_crop(made):
    scan, region, plain = made
    voxels = (scan.voxels - scan.voxels.mean()) / scan.voxels.std()
    cut = cropped(Volume(voxels, scan.grid), region)
    assert cut.noise == pytest.approx(plain.noise, rel=0.02)
    assert np.abs(cut.denoised.voxels - plain.denoised.voxels).mean() < 5


def test_zero_padding_does_not_count_as_scanned(made):
    scan, region, plain = made
    low_mm, high_mm = TERRITORY_MM[2]
    share = (region.coordinate_mm(2, scan.grid) - low_mm) / (high_mm - low_mm)
    cut = cropped(Volume(scan.voxels * (share < 0.65), scan.grid), region)
    assert plain.covered > 0.99
    assert cut.covered == pytest.approx(0.65, abs=0.06)
    with pytest.raises(BadInputError, match="too little"):
        cropped(Volume(scan.voxels * (share < 0.3), scan.grid), region)


def test_a_scan_of_one_hemisphere_is_refused(made):
    scan, region, _ = made
    one_side = scan.cropped(region.box(((-9, 46), (-28, 30), (-28, 34)), scan.grid))
    with pytest.raises(BadInputError, match="on one side or both"):
        cropped(one_side, region)
