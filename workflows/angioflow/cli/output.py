"""What commands print: results on standard output; progress and errors on standard error."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from angioflow.stage.progress import listening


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
            print(f"{'' if index else name:<{width}}  {line}")
    print(flush=True)


def print_error(error: Exception) -> None:
    print(f"error: {error}", file=sys.stderr, flush=True)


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
