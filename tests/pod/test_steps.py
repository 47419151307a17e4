"""The containers' entry point over a real S3 server, called in the order that Argo calls it."""

import shutil
from itertools import takewhile
from pathlib import Path

import pytest

from angioflow.catalog.standing import standing_of
from angioflow.catalog.studies import dynamic_states
from angioflow.local.annotate import annotate
from angioflow.local.forget import forget
from angioflow.local.models import import_model, promote, rollback
from angioflow.local.prune import prune
from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.pipelines.settings import load_settings
from angioflow.pod.fan_out import in_batches
from angioflow.pod.faults import MAX_TRIES
from angioflow.pod.overview import upload_states
from angioflow.pod.steps import planned_run
from angioflow.records.errors import PassingFaultError
from angioflow.store import layout
from angioflow.store.models import card_key, promoted_name
from angioflow.store.workspace import sha256_of
from tests.phantoms import write_study
from tests.pod.driver import Driver
from tests.servers import upload_folder
from tests.tiny_model import write_tiny_model

SMALL = {"head_mm": 90, "spacing_mm": 1.1, "frames": 8}
SECRET = "Zebedee"
ANY_DICE = load_settings(None, {"promotion.min_dice": 0})


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for seed in range(2):
        write_study(folder / f"{SECRET}{seed}", **SMALL, seed=seed)
    return folder


def manifest(site, *rows):
    text = "\n".join(["study,patient,split", *rows])
    site.inboxes["studies"].write("manifest.csv", text.encode())


def test_from_bucket_to_judged_model_and_no_work_twice(site, cohort, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("angioflow.pod.fan_out.in_batches", lambda jobs, _: [[j] for j in jobs])
    inbox = site.inboxes["studies"]
    upload_folder(inbox, cohort)
    upload_folder(inbox, cohort / f"{SECRET}0", f"{SECRET}-broken/")
    inbox.write(f"{SECRET}-broken/{min((cohort / f'{SECRET}0').glob('*.gz')).name}", b"rubbish")
    manifest(site, f"{SECRET}0,{SECRET} A,train", f"{SECRET}1,B,test", f"{SECRET}-broken,C,")

    write_tiny_model(tmp_path / "tiny", SMALL["spacing_mm"])
    import_model(tmp_path / "tiny", site.workspace.store.locate(""), name="tiny")
    settings = "{training: {steps: 2, preset: compact, fine_tune: tiny}, promotion: {min_dice: 0}}"
    first = (driver := Driver("retrain")).whole(settings)
    assert (driver.batches["cases"], driver.batches["trainer"]) == (2, 1)
    assert driver.batches["held_out"] > 1
    assert (first["studies"], first["set_aside"]) == (3, 1)
    assert (first["result"], first["model"]) == ("promoted", promoted_name(site.workspace))
    card = site.workspace.store.read(card_key(first["model"])).decode()
    assert "of 1 patient: 1 simulated." in card
    second = Driver("retrain").whole(settings)
    assert (second["result"], second["studies"]) == ("nothing_new", 0)
    assert (driver := Driver("train")).whole(settings)["model"] == first["model"]
    assert set(driver.batches.values()) == {0}

    # A trainer that waited for its GPU does not begin once its base is another.
    (driver := Driver("train")).ask("plan", "--settings=training: {steps: 1, fine_tune: promoted}")
    steps = WORKFLOWS["train"].pipeline.cohort_steps
    for step in takewhile(lambda step: step.name != "trainer", steps):
        driver.cohort_step(step)
    assert driver.ask("jobs", "trainer", "--batch=divide") == 1
    rollback(site.workspace.store.locate(""))
    driver.pod("jobs", "trainer", "--batch=0", "--output=unused", expect=2)
    assert promote(first["model"], site.workspace.store.locate(""), ANY_DICE).promoted

    scan = sorted((cohort / f"{SECRET}1").glob("*.gz"))[3]
    site.inboxes["scans"].write(f"{SECRET}.nii.gz", scan.read_bytes())
    segmented = Driver("segment").whole()
    assert (segmented["result"], segmented["studies"], segmented["set_aside"]) == (
        "succeeded",
        1,
        0,
    )

    store = site.workspace.store
    assert SECRET not in "".join(capfd.readouterr())
    assert not [key for key in store.walk("") if SECRET.encode() in key.encode() + store.read(key)]
    assert list(site.private.store.walk("runs")) == []
    states = {Path(state.source).name: state for state in upload_states(site)}
    assert states[f"{SECRET}-broken"].state == "set aside"
    assert f"{inbox.locate('')}/{SECRET}-broken/" in states[f"{SECRET}-broken"].reasons[0]

    local, _ = annotate([cohort], tmp_path / "local")
    assert {each.study: sha256_of(Path(each.labels)) for each in local} == {
        state.study: state.labels.labels.sha256 for state in dynamic_states(site.workspace)
    }
    prune(store.locate(""), older_than_hours=0)
    (gone,) = forget(f"{SECRET} A", store.locate("")).studies
    assert not [key for key in store.walk("") if gone in key and key.endswith(".gz")]
    assert len(dynamic_states(site.workspace)) == 1


@pytest.mark.parametrize(
    ("items", "sizes"), [(0, []), (9, [4, 4, 1]), (2000, [40] * 50), (100_000, [250] * 400)]
)
def test_a_batch_stops_growing_until_the_workflow_object_is_full(items, sizes):
    batches = in_batches(range(items), least=4)
    assert [len(batch) for batch in batches] == sizes
    assert [item for batch in batches for item in batch] == list(range(items))


def test_a_row_that_changes_and_changes_back_is_taken_each_time(site, cohort):
    upload_folder(site.inboxes["studies"], cohort / f"{SECRET}0", "a/")
    for split in ("test", "train", "test"):
        manifest(site, f"a,1,{split}")
        assert Driver("annotate").whole()["studies"] == 1
        (state,) = dynamic_states(site.workspace)
        assert state.annotation.ingest.split == split


def test_a_forgotten_or_broken_upload_stays_out_under_new_settings(site, cohort):
    inbox = site.inboxes["studies"]

    def ingest(settings):
        driver = Driver("annotate")
        driver.ask("plan", f"--settings={settings}")
        driver.pod("step", "ingest", "--batch=0")
        for ticket in planned_run(site.workspace, driver.run).plan.batches[0]:
            key = layout.ingested_key(driver.run, ticket)
            site.workspace.store.copy(key, layout.receipt_key(ticket))
        return site.workspace.store.children(layout.STUDIES)

    upload_folder(inbox, cohort / f"{SECRET}0", "a/")
    (study,) = ingest("{}")
    forget(study, site.workspace.store.locate(""))
    assert ingest("recipe: paper") == ingest("tracing: {min_length_mm: 3}") == []
    inbox.write("a/notes.txt", b"given anew")
    assert ingest("{}") == [study]
    inbox.write(min(key for key in inbox.walk("a") if key.endswith(".gz")), b"rubbish")
    ingest("{}")
    assert standing_of(site.workspace, study).withdrawn_because == "ingest refused it (unreadable)"


def test_an_upload_that_changes_after_the_plan_is_left_and_keeps_its_id(site, cohort, tmp_path):
    study, inbox = shutil.copytree(cohort / f"{SECRET}0", tmp_path / "a"), site.inboxes["studies"]
    late = {path.name: path.read_bytes() for path in sorted(study.iterdir())[-2:]}
    for name in late:
        (study / name).unlink()
    upload_folder(inbox, study, "a/")
    Driver("annotate").whole()
    (before,) = dynamic_states(site.workspace)

    for name in late:
        inbox.write(f"a/{name}", b"half")
    driver = Driver("annotate")
    driver.ask("plan")
    for name, content in late.items():
        inbox.write(f"a/{name}", content)
    driver.pod("step", "ingest", "--batch=0")
    assert site.workspace.store.children(f"runs/{driver.run}/uploads") == []

    Driver("annotate").whole()
    (after,) = dynamic_states(site.workspace)
    assert (after.study, len(after.annotation.ingest.frames)) == (before.study, SMALL["frames"])


def test_a_study_that_kills_its_pod_is_set_aside_for_this_run_only(site, cohort, monkeypatch):
    upload_folder(site.inboxes["studies"], cohort / f"{SECRET}0", "a/")
    driver = Driver("annotate")
    driver.ask("plan")
    driver.pod("step", "ingest", "--batch=0")

    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr("angioflow.registration.stage.run", out_of_memory)
    for _ in range(MAX_TRIES):
        driver.pod("step", "registration", "--batch=0", expect=75)
    for step in ("registration", "separation", "tracing", "anatomy", "quality"):
        driver.pod("step", step, "--batch=0")
    assert driver.ask("finish", "--status=Succeeded")["set_aside"] == 1
    assert Driver("annotate").ask("plan") == 1


def test_a_finished_upload_is_taken_again_once_a_file_of_it_is_found_damaged(site, cohort):
    upload_folder(site.inboxes["studies"], cohort / f"{SECRET}0", "a/")
    Driver("annotate").whole()
    (before,) = dynamic_states(site.workspace)
    frame = before.annotation.ingest.frames[0].image
    site.workspace.store.write(frame.key, bytes(frame.size_bytes))
    with pytest.raises(PassingFaultError, match="damaged"):
        site.workspace.fetch(frame)
    assert Driver("annotate").whole()["studies"] == 1
    assert dynamic_states(site.workspace) == [before]
    assert site.workspace.fetch(frame)
    assert Driver("annotate").ask("plan") == 0


@pytest.mark.parametrize(
    ("flags", "result"),
    [
        (["--out-of-memory=false"], "failed"),
        (["--out-of-memory=true"], "out_of_memory"),
        (['--labels={"angioflow/no-gpu": "true"}'], "no_gpu"),
    ],
)
def test_a_run_that_never_started_still_ends(site, flags, result):
    assert Driver("retrain").ask("finish", "--status=Failed", *flags)["result"] == result


def test_bad_settings_are_not_retried_and_an_empty_workspace_trains_nothing(site, capfd):
    Driver("retrain").pod("plan", "--settings=trainig: {}", "--output=unused", expect=2)
    assert "trainig" in capfd.readouterr().err
    assert Driver("retrain").whole()["result"] == "nothing_new"
