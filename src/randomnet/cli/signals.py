"""Clean up and exit within a second of a signal, even if a kernel blocks the main thread."""

import atexit
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

INTERRUPT_EXIT_CODE = 130
# The time that KeyboardInterrupt has to unwind the main thread before the watchdog forces an exit.
_SHUTDOWN_TIMEOUT_SECONDS = 0.6
_message_written = threading.Event()


def _handle_signal(signal_number: int, _frame: object) -> None:
    # A closing terminal sends two signals, and the second must not interrupt the cleanup.
    signal.signal(signal_number, signal.SIG_IGN)
    # An immediate exit would end the watchdog thread before it writes its message.
    _message_written.wait(_SHUTDOWN_TIMEOUT_SECONDS / 2)
    raise KeyboardInterrupt


def install_signal_handlers() -> None:
    """Raise ``KeyboardInterrupt`` on termination signals, and start a watchdog thread.

    Python runs no handler while the main thread is in compiled code or in the compiler. The
    watchdog then runs the exit handlers and ends the process itself.
    """
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform == "win32":
        signal_numbers.append(signal.SIGBREAK)
    elif signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is ignored under nohup.
        signal_numbers.append(signal.SIGHUP)
    for signal_number in signal_numbers:
        signal.signal(signal_number, _handle_signal)
    # Python writes to the wakeup socket as soon as a signal arrives.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())

    def run_watchdog() -> None:
        with reader, writer:
            reader.recv(1)
            show_cursor = "\x1b[?25h\n" if sys.stderr.isatty() else ""
            with suppress(OSError):  # The terminal may have been closed.
                os.write(2, f"{show_cursor}Interrupted.\n".encode())
            _message_written.set()
            time.sleep(_SHUTDOWN_TIMEOUT_SECONDS)
            atexit._run_exitfuncs()  # Removes temporary files.
            os._exit(INTERRUPT_EXIT_CODE)

    threading.Thread(target=run_watchdog, daemon=True).start()
