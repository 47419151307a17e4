import json
from pathlib import Path

import numpy as np
import pytest

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.local.dataset_import import import_dataset
from angioflow.records.errors import BadInputError
from tests.nnunet import SIDES, write_raw_dataset
from tests.phantoms import stored_as


def test_an_import_keeps_values_and_patients_and_stores_no_name(tmp_path, cli):
    raw = write_raw_dataset(tmp_path / "Dataset007_Sides", labels=SIDES)
    original = read_volume(raw / "labelsTr/Doe_2.nii.gz")
    write_nifti(raw / "labelsTr/Doe_2.nii.gz", stored_as(original))
    table = tmp_path / "who.csv"
    table.write_text("Case;Patient;Split\nDoe_0;Jane;\n\ndoe_1;Jane;\nDoe_2;John;Test\n")
    out = tmp_path / "out"
    (row,) = cli("dataset", "-o", out, "--import", raw, "--patients", table, "--json").rows
    assert (row["name"], row["training_patients"], row["training_scans"]) == (raw.name, 1, 2)
    folder = Path(row["folder"])
    labels = json.loads((folder / "dataset.json").read_text())["labels"]
    assert labels == {"background": 0, "R-ICA": 1, "unused_2": 2, "L-ICA": 3, "ignore": 4}
    (held_out,) = folder.glob("labelsTs/*")
    np.testing.assert_array_equal(read_volume(held_out).voxels, original.canonical().voxels)
    for file in filter(Path.is_file, out.rglob("*")):
        assert not any(name in bytes(file) + file.read_bytes() for name in (b"Doe_", b"Jane"))
    assert import_dataset(folder, out).test_patients == row["test_patients"]


def _relabelled(change):
    def spoil(raw):
        path = raw / "labelsTr/Doe_1.nii.gz"
        write_nifti(path, change(read_volume(path)))

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_relabelled(lambda v: Volume(v.voxels * 7, v.grid)), "Doe_1.nii.gz: It holds the value 7"),
        (_relabelled(lambda v: v.cropped((slice(1, None),) * 3)), "Doe_1.nii.gz: .* grid"),
        (lambda raw: (raw / "labelsTr/Doe_1.nii.gz").unlink(), "Doe_1.nii.gz is missing"),
        (
            lambda raw: (raw / "patients.csv").write_text("case,patient\nDoe_0,a"),
            "Doe_1 no patient",
        ),
    ],
)
def test_an_unsound_dataset_is_refused(tmp_path, spoil, message):
    raw = write_raw_dataset(tmp_path / "raw", cases=2)
    spoil(raw)
    with pytest.raises(BadInputError, match=message):
        import_dataset(raw, tmp_path / "out")
    assert not (tmp_path / "out/datasets").exists()
