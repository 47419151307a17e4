"""Print each study's result, or its failure, as it comes."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from angioflow.cli.output import print_error, print_result
from angioflow.local.executor import Failure


def printer(as_json: bool) -> Callable[[Any], None]:
    """For results that are dataclasses."""

    def show(result: Any) -> None:
        if isinstance(result, Failure):
            print_error(result.error)
        else:
            print_result(asdict(result), as_json=as_json)

    return show
