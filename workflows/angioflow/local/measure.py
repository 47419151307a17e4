"""Name and measure the vessels of label maps from any source."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from angioflow.anatomy.request import (
    ANATOMY,
    LABEL_MAP,
    AnatomyRequest,
    AnatomySettings,
    LabelMapRequest,
)
from angioflow.imaging.held import holding
from angioflow.ingest.request import StudySource
from angioflow.local.executor import Failure
from angioflow.local.identity import Identity, TableRow
from angioflow.local.outputs import Extras, Outputs, StudyFiles, VesselResults, outputs_of
from angioflow.records.anatomy import Names
from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import find_label_set
from angioflow.records.labels import ARTERY_VEIN, LabelSet
from angioflow.records.names import (
    DATA_SUFFIXES,
    VOLUME_SUFFIXES,
    Paths,
    as_list,
    require_utf8,
    without_suffix,
)
from angioflow.records.scans import Scan, ScanFrame, VolumeFile
from angioflow.stage.runner import run_stage
from angioflow.store import layout
from angioflow.store.workspace import sha256_of


@dataclass(frozen=True)
class Measured(VesselResults):
    """The results for one label map."""


def measure(
    label_maps: Paths,
    workspace: Path | str,
    *,
    labels: str | Path | None = None,
    names: Names | None = None,
    images: Paths = (),
    to: Path | str | None = None,
    table: Path | str | None = None,
    meshes: bool = False,
    on_result: Callable[[Measured | Failure], None] = lambda _: None,
) -> tuple[list[Measured], list[Failure]]:
    """`label_maps` are files or folders of them. A bad one is set aside, and the others go on.

    `labels` says what their values mean: a built-in set's name or a dataset.json. By default it
    is the dataset.json beside a map or above its folder, else 1 for arteries and 2 for veins.
    `images` are the scans that the maps lie on, one for each and in the same order.
    """
    files, scans = _volume_files(label_maps), _volume_files(images)
    if scans and len(scans) != len(files):
        cause = f"There are {len(files)} label maps and {len(scans)} images. Give one for each."
        raise BadInputError(cause)
    label_set = find_label_set(labels) if labels else None
    results: list[Measured] = []
    failures: list[Failure] = []
    with outputs_of(workspace, to, table, Extras(meshes=meshes)) as outputs:
        identity = Identity.of(outputs.workspace)
        sources = [_source(identity, file) for file in files]
        outputs.expect(sources)
        for source, file, scan in zip_longest(sources, files, scans):
            try:
                request = _request(file, label_set, scan)
                row = TableRow(
                    study=source.study, patient=source.patient, stamp="", scan=source.scan
                )
                identity.note(row)
                results.append(_measured(outputs, source, request, names))
                on_result(results[-1])
            except BadInputError as error:
                error.source = error.source or file
                failures.append(Failure(str(file), error, source.study))
                on_result(failures[-1])
            outputs.workspace.store.release()
        outputs.add_failures(failures)
    return results, failures


def _volume_files(paths: Paths) -> list[Path]:
    files = []
    for path in (Path(each).expanduser().absolute() for each in as_list(paths)):
        inside = sorted(path.iterdir()) if path.is_dir() else []
        found = [f for f in inside if f.name.lower().endswith(VOLUME_SUFFIXES) and f.name[0] != "."]
        if path.is_dir() and not found:
            raise BadInputError("The folder holds no NIfTI, NRRD or MHA file.", source=path)
        files += found or [path]
    for file in files:
        require_utf8(file)
    return list(dict.fromkeys(files))


def _label_set_beside(file: Path) -> LabelSet:
    """nnU-Net keeps its dataset.json above the labels' folder, and beside its predictions."""
    found = (folder / "dataset.json" for folder in file.parents[:2])
    return next((find_label_set(path) for path in found if path.is_file()), ARTERY_VEIN)


def _source(identity: Identity, file: Path) -> StudySource:
    """A label map stands for a study of its own, which `forget` can find by the map's path."""
    scan = Scan(
        shown_as=str(file),
        frames=[ScanFrame(image=VolumeFile(path=file), time_s=0)],
        times_measured=False,
        parts=[f"label map {file}"],
        person=f"label map {file}",
    )
    study, patient = identity.study_id(scan), identity.patient_id(scan.person)
    return StudySource(study=study, patient=patient, stamp="", scan=scan)


@holding()
def _measured(
    outputs: Outputs, source: StudySource, given: LabelMapRequest, names: Names | None
) -> Measured:
    space, subject = outputs.workspace, layout.study_subject(source.study)
    stored = run_stage(space, LABEL_MAP, subject, given).record
    request = AnatomyRequest(
        study=source.study,
        labels=stored.labels,
        settings=AnatomySettings(names=names),
        image=stored.image,
    )
    record = run_stage(space, ANATOMY, subject, request).record
    assert record.morphometry
    files = StudyFiles(record, record.report, record.swc, record.morphometry)
    return Measured(**outputs.add(source, files))


def _request(file: Path, label_set: LabelSet | None, image: Path | None) -> LabelMapRequest:
    digests: list[str] = []
    for path in filter(None, (file, image)):
        if not path.is_file():
            raise BadInputError("There is no such file or folder.", source=path, code="unreadable")
        # A header such as .mhd stays the same when the file of its voxels changes.
        data = (path.with_name(without_suffix(path.name) + suffix) for suffix in DATA_SUFFIXES)
        digests += map(sha256_of, [path, *filter(Path.is_file, data)])
    return LabelMapRequest(
        labels=file,
        image=image,
        digests=digests,
        label_set=label_set or _label_set_beside(file),
        label_set_given=label_set is not None,
    )
