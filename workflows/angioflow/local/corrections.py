"""`angioflow review`: change a study's labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

from angioflow.local.review import Desk, Location, Reviewed
from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.review import viewers
from angioflow.review.draft import Draft
from angioflow.review.stage import StudyFiles
from angioflow.review.take_back import Outside, require_not_outdated, take_back
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt
from angioflow.store import layout
from angioflow.store.studies import as_reported, before_last_correction, review_log, study_state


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
        edited, dark = viewers.read_edited(Path(file)), files.black_blood
        taken = take_back(
            draft, edited, outside=outside, all_sure=all_sure, force=force, black_blood=dark
        )
        if not force and (version := before_last_correction(desk.workspace, files.study)):
            earlier = files.draft(version).in_label_set(draft.label_set)
            if dark:
                # To take up a side that was left for later reverses nothing.
                earlier = dark.without(dark.bare_sides(draft.values), earlier)
            require_not_outdated(earlier, draft, taken, edited.path)
        change = "imported an edited file"
        if dark and not (all_sure or outside == "keep") and (side := dark.untouched_side(taken)):
            taken = dark.without({side}, taken)
            change += f"; its {side} side was still the filter's, so that stays unlabelled"
        return taken, change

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
        if draft.binary:
            cause = "A black-blood study has one label, lsa. Use `drop` for what is no LSA."
            raise BadInputError(cause, source=study)
        chosen, target = files.branches.chosen(branches, only=only), draft.structure(structure)
        change = f"relabelled {_counted(branches, chosen)} as {target.name}"
        return files.branches.set_to(draft, chosen, target.value), change

    return _correct(Desk(workspace, author), study, labels, edit)


def _correct(
    desk: Desk,
    study: Location,
    labels: Location | None,
    edit: Callable[[StudyFiles, Draft], tuple[Draft, str]],
) -> Reviewed:
    state, workspace = desk.find(study), desk.workspace
    label_set = desk.label_set(state, labels)
    report_progress("review")
    files = StudyFiles(workspace, as_reported(state))
    before = files.draft().in_label_set(label_set)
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
        decisions = len(review_log(workspace, state.study).history())
        if study_state(workspace, state.study) != state:
            cause = "Its labels were changed meanwhile by another command. Run this one again."
            raise PassingFaultError(cause, source=study)
    except BaseException:
        workspace.store.delete(attempt.prefix)
        raise
    desk.decide(state.study, correction, after=decisions)
    return desk.shown(desk.find(state.study), change)


def _counted(asked: Sequence[int], chosen: Sequence[int]) -> str:
    numbers = sorted(set(asked))
    words = f"{'branches' if numbers[1:] else 'branch'} {', '.join(map(str, numbers))}"
    return words + (f" and {more} beyond" if (more := len(chosen) - len(numbers)) else "")
