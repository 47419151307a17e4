"""Remove abandoned attempts, and intermediates that no current result uses."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.store import layout, models
from angioflow.store.base import Store
from angioflow.store.workspace import Workspace

DEFAULT_AGE_HOURS = 24
# Their files are large, and a rerun makes them again. Other stages' results are always kept.
_BULKY = ("frames", "separation", "cases", "dataset_builder", "preprocessing")
_NEVER = ("events", "review")
_TEXT = (".json", ".csv")
_ATTEMPT = re.compile(r".*?/(\d{8}T\d{6})-[0-9a-f]+")


@dataclass(frozen=True)
class Pruned:
    files: int
    size_mb: float
    too_young: int
    """Files that were spared because a running command may be using them."""
    removed: bool


def prune(
    workspace: Path | str, *, older_than_hours: float = DEFAULT_AGE_HOURS, dry_run: bool = False
) -> Pruned:
    """Only stages' attempts are touched: never a decision, a correction or a model."""
    if not 0 <= older_than_hours < 1e6:
        raise BadInputError(f"The age is {older_than_hours} hours. Give 0 or more.")
    store = Workspace.open(workspace, create=False).store
    newest = f"{datetime.now(UTC) - timedelta(hours=older_than_hours):%Y%m%dT%H%M%S}"
    subjects = [layout.COHORT, *map(layout.study_subject, store.children(layout.STUDIES))]
    stages = [f"{s}/{name}" for s in subjects for name in store.children(s) if name not in _NEVER]
    entries = [f"{stage}/{name}" for stage in stages for name in store.children(stage)]
    records = {key: set(_texts(_json(store, key))) for key in entries if key.endswith(".json")}
    used = _in_use(store, subjects, records)

    recorded = {key for named in records.values() for key in named}
    finished = {found[0] for key in recorded if (found := _ATTEMPT.match(key))}
    unused, too_young = {}, 0
    for attempt in entries:
        if not (begun := _ATTEMPT.fullmatch(attempt)):
            continue
        files = list(store.walk(attempt))
        # Beside a finished result, a file that no record names is the user's own.
        ours = recorded.intersection(files) if attempt in finished else files
        spare = [key for key in ours if key not in used]
        if begun[1] > newest:
            too_young += len(spare)
        elif spare or not files:
            unused[attempt] = spare, len(spare) == len(files)
    doomed = {key for spare, _ in unused.values() for key in spare}
    size_mb = round(sum(store.size_bytes(key) or 0 for key in doomed) / 1e6, 1)
    if not dry_run:
        # Records stay: they tell the next prune what is finished, and a stage checks their files.
        for attempt, (spare, whole) in unused.items():
            for key in [attempt] if whole else spare:
                store.delete(key)
    return Pruned(len(doomed), size_mb, too_young, removed=not dry_run)


def _in_use(store: Store, subjects: list[str], records: dict[str, set[str]]) -> set[str]:
    """Every key that a decision, a model, a dataset or a current result names."""
    lasting = [models.MODELS, "datasets", *(f"{subject}/events" for subject in subjects)]
    keys = [key for prefix in lasting for key in store.walk(prefix) if key.endswith(".json")]
    used = {text for key in keys for text in _texts(_json(store, key))}
    # A model's lineage is its dataset without the images.
    for key in store.walk(f"{layout.COHORT}/dataset_builder"):
        if key.endswith(_TEXT) and f"{key.rpartition('/')[0]}/dataset.json" in used:
            used.add(key)
    training = any(store.walk(models.CHECKPOINTS))
    datasets = defaultdict(list)
    for key, named in records.items():
        _, stage, name = key.rsplit("/", 2)
        if stage == "dataset_builder":
            dataset = _json(store, key)
            datasets[dataset["name"]].append((dataset["description"]["key"], named))
        if stage == "preprocessing":
            used |= named if training else set()
        elif name == "latest.json":
            used |= named
        elif stage not in _BULKY:
            used |= {text for text in named if text.startswith(key.removesuffix(name))}
    return used.union(*(max(versions, key=lambda v: v[0])[1] for versions in datasets.values()))


def _json(store: Store, key: str) -> Any:
    try:
        return json.loads(store.read(key) or b"")
    except ValueError as error:
        cause = "This record is damaged, so what it needs is unknown. Restore or delete it."
        raise PassingFaultError(cause, source=store.locate(key), code="damaged_store") from error


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
