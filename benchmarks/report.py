"""Report overhead in a cold process: the time from the end of the fit, including imports.

python benchmarks/report.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import make_clustered_series, print_header, print_row

from randomnet import RandomNet
from randomnet.report.summary import describe_clusters
from randomnet.series.collection import SeriesCollection

# Series, steps, clusters, whether they have dates, and the target in seconds.
CASES = {
    "1,000 x 8,760, hourly": (1000, 8760, 4, True, 1),
    "1,000 x 8,760, no dates": (1000, 8760, 4, False, 1),
    "4,000 x 168, k = 200": (4000, 168, 200, True, 2),
    "1,000 x 8,760, k = 200": (1000, 8760, 200, True, 2),
}
N_RUNS = 3


def make_data(n_series: int, n_steps: int, k: int, is_dated: bool) -> SeriesCollection:
    """Meters with a daily cycle on a slow drift, and 1% missing values."""
    values, groups = make_clustered_series(n_series, n_steps, k)
    values += 5 + np.sin(2 * np.pi * (np.arange(n_steps) / 24 + groups[:, None, None] / k))
    values[np.random.default_rng(0).random(values.shape, np.float32) < 0.01] = np.nan
    hours = np.datetime64("2025-01-01T00", "us") + np.arange(n_steps) * np.timedelta64(1, "h")
    return SeriesCollection(values, None, ("kW",), hours if is_dated else None)


def measure_report(name: str) -> None:
    """Print the report's wall time, CPU time and size in megabytes."""
    n_series, n_steps, k, is_dated, _ = CASES[name]
    data = make_data(n_series, n_steps, k, is_dated)
    result = RandomNet(k).fit(data).result()
    list(describe_clusters(result))  # The command line always prints this summary.
    with tempfile.TemporaryDirectory() as directory:
        start_time, start_cpu = time.perf_counter(), time.process_time()
        from randomnet.report.page import write_report

        write_report(path := Path(directory, "report.html"), data, result)
        print(
            time.perf_counter() - start_time,
            time.process_time() - start_cpu,
            path.stat().st_size / 1e6,
        )


def main() -> None:
    print_header("Input", "Seconds", "CPU seconds", "Target", "MB")
    for name, case in CASES.items():
        command = [sys.executable, __file__, name]
        runs = [subprocess.check_output(command).split() for _ in range(N_RUNS)]
        seconds, cpu_seconds, size = np.median(np.array(runs, float), axis=0).tolist()
        print_row(name, seconds, cpu_seconds, case[-1], size)


if __name__ == "__main__":
    measure_report(sys.argv[1]) if len(sys.argv) > 1 else main()
