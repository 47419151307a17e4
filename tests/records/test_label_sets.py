import json

import pytest

from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import (
    DYNAVESSEL,
    TOPBRAIN,
    find_ignore_value,
    find_label_set,
    vessel_of,
    without_side,
)


def test_topbrain_is_its_published_dataset_json(public_data):
    assert find_label_set(public_data / "topbrain_labels/dataset.json") == TOPBRAIN
    assert [s.value for s in TOPBRAIN.structures if s.vessel == "vein"] == list(range(35, 41))


def test_the_papers_set_has_twenty_arteries_and_the_veins():
    assert [s.vessel for s in DYNAVESSEL.structures] == ["artery"] * 20 + ["vein"]


def test_names_give_class_and_side():
    names = ["R-ECA", "Basilar Artery", "transverse_sinus", "aneurysm", "artery and vein"]
    assert [vessel_of(name) for name in names] == ["artery", "artery", "vein", None, None]
    assert vessel_of("arteriovenous malformation") is None
    assert {without_side(name) for name in ("R-ICA", "ICA_left", "ICA (Right)", "ICA")} == {"ICA"}


@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "artery": 3, "vein": "7", "ignore": 8},
        {"background": 0, "vessel": [3, 7], "artery": [3], "vein": 7, "Ignore": 8},
        {"0": "background", "3": "artery", "7": "vein", "8": "ignore"},
    ],
)
def test_a_dataset_json_may_have_gaps_regions_and_an_ignore_label(tmp_path, labels):
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}), encoding="utf-8-sig")
    assert [(s.value, s.vessel) for s in find_label_set(tmp_path).structures] == [
        (3, "artery"),
        (7, "vein"),
    ]
    assert find_ignore_value(tmp_path) == 8


@pytest.mark.parametrize(
    "text", ["", "[]", '{"labels": [1]}', '{"labels": {"a": "b"}}', '{"labels": {}}']
)
def test_a_bad_dataset_json_is_named(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(BadInputError, match=r"bad\.json"):
        find_label_set(tmp_path / "bad.json")
