import gzip
import hashlib
import json
import shutil
from pathlib import Path

import pydicom
import pytest

from angioflow.local.dataset import build_dataset
from angioflow.local.dataset_import import import_dataset
from angioflow.local.evaluate import evaluate
from angioflow.local.forget import forget
from angioflow.local.ingest import ingest
from angioflow.pipelines.settings import load_settings
from angioflow.records.errors import BadInputError
from tests.dicom import write
from tests.ingest.test_dicom import dynamic
from tests.nnunet import write_raw_dataset


def contents(folder):
    """Each file's name and bytes, unpacked too."""
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = path.read_bytes()
        data += gzip.decompress(data) if path.suffix == ".gz" else b""
        yield path, str(path.relative_to(folder)).encode() + data


def digests(folder):
    return {hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*.nii.gz")}


def test_no_planted_identifier_reaches_the_workspace(finished):
    header = pydicom.dcmread(next(finished.sources.glob("* dicom/*")))
    tags = [
        "PatientBirthDate",
        "StudyDate",
        "StudyInstanceUID",
        "SeriesInstanceUID",
        "SOPInstanceUID",
    ]
    planted = [finished.secret, *(header.get(tag) for tag in tags)]
    files = dict(contents(finished.root / "workspace"))
    assert sum(path.suffix == ".html" for path in files) >= 5
    for path, data in files.items():
        assert [text for text in planted if text.lower().encode() in data.lower()] == [], path
    # The terminal shows source paths, and nothing else of the kind.
    shown = finished.logs.replace(finished.dicom.source, "").replace(finished.nifti.source, "")
    assert finished.secret not in shown


def test_a_failure_is_stored_without_its_source(finished, workspace, tmp_path):
    source = shutil.copytree(finished.dicom.source, tmp_path / finished.secret)
    last = max(source.iterdir())
    last.write_bytes(last.read_bytes()[:-50])
    _, (failure,) = ingest([source], workspace)
    assert failure.study
    assert finished.secret in str(failure.error)
    assert not [path for path, data in contents(workspace) if finished.secret.encode() in data]


@pytest.mark.parametrize(("which", "name"), [("dicom", "-1"), ("nifti", "-2")])
def test_forget_erases_one_patient_and_names_their_models(finished, workspace, cli, which, name):
    gone = getattr(finished, which)
    kept = finished.nifti if which == "dicom" else finished.dicom
    theirs, others = (digests(workspace / "studies" / each.study) for each in (gone, kept))
    others |= digests(workspace / "studies" / finished.single.study)
    cli("forget", finished.secret + name, "-o", workspace, "--dry-run")
    assert theirs <= digests(workspace)

    (row,) = cli("forget", finished.secret + name, "-o", workspace, "--yes", "--json").rows
    assert list(row["studies"]) == [gone.study]
    assert row["models"] == ([finished.model] if which == "dicom" else [])
    assert not (theirs - others) & digests(workspace)
    assert others <= digests(workspace)
    assert not list(workspace.rglob(f"{gone.study}*"))
    pages = [*workspace.glob("cohort/**/*.html"), *workspace.glob("studies/**/*.html")]
    assert not [page for page in pages if gone.study in page.read_text()]
    private = b"".join(data for _, data in contents(workspace.parent / "home"))
    assert gone.source.encode() not in private
    assert kept.source.encode() in private
    assert len(cli("models", "-o", workspace, "--json").rows) == 1


def test_forget_asks_before_it_erases_a_decision(finished, workspace, cli):
    assert "--yes" in cli("forget", finished.nifti.source, "-o", workspace, expect=2).stderr
    assert (workspace / "studies" / finished.nifti.study).exists()
    cli("forget", finished.nifti.source, "-o", workspace, "--yes")
    assert not (workspace / "studies" / finished.nifti.study).exists()


def test_forget_takes_exactly_one_patient(finished, workspace):
    with pytest.raises(BadInputError, match="no such patient"):
        forget("nobody", workspace)
    with pytest.raises(BadInputError, match="could be any of"):
        forget(finished.sources, workspace)


def test_an_imported_case_can_be_forgotten(tmp_path):
    import_dataset(write_raw_dataset(tmp_path / "raw"), tmp_path / "out")
    study = json.loads((tmp_path / "out/datasets/raw/import.json").read_text())["studies"][0][
        "study"
    ]
    forget(study, tmp_path / "out")
    dataset = build_dataset(tmp_path / "out", load_settings(None, {"dataset.name": "raw"}))
    assert dataset.training_scans + dataset.test_scans == 2
    assert not list((tmp_path / "out").rglob(f"{study}*"))


def test_forget_erases_their_evaluations_and_lists_the_untraceable(finished, workspace, tmp_path):
    def evaluation(case):
        labels = shutil.copy(finished.dicom.labels, tmp_path / f"{case}.nii.gz")
        return str(Path(evaluate(labels, labels, workspace).report).parent)

    theirs = {evaluation(f"{finished.dicom.study}_f01"), evaluation(f"{finished.secret}-1")}
    others, unknown = evaluation(f"{finished.nifti.study}_f01"), evaluation("case 7")
    result = forget(finished.dicom.study, workspace)
    assert (set(result.evaluations), result.unchecked_evaluations) == (theirs, [unknown])
    assert set(map(str, workspace.glob("evaluations/*"))) == {others, unknown}


def test_forget_knows_a_patient_id_and_takes_no_folder_name_for_one(tmp_path):
    write(tmp_path / "in/1.2.3/1", dynamic(patient="4711"))
    (tmp_path / "cohort.csv").write_text("study,patient\nin,Anna")
    (study,), _ = ingest([tmp_path / "cohort.csv"], tmp_path / "out")
    for name in ("1", ""):
        with pytest.raises(BadInputError, match="no such patient"):
            forget(name, tmp_path / "out")
    assert list(forget("4711", tmp_path / "out").studies) == [study.study]
