"""Outlier detection (injected faults, unseen classes, real events) and confidence calibration.

python benchmarks/outliers.py DATA/field DATA/dated [--only faults classes events confidence]
"""

import argparse
import csv
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from common import load_dataset, print_header, print_row
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

from randomnet import RandomNet, read

MAX_TRAIN_SIZE, MAX_TEST_SIZE = 500, 200
N_REFITS = 10
BINS = np.linspace(0, 1, 6)


def iter_field_datasets(directory, kind=None):
    with (directory / "index.csv").open() as file:
        names = [row["name"] for row in csv.DictReader(file) if kind in (None, row["kind"])]
    for name in names:
        series, classes, _ = load_dataset(directory, name)
        yield name, series.reshape(len(series), -1, series.shape[-1]).astype(float), classes


def split_train_test(rows, max_train_size, rng):
    rows = rng.permutation(rows)
    count = min(max_train_size, int(0.7 * len(rows)))
    return rows[:count], rows[count : count + MAX_TEST_SIZE]


def inject_faults(series, train_series, rng):
    n_series, _, n_steps = series.shape
    spiked, stuck = series.copy(), series.copy()
    ranges = np.nanmax(series, axis=2) - np.nanmin(series, axis=2)
    spiked[np.arange(n_series), :, rng.integers(n_steps, size=n_series)] += 3 * ranges
    stuck[..., n_steps // 2 :] = stuck[..., n_steps // 2, None]
    return {
        "sound": series,
        "times 100": series * 100,
        "negated": -series,
        "zeroed": series * 0,
        "offset of 10 deviations": series + 10 * np.nanstd(train_series),
        "spike of 3 ranges": spiked,
        "stuck for half": stuck,
        "shifted by half": np.roll(series, n_steps // 2, axis=2),
    }


def evaluate_faults(directory):
    """Print the flagged fraction of held-out daily profiles, for each fault."""
    rows = []
    for name, series, _ in iter_field_datasets(directory, "daily profile"):
        for max_train_size, n_draws in ((25, 10), (MAX_TRAIN_SIZE, 3)):
            for rng in map(np.random.default_rng, range(n_draws)):
                train, test = split_train_test(len(series), max_train_size, rng)
                model = RandomNet(n_jobs=1).fit(series[train])
                cases = inject_faults(series[test], series[train], rng).items()
                flag_rates = {fault: model.assign(values).odd.mean() for fault, values in cases}
                rows.append({"trained on up to": max_train_size, "set": name, **flag_rates})
    table = pd.DataFrame(rows).groupby(["trained on up to", "set"]).mean()
    print_header(*table.index.names, *table.columns)
    for max_train_size, part in table.groupby(level=0):
        for (_, name), flag_rates in part.iterrows():
            print_row(max_train_size, name, *flag_rates)
        print_row(max_train_size, "mean", *part.mean())


def evaluate_unseen_classes(directory):
    """Print the AUC of a class excluded from the fit, against held-out series of the others."""
    print_header("set", "AUC")
    means = []
    for name, series, labels in iter_field_datasets(directory):
        rng, aucs, class_names = np.random.default_rng(0), [], np.unique(labels)
        for unseen_class in class_names:
            is_unseen = labels == unseen_class
            train, test = split_train_test(np.flatnonzero(~is_unseen), MAX_TRAIN_SIZE, rng)
            test = np.r_[test, rng.permutation(np.flatnonzero(is_unseen))[:MAX_TEST_SIZE]]
            model = RandomNet(len(class_names) - 1, n_jobs=1).fit(series[train])
            scores = model.outlier_score(series[test])
            has_score = ~np.isnan(scores)
            aucs.append(roc_auc_score(is_unseen[test][has_score], scores[has_score]))
        means.append(float(np.mean(aucs)))
        print_row(name, means[-1])
    print_row("mean", float(np.mean(means)))


def evaluate_events(directory):
    print_header("event", "result")
    demand = pd.read_csv(directory / "victoria_demand.csv.gz")
    demand["Time"] = pd.to_datetime(demand["Time"].str[:19])
    train, test = (
        read(part, time="Time", value="Demand", ignore=["Date"], split="1d", aggregate="mean")
        for _, part in demand[["Time", "Demand", "Date"]].groupby(demand["Time"].dt.year == 2014)
    )
    order = np.argsort(-RandomNet(n_jobs=1).fit(train).outlier_score(test))
    days = np.array(test.id_table[:, -1])[order].tolist()
    ranks = [1 + days.index(f"2014-01-{day}") for day in range(14, 18)]
    print_row("Victoria, 14 to 17 January 2014: ranks among the year's days", ranks)

    counts = pd.read_csv(directory / "auckland_pedestrians.csv.gz", index_col=0, parse_dates=True)
    periods = [(period, {}) for period in ("2019", "2019-04", "2019-10")]
    for period, options in [*periods, ("2019", {"split": "1w"}), ("2019", {"split": "1d"})]:
        model = RandomNet(n_jobs=1).fit(read(counts.loc[period], **options))
        flag_rates = []
        for month in ("2020-02", "2020-04"):
            assignment = model.assign(read(counts.loc[month], **options))
            flag_rates.append(f"{assignment.odd[assignment.cluster >= 0].mean():.0%} in {month}")
        print_row(f"Auckland, a model of {period} {options or ''}: flagged", ", ".join(flag_rates))


def compute_label_stability(model, train_series, test_series, rng):
    """Return the fraction of bootstrap refits that give each test series the same cluster."""
    labels, k, match_counts = model.predict(test_series), model.n_clusters_, 0
    for seed in range(N_REFITS):
        rows = np.unique(rng.integers(len(train_series), size=len(train_series)))
        refitted = RandomNet(k, random_state=seed + 1, n_jobs=1).fit(train_series[rows])
        contingency = np.zeros((k + 1, k + 1))
        np.add.at(contingency, (refitted.predict(train_series), model.labels_), 1)
        matches = np.append(linear_sum_assignment(contingency[:k, :k], maximize=True)[1], -1)
        match_counts += matches[refitted.predict(test_series)] == labels
    return match_counts / N_REFITS


def evaluate_calibration(directory):
    pairs = []
    for _, series, labels in iter_field_datasets(directory):
        rng = np.random.default_rng(0)
        train, test = split_train_test(len(series), MAX_TRAIN_SIZE, rng)
        model = RandomNet(len(np.unique(labels)), n_jobs=1).fit(series[train])
        confidences = model.assign(series[test]).confidence
        pairs.append(
            [confidences, compute_label_stability(model, series[train], series[test], rng)]
        )
    confidences, stabilities = np.hstack(pairs)
    print_header("confidence", "series", "mean confidence", "share that stays")
    for low, high in pairwise(BINS):
        if (is_in_bin := (confidences > low) & (confidences <= high)).any():
            means = float(confidences[is_in_bin].mean()), float(stabilities[is_in_bin].mean())
            print_row(f"{low:.1f} to {high:.1f}", is_in_bin.sum(), *means)


if __name__ == "__main__":
    parts = {
        "faults": evaluate_faults,
        "classes": evaluate_unseen_classes,
        "events": evaluate_events,
        "confidence": evaluate_calibration,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("field", type=Path)
    parser.add_argument("dated", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.dated if name == "events" else arguments.field)
