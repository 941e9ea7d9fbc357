"""Error rates of structure_ with and without groups: python benchmarks/structure.py"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from common import print_header, print_row
from scipy.signal import lfilter
from synthetic_collections import draw_collection

from randomnet import RandomNet
from randomnet.clustering.scorer import STRUCTURES

# Above the seeds that fit_scorer.py trains on.
FIRST_SEED = 1_000_000
NULL_PROCESSES = {
    "white noise": lambda rng, shape: rng.normal(size=shape),
    "autoregression": lambda rng, shape: lfilter([1], [1, -0.8], rng.normal(size=shape)),
    "random walks": lambda rng, shape: rng.normal(size=shape).cumsum(axis=1),
    "Poisson counts": lambda rng, shape: rng.poisson(rng.choice([0.05, 0.5, 5]), shape),
    "lognormal noise": lambda rng, shape: rng.lognormal(0, rng.uniform(0.5, 1.5), shape),
}


def classify_null_collection(process: str, seed: int) -> str:
    rng = np.random.default_rng(seed)
    shape = rng.choice([20, 60, 200, 600]), rng.choice([24, 96, 365])
    return RandomNet(n_jobs=1).fit(NULL_PROCESSES[process](rng, shape)).structure_


def classify_synthetic_collection(seed: int) -> tuple[str, str]:
    values, _, structure = draw_collection(seed)
    return structure, RandomNet(n_jobs=1).fit(values).structure_


def main() -> None:
    with ProcessPoolExecutor() as pool:
        seeds = range(FIRST_SEED, FIRST_SEED + 60)
        counts = {
            process: Counter(pool.map(partial(classify_null_collection, process), seeds))
            for process in NULL_PROCESSES
        }
        seeds = range(FIRST_SEED, FIRST_SEED + 500)
        for expected, actual in pool.map(classify_synthetic_collection, seeds):
            counts.setdefault(f"generator: {expected}", Counter())[actual] += 1
    print_header("data", "collections", *STRUCTURES)
    for name, count in counts.items():
        total = count.total()
        print_row(name, total, *(f"{count[structure] / total:.0%}" for structure in STRUCTURES))


if __name__ == "__main__":
    main()
