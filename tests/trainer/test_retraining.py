"""What a second training has to do again, and several folds as one model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Grid, Volume
from angioflow.local.dataset_import import import_dataset
from angioflow.local.prune import prune
from angioflow.local.train import train
from angioflow.pipelines.settings import load_settings
from angioflow.store.models import all_models
from angioflow.store.workspace import Workspace
from angioflow.trainer.request import PreparedStudies
from tests.nnunet import description_of


def add_case(raw, name, seed, spacing_mm=2.0, brightness_hu=300):
    """A ball with two vessels, in a wide field of air."""
    grid = Grid.axial((40, 56, 64), spacing_mm)
    head = np.linalg.norm(np.indices(grid.shape).T - (20, 24, 36), axis=-1).T < 15
    labels = np.zeros(grid.shape, np.uint8)
    labels[12:28, 20:22, 30 + seed : 32 + seed], labels[12:28, 27:30, 36:39] = 1, 2
    scan = np.where(labels, brightness_hu, np.where(head, 40, -1000)).astype(np.int16)
    for part, file, voxels in (("images", f"{name}_0000", scan), ("labels", name, labels)):
        (raw / f"{part}Tr").mkdir(parents=True, exist_ok=True)
        write_nifti(raw / f"{part}Tr/{file}.nii.gz", Volume(voxels, grid))
    (raw / "dataset.json").write_text(json.dumps(description_of()))


def train_on(raw, out, **training):
    flags = {"dataset.name": "raw", "dataset.test_share": 0, "training": {"steps": 1, **training}}
    import_dataset(raw, out, settings := load_settings(None, flags))
    return train(out, settings)


def prepared(out):
    return set(out.glob("studies/*/preprocessing/*/*_target.npy"))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    for seed in range(4):
        add_case(folder / "raw", f"case{seed}", seed, spacing_mm=2 + seed / 50)
    return folder, train_on(folder / "raw", folder / "out").model


@pytest.fixture
def places(first, tmp_path):
    return [shutil.copytree(first[0] / name, tmp_path / name) for name in ("raw", "out")]


def test_a_new_patient_alone_is_preprocessed_until_the_cohort_shifts(first, places):
    raw, out = places
    before = prepared(out)
    add_case(raw, "new", 5, spacing_mm=2.1)
    train_on(raw, out)
    assert len(prepared(out) - before) == 1
    train_on(raw, out, fine_tune=first[1])
    assert len(prepared(out) - before) == 1

    for name in ("case0", "case1", "case2"):
        add_case(raw, name, 0, spacing_mm=2.6)
    plans = json.loads(Path(train_on(raw, out).folder, "plans.json").read_text())
    assert plans["configurations"]["3d_fullres"]["spacing"] == pytest.approx([2.6] * 3)
    assert len(prepared(out) - before) == 1 + 5


def test_prune_spares_replaced_preprocessing_while_a_training_is_unfinished(places):
    raw, out = places
    add_case(raw, "case0", 7)
    train_on(raw, out)
    both = prepared(out)
    Workspace.open(out).store.write("checkpoints/compact-0/progress.html", b"")
    prune(out, older_than_hours=0)
    assert prepared(out) == both
    shutil.rmtree(out / "checkpoints")
    prune(out, older_than_hours=0)
    assert len(both - prepared(out)) == 1


def test_phases_share_one_target_and_one_crop_to_the_head(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for name, brightness_hu in (("early", 150), ("late", 300)):
        add_case(raw, name, 0, brightness_hu=brightness_hu)
    (raw / "patients.csv").write_text("case,patient\nearly,A\nlate,A\n")
    train_on(raw, out)
    (path,) = out.glob("studies/*/preprocessing/latest.json")
    (study,) = Workspace.open(out).read(str(path.relative_to(out)), PreparedStudies).studies
    target = np.load(out / study.target.key)
    labels = read_volume(raw / "labelsTr/early.nii.gz").voxels
    assert np.bincount(target.ravel())[1:].tolist() == np.bincount(labels.ravel())[1:].tolist()
    assert min(target.shape) >= 29
    assert target.size < labels.size / 2
    phases = [np.load(out / file.key)[0] for file in study.phases.values()]
    assert len({float(phase.max()) for phase in phases}) == 2
    assert all(np.array_equal(phase == phase.max(), target > 0) for phase in phases)


def test_several_folds_make_one_model(places):
    raw, out = places
    trained = train_on(raw, out, fold="0,1")
    single, joined = all_models(Workspace.open(out))
    assert (joined.name, joined.patients) == (trained.model, single.patients)
    assert joined.weights == [f"fold_{n}/checkpoint_final.pth" for n in (0, 1)]
    assert len({Path(trained.folder, path).read_bytes() for path in joined.weights}) == 2
    assert not list(out.glob("checkpoints/*"))
    assert train_on(raw, out, fold=[1, 0]) == trained
