"""Regimes: accuracy, speed relative to CLaP, and scaling. docs/regimes.md has the results.

python benchmarks/regimes.py accuracy DATA [--seeds 3] [--folds DIRECTORY]
python benchmarks/regimes.py made [--seeds 10]
python benchmarks/regimes.py speed DATA --peer PYTHON_WITH_CLASPY
python benchmarks/regimes.py scale
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import load_dataset, print_header, print_row
from labelled_recordings import list_sources, use_fold_scorer
from labelled_sets import read_rows
from sklearn.metrics import adjusted_rand_score
from synthetic_recordings import GENERATORS, Array

from randomnet import InputError, Regimes

# Run by the --peer interpreter. The first fit is a warm-up that compiles claspy's kernels.
CLAP_SCRIPT = """
import sys, time, numpy as np
from claspy.state_detection import AgglomerativeCLaPDetection
for position, path in enumerate(sys.argv[1:2] + sys.argv[1:]):
    values = np.load(path)["X"][0].astype(float)
    start_time = time.perf_counter()
    try:
        labels = AgglomerativeCLaPDetection().fit_predict(values)
    except Exception:  # claspy raises if it finds no change point.
        labels = np.zeros(len(values), int)
    if position:
        print(time.perf_counter() - start_time, *labels, flush=True)
"""


def compute_covering(expected: Array, labels: Array) -> float:
    """Return the length-weighted mean of each true segment's best Jaccard index."""
    true_edges, predicted_edges = (
        np.r_[0, np.flatnonzero(np.diff(sequence)) + 1, len(sequence)]
        for sequence in (expected, labels)
    )
    starts = true_edges[:-1, None], predicted_edges[:-1]
    stops = true_edges[1:, None], predicted_edges[1:]
    intersections = np.minimum(*stops) - np.maximum(*starts)
    unions = np.maximum(*stops) - np.minimum(*starts)
    return float(np.diff(true_edges) @ (intersections.clip(0) / unions).max(axis=1) / len(expected))


def fit_and_score(
    values: Array, expected: Array, k: int | str, seed: int
) -> tuple[float, float, bool]:
    """Return the ARI, the covering, and whether the number of regimes is correct."""
    model = Regimes(k, random_state=seed, n_jobs=1).fit(values)
    has_correct_k = model.n_regimes_ == len(np.unique(expected[expected >= 0]))
    return (
        adjusted_rand_score(expected, model.labels_),
        compute_covering(expected, model.labels_),
        has_correct_k,
    )


def evaluate_accuracy(options: argparse.Namespace) -> None:
    print_header("recording", "k", "ARI", "covering", "k correct")
    groups: dict[str, list[Array]] = {}
    for source in list_sources(options.data):
        if source.kind == "archive":
            continue
        use_fold_scorer(options.folds, source)
        values, expected, k = load_dataset(source.path.parent, source.path.stem)
        n_regimes = k if source.kind == "real" else "auto"
        results = np.array(
            [fit_and_score(values, expected, n_regimes, seed) for seed in range(options.seeds)]
        )
        print_row(source.path.stem, n_regimes, *results.mean(axis=0))
        groups.setdefault(source.kind, []).append(results)
    print_header("recordings", "count", "ARI", "covering", "k correct", "ARI by seed")
    for group, members in sorted(groups.items()):
        by_seed = " ".join(f"{ari:.3f}" for ari in np.mean(members, axis=0)[:, 0])
        print_row(group, len(members), *np.mean(members, axis=(0, 1)), by_seed)


def evaluate_synthetic(options: argparse.Namespace) -> None:
    # The scorer was fitted on other seeds.
    rngs = [np.random.default_rng(1000 + seed) for seed in range(options.seeds)]
    groups = {name: [generate(rng) for rng in rngs] for name, generate in GENERATORS.items()}
    print_header("recordings", "count", "ARI", "covering", "k correct", "ARI, k given")
    for name, members in groups.items():
        rows = []
        for values, expected in members:
            try:
                k = int(expected.max()) + 1
                fixed_k_ari = fit_and_score(values, expected, k, 0)[0] if k > 1 else np.nan
                rows.append((*fit_and_score(values, expected, "auto", 0), fixed_k_ari))
            except InputError:  # Too short.
                rows.append((0, 0, False, 0))
        print_row(name, len(members), *np.mean(rows, axis=0))


def compare_speed(options: argparse.Namespace) -> None:
    names = [
        row["name"]
        for row in read_rows(options.data / "recordings" / "index.csv")
        if row["kind"] == "tssb"
    ]
    datasets = [load_dataset(options.data / "recordings", name)[:2] for name in names]
    Regimes().fit(datasets[0][0])
    regimes_runs = []
    for values, _ in datasets:
        start_time = time.perf_counter()
        labels = Regimes().fit(values).labels_
        regimes_runs.append((time.perf_counter() - start_time, labels))
    command = [
        options.peer,
        "-c",
        CLAP_SCRIPT,
        *(options.data / "recordings" / f"{name}.npz" for name in names),
    ]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout
    clap_runs = [
        (float(row[0]), np.array(row[1:], int)) for row in map(str.split, lines.splitlines())
    ]
    print_header("method", "seconds in all", "ARI", "covering")
    for name, runs in (("Regimes", regimes_runs), ("CLaP", clap_runs)):
        pairs = [
            (expected, labels) for (_, expected), (_, labels) in zip(datasets, runs, strict=True)
        ]
        means = np.mean(
            [(adjusted_rand_score(*pair), compute_covering(*pair)) for pair in pairs], axis=0
        )
        print_row(name, sum(seconds for seconds, _ in runs), *means)
    speedup = sum(seconds for seconds, _ in clap_runs) / sum(seconds for seconds, _ in regimes_runs)
    print(f"\nRegimes is {speedup:.0f} times as fast.")


def measure_scaling(options: argparse.Namespace) -> None:
    print_header("steps of 3 channels", "window", "seconds", "CPU seconds", "peak MiB", "ARI")
    runs = [(n, "auto") for n in (1_250_000, 2_500_000, 5_000_000, 10_000_000, 20_000_000)]
    for n_steps, window in [*runs, (10_000_000, "3")]:
        arguments = ["scale-row", "--steps", str(n_steps), "--window", window]
        subprocess.run([sys.executable, __file__, *arguments], check=True)


def measure_scaling_row(options: argparse.Namespace) -> None:
    """Print one row of ``scale``. The peak memory includes the recording in float64."""
    rng, dwell = np.random.default_rng(0), 5000
    states = rng.integers(3, size=options.steps // dwell)
    values = rng.normal(0, 0.4, (3, len(states), dwell))
    for segment, state in enumerate(states):
        values[0, segment] += np.sin(np.arange(dwell) / (4, 9, 4)[state])
        values[1, segment] += state == 2
    values = values.reshape(3, -1)
    Regimes().fit(values[:, :30_000])
    start_time = time.perf_counter(), time.process_time()
    model = Regimes(window=options.window).fit(values)
    labels = model.labels_
    seconds = time.perf_counter() - start_time[0], time.process_time() - start_time[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    score = adjusted_rand_score(states[np.arange(0, options.steps, 97) // dwell], labels[::97])
    print_row(f"{options.steps:,}", model.window_, *seconds, peak, score)


if __name__ == "__main__":
    parts = {
        "accuracy": evaluate_accuracy,
        "made": evaluate_synthetic,
        "speed": compare_speed,
        "scale": measure_scaling,
        "scale-row": measure_scaling_row,
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, nargs="?", help="contains recordings/, ucr/ and uea/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=Path, help="from fit_regime_scorer.py, to cross-validate")
    parser.add_argument("--peer")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--window", default="auto")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
