"""CPU seconds of each deliverable on one thread, at a usual size and at ten times that.

python benchmarks/deliverables.py
"""

import time
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
from common import print_header, print_row

from randomnet import RandomNet, SeriesCollection, select_representatives, write_report

N_SERIES, N_STEPS, N_DAYS = 1000, 336, 365


def make_shifted_meters(n_series: int) -> SeriesCollection:
    """Two weeks of hourly values with one of three pulses, each at a random time."""
    rng, hours = np.random.default_rng(0), np.arange(N_STEPS)
    offsets = (hours - rng.uniform(60, N_STEPS - 60, (n_series, 1))) / 12
    frequencies = np.arange(n_series)[:, None] % 3 * 2
    values = 2 + np.exp(-(offsets**2)) * np.cos(frequencies * offsets)
    values += rng.normal(0, 0.03, values.shape)
    return SeriesCollection(values[:, None], times=np.datetime64("2025-01-06T00") + hours)


def list_features(scale: int) -> dict[str, Callable[[], object]]:
    data = make_shifted_meters(scale * N_SERIES)
    model = RandomNet(3, similarity="pattern", n_jobs=1).fit(data)
    rng = np.random.default_rng(0)
    days = rng.normal(size=(scale * N_DAYS, 3, 24)).cumsum(axis=2)
    features: dict[str, Callable[[], object]] = {
        "fit, for comparison": lambda: RandomNet(3, similarity="pattern", n_jobs=1).fit(data),
        "describe_clusters": lambda: model.describe_clusters(data),
        "estimate_lags": lambda: model.estimate_lags(data),
        "cluster_centers_, all aligned": lambda: replace(model._clustering.lazy_centres).medians,
        "to_linkage": lambda: model.to_linkage(data),
        "write_report, all aligned": lambda: write_report(None, data, model),
        "select": lambda: data.select(ids=range(0, len(data), 2), start="2025-01-13"),
        "select_representatives, 12 days": lambda: select_representatives(days, 12, rescale=True),
    }
    if find_spec("aeon"):
        from randomnet.adapters.aeon import RandomNetClusterer

        features["aeon's fit"] = lambda: RandomNetClusterer(3, "pattern").fit(data.values)
    if find_spec("sktime"):
        from randomnet.adapters.sktime import RandomNetClusterer as SktimeClusterer

        features["sktime's fit"] = lambda: SktimeClusterer(3, "pattern").fit(data.values)
    return features


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def main() -> None:
    usual, large = list_features(1), list_features(10)
    print_header("feature", f"{N_SERIES:,} series of {N_STEPS}, or {N_DAYS} days", "ten times")
    for name, function in usual.items():
        function()  # Loads the modules and the kernels.
        print_row(name, measure_cpu_seconds(function), measure_cpu_seconds(large[name]))


if __name__ == "__main__":
    main()
