"""Compare representative days with those of tsam, on hourly tables.

    python benchmarks/representatives.py DATA_DIRECTORY

The directory has dated/ and meters/. Errors are computed here, in the same way for both packages.
They are in standard deviations, pooled over the channels, and for the first channel in its units.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tsam

from randomnet import read, select_representatives

COUNT = 12


def iter_tables(directory):
    """Yield a name and an hourly frame without gaps, which tsam refuses."""
    victoria = pd.read_csv(directory / "dated/victoria_demand.csv.gz")
    times = pd.to_datetime(victoria["Time"], utc=True).dt.tz_convert("Etc/GMT-10")
    victoria = victoria.set_index(times.dt.tz_localize(None))[["Demand", "Temperature"]]
    hourly = victoria.resample("1h").mean()
    yield "Victoria 2013", hourly.loc["2013"]
    yield "Victoria 2012", hourly.loc["2012"]
    counters = pd.read_csv(
        directory / "dated/auckland_pedestrians.csv.gz", index_col=0, parse_dates=True
    )
    for year in ("2019", "2024"):
        table = counters.asfreq("1h").loc[year]
        table = table.loc[:, table.isna().mean() < 0.01].interpolate(limit_direction="both")
        yield f"Auckland {year}", table
    meters = read(directory / "meters/swiss_households.parquet", resample="1h")
    table = pd.DataFrame(meters.values[:10, 0].T, meters.axis.local, meters.ids[:10], dtype=float)
    yield "Swiss households", table.interpolate(limit_direction="both")


def run_tsam(table):
    return tsam.aggregate(table, COUNT).reconstructed[table.columns].to_numpy()


def run_randomnet(table, rescale):
    periods = table.to_numpy().reshape(-1, 24, table.shape[1]).swapaxes(1, 2)
    days = select_representatives(periods, COUNT, rescale=rescale)
    return days.values[days.labels].swapaxes(1, 2).reshape(table.shape)


def main():
    methods = {
        "tsam": run_tsam,
        "randomnet": partial(run_randomnet, rescale=False),
        "randomnet, rescaled": partial(run_randomnet, rescale=True),
    }
    print("| table | method | RMSE | duration | first: RMSE | first: duration | CPU s |")
    print("|---" * 7 + "|")
    for name, table in iter_tables(Path(sys.argv[1])):
        actual = table.to_numpy()
        for method, run in methods.items():
            seconds = []
            for _ in range(3):
                start = time.process_time()
                values = run(table)
                seconds.append(time.process_time() - start)
            errors = np.array([values - actual, np.sort(values, axis=0) - np.sort(actual, axis=0)])
            by_channel = np.sqrt((errors**2).mean(axis=1))
            pooled = np.sqrt(((by_channel / actual.std(axis=0)) ** 2).mean(axis=1))
            cells = [f"{error:.3f}" for error in pooled] + [f"{e:.4g}" for e in by_channel[:, 0]]
            label = f"{name}, {table.shape[1]} channels"
            print(f"| {label} | {method} | {' | '.join(cells)} | {min(seconds):.3f} |")


if __name__ == "__main__":
    main()
