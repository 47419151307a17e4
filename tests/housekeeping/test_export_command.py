import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest

from angioflow.imaging.files import read_volume
from angioflow.imaging.nifti import write_nifti
from angioflow.local import corrections, review
from angioflow.local.export import export
from angioflow.local.ingest import ingest
from angioflow.records.errors import BadInputError
from angioflow.records.study import Annotation
from angioflow.segmenter.request import SegmentedScan
from angioflow.store import layout
from angioflow.store.workspace import Workspace
from tests.export.readers import faults_by_dciodvfy, masks_by_gdcm
from tests.housekeeping.conftest import HEAD
from tests.orthanc import DICOMWEB, running_orthanc
from tests.phantoms import simulate


def assert_same_labels(seg, labels):
    expected = read_volume(Path(labels))
    found = np.zeros_like(expected.voxels)
    frames = pydicom.dcmread(seg).PerFrameFunctionalGroupsSequence
    for frame, mask in zip(frames, masks_by_gdcm(seg), strict=True):
        z, y, x = expected.grid.indices_zyx(frame.PlanePositionSequence[0].ImagePositionPatient)
        np.testing.assert_allclose([z, y, x], [round(z), 0, 0], atol=0.01)
        found[round(z)][mask] = frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    np.testing.assert_array_equal(found, expected.voxels)


def test_a_seg_is_filed_under_its_patient_once(finished, workspace, tmp_path):
    with running_orthanc(tmp_path / "server") as server:
        server.upload(shutil.copytree(finished.dicom.source, tmp_path / "upload"))
        for _ in range(2):
            options = ["-o", workspace, "--to", tmp_path / "out", "--send", DICOMWEB]
            (row,) = server.angioflow("export", finished.dicom.source, *options).rows
        counts = server.rest("/statistics")
    series = 2 + bool(row["unsure_seg"])
    assert [counts[f"Count{n}"] for n in ("Patients", "Studies", "Series")] == [1, 1, series]
    assert_same_labels(row["seg"], finished.dicom.labels)
    assert faults_by_dciodvfy(row["seg"]) == []
    frames = pydicom.dcmread(row["seg"]).PerFrameFunctionalGroupsSequence
    named = {
        f.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID for f in frames
    }
    headers = list(map(pydicom.dcmread, Path(finished.dicom.source).iterdir()))
    numbers = {h.InstanceNumber - 1 for h in headers if h.SOPInstanceUID in named}
    assert {n * 6 // len(headers) for n in numbers} == {finished.dicom.reference_frame}


def test_corrections_and_models_labels_go_out_and_nifti_cannot(finished, workspace, tmp_path):
    corrected = corrections.drop(finished.dicom.study, [1], workspace, author="test")
    # The fixture's model has had too few steps to be sure of labelling anything.
    space, subject = Workspace.open(workspace), layout.study_subject(finished.single.study)
    key, labels = layout.latest_key(subject, "segmenter"), f"{subject}/labels.nii.gz"
    write_nifti(workspace / labels, simulate(**HEAD, seed=3).labels(2).canonical())
    scan = space.read(key, SegmentedScan)
    space.write(key, scan.model_copy(update={"labels": space.keep(labels), "findings": []}))
    results, (failure,) = export([], workspace, tmp_path / "out")
    by_study = {result.study: result for result in results}
    assert_same_labels(by_study[finished.dicom.study].seg, corrected.labels)
    assert_same_labels(by_study[finished.single.study].seg, workspace / labels)
    assert pydicom.dcmread(by_study[finished.single.study].seg).PatientID.endswith("-3")
    assert "not DICOM" in str(failure.error)


def test_a_moved_source_is_followed_and_a_replaced_one_refused(finished, workspace, tmp_path):
    def refusal():
        _, failures = export([finished.dicom.study], workspace, tmp_path / "out")
        return "".join(str(failure.error) for failure in failures)

    moved = shutil.copytree(finished.dicom.source, tmp_path / "moved")
    ingest([moved], workspace)
    assert refusal() == ""
    for path in moved.iterdir():
        shutil.copy(min((finished.sources / "single").iterdir()), path)
    assert "has changed" in refusal()
    shutil.rmtree(moved)
    assert "is gone" in refusal()


def test_failed_labels_stay_in_and_names_stay_out(finished, workspace, tmp_path):
    with pytest.raises(BadInputError, match="cannot go into the workspace"):
        export([], workspace, workspace / "out")
    review.undo(finished.dicom.study, workspace, author="test")
    space = Workspace.open(workspace)
    key = layout.latest_key(layout.study_subject(finished.dicom.study), "quality")
    space.write(key, space.read(key, Annotation).model_copy(update={"verdict": "fail"}))
    _, (failure,) = export([finished.dicom.study], workspace, tmp_path / "out")
    assert "failed the quality check" in str(failure.error)
