"""Files that people edit, and names that tables and file systems spell in several ways."""

import os
import unicodedata

import pytest

from angioflow.dataset_builder.raw_dataset import read_raw_dataset
from angioflow.evaluator.pairing import Sources, pair_files
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import find_label_set

MAC_ZOE = unicodedata.normalize("NFD", "Zoë")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("training: {}\nrecipe: paper\ntraining: {steps: 9}", "Line 3.*training stands twice"),
        ("training:\n\tseed: 1", "Line 2 is not sound YAML"),
        ("training: {minuts: 5}", "no setting training.minuts"),
        ("training: {fold: x}", "training.fold is 'x'.*integer.*'all'"),
        ("dataset: {name: ../é}", "dataset.name is '../é'. Begin with a letter"),
        ("- training", "Settings look like"),
    ],
)
def test_a_fault_in_the_settings_is_named(tmp_path, text, words):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(BadInputError, match=words):
        load_settings(tmp_path / "s.yaml", {})


def test_a_section_whose_settings_are_commented_out_is_harmless(tmp_path):
    (tmp_path / "s.yaml").write_text("training:\n#  seed: 1\nrecipe: paper")
    assert load_settings(tmp_path / "s.yaml", {}).recipe == "paper"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"labels": {"ICA": 1,\n"ICA": 2}}', "'ICA' stands twice"),
        ('{"labels": {"ICA": 1,\n}}', "line 2, column 1"),
        ('{"labels": {"ICA": "n/a"}}', "'ICA' is 'n/a'"),
        ("{}", 'no "labels"'),
    ],
)
def test_a_fault_in_a_dataset_json_is_named(tmp_path, text, words):
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(BadInputError, match=words):
        find_label_set(tmp_path)


def test_an_import_matches_accents_and_refuses_a_case_with_two_patients(tmp_path):
    touch(tmp_path, f"imagesTr/{MAC_ZOE}_0000.nii", f"labelsTr/{MAC_ZOE}.nii")
    (tmp_path / "dataset.json").write_text(
        '{"channel_names": {"0": "CT "}, "labels": {"vessel": 1}, "file_ending": ".nii"}'
    )
    (tmp_path / "patients.csv").write_text("case,patient\nZOË,7\n")
    raw = read_raw_dataset(tmp_path)
    assert (raw.channel, raw.cases[0].patient) == ("CT", "7")
    (tmp_path / "patients.csv").write_text("case,patient\nZoë,7\nZoë,8\n")
    with pytest.raises(BadInputError, match="Lines 2 and 3"):
        read_raw_dataset(tmp_path)


def test_evaluate_takes_one_patient_or_case_in_two_spellings_as_one(tmp_path):
    touch(tmp_path, f"p/{MAC_ZOE}.nii", "t/Zoë.nii", *(f"{f}/{n}.nii" for f in "pt" for n in "abc"))
    rows = f"case,patient\nZoë,0042\na,42\nb,Zoë X\nc,{MAC_ZOE}\xa0x\n"
    (tmp_path / "m.csv").write_text(rows)
    cases, left_out = pair_files(Sources({"m": tmp_path / "p"}, tmp_path / "t"), tmp_path / "m.csv")
    assert not left_out
    assert [case.patient for case in cases] == ["0042", "0042", "Zoë X", "Zoë X"]


def test_evaluate_names_a_file_whose_name_is_not_utf8(tmp_path):
    touch(tmp_path, os.fsdecode(b"M\xfcller.nii"))
    with pytest.raises(BadInputError, match=r"M\\xfcller.nii: This name is not in UTF-8"):
        pair_files(Sources({"m": tmp_path}, tmp_path), None)
