"""Who is trained on and who is scored. One step on coarse phantoms shows that."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.local import lsa, models
from angioflow.local.lsa_phantom import phantom
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from angioflow.store.models import model_named
from angioflow.store.workspace import Workspace
from angioflow.trainer.lsa_plans import NETWORKS
from tests.black_blood.results import rows


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Subjects 0 and 1 are trained on, and 2, whose parent artery is labelled too, is the test."""
    folder = tmp_path_factory.mktemp("lsa") / "cohort"
    labels = phantom(folder, subjects=4, spacing_mm=(1.4, 1.4, 1.4)).labels
    drawn = read_volume(labels / "sub-002.nii.gz")
    drawn.voxels[4:8, 14:18, 21:43] = 5
    write_nifti(labels / "sub-002.nii.gz", drawn)
    return folder, run(folder, folder.parent / "workspace", ["train", "train", "test"], {})


@pytest.fixture
def workspace(first_run, tmp_path):
    return shutil.copytree(first_run[0].parent / "workspace", tmp_path / "workspace")


def run(folder, workspace, splits, more):
    lines = [f"images/sub-00{n}.nii.gz,p{n},{split}" for n, split in enumerate(splits)]
    (folder / "list.csv").write_text("\n".join(["study,patient,split", *lines]))
    flags = {"lsa.methods": ["small_unet"], "lsa.label_values": [1], "training.steps": 1}
    settings = load_settings(None, flags | more)
    return lsa.run([folder / "list.csv"], folder / "labels", workspace, settings)[0]


def test_a_later_comparison_takes_the_label_values_of_the_run(first_run, workspace):
    _, first = first_run
    judged = models.promote(first.model, workspace)
    assert rows(judged.table) == rows(first.table)


def test_a_test_subject_that_the_promoted_model_saw_is_named_as_left_out(first_run, workspace):
    folder, first = first_run
    again = run(folder, workspace, ["test", "train", "test"], {"promotion.against": first.model})
    assert again.test_scans == first.test_scans
    assert again.undertrained == [again.model, first.model]
    assert "promoted model was trained on" in again.left_out[str(folder / "images/sub-000.nii.gz")]
    assert "Scans left out: 1, a test subject" in Path(again.report).read_text()


def test_a_cohort_with_no_test_subject_is_told_how_to_get_one(first_run, workspace):
    with pytest.raises(BadInputError, match="manifest's column split"):
        run(first_run[0], workspace, ["train"] * 3, {})


def test_another_visit_of_a_training_subject_is_marked_under_a_new_name(first_run, workspace):
    folder, first = first_run
    visits = folder / "visits.csv"
    visits.write_text("study,patient\nimages/sub-003.nii.gz,new\nimages/sub-001.nii.gz,new")
    done = lsa.segment([visits], workspace, model=first.model)
    assert [scan.trained_on for scan in done.scans] == [True, True]


def test_another_test_subject_does_not_make_the_atlas_again(first_run, workspace):
    folder, first = first_run
    atlases = sorted(workspace.rglob("anatomy.nii.gz"))
    again = run(folder, workspace, ["train", "train", "test", "test"], {})
    assert (again.model, len(again.test_scans)) == (first.model, 2)
    assert sorted(workspace.rglob("anatomy.nii.gz")) == atlases


def test_the_papers_networks_train_and_predict(first_run, workspace, monkeypatch):
    names = ["highres", "unet"]
    for name in names:
        assert (NETWORKS[name].batch, NETWORKS[name].patch) == (4, [48, 48, 48])
        monkeypatch.setitem(NETWORKS, name, replace(NETWORKS[name], patch=[16, 16, 16]))
    result = run(first_run[0], workspace, ["train", "train", "test"], {"lsa.methods": names})
    assert result.undertrained == list(result.scores) == list(result.steps)
    assert [name.partition("-")[0] for name in result.steps] == names
    for name in result.steps:
        model = model_named(Workspace.open(workspace), name)
        assert "batches of 4 patches of 16 x 16 x 16" in model.training.method
        plan = json.loads((workspace / model.files["dataset.json"].key).read_text())
        assert plan["channel_names"] == {"0": "denoised", "1": "regional_mask"}
