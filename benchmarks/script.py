"""Cold-start time of the command line, compared with a typical pandas and k-means script.

    python benchmarks/script.py SCRATCH_DIRECTORY [--runs 5] [--sizes 300x168 1000x8760]

Each file is a long CSV of hourly meters. Only the script is given the number of clusters. The
commands are interleaved, and each value is the median over the runs. Memory is the peak resident
set size, which requires Linux.
"""

import argparse
import compileall
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import COMMAND, print_header, print_row

import randomnet

PEAK_HOURS = (4, 10, 14, 19)
BASELINE_SCRIPT = f"""
import sys
import pandas as pd
from sklearn.cluster import KMeans

wide = pd.read_csv(sys.argv[1]).pivot(index="meter", columns="time", values="kW")
values = wide.to_numpy()
scaled = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
labels = KMeans({len(PEAK_HOURS)}, n_init=10, random_state=0).fit_predict(scaled)
pd.Series(labels, wide.index, name="cluster").to_csv(sys.argv[2])
"""


def write_meters(path: Path, n_meters: int, n_hours: int) -> None:
    """Write meters of random scale, with a daily peak at ``PEAK_HOURS[meter % 4]``."""
    rng, hours = np.random.default_rng(0), np.arange(n_hours)
    times = np.datetime64("2025-01-06T00:00:00") + hours.astype("m8[h]")
    timestamps = [str(timestamp).replace("T", " ") for timestamp in times]
    with path.open("w") as file:
        file.write("meter,time,kW\n")
        for meter in range(n_meters):
            hours_from_peak = (hours - PEAK_HOURS[meter % len(PEAK_HOURS)] + 12) % 24 - 12
            profile = 0.4 + np.exp(-((hours_from_peak / 2.5) ** 2)) + rng.normal(0, 0.15, n_hours)
            rows = zip(timestamps, (profile * rng.lognormal(0, 0.3)).tolist(), strict=True)
            file.writelines(f"M{meter:04},{timestamp},{value:.3f}\n" for timestamp, value in rows)


def measure_command(command: list[object]) -> tuple[float, float, float]:
    """Return a process's wall time, CPU time and peak memory in MiB."""
    start_time = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(messages)
    return time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def has_correct_labels(labels: Path) -> bool:
    clusters = [line.split(",")[1] for line in labels.read_text().splitlines()[1:]]
    pairs = {(meter % len(PEAK_HOURS), cluster) for meter, cluster in enumerate(clusters)}
    return len(pairs) == len(set(clusters)) == len(PEAK_HOURS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--sizes", nargs="+", default=["300x168", "1000x8760"])
    arguments = parser.parse_args()
    compileall.compile_dir(Path(randomnet.__file__).parent, quiet=1)  # As installation does.
    directory = arguments.directory
    directory.mkdir(parents=True, exist_ok=True)
    labels, model = directory / "labels.csv", directory / "model.npz"
    print_header("size", "command", "s", "CPU s", "MiB", "times as fast", "correct labels")
    for size in arguments.sizes:
        file = directory / f"meters-{size}.csv"
        if not file.exists():
            write_meters(file, *map(int, size.split("x")))
        cluster = [*COMMAND, "cluster", file, "-o", labels]
        commands = {
            "the script": [sys.executable, "-c", BASELINE_SCRIPT, file, labels],
            "cluster": cluster,
            "cluster --report": [*cluster, "--report", directory / "report.html"],
            "predict": [*COMMAND, "predict", model, file, "-o", labels],
        }
        measure_command([*commands["cluster --report"], "--save", model])  # Warms the kernel cache.
        measure_command(commands["predict"])
        runs = [
            [
                (*measure_command(command), has_correct_labels(labels))
                for command in commands.values()
            ]
            for _ in range(arguments.runs)
        ]
        medians = np.median(runs, axis=0)
        for name, (seconds, cpu, memory, is_correct) in zip(commands, medians, strict=True):
            ratio = medians[0, 0] / seconds
            print_row(size, name, seconds, cpu, memory, ratio, "yes" if is_correct == 1 else "no")


if __name__ == "__main__":
    main()
