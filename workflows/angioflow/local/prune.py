"""Remove abandoned attempts, and intermediates that no current result uses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import RootModel

from angioflow.dataset_builder.request import DATASET_BUILDER, DATASET_FOLDER
from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.records.errors import DAMAGED, BadInputError, PassingFaultError
from angioflow.store import layout, models
from angioflow.store.base import Listed
from angioflow.store.folder import PARTIAL
from angioflow.store.workspace import Workspace
from angioflow.trainer.request import PREPROCESSING

DEFAULT_AGE_HOURS = 24
# No run lasts so long. Its plan, summary and ending stay, and its steps' outcomes go.
_OLD_RUN = timedelta(days=90)
_BULKY = {
    stage.name for spec in WORKFLOWS.values() for stage in spec.pipeline.stages() if stage.bulky
} | {DATASET_FOLDER.name}
_NEVER = (layout.EVENTS, "review")
_TEXT = (".json", ".csv")
_Json = RootModel[Any]

Records = dict[str, Any]
"""Records as plain JSON, by key, so that the files which any stage names can be found."""


@dataclass(frozen=True)
class Pruned:
    files: int
    size_mb: float
    too_young: int
    """Files that were spared because a running command may be using them."""
    removed: bool


@dataclass
class _Removable:
    files: list[Listed] = field(default_factory=list)
    attempts: list[str] = field(default_factory=list)
    """The attempts of which no file stays."""
    too_young: int = 0


def prune(
    workspace: Path | str, *, older_than_hours: float = DEFAULT_AGE_HOURS, dry_run: bool = False
) -> Pruned:
    """Only stages' attempts and old runs are touched: never a decision, a correction or a model."""
    if not 0 <= older_than_hours < 1e6:
        raise BadInputError(f"The age is {older_than_hours} hours. Give 0 or more.")
    space = Workspace.open(workspace, create=False)
    store, newest = space.store, datetime.now(UTC) - timedelta(hours=older_than_hours)
    tops = (layout.COHORT, models.MODELS, "datasets")
    shared = [item for top in tops for item in store.listing(f"{top}/")]
    records = _records(space, shared)
    # An unfinished training may read any preprocessing, not only the latest.
    bulky = _BULKY - {PREPROCESSING.name} if store.children(models.CHECKPOINTS) else _BULKY
    used = _in_use(records, bulky) | _of_datasets(shared, records)
    found = [_removable(shared, records, used, newest)]
    studies = groupby(store.listing(f"{layout.STUDIES}/"), lambda item: layout.study_of(item.key))
    untidy = filter(_is_untidy, (list(items) for _, items in studies))
    found += store.each(partial(_of_study, space, bulky, used, newest), untidy)

    found.append(_of_old_runs(space))
    doomed = {item.key: item.size_bytes for removable in found for item in removable.files}
    if not dry_run:
        # Records stay: they tell the next prune what is finished, and a stage checks their files.
        whole = {attempt for removable in found for attempt in removable.attempts}
        store.delete_each(key for key in doomed if layout.attempt_of(key) not in whole)
        list(store.each(store.delete, whole))
        for key in doomed.keys() & space.damage.noted:
            space.damage.clear(key)
    too_young = sum(removable.too_young for removable in found)
    return Pruned(len(doomed), round(sum(doomed.values()) / 1e6, 1), too_young, not dry_run)


def _of_old_runs(space: Workspace) -> _Removable:
    newest = f"{datetime.now(UTC) - _OLD_RUN:%Y%m%d}"
    runs = (f"{layout.RUNS}/{run}" for run in space.store.children(layout.RUNS) if run < newest)
    steps = [
        f"{run}/{name}" for run in runs for name in space.store.children(run) if "." not in name
    ]
    return _Removable([item for step in steps for item in space.store.listing(f"{step}/")], steps)


def _is_untidy(study: list[Listed]) -> bool:
    """Most studies have one finished attempt a stage, and their records need no reading."""
    attempts = {layout.attempt_of(item.key) for item in study if _stage(item.key) not in _NEVER}
    latest = [f"{each.rpartition('/')[0]}/{layout.LATEST}" for each in attempts if each]
    keys = {item.key for item in study}
    return len(keys.intersection(latest)) < len(latest) or any(k.endswith(PARTIAL) for k in keys)


def _of_study(
    space: Workspace, bulky: set[str], used: set[str], newest: datetime, study: list[Listed]
) -> _Removable:
    records = _records(space, study)
    own = _in_use(records, bulky)
    return _removable(study, records, own | {i.key for i in study if i.key in used}, newest)


def _removable(
    items: list[Listed], records: Records, used: set[str], newest: datetime
) -> _Removable:
    recorded, removable = set(_texts(list(records.values()))), _Removable()
    finished = set(map(layout.attempt_of, recorded))
    attempts = defaultdict(list)
    for item in items:
        if (attempt := layout.attempt_of(item.key)) is None:
            removable.files += (
                [item] if item.key.endswith(PARTIAL) and item.modified < newest else []
            )
        elif _stage(item.key) not in _NEVER:
            attempts[attempt].append(item)
    for attempt, files in attempts.items():
        # Beside a finished result, a file that no record names is the user's own.
        ours = [item for item in files if item.key in recorded or attempt not in finished]
        unused = [item for item in ours if item.key not in used]
        if attempt.rpartition("/")[2].partition("-")[0] > f"{newest:%Y%m%dT%H%M%S}":
            removable.too_young += len(unused)
        else:
            removable.files += unused
            removable.attempts += [attempt] if len(unused) == len(files) else []
    return removable


def _in_use(records: Records, bulky: set[str]) -> set[str]:
    """Every key that a decision, a model, an import or a current result names."""
    used: set[str] = set()
    for key, record in records.items():
        folder, _, name = key.rpartition("/")
        # The first release preprocessed whole datasets, which only its own trainings read.
        outdated = (stage := _stage(key)) == PREPROCESSING.name and not layout.study_of(key)
        if stage in (None, layout.EVENTS) or (name == layout.LATEST and not outdated):
            used.update(_texts(record))
        elif stage not in bulky:
            own = (f"{folder}/", f"{models.MODELS}/")
            used.update(text for text in _texts(record) if text.startswith(own))
    return used


def _of_datasets(shared: list[Listed], records: Records) -> set[str]:
    """Each dataset's newest version, and each model's lineage."""
    kept: list[Any] = []
    for stage in (DATASET_BUILDER.name, DATASET_FOLDER.name):
        versions = [record for key, record in records.items() if _stage(key) == stage]
        versions.sort(key=lambda version: version["description"]["key"])
        kept += {version["name"]: version for version in versions}.values()
    # A model's lineage is its dataset without the images.
    lineage = set(_texts([record for key, record in records.items() if _stage(key) is None]))
    tables = (item.key for item in shared if item.key.endswith(_TEXT))
    return {
        *_texts(kept),
        *(key for key in tables if f"{key.rpartition('/')[0]}/dataset.json" in lineage),
    }


def _stage(key: str) -> str | None:
    """None for what belongs to a model or a dataset."""
    parts = key.split("/")
    at = {layout.COHORT: 1, layout.STUDIES: 2}.get(parts[0], len(parts))
    return parts[at] if at < len(parts) else None


def _records(space: Workspace, items: Iterable[Listed]) -> Records:
    copies = defaultdict(list)
    for key in (item.key for item in items if not layout.attempt_of(item.key)):
        if key.endswith((".json", layout.REPLICA)):
            copies[layout.first_copy(key)].append(key)
    return {key: _record(space, keys) for key, keys in copies.items()}


def _record(space: Workspace, copies: list[str]) -> Any:
    for key in copies:
        if record := space.read_if_sound(key, _Json):
            return record.root
    cause = "This record is damaged, so what it needs is unknown. Run its command, or delete it."
    raise PassingFaultError(cause, source=space.store.locate(copies[0]), code=DAMAGED)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
