"""The ``randomnet`` entry point: process setup, the command group and error reporting."""

import atexit
import gc
import os
import sys
import warnings
from typing import Any

import click

from randomnet import __version__
from randomnet.cli.cluster import cluster
from randomnet.cli.demo import demo
from randomnet.cli.evaluate import evaluate
from randomnet.cli.inspect import inspect
from randomnet.cli.predict import predict
from randomnet.cli.regimes import regimes
from randomnet.cli.representatives import representatives
from randomnet.cli.review import review
from randomnet.cli.signals import INTERRUPT_EXIT_CODE, install_signal_handlers
from randomnet.cli.similar import similar
from randomnet.cli.streams import configure_standard_streams, flush_stdout
from randomnet.errors import InputError, MissingDependencyError, format_flag, format_message


class _CommandGroup(click.Group):
    """Lists commands in registration order, and gives an interrupt its own exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would print "Aborted!" and exit with 1.
            sys.exit(INTERRUPT_EXIT_CODE)


@click.group(
    commands=[cluster, review, predict, similar, regimes, representatives, inspect, evaluate, demo],
    cls=_CommandGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="randomnet %(version)s")
def app() -> None:
    """Find out which time series belong together."""


def main() -> None:
    """Run the command in ``sys.argv`` and raise ``SystemExit``.

    The exit code is 0 on success, 1 for invalid input or an operating system error, 2 for a usage
    error and 130 after a signal.
    """
    # Garbage collection over the libraries' objects, during import and at exit, slows small runs.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # The commands run BLAS on one thread, and starting its thread pool is slow.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    configure_standard_streams()
    install_signal_handlers()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except InputError as error:
        sys.exit(f"Error: {format_message(error.message, format_flag)}")
    except MemoryError:
        sys.exit("Error: out of memory. Use --resample to shorten the series, or a larger machine.")
    except (MissingDependencyError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        flush_stdout()


def run() -> None:
    """Run ``main`` as the whole process, and skip the slow interpreter shutdown on success."""
    try:
        main()
    except SystemExit as system_exit:
        if system_exit.code:
            raise
    atexit._run_exitfuncs()  # Removes temporary files.
    os._exit(0)
