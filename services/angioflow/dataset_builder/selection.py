"""Decide which annotated studies enter a dataset, and with which labels and frames."""

from collections.abc import Mapping, Sequence

from angioflow.dataset_builder.phases import contrast_phases
from angioflow.dataset_builder.request import CasesRequest, DatasetSettings, Phase
from angioflow.dataset_builder.splits import TEST
from angioflow.records.dataset import Exclusion
from angioflow.records.study import Annotation
from angioflow.store.studies import StudyState


def sort_out(
    states: Sequence[StudyState[Annotation]], *, accepted_only: bool
) -> tuple[list[StudyState[Annotation]], list[Exclusion]]:
    usable, exclusions = [], []
    for state in states:
        if reason := _reason_to_exclude(state, accepted_only):
            exclusions.append(Exclusion(study=state.annotation.ingest.study, reason=reason))
        else:
            usable.append(state)
    return usable, exclusions


def _reason_to_exclude(state: StudyState[Annotation], accepted_only: bool) -> str | None:
    annotation = state.annotation
    codes = sorted({f.code for f in annotation.findings if f.verdict == annotation.verdict})
    # The verdict covers the registration too, on which even supplied labels depend.
    if annotation.verdict != "pass" and not state.accepted:
        return f"marked {annotation.verdict} and not accepted ({', '.join(codes)})"
    if accepted_only and not state.accepted:
        return "not accepted"
    if not contrast_phases(annotation.separation.curves, 1):
        return "no frame has contrast"
    return None


def cases_request(
    state: StudyState[Annotation], splits: Mapping[str, str], settings: DatasetSettings
) -> CasesRequest:
    import numpy as np  # Not at the top: a client that only submits runs has none.

    ingest, poses = state.annotation.ingest, state.annotation.registration.poses
    held_out, labels = splits[ingest.patient] == TEST, state.labels
    most = settings.max_test_phases if held_out else settings.max_phases
    to_reference = np.linalg.inv(poses[labels.frame].matrix_lps)
    phases = [
        Phase(
            frame=frame,
            image=ingest.frames[frame].image,
            # Rounded, so that the fingerprint does not depend on the machine's arithmetic.
            to_frame_lps=((poses[frame].matrix_lps @ to_reference).round(7) + 0.0).tolist(),
        )
        for frame in contrast_phases(state.annotation.separation.curves, most)
    ]
    return CasesRequest(study=ingest.study, patient=ingest.patient, labels=labels, phases=phases)
