"""Print the summary of a clustering or a segmentation, and write its report."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from randomnet.cli.console import print_status
from randomnet.cli.options import PATH_TYPE
from randomnet.errors import format_flag, format_message

if TYPE_CHECKING:
    from randomnet.estimators.result import Result
    from randomnet.estimators.segmentation import Segmentation
    from randomnet.series.collection import SeriesCollection

# The flag before an attached value, as in --report=FILE or -oFILE; otherwise the empty string.
_FLAG_PREFIX = re.compile(r"--[\w-]+=|-\w|")

summary_option = click.option(
    "--summary",
    "summary_path",
    type=PATH_TYPE,
    metavar="FILE",
    help="Write a table with a row for each cluster: its size, description and statistics.",
)


def report_clustering(
    data: SeriesCollection,
    result: Result,
    report_path: Path | None,
    attributes: tuple[str, ...] = (),
) -> None:
    """Print the clusters and the outliers, and write the HTML report if there is a path."""
    from randomnet.report.summary import describe_clusters, get_cluster_names
    from randomnet.report.terminal import print_diagnostics, print_summary

    for sentence in describe_clusters(result):
        print_status(format_message(sentence, format_flag))
    if result.training_sizes is None:
        print_summary(data, result.clusters, get_cluster_names(result))
    print_diagnostics(data, result)
    if report_path:
        write_html_report(report_path, data, result, attributes)


def write_summary(path: Path, data: SeriesCollection, result: Result) -> None:
    """Write the table of ``describe_clusters``, and print which statistics separate them best."""
    from randomnet.io.tables.labels import write_table
    from randomnet.report.summary_table import build_summary_table

    table = build_summary_table(data, result)
    write_table(path, [table], decimals=None)
    if separators := table["best_separators"][0]:
        print_status(f"The clusters differ most in {separators}.")
    print_status(f"The summary is in {path}.")


def write_segments(segmentation: Segmentation, output_path: Path | None) -> None:
    """Write the table of segments to ``output_path``, or to standard output if None."""
    import polars as pl

    from randomnet.io.tables.labels import write_table

    write_table(output_path, [segmentation.segments.with_columns(pl.col("confidence").round(4))])


def report_segmentation(segmentation: Segmentation, report_path: Path | None) -> None:
    """Print the regimes, and write the HTML report if there is a path."""
    from randomnet.report.regime_summaries import summarise_segmentation

    for line in summarise_segmentation(segmentation):
        print_status(line)
    if report_path:
        write_html_report(report_path, segmentation.recordings, segmentation)


def write_html_report(path: Path, data: Any, result: Any, attributes: tuple[str, ...] = ()) -> None:
    from randomnet.report.page import write_report

    write_report(
        path, data, result, command=_format_redacted_command(sys.argv[1:]), attributes=attributes
    )
    print_status(f"The report is in {path}.")


def _format_redacted_command(arguments: list[str]) -> str:
    """Format the command without directories or the scheduler's address, as reports get shared."""
    flags = [_FLAG_PREFIX.match(argument)[0] for argument in arguments]  # type: ignore[index]
    values = [argument.removeprefix(flag) for argument, flag in zip(arguments, flags, strict=True)]
    short_paths = _shorten_paths(
        [value for value in values if os.path.isdir(os.path.dirname(value))],  # noqa: PTH112, PTH120
        values,
    )
    redacted = ["randomnet"]
    for flag, value in zip(flags, values, strict=True):
        is_address = "--scheduler" in (redacted[-1], flag[:-1])
        redacted.append(flag + ("ADDRESS" if is_address else short_paths.get(value, value)))
    return shlex.join(redacted)


def _shorten_paths(paths: list[str], arguments: list[str]) -> dict[str, str]:
    """Map each path to its name, after as many directories as tell equal names apart."""
    parts = {path: Path(path).parts[Path(path).is_absolute() :] for path in {*paths, *arguments}}
    namesakes: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
    for path_parts in parts.values():
        namesakes.setdefault(path_parts[-1:], set()).add(path_parts)
    depths = dict.fromkeys(namesakes, 1)
    for name, group in namesakes.items():
        while len({path_parts[-depths[name] :] for path_parts in group}) < len(group):
            depths[name] += 1
    # Other files of those directories keep them too, so that the command runs from one directory.
    directory_depths: dict[tuple[str, ...], int] = {}
    for path_parts in parts.values():
        depth = max(directory_depths.get(path_parts[:-1], 1), depths[path_parts[-1:]])
        directory_depths[path_parts[:-1]] = depth
    return {path: str(Path(*parts[path][-directory_depths[parts[path][:-1]] :])) for path in paths}
