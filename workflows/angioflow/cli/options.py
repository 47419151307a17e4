"""Flags that commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from angioflow.records.models import DeviceName

DEFAULT_WORKSPACE = "angioflow-workspace"


def _no_gaps(_: object, given: str | list[str]) -> None:
    if "" in ([given] if isinstance(given, str) else given):
        raise ValueError(
            "It is empty, as from a variable that is not set. For this folder give `.`"
        )


def _no_file(_: object, location: str) -> None:
    if Path(location).is_file():
        raise ValueError("It is a file. Give a folder.")


Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
Sources = Annotated[list[str], Parameter(negative=(), validator=_no_gaps)]

WorkspaceOption = Annotated[
    str,
    Parameter(
        name=["--workspace", "-o"],
        validator=(_no_gaps, _no_file),
        help="Where results are kept: a folder or s3://bucket/prefix.",
    ),
]
JsonOption = Annotated[Switch, Parameter(name="--json", help="Print one JSON object a line.")]
SettingsOption = Annotated[
    Path | None, Parameter(name="--settings", help="A YAML settings file; flags beat it.")
]
DeviceOption = Annotated[DeviceName | None, Parameter(help="By default a GPU, if there is one.")]
TemplateOption = Annotated[
    Path | None,
    Parameter(help="A head CT to take the head region from, as the paper does. None is needed."),
]
TemplateRoiOption = Annotated[
    Path | None, Parameter(help="The head region, drawn on the template.")
]
