"""What the monitor knows of a workspace. A record that can't change is read once."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from angioflow.records.errors import PassingFaultError
from angioflow.records.models import Judgement
from angioflow.records.runs import Ending, Heartbeat, InboxName, Outcome, Start
from angioflow.records.study import Verdict
from angioflow.store import layout, models
from angioflow.store.workspace import RecordT, Workspace

_READERS = 8
# A local or deleted run never records its end.
_LONGEST_RUN = timedelta(days=30)
_NO_OUTCOMES = (layout.UPLOADS, layout.BATCHES, layout.TRIES)


class _Rated(BaseModel):
    verdict: Verdict


@dataclass
class RunState:
    start: Start | None = None
    heartbeat: Heartbeat | None = None
    ending: Ending | None = None
    counted: set[str] = field(default_factory=set)
    """The keys of its outcomes, while it is open."""
    closed: bool = False


class Ledger:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._uploads: dict[InboxName, Start] = {}
        self.runs: dict[str, RunState] = {}
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.failures: Counter[tuple[str, str]] = Counter()
        self.verdicts: dict[str, Verdict | None] = {}
        self.backlog: dict[tuple[InboxName, str], int] = {}
        self.judgements: dict[str, Judgement] = {}
        """Of the promoted model, and of the newest candidate."""
        self.trained: datetime | None = None
        self.damaged: set[str] = set()

    def refresh(self) -> None:
        store = self._workspace.store
        for run in store.children(layout.RUNS):
            if not self.runs.setdefault(run, RunState()).closed:
                self._refresh_run(run, self.runs[run])
        studies = store.children(layout.STUDIES)
        new = [study for study in studies if study not in self.verdicts]
        keys = [layout.latest_key(layout.study_subject(study), "quality") for study in new]
        for study, rated in zip(new, self._read_all(keys, _Rated), strict=True):
            self.verdicts[study] = rated.verdict if rated else None
        self.verdicts = {study: self.verdicts[study] for study in studies}
        self._refresh_backlog()
        self._refresh_models()

    def _refresh_run(self, run: str, state: RunState) -> None:
        # The ending first: whatever it follows is then in the listing.
        ending = self._read(layout.ending_key(run), Ending)
        keys = [
            key
            for key in self._workspace.store.walk(f"{layout.RUNS}/{run}")
            if key.count("/") == 3 and key.split("/")[2] not in _NO_OUTCOMES
            if key not in state.counted
        ]
        for key, outcome in zip(keys, self._read_all(keys, Outcome), strict=True):
            if outcome and not outcome.passing:
                state.counted.add(key)
                self._count(key, outcome)
        if state.start is None and (start := self._read(layout.start_key(run), Start)):
            if start.intake:
                newest = self._uploads.get(start.intake.inbox, start)
                self._uploads[start.intake.inbox] = max(start, newest, key=lambda each: each.time)
            state.start = start.model_copy(update={"intake": None})
        state.heartbeat = self._read(layout.heartbeat_key(run), Heartbeat)
        state.ending = ending
        if ending or run < f"{datetime.now(UTC) - _LONGEST_RUN:%Y%m%d}":
            state.closed, state.counted = True, set()

    def _count(self, key: str, outcome: Outcome) -> None:
        _, _, step, subject = key.removesuffix(".json").split("/")
        if outcome.status == "done":
            self.seconds[step].append(outcome.seconds)
        elif outcome.status == "failed":
            self.failures[step, outcome.code or "other"] += 1
        if step == "quality":
            self.verdicts.pop(subject, None)

    def _refresh_backlog(self) -> None:
        finished = set(self._workspace.store.walk(layout.UPLOADS))
        for start in self._uploads.values():
            if intake := start.intake:
                waiting = sum(layout.receipt_key(each) not in finished for each in intake.tickets)
                self.backlog[intake.inbox, "waiting"] = waiting
                self.backlog[intake.inbox, "arriving"] = intake.arriving

    def _refresh_models(self) -> None:
        trained = [model for model in models.all_models(self._workspace) if model.training]
        self.trained = trained[-1].created if trained else None
        roles = {
            "promoted": models.promoted_name(self._workspace),
            "newest": trained[-1].name if trained else None,
        }
        self.judgements = {
            role: judgement
            for role, name in roles.items()
            if name and (judgement := self._read(models.judgement_key(name), Judgement))
        }

    def _read(self, key: str, record_type: type[RecordT]) -> RecordT | None:
        """One damaged record must not blind the monitor."""
        try:
            return self._workspace.read(key, record_type)
        except PassingFaultError as error:
            if error.code != "damaged_store":
                raise
            self.damaged.add(key)
            return None

    def _read_all(self, keys: Iterable[str], record_type: type[RecordT]) -> list[RecordT | None]:
        with ThreadPoolExecutor(_READERS) as pool:
            return list(pool.map(lambda key: self._read(key, record_type), keys))
