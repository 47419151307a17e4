"""Decide which studies enter a dataset, and with which labels and frames."""

from dataclasses import dataclass

from angioflow.catalog.people import Member, members
from angioflow.catalog.scans import CheckedScan, checked_scans, is_anonymous
from angioflow.catalog.studies import StudyState, dynamic_states, latest
from angioflow.dataset_builder.phases import contrast_phases
from angioflow.dataset_builder.request import CasesRequest, DatasetSettings, NamedLabels, Phase
from angioflow.records.anatomy import AnatomyRecord
from angioflow.records.label_sets import is_plain
from angioflow.records.labels import LabelSet, LabelVersion
from angioflow.records.study import Annotation
from angioflow.store import layout
from angioflow.store.workspace import Workspace

NAMING = "naming"
"""The stage that names a dataset's labels, where the study's own names are of another set."""
_IDENTITY = [[float(row == column) for column in range(4)] for row in range(4)]


@dataclass(frozen=True)
class Candidate:
    """A dynamic study, or an ordinary scan whose labels a person has checked."""

    member: Member
    source: StudyState[Annotation] | CheckedScan
    left_out_because: str | None

    @property
    def labels(self) -> LabelVersion:
        return self.source.labels


def candidates(
    workspace: Workspace, settings: DatasetSettings, *, forecast: bool = False
) -> list[Candidate]:
    """A `forecast` counts the scans whose skulls a run has yet to compare."""
    states, only = dynamic_states(workspace), settings.accepted_only
    found = [
        Candidate(
            Member(state.study, state.patient, state.annotation.ingest.split, state.standing),
            state,
            reason_to_exclude(state, accepted_only=only),
        )
        for state in states
    ]
    frames = {f.image.sha256: s.study for s in states for f in s.annotation.ingest.frames}
    rest = set(workspace.store.children(layout.STUDIES)) - {state.study for state in states}
    scans = checked_scans(workspace, members(workspace, sorted(rest)))
    standing = [
        is_anonymous(member, scan=scan)
        for member, scan in (
            *((c.member, False) for c in found),
            *((s.member, True) for s in scans),
        )
        if not member.standing.withdrawn_because
    ]
    skulls_matter = len(standing) > 1 and any(standing) and not forecast
    for scan in scans:
        reason = scan.withdrawn_because or _fault_of(scan.labels.label_set)
        if study := frames.get(scan.image.sha256):
            reason = f"a frame of the dynamic study {study}"
        elif only and not scan.accepted:
            reason = reason or "not accepted"
        elif skulls_matter and not scan.member.standing.skull_compared:
            reason = reason or "reviewed during the run, so its skull is not compared yet"
        found.append(Candidate(scan.member, scan, reason))
    return sorted(found, key=lambda each: each.member.study)


def reason_to_exclude(state: StudyState[Annotation], *, accepted_only: bool) -> str | None:
    annotation = state.annotation
    blocking = [f for f in annotation.findings if f.verdict != "pass" and f.blocks_training]
    if state.withdrawn_because:
        return state.withdrawn_because
    # The verdict covers the registration too, on which even supplied labels depend.
    if blocking and not state.accepted:
        codes = sorted({f.code for f in blocking if f.verdict == annotation.verdict})
        return f"marked {annotation.verdict} and not accepted ({', '.join(codes)})"
    if accepted_only and not state.accepted:
        return "not accepted"
    if not contrast_phases(annotation.separation.curves, 1):
        return "no frame has contrast"
    return None


def _fault_of(label_set: LabelSet) -> str | None:
    """A set of named vessels alone, such as TopCoW's, would teach that the rest is background."""
    kinds = {each.vessel for each in label_set.structures}
    whole = any(is_plain(each) and each.vessel for each in label_set.structures)
    return None if whole and kinds >= {"artery", "vein"} else "its labels lack arteries or veins"


def names_of(workspace: Workspace, each: Candidate, label_set: LabelSet) -> AnatomyRecord | None:
    """The anatomy of the labels that count, in this set of names, if it has been made."""
    for stage in ("anatomy", NAMING):
        found = latest(workspace, each.member.study, stage, AnatomyRecord)
        same = found and found.labels.labels.sha256 == each.labels.labels.sha256
        if found and same and found.label_set.structures == label_set.structures:
            return found
    return None


def cases_request(each: Candidate, most_phases: int, names: AnatomyRecord | None) -> CasesRequest:
    source = each.source
    if isinstance(source, CheckedScan):
        phases = [Phase(frame=0, image=source.image, to_frame_lps=_IDENTITY)]
        ignore_masks = [source.labels.unsure] if source.labels.unsure else []
    else:
        phases, ignore_masks = _phases(source, most_phases), source.ignore_masks
    return CasesRequest(
        study=each.member.study,
        patient=each.member.patient,
        labels=each.labels,
        named=names and NamedLabels(labels=names.named_labels, label_set=names.label_set),
        ignore_masks=ignore_masks,
        phases=phases,
        known_to_be_ct=not isinstance(source, CheckedScan) or bool(source.labels.model),
    )


def _phases(state: StudyState[Annotation], most: int) -> list[Phase]:
    import numpy as np  # Not at the top: a client that only submits runs has none.

    ingest, poses = state.annotation.ingest, state.annotation.registration.poses
    to_reference = np.linalg.inv(poses[state.labels.frame].matrix_lps)
    return [
        Phase(
            frame=frame,
            image=ingest.frames[frame].image,
            # Rounded, so that the fingerprint does not depend on the machine's arithmetic.
            to_frame_lps=((poses[frame].matrix_lps @ to_reference).round(7) + 0.0).tolist(),
        )
        for frame in contrast_phases(state.annotation.separation.curves, most)
    ]
