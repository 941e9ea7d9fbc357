"""Measure reading: time relative to polars.read_csv, and peak private memory.

    python benchmarks/reading.py SCRATCH_DIRECTORY [--scale 0.1] [--only long-csv npy]

Each input is generated, read in a fresh process and deleted. Memory figures need Linux.
To measure another release, put its src directory on PYTHONPATH.
"""

import argparse
import multiprocessing
import re
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import randomnet

# name: layout, suffix, series, steps
CASES = {
    "long-csv-tenth": ("long", ".csv", 1_000, 1_000),
    "long-csv": ("long", ".csv", 10_000, 1_000),
    "long-csv-100m": ("long", ".csv", 100_000, 1_000),
    "npy": ("array", ".npy", 1_000_000, 128),
    "wide-parquet": ("wide", ".parquet", 1_000_000, 128),
    "wide-parquet-5m": ("wide", ".parquet", 5_000_000, 56),
    "wide-csv": ("wide", ".csv", 500_000, 56),
    "long-parquet": ("long", ".parquet", 500_000, 200),
}


def write_input_file(path: Path, layout: str, n_series: int, n_steps: int) -> None:
    values = np.random.default_rng(0).random((n_series, n_steps), np.float32).round(4)
    if layout == "array":
        np.save(path, values)
        return
    ids = "meter-" + pl.Series("id", np.arange(n_series)).cast(pl.String)
    if layout == "wide":
        table = pl.DataFrame(values, [f"t{n}" for n in range(n_steps)], orient="row")
        table = table.insert_column(0, ids.alias("id"))
    else:
        hours = np.datetime64("2024-01-01", "us") + np.arange(n_steps).astype("m8[h]")
        columns = {"id": ids.gather(np.repeat(np.arange(n_series), n_steps))}
        table = pl.DataFrame({**columns, "time": np.tile(hours, n_series), "kwh": values.ravel()})
    if path.suffix == ".csv":
        table.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    else:
        table.write_parquet(path)


def get_private_mib() -> float:
    status = Path("/proc/self/status")
    match = re.search(r"RssAnon:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(match[1]) / 1024 if match else float("nan")


def measure_min_times(function, repeats: int) -> tuple[float, float]:
    """Return the minimum wall time and CPU time of ``repeats`` calls."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        function()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def measure_reading(path: Path) -> str:
    peak, stop_event = [get_private_mib()], threading.Event()

    def poll_memory() -> None:
        while not stop_event.wait(0.01):
            peak[0] = max(peak[0], get_private_mib())

    threading.Thread(target=poll_memory, daemon=True).start()
    start, cpu = time.perf_counter(), time.process_time()
    values = randomnet.read(path).values
    read_end_time, cpu = time.perf_counter(), time.process_time() - cpu
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda row: values[row : row + 4096].sum(), range(0, values.shape[0], 4096)))
    stop_event.set()
    report = (
        f"read {read_end_time - start:.2f} s ({cpu:.2f} s of CPU), "
        f"one pass {time.perf_counter() - read_end_time:.2f} s, "
        f"peak {peak[0]:.0f} MiB, after {get_private_mib():.0f} MiB"
    )
    if path.suffix == ".csv" and path.stat().st_size < 2**30:  # read_csv loads the whole file.
        read_times, polars_times = (
            measure_min_times(lambda: randomnet.read(path), 3),
            measure_min_times(lambda: pl.read_csv(path), 3),
        )
        report += (
            f"; warm {read_times[0]:.2f} s, {read_times[0] / polars_times[0]:.1f} times read_csv "
            f"({read_times[1] / polars_times[1]:.1f} in CPU time)"
        )
    return report


def run_in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="directory for the generated files")
    parser.add_argument("--scale", type=float, default=1, help="fraction of the series to generate")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        layout, suffix, n_series, n_steps = CASES[name]
        n_series = int(n_series * arguments.scale)
        path = arguments.directory / f"{name}{suffix}"
        try:
            run_in_new_process(write_input_file, path, layout, n_series, n_steps)
            print(
                f"{name} ({n_series:,} x {n_steps}): {run_in_new_process(measure_reading, path)}",
                flush=True,
            )
        finally:
            path.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
