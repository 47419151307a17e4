"""For commands that go on past a bad study: each result as it comes, and the exit code."""

from collections.abc import Callable, Sequence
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


def exit_code(failures: Sequence[Failure]) -> int:
    return failures[0].error.exit_code if failures else 0
