"""Millions of series, on one machine and on Dask: python benchmarks/scale.py [PART...]

Needs Linux, and about 5 GiB in the temporary directory.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from common import (
    COMMAND,
    make_clustered_series,
    measure_min_seconds,
    measure_process,
    print_header,
    print_row,
)
from sklearn.metrics import adjusted_rand_score

from randomnet import RandomNet, read

# MiniRocket's 9,996 features for this many series take 2 GB.
BASELINE_SERIES_COUNT = 50_000


def write_series(series: Any, path: Path) -> None:
    n_series, _, n_steps = series.shape
    if path.suffix == ".npy":
        np.save(path, series)
    elif path.stem == "wide":
        pl.from_numpy(series[:, 0], [f"t{step}" for step in range(n_steps)]).write_parquet(path)
    else:
        ids, steps = np.arange(n_series, dtype=np.int32), np.arange(n_steps, dtype=np.int32)
        columns = {
            "id": ids.repeat(n_steps),
            "time": np.tile(steps, n_series),
            "value": series.ravel(),
        }
        pl.DataFrame(columns).write_parquet(path)


def measure_files(directory: Path) -> None:
    print_header("file", "series", "steps", "k", "seconds", "private MiB", "ARI")
    for name, n_series, n_steps, k in [
        ("wide.npy", 100_000, 128, 4),
        ("wide.npy", 1_000_000, 128, 4),
        ("wide.parquet", 100_000, 128, 4),
        ("wide.parquet", 1_000_000, 128, 4),
        ("wide.npy", 5_000_000, 56, 4),
        ("wide.parquet", 5_000_000, 56, 4),
        ("long.parquet", 1_000_000, 100, 4),
        ("wide.npy", 75_000, 156, 200),
    ]:
        series, groups = make_clustered_series(n_series, n_steps, k)
        write_series(series, directory / name)
        del series
        labels = directory / "labels.csv"
        seconds, memory = measure_process(
            [*COMMAND, "cluster", directory / name, "-k", k, "-o", labels]
        )
        ari = adjusted_rand_score(groups, pl.read_csv(labels)["cluster"])
        print_row(name, f"{n_series:,}", n_steps, k, seconds, round(memory), f"{ari:.3f}")
        (directory / name).unlink()


def compare_minirocket(_: Path) -> None:
    from aeon.transformations.collection.convolution_based import MiniRocket
    from sklearn.cluster import MiniBatchKMeans

    def fit_minirocket_kmeans(series: Any) -> None:
        MiniBatchKMeans(4, random_state=0).fit(MiniRocket(n_jobs=-1).fit_transform(series))

    print_header("method", "series", "series a second")
    for name, fit, n_series in [
        ("MiniRocket, mini-batch k-means", fit_minirocket_kmeans, BASELINE_SERIES_COUNT),
        ("RandomNet", RandomNet(4).fit, BASELINE_SERIES_COUNT),
        ("RandomNet", RandomNet(4).fit, 1_000_000),
    ]:
        series, _ = make_clustered_series(n_series, 128)
        fit(series[:3000])
        print_row(name, f"{n_series:,}", n_series / measure_min_seconds(partial(fit, series)))


def measure_dask_workers(directory: Path) -> None:
    from distributed import LocalCluster

    from randomnet.compute.dask import distribute_values
    from randomnet.compute.progress import on_progress
    from randomnet.series.collection import SeriesCollection

    n_series = 1_000_000
    np.save(directory / "series.npy", make_clustered_series(n_series, 128)[0])
    data = read(directory / "series.npy")
    expected = RandomNet(4).fit(data).labels_
    print_header(
        "workers", "seconds", "µs a series", "serial part, s", "ms an empty task", "same labels"
    )
    for n_workers in (1, 2):
        settings = {
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        }
        with (
            LocalCluster(n_workers=n_workers, **settings) as cluster,
            distribute_values(cluster.scheduler_address, data.values) as values,
        ):
            model, progress_times = RandomNet(4, n_jobs=1), {}
            model.fit(SeriesCollection(values[:200_000]))  # Loads the kernels on every worker.
            with on_progress(
                lambda stage, done, _, times=progress_times: times.update(
                    {(stage, done): time.perf_counter()}
                )
            ):
                seconds = measure_min_seconds(
                    lambda model=model, values=values: model.fit(SeriesCollection(values))
                )
            serial_seconds = (
                progress_times["Finding the groups", 1] - progress_times["Finding the groups", 0]
            )
            client = cluster.get_client()
            task_milliseconds = measure_min_seconds(
                lambda client=client: client.gather(client.map(abs, range(1000), pure=False))
            )
            has_same_labels = bool((model.labels_ == expected).all())
            print_row(
                n_workers,
                seconds,
                (seconds - serial_seconds) / n_series * 1e6,
                serial_seconds,
                task_milliseconds,
                has_same_labels,
            )


def main() -> None:
    parts = {"files": measure_files, "peer": compare_minirocket, "workers": measure_dask_workers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as directory:
            parts[part](Path(directory))


if __name__ == "__main__":
    main()
