"""Handle closed standard streams, and escape control characters on standard error."""

import os
import sys
from contextlib import suppress
from typing import Any, TextIO

from randomnet.errors import escape_control_characters


def configure_standard_streams() -> None:
    """Reserve descriptors 0 to 2 if they are closed, and wrap standard error."""
    # A closed descriptor would be reused by the next file that is opened, which may be an output.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        pass
    os.close(descriptor)
    if sys.stdout is None:
        sys.stdout = os.fdopen(1, "w", closefd=False)  # It is read-only, so a write raises OSError.
    if not isinstance(sys.stderr, _EscapedStream):
        sys.stderr = _EscapedStream(
            sys.stderr or os.fdopen(2, "w", errors="replace", closefd=False)
        )


def flush_stdout() -> None:
    """Flush, and discard the buffer on failure, or Python would retry at exit and warn."""
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output(sys.stdout)


class _EscapedStream:
    """Escapes control characters, and ignores write errors such as a broken pipe."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(escape_control_characters(text, keep="\n"))
            self._stream.flush()
        except OSError:
            _discard_output(self._stream)
        return len(text)


def _discard_output(stream: TextIO) -> None:
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
