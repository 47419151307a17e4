"""Flags that commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from angioflow.records.models import DeviceName

DEFAULT_WORKSPACE = "angioflow-workspace"

Switch = Annotated[bool, Parameter(negative=(), show_default=False)]
Sources = Annotated[list[str], Parameter(negative=())]

WorkspaceOption = Annotated[
    str,
    Parameter(
        name=["--workspace", "-o"],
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
