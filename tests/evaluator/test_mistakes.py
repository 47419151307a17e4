"""Slips that would give a plausible but wrong figure."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from angioflow.imaging.volume import Grid
from angioflow.local.evaluate import evaluate
from angioflow.records.errors import BadInputError
from tests.evaluator.cohorts import GRID, labels, save, values_in


@pytest.fixture
def score(tmp_path):
    """Scores folders with one case for each (prediction, truth)."""

    def run(*pairs, **options):
        for n, (prediction, truth) in enumerate(pairs):
            save(tmp_path / f"p/c{n:02}.nii", prediction)
            save(tmp_path / f"t/c{n:02}.nii", truth)
        return evaluate(tmp_path / "p", tmp_path / "t", tmp_path / "out", **options)

    return run


def written(path, text):
    path.write_text(text)
    return path


def mean_dice(done):
    (mean,) = (m for m in done.findings.means if (m.setting, m.metric) == ("binary", "dice"))
    return mean


def test_a_binary_model_is_known_even_if_its_first_scans_show_only_arteries(score):
    arterial, venous = (labels(vein=0), labels()), (labels(vein=1), labels())
    assert score(*[arterial] * 9, venous).findings.legend.models["p"].name == "binary"


def test_reading_a_lone_value_as_one_of_the_truths_labels_is_said(score):
    notes = score((labels(vein=0), labels())).findings.notes
    assert any("p holds only 1" in note and "as artery" in note for note in notes)


def test_binary_labels_that_were_asked_for_hold_for_the_prediction_too(score):
    named = labels(artery=4, vein=40)
    assert mean_dice(score((named, named), labels="binary")).value == 1


def test_a_dataset_json_of_one_label_does_not_take_in_others(score, tmp_path):
    dataset = written(tmp_path / "d.json", '{"labels": {"background": 0, "vessel": 1}}')
    with pytest.raises(BadInputError, match="unknown label 2"):
        score((labels(vein=1), labels()), labels=dataset)


def test_labels_that_may_be_no_vessels_are_named(score, tmp_path):
    dataset = written(tmp_path / "d.json", '{"labels": {"vessel": 1, "skull": 2}}')
    assert any("skull" in n for n in score((labels(), labels()), labels=dataset).findings.notes)


def test_a_model_that_numbers_its_labels_otherwise_is_pointed_out(score):
    truth = labels(artery=4, vein=40)
    done = score((labels(artery=2, vein=21), truth), labels="topbrain")
    assert "another label to 100%" in done.findings.case_notes[0]
    assert "another label" in score((labels(artery=2, vein=1), labels())).findings.case_notes[0]
    assert score((labels(20, 20, 4, 40), truth), labels="topbrain").findings.case_notes == []


def test_copies_of_one_truth_are_one_patient_and_empty_truths_are_not(score):
    phases = [(labels(end), labels()) for end in (10, 20, 27)]
    controls = [(labels(end), 0 * labels()) for end in (5, 6)]
    mean = mean_dice(score(*phases, (labels(), labels(12)), *controls))
    assert (mean.cases, mean.patients) == (6, 4)


def test_a_patient_who_is_named_once_is_not_counted_twice(score, tmp_path):
    manifest = written(tmp_path / "m.csv", "case,Participant ID\nc00,\nc01,ann\nc02,bob")
    pairs = [(labels(10), labels()), (labels(20), labels()), (labels(), labels(12))]
    assert score(*pairs, manifest=manifest).findings.patients == ["ann", "bob"]


def test_patients_who_share_a_truth_are_pointed_out(score, tmp_path):
    manifest = written(tmp_path / "m.csv", "case,patient\nc00,ann_t0\nc01,ann_t1")
    done = score((labels(10), labels()), (labels(20), labels()), manifest=manifest)
    assert any("ann_t0 and ann_t1 have the same truth" in note for note in done.findings.notes)


def test_the_share_of_the_truth_that_is_unsure_is_said(score, tmp_path):
    unsure = np.zeros(GRID.shape, np.uint8)
    unsure[:, :, 9:] = 1
    done = score((labels(9, 9), labels()), unsure=save(tmp_path / "unsure.nii", unsure))
    assert mean_dice(done).value == 1
    assert any("75.0% of the true voxels" in note for note in done.findings.notes)
    assert json.loads(Path(done.summary).read_text())["cases"][0]["unsure_share"] == 0.75


def test_files_of_several_cases_are_not_taken_for_models_of_one(score, tmp_path):
    score((labels(), labels()), (labels(10), labels(10)))
    with pytest.raises(BadInputError, match=r"c00 and c01.*give their folder"):
        evaluate(sorted(tmp_path.glob("p/*")), tmp_path / "t", tmp_path / "out")


def test_one_image_or_prediction_does_not_stand_for_several_scans(score, tmp_path):
    image = save(tmp_path / "image.nii", labels().astype("i2") * 100)
    with pytest.raises(BadInputError, match=r"image\.nii: .*one image.*2 cases"):
        score((labels(), labels()), (labels(10), labels(10)), images=image)
    manifest = written(tmp_path / "m.csv", "case\nc00\nc01")
    with pytest.raises(BadInputError, match=r"c00\.nii: .*one prediction.*2 cases"):
        evaluate(tmp_path / "p/c00.nii", tmp_path / "t", tmp_path / "out", manifest=manifest)


def test_a_header_that_lost_its_origin_is_pointed_out(tmp_path):
    moved = Grid.axial(GRID.shape, GRID.spacing_zyx_mm, (-5, 3, 41.6))
    files = save(tmp_path / "p.nii", labels(), moved), save(tmp_path / "t.nii", labels())
    done = evaluate(*files, tmp_path / "out")
    assert "as many voxels, but up to 1.6 mm apart" in done.findings.case_notes[0]


def test_empty_files_give_a_report_without_scores(score):
    done = score((0 * labels(), 0 * labels()))
    assert values_in(done.table) == {}
    assert "c00: The truth is empty." in done.findings.case_notes


def test_a_mirrored_prediction_is_pointed_out(score):
    (note,) = score((labels(12, 12)[:, :, ::-1], labels(12, 12))).findings.case_notes
    assert "mirrored left to right:" in note
    (note,) = score((labels(12, 12)[:, ::-1, ::-1], labels(12, 12))).findings.case_notes
    assert "mirrored front to back and left to right:" in note


@pytest.mark.parametrize(("end", "strongest"), [(25, "red"), (6, "green")])
def test_a_vessel_seen_end_on_shows_as_most_of_it_was_scored(score, end, strongest):
    page = Path(score((labels(end, 3), labels(27, 3))).report).read_text("utf-8")
    _truth, png, *_ = re.findall(r'base64,([^"]+)" alt="Sagittal', page)
    sums = np.array(Image.open(io.BytesIO(base64.b64decode(png)))).sum(axis=(0, 1))
    assert ("red", "green", "blue")[sums.argmax()] == strongest
