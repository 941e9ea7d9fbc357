"""``randomnet evaluate``: score the methods on labelled data sets."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import randomnet
from randomnet.cli import options
from randomnet.cli.console import print_status, show_progress
from randomnet.cli.runtime import configure_compute
from randomnet.errors import InputError

_CLASS_NAMES = {"randomnet": "RandomNet", "classic": "ClassicRandomNet", "lstm": "LSTMClusterer"}


@click.command()
@click.argument(
    "paths",
    type=options.PATH_TYPE,
    nargs=-1,
    required=True,
    metavar="FILE_OR_DIRECTORY...",
    help="Labelled data sets, or directories of them.",
)
@click.option(
    "--method",
    "methods",
    type=options.METHOD_TYPE,
    multiple=True,
    default=["randomnet"],
    show_default=True,
    help="The method to score. Repeat for several.",
)
@click.option(
    "--seeds",
    "n_seeds",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="The number of runs for each data set.",
)
@click.option("--choose-k", is_flag=True, help="Do not pass the number of classes to the method.")
@click.option(
    "--label",
    "label_column",
    metavar="COLUMN",
    help="The column of a table that holds each series' class.",
)
@click.option(
    "-o",
    "--output",
    "output_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Write the results to this CSV file, and resume from it.",
)
@options.jobs_option
@options.add_read_options
def evaluate(
    paths: tuple[Path, ...],
    methods: tuple[str, ...],
    n_seeds: int,
    choose_k: bool,
    label_column: str | None,
    output_path: Path | None,
    n_jobs: int,
    **read_options: Any,
) -> None:
    """Cluster labelled data sets and score the clusters against the classes."""
    import polars as pl

    from randomnet.evaluation.runs import (
        evaluate_datasets,
        find_datasets,
        read_labelled_dataset,
        to_results_table,
    )
    from randomnet.evaluation.scores import SCORES
    from randomnet.io.tables.labels import write_stdout

    if choose_k and set(methods) != {"randomnet"}:
        raise InputError("Only --method randomnet can choose the number of clusters.")
    files_by_dataset = find_datasets(list(paths))
    options.check_output_paths(
        [output_path], [file for files in files_by_dataset.values() for file in files]
    )
    read_options = options.get_specified_options(read_options)

    def create_estimator(method: str, n_classes: int, seed: int) -> Any:
        estimator_class = getattr(randomnet, _CLASS_NAMES[method])
        return estimator_class("auto" if choose_k else n_classes, random_state=seed, n_jobs=n_jobs)

    loaders = {
        name: partial(read_labelled_dataset, files, label_column, **read_options)
        for name, files in files_by_dataset.items()
    }
    factories = {
        f"{method}-auto" if choose_k else method: partial(create_estimator, method)
        for method in methods
    }
    configure_compute()
    rows = []
    with show_progress():
        for row in evaluate_datasets(loaders, factories, n_seeds, output_path):
            rows.append(row)
            print_status(
                "{set}, {method}, seed {seed}: ARI {ari:.3f} in {seconds:.2f} s".format(**row)
            )

    table = to_results_table(rows)
    if output_path is None:
        write_stdout([table.write_csv(float_precision=4).encode()])
    means = table.group_by("method", maintain_order=True).agg(pl.mean(*SCORES, "seconds"))
    for mean_row in means.iter_rows(named=True):
        method = mean_row.pop("method")
        summary = ", ".join(f"{column} {mean:.3f}" for column, mean in mean_row.items())
        print_status(f"Mean of {method} over {len(loaders)} set(s): {summary}")
