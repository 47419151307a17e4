"""`angioflow phantom`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Self

from cyclopts import CycloptsError, Parameter
from pydantic import ModelWrapValidatorHandler, ValidationError, model_validator

from angioflow.cli.options import (
    JsonOption,
)
from angioflow.cli.output import print_result
from angioflow.local.phantom import phantom
from angioflow.phantom.settings import PhantomSettings
from angioflow.stage.extras import require_extra


class _Flags(PhantomSettings):
    @model_validator(mode="wrap")
    @classmethod
    def _in_plain_words(cls, flags: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(flags)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            if fault["loc"]:
                cause = f"--{str(fault['loc'][0]).replace('_', '-')} is {fault['input']}. {cause}"
            raise CycloptsError(msg=f"{cause}.") from error


def command(
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("angioflow-phantom"),
    studies: int = 1,
    held_out: int = 0,
    settings: Annotated[
        _Flags | None,
        Parameter(name="*", negative=(), consume_multiple=True, group="Simulation"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a simulated cohort with its truth.

    Parameters
    ----------
    output
        A new folder.
    studies
        How many patients to simulate.
    held_out
        Mark this many as the test set, and list only their truth in the manifest.
    """
    require_extra("imaging")
    written = phantom(output, settings, studies=studies, held_out=held_out)
    if as_json:
        for study in written:
            print_result(asdict(study), as_json=True)
    else:
        folders = {"studies": written[0].frames[0].parents[1], "labels": written[0].truth.parent}
        print_result({**folders, "manifest": written[0].manifest}, as_json=False)
