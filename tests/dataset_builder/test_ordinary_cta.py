"""From a folder of ordinary CTA, through review, to a model of one's own; and named vessels."""

import json
from pathlib import Path

import numpy as np
import pytest

from angioflow.dataset_builder.definitions import dataset_request
from angioflow.dataset_builder.request import DatasetSettings
from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.local import corrections, review
from angioflow.local.dataset import build_dataset
from angioflow.local.executor import plan_run
from angioflow.local.ingest import ingest
from angioflow.local.models import import_model, promote
from angioflow.local.run import run_cohort
from angioflow.local.segment import segment
from angioflow.pipelines.cluster import training_need
from angioflow.pipelines.cohort import RUN
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from angioflow.store.models import model_named
from angioflow.store.workspace import Workspace
from tests.anatomy.real_heads import arteries_and_veins, turned
from tests.phantoms import TINY, simulate
from tests.tiny_model import write_tiny_model

TUNING = {
    "training.preset": "compact",
    "training.steps": 2,
    "training.fine_tune": "tiny",
    "promotion.min_dice": 0,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cta")
    for seed, name in enumerate("abc"):
        phantom = simulate(**TINY, seed=seed)
        write_nifti(folder / f"{name}.nii", phantom.frame(phantom.arterial_frame))
        write_nifti(folder / f"{name}-labels.nii", phantom.labels(phantom.arterial_frame))
    write_tiny_model(folder / "tiny", TINY["spacing_mm"])
    return folder


def pairs(folder, *rows):
    (path := folder / "pairs.csv").write_text("\n".join(["study,truth,patient,split", *rows]))
    return path


def studies_in(built):
    return {path.name[:14] for path in Path(built.folder).glob("labelsT?/*")}


def test_only_labels_that_a_person_has_checked_are_learned_from(folder, tmp_path):
    import_model(folder / "tiny", out := tmp_path / "out", name="tiny")
    scans = [folder / f"{name}.nii" for name in "abc"]
    (a, b, c), _ = segment(scans, out, model="tiny")
    with pytest.raises(BadInputError, match="accept or correct"):
        build_dataset(out)
    # The test patient is drawn from these two.
    review.accept([a.study, b.study], out, author="test")
    assert studies_in(build_dataset(out)) == {a.study, b.study}
    corrections.drop(c.study, [1], out, author="test")
    assert studies_in(build_dataset(out)) == {a.study, b.study, c.study}

    judged, _ = run_cohort(None, out, load_settings(None, TUNING))
    assert judged.promoted
    assert judged.truth.startswith("agreement")
    # The new model's labels take the place of the accepted ones in review, but not in datasets.
    before = build_dataset(out)
    assert segment(scans[:1], out)[0][0].model == judged.model
    assert build_dataset(out) == before

    with pytest.raises(BadInputError, match="began as its own prediction"):
        promote("tiny", out)
    # Once the promoted model has begun all the test labels, a judgement says that they favour it.
    second = TUNING | {"training.fine_tune": "promoted", "training.seed": 1}
    assert "favours" not in str(run_cohort(None, out, load_settings(None, second))[0].reasons)
    review.accept([each.study for each in segment(scans[:2], out)[0]], out, author="test")
    assert (
        "favours it"
        in run_cohort(None, out, load_settings(None, second | {"training.seed": 2}))[0].reasons[-1]
    )


def test_a_patients_pairs_share_a_side_and_an_mri_is_left_out(folder, tmp_path):
    scan = read_volume(folder / "c.nii")
    write_nifti(folder / "mri.nii", Volume(np.abs(scan.voxels + 1000), scan.grid))
    rows = ["a.nii,a-labels.nii,Ann,test", "b.nii,b-labels.nii,Ann,", "c.nii,c-labels.nii,Cyd,"]
    ingest(pairs(folder, *rows, "mri.nii,c-labels.nii,Dee,"), tmp_path, single=True)
    built = build_dataset(tmp_path)
    assert (built.training_scans, built.test_scans, len(built.test_patients)) == (1, 2, 1)
    assert list(built.left_out.values()) == ["its image is not CT in Hounsfield units"]


@pytest.mark.parametrize("of_format_1", [False, True])
def test_a_second_scan_of_an_unnamed_skull_never_crosses_the_split(folder, tmp_path, of_format_1):
    import_model(folder / "tiny", out := tmp_path / "out", name="tiny")
    ingest(
        pairs(folder, "a.nii,a-labels.nii,Ann,test", "b.nii,b-labels.nii,Bob,"), out, single=True
    )
    phantom = simulate(**TINY, seed=0)
    write_nifti(tmp_path / "later.nii", phantom.frame(phantom.arterial_frame + 1))
    (later,), _ = segment([tmp_path / "later.nii"], out, model="tiny")
    review.accept([later.study], out, author="test")
    # As for a run that had compared its skulls just before.
    with pytest.raises(BadInputError, match="skull is not compared yet"):
        dataset_request(Workspace.open(out), DatasetSettings())
    if of_format_1:
        for file in out.glob(f"studies/{later.study}/standing.*"):
            file.unlink()
    built = build_dataset(out)
    assert (built.training_scans, built.test_scans, len(built.same_person)) == (1, 2, 1)


def test_a_named_model_keeps_left_and_right_apart(folder, tmp_path, public_data):
    """The phantom has no circle of Willis, so it gets no names. Two real heads' vessels do."""
    for name, number in (("d", "010"), ("e", "011")):
        named = read_volume(public_data / f"topbrain_labels/topcow_ct_{number}.nii.gz")
        labels = arteries_and_veins(turned(named, (0, 0, 0), voxel_mm=1.0))
        scan = np.where(labels.voxels, 300, 35).astype(np.int16)
        scan[:, :2] = np.where(labels.voxels[:, :2], 300, -1000)
        scan += np.random.default_rng(0).integers(-5, 5, scan.shape, np.int16)
        write_nifti(folder / f"{name}.nii", Volume(scan, labels.grid))
        write_nifti(folder / f"{name}-labels.nii", labels)
    import_model(folder / "tiny", out := tmp_path / "out", name="tiny")
    rows = ["d.nii,d-labels.nii,Dee,test", "e.nii,e-labels.nii,Eve,", "a.nii,a-labels.nii,Ann,"]
    settings = load_settings(None, TUNING | {"dataset.labels": "dynavessel"})
    judged, _ = run_cohort(pairs(folder, *rows), out, settings, single=True)
    assert judged.truth.startswith("agreement")
    assert "L-ICA" in Path(judged.table).read_text()
    assert any("mean of the named vessels" in cell for cell in judged.dice)
    assert model_named(Workspace.open(out), judged.model).mirror_axes == []

    space = Workspace.open(out)
    assert not training_need(plan_run(space, RUN, settings), min_changed=1).needed

    built = build_dataset(out)
    assert list(built.left_out.values()) == ["its vessels could not be named"]
    values = json.loads(Path(built.folder, "dataset.json").read_text())["labels"]
    target = read_volume(*Path(built.folder).glob("labelsTr/*"))
    assert np.array_equal(target.voxels > 0, labels.canonical().voxels > 0)
    left, right = (
        target.grid.points_mm(np.argwhere(target.voxels == values[name])).mean(axis=0)
        for name in ("L-ICA", "R-ICA")
    )
    assert left[0] > right[0] + 10
