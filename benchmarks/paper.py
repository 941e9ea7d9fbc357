"""The RandomNet paper's experiments: python benchmarks/paper.py UCR_DIRECTORY EXPERIMENT...

Scores are Rand indices, as in the paper. Figures are written to the --pictures directory.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import paper_variants as variants
import polars as pl
from common import load_dataset, measure_min_seconds, print_header, print_row
from matplotlib.figure import Figure
from scipy.stats import linregress, rankdata, wilcoxon
from sklearn.cluster import KMeans
from sklearn.metrics import rand_score

from randomnet import ClassicRandomNet, RandomNet, SeriesCollection
from randomnet.evaluation.runs import evaluate_datasets, read_labelled_dataset, to_results_table

ESTIMATORS = {"ClassicRandomNet": ClassicRandomNet, "RandomNet": RandomNet}
# The sweeps and ablations repeat many fits, so they use only datasets of up to this many values.
SMALL_DATASET_VALUES = 65_000


@dataclass
class ExperimentRunner:
    directory: Path
    output_directory: Path
    n_seeds: int

    @property
    def published(self) -> pl.DataFrame:
        return pl.read_csv(self.directory / "published.csv")

    def list_datasets(self, max_values: float = np.inf) -> list[str]:
        is_selected = pl.col("n") * pl.col("length") <= max_values
        return self.published.filter(is_selected)["name"].to_list()

    def score_methods(
        self,
        names: list[str],
        methods: dict[str, Callable[..., Any]],
        read_dataset: Any = read_labelled_dataset,
    ) -> pl.DataFrame:
        """Return mean Rand indices, with a row for each dataset and a column for each method."""
        loaders = {name: partial(read_dataset, [self.directory / f"{name}.npz"]) for name in names}
        factories = {
            name: lambda k, seed, method=method: method(k, random_state=seed)
            for name, method in methods.items()
        }
        runs = to_results_table(list(evaluate_datasets(loaders, factories, self.n_seeds)))
        wide = runs.pivot("method", index="set", values="rand_index", aggregate_function="mean")
        return wide.drop("set")

    def save_figure(self, figure: Figure, name: str) -> None:
        self.output_directory.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.output_directory / f"{name}.png", dpi=90, bbox_inches="tight")


def print_ranks(scores: pl.DataFrame) -> dict[str, float]:
    ranks = rankdata(-scores.to_numpy().round(3), axis=1).mean(axis=0)
    print_header(f"on {len(scores)} sets", "mean Rand index", "mean rank")
    for column, rank in zip(scores, ranks, strict=True):
        print_row(column.name, f"{column.mean():.3f}", f"{rank:.2f}")
    return dict(zip(scores.columns, ranks, strict=True))


def compare_published(runner: ExperimentRunner) -> None:
    """Rank against the published scores; plot a critical difference diagram (Wilcoxon, Holm)."""
    import scikit_posthocs

    published = runner.published.select("^ri_.*$").rename(lambda name: f"{name[3:]} (published)")
    scores = published.hstack(runner.score_methods(runner.list_datasets(), ESTIMATORS))
    ranks = print_ranks(scores)
    long_scores = scores.unpivot().to_pandas()
    p_values = scikit_posthocs.posthoc_wilcoxon(long_scores, "value", "variable", p_adjust="holm")
    figure = Figure(figsize=(8, 2.6))
    scikit_posthocs.critical_difference_diagram(ranks, p_values, ax=figure.subplots())
    runner.save_figure(figure, "critical-difference")
    p_value = p_values.loc["ClassicRandomNet", "randomnet (published)"]
    print(f"\nClassicRandomNet against its published column: p = {p_value:.2f}")


def read_zero_filled(files: list[Path]) -> SeriesCollection:
    data = read_labelled_dataset(files)
    return replace(data, values=np.nan_to_num(np.asarray(data.values)))


class RawKMeans(KMeans):
    def fit(self, data: Any, y: Any = None, **options: Any) -> RawKMeans:
        return super().fit(data.values[:, 0] if isinstance(data, SeriesCollection) else data)


def compare_kmeans(runner: ExperimentRunner) -> None:
    ensemble = partial(variants.KMeansEnsemble, selection_rate=1)
    methods = {"k-means": RawKMeans, "k-means ensemble": ensemble, **ESTIMATORS}
    scores = runner.score_methods(
        runner.list_datasets(4 * SMALL_DATASET_VALUES), methods, read_zero_filled
    )
    print_ranks(scores)
    for first, second in zip(scores.columns, scores.columns[1:], strict=False):
        print(f"{first} against {second}: p = {wilcoxon(scores[first], scores[second]).pvalue:.3f}")


def run_sweeps(runner: ExperimentRunner) -> None:
    for name, settings in {
        "n_branches": [100, 200, 400, 600, 800, 1000],
        "selection_rate": [0.1, 0.3, 0.5, 0.7, 1.0],
        "size_bounds": [(0.1, 1.8), (0.3, 1.5), (0.5, 1.2)],
    }.items():
        methods = {
            f"{name}={value}": partial(ClassicRandomNet, **{name: value}) for value in settings
        }
        print_ranks(runner.score_methods(runner.list_datasets(SMALL_DATASET_VALUES), methods))


def run_ablations(runner: ExperimentRunner) -> None:
    methods = {
        "whole": ClassicRandomNet,
        "GRU for the LSTM": variants.WithGRU,
        "no LSTM": variants.WithoutLSTM,
        "no LSTM or ReLU": variants.WithoutReLU,
        "no LSTM, ReLU or pooling": variants.WithoutPooling,
    }
    reduced_methods = {name: partial(method, n_branches=200) for name, method in methods.items()}
    print_ranks(runner.score_methods(runner.list_datasets(SMALL_DATASET_VALUES), reduced_methods))


def make_cbf(n_series: int, length: int) -> Any:
    """Saito's cylinders, bells and funnels of 128 steps, cropped or noise-padded to ``length``."""
    rng, steps = np.random.default_rng(0), np.arange(length)
    start = rng.integers(16, 33, (n_series, 1))
    ramp = (steps - start) / rng.integers(32, 97, (n_series, 1))
    shape = np.choose(np.arange(n_series)[:, None] % 3, [np.ones_like(ramp), ramp, 1 - ramp])
    events = rng.normal(6, 1, (n_series, 1)) * shape * ((ramp >= 0) & (ramp <= 1))
    return events + rng.normal(size=events.shape)


def measure_time_scaling(_: ExperimentRunner) -> None:
    sizes = {
        "200 to 10,000 series of 100 steps": [
            (size, 100) for size in (200, *range(2000, 10_001, 2000))
        ],
        "120 series of 1,000 to 10,000 steps": [(120, size) for size in range(1000, 10_001, 1500)],
    }
    print_header("method", "input", "first, s", "last, s", "R² of a line")
    for name, method in ESTIMATORS.items():
        for label, shapes in sizes.items():
            seconds = [
                measure_min_seconds(partial(method(3).fit, make_cbf(*shape))) for shape in shapes
            ]
            regression = linregress(np.prod(shapes, axis=1), seconds)
            print_row(name, label, seconds[0], seconds[-1], float(regression.rvalue**2))


def measure_noise_robustness(runner: ExperimentRunner) -> None:
    levels = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
    print_header("set", "method", *map(str, levels))
    for name in ("SmallKitchenAppliances", "ECGFiveDays", "FiftyWords"):
        series, classes, k = load_dataset(runner.directory, name)
        for label, method in ESTIMATORS.items():
            scores = np.zeros((runner.n_seeds, len(levels)))
            for seed, column in np.ndindex(scores.shape):
                noisy = series + np.random.default_rng(seed).normal(0, levels[column], series.shape)
                scores[seed, column] = rand_score(
                    classes, method(k, random_state=seed).fit_predict(noisy)
                )
            print_row(name, label, *(f"{score:.3f}" for score in scores.mean(axis=0)))


def plot_cbf(runner: ExperimentRunner) -> None:
    """Plot the t-SNE embedding and the elbow curves of CBF."""
    from sklearn.manifold import TSNE

    series, classes, _ = load_dataset(runner.directory, "CBF")
    figure = Figure(figsize=(13, 5.5), layout="constrained")
    scatter_axes, elbow_axes = (
        part.subplots(1, n) for part, n in zip(figure.subfigures(2), (4, 2), strict=True)
    )
    points = TSNE(random_state=0).fit_transform(series)
    labels_by_method = {
        name: method(3, random_state=0).fit_predict(series)
        for name, method in {"k-means": KMeans, **ESTIMATORS}.items()
    }
    print_header("on CBF", "Rand index")
    for axes, (name, labels) in zip(
        scatter_axes, {"classes": classes, **labels_by_method}.items(), strict=True
    ):
        axes.scatter(*points.T, c=np.unique(labels, return_inverse=True)[1], s=5, cmap="cividis")
        axes.set(title=name, xticks=[], yticks=[])
        print_row(name, rand_score(classes, labels))
    ks = range(1, 11)
    inertia = np.array([KMeans(k, random_state=0).fit(series).inertia_ for k in ks])
    elbow = RandomNet().fit(series).elbow_
    elbows = {"k-means": inertia / inertia[0], "RandomNet": np.array([elbow[k] for k in ks])}
    for axes, (name, curve) in zip(elbow_axes, elbows.items(), strict=True):
        axes.plot(ks, curve, "o-")
        axes.set(title=name, xlabel="k", ylabel="unexplained variance")
        print(f"{name} bends most at k = {np.diff(curve, 2).argmax() + 2}")
    runner.save_figure(figure, "cbf")


def main() -> None:
    experiments = {
        "table": compare_published,
        "kmeans": compare_kmeans,
        "sweeps": run_sweeps,
        "ablations": run_ablations,
        "linear": measure_time_scaling,
        "noise": measure_noise_robustness,
        "cbf": plot_cbf,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("experiments", nargs="+", choices=experiments)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--pictures", type=Path, default=Path("results"))
    options = parser.parse_args()
    for name in options.experiments:
        experiments[name](ExperimentRunner(options.directory, options.pictures, options.seeds))


if __name__ == "__main__":
    main()
