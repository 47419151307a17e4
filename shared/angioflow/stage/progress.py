"""Progress of the running stage, for whoever listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float, float | None], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report_progress(activity: str, done: float = 0, total: float | None = None) -> None:
    """Call from the stage's own thread. `activity` holds ids only, never a file name."""
    if listener := _listener.get():
        listener(activity, done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
