"""What commands print: results on standard output; progress and errors on standard error."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from angioflow.stage.progress import listening

# A name with a line break could pass for a result, and one with an escape would steer the terminal.
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def _as_text(value: object) -> str:
    return _NOT_TEXT.sub(lambda found: ascii(found[0])[1:-1], str(value))


def print_result(result: Mapping[str, object], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result, default=str), flush=True)
        return
    width = max(map(len, result), default=0)
    for name, value in result.items():
        if isinstance(value, Mapping):
            value = [f"{key}: {item}" for key, item in value.items()]
        lines = value if isinstance(value, list) else [] if value is None else [value]
        for index, line in enumerate(lines):
            print(f"{'' if index else name:<{width}}  {_as_text(line)}")
    print(flush=True)


def print_note(line: object, *details: object) -> None:
    print(*map(_as_text, (line, *details)), sep="\n  ", file=sys.stderr, flush=True)


def print_error(error: Exception) -> None:
    """A message's own further lines are indented."""
    print_note(*f"error: {error}".split("\n  "))


@contextmanager
def showing_progress() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("starting", total=None)

        def update(activity: str, done: float, total: float | None) -> None:
            bar.update(task, description=activity, completed=done, total=total or float("inf"))

        with listening(update):
            yield
