"""Warm fit times of RandomNet and baselines: python benchmarks/speed.py DIRECTORY

All methods run on the same cores.
"""

import argparse
import multiprocessing
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from common import (
    compute_geometric_mean,
    load_dataset,
    measure_min_seconds,
    print_header,
    print_row,
)

DATASETS = (
    "Coffee BeetleFly Chinatown ArrowHead SyntheticControl CBF Adiac ACSF1 Haptics FaceAll "
    "ECG5000 FordA Crop"
)
BASELINES = ("KShape", "KASBA", "MiniRocket", "KMeans")
MULTIPLY_ADDS_PER_STEP = 216 * 800


def make_fit_function(method: str) -> Callable[[Any, int], object]:
    if method == "KShape":
        from tslearn.clustering import KShape

        return lambda series, k: KShape(k, random_state=0).fit(series[:, :, None])
    if method == "KASBA":
        from aeon.clustering import KASBA

        return lambda series, k: KASBA(k, random_state=0).fit(series)
    if method == "MiniRocket":
        from aeon.transformations.collection.convolution_based import MiniRocket
        from sklearn.cluster import KMeans

        rocket = MiniRocket(n_jobs=-1, random_state=0)
        return lambda series, k: KMeans(k, random_state=0).fit(rocket.fit_transform(series))
    if method == "KMeans":
        from sklearn.cluster import KMeans

        return lambda series, k: KMeans(k, n_init=10, random_state=0).fit(series)
    import randomnet

    return lambda series, k: getattr(randomnet, method)(k).fit(series)


def serve_timing_requests(method: str, pipe: Connection) -> None:
    """Time one method in a separate process, which can be killed on timeout."""
    warnings.simplefilter("ignore")
    fit = make_fit_function(method)
    while True:
        series, k = pipe.recv()
        pipe.send(measure_min_seconds(lambda series=series, k=k: fit(series, k)))


class TimingWorker:
    def __init__(self, method: str, timeout: float, warm_up_input: tuple[Any, int]) -> None:
        self.method, self.timeout, self.warm_up_input = method, timeout, warm_up_input
        self.start_process()

    def start_process(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, child_pipe = context.Pipe()
        self.process = context.Process(
            target=serve_timing_requests, args=(self.method, child_pipe), daemon=True
        )
        self.process.start()
        child_pipe.close()
        self.pipe.send(self.warm_up_input)
        self.pipe.recv()

    def measure_fit(self, series: Any, k: int) -> float:
        self.pipe.send((series, k))
        if self.pipe.poll(self.timeout):
            return float(self.pipe.recv())
        self.process.kill()
        self.start_process()
        return self.timeout


def measure_matmul_rate() -> float:
    square = np.ones((3000, 3000), np.float32)
    return 3000**3 / measure_min_seconds(lambda: square @ square)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--sets", nargs="+", default=DATASETS.split())
    parser.add_argument("--peers", nargs="*", default=BASELINES, choices=BASELINES)
    parser.add_argument("--cap", type=float, default=30.0, help="timeout of one run, in seconds")
    options = parser.parse_args()

    rate = measure_matmul_rate()
    print(f"The machine multiplies float32 matrices at {rate / 1e9:.0f} G multiply-adds a second.")
    methods = ("RandomNet", *options.peers, "ClassicRandomNet")
    # Warm up on real data: on noise, the baselines converge before all their code is compiled.
    series, _, k = load_dataset(options.directory, options.sets[0])
    workers = [
        TimingWorker(method, options.cap, (series.astype(np.float64), k)) for method in methods
    ]
    print_header("set", "series", "steps", "k", *methods, "its floor")
    rows = []
    for name in options.sets:
        series, _, k = load_dataset(options.directory, name)
        seconds = [worker.measure_fit(series.astype(np.float64), k) for worker in workers]
        rows.append([*seconds, series.size * MULTIPLY_ADDS_PER_STEP / rate])
        cells = (f"over {value:.0f}" if value == options.cap else value for value in rows[-1])
        print_row(name, *series.shape, k, *cells)
    for worker in workers:
        worker.process.kill()
    times = np.array(rows)
    print_header("ratio of times", "geometric mean", "lowest", "highest")
    ratios = {
        f"{baseline} / RandomNet": times[:, column] / times[:, 0]
        for column, baseline in enumerate(options.peers, 1)
    }
    ratios["ClassicRandomNet / its floor"] = times[:, -2] / times[:, -1]
    for label, ratio in ratios.items():
        print_row(label, compute_geometric_mean(ratio), float(ratio.min()), float(ratio.max()))


if __name__ == "__main__":
    main()
