"""Outlier scores, the ``odd`` flag and the reasons, through the public API."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.interpolate import PchipInterpolator

import randomnet
from randomnet import LSTMClusterer, RandomNet, SeriesCollection
from tests.shapes import make_clusters, make_prototypes

TIMES = np.datetime64("2026-03-02T00:00") + np.arange(48) * np.timedelta64(30, "m")


def make_days(n_series, seed):
    """Half-hourly profiles with a morning or an afternoon peak, around 10."""
    rng, hours = np.random.default_rng(seed), np.arange(48) / 2
    peaks = np.where(np.arange(n_series) % 2, 8, 13) + rng.normal(0, 0.3, n_series)
    curves = 8 + 10 * np.exp(-(((hours - peaks[:, None]) / 2.5) ** 2))
    return curves * rng.uniform(0.9, 1.1, (n_series, 1)) + rng.normal(0, 0.3, curves.shape)


def to_collection(values, **fields):
    return SeriesCollection(values.reshape(len(values), -1, 48), times=TIMES, **fields)


def replace_steps(series, steps, values):
    series = series.copy()
    series[:, steps] = values
    return series


FAULTS = {
    r"(\d\d|1\d0) times its cluster's level": lambda x: x * 100,
    r"0\.0\d+ times its cluster's level": lambda x: x / 100,
    r"averages -[\d.]+, against [\d.]+ for its neighbours": lambda x: -x,
    r"[\d.]+ times its cluster's level": lambda x: x + 50,
    r"varies [\d.]+ times as much as its neighbours": lambda x: 10 + 8 * (x - x.mean(1)[:, None]),
    "constant at 0": lambda x: x * 0,
    "constant at 9 from 12:00": lambda x: replace_steps(x, slice(24, None), 9),
    "constant at 0 from 02:00 to 09:30": lambda x: replace_steps(x, slice(4, 20), 0),
    "spike to 60 at 20:00": lambda x: replace_steps(x, 40, 60),
    "dip to -40 at 00:00": lambda x: replace_steps(x, 0, -40),
    "unlike its neighbours.*": lambda x: np.roll(x, 24, axis=1),
}
MODELS = {
    "25 series": (RandomNet(2), 25),
    "shapes only": (RandomNet(2, scaling="shape"), 300),
    "more series than landmarks": (RandomNet(2), 3000),
    "lstm": (LSTMClusterer(2, max_steps=40), 100),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    model, n_series = MODELS[request.param]
    return model.fit(to_collection(make_days(n_series, 0)))


@pytest.mark.parametrize("reason", FAULTS)
def test_fault_is_flagged_with_the_expected_reason(model, reason):
    assignment = model.assign(to_collection(FAULTS[reason](make_days(20, 1))))
    assert assignment.odd.all()
    assert pd.Series(assignment.reason).str.fullmatch(reason).mean() >= 0.8, assignment.reason


def test_inliers_score_about_1_and_have_a_low_false_positive_rate(model):
    assignment = model.assign(to_collection(make_days(500, 1)))
    assert 0.8 < np.median(assignment.outlier_score) < 1.25
    assert assignment.odd.mean() <= 0.04 and model.odd_.mean() <= 0.04
    assert_array_equal(assignment.reason != "", assignment.odd)
    assert assignment.warning == ""


@pytest.mark.parametrize("gap_pattern", ["scattered", "morning", "evening"])
def test_missing_values_neither_cause_nor_mask_outliers(model, gap_pattern):
    series = make_days(200, 1)
    scattered = np.random.default_rng(0).random(series.shape) < 0.3
    masks = {"scattered": scattered, "morning": np.s_[:, :16], "evening": np.s_[:, 30:]}
    series[masks[gap_pattern]] = np.nan
    assert model.assign(to_collection(series)).odd.mean() <= 0.15
    assert model.assign(to_collection(series * 100)).odd.all()


def test_score_is_monotonic_and_unbounded(model):
    factors = np.array([1, 2, 10, 1e3, 1e9, 1e50])
    scores = model.outlier_score(to_collection(make_days(1, 1) * factors[:, None]))
    assert (np.diff(scores) > 0).all() and scores[-1] > 1000


def test_wrong_unit_produces_a_warning_for_the_whole_input(model):
    warning = model.assign(to_collection(make_days(30, 1) * 1000)).warning
    assert re.match("30 of 30 series are odd in the same way: about (1,[01]00|9.0) times", warning)


@pytest.mark.parametrize("n_series", [20, 300, 3000])
def test_faults_among_the_training_series_are_flagged(n_series):
    series = make_days(n_series, 0)
    series[3] *= 100
    series[6, 20:] = series[6, 20]
    model = RandomNet(2, scaling="shape").fit(series)
    assert model.odd_[[3, 6]].all() and model.odd_.sum() <= 3 + 0.02 * n_series
    assert not model.odd_[np.concatenate(model.exemplars_)].any()
    assert_array_equal(model.assign(series).odd, model.odd_)


def test_level_anomaly_is_relative_to_the_spread_of_training_levels():
    scales = 10 ** np.random.default_rng(0).uniform(-2, 2, (200, 1))
    assert RandomNet(2).fit(make_days(200, 0)).assign(5 * make_days(20, 1)).odd.all()
    assert not RandomNet(2).fit(scales * make_days(200, 0)).assign(5 * make_days(20, 1)).odd.any()


def test_level_that_is_small_relative_to_the_amplitude_is_not_compared_by_ratio():
    def make_mixed_levels(seed):
        """Shift every second series to a mean of 0.1 to 1.4. Its standard deviation is 3."""
        series = make_days(200, seed)
        means = np.random.default_rng(seed).uniform(0.1, 1.4, (100, 1))
        series[::2] += means - series[::2].mean(axis=1, keepdims=True)
        return series

    model, queries = RandomNet(2).fit(make_mixed_levels(0)), make_mixed_levels(1)[::2]
    shifted_cluster = model.labels_[0]
    assert (model.predict(queries) == shifted_cluster).all()
    near_zero = queries - queries.mean(axis=1, keepdims=True) + 0.01
    assert model.assign(np.vstack([queries, near_zero])).odd.mean() <= 0.04
    assignment = model.assign(queries + 3)
    reasons = assignment.reason[assignment.cluster == shifted_cluster]
    assert {reason.split()[0] for reason in reasons} == {"averages"}
    warning = model.assign(queries * 100).warning
    assert re.search("about (9.|1[01]0) times the model's size", warning)


def test_small_training_sets_have_a_low_false_positive_rate():
    queries = make_days(300, 99)
    false_positive_rates = [
        RandomNet(2).fit(make_days(25, seed)).assign(queries).odd.mean() for seed in range(12)
    ]
    assert np.mean(false_positive_rates) <= 0.025


@pytest.mark.parametrize("make_minority", [lambda x: x * 0, lambda x: 40 * np.roll(x, 24, axis=1)])
def test_members_of_a_small_cluster_are_not_outliers(make_minority):
    model = RandomNet(3).fit(np.vstack([make_days(60, 0), make_minority(make_days(8, 1)[::2])]))
    assert model.labels_[60:].tolist() == [2] * 4
    assert not model.odd_[60:].any()
    assert model.assign(make_minority(make_days(20, 2)[::2])).odd.mean() <= 0.2


@pytest.mark.parametrize("n_clusters", [2, 3])
@pytest.mark.parametrize("fault_count", [2, 3, 5, 12])
@pytest.mark.parametrize(
    ("inject_fault", "reason"),
    [
        (lambda x: x * 0, "constant at 0"),
        (lambda x: x * 0 + x[:, :1], "constant at"),
        (lambda x: replace_steps(x, slice(24, None), 9), "constant at 9"),
        (lambda x: -x, "averages -"),
    ],
)
def test_few_series_with_one_fault_are_flagged(inject_fault, reason, fault_count, n_clusters):
    series = make_days(300, 0)
    series[:fault_count] = inject_fault(series[:fault_count])
    model = RandomNet(n_clusters).fit(series)
    assert model.odd_[:fault_count].all() and model.odd_[fault_count:].mean() <= 0.03
    assignment = model.assign(np.vstack([series[:fault_count], inject_fault(make_days(20, 1))]))
    assert all(text.startswith(reason) for text in assignment.reason), assignment.reason


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_dozen_series_in_the_wrong_unit_are_flagged(n_clusters):
    series = make_days(300, 0)
    series[:24:2] *= 100
    model = RandomNet(n_clusters).fit(series)
    assert model.odd_[:24:2].all() and model.odd_.sum() <= 12 + 0.02 * 300


def test_dozen_shifted_series_without_a_cluster_of_their_own_are_flagged_by_most_seeds():
    series = make_days(300, 0)
    series[:24:2] = np.roll(series[:24:2], 24, axis=1)
    models = [RandomNet(2, random_state=seed).fit(series) for seed in range(5)]
    assert all(np.bincount(model.labels_).min() > 100 for model in models)
    assert np.median([model.odd_[:24:2].sum() for model in models]) == 12
    assert max(model.odd_.sum() for model in models) <= 12 + 0.02 * 300


@pytest.mark.parametrize("factor", [0.2, 1, 5])
def test_dozen_series_with_their_own_shape_and_size_are_an_ordinary_cluster(factor):
    training, queries = (factor * np.roll(make_days(2 * n, n)[::2], 24, axis=1) for n in (12, 100))
    model = RandomNet(3).fit(np.vstack([training, make_days(288, 0)]))
    assert model.labels_[:12].tolist() == [2] * 12
    # A dozen series do not span their cluster's peak times, so those at its edges may be odd.
    assert np.median(model.outlier_scores_[:12]) < 1.5 and model.odd_[:12].mean() <= 0.2
    assert model.assign(queries).odd.mean() <= 0.2


@pytest.mark.parametrize("similarity", ["pattern", "timing", "movement", "cycle", "level"])
def test_collapse_in_level_is_flagged_under_any_similarity(similarity):
    sizes = np.geomspace(1, 4, 20)
    model = RandomNet(similarity=similarity).fit(make_hourly_frame("2026-01-05", 28, 20, 0) * sizes)
    queries = make_hourly_frame("2026-01-05", 28, 20, 1) * sizes
    assert model.assign(queries).odd.mean() <= 0.1
    assert model.assign(queries / 10).odd.all()


def test_exemplar_is_typical_in_level_where_the_peak_day_has_the_most_typical_shape():
    rng, shape = np.random.default_rng(0), make_days(400, 0)[::2].mean(axis=0)
    series = shape * rng.uniform(0.8, 1.2, (100, 1)) + rng.normal(0, 1, (100, 48))
    series[0] = 1.25 * shape
    for scaling in ("auto", "shape"):
        model = RandomNet(1, similarity="timing", scaling=scaling).fit(series)
        assert not model.odd_[0]
        assert 0.2 < np.mean(series.mean(axis=1) < series[model.exemplars_[0][0]].mean()) < 0.8


def test_few_stuck_series_inside_a_diffuse_cluster_do_not_mask_each_other():
    rng = np.random.default_rng(0)
    levels, deviations = 10 ** rng.uniform(-2, 0, (2, 320, 1))
    series = levels * (1 + deviations * rng.gamma(1, size=(320, 168)))
    series[::5, :4] = series[::5, :1]
    stuck = np.repeat(np.median(series) * rng.uniform(0.9, 1.1, (20, 1)), 168, axis=1)
    model = RandomNet(1, similarity="timing", scaling="level")
    model.fit(np.vstack([stuck[:3], series[:297]]))
    assert model.odd_[:3].all() and model.assign(stuck[3:]).odd.all()


def test_duplicate_training_series_cause_no_false_positives():
    models = (RandomNet(2).fit(np.repeat(make_days(40, seed), 5, axis=0)) for seed in range(6))
    assert np.mean([model.assign(make_days(200, 9)).odd for model in models]) <= 0.04


def test_reason_names_the_channel_and_the_interval():
    names = ("vibration", *"abcdefg")
    training, queries = (
        np.stack([make_days(n, 8 * n + c) for c in range(8)], axis=1) for n in (100, 2)
    )
    queries[0, 0, 38:45] += 6 * np.hanning(9)[1:-1]
    model = RandomNet(2).fit(to_collection(training, channels=names))
    assignment = model.assign(to_collection(queries[:, ::-1], channels=names[::-1]))
    assert assignment.reason.tolist() == ["vibration: unlike its neighbours, 19:30 to 21:30", ""]


def make_hourly_frame(start, n_days, n_series, seed):
    hours = pd.date_range(start, periods=24 * n_days, freq="h")
    noise = np.random.default_rng(seed).normal(0, 0.1, (len(hours), n_series))
    daily = np.sin(2 * np.pi * hours.hour.to_numpy() / 24)[:, None]
    weekend = (hours.day_of_week.to_numpy() > 4)[:, None] * (np.arange(n_series) % 2)
    return pd.DataFrame(5 + daily + 2 * weekend + noise, hours).add_prefix("M")


def test_reasons_use_the_timestamps_of_the_input():
    model = RandomNet(2).fit(make_hourly_frame("2026-01-05", 7, 30, 0))
    queries = make_hourly_frame("2026-03-07", 7, 2, 1)
    queries.loc["2026-03-08 14:00", "M1"] = 50
    assert model.assign(queries).reason.tolist() == ["", "spike to 50 at 2026-03-08 14:00"]


def test_long_series_are_compared_by_their_folded_cycle():
    model = RandomNet(2).fit(make_hourly_frame("2026-01-05", 192, 30, 0))
    queries = make_hourly_frame("2026-01-05", 192, 2, 1)
    queries.loc[queries.index.day_of_week == 1, "M0"] = 10 - queries["M0"]
    outlier_reason, inlier_reason = model.assign(queries).reason
    assert outlier_reason.startswith("unlike its neighbours, Tue") and inlier_reason == ""


def test_stretched_series_are_compared_over_their_own_length():
    rng = np.random.default_rng(0)
    series = [make_prototypes(n)[n % 3] + rng.normal(0, 0.1, n) for n in rng.integers(70, 101, 150)]
    model = RandomNet(3).fit(series[:100])
    assert model.result().is_stretched
    assert model.assign(series[100:]).odd.mean() <= 0.04
    assert model.assign([values[::-1] for values in series[100:] if len(values) % 3 == 2]).odd.all()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scores_do_not_depend_on_the_unit(unit):
    series = make_clusters([20, 20])[0]
    expected = RandomNet(2).fit(series).outlier_scores_
    np.testing.assert_allclose(RandomNet(2).fit(series * unit).outlier_scores_, expected, atol=0.02)


@pytest.mark.parametrize("method", ["randomnet", "lstm"])
def test_format_1_model_flags_faults(method):
    model_directory = Path(__file__).parents[1] / "estimators" / "released"
    model = randomnet.load(model_directory / f"{method}-1.npz")
    with np.load(model_directory / "expected-1.npz") as file:
        series = file["series"]
    spike_reason, *other_reasons = model.assign(series).reason
    assert spike_reason == "channel 0: spike to 500 at step 3"
    assert other_reasons.count("") >= 7
    for faulty in (series * 100, series * 0):
        assert model.assign(faulty).odd.all()


@pytest.mark.parametrize("similarity", ["timing", "pattern"])
def test_level_that_is_usual_for_the_cluster_is_not_the_reason(similarity):
    rng, time = np.random.default_rng(2), np.linspace(0, 1, 56)
    high = 7 - rng.uniform(1, 4, (80, 1)) * time ** rng.uniform(1, 4, (80, 1))
    low = 1.5 + np.exp(-rng.uniform(3, 6, (80, 1)) * time) + rng.uniform(0, 0.5, (80, 1)) * time
    series = np.vstack([high, low]) + rng.uniform(-1, 1, (160, 1)) * (np.arange(160) < 80)[:, None]
    series[1:5] += 2 * np.exp(-(((time - 0.7) / 0.3) ** 2))
    series[0] = PchipInterpolator([0, 0.1, 0.31, 0.55, 0.73, 1], [6.4, 6.3, 4.5, 5.3, 7.1, 5.6])(
        time
    )
    examples = {0: "high", 10: "high", 11: "high", 100: "low", 101: "low"}
    model = RandomNet(2, similarity=similarity, scaling="shape").fit(series, examples=examples)
    reason = model.assign(series).reason[0]
    expected = (
        r"unlike its neighbours, dips to 4\.5\d* at step 17 and rebounds to 7\.\d+ at step 40"
    )
    assert re.fullmatch(
        expected if similarity == "pattern" else "unlike its neighbours, .*", reason
    )


@pytest.mark.parametrize("start", [56, 58, 301])
def test_brief_excursion_from_a_constant_is_located_exactly(start):
    rng, steps = np.random.default_rng(0), np.arange(1100)
    rates = rng.uniform(0.005, 0.05, (100, 1)) * (steps > rng.uniform(50, 800, (100, 1)))
    counts = rng.poisson(rates).cumsum(axis=1).astype(float)
    counts[0] = (steps >= start) & (steps < start + 4)
    reason = RandomNet(2).fit(counts).assign(counts).reason[0]
    assert reason == f"unlike its neighbours, step {start} to step {start + 3}"
