"""``randomnet regimes``: segment long recordings and write a row for each segment."""

from pathlib import Path
from typing import Any

import click

from randomnet.cli import options
from randomnet.cli.console import print_status, show_progress
from randomnet.cli.inputs import read_recordings
from randomnet.cli.results import report_segmentation, write_segments
from randomnet.cli.runtime import configure_compute


@click.command()
@options.files_argument
@click.option(
    "-k",
    "--regimes",
    "regime_count",
    default="auto",
    show_default=True,
    metavar="N|auto",
    help="The number of regimes.",
)
@click.option(
    "--window",
    default="auto",
    show_default=True,
    metavar="LENGTH|auto",
    help="The window length that identifies a state: 2s, or 200 steps.",
)
@options.output_option
@options.report_option
@options.save_option
@options.seed_option
@options.jobs_option
@options.add_read_options
def regimes(
    files: tuple[Path, ...],
    regime_count: str,
    window: str,
    output_path: Path | None,
    report_path: Path | None,
    model_path: Path | None,
    seed: int,
    n_jobs: int,
    **read_options: Any,
) -> None:
    """Find the recurring states in long recordings. Several files share one set of regimes."""
    from randomnet.estimators.segmentation import build_segmentation
    from randomnet.io.tables.labels import check_labels_path
    from randomnet.regimes.inputs import to_recordings
    from randomnet.regimes.pipeline import MAX_REGIMES, fit_regime_model

    n_regimes = options.parse_cluster_count(regime_count, MAX_REGIMES)
    options.check_output_paths([output_path, report_path, model_path], files)
    check_labels_path(output_path)

    configure_compute()
    with show_progress():
        recordings = to_recordings(
            read_recordings(files, options.get_specified_options(read_options))
        )
        model, segments = fit_regime_model(
            recordings, n_regimes, window.lower(), random_state=seed, n_jobs=n_jobs
        )
    segmentation = build_segmentation(model, recordings, segments)

    write_segments(segmentation, output_path)
    if model_path:
        from randomnet.persistence.models import save_model

        save_model(model_path, model)
    if n_regimes == "auto":
        print_status(
            f"Found {segmentation.n_regimes} regimes. Give -k to ask for another number."
            if segmentation.n_regimes > 1
            else "Found one regime throughout. Give -k to split it anyway."
        )
    report_segmentation(segmentation, report_path)
