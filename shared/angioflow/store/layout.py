"""The keys of a workspace; docs/workspace.md draws the same layout."""

import re
import secrets
from datetime import UTC, datetime

STUDIES = "studies"
RUNS = "runs"
UPLOADS = "uploads"
BATCHES = "batches"
TRIES = "tries"
DAMAGED = "damaged"
EVENTS = "events"
EVALUATIONS = "evaluations"
COHORT = "cohort"
"""The subject of stages that work on many studies at once."""
VERIFICATION = "verification.json"
INDEX = "catalog/index.json"
CHANGES = "catalog/changes"
LATEST = "latest.json"
REPLICA = ".spare"
STUDY_ID = re.compile(r"s-[0-9a-f]{12}")

_ATTEMPT = re.compile(r".*?/\d{8}T\d{6}-[0-9a-f]+(?=/)")
_REPLICA = re.compile(r"((?<=/\d{6})-[^/]+\.json|\.spare)$")
# No stage's rerun would write these again, or later commands work from them alone.
_WITH_REPLICA = re.compile(
    r"identity\.json|(models|datasets)/[^/]+/[^/]+\.json"
    r"|studies/[^/]+/(ingest|case_import|quality|lsa_measurement)/latest\.json|studies/[^/]+/review/.*"
    r"|studies/[^/]+/standing\.json"
)
_STATE = re.compile(
    r"studies/([^/]+)/((ingest|quality|lsa_measurement|segmenter)/latest|standing|events/.*/\d+)"
    r"\.json"
)


def new_id() -> str:
    """Unique, and sorted by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}"


def study_subject(study: str) -> str:
    return f"{STUDIES}/{study}"


def record_key(subject: str, stage: str, fingerprint: str) -> str:
    return f"{subject}/{stage}/{fingerprint}.json"


def latest_key(subject: str, stage: str) -> str:
    return f"{subject}/{stage}/{LATEST}"


def standing_key(study: str) -> str:
    return f"{study_subject(study)}/standing.json"


def change_mark(key: str) -> str | None:
    """The mark to rewrite with this record, if the record is part of a study's state."""
    return f"{CHANGES}/{found[1]}" if (found := _STATE.fullmatch(key)) else None


def attempt_prefix(subject: str, stage: str) -> str:
    return f"{subject}/{stage}/{new_id()}"


def attempt_of(key: str) -> str | None:
    """The prefix of the attempt that wrote a file."""
    return found[0] if (found := _ATTEMPT.match(key)) else None


def time_of_attempt(key: str) -> datetime:
    """When the attempt that wrote a file began."""
    stamp = str(attempt_of(key)).rpartition("/")[2].partition("-")[0]
    return datetime.strptime(stamp, "%Y%m%dT%H%M%S").replace(tzinfo=UTC)


def study_of(key: str) -> str | None:
    top, _, rest = key.partition("/")
    return rest.partition("/")[0] if top == STUDIES else None


def replica_key(key: str) -> str | None:
    """Where the replica of a record, or of a correction's file, lies, if it has one."""
    return key.removesuffix(".json") + REPLICA if _WITH_REPLICA.fullmatch(key) else None


def first_copy(key: str) -> str:
    """The record of which this key is a replica, or else the key itself."""
    return _REPLICA.sub(".json", key)


def events_prefix(subject: str, topic: str) -> str:
    return f"{subject}/{EVENTS}/{topic}"


def template_key(sha256: str) -> str:
    return f"templates/{sha256[:24]}.nii.gz"


def plans_key(digest: str) -> str:
    """A dataset's plans for one preset, which stay from one training to the next."""
    return f"{COHORT}/plans/{digest}.json"


def plan_key(run: str) -> str:
    return f"{RUNS}/{run}/plan.json"


def summary_key(run: str) -> str:
    return f"{RUNS}/{run}/summary.json"


def start_key(run: str) -> str:
    return f"{RUNS}/{run}/start.json"


def heartbeat_key(run: str) -> str:
    return f"{RUNS}/{run}/heartbeat.json"


def need_key(run: str) -> str:
    return f"{RUNS}/{run}/need.json"


def ending_key(run: str) -> str:
    return f"{RUNS}/{run}/ending.json"


def batch_summary_key(run: str, batch: int) -> str:
    return f"{RUNS}/{run}/{BATCHES}/{batch}.json"


def jobs_key(run: str, step: str, batch: int) -> str:
    return f"{RUNS}/{run}/{BATCHES}/{step}/{batch}.json"


def tries_key(run: str, step: str, item: str) -> str:
    return f"{RUNS}/{run}/{TRIES}/{step}/{item}"


def ingested_key(run: str, ticket: str) -> str:
    """An upload's receipt as ingest left it."""
    return f"{RUNS}/{run}/{UPLOADS}/{ticket}.json"


def receipt_key(ticket: str) -> str:
    """An upload's final receipt, which tells later runs that it needs no more work."""
    return f"{UPLOADS}/{ticket}.json"


def outcome_key(run: str, step: str, study: str | None) -> str:
    return f"{RUNS}/{run}/{step}/{study or COHORT}.json"
