"""A study's current state, derived from its records and decisions."""

from angioflow.records.base import Artifact, Model
from angioflow.records.labels import LabelVersion
from angioflow.records.review import Acceptance, Correction, Decision, Undoing
from angioflow.records.study import Annotation
from angioflow.store import layout
from angioflow.store.events import Event, EventLog
from angioflow.store.workspace import Workspace


class StudyState(Model):
    annotation: Annotation
    """The latest one that has the frame which `labels` lies on."""
    labels: LabelVersion
    """What to train on: the last correction, else the supplied truth, else the automatic labels."""
    accepted: bool
    """A person accepted these very labels."""
    report: Artifact
    """The last correction's page, else the annotation's."""
    correction: Correction | None = None

    @property
    def study(self) -> str:
        return self.annotation.ingest.study

    def as_reported(self) -> "StudyState":
        """With the annotation whose branch numbers `report` shows, whatever was rerun since."""
        if self.correction is None:
            return self
        then = {"annotation": self.correction.made_on, "labels": self.correction.labels}
        return self.model_copy(update=then)


def review_log(workspace: Workspace, study: str) -> EventLog[Decision]:
    return EventLog(workspace, layout.study_subject(study), "review", Decision)


def standing(history: list[Event[Decision]]) -> list[Event[Decision]]:
    """The corrections and acceptances that have not been undone, oldest first."""
    actions = [event.decision.action for event in history]
    undone = {action.event for action in actions if isinstance(action, Undoing)}
    return [e for e in history if e.id not in undone and not isinstance(e.decision.action, Undoing)]


def study_state(workspace: Workspace, study: str) -> StudyState | None:
    """None for a study that has not been annotated."""
    key = layout.latest_key(layout.study_subject(study), "quality")
    annotation = workspace.read(key, Annotation)
    if annotation is None:
        return None
    actions = _standing_actions(workspace, study)
    labels, report = _uncorrected(annotation), annotation.report
    correction = next((a for a in reversed(actions) if isinstance(a, Correction)), None)
    if correction:
        annotation, labels = _placed(correction, annotation)
        report = correction.report
    accepted = any(
        isinstance(action, Acceptance) and _content(action.labels) == _content(labels)
        for action in actions
    )
    return StudyState(
        annotation=annotation,
        labels=labels,
        accepted=accepted,
        report=report,
        correction=correction,
    )


def annotated_studies(workspace: Workspace) -> list[StudyState]:
    states = (study_state(workspace, name) for name in workspace.store.children(layout.STUDIES))
    return [state for state in states if state]


def before_last_correction(workspace: Workspace, study: str) -> LabelVersion | None:
    """The version that the study's last correction was made from, if it has one."""
    done = [a for a in _standing_actions(workspace, study) if isinstance(a, Correction)]
    if len(done) > 1:
        return done[-2].labels
    return _uncorrected(done[0].made_on) if done else None


def _standing_actions(workspace: Workspace, study: str) -> list[Correction | Acceptance | Undoing]:
    return [event.decision.action for event in standing(review_log(workspace, study).history())]


def _uncorrected(annotation: Annotation) -> LabelVersion:
    return annotation.ingest.truth or annotation.tracing.labels


def _placed(correction: Correction, latest: Annotation) -> tuple[Annotation, LabelVersion]:
    """A rerun may have added frames, which changes their numbers, or lost the corrected one."""
    old = correction.made_on
    digest = old.ingest.frames[correction.labels.frame].image.sha256
    for index, frame in enumerate(latest.ingest.frames):
        if frame.image.sha256 == digest and not latest.registration.poses[index].dropped:
            return latest, correction.labels.model_copy(update={"frame": index})
    grouping = {"patient": latest.ingest.patient, "split": latest.ingest.split}
    ingest = old.ingest.model_copy(update=grouping)
    return old.model_copy(update={"ingest": ingest}), correction.labels


def _content(version: LabelVersion) -> tuple[object, ...]:
    return version.labels.sha256, version.unsure and version.unsure.sha256, version.label_set
