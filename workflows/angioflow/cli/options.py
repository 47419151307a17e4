"""Flags that commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

DEFAULT_WORKSPACE = "angioflow-workspace"

WorkspaceOption = Annotated[str, Parameter(name=["--workspace", "-o"], help="Where results go.")]
JsonOption = Annotated[
    bool, Parameter(name="--json", negative=(), help="Print one JSON object a line.")
]
SettingsOption = Annotated[Path | None, Parameter(name="--settings", help="A YAML settings file.")]
