"""``randomnet similar``: list the nearest neighbours of one series."""

from pathlib import Path
from typing import Any

import click

from randomnet.cli import options
from randomnet.cli.console import print_status, show_progress
from randomnet.cli.inputs import read_collection
from randomnet.cli.runtime import configure_compute, distribute_collection
from randomnet.errors import InputError


@click.command()
@options.files_argument
@click.option(
    "--to",
    "id_parts",
    multiple=True,
    required=True,
    metavar="ID",
    help="The series' id, or its index if there are no ids. Repeat for an id of several columns.",
)
@click.option(
    "-n",
    "n_neighbours",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    metavar="N",
    help="The number of series to list.",
)
@click.option(
    "-o",
    "--output",
    "output_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Write the table to this file.",
)
@click.option(
    "--model",
    "model_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Use the similarity of this saved model.",
)
@options.similarity_option
@options.scaling_option
@options.seed_option
@options.jobs_option
@options.scheduler_option
@options.add_read_options
def similar(
    files: tuple[Path, ...],
    id_parts: tuple[str, ...],
    n_neighbours: int,
    output_path: Path | None,
    model_path: Path | None,
    similarity: str | None,
    scaling: str | None,
    seed: int,
    n_jobs: int,
    scheduler: str | None,
    **read_options: Any,
) -> None:
    """List the series that are most similar to one, nearest first."""
    from randomnet.estimators.result import build_result
    from randomnet.estimators.similar import find_similar
    from randomnet.io.inputs import to_collection
    from randomnet.io.tables.labels import check_labels_path, write_table
    from randomnet.model import Clustering
    from randomnet.persistence.models import load_model
    from randomnet.pipeline import fit_model
    from randomnet.series.lookup import find_series_index

    parameters = options.get_specified_options({"scaling": scaling, "similarity": similarity})
    if model_path and parameters:
        name = min(parameters)
        raise InputError(f"A saved model has its own {name}. Omit --{name}.")
    options.check_output_paths([output_path], [*files, model_path])
    check_labels_path(output_path)
    read_options = options.get_specified_options(read_options)
    query_id = id_parts[0] if len(id_parts) == 1 else id_parts

    configure_compute()
    with show_progress():
        fitted = load_model(model_path) if model_path else None
        if fitted is not None and not isinstance(fitted, Clustering):
            raise InputError(
                f"{model_path} is a model of regimes. Pass a model that `cluster` saved."
            )
        data = read_collection(files, read_options, None, fitted.model.axes if fitted else None)
        if len(id_parts) not in (1, 0 if data.id_table is None else data.id_table.width):
            raise InputError("--to names one series. Pass it once, or once for each id column.")
        find_series_index(data, query_id)  # Raises for an unknown id before the fit starts.
        with distribute_collection(data, scheduler) as distributed_data:
            series = to_collection(distributed_data)
            # One cluster is the cheapest fit that selects the similarity.
            clustering = fitted or fit_model(
                series, 1, random_state=seed, n_jobs=n_jobs, **parameters
            )
            predictor = clustering.model.create_predictor(series, clustering.method)
            neighbours = find_similar(predictor, series, query_id, n_neighbours, n_jobs)
    write_table(output_path, [neighbours.to_frame()])
    if comparison := build_result(clustering).comparison:
        print_status(f"Compared {comparison}.")
