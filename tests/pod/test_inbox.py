"""How an inbox divides into uploads, and which of them a run takes."""

import unicodedata

import pytest

from angioflow.pipelines.settings import Settings
from angioflow.pod.fan_out import MAX_BATCHES, in_batches
from angioflow.pod.plan import plan
from angioflow.pod.site import Site
from angioflow.records.errors import BadInputError
from angioflow.records.runs import Start
from angioflow.sources.bucket import find_uploads
from angioflow.store import layout


def uploads(site, *keys, **texts):
    inbox = site.inboxes["studies"]
    for key, text in (dict.fromkeys(keys, "x") | texts).items():
        inbox.write(key, text.encode())
    return {upload.name: upload for upload in find_uploads(inbox, "studies")}


def test_each_entry_at_the_top_is_an_upload(site):
    found = uploads(
        site,
        *("a/t0.nii.gz", "a/t0.json", "a/.DS_Store", "ab/series/1", "ab/series/2"),
        *("1.2.nii.gz", "1.2.json", "1.3.zip", "README.txt", ".hidden/x"),
    )
    assert {name: upload.pieces for name, upload in found.items()} == {
        "a": ["a/t0.json", "a/t0.nii.gz"],
        "ab": ["ab/series/"],
        "1.2.nii.gz": ["1.2.json", "1.2.nii.gz"],
        "1.3.zip": ["1.3.zip"],
    }


@pytest.mark.parametrize(("folder", "name"), [("", "Cohort.CSV"), ("cohort/", "manifest.csv")])
def test_a_manifest_gives_an_upload_a_row(site, folder, name):
    accented = unicodedata.normalize("NFD", "Zoë")
    files = [f"s/{accented}/1", "s/b/t0.nii", "s/b2/t0.nii", "labels/b.nii.gz", "other/x"]
    text = "Our cohort\nStudy;Patient;Truth;Truth frame\ns\\Zoë;s;;\n\n./s/b/;2;labels/b.nii.gz;0\n"
    found = uploads(site, *(folder + file for file in files), **{folder + name: text})
    assert {name: upload.pieces for name, upload in found.items()} == {
        f"{folder}s/Zoë": [f"{folder}s/{accented}/"],
        f"{folder}s/b": [f"{folder}labels/b.nii.gz", f"{folder}s/b/t0.nii"],
    }


@pytest.mark.parametrize("study", ["../elsewhere", "/data/a", "~/a", "http://127.0.0.1:1/studies"])
def test_a_row_reaches_nothing_outside_the_inbox(site, study):
    (upload,) = uploads(site, **{"manifest.csv": f"study,patient\n{study},1\n"}).values()
    assert "outside the inbox" in upload.fault


def test_rows_that_disagree_are_refused(site):
    (upload,) = uploads(site, "a/1", **{"manifest.csv": "study,patient\na,1\na,2\n"}).values()
    assert "Two rows" in upload.fault


def test_an_upload_that_is_still_arriving_waits(site):
    uploads(site, "a/t0.nii")
    assert plan(site, "early", "annotate", Settings(), settle_minutes=10).batches == []
    assert site.workspace.read(layout.start_key("early"), Start).intake.arriving == 1
    assert len(plan(site, "later", "annotate", Settings(), settle_minutes=0).batches) == 1


def test_one_upload_is_chosen_by_its_id(site):
    uploads(site, "a/t0.nii", "b/t0.nii")
    ((first, _),) = plan(site, "all", "annotate", Settings(), settle_minutes=0).batches
    one = plan(site, "one", "annotate-study", Settings(), settle_minutes=0, only=first[:14])
    assert one.batches == [[first]]
    with pytest.raises(BadInputError, match="no upload with this id"):
        plan(site, "none", "annotate-study", Settings(), settle_minutes=0, only="a")


@pytest.mark.parametrize("count", [0, 1, 5, 201, 10_000, 100_001])
def test_batches_are_few_and_lose_nothing(count):
    batches = in_batches(list(range(count)), least=5)
    assert len(batches) <= MAX_BATCHES
    assert [ticket for batch in batches for ticket in batch] == list(range(count))


def test_the_inbox_may_not_lie_in_the_workspace(site, monkeypatch):
    monkeypatch.setenv("ANGIOFLOW_INBOX", site.workspace.store.locate("inbox"))
    with pytest.raises(BadInputError, match="ANGIOFLOW_INBOX lies within ANGIOFLOW_WORKSPACE"):
        Site.from_environment()
