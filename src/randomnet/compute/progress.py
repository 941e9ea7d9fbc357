"""Progress is reported to a callback, so that the library prints nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type ProgressCallback = Callable[[str, int, int], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress", default=None)


@contextmanager
def on_progress(callback: ProgressCallback) -> Iterator[None]:
    """Report the progress of the work inside a ``with`` block.

    Parameters
    ----------
    callback : callable
        Called as ``callback(stage, done, total)``, with the stage's name and its completed and
        total units of work.
    """
    with _callback.set(callback):
        yield


def report_progress(stage: str, done: int, total: int) -> None:
    """Call the current :func:`on_progress` callback, if there is one."""
    if callback := _callback.get():
        callback(stage, done, total)
