"""ARI against the number of names: python benchmarks/steering.py DIRECTORY... [--plot FILE]

A set with k classes gets k, 2k, ... examples. "random" draws equally many from each class.
"suggested" asks for them in rounds of k / 4 and does not know the classes, so it may miss one. Only
the other series are scored, and at least a quarter of a set is left. The baselines need aeon.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import interpolate_gaps, load_dataset, print_header, print_row
from labelled_sets import FOLDS_HELP, use_fold_scorer
from matplotlib.figure import Figure
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from randomnet.estimators.alternatives import label_alternatives
from randomnet.io.inputs import to_collection
from randomnet.pipeline import fit_model
from randomnet.series.statistics import z_normalise
from randomnet.supervision import Supervisor

# Takes the rows of the examples, and returns a label for every series.
type Labeller = Callable[[Any], Any]

MAX_FALL = 0.1
BASELINE = "no examples, on the same series as suggested"


def draw_examples(classes: Any, n_per_class: int, seed: int) -> Any:
    rng = np.random.default_rng(seed)
    members = [
        rng.permutation(np.flatnonzero(classes == class_name)) for class_name in np.unique(classes)
    ]
    return np.concatenate(
        [rows[: min(n_per_class, max(1, 3 * len(rows) // 4))] for rows in members]
    )


def iter_scores(
    series: Any, classes: Any, k: int, seed: int, options: argparse.Namespace
) -> Iterator[tuple[str, list[float]]]:
    """Yield each method's ARI at each count. As ``fit(examples=...)``, but with cached views."""
    data, n_clusters = to_collection(series), None if options.unknown_k else k
    clustering = fit_model(data, n_clusters or "auto", random_state=seed)
    supervisors: dict[int, Supervisor] = {}

    def get_supervisor(names: dict[int, str]) -> Supervisor:
        count = n_clusters or max(len(clustering.cluster_numbers), len(set(names.values())))
        return supervisors.setdefault(count, Supervisor(data, clustering.parameters, count))

    def get_names(rows: Any) -> dict[int, str]:
        return {int(row): str(classes[row]) for row in rows if clustering.labels[row] >= 0}

    def predict_labels(rows: Any) -> Any:
        names = get_names(rows)
        return get_supervisor(names).apply_examples(clustering, names, n_clusters).labels

    def score_labeller(labeller: Labeller, samples: list[Any]) -> list[float]:
        return [
            adjusted_rand_score(np.delete(classes, rows), np.delete(labeller(rows), rows))
            for rows in samples
        ]

    totals = [min(count * k, 3 * len(classes) // 4) for count in options.counts]
    asked = np.zeros(0, np.int64)
    for total in totals:
        while len(asked) < total:
            names, count = get_names(asked), min(-(-k // 4), total - len(asked))
            if not len(rows := get_supervisor(names).suggest_examples(names, asked, count)):
                break
            asked = np.r_[asked, rows]
    suggested = [asked[:total] for total in totals]
    drawn = [draw_examples(classes, count, seed) for count in options.counts]
    yield "no examples", [adjusted_rand_score(classes, clustering.labels)] * len(totals)
    partitions = [clustering, *label_alternatives(clustering, data, -1)[:2]]
    best = max(adjusted_rand_score(classes, partition.labels) for partition in partitions)
    yield "best of the result and two alternatives", [best] * len(totals)
    yield "random", score_labeller(predict_labels, drawn)
    yield "suggested", score_labeller(predict_labels, suggested)
    yield BASELINE, score_labeller(lambda _: clustering.labels, suggested)
    for name, labeller in iter_baseline_labellers(series, classes, seed) if options.peers else ():
        yield f"random, {name}", score_labeller(labeller, drawn)


def iter_baseline_labellers(series: Any, classes: Any, seed: int) -> Iterator[tuple[str, Labeller]]:
    from aeon.transformations.collection.convolution_based import MiniRocket

    def make_classifier_labeller(model: Any, features: Any) -> Labeller:
        return lambda rows: model.fit(features[rows], classes[rows]).predict(features)

    filled = interpolate_gaps(series)
    normalised = z_normalise(filled).reshape(len(filled), -1)
    yield "nearest example", make_classifier_labeller(KNeighborsClassifier(1), normalised)
    padded = np.pad(filled, ((0, 0), (0, 0), (0, max(0, 9 - filled.shape[2]))), "edge")
    features = MiniRocket(n_jobs=-1, random_state=seed).fit_transform(padded)
    ridge = RidgeClassifierCV(np.logspace(-3, 3, 10))
    yield (
        "MiniRocket and ridge",
        make_classifier_labeller(ridge, StandardScaler().fit_transform(features)),
    )


def plot_curves(path: Path, counts: list[int], means: dict[str, dict[str, Any]]) -> None:
    figure = Figure((4.5 * len(means), 3.2), layout="constrained")
    for index, (title, curves) in enumerate(means.items(), 1):
        axes, start = figure.add_subplot(1, len(means), index), curves["no examples"][0]
        for name, colour, marker in (("suggested", "#0072b2", "o"), ("random", "#d55e00", "s")):
            axes.plot([0, *counts], [start, *curves[name]], color=colour, marker=marker, label=name)
        axes.set(title=title, xlabel="Names for each class", ylabel="Mean ARI on the other series")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e4e8ed")
        axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 2, 3, 6], help="ascending")
    parser.add_argument("--unknown-k", action="store_true")
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--folds", type=Path, help=FOLDS_HELP)
    options = parser.parse_args()
    print_header("sets", "method", *(f"{count} for each class" for count in options.counts))
    means, falls = {}, []
    for directory in options.directories:
        scores = defaultdict(list)
        for file in sorted(directory.glob("*.npz")):
            use_fold_scorer(options.folds, file)
            series, classes, k = load_dataset(directory, file.stem)
            runs = [
                dict(iter_scores(series, classes, k, seed, options))
                for seed in range(options.seeds)
            ]
            for name in runs[0]:
                scores[name].append(np.mean([run[name] for run in runs], axis=0))
            changes = scores["suggested"][-1] - scores[BASELINE][-1]
            falls += [
                f"{file.stem} with {count} ({change:.2f})"
                for count, change in zip(options.counts, changes, strict=True)
                if change < -MAX_FALL
            ]
        means[directory.name] = {name: np.mean(aris, axis=0) for name, aris in scores.items()}
        for name, aris in means[directory.name].items():
            print_row(directory.name, name, *(f"{ari:.3f}" for ari in aris))
    print(f"\nSets that fall by more than {MAX_FALL}: {', '.join(falls) or 'none'}")
    if options.plot:
        plot_curves(options.plot, options.counts, means)


if __name__ == "__main__":
    main()
