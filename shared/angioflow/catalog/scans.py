"""The ordinary CTA scans whose labels a person has drawn, corrected or accepted."""

from dataclasses import dataclass

from angioflow.catalog.people import Member
from angioflow.catalog.studies import AnyState, current_ingest, study_state
from angioflow.records.base import Artifact
from angioflow.records.labels import LabelVersion
from angioflow.records.segmentation import SegmentedScan
from angioflow.store import layout
from angioflow.store.workspace import Workspace


@dataclass(frozen=True)
class CheckedScan:
    member: Member
    image: Artifact
    labels: LabelVersion
    accepted: bool
    withdrawn_because: str | None


def checked_scans(workspace: Workspace, everyone: list[Member]) -> list[CheckedScan]:
    """A model's labels that no person has looked at are no truth, and are not listed."""
    # A study of format 1 has no kind.
    scans = (each for each in everyone if each.standing.kind in ("scan", None))
    return list(filter(None, workspace.store.each(lambda m: _checked(workspace, m), scans)))


def is_anonymous(member: Member, *, scan: bool) -> bool:
    """Format 1 does not record whether a scan's patient was named, so it may not have been."""
    return member.standing.anonymous or (scan and member.standing.kind is None)


def _checked(workspace: Workspace, member: Member) -> CheckedScan | None:
    state = study_state(workspace, member.study)
    if (state.kind if state else member.standing.kind) != "scan":
        return None
    if state and state.labels.kind == "corrected":
        image = state.annotation.ingest.frames[0].image
        return CheckedScan(member, image, state.labels, state.accepted, state.withdrawn_because)
    if (ingest := current_ingest(workspace, member.study, member.standing)) is None:
        return None
    image = ingest.frames[0].image
    if ingest.truth:
        return CheckedScan(member, image, ingest.truth, False, member.standing.withdrawn_because)
    if state and (labels := _last_accepted(workspace, state, image)):
        return CheckedScan(member, image, labels, True, state.withdrawn_because)
    return None


def _last_accepted(workspace: Workspace, state: AnyState, image: Artifact) -> LabelVersion | None:
    """An acceptance outlives a newer model's labels, but not the image that it was given for."""
    if state.accepted or not state.decisions.acceptances:
        return state.labels if state.accepted else None
    labels = state.decisions.acceptances[-1].labels
    prefix = f"{layout.study_subject(state.study)}/segmenter"
    names = (name for name in workspace.store.children(prefix) if name.endswith(".json"))
    results = filter(None, (workspace.read_if_sound(f"{prefix}/{n}", SegmentedScan) for n in names))
    made_from = {each.image_sha256 for each in results if each.labels == labels.labels}
    return labels if image.sha256 in made_from else None
