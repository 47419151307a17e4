"""Decisions, kept as append-only events that each name their predecessor."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Generic, TypeVar

from pydantic import BaseModel

from angioflow.records.base import Model
from angioflow.records.errors import BadInputError
from angioflow.store import layout
from angioflow.store.workspace import Workspace

DecisionT = TypeVar("DecisionT", bound=BaseModel)


class Event(Model, Generic[DecisionT]):
    id: str
    predecessor: str | None
    time: datetime
    author: str
    decision: DecisionT


class EventLog(Generic[DecisionT]):
    def __init__(
        self, workspace: Workspace, subject: str, topic: str, decision_type: type[DecisionT]
    ) -> None:
        self._workspace = workspace
        self._prefix = layout.events_prefix(subject, topic)
        self._event_type: type[Event[DecisionT]] = Event[decision_type]  # type: ignore[valid-type]

    def history(self) -> list[Event[DecisionT]]:
        """Oldest first. Two events with one predecessor are a fork, which a person must settle."""
        store = self._workspace.store
        successors: dict[str | None, list[Event[DecisionT]]] = defaultdict(list)
        for key in store.walk(self._prefix):
            if event := self._workspace.read(key, self._event_type):
                successors[event.predecessor].append(event)
        chain: list[Event[DecisionT]] = []
        while following := successors.pop(chain[-1].id if chain else None, None):
            if len(following) > 1:
                raise BadInputError(
                    f"The decisions {' and '.join(event.id for event in following)} were made "
                    "at the same time. Move the file of the one that should not stand elsewhere.",
                    source=store.locate(self._prefix),
                    code="fork",
                )
            chain += following
        if successors:
            raise BadInputError(
                f"The decision {next(iter(successors))} is missing. Restore its file.",
                source=store.locate(self._prefix),
                code="damaged_store",
            )
        return chain

    def append(self, decision: DecisionT, *, author: str) -> Event[DecisionT]:
        history = self.history()
        event = self._event_type(
            id=layout.new_id(),
            predecessor=history[-1].id if history else None,
            time=datetime.now(UTC),
            author=author,
            decision=decision,
        )
        self._workspace.write(f"{self._prefix}/{event.id}.json", event)
        return event
