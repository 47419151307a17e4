"""Make each study's cases, list a dataset's, and write them as an nnU-Net raw dataset."""

import json
from collections.abc import Iterator

import numpy as np

from angioflow.catalog.splits import TEST
from angioflow.dataset_builder.request import (
    CASES,
    NOT_CT,
    PATIENTS_TABLE,
    CaseImportRequest,
    CasesRequest,
    DatasetFolder,
    DatasetRequest,
    FolderRequest,
    Phase,
    StudyCases,
)
from angioflow.imaging.ct import AIR_HU, NO_DATA, read_ct
from angioflow.imaging.files import read_volume
from angioflow.imaging.hounsfield import is_hounsfield
from angioflow.imaging.resample import resample
from angioflow.imaging.segmentations import read_labels
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.volume import Mask, Volume
from angioflow.records.base import Artifact
from angioflow.records.dataset import (
    Dataset,
    Exclusion,
    HeldOutCase,
    LabelOrigin,
    TrainingCase,
    description_of,
    ignore_value,
)
from angioflow.records.errors import BadInputError
from angioflow.records.labels import ARTERY_VEIN, LabelSet, LabelVersion
from angioflow.records.tables import write_table
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt, fingerprint, run_stage
from angioflow.stage.threads import in_threads
from angioflow.store import layout
from angioflow.store.workspace import Workspace

FOLDER = "Dataset001_Vessels"


def run(request: DatasetRequest, attempt: Attempt) -> Dataset:
    training, held_out, exclusions = [], [], list(request.exclusions)
    for study in _with_cases(request, attempt.workspace):
        if study.left_out_because:
            exclusions.append(Exclusion(study=study.study, reason=study.left_out_because))
        for frame, image in study.images.items():
            name = f"{study.study}_f{frame:02}"
            case = {"name": name, "patient": study.patient, "study": study.study, "frame": frame}
            if request.splits[study.patient] == TEST:
                held_out.append(
                    HeldOutCase(**case, image=image, truth=study.truth, labels=study.target)
                )
            else:
                training.append(
                    TrainingCase(**case, image=image, labels=study.target, origin=study.origin)
                )

    folds = [
        [patient for patient, split in request.splits.items() if split == str(fold)]
        for fold in range(request.folds)
    ]
    splits = [
        {
            "train": [case.name for case in training if case.patient not in patients],
            "val": [case.name for case in training if case.patient in patients],
        }
        for patients in map(set, folds)
    ]
    rows = [
        {"case": case.name, "patient": case.patient, "split": request.splits[case.patient]}
        for case in (*training, *held_out)
    ]
    write_table(attempt.path(PATIENTS_TABLE), ["case", "patient", "split"], rows)
    files = [
        attempt.keep(PATIENTS_TABLE),
        _keep_json(attempt, "splits_final.json", splits),
    ]
    description = description_of([request.channel], request.label_set, len(training))
    return Dataset(
        name=request.name,
        label_set=request.label_set,
        channel=request.channel,
        training=training,
        held_out=held_out,
        folds=folds,
        exclusions=exclusions,
        description=_keep_json(attempt, "dataset.json", description),
        files=files,
    )


def _with_cases(request: DatasetRequest, workspace: Workspace) -> Iterator[StudyCases]:
    """An earlier step has made them, except for a study that was reviewed since."""

    def stored(study: CasesRequest | StudyCases) -> StudyCases | None:
        if isinstance(study, StudyCases):
            return study
        subject = layout.study_subject(study.study)
        key = layout.record_key(subject, CASES.name, fingerprint(CASES, study))
        return workspace.read_if_sound(key, StudyCases)

    found = workspace.store.each(stored, request.studies)
    for done, (study, cases) in enumerate(zip(request.studies, found, strict=True)):
        report_progress("dataset", done, len(request.studies))
        if cases is None:
            assert isinstance(study, CasesRequest)
            cases = run_stage(workspace, CASES, layout.study_subject(study.study), study).record
            workspace.store.release()
        yield cases


def write_folder(request: FolderRequest, attempt: Attempt) -> DatasetFolder:
    dataset = request.dataset
    names = {file.key.rpartition("/")[2]: file for file in (dataset.description, *dataset.files)}
    for part, cases in (("Tr", dataset.training), ("Ts", dataset.held_out)):
        for case in cases:
            names[f"images{part}/{case.name}_0000.nii.gz"] = case.image
            if case.labels:
                names[f"labels{part}/{case.name}.nii.gz"] = case.labels
    description, *files = attempt.workspace.store.each(lambda n: _link(attempt, names[n], n), names)
    return DatasetFolder(name=dataset.name, description=description, files=files)


def register_cases(request: CasesRequest, attempt: Attempt) -> StudyCases:
    """Bring each phase into the labels' pose."""
    version, label_set = request.labels, ARTERY_VEIN
    about = {"study": request.study, "patient": request.patient, "origin": LabelOrigin.of(version)}
    first = request.phases[0].image
    if not request.known_to_be_ct and not is_hounsfield(stored_volume(attempt, first).voxels):
        return StudyCases(
            **about, images={}, target=version.labels, truth=version, left_out_because=NOT_CT
        )
    if named := request.named:
        # Whoever drew the vessels, a program named them, so scores against them are agreement.
        label_set = named.label_set
        version = version.model_copy(update={**dict(named), "kind": "automatic"})
    labels = stored_volume(attempt, version.labels).canonical()
    left_out = np.zeros(labels.grid.shape, bool)
    for mask in request.ignore_masks:
        left_out |= stored_volume(attempt, mask).canonical().voxels != 0

    def register(phase: Phase) -> tuple[Artifact, Mask]:
        frame = read_ct(attempt.fetch(phase.image))
        scan = resample(frame, labels.grid, phase.to_frame_lps, fill=NO_DATA)
        lacking = scan.voxels == NO_DATA
        scan.voxels[lacking] = AIR_HU
        return keep_volume(attempt, f"frame_{phase.frame:02}", scan), lacking

    images = {}
    registered = in_threads(register, request.phases)
    for phase, (image, lacking) in zip(request.phases, registered, strict=True):
        images[phase.frame] = image
        left_out |= lacking
    unsure = keep_volume(attempt, "unsure", Volume(left_out, labels.grid))
    kept = {"labels": keep_volume(attempt, "labels", labels), "unsure": unsure}
    target = labels if named else _by_vessel(labels, version.label_set)
    return StudyCases(
        **about,
        images=images,
        target=_keep_target(attempt, target, left_out, label_set),
        truth=version.model_copy(update=kept),
    )


def import_case(request: CaseImportRequest, attempt: Attempt) -> StudyCases:
    scan = read_volume(request.image).canonical()
    given = read_labels(request.labels, request.label_set).canonical()
    if not given.grid.matches(scan.grid):
        cause = "The labels do not lie on their image's grid. Resample them onto it."
        raise BadInputError(cause, source=request.labels, code="geometry")
    known = {0, request.ignore, *(structure.value for structure in request.label_set.structures)}
    if unknown := sorted(set(np.unique(given.voxels[given.voxels != 0]).tolist()) - known):
        cause = f"It holds the value {unknown[0]}, which dataset.json does not name."
        raise BadInputError(cause, source=request.labels, code="labels")
    left_out = np.zeros(scan.grid.shape, bool)
    if request.ignore is not None:
        left_out = given.voxels == request.ignore
    labels = Volume(np.where(left_out, 0, given.voxels).astype(np.uint8), scan.grid)
    truth = LabelVersion(
        kind="supplied",
        frame=0,
        label_set=request.label_set,
        labels=keep_volume(attempt, "labels", labels),
        unsure=keep_volume(attempt, "unsure", Volume(left_out, scan.grid)),
    )
    return StudyCases(
        study=request.study,
        patient=request.patient,
        images={0: keep_volume(attempt, "frame_00", scan)},
        target=_keep_target(attempt, labels, left_out, request.label_set),
        truth=truth,
        origin=LabelOrigin.of(truth),
    )


def _by_vessel(labels: Volume, label_set: LabelSet) -> Volume:
    """As arteries and veins; a structure that is neither is ignored."""
    if label_set == ARTERY_VEIN:
        return labels
    kinds = {structure.vessel: structure.value for structure in ARTERY_VEIN.structures}
    table = np.zeros(ignore_value(label_set), np.uint8)
    for structure in label_set.structures:
        table[structure.value] = kinds.get(structure.vessel, ignore_value(ARTERY_VEIN))
    return Volume(table[labels.voxels], labels.grid)


def _keep_target(attempt: Attempt, labels: Volume, left_out: Mask, label_set: LabelSet) -> Artifact:
    target = labels.voxels.astype(np.min_scalar_type(ignore_value(label_set)))
    target[left_out] = ignore_value(label_set)
    return keep_volume(attempt, "target", Volume(target, labels.grid))


def _keep_json(attempt: Attempt, name: str, content: object) -> Artifact:
    attempt.path(name).write_text(json.dumps(content, indent=1))
    return attempt.keep(name)


def _link(attempt: Attempt, artifact: Artifact, name: str) -> Artifact:
    """A second name for a file, which on most disks takes no more space."""
    key = f"{attempt.prefix}/{FOLDER}/{name}"
    attempt.workspace.store.copy(artifact.key, key)
    return artifact.model_copy(update={"key": key})
