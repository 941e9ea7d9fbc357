"""ARI of the default method on non-archive datasets: python benchmarks/field.py DATA

DATA contains field/ (with baseline scores in index.csv) and dated/auckland_pedestrians.csv.gz.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import load_dataset, print_header, print_row
from labelled_sets import FOLDS_HELP, use_fold_scorer
from sklearn.metrics import adjusted_rand_score

from randomnet import RandomNet

SEGMENTS_PER_SITE, MIN_WEEKS, MAX_WEEKS = 8, 3, 12


def print_field_table(directory: Path, n_seeds: int, fold_directory: Path | None) -> None:
    index = pd.read_csv(directory / "index.csv", index_col="name")
    table = pd.DataFrame(
        {
            "k-means": index.filter(like="ari_kmeans").max(axis=1),
            "k-Shape": index["ari_kshape"],
            "MiniRocket": index["ari_minirocket"],
        }
    )
    print_header("set", "k", "compared by", "ours", "ours, no k", "k chosen", *table.columns)
    mean_scores = {}
    for name in index.index:
        use_fold_scorer(fold_directory, directory / f"{name}.npz")
        series, classes, k = load_dataset(directory, name)
        fixed_k_models, auto_k_models = (
            [RandomNet(n_clusters, random_state=seed).fit(series) for seed in range(n_seeds)]
            for n_clusters in (k, "auto")
        )
        mean_scores[name] = [
            np.mean([adjusted_rand_score(classes, model.labels_) for model in models])
            for models in (fixed_k_models, auto_k_models)
        ]
        selected_ks = [model.n_clusters_ for model in auto_k_models]
        cells = [f"{score:.2f}" for score in (*mean_scores[name], *table.loc[name])]
        print_row(
            name,
            k,
            fixed_k_models[0].similarity_,
            *cells[:2],
            ", ".join(map(str, selected_ks)),
            *cells[2:],
        )
    table = pd.DataFrame(mean_scores, index=["ours", "ours, no k"]).T.join(table)
    cells = [f"{score:.3f}" for score in table.mean()]
    print_row("**mean**", "", "", *cells[:2], "", *cells[2:])


def score_auckland_segments(file: Path, seed: int) -> float:
    """Return the ARI against the site, for segments of unequal length from each counter."""
    counts = pd.read_csv(file, index_col=0, parse_dates=True).loc["2023":"2024"]
    rng, segments = np.random.default_rng(seed), []
    for site in np.repeat(counts.columns, SEGMENTS_PER_SITE):
        n_hours = 168 * rng.integers(MIN_WEEKS, MAX_WEEKS + 1)
        segments.append(counts[site][rng.integers(len(counts) - n_hours) :][:n_hours].rename(None))
    labels = RandomNet(counts.shape[1], random_state=seed).fit_predict(segments)
    return adjusted_rand_score(np.arange(len(labels)) // SEGMENTS_PER_SITE, labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folds", type=Path, help=FOLDS_HELP)
    options = parser.parse_args()
    file = options.directory / "dated" / "auckland_pedestrians.csv.gz"
    scores = [f"{score_auckland_segments(file, seed):.2f}" for seed in range(options.seeds)]
    print(f"Auckland segments by site: {', '.join(scores)}.")
    print_field_table(options.directory / "field", options.seeds, options.folds)


if __name__ == "__main__":
    main()
