"""``randomnet review``: name series and edit the clusters on a live page."""

import shlex
from pathlib import Path
from typing import Any

import click

from randomnet.cli import options
from randomnet.cli.cluster import cluster_count_option
from randomnet.cli.console import print_status, show_progress
from randomnet.cli.inputs import read_collection
from randomnet.cli.runtime import configure_compute


@click.command()
@options.files_argument
@click.option(
    "--model",
    "initial_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Start from this model of the same series, not from a new fit.",
)
@click.option(
    "-o",
    "--output",
    "output_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="The page's Save button writes the labels to this file (.csv, .tsv or .parquet).",
)
@options.save_option
@click.option(
    "--edits",
    "edits_path",
    type=options.PATH_TYPE,
    metavar="FILE",
    help="Record every answer and edit in this file, not on standard output. Resume if it exists.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1.  [default: a free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@cluster_count_option
@options.attributes_option
@options.similarity_option
@options.scaling_option
@options.seed_option
@options.jobs_option
@options.add_read_options
def review(
    files: tuple[Path, ...],
    initial_path: Path | None,
    output_path: Path | None,
    model_path: Path | None,
    edits_path: Path | None,
    port: int,
    no_browser: bool,
    cluster_count: str,
    attributes_path: Path | None,
    similarity: str | None,
    scaling: str | None,
    seed: int,
    n_jobs: int,
    **read_options: Any,
) -> None:
    """Cluster the series in files, and correct the result on a live page in the browser."""
    import asyncio
    import gc
    import threading
    import webbrowser
    from contextlib import closing

    from randomnet.cli.edits import ReviewStart
    from randomnet.io.inputs import to_collection
    from randomnet.io.tables.labels import check_labels_path
    from randomnet.review.journal import Journal
    from randomnet.review.page import PageRenderer
    from randomnet.review.server import ReviewServer
    from randomnet.review.session import Session

    outputs, inputs = [output_path, model_path, edits_path], [*files, attributes_path]
    options.check_output_paths(outputs, [*inputs, initial_path])
    check_labels_path(output_path)
    parameters = {
        "n_clusters": options.parse_cluster_count(cluster_count),
        "similarity": similarity,
        "scaling": scaling,
        "random_state": seed,
    }
    resumes = bool(edits_path and edits_path.is_file() and edits_path.stat().st_size)
    read_options = options.get_specified_options(read_options)
    arguments = ["cluster", *map(str, files), "--edits", str(edits_path or "edits.jsonl")]

    configure_compute()
    with closing(ReviewServer(port)) as server:
        with show_progress():
            start = ReviewStart(parameters, read_options, edits_path, resumes, initial_path)
            options.check_output_paths(outputs, [start.model_path])
            data = read_collection(
                files, start.header.read_options, attributes_path, start.training_axes
            )
            history = start.build_history(to_collection(data), n_jobs)
            journal = Journal(edits_path, start.header, history.data)
            session = Session(
                history, journal, output_path, model_path, f"randomnet {shlex.join(arguments)}"
            )
            renderer = PageRenderer(session)
            renderer.render_review()  # Fills the caches, so that the first action is quick.
        gc.freeze()  # So that the server's collections are quick too.
        if history.actions:
            print_status(f"Resumed {len(history.actions)} answers and edits from {edits_path}.")
        if not edits_path:
            print_status(
                "Answers and edits go to standard output; --edits FILE keeps them in a file."
            )
        print_status(f"The review is at {server.url}")
        print_status("Press Ctrl-C to stop.")
        if not no_browser:  # With some browsers the call returns only once they are closed.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        asyncio.run(server.serve_session(session, renderer))
