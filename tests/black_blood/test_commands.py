"""`angioflow lsa` as a user runs it, on phantoms, with one short training for all tests."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from angioflow import api
from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.local import lsa, models
from angioflow.local.forget import forget
from angioflow.local.prune import prune
from angioflow.local.segment import segment as segment_cta
from angioflow.phantom.black_blood import BlackBloodSettings, simulate_subject
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import REGIONAL_MASK
from angioflow.store.models import model_named
from angioflow.store.workspace import Workspace
from tests.black_blood.results import dice, only, rows
from tests.properties.orientations import (
    assert_same_in_space,
    assert_stored_like,
    other_ways,
    write_stored,
)

SPACING_MM = (0.62, 0.62, 0.62)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, cli):
    """Subjects 0 and 1 are trained on, 2 and 3 are the test, and 4 has no labels."""
    folder = tmp_path_factory.mktemp("lsa") / "cohort"
    cli(
        "lsa",
        "phantom",
        "-o",
        folder,
        "--subjects",
        5,
        "--noise",
        0.04,
        "--spacing-mm",
        *SPACING_MM,
    )
    (folder / "labels/sub-004.nii.gz").rename(folder / "withheld.nii.gz")
    splits = ["train", "train", "test", "test", ""]
    lines = [f"images/sub-00{n}.nii.gz,p{n},{split}" for n, split in enumerate(splits)]
    (folder / "list.csv").write_text("\n".join(["study,patient,split", *lines]))
    return folder


@pytest.fixture(scope="module")
def trained(cohort, cli):
    workspace = cohort.parent / "workspace"
    arguments = cohort / "list.csv", cohort / "labels", "--methods", "connected,OOF"
    done = cli("lsa", "run", *arguments, "-o", workspace, "--steps", 120, "--json")
    assert "sub-004.nii.gz: it has no labels" in done.stderr
    return workspace, done.rows[0]


def test_run_learns_compares_and_says_how_long_it_trained(trained):
    _, result = trained
    model = result["model"]
    assert result["promoted"]
    assert (result["training_scans"], result["steps"]) == (2, {model: 120})
    assert result["undertrained"] == [model]
    assert result["truth"] == "accuracy against supplied labels"
    assert list(result["left_out"].values()) == ["no labels"]
    assert result["scores"][model]["dice"] > max(0.4, result["scores"]["oof"]["dice"])
    scores = rows(result["table"])
    assert {"dice", "cldice", "hd95_mm", "hd95_voxels", "avd_mm", "avd_voxels"} <= {
        row["metric"] for row in scores
    }
    assert len({row["case"] for row in scores}) == 4
    assert len({row["patient"] for row in scores}) == 2
    assert "had 120 steps" in Path(result["report"]).read_text()


def test_the_regional_mask_owes_nothing_to_the_test_subjects(cohort, trained, tmp_path):
    workspace, result = trained
    shutil.copytree(workspace, tmp_path / "workspace")
    labels = shutil.copytree(cohort / "labels", tmp_path / "labels")
    drawn = read_volume(labels / "sub-002.nii.gz")
    drawn.voxels[len(drawn.voxels) // 2 :] = 0
    write_nifti(labels / "sub-002.nii.gz", drawn)
    settings = load_settings(None, {"lsa.methods": ["connected"], "training.steps": 120})
    again, _ = lsa.run([cohort / "list.csv"], labels, tmp_path / "workspace", settings)
    # A model's name is a digest of all that it learned from, the mask included.
    assert again.model == result["model"]
    assert again.scores[again.model] != result["scores"][again.model]
    assert REGIONAL_MASK in model_named(Workspace.open(workspace), again.model).files


def test_segment_writes_one_table_and_marks_what_the_model_saw(cohort, trained, cli, tmp_path):
    workspace, result = trained
    images = [cohort / f"images/sub-00{n}.nii.gz" for n in (0, 4)]
    named = tmp_path / "named.csv"
    done = cli("lsa", "segment", *images, "-o", workspace, "--table", named, "--json").rows
    assert [(row["model"], row["trained_on"]) for row in done] == [
        (result["model"], True),
        (result["model"], False),
    ]
    assert dice(done[1]["labels"], cohort / "withheld.nii.gz") > 0.4
    table = rows(done[0]["table"])
    assert [(row["side"], row["trained_on"], row["verdict"]) for row in table] == [
        (side, seen, "pass") for seen in "10" for side in ("left", "right")
    ]
    assert table[2]["length_mm"] == str(done[1]["left"]["length_mm"])
    assert [row["source"] for row in rows(named)] == [str(i) for i in images for _ in "lr"]
    assert not any(b"sub-00" in f.read_bytes() for f in workspace.rglob("*.*") if f.is_file())
    for file, cause in ((named, "exists"), (workspace / "named.csv", "outside the workspace")):
        refused = cli("lsa", "segment", *images, "-o", workspace, "--table", file, expect=2)
        assert cause in refused.stderr


def test_left_is_the_patients_left_however_the_scan_is_stored(trained, tmp_path):
    made = simulate_subject(BlackBloodSettings(noise=0.04, stems=(5, 2), spacing_mm=SPACING_MM), 31)
    ways = [None, *other_ways(7, 2)]
    files = [tmp_path / f"{n}.nii.gz" for n in range(len(ways))]
    write_nifti(files[0], made.scan)
    for file, way in zip(files[1:], ways[1:], strict=True):
        write_stored(file, made.scan, way)
    first, *others = lsa.segment(files, trained[0]).scans
    assert first.left["length_mm"] > 1.5 * first.right["length_mm"]
    for file, other in zip(files[1:], others, strict=True):
        assert_stored_like(other.labels, file)
        assert_same_in_space(other.labels, first.labels)
        assert (other.left, other.right) == (first.left, first.right)


def test_a_whole_head_at_another_voxel_size(trained, subject):
    images, labels, _ = subject(whole_head=True, noise=0.04, spacing_mm=(0.75, 0.7, 0.7))
    scan = only(lsa.segment(images, trained[0]))
    assert_stored_like(scan.labels, images[0])
    assert dice(scan.labels, labels) > 0.3


@pytest.mark.parametrize("noise", [0.015, 0.09])
def test_noise_that_the_model_never_saw_makes_no_vessels(trained, tmp_path, noise):
    made = simulate_subject(BlackBloodSettings(noise=noise, spacing_mm=SPACING_MM), 33)
    write_nifti(tmp_path / "scan.nii.gz", made.scan)
    scan = only(lsa.segment([tmp_path / "scan.nii.gz"], trained[0]))
    true_mm = sum(side.length_mm for side in made.hemispheres.values())
    assert 0.3 < (scan.left["length_mm"] + scan.right["length_mm"]) / true_mm < 1.3


def test_an_exported_model_brings_its_mask_along(cohort, trained, tmp_path):
    workspace, result = trained
    folder = models.export_model(result["model"], tmp_path / "model", workspace)
    images = [cohort / "images/sub-003.nii.gz"]
    there = only(lsa.segment(images, tmp_path / "other", model=folder))
    assert dice(there.labels, only(lsa.segment(images, workspace)).labels) == 1
    in_memory = api.lsa_segment(sitk.ReadImage(images[0]), folder)
    assert np.array_equal(
        sitk.GetArrayFromImage(in_memory.labels), read_volume(Path(there.labels)).voxels
    )
    assert in_memory.hemispheres[0] == {"side": "left", **there.left}
    (folder / REGIONAL_MASK).unlink()
    with pytest.raises(BadInputError, match="Export the model again"):
        lsa.segment(images, tmp_path / "third", model=folder)


def test_each_pipeline_has_its_own_promoted_model(cohort, trained, tmp_path):
    workspace, model = shutil.copytree(trained[0], tmp_path / "workspace"), trained[1]["model"]
    images = [cohort / "images/sub-003.nii.gz"]
    with pytest.raises(BadInputError, match="No model is promoted"):
        segment_cta(images, workspace)
    with pytest.raises(BadInputError, match="lsa segment"):
        segment_cta(images, workspace, model=model)
    assert models.rollback(workspace, "lsa") == (model, None)
    with pytest.raises(BadInputError, match="--model oof"):
        lsa.segment(images, workspace)
    assert models.promote(model, workspace).promoted


def test_prune_spares_what_is_in_use_and_forget_leaves_no_image(cohort, trained, tmp_path):
    workspace, model = shutil.copytree(trained[0], tmp_path / "workspace"), trained[1]["model"]
    prune(workspace, older_than_hours=0)
    assert models.promote(model, workspace).dice == {
        "vessel, all scans": trained[1]["scores"][model]["dice"]
    }
    for patient, learned in (("p0", [model]), ("p2", [])):
        done = forget(patient, workspace)
        assert done.models == learned
        (study,) = done.studies
        assert not any(study in str(file) for file in workspace.rglob("*"))
        assert not any(study in file.read_text() for file in workspace.glob("cohort/**/*.html"))
