"""`angioflow review`: list studies, and accept, reject, undo and look up decisions.

A study is named by its id, the start of its id, or the path or name of its source.
"""

import getpass
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

from angioflow.anatomy.request import ANATOMY, AnatomySettings
from angioflow.catalog.index import StudySummary, summaries
from angioflow.catalog.labels import Origin, in_force, version_id
from angioflow.catalog.studies import (
    STALE,
    AnyState,
    StudyKind,
    latest,
    record_decision,
    study_state,
)
from angioflow.local.anatomy import anatomy_in
from angioflow.local.identity import KEY_CHECK, Identity, KeyCheck, TableRow
from angioflow.local.seen_versions import SeenVersions
from angioflow.local.study_names import studies_called
from angioflow.records.anatomy import AnatomyRecord
from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.records.label_sets import find_label_set
from angioflow.records.labels import LabelSet
from angioflow.records.names import as_list
from angioflow.records.review import Acceptance, Correction, Decision, Rejection, Undoing
from angioflow.store import layout
from angioflow.store.events import Event
from angioflow.store.workspace import Workspace

Location = str | PathLike[str]

MAX_COMMENT_LENGTH = 2000


@dataclass(frozen=True)
class Reviewed:
    """A study as it now stands."""

    study: str
    source: str | None
    study_kind: StudyKind
    verdict: str
    """The automatic labels' verdict or, for black blood, that of the labels last measured."""
    reasons: list[str]
    kind: str
    origin: Origin
    version: str
    """Names these very labels; `--seen` takes it."""
    accepted: bool
    rejected: bool
    comment: str | None
    withdrawn_because: str | None
    labels: str
    report: str
    change: str | None = None
    named_labels: str | None = None
    vessels: str | None = None
    morphometry: str | None = None
    swc: list[str] | None = None
    """These four are given after a change of labels, and follow from the new ones."""


@dataclass(frozen=True)
class Decided:
    time: str
    author: str
    change: str
    undone: bool
    labels: str | None
    version: str | None
    comment: str | None


class ReviewSession:
    """A workspace, and who is reviewing it."""

    def __init__(self, location: Location, author: str | None = None) -> None:
        self.workspace = Workspace.open(location, create=False)
        self._author = author
        self._identity: Identity | None = None
        # A colleague without the key can review too, by id. Review never gives a new workspace its
        # key: on a cluster the app starts before the first run, and does not have the right one.
        with suppress(BadInputError):
            if self.workspace.read(KEY_CHECK, KeyCheck):
                self._identity = Identity.of(self.workspace)
        self.seen_versions = SeenVersions(self._identity)

    @property
    def author(self) -> str:
        try:
            return self._author or getpass.getuser()
        except (KeyError, OSError) as error:
            raise BadInputError("This account has no name. Give --author.") from error

    def source(self, study: str) -> str | None:
        row = self._identity and self._identity.row(study)
        return row.scan.shown_as if row else None

    @cached_property
    def _rows(self) -> list[TableRow]:
        return self._identity.rows() if self._identity else []

    @cached_property
    def _by_source(self) -> dict[str, list[str]]:
        studies = defaultdict(list)
        for row in self._rows:
            studies[row.scan.shown_as].append(row.study)
        return studies

    def find(self, name: Location) -> AnyState:
        # Thousands may be named at once, so a whole id or source is not searched for.
        whole = [str(name)] if layout.STUDY_ID.fullmatch(str(name)) else None
        found = whole or self._by_source.get(str(Path(name).expanduser().resolve()))
        found = found or studies_called(self.workspace, self._identity, str(name), rows=self._rows)
        states = [state for study in found if (state := study_state(self.workspace, study))]
        if len(states) == 1:
            return states[0]
        choices = ", ".join(f"{state.study} ({self.source(state.study)})" for state in states)
        cause = "No annotated study has this id or source. `angioflow review` lists them."
        raise BadInputError(
            f"This could be {choices}. Give the id." if states else cause, source=name
        )

    def label_set(self, state: AnyState, name: Location | None) -> LabelSet | None:
        """The label set that `--labels` names, if the study can take one."""
        if name and state.kind == "black-blood":
            cause = "A black-blood study has one label, lsa. Leave --labels out."
            raise BadInputError(cause, source=self.source(state.study) or state.study)
        return find_label_set(str(name)) if name else None

    def find_as_seen(self, name: Location, seen: str | None) -> AnyState:
        """The study, if its labels are still `seen`, or else those that this user last listed."""
        state = self.find(name)
        seen = seen or self.seen_versions.of(state.study)
        if seen and seen != state.version:
            raise BadInputError(
                f"You saw version {seen} of its labels, and they are now {state.version}. Look at "
                f"the report again, {self.workspace.locate(state.report)}, then add --seen "
                f"{state.version}.",
                source=name,
                code=STALE,
            )
        return state

    def decide(self, seen: AnyState, action: Correction | Acceptance | Rejection | Undoing) -> None:
        """Refused if the study's labels are no longer those of `seen`."""
        record_decision(self.workspace, seen, Decision(action=action), self.author)
        self.seen_versions.clear([seen.study])

    def judge(self, states: Sequence[AnyState], *, accepted: bool, comment: str) -> None:
        """Accept or reject each study's labels. If one of them cannot be, none is."""
        if len(comment) > MAX_COMMENT_LENGTH:
            raise BadInputError(f"A comment may have up to {MAX_COMMENT_LENGTH:,} characters.")
        for state in states if accepted else ():
            failed = state.annotation.verdict == "fail" and state.labels.kind == "automatic"
            if failed or (state.withdrawn_because and not state.rejected):
                cause = (
                    "Its automatic labels failed their checks. Correct them first."
                    if failed
                    else f"It cannot be accepted: {state.withdrawn_because}."
                )
                raise BadInputError(cause, source=self.source(state.study) or state.study)
        for state in states:
            is_so = state.accepted if accepted else state.rejected
            if not is_so or comment not in ("", state.comment):
                kind = Acceptance if accepted else Rejection
                self.decide(state, kind(labels=state.labels, comment=comment))

    def undo(self, state: AnyState) -> str:
        """Take back the last decision that is in force, and return what it was."""
        events = in_force(state.decisions.history)
        if not events:
            cause = "It has no correction or acceptance to undo."
            raise BadInputError(cause, source=self.source(state.study) or state.study)
        self.decide(state, Undoing(event=events[-1].id))
        return _in_words(events[-1])

    def history(self, state: AnyState) -> list[Decided]:
        kept = {event.id for event in in_force(state.decisions.history)}
        decided = []
        for event in state.decisions.history:
            action = event.decision.action
            labels = None if isinstance(action, Undoing) else action.labels
            comment = action.comment if isinstance(action, Acceptance | Rejection) else ""
            decided.append(
                Decided(
                    time=event.time.isoformat(timespec="seconds"),
                    author=event.author,
                    change=_in_words(event),
                    undone=labels is not None and event.id not in kept,
                    labels=self.workspace.locate(labels.labels) if labels else None,
                    version=version_id(labels) if labels else None,
                    comment=comment or None,
                )
            )
        return decided

    def listed(self, row: StudySummary) -> Reviewed:
        return Reviewed(
            study=row.study,
            source=self.source(row.study),
            study_kind=row.kind,
            verdict=row.verdict,
            reasons=row.reasons,
            kind=row.label_kind,
            origin=row.origin,
            version=row.version,
            accepted=row.accepted,
            rejected=row.rejected,
            comment=row.comment or None,
            withdrawn_because=row.withdrawn_because,
            labels=self.workspace.store.locate(row.labels_key),
            report=self.workspace.store.locate(row.report_key),
        )

    def anatomy(self, state: AnyState) -> AnatomyRecord | None:
        """The names and measurements of the state's labels, which are made if they are new."""
        if state.kind == "black-blood":
            return None
        before = latest(self.workspace, state.study, ANATOMY.name, AnatomyRecord)
        settings = AnatomySettings(names=before.names if before else None)
        try:
            return anatomy_in(self.workspace, state, settings)
        except BadInputError:
            # Labels that cannot be measured, such as empty ones, can still be reviewed.
            return None

    def changed(self, state: AnyState, change: str) -> Reviewed:
        """A study whose labels have just changed, with the files that follow from them."""
        shown, locate = self.listed(StudySummary.of(state)), self.workspace.locate
        anatomy = None
        # The decision is stored, and a second `undo` would undo more. So a full disk must not make
        # the command seem to have failed. The next command that needs them measures again.
        with suppress(PassingFaultError):
            anatomy = self.anatomy(state)
        if anatomy is None:
            return replace(shown, change=change)
        tracing = state.annotation.tracing
        return replace(
            shown,
            change=change,
            named_labels=locate(anatomy.named_labels),
            vessels=locate(anatomy.vessels),
            morphometry=locate(anatomy.morphometry or tracing.morphometry),
            swc=list(map(locate, (anatomy.swc or tracing.swc).values())),
        )


def list_studies(workspace: Location) -> list[Reviewed]:
    """Worst first: by verdict, then by how many reasons, then by what is unsure. Accepted last."""
    session = ReviewSession(workspace)
    rows = summaries(session.workspace)
    session.seen_versions.note({row.study: row.version for row in rows})
    return list(session.workspace.store.each(session.listed, rows))


def accept(
    studies: Location | Sequence[Location],
    workspace: Location,
    *,
    comment: str = "",
    seen: str | None = None,
    author: str | None = None,
) -> list[Reviewed]:
    """Vouch for each study's current labels. If one study can't be accepted, none is.

    `seen` is the version that was looked at, by default the one that this user last listed.
    """
    return _judge(ReviewSession(workspace, author), studies, True, comment, seen)


def reject(
    studies: Location | Sequence[Location],
    workspace: Location,
    *,
    comment: str = "",
    seen: str | None = None,
    author: str | None = None,
) -> list[Reviewed]:
    """Keep each study's current labels out of datasets, scores and exports."""
    return _judge(ReviewSession(workspace, author), studies, False, comment, seen)


def undo(study: Location, workspace: Location, *, author: str | None = None) -> Reviewed:
    """Take back the last correction, acceptance or rejection that is in force. Its files stay."""
    session = ReviewSession(workspace, author)
    state = session.find(study)
    change = f"undone: {session.undo(state)}"
    return session.changed(session.find(state.study), change)


def history(study: Location, workspace: Location) -> list[Decided]:
    """Oldest first."""
    session = ReviewSession(workspace)
    return session.history(session.find(study))


def _judge(
    session: ReviewSession,
    studies: Location | Sequence[Location],
    accepted: bool,
    comment: str,
    seen: str | None,
) -> list[Reviewed]:
    found = [session.find_as_seen(name, seen) for name in as_list(studies)]
    states = {state.study: state for state in found}
    session.judge(list(states.values()), accepted=accepted, comment=comment)
    return [session.listed(StudySummary.of(session.find(study))) for study in states]


def _in_words(event: Event[Decision]) -> str:
    action = event.decision.action
    if isinstance(action, Acceptance | Rejection):
        verb = "accepted" if isinstance(action, Acceptance) else "rejected"
        return f"{verb} the {action.labels.kind} labels"
    return action.change if isinstance(action, Correction) else "undid the last decision"
