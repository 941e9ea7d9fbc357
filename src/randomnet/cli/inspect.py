"""``randomnet inspect``: show how an input is parsed."""

import sys
from pathlib import Path
from typing import Any

import click

from randomnet.cli import options
from randomnet.cli.runtime import configure_cpu_count
from randomnet.errors import escape_control_characters


@click.command()
@options.files_argument
@options.add_read_options
def inspect(files: tuple[Path, ...], **read_options: Any) -> None:
    """Show how files are read: layout, ids, times, channels, gaps and what is excluded."""
    from randomnet.cli.describe import describe_collection
    from randomnet.io.reading import read

    configure_cpu_count()
    data = read(files, **options.get_specified_options(read_options))
    rows = [tuple(map(escape_control_characters, row)) for row in describe_collection(data)]
    # Escape the characters that the console's encoding lacks; cp1252 lacks most.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    width = max(len(heading) for heading, _ in rows)
    for heading, text in rows:
        print(f"{heading:<{width}}  {text}", flush=True)
