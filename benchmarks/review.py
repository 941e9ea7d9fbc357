"""The time of each action of a review: python benchmarks/review.py [--series N] [--steps N ...]

An action's time is the server's, from the form to the next page. The names disagree with the first
clusters, so that answers refit the model. Each figure is the median and the maximum, in seconds.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import make_clustered_series, print_header, print_row

from randomnet.cli.runtime import configure_compute
from randomnet.io.inputs import to_collection
from randomnet.pipeline import fit_model
from randomnet.review.actions import Action
from randomnet.review.history import History
from randomnet.review.journal import Header, Journal
from randomnet.review.page import PageRenderer
from randomnet.review.session import Session

KINDS = ("start", "name", "split", "merge", "rename", "alternative", "undo", "report")


def measure_actions(
    n_series: int, n_steps: int, options: argparse.Namespace
) -> dict[str, list[float]]:
    clock = time.process_time if options.cpu else time.perf_counter
    series, groups = make_clustered_series(n_series, n_steps, k=6)
    levels = np.arange(n_series) % 2
    data, times = (
        to_collection(series + 2 * levels[:, None, None].astype(np.float32)),
        defaultdict(list),
    )
    start_time = clock()
    history = History(data, fit_model(data, 4, n_jobs=options.jobs), options.jobs)
    with tempfile.TemporaryDirectory() as directory:
        session = Session(history, Journal(Path(directory, "edits.jsonl"), Header(), data))
        renderer = PageRenderer(session)
        renderer.render_review()
        times["start"].append(clock() - start_time)

        def measure_action(action: Action | None) -> None:
            start_time = clock()
            session.apply_action(action) if action else session.undo_action()
            renderer.render_review()
            times[action.kind if action else "undo"].append(clock() - start_time)

        for _ in range(24):
            row = history.suggest_row()
            measure_action(Action("name", (row,), f"{groups[row] % 3} {levels[row]}"))
        for repeat in range(3):
            first, second = (int(rows[0]) for rows in history.clustering.exemplars[:2])
            measure_action(Action("split", (first,), number=2))
            measure_action(Action("merge", (first, second)))
            measure_action(Action("rename", (first,), f"cluster {repeat}"))
            if history.n_alternatives:
                measure_action(Action("alternative"))
            measure_action(None)
        start_time = clock()
        renderer.render_report()
        times["report"].append(clock() - start_time)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--steps", type=int, nargs="+", default=[168, 1344, 8760])
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cpu", action="store_true", help="CPU time instead of elapsed time")
    options = parser.parse_args()
    configure_compute()
    measure_actions(100, 48, options)  # Loads the kernels.
    print_header("size", *KINDS)
    for n_steps in options.steps:
        times = measure_actions(options.series, n_steps, options)
        cells = (
            f"{np.median(times[kind]):.2f}, {max(times[kind]):.2f}" if times[kind] else ""
            for kind in KINDS
        )
        print_row(f"{options.series:,} × {n_steps:,}", *cells)  # noqa: RUF001


if __name__ == "__main__":
    main()
