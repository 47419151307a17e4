import shutil
from pathlib import Path

import pydicom

from angioflow.local import corrections, review
from angioflow.local.annotate import annotate
from angioflow.local.dataset import build_dataset
from angioflow.local.prune import prune
from angioflow.records.base import artifacts_in
from angioflow.store import layout, models
from angioflow.store.workspace import Workspace


def files_of(workspace):
    return {path for path in workspace.rglob("*") if path.is_file()}


def test_abandoned_attempts_go_and_running_ones_stay(finished, workspace, cli):
    before = files_of(workspace)
    stage = workspace / "studies" / finished.dicom.study / "tracing"
    old, running = (
        stage / name / "labels.nii.gz" for name in ("20200101T000000-0", layout.new_id())
    )
    for path in (old, running):
        path.parent.mkdir()
        path.write_bytes(b"half")
    assert cli("prune", "-o", workspace, "--dry-run", "--json").rows[0]["files"] == 1
    assert old.exists()
    cli("prune", "-o", workspace)
    assert files_of(workspace) == before | {running}


def test_what_a_user_saved_beside_a_result_stays(finished, workspace):
    labels = workspace / Path(finished.dicom.labels).relative_to(finished.root / "workspace")
    edits = [shutil.copy(labels, folder / "edited.nii.gz") for folder in labels.parents[:2]]
    prune(workspace, older_than_hours=0)
    assert all(map(Path.exists, edits))


def test_current_results_need_no_work_after_a_prune(finished, workspace):
    build_dataset(workspace)
    before = files_of(workspace)
    prune(workspace, older_than_hours=0)
    assert files_of(workspace) == before
    images = set(workspace.rglob("*.nii.gz"))
    annotate([finished.sources / "cohort.csv"], workspace)
    build_dataset(workspace)
    assert set(workspace.rglob("*.nii.gz")) == images


def test_corrections_and_lineage_outlive_what_replaced_them(finished, workspace, tmp_path):
    space = Workspace.open(workspace)
    corrections.drop(finished.nifti.study, [1], workspace, author="test")
    corrected = review.ReviewSession(workspace).find(finished.nifti.study)
    review.undo(finished.nifti.study, workspace, author="test")
    # Both studies lose a frame where they lie, and all is made again.
    sources = shutil.copytree(finished.sources, tmp_path / "sources")
    annotate([sources / "cohort.csv"], workspace)
    for path in sorted(sources.glob("* nifti/*"))[-2:]:
        path.unlink()
    slices = sorted(
        sources.glob("* dicom/*"), key=lambda path: pydicom.dcmread(path).InstanceNumber
    )
    for path in slices[len(slices) * 5 // 6 :]:
        path.unlink()
    again, _ = annotate([sources / "cohort.csv"], workspace)
    assert [result.study for result in again] == [finished.dicom.study, finished.nifti.study]
    review.accept([result.study for result in again], workspace, author="test")
    build_dataset(workspace)

    assert prune(workspace, older_than_hours=0).files > 20
    assert prune(workspace, older_than_hours=0).files == 0
    assert len(list(workspace.glob(f"studies/{finished.dicom.study}/frames/*/"))) == 1
    model = models.model_named(space, finished.model)
    assert all(map(space.holds, artifacts_in([corrected, model])))
    lineage = [model.training.dataset_key, *(study.labels.key for study in model.training.studies)]
    assert all((workspace / key).exists() for key in lineage)
    assert (workspace / model.training.dataset_key).with_name("patients.csv").exists()
    assert all(
        Path(path).exists() for result in again for path in (result.labels, result.artery_volume)
    )
