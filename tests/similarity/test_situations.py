"""Typical datasets, clustered with the default parameters."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from randomnet import RandomNet, SeriesCollection
from tests.shapes import make_clusters, make_hourly_meters, make_market_prices

SEEDS = range(2)


def make_daily_peaks(rng, n_series=300):
    groups = np.arange(n_series) % 3
    offsets = np.linspace(0, 24, 96) - np.array([7, 13, 19])[groups, None]
    return 1 + 2 * np.exp(-((offsets / 2.5) ** 2)) + 0.3 * rng.normal(size=offsets.shape), groups


def make_seasonal_waves():
    season = np.arange(400) % 4
    return np.cos(2 * np.pi * (np.arange(104) / 52 - season[:, None] / 4)), season


def make_returns(rng):
    prices, sectors = make_market_prices(rng)
    return np.diff(np.log(prices)), sectors


def make_sparse_sales(rng):
    waves, season = make_seasonal_waves()
    return rng.poisson(np.exp(waves + rng.normal(-0.5, 0.8, (400, 1)))), season


def make_days_with_zero_series(rng):
    days, groups = make_daily_peaks(rng)
    return np.vstack([days, np.zeros((30, 96))]), np.r_[groups, [3] * 30]


def make_duplicated_days(rng):
    return tuple(np.repeat(array, 5, axis=0) for array in make_daily_peaks(rng, 60))


def make_complementary_gaps(rng):
    days, groups = make_daily_peaks(rng)
    days[::2, :38] = days[1::2, -38:] = np.nan
    return days, groups


def make_forty_groups(rng):
    groups = np.arange(1600) % 40
    return rng.normal(size=(40, 96)).cumsum(axis=1)[groups] + rng.normal(0, 0.5, (1600, 96)), groups


def make_inactive_days(rng):
    groups, slots = rng.choice(3, 1500, p=[0.65, 0.27, 0.08]), np.arange(48)
    days = np.array([1 + 3 * ((slots > 15) & (slots < 37)), np.ones(48), np.full(48, 0.02)])
    return days[groups] * rng.lognormal(3, 0.8, (1500, 1)) * rng.normal(1, 0.08, (1500, 48)), groups


def make_unequal_spans(rng):
    hours, groups = pd.date_range("2021-01-01", periods=24 * 300, freq="h"), np.arange(60) % 3
    hour, is_working = hours.hour.to_numpy(), hours.day_of_week.to_numpy() < 5
    active_masks = [(hour > 8) & (hour < 17) & is_working, hour > 17, hour < 6]
    series = []
    for group, n_days in zip(groups, rng.choice([30, 90, 300], 60), strict=True):
        full_series = pd.Series(rng.normal(1 + 2 * active_masks[group], 0.3), hours)
        series.append(full_series[24 * rng.integers(301 - n_days) :][: 24 * n_days])
    return series, groups


def make_cylinder_bell_funnel(rng):
    groups, steps = np.arange(600) % 3, np.arange(128)
    start = rng.integers(16, 32, (600, 1))
    progress = (steps - start) / rng.integers(32, 96, (600, 1))
    shapes = np.choose(groups[:, None], [1, progress, 1 - progress]) * (
        (progress >= 0) & (progress <= 1)
    )
    return rng.normal(6, 1, (600, 1)) * shapes + rng.normal(size=(600, 128)), groups


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "make_dataset",
    [
        make_market_prices,
        make_returns,
        make_sparse_sales,
        make_days_with_zero_series,
        make_duplicated_days,
        make_complementary_gaps,
        make_forty_groups,
        make_inactive_days,
        make_unequal_spans,
    ],
)
def test_groups_are_recovered(make_dataset, seed):
    series, groups = make_dataset(np.random.default_rng(seed))
    model = RandomNet(random_state=seed).fit(series)
    assert model.n_clusters_ == groups.max() + 1
    assert adjusted_rand_score(groups, model.labels_) > 0.9
    assert model.structure_ == "groups"


@pytest.mark.parametrize("seed", SEEDS)
def test_cylinder_bell_funnel_is_recovered(seed):
    series, groups = make_cylinder_bell_funnel(np.random.default_rng(seed))
    model = RandomNet(random_state=seed).fit(series)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(groups, model.labels_) > 0.9
    assert model.structure_ == "groups"


def make_two_frequencies(rng, n_series=200):
    groups, phases = np.arange(n_series) % 2, rng.random((n_series, 1))
    waves = np.sin(2 * np.pi * (np.arange(128) / 128 * (8 + 8 * groups[:, None]) + phases))
    return rng.normal(0.8 * waves), groups


def make_signed_bumps(rng, n_series=400):
    groups, offsets = np.arange(n_series) % 2, np.arange(128) - rng.uniform(20, 108, (n_series, 1))
    return rng.normal((2 - 4 * groups[:, None]) * np.exp(-((offsets / 5) ** 2)), 0.6), groups


def make_skewed_noise(rng, n_series=400):
    groups = np.arange(n_series) % 2
    return (1 - 2 * groups[:, None]) * (rng.gamma(2, 1, (n_series, 128)) - 2), groups


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "make_dataset", [make_two_frequencies, make_signed_bumps, make_skewed_noise]
)
def test_noisy_unaligned_patterns_are_groups(make_dataset, seed):
    series, groups = make_dataset(np.random.default_rng(seed))
    model = RandomNet(random_state=seed).fit(series)
    assert (model.n_clusters_, model.structure_, model.similarity_) == (2, "groups", "pattern")
    assert adjusted_rand_score(groups, model.labels_) > 0.9
    assert max(model.k_scores_, key=model.k_scores_.get) == 2


@pytest.mark.parametrize("seed", SEEDS)
def test_sinusoids_are_recovered_under_heavy_noise(seed):
    waves, season = make_seasonal_waves()
    model = RandomNet().fit(np.random.default_rng(seed).normal(waves, 2.5))
    assert model.n_clusters_ == 4
    assert adjusted_rand_score(season, model.labels_) >= 0.85


@pytest.mark.parametrize("is_dated", [False, True])
@pytest.mark.parametrize(
    ("n_days", "size_spread", "noise"),
    [(1, 0.6, 0.4), (7, 0.6, 0.15), (7, 0.6, 0.8), (14, 0.3, 0.15), (70, 0.6, 0.15)],
)
def test_meters_cluster_by_peak_hour_regardless_of_amplitude(n_days, size_spread, noise, is_dated):
    data, groups = make_hourly_meters(np.random.default_rng(0), n_days, size_spread, noise)
    labels = RandomNet().fit_predict(data if is_dated else data.values)
    assert adjusted_rand_score(groups, labels) > 0.9


def make_duplicated_noise(rng):
    return np.repeat(rng.normal(size=(100, 96)), 3, axis=0)


def make_two_sampling_rates(rng):
    days = make_daily_peaks(rng)[0][1::3]
    days[::2, np.arange(96) % 4 > 0] = np.nan
    return days


def make_random_walks(rng):
    return rng.normal(size=(300, 200)).cumsum(axis=1)


def make_independent_prices(rng):
    return np.exp(rng.normal(4, 1, (200, 1)) + 0.01 * rng.normal(size=(200, 500)).cumsum(axis=1))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "make_dataset",
    [make_duplicated_noise, make_two_sampling_rates, make_random_walks, make_independent_prices],
)
def test_unstructured_data_gives_one_cluster(make_dataset, seed):
    model = RandomNet().fit(make_dataset(np.random.default_rng(seed)))
    assert (model.n_clusters_, model.structure_) == (1, "none")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("varied_property", ["level", "size"])
def test_one_shape_that_varies_smoothly_is_a_continuum(varied_property, seed):
    rng = np.random.default_rng(seed)
    amount, shape = np.sort(rng.uniform(1, 3, (300, 1)), axis=0), np.sin(np.linspace(0, 12, 96))
    model = RandomNet().fit(
        rng.normal(shape + amount if varied_property == "level" else shape * amount, 0.1)
    )
    assert model.structure_ == "continuum"
    boundaries = np.flatnonzero(np.diff(model.labels_))
    assert model.confidence_[boundaries].mean() < min(0.75, np.median(model.confidence_))


@pytest.mark.parametrize("sizes", [[2, 2], [3, 2], [3, 3], [4, 3]])
def test_well_separated_groups_are_recovered_from_few_series(sizes):
    series, groups = make_clusters(sizes)
    assert adjusted_rand_score(groups, RandomNet().fit_predict(series)) == 1


def test_reaching_max_clusters_is_reported():
    series, _ = make_clusters([20] * 6)
    assert RandomNet(max_clusters=4).fit(series).result().reached_max_clusters
    assert not RandomNet().fit(series).result().reached_max_clusters


def test_dated_series_of_one_step_keep_their_channels():
    values = np.random.default_rng(0).normal(size=(40, 2, 1))
    data = SeriesCollection(values, times=np.array(["2024-03-09"], "M8[us]"))
    assert RandomNet(2).fit(data).cluster_centers_.shape == (2, 2, 1)
