"""The Click options that several commands share, and their validation."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from randomnet.errors import InputError

# Click does not check the path, because the readers and writers give more specific errors.
PATH_TYPE = click.Path(readable=False, path_type=Path)
METHOD_TYPE = click.Choice(["randomnet", "classic", "lstm"])

files_argument = click.argument(
    "files",
    type=PATH_TYPE,
    nargs=-1,
    required=True,
    metavar="FILE...",
    help="Tables (CSV, Parquet, Arrow, Excel, JSON), arrays, ZIP archives or directories.",
)
output_option = click.option(
    "-o",
    "--output",
    "output_path",
    type=PATH_TYPE,
    metavar="FILE",
    help="Write the labels to this file (.csv, .tsv or .parquet), not to standard output.",
)
report_option = click.option(
    "--report",
    "report_path",
    type=PATH_TYPE,
    metavar="FILE",
    help="Write an HTML report of the clusters.",
)
save_option = click.option(
    "--save",
    "model_path",
    type=PATH_TYPE,
    metavar="FILE",
    help="Save the model, for `randomnet predict`.",
)
previous_option = click.option(
    "--previous",
    "previous_path",
    type=PATH_TYPE,
    metavar="LABELS",
    help="Compare with this earlier labels table.",
)
attributes_option = click.option(
    "--attributes",
    "attributes_path",
    type=PATH_TYPE,
    metavar="FILE",
    help="A table of ids and their attributes, for the report.",
)
report_attribute_option = click.option(
    "--report-attribute",
    "report_attributes",
    multiple=True,
    metavar="NAME",
    help="Include this attribute in the report although it identifies series. Repeatable.",
)
# These two default to None, so that a command can reject them where they do not apply.
similarity_option = click.option(
    "--similarity",
    type=click.Choice(["auto", "pattern", "timing", "movement", "cycle", "level"]),
    help="Compare series by their shapes, their highs and lows, their changes, their "
    "typical day, week or year, or their level and size.  [default: auto]",
)
scaling_option = click.option(
    "--scaling",
    type=click.Choice(["auto", "level", "shape"]),
    help="Compare shapes only, or levels as well.  [default: auto]",
)
seed_option = click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    show_default=True,
    metavar="N",
    help="The random seed.",
)
jobs_option = click.option(
    "-j",
    "--jobs",
    "n_jobs",
    default=-1,
    show_default=True,
    metavar="N",
    help="The number of threads; -1 uses every core.",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster that has this scheduler."
)

# One option for each keyword parameter of `randomnet.read`, which validates the values.
_READ_OPTIONS = [
    click.option(
        "--id",
        multiple=True,
        metavar="COLUMN",
        help="The columns that identify the series. Repeat for several.",
    ),
    click.option(
        "--time",
        multiple=True,
        metavar="COLUMN",
        help="The columns that hold the time. Repeat for several.",
    ),
    click.option(
        "--value",
        multiple=True,
        metavar="COLUMN",
        help="The columns that hold the values. Repeat for several.",
    ),
    click.option("--channel", metavar="COLUMN", help="The column that names each row's variable."),
    click.option(
        "--ignore", multiple=True, metavar="COLUMN", help="Columns to exclude. Repeat for several."
    ),
    click.option(
        "--layout",
        metavar="long|rows|columns",
        help="A row for each id and time, a series in each row, or a series in each column.",
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or counting from 1."),
    click.option("--resample", metavar="STEP", help="The step to bin to: 15m, 1h, 1mo."),
    click.option("--split", metavar="PERIOD", help="Make a series of each period: 1d, 1w."),
    click.option(
        "--aggregate",
        metavar="mean|sum|count|min|max|first|last",
        help="How to aggregate the values that fall in one step.",
    ),
    click.option(
        "--absent",
        metavar="auto|zero|gap",
        help="Whether a step without a row is 0, as in a sales log, or a missing value.",
    ),
    click.option(
        "--cumulative",
        is_flag=True,
        default=None,
        help="The values are counter readings: compare their increments.",
    ),
    click.option(
        "--align", metavar="time|start", help="Align series by time, or by their first timestamps."
    ),
    click.option(
        "--day-first/--month-first",
        default=None,
        help="Whether 01/02/2024 is the first of February.",
    ),
    click.option(
        "--decimal", metavar="point|comma", help="The decimal mark, for numbers such as 1,234."
    ),
    click.option(
        "--header/--no-header", default=None, help="Whether the first row names the columns."
    ),
    click.option(
        "--header-rows", metavar="N[-M]", help="The lines that hold the header: 3, or 1-3."
    ),
    click.option(
        "--gap",
        multiple=True,
        metavar="WORD",
        help="Words or numbers that mark a missing value. Repeat for several.",
    ),
    click.option(
        "--encoding", metavar="NAME", help="A text file's encoding, if not UTF-8: cp1252, utf-16."
    ),
]


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command with the options of ``randomnet.read``, passed as ``**read_options``."""
    for option in reversed(_READ_OPTIONS):
        command = option(command)
    return command


def get_specified_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the user specified, with a list for each repeatable one."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value not in (None, ())
    }


def parse_cluster_count(text: str, max_count: float = math.inf) -> int | str:
    """Parse the value of ``-k`` as an integer from 1 to ``max_count``, or as "auto"."""
    if text.isdecimal() and 0 < int(text) <= max_count:
        return int(text)
    if text.lower() != "auto":
        bounds = "of at least 1" if max_count == math.inf else f"from 1 to {max_count}"
        raise InputError(f"-k must be an integer {bounds}, or auto; got {text!r}.")
    return "auto"


def check_output_paths(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Raise ``InputError`` if an output is not writable, is an input, or is another output."""
    from randomnet.io.atomic import check_output_path

    paths = [path for path in outputs if path]
    for path in paths:
        check_output_path(path, filter(None, inputs))
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError("Two outputs have the same path. Pass a different path for each.")
