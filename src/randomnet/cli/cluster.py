"""``randomnet cluster``: fit a model to files and write a label for each series."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from randomnet.cli import options
from randomnet.cli.console import show_progress
from randomnet.cli.inputs import read_collection
from randomnet.cli.results import report_clustering, summary_option, write_summary
from randomnet.cli.runtime import configure_compute, distribute_collection
from randomnet.errors import InputError

cluster_count_option = click.option(
    "-k",
    "--clusters",
    "cluster_count",
    default="auto",
    show_default=True,
    metavar="N|auto",
    help="The number of clusters.",
)


@click.command()
@options.files_argument
@cluster_count_option
@options.output_option
@options.report_option
@summary_option
@options.save_option
@options.previous_option
@click.option(
    "--examples",
    "examples_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Guide the clustering with a table of some ids and their cluster names.",
)
@click.option(
    "--edits",
    "edits_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Repeat the answers and edits that `randomnet review` recorded in this file.",
)
@options.attributes_option
@options.report_attribute_option
@click.option(
    "--method",
    type=options.METHOD_TYPE,
    default="randomnet",
    show_default=True,
    help="classic and lstm are the two papers' methods.",
)
@options.similarity_option
@options.scaling_option
@click.option(
    "--channel-weight",
    "weight_texts",
    multiple=True,
    metavar="NAME=W",
    help="How much a channel counts, against 1 for others; 0 leaves it out. Repeat for several.",
)
@options.seed_option
@options.jobs_option
@options.scheduler_option
@options.add_read_options
def cluster(
    files: tuple[Path, ...],
    cluster_count: str,
    output_path: Path | None,
    report_path: Path | None,
    summary_path: Path | None,
    model_path: Path | None,
    previous_path: Path | None,
    examples_path: Path | None,
    edits_path: Path | None,
    attributes_path: Path | None,
    report_attributes: tuple[str, ...],
    method: str,
    similarity: str | None,
    scaling: str | None,
    weight_texts: tuple[str, ...],
    seed: int,
    n_jobs: int,
    scheduler: str | None,
    **read_options: Any,
) -> None:
    """Cluster the series in files. Several files are clustered as one set."""
    from randomnet.estimators.changes import Changes, read_previous_labels
    from randomnet.estimators.result import build_label_result, build_result
    from randomnet.io.inputs import to_collection
    from randomnet.io.tables.examples import read_labelled_examples
    from randomnet.io.tables.labels import check_labels_path, write_labels
    from randomnet.model import Clustering

    n_clusters = options.parse_cluster_count(cluster_count)
    if method != "randomnet":
        if n_clusters == "auto":
            raise InputError(f"--method {method} cannot choose the number of clusters. Pass -k N.")
        unsupported: dict[str, object] = {"--similarity": similarity, "--examples": examples_path}
        unsupported |= {"--edits": edits_path, "--channel-weight": weight_texts}
        if method == "classic":
            unsupported |= {"--save": model_path, "--scaling": scaling, "--scheduler": scheduler}
        for flag, value in unsupported.items():
            if value:
                raise InputError(f"--method {method} has no {flag}. Use the default method.")
    if edits_path and examples_path:
        raise InputError("--edits holds its own examples. Leave out --examples.")
    if edits_path and weight_texts:
        raise InputError("--edits repeats a review, which has no --channel-weight. Leave it out.")
    outputs = [output_path, report_path, summary_path, model_path]
    options.check_output_paths(
        outputs, [*files, previous_path, examples_path, edits_path, attributes_path]
    )
    check_labels_path(output_path)
    check_labels_path(summary_path)
    parameters = options.get_specified_options({"scaling": scaling, "similarity": similarity})
    parameters |= {"n_clusters": n_clusters, "random_state": seed}
    if weight_texts:
        parameters["channel_weights"] = dict(map(_parse_channel_weight, weight_texts))
    read_options, start, axes = options.get_specified_options(read_options), None, None

    configure_compute()
    with show_progress():
        if edits_path:
            from randomnet.cli.edits import ReviewStart
            from randomnet.editing import renumber_clusters

            start = ReviewStart(parameters, read_options, edits_path, resumes=True)
            options.check_output_paths(outputs, [start.model_path])
            read_options, axes = start.header.read_options, start.training_axes
        data = read_collection(files, read_options, attributes_path, axes)
        previous = read_previous_labels(previous_path, data)
        if examples_path:
            parameters["examples"] = read_labelled_examples(examples_path, data)
        with distribute_collection(data, scheduler) as distributed_data:
            collection = to_collection(distributed_data)
            fitted: Any
            if start:
                fitted = start.build_history(collection, n_jobs).clustering
                fitted = renumber_clusters(fitted, previous) if previous else fitted
            else:
                fit = _import_pipeline(method)
                fitted = fit(collection, n_jobs=n_jobs, previous=previous, **parameters)
    if isinstance(fitted, Clustering):
        result = build_result(fitted)
    else:
        labels, numbers = fitted.labels, fitted.cluster_numbers
        result = build_label_result("ClassicRandomNet", fitted.parameters, labels, numbers)
    if previous:
        result = replace(result, changes=Changes(previous, result.clusters))

    # The labels are written first, so that a failure in a later output does not lose them.
    write_labels(output_path, data, result.columns())
    if model_path:
        from randomnet.persistence.models import save_model

        save_model(model_path, fitted)
    report_clustering(data, result, report_path, report_attributes)
    if summary_path:
        write_summary(summary_path, data, result)


def _parse_channel_weight(text: str) -> tuple[str, float]:
    name, _, weight = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name.strip(), float(weight)
    raise InputError(f"--channel-weight must be NAME=W, such as kW=2; got {text!r}.")


def _import_pipeline(method: str) -> Callable[..., Any]:
    """Commands call the pipelines, because importing scikit-learn takes longer than a small fit."""
    if method == "randomnet":
        from randomnet.pipeline import fit_model

        return fit_model
    from randomnet.paper_pipelines import fit_classic, fit_lstm_model

    return fit_classic if method == "classic" else fit_lstm_model
