"""`angioflow review`: hand a study's labels out, to a viewer or for scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from angioflow.local.folders import new_folder
from angioflow.local.review import Desk, Location
from angioflow.records.dataset import label_names
from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import find_label_set
from angioflow.records.labels import ARTERY_VEIN, LabelSet
from angioflow.review import handouts, viewers
from angioflow.review.draft import with_unnamed
from angioflow.review.stage import StudyFiles
from angioflow.stage.progress import report_progress
from angioflow.store.studies import StudyState, annotated_studies


@dataclass(frozen=True)
class ForViewers:
    study: str
    source: str | None
    images: list[Path]
    slicer: Path
    itksnap: Path
    itksnap_labels: Path


@dataclass(frozen=True)
class ForScoring:
    studies: list[str]
    images: Path
    truth: Path
    labels: Path
    manifest: Path


def export_for_viewers(
    study: Location,
    workspace: Location,
    to: Location | None = None,
    *,
    labels: Location | None = None,
) -> ForViewers:
    """The arterial and the venous phase, and the labels in each viewer's form, on one grid."""
    desk = Desk(workspace)
    state = desk.find(study)
    files, vein_hu = StudyFiles(desk.workspace, state), state.annotation.separation.curves.vein_hu
    draft = files.draft().in_label_set(find_label_set(str(labels)) if labels else None)
    venous = max((hu, frame) for frame, hu in enumerate(vein_hu) if hu is not None)[1]
    with new_folder(to or f"review-{state.study}") as folder:
        images = [folder / "arterial.nii.gz", folder / "venous.nii.gz"]
        scans = files.registered([state.annotation.registration.reference_frame, venous])
        for path, scan in zip(images, scans, strict=True):
            handouts.write_phase(path, scan)
        viewers.write_for_viewers(folder, draft)
    names = (viewers.SLICER_FILE, viewers.ITKSNAP_FILE, viewers.ITKSNAP_NAMES_FILE)
    return ForViewers(state.study, desk.source(state.study), images, *(folder / n for n in names))


def export_truth(
    studies: Sequence[Location],
    workspace: Location,
    to: Location,
    *,
    labels: Location | None = None,
) -> ForScoring:
    """Every registered phase with its truth; by default of each reviewed study."""
    desk = Desk(workspace)
    states = list({state.study: state for state in map(desk.find, studies)}.values())
    states = states or list(filter(_is_truth, annotated_studies(desk.workspace)))
    if not states or not all(map(_is_truth, states)):
        raise BadInputError(
            "Automatic labels that nobody has checked are no truth. Correct or accept them first.",
            source=next((state.study for state in states if not _is_truth(state)), workspace),
        )
    label_set = with_unnamed(find_label_set(str(labels)) if labels else _common_label_set(states))
    cases: list[Mapping[str, object]] = []
    with new_folder(to) as folder:
        for done, state in enumerate(states):
            report_progress(state.study, done, len(states))
            files, ingest = StudyFiles(desk.workspace, state), state.annotation.ingest
            poses = enumerate(state.annotation.registration.poses)
            frames = {f"{state.study}_f{n:02}": n for n, pose in poses if not pose.dropped}
            scans = zip(frames, files.registered(list(frames.values())), strict=True)
            handouts.write_cases(folder, files.draft().in_label_set(label_set), scans)
            about = {"patient": ingest.patient, "truth_kind": state.labels.kind}
            cases += [
                {"case": c, **about, "time_s": ingest.frames[n].time_s} for c, n in frames.items()
            ]
        handouts.write_index(folder, label_set, cases)
    names = (handouts.IMAGES, handouts.LABELS, handouts.DESCRIPTION, handouts.MANIFEST)
    return ForScoring([state.study for state in states], *(folder / name for name in names))


def _is_truth(state: StudyState) -> bool:
    return state.accepted or state.labels.kind != "automatic"


def _common_label_set(states: Sequence[StudyState]) -> LabelSet:
    named = [state.labels.label_set for state in states if state.labels.label_set != ARTERY_VEIN]
    if any(label_names(one) != label_names(named[0]) for one in named):
        raise BadInputError("The studies have different label sets. Choose one with --labels.")
    return named[0] if named else ARTERY_VEIN
