"""What an installation lacks, and the command that adds it."""

import json
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from angioflow.records.errors import BadInputError

_PROJECT = "angioflow"
_OF_AN_EXTRA = re.compile(r"(?P<wanted>(?P<name>[\w.-]+)[^;]*); extra == .(?P<extra>[\w-]+).")


def require_extra(*extras: str) -> None:
    """Refuse before any work is done. It imports nothing, so it costs a few milliseconds."""
    if missing := _missing(extras):
        raise _refusal(missing, extras)


def missing_library(module: str, extra: str) -> BadInputError:
    """For an import that failed, and that `extra` was expected to hold."""
    return _refusal([module], (extra if _missing((extra,)) else "all",))


def _refusal(missing: list[str], extras: tuple[str, ...]) -> BadInputError:
    names = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if missing[3:] else "")
    return BadInputError(
        f"This needs {names}, from angioflow's extra [{','.join(extras)}]. To install that, run:\n"
        f"  {shlex.join([*_installer(), *_targets(extras)])}",
        code="missing_extra",
    )


def _requirements(extras: tuple[str, ...]) -> dict[str, str]:
    """By name. The build has already spelt out the extras that an extra includes."""
    found = map(_OF_AN_EXTRA.fullmatch, metadata.requires(_PROJECT) or ())
    return {each["name"]: each["wanted"] for each in found if each and each["extra"] in extras}


def _missing(extras: tuple[str, ...]) -> list[str]:
    return [name for name in _requirements(extras) if not any(metadata.distributions(name=name))]


def _installer() -> list[str]:
    # An environment that uv made has no pip.
    if any(metadata.distributions(name="pip")):
        return [sys.executable, "-m", "pip", "install"]
    return ["uv", "pip", "install", "--python", sys.executable]


def _targets(extras: tuple[str, ...]) -> list[str]:
    """Where this copy came from (PEP 610). Never the bare name: on an index it is not ours."""
    origin = json.loads(metadata.distribution(_PROJECT).read_text("direct_url.json") or "{}")
    url, chosen = origin.get("url", ""), f"[{','.join(extras)}]"
    path = unquote(urlsplit(url).path)
    if not url or (url.startswith("file:") and not Path(path).exists()):
        return list(_requirements(extras).values())
    if origin.get("dir_info", {}).get("editable"):
        return ["--editable", path + chosen]
    if version := origin.get("vcs_info"):
        url = f"{version['vcs']}+{url}@{version['commit_id']}"
    return [f"{_PROJECT}{chosen} @ {url}"]
