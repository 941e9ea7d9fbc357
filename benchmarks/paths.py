"""Time each operation of the library and the command line: python benchmarks/paths.py"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    COMMAND,
    make_clustered_series,
    measure_min_seconds,
    measure_process,
    print_header,
    print_row,
)

import randomnet
from randomnet import ClassicRandomNet, LSTMClusterer, RandomNet
from randomnet.report.page import write_report

# Series, steps, k and channels. Consecutive rows differ tenfold or more in one of them.
INPUT_SIZES = [
    (20, 128, 2, 1),
    (2000, 128, 2, 1),
    (20_000, 128, 2, 1),
    (200_000, 128, 2, 1),
    (20_000, 128, 200, 1),
    (24_000, 46, 4, 1),
    (120, 8, 4, 1),
    (120, 1000, 4, 1),
    (120, 10_000, 4, 1),
    (120, 100_000, 4, 1),
    (120, 128, 4, 10),
    (120, 128, 4, 100),
]
IMPORT_STATEMENT = "import numba, polars, click"
# ClassicRandomNet takes minutes beyond this many values.
CLASSIC_MAX_VALUES = 3_000_000


def measure_operations(
    directory: Path, n_series: int, n_steps: int, k: int, n_channels: int
) -> None:
    series, _ = make_clustered_series(n_series, n_steps, k, n_channels)
    file, model_path = directory / "series.npy", directory / "model.npz"
    labels_path = directory / "labels.csv"
    np.save(file, series)
    model = RandomNet(k).fit(series)
    library_calls = [
        lambda: np.asarray(randomnet.read(file).values),
        lambda: RandomNet(k).fit(series),
        lambda: RandomNet().fit(series),
        lambda: model.predict(series),
        lambda: model.predict(series[:1]),
        lambda: write_report(directory / "report.html", series, model),
        lambda: (model.save(model_path), randomnet.load(model_path)),
        lambda: LSTMClusterer(k).fit(series),
    ]
    cells: list[object] = [measure_min_seconds(call, 0.5, 30) for call in library_calls]
    cluster_command = [*COMMAND, "cluster", file, "-k", k, "-o", labels_path]
    if series.size <= CLASSIC_MAX_VALUES:
        cells.append(measure_min_seconds(lambda: ClassicRandomNet(k).fit(series), 0.5))
        classic_memory: object = round(
            measure_process([*cluster_command, "--method", "classic"])[1]
        )
    else:
        cells.append(classic_memory := "")
    seconds, memory = measure_process(cluster_command)
    predict_seconds, _ = measure_process([*COMMAND, "predict", model_path, file, "-o", labels_path])
    size = f"{n_series:,} × {n_channels} × {n_steps:,}"  # noqa: RUF001
    print_row(size, k, *cells, seconds, predict_seconds, round(memory), classic_memory)


def measure_startup(directory: Path) -> None:
    file = directory / "small.csv"
    np.savetxt(file, make_clustered_series(200, 100)[0][:, 0], "%.4f", ",")
    cluster_command = [*COMMAND, "cluster", file, "-k", "4"]
    print_header("from a cold process", "seconds")
    for label, command in {
        "`randomnet --help`": [*COMMAND, "--help"],
        "importing the libraries": [sys.executable, "-c", IMPORT_STATEMENT],
        "`randomnet cluster` on a CSV of 200 series": cluster_command,
    }.items():
        run_command = partial(subprocess.run, command, capture_output=True, check=True)
        print_row(label, measure_min_seconds(run_command, 6))
    for method in ("randomnet", "classic"):
        seconds, _ = measure_process(
            [*cluster_command, "--method", method], NUMBA_CACHE_DIR=str(directory / method)
        )
        print_row(f"the same on the first run, compiling, `--method {method}`", seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        for method in (ClassicRandomNet, LSTMClusterer):
            method(2).fit(make_clustered_series(150, 32)[0])
        print_header(
            "series, channels, steps", "k", "read", "fit", "fit, k chosen", "predict",
            "predict one", "report", "save and load", "LSTM fit", "classic fit",
            "`cluster` command", "`predict` command", "`cluster` MiB", "classic MiB",
        )  # fmt: skip
        for sizes in INPUT_SIZES:
            measure_operations(Path(name), *sizes)
        measure_startup(Path(name))


if __name__ == "__main__":
    main()
