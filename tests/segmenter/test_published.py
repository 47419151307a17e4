"""The paper's weights, stood in for by a folder of the same layout with random ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Grid, Volume
from angioflow.local.models import import_published
from angioflow.local.segment import segment
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from tests.nnunet import (
    description_of,
    residual_plans,
    stock_labels,
    stock_predictor,
    write_results,
)
from tests.phantoms import TINY, simulate

RESULTS = "nnUNetTrainer__nnUNetResEncUNetLPlans__3d_fullres"


def test_the_download_is_found_licensed_and_run_as_its_authors_do(tmp_path):
    weights = tmp_path / "atlases_and_weights/weights"
    for name, scheme in (("241_A", "ZScore"), ("242_B", "CT"), ("201_TopCoW", "CT")):
        plans = residual_plans(
            spacing=[0.468] * 3, normalization_schemes=[f"{scheme}Normalization"]
        )
        write_results(weights / f"Dataset{name}" / RESULTS, plans, description_of())
    folder = weights / "Dataset241_A" / RESULTS
    (folder / "fold_all/checkpoint_final.pth").write_text("not the one that they use")
    listed = import_published(tmp_path, tmp_path / "out")
    assert [each.model for each in listed] == ["dynavessel-241", "dynavessel-242"]
    assert "CC BY-NC-SA 4.0" in listed[0].licence
    assert "no commercial use" in Path(listed[0].report).read_text()

    hu = simulate(**TINY).frame(2).voxels[20:34, 25:45, 22:36]
    write_nifti(
        scan := tmp_path / "scan.nii.gz", Volume(hu, Grid.axial(hu.shape, (0.6, 0.55, 0.5)))
    )
    image = sitk.ReadImage(scan)
    size = np.rint(np.multiply(image.GetSize(), image.GetSpacing()) / 0.468).astype(int).tolist()
    even = sitk.Resample(
        image, size, sitk.Transform(), sitk.sitkLinear, image.GetOrigin(), [0.468] * 3
    )
    sitk.WriteImage(even, tmp_path / "even.nii.gz")
    theirs = stock_labels(stock_predictor(folder), tmp_path / "even.nii.gz", tmp_path / "s.nii.gz")
    theirs = sitk.Resample(sitk.ReadImage(theirs), image, interpolator=sitk.sitkNearestNeighbor)
    theirs = sitk.GetArrayFromImage(theirs)

    settings = load_settings(None, {"recipe": "paper", "segmentation.precision": "float32"})
    (result,), _ = segment([scan], tmp_path / "out", settings, model="dynavessel-241")
    assert 0.05 < np.mean(theirs == theirs.max()) < 0.95
    assert np.mean((read_volume(Path(result.labels)).voxels == theirs)[1:-1, 1:-1, 1:-1]) > 0.99

    shutil.rmtree(weights)
    with pytest.raises(BadInputError, match="Dataset241"):
        import_published(tmp_path, tmp_path / "out")
