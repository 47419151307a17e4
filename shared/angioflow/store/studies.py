"""A study's current state, derived from its records and decisions."""

from angioflow.records.base import Model
from angioflow.records.labels import LabelVersion
from angioflow.records.study import Annotation
from angioflow.store import layout
from angioflow.store.workspace import Workspace


class StudyState(Model):
    annotation: Annotation
    labels: LabelVersion
    """What to train on."""
    accepted: bool


def study_state(workspace: Workspace, study: str) -> StudyState | None:
    """None for a study that has not been annotated."""
    key = layout.latest_key(layout.study_subject(study), "quality")
    annotation = workspace.read(key, Annotation)
    if annotation is None:
        return None
    return StudyState(annotation=annotation, labels=annotation.tracing.labels, accepted=False)


def annotated_studies(workspace: Workspace) -> list[StudyState]:
    states = (study_state(workspace, name) for name in workspace.store.children(layout.STUDIES))
    return [state for state in states if state]
