"""Fit times relative to another release: python benchmarks/releases.py OTHER_SRC DIRECTORY...

OTHER_SRC is that release's src directory. The two alternate on each dataset, in warm processes.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import (
    compute_geometric_mean,
    load_dataset,
    measure_min_seconds,
    print_header,
    print_row,
)


def set_source_directory(directory: Path | None) -> None:
    if directory:
        sys.path.insert(0, str(directory))


def measure_fit_seconds(file: Path, is_k_specified: bool) -> float:
    from randomnet import RandomNet

    series, _, k = load_dataset(file.parent, file.stem)
    model = RandomNet(k if is_k_specified else "auto").fit(series)
    return measure_min_seconds(lambda: model.fit(series), budget_seconds=0.15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("directories", type=Path, nargs="+")
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    pools = [
        ProcessPoolExecutor(1, context, set_source_directory, (source,))
        for source in (None, options.other)
    ]
    print_header("sets", "time over the other's, k given", "k unknown")
    for directory in options.directories:
        means = []
        for is_k_specified in (True, False):
            pairs = (
                [pool.submit(measure_fit_seconds, file, is_k_specified).result() for pool in pools]
                for file in sorted(directory.glob("*.npz"))
            )
            means.append(compute_geometric_mean(current / other for current, other in pairs))
        print_row(directory.name, *means)


if __name__ == "__main__":
    main()
