"""Qiao and Cheng's three experiments, then other UCR sets, Gaussian groups and the cost of a fit.

python benchmarks/lstm_paper.py UCR_DIRECTORY
"""

import multiprocessing
import resource
import sys
import time
from collections import defaultdict

import numpy as np
from common import load_dataset
from lstm_baselines import (
    extract_wavelet_features,
    fit_fuzzy_c_means,
    fit_kmeans,
    fit_soft_subspace,
)
from lstm_tables import parse_arguments, print_score_table, print_table
from threadpoolctl import threadpool_limits

from randomnet import LSTMClusterer, RandomNet, UnbalancedKMeans
from randomnet.evaluation.scores import score_labels

PAPER_DATASETS = ["Adiac", "Beef", "CBF", "ChlorineConcentration", "CinCECGTorso", "Coffee"]
# One dataset from each of 20 families that were not used to tune the hyperparameters.
OTHER_DATASETS = [
    "BirdChicken", "Computers", "DodgerLoopDay", "ECGFiveDays", "Earthquakes", "EthanolLevel",
    "FordA", "Haptics", "InsectEPGRegularTrain", "MedicalImages", "PLAID", "PigArtPressure", "Rock",
    "ShapeletSim", "SmoothSubspace", "Strawberry", "Symbols", "TwoPatterns", "Wafer",
    "WordSynonyms",
]  # fmt: skip
LSTM_METHOD, RAW_KMEANS = "LSTMClusterer", "k-means, raw series"
EXPERIMENTS = {
    "Clustering the mean-pooled states": ["k-means", "fuzzy c-means", "soft subspace", LSTM_METHOD],
    "Pooling": ["no pooling", "max pooling", LSTM_METHOD],
    "Features": [RAW_KMEANS, "wavelets", LSTM_METHOD],
}
# Sizes, dimensions, and the distance of the other centres from the first.
UNEQUAL_GROUPS = [((950, 50), 2, 4), ((900, 70, 30), 2, 5), ((1900, 60, 40), 8, 6)]
EQUAL_GROUPS = ((333, 333, 333), 2, 5)
GAUSSIAN_SEEDS = 10


def fit_lstm(series, k, seed=0, pooling="mean"):
    return LSTMClusterer(k, pooling=pooling, device="cpu", random_state=seed, n_jobs=1).fit(series)


def fit_unbalanced(points, k, seed):
    return UnbalancedKMeans(k, random_state=seed).fit_predict(points)


def run_end_to_end_methods(series, k, seed, lstm):
    return {
        RAW_KMEANS: fit_kmeans(np.nan_to_num(series), k, seed),
        LSTM_METHOD: lstm.labels_,
        "RandomNet": RandomNet(k, random_state=seed, n_jobs=1).fit_predict(series),
    }


def run_paper_methods(series, k, seed, lstm):
    states = lstm.transform(series)
    return run_end_to_end_methods(series, k, seed, lstm) | {
        "k-means": fit_kmeans(states, k, seed),
        "fuzzy c-means": fit_fuzzy_c_means(states, k, seed),
        "soft subspace": fit_soft_subspace(states, k, seed),
        "no pooling": fit_lstm(series, k, seed, "last").labels_,
        "max pooling": fit_lstm(series, k, seed, "max").labels_,
        "wavelets": fit_unbalanced(extract_wavelet_features(series), k, seed),
    }


def compute_mean_scores(directory, name, n_seeds, methods, scores):
    series, classes, k = load_dataset(directory, name)
    results = defaultdict(list)
    for seed in range(n_seeds):
        for method, labels in methods(series, k, seed, fit_lstm(series, k, seed)).items():
            values = score_labels(classes, labels)
            results[method].append([values[score] for score in scores])
    return {method: np.mean(runs, axis=0) for method, runs in results.items()}


def run_paper_experiments(directory, n_seeds):
    scores = ["accuracy", "f_score"]
    results = {
        name: compute_mean_scores(directory, name, n_seeds, run_paper_methods, scores)
        for name in PAPER_DATASETS
    }
    for title, methods in EXPERIMENTS.items():
        columns = [*methods, "RandomNet"]
        values = {name: [row[method] for method in columns] for name, row in results.items()}
        print_score_table(f"{title}: accuracy / F-score, {n_seeds} seeds", "set", columns, values)


def run_other_datasets(directory, n_seeds):
    columns, values = [RAW_KMEANS, LSTM_METHOD, "RandomNet"], {}
    for name in OTHER_DATASETS:
        row = compute_mean_scores(directory, name, n_seeds, run_end_to_end_methods, ["ari"])
        values[name] = [row[method] for method in columns]
    print_score_table(f"Other UCR sets: ARI, {n_seeds} seeds", "set", columns, values)


def score_gaussian_groups(sizes, n_dimensions, distance):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    centres = distance * np.eye(len(sizes), n_dimensions, -1)
    scores = []
    for seed in range(GAUSSIAN_SEEDS):
        points = np.random.default_rng(seed).normal(centres[classes])
        results = [method(points, len(sizes), seed) for method in (fit_kmeans, fit_unbalanced)]
        scores.append([score_labels(classes, labels)["ari"] for labels in results])
    return np.mean(scores, axis=0)


def run_gaussian_experiment(*_):
    values = {str(case[0])[1:-1]: score_gaussian_groups(*case) for case in UNEQUAL_GROUPS}
    values["**mean of the unequal**"] = np.mean(list(values.values()), axis=0)
    values[str(EQUAL_GROUPS[0])[1:-1]] = score_gaussian_groups(*EQUAL_GROUPS)
    title = f"Gaussian groups: ARI, {GAUSSIAN_SEEDS} seeds"
    print_score_table(title, "sizes", ["k-means", "UnbalancedKMeans"], values, with_mean=False)


def measure_cpu_seconds(fit):
    """Return the minimum of two runs, since the first may compile or import."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        fit()
        seconds.append(time.process_time() - start)
    return min(seconds)


def measure_peak_gibibytes(directory, name):
    series, _, k = load_dataset(directory, name)
    fit_lstm(series, k)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**30 if sys.platform == "darwin" else 2**20)


def measure_fit_cost(directory, _):
    # A process forked from a fresh server does not inherit this process's peak memory.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        peak = pool.apply(measure_peak_gibibytes, (directory, "CinCECGTorso"))
    from tslearn.clustering import KShape

    series, _, k = load_dataset(directory, "CBF")
    rng = np.random.default_rng(0)
    k_shape = measure_cpu_seconds(lambda: KShape(k, random_state=0).fit(series))
    rows, reference = [["KShape on CBF", f"{k_shape:.2f} s", ""]], (k_shape, "KShape's")
    for n_copies in (1, 10, 100):
        replicated = np.tile(series, (n_copies, 1))
        replicated[len(series) :] += rng.normal(0, 0.1, replicated[len(series) :].shape)
        seconds = measure_cpu_seconds(lambda replicated=replicated: fit_lstm(replicated, k))
        name = "CBF" if n_copies == 1 else f"{n_copies} noisy copies of CBF"
        ratio = f"{seconds / reference[0]:.2f} times {reference[1]}"
        rows.append([f"{LSTM_METHOD} on {name}", f"{seconds:.2f} s", ratio])
        reference = (seconds, "the row above")
    rows.append(
        [f"{LSTM_METHOD} on CinCECGTorso, peak memory of the process", f"{peak:.2f} GiB", ""]
    )
    print_table("Cost of a fit: CPU time on one thread", ["fit", "cost", "ratio"], rows)


if __name__ == "__main__":
    parts = {
        "paper": run_paper_experiments,
        "others": run_other_datasets,
        "gaussian": run_gaussian_experiment,
        "cost": measure_fit_cost,
    }
    arguments = parse_arguments(__doc__, list(parts))
    with threadpool_limits(1):
        for name in arguments.parts:
            parts[name](arguments.directory, arguments.seeds)
