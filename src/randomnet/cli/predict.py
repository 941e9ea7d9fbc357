"""``randomnet predict``: label new series or recordings with a saved model."""

from pathlib import Path
from typing import Any

import click

from randomnet.cli import options
from randomnet.cli.console import show_progress
from randomnet.cli.inputs import read_collection, read_recordings
from randomnet.cli.results import (
    report_clustering,
    report_segmentation,
    summary_option,
    write_segments,
    write_summary,
)
from randomnet.cli.runtime import configure_compute, distribute_collection
from randomnet.errors import InputError


@click.command()
@click.argument(
    "model_path", type=options.PATH_TYPE, metavar="MODEL", help="A file written by --save."
)
@options.files_argument
@options.output_option
@options.report_option
@summary_option
@options.previous_option
@options.attributes_option
@options.report_attribute_option
@options.jobs_option
@options.scheduler_option
@options.add_read_options
def predict(
    model_path: Path,
    files: tuple[Path, ...],
    output_path: Path | None,
    report_path: Path | None,
    summary_path: Path | None,
    previous_path: Path | None,
    attributes_path: Path | None,
    report_attributes: tuple[str, ...],
    n_jobs: int,
    scheduler: str | None,
    **read_options: Any,
) -> None:
    """Label the series, or the recordings, in files with a saved model."""
    from randomnet.estimators.result import assign_series
    from randomnet.estimators.segmentation import build_segmentation
    from randomnet.io.inputs import to_collection
    from randomnet.io.tables.labels import check_labels_path, write_labels
    from randomnet.persistence.models import load_model
    from randomnet.regimes.inputs import to_recordings
    from randomnet.regimes.pipeline import RegimeModel, segment_recordings

    options.check_output_paths(
        [output_path, report_path, summary_path],
        [model_path, *files, previous_path, attributes_path],
    )
    check_labels_path(output_path)
    check_labels_path(summary_path)
    read_options = options.get_specified_options(read_options)

    configure_compute()
    with show_progress():
        fitted = load_model(model_path)
        if isinstance(fitted, RegimeModel):
            if previous_path or attributes_path or scheduler:
                raise InputError(
                    "--previous, --attributes and --scheduler do not apply to a model of regimes."
                )
            if summary_path:
                raise InputError("--summary does not apply to a model of regimes. Use --report.")
            recordings = to_recordings(
                read_recordings(files, fitted.axes.reading_options | read_options)
            )
            segments = segment_recordings(fitted, recordings, n_jobs)
            segmentation = build_segmentation(fitted, recordings, segments)
            write_segments(segmentation, output_path)
            report_segmentation(segmentation, report_path)
            return
        data = read_collection(files, read_options, attributes_path, fitted.model.axes)
        with distribute_collection(data, scheduler) as distributed_data:
            assignment = assign_series(
                fitted, to_collection(distributed_data), previous_path, n_jobs
            )
    write_labels(output_path, data, assignment.columns())
    report_clustering(data, assignment.result(), report_path, report_attributes)
    if summary_path:
        write_summary(summary_path, data, assignment.result())
