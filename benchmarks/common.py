"""Shared benchmark utilities: datasets, synthetic series, timing and Markdown tables."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

COMMAND = [sys.executable, "-m", "randomnet"]


def load_dataset(directory: Path, name: str) -> tuple[NDArray[Any], NDArray[Any], int]:
    """Return a dataset's series, classes and class count."""
    with np.load(directory / f"{name}.npz") as arrays:
        return arrays["X"], arrays["y"], len(np.unique(arrays["y"]))


def interpolate_gaps(series: NDArray[Any]) -> NDArray[np.float64]:
    """Interpolate NaNs linearly for the baselines; return shape (series, channels, time)."""
    filled = series.reshape(len(series), -1, series.shape[-1]).astype(float)
    for row in filled.reshape(-1, filled.shape[2]):
        observed = np.flatnonzero(~np.isnan(row))
        row[:] = np.interp(np.arange(len(row)), observed, row[observed]) if len(observed) else 0
    return filled


def make_clustered_series(
    n_series: int, n_steps: int, k: int = 4, n_channels: int = 1, seed: int = 0
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return noisy copies of ``k`` random walks, sorted by group, and their groups."""
    rng = np.random.default_rng(seed)
    walks = rng.normal(size=(k, n_channels, n_steps)).cumsum(axis=2)
    walks = (walks - walks.mean(axis=2, keepdims=True)) / walks.std(axis=2, keepdims=True)
    groups = np.arange(n_series) * k // n_series
    series = rng.standard_normal((n_series, n_channels, n_steps), np.float32)
    series *= 0.3
    series += walks.astype(np.float32)[groups]
    return series, groups


def measure_min_seconds(
    function: Callable[[], object], budget_seconds: float = 1.5, max_runs: int = 9
) -> float:
    """Return the minimum time of up to ``max_runs`` calls. None starts after ``budget_seconds``."""
    times: list[float] = []
    while len(times) < max_runs and sum(times) < budget_seconds:
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return min(times)


def measure_process(command: Sequence[object], **environment: str) -> tuple[float, float]:
    """Run a process; return its seconds and its peak private memory in MiB (Linux only)."""
    start_time, peak = time.perf_counter(), 0
    with subprocess.Popen(
        list(map(str, command)),
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            sizes = [int(line.split()[1]) for line in status if line.startswith("RssAnon")]
            peak = max([peak, *sizes])
            time.sleep(0.01)
        if process.returncode:
            raise RuntimeError(process.communicate()[1].decode())
    return time.perf_counter() - start_time, peak / 1024


def compute_geometric_mean(numbers: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(numbers)))))


def print_header(*headings: str) -> None:
    print()
    print_row(*headings)
    print_row(*["---"] * len(headings))


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table. Floats get three significant digits."""
    texts = (
        (f"{cell:,.0f}" if cell >= 1000 else f"{cell:.3g}")
        if isinstance(cell, float)
        else str(cell)
        for cell in cells
    )
    print("| " + " | ".join(texts) + " |", flush=True)
