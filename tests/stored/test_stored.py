"""What was stored must open in every later release; what a later release stored is refused."""

import json
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from angioflow.catalog.index import summaries
from angioflow.catalog.splits import placed_patients
from angioflow.catalog.studies import all_states, dynamic_states
from angioflow.cli.main import COMMANDS, main
from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.local import corrections, lsa, models, review
from angioflow.local.dataset import build_dataset
from angioflow.local.forget import forget
from angioflow.local.handouts import export_for_viewers
from angioflow.local.prune import prune
from angioflow.local.segment import segment
from angioflow.local.train import train
from angioflow.local.verify import verify
from angioflow.monitor.ledger import Ledger
from angioflow.networks.plans import read_plan
from angioflow.pipelines.settings import load_settings
from angioflow.records.base import artifacts_in
from angioflow.records.lsa import LSA
from angioflow.store import layout
from angioflow.store.locations import open_store
from angioflow.store.models import all_models, model_named
from angioflow.store.workspace import FORMAT_VERSION, MARKER_KEY, Workspace
from angioflow.trainer.checkpoints import Checkpoints, Progress
from angioflow.trainer.environment import nnunet_scratch
from angioflow.trainer.presets import CompactTrainer
from tests.phantoms import dice
from tests.servers import minio, upload_folder
from tests.stored.opening import RECORDS, TABLE_RECORDS, open_file, record_type, stage_records
from tests.stored.write import unpack

FORMATS = range(1, FORMAT_VERSION + 1)


@pytest.fixture(params=FORMATS)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.setenv("ANGIOFLOW_HOME", str(tmp_path / "home"))
    return unpack(tmp_path, request.param)


def test_every_record_parses_and_every_file_is_read(stored):
    workspace, named, files = Workspace.open(stored), {}, set()
    for key in workspace.store.walk(""):
        if not layout.attempt_of(key) or key.startswith(layout.RUNS):
            kind = record_type(key, RECORDS | stage_records())
            if kind:
                record = workspace.read_if_sound(key, kind)
                assert record, key
                named |= {artifact.key: artifact for artifact in artifacts_in(record)}
                continue
            assert key.endswith("/card.html"), f"No type is known for the record {key}."
        if key.endswith(layout.REPLICA):
            assert (stored / key).read_bytes() == (stored / key).with_suffix("").read_bytes()
        else:
            assert open_file(stored / key), key
            files.add(key)
    assert all(map(workspace.fetch, named.values()))
    unnamed = {key for key in files - named.keys() if not key.startswith("evaluations/")}
    assert all(key.endswith("/card.html") for key in unnamed), unnamed


def test_the_table_beside_it_parses(stored):
    (folder,) = (stored.parent / "home/tables").iterdir()
    table = Workspace(open_store(folder))
    for key in table.store.walk(""):
        assert table.read(key, record_type(key, TABLE_RECORDS)), key


def test_the_promoted_model_labels_as_it_did(stored, tmp_path):
    (then,) = stored.glob("studies/*/segmenter/*/labels.nii.gz")
    (scan,) = then.parents[2].glob("frames/*/t00.nii.gz")
    # Other bytes, so that the stored result is not simply reused.
    write_nifti(tmp_path / "scan.nii", read_volume(scan))
    (now,), _ = segment([tmp_path / "scan.nii"], stored)
    assert Path(now.labels) != then
    assert dice(*(read_volume(Path(path)).voxels == 1 for path in (now.labels, then))) > 0.98


def test_its_training_is_not_done_again_and_an_unfinished_one_resumes(stored):
    space = Workspace.open(stored)
    (then,) = (m for m in all_models(space) if m.training and m.training.preset == "compact")
    training = {"steps": 3, "preset": "compact", "fine_tune": "tiny"}
    settings = load_settings(None, {"training": training})
    assert train(stored, settings).model == then.name

    # As if it had been killed after its second step.
    with nnunet_scratch():
        trainer = CompactTrainer.of(read_plan(space, then), torch.device("cpu"))
        trainer.prepare(
            [SimpleNamespace(folder=str(min(stored.glob("cohort/preprocessing/*/cases"))))]
        )
        Checkpoints(space, f"checkpoints/{then.name}").save(Progress(step=2), trainer.state())
    for later in (f"models/{then.name}", "cohort/trainer", "studies/*/segmenter"):
        shutil.rmtree(*stored.glob(later))
    prune(stored, older_than_hours=0)
    assert train(stored, settings).model == then.name
    assert model_named(space, then.name).training.notes == ["Resumed at step 2."]


def test_the_commands_work_on_it(stored, tmp_path):
    states = dynamic_states(Workspace.open(stored))
    (corrected,) = (state.study for state in states if state.correction)
    listed = {row.study: row for row in review.list_studies(stored)}
    assert (listed[corrected].source, listed[corrected].accepted) == ("/data/first", True)
    assert [row.undone for row in review.history("second", stored)] == [True, False, False]
    assert export_for_viewers(corrected, stored, tmp_path / "viewers").slicer.exists()

    tuned = next(
        row for row in models.list_models(stored) if row.promoted and "compact" in row.model
    )
    assert models.compare(tuned.model, "tiny", stored).dice == pytest.approx(tuned.dice, abs=0.02)
    assert models.export_model(tuned.model, tmp_path / "exported", stored).exists()
    assert build_dataset(stored).training_patients == 1
    ledger = Ledger(Workspace.open(stored))
    ledger.refresh()
    assert (ledger.judgements["promoted"].model, ledger.damaged) == (tuned.model, set())

    prune(stored, older_than_hours=0)
    assert corrections.drop(corrected, [1], stored, author="tests").kind == "corrected"
    assert forget("A", stored).models == [tuned.model]
    assert models.rollback(stored)[0] == tuned.model


@pytest.mark.parametrize("on_s3", [False, True])
def test_it_opens_with_its_ids_splits_decisions_and_models(stored, tmp_path, on_s3):
    def stored_json(pattern):
        return [json.loads(path.read_bytes()) for path in sorted(stored.glob(pattern))]

    placed = stored_json("cohort/events/splits/??????.json")
    splits = {patient: s for event in placed for patient, s in event["decision"]["splits"].items()}
    patients = {
        each["study"]: each["patient"] for each in stored_json("studies/*/ingest/latest.json")
    }
    with minio(tmp_path) if on_s3 else nullcontext():
        location = "s3://bucket/old" if on_s3 else stored
        if on_s3:
            upload_folder(open_store(location), stored)
        workspace = Workspace.open(location)
        listed = summaries(workspace)
        assert {each.study: each.patient for each in listed}.items() <= patients.items()
        assert sorted((each.kind, each.origin, each.accepted) for each in listed) == [
            ("black-blood", "edited_supplied", False),
            ("black-blood", "model", False),
            ("dynamic", "edited_pipeline", True),
            ("dynamic", "supplied", True),
            ("scan", "model", False),
        ]
        assert not any(each.withdrawn_because for each in listed)
        assert all(row.source.startswith("/data/") for row in review.list_studies(location))
        assert [splits[patient] for patient in build_dataset(location).test_patients] == ["test"]
        assert placed_patients(workspace) == (splits, len(placed))
        assert sum(row.promoted for row in models.list_models(location)) == 2


def test_verify_finds_rot_and_restores_what_has_a_replica(stored):
    prune(stored, older_than_hours=0)
    whole = verify(stored)
    assert (whole.repaired, whole.damaged) == ([], [])
    assert whole.files > 100

    patterns = ("studies/*/frames/*/t00.nii.gz", "models/*/*/fold_all/*final.pth")
    patterns += ("studies/*/review/*/labels.nii.gz", "studies/*/events/review/000001.json")
    paths = [min(stored.glob(pattern)) for pattern in patterns]
    for path in paths:
        data = path.read_bytes()
        path.unlink()  # Its replica may be a hard link.
        path.write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    found = verify(stored)
    assert (found.damaged, sorted(found.repaired)) == tuple(
        list(map(str, part)) for part in (paths[:2], sorted(paths[2:]))
    )
    assert (verify(stored).repaired, len(Workspace.open(stored).damage.noted)) == ([], 2)


def test_prune_keeps_only_the_outline_of_an_old_run(stored):
    run = min(stored.glob("runs/*/ingest")).parent
    old = shutil.copytree(run, run.with_name("20010101T000000-00000000"))
    new = shutil.copytree(run, run.with_name(layout.new_id()))
    prune(stored)
    assert {path.name for path in old.iterdir()} == {"plan.json", "summary.json"}
    assert (new / "ingest").exists()


def test_the_black_blood_model_and_correction_work(stored, tmp_path):
    states = {
        state.labels.kind == "corrected": state
        for state in all_states(Workspace.open(stored))
        if state.labels.label_set == LSA
    }
    assert export_for_viewers(states[True].study, stored, tmp_path / "viewers").slicer.exists()
    then = states[False].annotation
    write_nifti(tmp_path / "scan.nii", read_volume(stored / then.ingest.frames[0].image.key))
    (now,) = lsa.segment([tmp_path / "scan.nii"], stored).scans
    assert (now.model, now.study == then.ingest.study) == (then.model, False)
    # It has barely learned, so its odds tell more than its labels.
    old, new = (
        read_volume(min(stored.glob(f"studies/{study}/lsa_odds/*/left.nii.gz"))).voxels.astype(int)
        for study in (then.ingest.study, now.study)
    )
    assert np.ptp(old) > 2
    assert np.abs(new - old).mean() < 0.5
    any_dice = load_settings(None, {"promotion.min_dice": 0})
    assert models.promote(then.model, stored, any_dice).promoted


NEWER_CALLS = [
    *(
        f"{name} scan.nii.gz"
        for name in ("annotate", "trace", "run", "ingest", "segment", "measure")
    ),
    *(f"review {words}" for words in ("", "accept a", "undo a", "history a", "export a")),
    *(f"review {words}" for words in ("import a b", "drop a 1", "relabel a 1 --as vein")),
    "review truth --to new",
    *(f"models {words}" for words in ("", "compare a b", "promote a", "rollback", "export a b")),
    "models import .",
    "evaluate scan.nii.gz scan.nii.gz",
    "lsa run . .",
    "lsa segment scan.nii.gz",
    "lsa measure . .",
    *("dataset", "train", "export", "forget a", "prune", "verify", "monitor"),
]
WITHOUT_A_WORKSPACE = {"phantom", "workflows", "submit"}
FROM_THE_ENVIRONMENT = ["inbox", "pod plan --run r --pipeline annotate --output o"]


@pytest.mark.parametrize("on_s3", [False, True])
def test_every_command_refuses_a_newer_format(on_s3, stored, tmp_path, monkeypatch, capsys):
    calls = [call for call in NEWER_CALLS if call.split()[0] in COMMANDS]
    assert {call.split()[0] for call in calls} == {*COMMANDS} - WITHOUT_A_WORKSPACE - {"inbox"}
    monkeypatch.chdir(tmp_path)
    shutil.copy(next(stored.glob("studies/*/tracing/*/labels.nii.gz")), "scan.nii.gz")
    Path("plans.json").write_text("{}")

    def refuse_all(location, calls):
        store = open_store(location)
        store.write(MARKER_KEY, b'{"format": %d, "new": true}' % (FORMAT_VERSION + 1))
        for call in calls:
            with pytest.raises(SystemExit) as ended:
                main(shlex.split(call))
            assert ended.value.code == 2, call
            assert "Upgrade angioflow" in capsys.readouterr().err, call
        assert [item.key for item in store.listing("")] == [MARKER_KEY]

    if not on_s3:
        return refuse_all("newer", [f"{call} -o newer" for call in calls])
    with minio(tmp_path):
        for part in ("workspace", "inbox", "scans", "private"):
            monkeypatch.setenv(f"ANGIOFLOW_{part.upper()}", f"s3://bucket/{part}")
        calls = [f"{call} -o s3://bucket/workspace" for call in calls]
        refuse_all("s3://bucket/workspace", calls + FROM_THE_ENVIRONMENT)
