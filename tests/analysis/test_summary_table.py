from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kruskal, mannwhitneyu

from randomnet import RandomNet, write_report
from randomnet.analysis.named_statistics import compute_separation
from randomnet.report import summary_table
from randomnet.report.summary_table import build_summary_table
from tests.report.recompute import parse_statements
from tests.shapes import make_hourly_meters, make_timestamped_collection


def test_statistics_match_pandas(rng):
    data, classes = make_hourly_meters(rng, 14, n_series=40)
    data.values[data.values < 0.2] = 0
    data.values[:20, :, 30:40] = np.nan
    table = build_summary_table(data, classes)
    frame = pd.DataFrame(data.values[:, 0].T, data.times)
    hours, steps = frame.index.hour, pd.Series(range(len(frame)), frame.index)

    def compute_fraction(mask):
        inside = frame[mask].mean() * mask.sum()
        return inside / (inside + frame[~mask].mean() * (~mask).sum())

    expected = {
        "level": frame.mean(),
        "spread": frame.std(ddof=0),
        "trend": frame.apply(
            lambda y: np.polyfit(steps[y.notna()], y.dropna(), 1)[0] * steps.max()
        ),
        "load_factor": frame.mean() / frame.max(),
        "night_fraction": compute_fraction((hours >= 22) | (hours < 6)),
        "weekend_fraction": compute_fraction(frame.index.day_of_week >= 5),
        "zero_fraction": (frame == 0).sum() / frame.count(),
    }
    for name, values in expected.items():
        assert_allclose(table[name], values.groupby(classes).median(), err_msg=name)
    assert table["peak_time"].to_list() == ["04:00", "10:00", "14:00", "19:00"]
    assert table["series_count"].to_list() == [10] * 4
    assert table["best_separators"][0].startswith("peak_time")
    assert {"high night_fraction", "early peak_time"} <= set(
        table["distinguished_by"][0].split(", ")
    )


def test_peak_time_wraps_around_midnight():
    hours = np.arange(72) % 24
    data = make_timestamped_collection(
        np.array([hours == peak for peak in (22, 23, 0, 1, 2)], float)
    )
    assert build_summary_table(data, [0] * 5)["peak_time"][0] == "00:00"


def test_table_and_report_agree_for_plain_channels(rng):
    values = rng.normal(size=(30, 2, 20))
    values[:15, 1] += 50
    model = RandomNet(2, similarity="level").fit(values, examples={0: "high", 29: "=low"})
    table, page = model.describe_clusters(values), write_report(None, values, model).html
    assert table["name"].to_list() == model.cluster_names_
    assert "channel 1_night_fraction" not in table.columns
    assert table["channel 0_load_factor"].null_count() == 2
    assert table["best_separators"][0].startswith("channel 1_level")
    assert f">{table['channel 1_level'].max():.3g}<" in page
    for description, card in zip(
        table["description"], parse_statements(page).values(), strict=True
    ):
        assert description == "{}: {} ({})".format(*card["differences"][0])


def test_large_collection_is_sampled(monkeypatch, rng):
    data = replace(make_timestamped_collection(rng.normal(size=(3000, 8))), times=None)
    labels = (data.values[:, 0, 0] > 1).astype(int)
    exact = build_summary_table(data, labels)
    monkeypatch.setattr(summary_table, "_MAX_UNSAMPLED_VALUES", 0)
    sampled = build_summary_table(data, labels)
    assert sampled["series_count"].equals(exact["series_count"])
    assert 0 < abs(sampled["level"][0] - exact["level"][0]) < 0.05


def test_separation_matches_the_rank_tests(rng):
    labels = rng.integers(3, size=60)
    values = (rng.normal(size=60) + labels).round()
    overall, aucs = compute_separation(values, labels, np.ones(60), 3)
    groups = [values[labels == cluster] for cluster in range(3)]
    assert overall == pytest.approx(kruskal(*groups).statistic / 59)
    rest = values[labels != 2]
    assert aucs[2] == pytest.approx(
        mannwhitneyu(groups[2], rest).statistic / len(groups[2]) / len(rest)
    )
