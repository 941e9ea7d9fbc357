"""Collections with a plain answer, under the defaults: the similarity, k and the structure."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import RandomNet
from randomnet.errors import format_message
from randomnet.report.summary import describe_clusters
from randomnet.series.cycles import find_cycle
from randomnet.series.time_axis import TimeAxis
from tests.shapes import make_clusters, make_hourly_meters

SEEDS = range(2)


def make_daily_profiles(rng, classes, n_days=7):
    offsets = np.arange(24 * n_days) % 24 - np.array([7, 13, 19])[classes, None]
    return (0.5 + 2 * np.exp(-(offsets**2) / 8)) * rng.lognormal(0, 0.15, offsets.shape)


def make_peak_times(rng, k):
    """Peak times with ``k`` modes that are six standard deviations apart."""
    classes = np.arange(50 * k) % k
    peaks = 8 + 80 / k * (classes + 0.5 + rng.normal(size=len(classes)) / 6)
    return rng.normal(1 + 3 * np.exp(-((np.arange(96) - peaks[:, None]) ** 2) / 32), 0.15), classes


def make_gaussian_clusters(rng, k):
    """Spherical clusters in 16 dimensions whose centres are six standard deviations apart."""
    classes = np.arange(50 * k) % k
    cosines = 2**0.5 * np.cos(np.pi * np.outer(np.arange(1, 17), np.linspace(0, 1, 96)))
    basis = np.linalg.qr(rng.normal(size=(16, 16)))[0] @ cosines
    return rng.normal(rng.normal(np.eye(16)[classes] * 6 / 2**0.5) @ basis, 0.3), classes


@pytest.mark.parametrize("make_groups", [make_peak_times, make_gaussian_clusters])
def test_the_true_k_of_touching_groups_is_selected(make_groups):
    counts = range(2, 16)
    selected = [
        RandomNet().fit(make_groups(np.random.default_rng(k), k)[0]).n_clusters_ for k in counts
    ]
    assert np.mean(np.equal(selected, counts)) >= 0.85


def test_gaussian_clusters_are_recovered_nearly_as_well_as_by_kmeans():
    collections = [make_gaussian_clusters(np.random.default_rng(seed), 12) for seed in range(3)]
    scores = [
        adjusted_rand_score(classes, RandomNet(12).fit_predict(series))
        for series, classes in collections
    ]
    assert np.mean(scores) > 0.93 and min(scores) >= 0.85


def make_two_sizes(rng):
    classes = np.arange(100) % 2
    return make_daily_profiles(rng, 0 * classes) * 20.0 ** classes[:, None], classes


def make_three_levels(rng):
    classes = np.arange(90) % 3
    return 10.0 ** classes[:, None] * rng.normal(1, 0.1, (90, 96)), classes


def make_two_noise_levels(rng):
    classes = np.arange(80) % 2
    return rng.normal(0, 20.0 ** classes[:, None], (80, 128)), classes


def make_two_days_of_seven(rng):
    classes = np.arange(120) % 3
    offsets = np.arange(168) - rng.integers(121, size=(120, 1))
    return np.where(
        (offsets >= 0) & (offsets < 48), make_daily_profiles(rng, classes), np.nan
    ), classes


def make_undated_years(rng):
    classes, days = np.arange(140) % 2, np.arange(365)
    is_weekend = (days + rng.integers(7, size=(140, 1))) % 7 >= 5
    seasons = (2 - 4 * classes[:, None]) * np.cos(2 * np.pi * days / 365)
    return rng.normal(10 + seasons - 4 * is_weekend, 0.5), classes


def make_one_channel_among_noise(rng):
    series, classes = make_clusters([40] * 3, 96, 0.3, rng.integers(100))
    return np.concatenate([rng.normal(size=(120, 30, 96)), series[:, None]], axis=1), classes


def make_one_channel_among_walks(rng):
    series, classes = make_clusters([50] * 3, 100, 0.3, rng.integers(100))
    values = rng.normal(size=(150, 8, 100)).cumsum(axis=2) * 10.0 ** rng.integers(-1, 3, (8, 1))
    values[:, 3] = series
    return values, classes


def make_stable_and_variable_subjects(rng):
    classes = np.arange(200) % 2
    trends = rng.normal(50, 8, (200, 1)) + rng.normal(0, 0.5, (200, 1)) * np.arange(12)
    return rng.normal(trends, 1 + 4 * classes[:, None]), classes


def make_trajectories(rng):
    classes = np.arange(160) % 4
    angles = rng.normal(classes[:, None] * np.pi / 2, 0.2)
    distances = np.arange(96, -1, -1) * rng.uniform(0.08, 0.2, (160, 1))
    drift = rng.normal(0, 0.03, (160, 2, 97)).cumsum(axis=2)[..., ::-1]
    return np.stack(
        [46 + distances * np.sin(angles), 11 + distances * np.cos(angles)], 1
    ) + drift, classes


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "make_groups",
    [
        make_two_sizes, make_three_levels, make_two_noise_levels, make_two_days_of_seven,
        make_undated_years, make_one_channel_among_noise, make_one_channel_among_walks,
    ],
)  # fmt: skip
def test_plain_groups_and_their_number_are_found(make_groups, seed):
    series, classes = make_groups(np.random.default_rng(seed))
    model = RandomNet().fit(series)
    assert (model.n_clusters_, model.structure_) == (classes.max() + 1, "groups")
    assert adjusted_rand_score(classes, model.labels_) >= 0.85


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("make_groups", [make_stable_and_variable_subjects, make_trajectories])
def test_plain_groups_are_found_with_k_given(make_groups, seed):
    series, classes = make_groups(np.random.default_rng(seed))
    assert adjusted_rand_score(classes, RandomNet(classes.max() + 1).fit_predict(series)) >= 0.85


def make_short_series_with_gaps(rng):
    values = rng.lognormal(rng.normal(size=(250, 1)), 0.3, (250, 4))
    values[:, 1:][rng.random((250, 3)) < 0.3] = np.nan
    return values


def make_moving_peak(rng):
    return rng.normal(np.exp(-((np.arange(96) - rng.uniform(15, 80, (300, 1))) ** 2) / 72), 0.05)


def make_varying_frequency(rng):
    return rng.normal(np.sin(2 * np.pi * rng.uniform(2, 8, (300, 1)) * np.arange(128) / 128), 0.1)


POPULATIONS = {
    "sparse counts": (lambda rng: rng.poisson(0.02, (300, 100)), {"none", "continuum"}),
    "lognormal noise": (lambda rng: rng.lognormal(0, 1.5, (200, 96)), {"none"}),
    "few random walks": (lambda rng: rng.normal(size=(30, 200)).cumsum(axis=1), {"none"}),
    "one profile": (lambda rng: make_daily_profiles(rng, np.zeros(200, int)), {"none"}),
    "short series with gaps": (make_short_series_with_gaps, {"none", "continuum"}),
    "moving peak": (make_moving_peak, {"continuum"}),
    "varying frequency": (make_varying_frequency, {"continuum"}),
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", POPULATIONS)
def test_one_population_is_not_called_groups(name, seed):
    make_series, structures = POPULATIONS[name]
    model = RandomNet().fit(make_series(np.random.default_rng(seed)))
    assert model.structure_ in structures
    assert (model.n_clusters_ == 1) == (model.structure_ == "none")


@pytest.mark.parametrize("seed", range(5))
def test_white_noise_has_no_alternatives(seed):
    series = np.random.default_rng(seed).normal(size=(60, 96))
    model = RandomNet().fit(series)
    assert model.alternatives(series) == []
    assert "other" not in " ".join(map(format_message, describe_clusters(model.result())))


@pytest.mark.parametrize("n_series", [200, 900])
def test_an_alternative_labels_every_series_by_the_other_factor(rng, n_series, tmp_path):
    data, profiles = make_hourly_meters(rng, 7, size_spread=0, n_series=n_series)
    sizes = np.arange(n_series) // 4 % 2
    series = data.values * 30.0 ** sizes[:, None, None]
    model = RandomNet(2, similarity="level").fit(series)
    assert adjusted_rand_score(sizes, model.labels_) == 1
    model.save(tmp_path / "model.npz")
    for fitted in (model, randomnet.load(tmp_path / "model.npz")):
        assert np.array_equal(fitted.predict(series), model.labels_)
        alternative = fitted.alternatives(series)[0]
        # Each profile lies whole in one of its clusters.
        assert len(set(zip(profiles, alternative.labels, strict=True))) == 4
        assert alternative.n_clusters == 2
        assert alternative.comparison in alternative.description


def test_the_model_keeps_only_the_views_of_its_blend(rng):
    series, _ = make_three_levels(rng)
    assert RandomNet(3, similarity="level").fit(series).transform(series).shape[1] <= 16


def test_the_sampling_interval_is_not_taken_for_a_cycle(rng):
    series = rng.normal(np.linspace(0, 9, 58) * rng.uniform(0.5, 2, (150, 1)), 0.1)
    series[3:, np.arange(58) % 5 != 2] = np.nan
    assert find_cycle(series[:, None], TimeAxis(58), 2) is None


def test_only_the_summary_of_a_continuum_names_an_alternative_continuum(rng):
    data, _ = make_hourly_meters(rng, 7, size_spread=0, n_series=120)
    series = data.values * 30.0 ** (np.arange(120) // 4 % 2)[:, None, None]
    result = RandomNet(2, similarity="level").fit(series).result()
    alternatives = [result.alternatives[0]._replace(structure="continuum")]
    for structure in ("continuum", "groups"):
        sentences = describe_clusters(
            replace(result, structure=structure, alternatives=alternatives)
        )
        text = " ".join(format_message(sentence, str) for sentence in sentences)
        assert (alternatives[0].comparison in text) == (structure == "continuum")
