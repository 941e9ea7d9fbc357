"""Status messages and the progress bar, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from randomnet.compute.progress import on_progress
from randomnet.errors import escape_control_characters

if TYPE_CHECKING:
    from rich.progress import Progress

# A shorter run shows no bar, and does not import Rich.
_PROGRESS_DELAY_SECONDS = 0.3


def print_status(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr)


@contextmanager
def show_progress() -> Iterator[None]:
    """Report the first kernel compilation, and draw a progress bar if stderr is a terminal."""
    from numba.core import event

    class CompileListener(event.Listener):  # type: ignore[misc]
        has_reported = False

        def on_start(self, _event: object) -> None:
            if not self.has_reported:
                self.has_reported = True
                print_status(
                    "Compiling for this machine. That takes some seconds, on the first run only."
                )

        def on_end(self, _event: object) -> None: ...

    with ExitStack() as stack:
        stack.enter_context(event.install_listener("numba:compile", CompileListener()))
        if sys.stderr.isatty():
            stack.enter_context(on_progress(_ProgressBar(stack)))
        yield


class _ProgressBar:
    """A progress callback that draws one bar, with rate and remaining time, reset at each stage."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._start_time = time.monotonic()
        self._progress: Progress | None = None
        self._stage = ""

    def __call__(self, stage: str, completed: int, total: int) -> None:
        if self._progress is None:
            if time.monotonic() - self._start_time < _PROGRESS_DELAY_SECONDS:
                return
            self._progress = self._stack.enter_context(_create_progress_display())
            self._progress.add_task("", rate="")
        (task,) = self._progress.tasks
        if stage != self._stage or completed < task.completed:
            self._stage = stage
            self._progress.reset(task.id, description=stage, total=total, completed=completed)
        rate = f"{task.speed:,.0f}/s" if task.speed and total > 1 else ""
        self._progress.update(task.id, completed=completed, rate=rate)


def _create_progress_display() -> Progress:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[rate]}"),
        progress.TimeRemainingColumn(),
        console=Console(file=sys.__stderr__),
        transient=True,
        redirect_stdout=False,
    )
