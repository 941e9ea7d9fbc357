"""Mean ARI compared with published scores: python benchmarks/accuracy.py DATA_DIRECTORY

The directory contains ucr/ and uea/, each with its datasets and a published.csv.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from common import print_header, print_row
from labelled_sets import FOLDS_HELP, use_fold_scorer

from randomnet import ClassicRandomNet, RandomNet, SeriesCollection
from randomnet.evaluation.runs import (
    EstimatorFactory,
    evaluate_datasets,
    find_datasets,
    read_labelled_dataset,
    to_results_table,
)


def read_z_normalised(files: list[Path]) -> SeriesCollection:
    data = read_labelled_dataset(files)
    values = np.asarray(data.values, float)
    values -= np.nanmean(values, axis=2, keepdims=True)
    return replace(data, values=values / (np.nanstd(values, axis=2, keepdims=True) + 1e-12))


def compute_mean_scores(
    directory: Path,
    method: EstimatorFactory,
    n_seeds: int,
    fold_directory: Path | None = None,
    read_dataset: Callable[..., Any] = read_labelled_dataset,
) -> pl.DataFrame:
    """Return each dataset's mean scores, joined with its published scores."""

    def load_with_scorer(files: list[Path]) -> Any:
        use_fold_scorer(fold_directory, files[0])
        return read_dataset(files)

    loaders = {
        name: partial(load_with_scorer, files) for name, files in find_datasets([directory]).items()
    }
    runs = to_results_table(list(evaluate_datasets(loaders, {"method": method}, n_seeds)))
    means = runs.group_by("set").agg(pl.mean("ari", "rand_index"))
    return pl.read_csv(directory / "published.csv").join(means, left_on="name", right_on="set")


def print_comparison(label: str, table: pl.DataFrame, published: str, score: str = "ari") -> None:
    table = table.drop_nulls(published)
    measured_scores, published_scores = table[score].to_numpy(), table[published].to_numpy()
    print_row(
        label,
        len(table),
        f"{measured_scores.mean():.3f}",
        published,
        f"{published_scores.mean():.3f}",
        (measured_scores > published_scores).sum(),
    )


def compute_ari_by_confidence(directory: Path, fold_directory: Path | None) -> tuple[float, float]:
    """Return the mean ARI of the series below and above each dataset's median confidence."""
    from sklearn.metrics import adjusted_rand_score

    score_pairs = []
    for files in find_datasets([directory]).values():
        use_fold_scorer(fold_directory, files[0])
        data = read_labelled_dataset(files)
        classes = np.asarray(data.classes)
        model = RandomNet(len(np.unique(classes))).fit(data)
        ranked = np.array_split(np.argsort(np.nan_to_num(model.confidence_), kind="stable"), 2)
        score_pairs.append(
            [adjusted_rand_score(classes[rows], model.labels_[rows]) for rows in ranked]
        )
    lower_ari, upper_ari = np.mean(score_pairs, axis=0)
    return lower_ari, upper_ari


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=Path, help=FOLDS_HELP)
    options = parser.parse_args()
    ucr, n_seeds, folds = options.directory / "ucr", options.seeds, options.folds

    def make_default_estimator(k: int, seed: int) -> RandomNet:
        return RandomNet(k, random_state=seed)

    print_header("run", "sets", "ours", "baseline", "baseline score", "wins")
    table = compute_mean_scores(ucr, make_default_estimator, n_seeds, folds)
    print_comparison("UCR", table, "ari_randomnet")
    print_comparison("UCR", table, "ari_rclustering")
    table = compute_mean_scores(ucr, make_default_estimator, n_seeds, folds, read_z_normalised)
    for published in ("ari_z_kshape", "ari_z_kasba", "ari_rclustering"):
        print_comparison("UCR, z-normalised", table, published)
    table = compute_mean_scores(ucr, lambda _, seed: RandomNet(random_state=seed), n_seeds, folds)
    print_comparison("UCR, k unknown", table, "ari_randomnet")
    print_comparison(
        "UEA",
        compute_mean_scores(options.directory / "uea", make_default_estimator, n_seeds, folds),
        "ari_kshape",
    )
    table = compute_mean_scores(
        ucr, lambda k, seed: ClassicRandomNet(k, random_state=seed), n_seeds
    )
    print_comparison("UCR, ClassicRandomNet", table, "ari_randomnet")
    print_comparison("UCR, ClassicRandomNet, Rand index", table, "ri_randomnet", "rand_index")
    lower_ari, upper_ari = compute_ari_by_confidence(ucr, folds)
    print(f"\nARI by confidence: upper half {upper_ari:.3f}, lower half {lower_ari:.3f}.")


if __name__ == "__main__":
    main()
