"""Real nnU-Net training, on crops of phantoms."""

import json
import multiprocessing
import os
import random
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.local.dataset_import import import_dataset
from angioflow.local.models import export_model, import_model
from angioflow.local.segment import segment
from angioflow.local.train import train
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from angioflow.store.models import all_models, model_named
from angioflow.store.workspace import Workspace
from angioflow.trainer.workers import worker_count
from tests.nnunet import (
    SIDES,
    description_of,
    residual_plans,
    stock_labels,
    stock_predictor,
    write_raw_dataset,
    write_results,
)
from tests.phantoms import stored_as


def settings(dataset="raw", compute=None, **training):
    return load_settings(None, {"dataset.name": dataset, "training": training, "compute": compute})


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    import_dataset(write_raw_dataset(folder / "raw"), folder / "out")
    return folder, train(folder / "out", settings(steps=2)).model


@pytest.fixture
def out(prepared, tmp_path):
    return shutil.copytree(prepared[0] / "out", tmp_path / "out")


def record(out, name):
    return model_named(Workspace.open(out), name)


def weights_of(trained, fold="all"):
    path = Path(trained.folder, f"fold_{fold}/checkpoint_final.pth")
    return torch.load(path, weights_only=True)["network_weights"]


def saved_steps(out):
    return sorted(int(path.name[:9]) for path in out.glob("checkpoints/*/0*.json"))


def start(out, chosen):
    """In a process of its own, forked from one that has the slow imports behind it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["angioflow.local.train", "angioflow.trainer.stage", "angioflow.trainer.loop"]
    )
    process = context.Process(target=train, args=(out, chosen))
    process.start()
    return process


def await_checkpoint(out, process, after):
    while max(saved_steps(out), default=0) <= after:
        assert process.is_alive()
        time.sleep(0.005)


def test_a_run_killed_twenty_times_resumes_each_time(out):
    chosen = settings(steps=120, compute={"checkpoint_minutes": 1e-6})
    delays = random.Random(0)
    for _ in range(20):
        process = start(out, chosen)
        await_checkpoint(out, process, max(saved_steps(out), default=0))
        time.sleep(delays.uniform(0, 0.05))
        process.kill()
        process.join()
        assert len(saved_steps(out)) <= 3
    training = record(out, train(out, chosen).model).training
    resumed_at = [int(note.split()[-1].rstrip(".")) for note in training.notes]
    assert len(resumed_at) == 20
    assert resumed_at == sorted(set(resumed_at))
    assert training.steps == 120
    assert not list(out.glob("checkpoints/*"))
    assert len(list(out.glob("studies/*/preprocessing/*/"))) == len(training.studies)


def test_sigterm_saves_and_damage_is_never_a_fresh_start(out):
    compute = {"checkpoint_minutes": 1e-6, "workers": 1}
    chosen = settings(steps=40, context=False, cache_gb=1e-6, compute=compute)
    process = start(out, chosen)
    await_checkpoint(out, process, 2)
    os.kill(process.pid, signal.SIGTERM)
    process.join()
    (outcome,) = sorted(out.glob("runs/*/trainer/cohort.json"), key=os.path.getmtime)[-1:]
    older, newest = saved_steps(out)
    assert f"stopped at step {newest}, and saved" in json.loads(outcome.read_text())["cause"]

    files = sorted(out.glob("checkpoints/*/*.pth"))
    sound = files[0].read_bytes()
    for file in files:
        file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(BadInputError, match="Every checkpoint of this training is damaged"):
        train(out, chosen)

    files[0].write_bytes(sound)
    notes = record(out, train(out, settings(steps=40, context=False)).model).training.notes
    assert notes == [f"The checkpoint of step {newest} was damaged.", f"Resumed at step {older}."]


def test_minutes_are_a_budget_and_a_rerun_trains_nothing(out):
    first = train(out, settings(minutes=0.01))
    assert record(out, first.model).training.minutes >= 0.01
    assert train(out, settings(minutes=0.01, compute={"device": "cpu"})) == first
    assert len(all_models(Workspace.open(out))) == 2


def test_a_fold_leaves_its_patients_out(out, prepared):
    model = record(out, train(out, settings(steps=1, fold=1)).model)
    assert set(model.patients) < set(record(out, prepared[1]).patients)
    with pytest.raises(BadInputError, match="Fold 4 has no patient"):
        train(out, settings(steps=1, fold=4))


def test_fine_tuning_onto_sided_labels_keeps_weights_and_patients(out, prepared, tmp_path):
    import_dataset(write_raw_dataset(tmp_path / "sided", cases=2, labels=SIDES), out)
    base = train(out, settings(steps=2))
    tuned = train(out, settings("sided", steps=1, seed=5, fine_tune=base.model))
    model = record(out, tuned.model)
    assert model.mirror_axes == []
    assert record(out, base.model).mirror_axes != []
    assert set(model.patients) >= set(record(out, base.model).patients)
    assert [structure.value for structure in model.label_set.structures] == [1, 3]
    first = "encoder.stages.1.0.convs.0.conv.weight"
    assert 0 < (weights_of(tuned)[first] - weights_of(base)[first]).abs().max() < 0.01


@pytest.mark.parametrize(("preset", "steps"), [("paper", 1), ("compact", 100)])
def test_an_export_runs_in_stock_nnunet_and_imports_again(out, prepared, tmp_path, preset, steps):
    name = train(out, settings(steps=steps, preset=preset)).model
    folder = export_model(name, tmp_path / "exported", out)
    if preset == "paper":
        plans = json.loads((folder / "plans.json").read_text())
        assert plans["experiment_planner_used"] == "nnUNetPlannerResEncL"
        assert "fell polynomially from 0.01" in record(out, name).training.method
    scan = tmp_path / "scan.nii.gz"
    write_nifti(scan, stored_as(read_volume(prepared[0] / "raw/imagesTr/Doe_0_0000.nii.gz")))
    predictor = stock_predictor(folder, file="checkpoint_final.pth", use_mirroring=False)
    stock = read_volume(stock_labels(predictor, scan, tmp_path / "stock.nii.gz"))

    assert import_model(folder, tmp_path / "elsewhere").model == name
    assert record(tmp_path / "elsewhere", name).training == record(out, name).training
    equal = {"overlap": 0.5, "precision": "float32", "skip_air": False, "context": False}
    chosen = load_settings(None, {"segmentation": equal | {"model": name}})
    (result,), _ = segment([scan], tmp_path / "elsewhere", chosen)
    assert len(np.unique(stock.voxels)) > 1
    # Stock's half-precision weights underflow towards the corners of a volume.
    inner = (slice(8, -8),) * 3
    assert np.mean((read_volume(Path(result.labels)).voxels == stock.voxels)[inner]) > 0.999


def test_workers_keep_within_the_containers_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("angioflow.trainer.workers.usable_cores", lambda: 8)
    (tmp_path / "memory.max").write_text("max\n")
    unlimited = worker_count(1 << 20, tmp_path)
    (tmp_path / "memory.max").write_text(f"{2 << 30}\n")
    assert 1 == worker_count(1 << 20, tmp_path) < unlimited <= 7
    assert worker_count(1 << 30, tmp_path) == 0


def test_workers_hand_batches_over_without_shared_memory(out, monkeypatch, caplog):
    # A file system with no free space.
    monkeypatch.setattr("angioflow.trainer.piped_batches.SHARED_MEMORY", Path("/proc"))
    trained = train(out, settings(steps=2, context=False, compute={"workers": 1}))
    assert record(out, trained.model).training.steps == 2
    assert "--shm-size" in caplog.text


def test_the_paper_preset_gains_a_context_when_it_is_fine_tuned_with_one(out, prepared, tmp_path):
    plans = residual_plans(spacing=(1.3, 1.3, 1.3))
    import_model(write_results(tmp_path / "theirs", plans, description_of()), out, name="theirs")
    trained = train(out, settings(steps=2, fine_tune="theirs", context=True))
    training = record(out, trained.model).training
    assert training.preset == "paper"
    assert "SGD" in training.method
    assert "place in the head" in training.method
    (result,), _ = segment(
        [prepared[0] / "raw/imagesTr/Doe_0_0000.nii.gz"], out, model=trained.model
    )
    assert read_volume(Path(result.labels)).voxels.any()
