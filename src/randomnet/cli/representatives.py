"""``randomnet representatives``: select a few weighted periods that stand for all of them."""

from pathlib import Path
from typing import Any

import click

from randomnet.cli import options
from randomnet.cli.console import print_status, show_progress
from randomnet.cli.inputs import read_collection
from randomnet.cli.results import write_html_report
from randomnet.cli.runtime import configure_compute

_MAX_LISTED_CHANNELS = 20


@click.command()
@options.files_argument
@click.option(
    "-k",
    "--count",
    type=click.IntRange(1),
    default=12,
    show_default=True,
    metavar="N",
    help="The number of representatives, with the extreme periods.",
)
@click.option(
    "--extreme",
    "extremes",
    multiple=True,
    metavar="CHANNEL[:min]",
    help="Keep the period with this channel's maximum, or its minimum. Repeatable.",
)
@click.option("--rescale", is_flag=True, help="Scale the representatives to the input's totals.")
@click.option(
    "-o",
    "--output",
    "output_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Write the representatives' weights and values to this file, not to standard output.",
)
@click.option(
    "--labels",
    "labels_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Write the representative of each period.",
)
@options.report_option
@options.add_read_options
def representatives(
    files: tuple[Path, ...],
    count: int,
    extremes: tuple[str, ...],
    rescale: bool,
    output_path: Path | None,
    labels_path: Path | None,
    report_path: Path | None,
    **read_options: Any,
) -> None:
    """Select a few weighted periods, such as days with --split 1d, that stand for all of them."""
    from randomnet.analysis.representatives import select_representatives
    from randomnet.io.tables.labels import check_labels_path, write_labels, write_table
    from randomnet.series.formatting import format_ids, format_number

    options.check_output_paths([output_path, labels_path, report_path], files)
    check_labels_path(output_path)
    check_labels_path(labels_path)

    configure_compute()
    with show_progress():
        data = read_collection(files, options.get_specified_options(read_options))
        selection = select_representatives(data, count, extremes=extremes, rescale=rescale)
    write_table(output_path, [selection.to_frame()], decimals=None)
    if labels_path:
        write_labels(labels_path, selection.periods, {"representative": selection.labels})

    print_status(f"Selected {count:,} of {len(selection.periods):,} periods, with these weights:")
    ids = format_ids(selection.periods, selection.positions)
    print_status("  " + ", ".join(map("{} ({:,})".format, ids, selection.weights, strict=True)))
    errors = selection.errors.drop_nulls().head(_MAX_LISTED_CHANNELS)
    for channel, rmse, duration_rmse, mean_error in errors.rows():
        print_status(
            f"{channel}: RMSE {format_number(rmse)}, in the duration curve "
            f"{format_number(duration_rmse)}; the mean is off by {format_number(mean_error)}"
        )
    if report_path:
        write_html_report(report_path, selection.periods, selection)
