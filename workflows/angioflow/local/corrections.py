"""`angioflow review`: change a study's labels, and hand them out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from angioflow.local.folders import new_folder
from angioflow.local.review import Desk, Location, Reviewed
from angioflow.records.dataset import label_names
from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.records.label_sets import find_label_set
from angioflow.records.labels import ARTERY_VEIN, LabelSet
from angioflow.review import handouts, viewers
from angioflow.review.draft import Draft, with_unnamed
from angioflow.review.stage import StudyFiles
from angioflow.review.take_back import Outside, require_not_outdated, take_back
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt
from angioflow.store import layout
from angioflow.store.studies import (
    StudyState,
    annotated_studies,
    before_last_correction,
    study_state,
)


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
    draft = files.draft().in_label_set(_label_set(labels))
    venous = max((hu, frame) for frame, hu in enumerate(vein_hu) if hu is not None)[1]
    with new_folder(to or f"review-{state.study}") as folder:
        images = [folder / "arterial.nii.gz", folder / "venous.nii.gz"]
        scans = files.registered([state.annotation.registration.reference_frame, venous])
        for path, scan in zip(images, scans, strict=True):
            handouts.write_phase(path, scan)
        viewers.write_for_viewers(folder, draft)
    names = (viewers.SLICER_FILE, viewers.ITKSNAP_FILE, viewers.ITKSNAP_NAMES_FILE)
    return ForViewers(state.study, desk.source(state.study), images, *(folder / n for n in names))


def import_edited(
    study: Location,
    file: Location,
    workspace: Location,
    *,
    labels: Location | None = None,
    outside: Outside | None = None,
    all_sure: bool = False,
    force: bool = False,
    author: str | None = None,
) -> Reviewed:
    """Make an edited label map the study's labels."""

    desk = Desk(workspace, author)

    def edit(files: StudyFiles, draft: Draft) -> tuple[Draft, str]:
        edited = viewers.read_edited(Path(file))
        taken = take_back(draft, edited, outside=outside, all_sure=all_sure, force=force)
        if not force and (version := before_last_correction(desk.workspace, files.study)):
            earlier = files.draft(version).in_label_set(draft.label_set)
            require_not_outdated(earlier, draft, taken, edited.path)
        return taken, "imported an edited file"

    return _correct(desk, study, labels, edit)


def drop(
    study: Location,
    branches: Sequence[int],
    workspace: Location,
    *,
    only: bool = False,
    author: str | None = None,
) -> Reviewed:
    """Remove the branches and, unless `only`, all beyond them."""

    def edit(files: StudyFiles, draft: Draft) -> tuple[Draft, str]:
        chosen = files.branches.chosen(branches, only=only)
        return files.branches.set_to(draft, chosen, 0), f"dropped {_counted(branches, chosen)}"

    return _correct(Desk(workspace, author), study, None, edit)


def relabel(
    study: Location,
    branches: Sequence[int],
    structure: str,
    workspace: Location,
    *,
    labels: Location | None = None,
    only: bool = False,
    author: str | None = None,
) -> Reviewed:
    """Give the branches and, unless `only`, all beyond them to a structure of the label set."""

    def edit(files: StudyFiles, draft: Draft) -> tuple[Draft, str]:
        chosen, target = files.branches.chosen(branches, only=only), draft.structure(structure)
        change = f"relabelled {_counted(branches, chosen)} as {target.name}"
        return files.branches.set_to(draft, chosen, target.value), change

    return _correct(Desk(workspace, author), study, labels, edit)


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
    label_set = with_unnamed(_label_set(labels) or _common_label_set(states))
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


def _correct(
    desk: Desk,
    study: Location,
    labels: Location | None,
    edit: Callable[[StudyFiles, Draft], tuple[Draft, str]],
) -> Reviewed:
    state, workspace = desk.find(study), desk.workspace
    report_progress("review")
    files = StudyFiles(workspace, state.as_reported())
    before = files.draft().in_label_set(_label_set(labels))
    after, change = edit(files, before)
    if not (count := after.changed_voxels(before)):
        cause = "This changes no voxel, so nothing was stored. Was the edit saved, or made before?"
        raise BadInputError(cause, source=study)
    change += f"; {count:,} voxels changed ({count * after.grid.voxel_mm3 / 1000:.2f} ml)"
    if unsure := int(after.unsure.sum()):
        change += f", {unsure:,} still unsure"
    attempt = Attempt(workspace, layout.attempt_prefix(layout.study_subject(state.study), "review"))
    try:
        correction = files.keep(after.with_kinds_from(before), change, attempt)
        if study_state(workspace, state.study) != state:
            cause = "Its labels were changed meanwhile by another command. Run this one again."
            raise PassingFaultError(cause, source=study)
    except BaseException:
        workspace.store.delete(attempt.prefix)
        raise
    desk.decide(state.study, correction)
    return desk.shown(desk.find(state.study), change)


def _label_set(labels: Location | None) -> LabelSet | None:
    return None if labels is None else find_label_set(str(labels))


def _counted(asked: Sequence[int], chosen: Sequence[int]) -> str:
    numbers = sorted(set(asked))
    words = f"{'branches' if numbers[1:] else 'branch'} {', '.join(map(str, numbers))}"
    return words + (f" and {more} beyond" if (more := len(chosen) - len(numbers)) else "")


def _is_truth(state: StudyState) -> bool:
    return state.accepted or state.labels.kind != "automatic"


def _common_label_set(states: Sequence[StudyState]) -> LabelSet:
    named = [state.labels.label_set for state in states if state.labels.label_set != ARTERY_VEIN]
    if any(label_names(one) != label_names(named[0]) for one in named):
        raise BadInputError("The studies have different label sets. Choose one with --labels.")
    return named[0] if named else ARTERY_VEIN
