"""A study's current state, derived from its records and decisions."""

from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar, cast

from angioflow.records.base import Artifact
from angioflow.records.labels import LabelVersion
from angioflow.records.lsa import RESULT_STAGE, LsaResult
from angioflow.records.review import Acceptance, Correction, Decision, Reviewable, Undoing
from angioflow.records.study import Annotation
from angioflow.store import layout
from angioflow.store.events import Event, EventLog
from angioflow.store.workspace import Workspace

ResultT = TypeVar("ResultT", bound=Reviewable)
ResultT_co = TypeVar("ResultT_co", bound=Reviewable, covariant=True)
ActionT = TypeVar("ActionT", Correction, Acceptance)
StudyKind = Literal["dynamic", "black-blood"]

_RESULT_STAGES: dict[type, str] = {Annotation: "quality", LsaResult: RESULT_STAGE}


@dataclass(frozen=True)
class StudyState(Generic[ResultT_co]):
    annotation: ResultT_co
    """The latest result that has the frame which `labels` lies on."""
    labels: LabelVersion
    """The last correction, else a dynamic study's supplied truth, else the result's labels."""
    accepted: bool
    """A person accepted these very labels."""
    report: Artifact
    """The last correction's page, else the annotation's."""
    correction: Correction | None = None
    """The last one, unless the annotation has measured it since."""

    @property
    def study(self) -> str:
        return self.annotation.ingest.study

    @property
    def kind(self) -> StudyKind:
        return "black-blood" if isinstance(self.annotation, LsaResult) else "dynamic"


AnyState = StudyState[Reviewable]


def as_reported(state: AnyState) -> AnyState:
    """With the annotation whose branch numbers `report` shows, whatever was rerun since."""
    if state.correction is None:
        return state
    return replace(state, annotation=state.correction.made_on, labels=state.correction.labels)


def review_log(workspace: Workspace, study: str) -> EventLog[Decision]:
    return EventLog(workspace, layout.study_subject(study), "review", Decision)


def standing(history: list[Event[Decision]]) -> list[Event[Decision]]:
    """The corrections and acceptances that have not been undone, oldest first."""
    actions = [event.decision.action for event in history]
    undone = {action.event for action in actions if isinstance(action, Undoing)}
    return [e for e in history if e.id not in undone and not isinstance(e.decision.action, Undoing)]


def study_state(workspace: Workspace, study: str) -> AnyState | None:
    """Of a dynamic or a black-blood study; None for one that has no result."""
    return _state(workspace, study, Annotation) or _state(workspace, study, LsaResult)


def annotated_studies(workspace: Workspace) -> list[StudyState[Annotation]]:
    """The dynamic studies alone."""
    return _states(workspace, Annotation)


def reviewable_studies(workspace: Workspace) -> list[AnyState]:
    """Of both kinds."""
    studies = workspace.store.children(layout.STUDIES)
    states = workspace.store.each(lambda study: study_state(workspace, study), studies)
    return [state for state in states if state]


def human_labels(
    workspace: Workspace, study: str
) -> tuple[LabelVersion | None, LabelVersion | None]:
    """Those of the last standing correction, and of the last standing acceptance."""
    events = standing(review_log(workspace, study).history())
    corrections, acceptances = _actions(events, Correction), _actions(events, Acceptance)
    return (
        corrections[-1].labels if corrections else None,
        acceptances[-1].labels if acceptances else None,
    )


def first_reviewed(workspace: Workspace, study: str) -> Reviewable | None:
    """The result that the study's first correction was made on, if it has one."""
    done = _actions(standing(review_log(workspace, study).history()), Correction)
    return done[0].made_on if done else None


def before_last_correction(workspace: Workspace, study: str) -> LabelVersion | None:
    """The version that the study's last correction was made from, if it has one."""
    done = _actions(standing(review_log(workspace, study).history()), Correction)
    if len(done) > 1:
        return done[-2].labels
    return _uncorrected(done[0].made_on) if done else None


def _states(workspace: Workspace, kind: type[ResultT]) -> list[StudyState[ResultT]]:
    studies = workspace.store.children(layout.STUDIES)
    states = workspace.store.each(lambda study: _state(workspace, study, kind), studies)
    return [state for state in states if state]


def _state(workspace: Workspace, study: str, kind: type[ResultT]) -> StudyState[ResultT] | None:
    key = layout.latest_key(layout.study_subject(study), _RESULT_STAGES[kind])
    result = workspace.read(key, kind)
    if result is None:
        return None
    history = review_log(workspace, study).history()
    events, correction = standing(history), None
    if made := _corrections(events, kind):
        correction, made_on = made[-1]
        result, labels = _placed(correction.labels, made_on, result)
        if _content(result.tracing.labels) == _content(labels) and _is_corrected(result):
            correction = None
    else:
        # A black-blood result may have measured a correction that was undone afterwards.
        results = [result, *(then for _, then in reversed(_corrections(history, kind)))]
        result = next((each for each in results if not _is_corrected(each)), result)
        labels = _uncorrected(result)
    accepted = any(_content(a.labels) == _content(labels) for a in _actions(events, Acceptance))
    return StudyState(result, labels, accepted, (correction or result).report, correction)


def _actions(events: list[Event[Decision]], kind: type[ActionT]) -> list[ActionT]:
    return [action for event in events if isinstance(action := event.decision.action, kind)]


def _corrections(
    events: list[Event[Decision]], kind: type[ResultT]
) -> list[tuple[Correction, ResultT]]:
    """Each with the result that it was made on."""
    return [(c, c.made_on) for c in _actions(events, Correction) if isinstance(c.made_on, kind)]


def _is_corrected(result: Reviewable) -> bool:
    return result.tracing.labels.kind == "corrected"


def _uncorrected(result: Reviewable) -> LabelVersion:
    """A black-blood study's `ingest.truth` is the file as it was supplied, on its own grid."""
    supplied = result.ingest.truth if isinstance(result, Annotation) else None
    return supplied or result.tracing.labels


def _placed(labels: LabelVersion, old: ResultT, latest: ResultT) -> tuple[ResultT, LabelVersion]:
    """A rerun may have added frames, which changes their numbers, or lost the corrected one."""
    digest = old.ingest.frames[labels.frame].image.sha256
    for index, frame in enumerate(latest.ingest.frames):
        dropped = isinstance(latest, Annotation) and latest.registration.poses[index].dropped
        if frame.image.sha256 == digest and not dropped:
            return latest, labels.model_copy(update={"frame": index})
    grouping = {"patient": latest.ingest.patient, "split": latest.ingest.split}
    ingest = old.ingest.model_copy(update=grouping)
    return cast(ResultT, old.model_copy(update={"ingest": ingest})), labels


def _content(version: LabelVersion) -> tuple[object, ...]:
    return version.labels.sha256, version.unsure and version.unsure.sha256, version.label_set
