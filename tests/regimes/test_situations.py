"""Contrasts, slopes, gradual changes, missing values and novel states."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import Regimes
from tests.regimes.synthetic import compute_ari, make_noise

SEEDS = range(3)


def make_states(n_regimes, seed, segment_length=300):
    """Visit each regime three times, in random order."""
    rng = np.random.default_rng(seed)
    return np.repeat([rng.permutation(n_regimes) for _ in range(3)], segment_length)


def make_counter(seed):
    states = make_states(2, seed, 400)
    return np.cumsum(1 + 4 * states + 0.2 * make_noise(len(states), seed)), states


def make_reversal(seed):
    states = np.repeat([0, 1], [150, 100])
    return np.cumsum(2 * states - 1 + 0.5 * make_noise(250, seed)), states


def make_shift_on_slope(seed):
    states, noise = np.repeat([0, 1], [475, 525]), np.random.default_rng(seed).uniform(-1, 1, 1000)
    return 0.01 * np.arange(1000) + np.pi * (noise - 2 * states), states


def make_three_slopes(seed, deviation):
    states = np.repeat([0, 1, 2], [300, 400, 300])
    return np.cumsum(np.array([0.1, 0.4, 0.8])[states]) + deviation * make_noise(1000, seed), states


@pytest.mark.parametrize("n_regimes", ["auto", 3])
@pytest.mark.parametrize("levels", [[0, 10, 1000], [0, 99_990, 100_000]])
def test_large_contrast_does_not_mask_small_contrast(levels, n_regimes):
    for seed in SEEDS:
        states = make_states(3, seed)
        model = Regimes(n_regimes).fit(np.array(levels)[states] + make_noise(len(states), seed))
        assert set(model.labels_) == {0, 1, 2}
        assert compute_ari(states, model) > 0.98


def test_ten_levels_are_ten_regimes():
    states = make_states(10, 0)
    model = Regimes().fit(states + 0.1 * make_noise(len(states)))
    assert model.n_regimes_ == 10
    assert compute_ari(states, model) > 0.98


@pytest.mark.parametrize("make_recording", [make_counter, make_reversal, make_shift_on_slope])
def test_two_regimes_of_a_sloping_recording_are_recovered(make_recording, tmp_path):
    for seed in SEEDS:
        values, states = make_recording(seed)
        model = Regimes().fit(values)
        assert model.n_regimes_ == 2
        assert compute_ari(states, model) > 0.95
    model.save(tmp_path / "model.npz")
    assert (randomnet.load(tmp_path / "model.npz").predict(values) == model.labels_).all()


@pytest.mark.parametrize(
    ("n_regimes", "deviation", "min_mean_ari"), [("auto", 5, 0.85), ("auto", 30, 0.7), (3, 30, 0.7)]
)
def test_three_slopes_are_recovered(n_regimes, deviation, min_mean_ari):
    recordings = [make_three_slopes(seed, deviation) for seed in range(5)]
    scores = [compute_ari(states, Regimes(n_regimes).fit(values)) for values, states in recordings]
    assert np.mean(scores) > min_mean_ari


def test_counter_is_labelled_far_beyond_its_training_range():
    values, _ = make_counter(0)
    later_values, states = make_counter(1)
    labels = Regimes().fit(values).predict(later_values + 30 * values[-1])
    assert labels.min() == 0
    assert adjusted_rand_score(states, labels) > 0.95


def test_slight_trend_is_not_extrapolated():
    states = np.repeat([0, 1], 1000)
    model = Regimes().fit(states + np.linspace(0, 0.1, 2000) + 0.01 * make_noise(2000))
    labels = model.predict(0.03 + 0.01 * make_noise(30_000, 1))
    assert (labels == model.labels_[0]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_smoothly_rising_spread_is_one_regime(seed):
    assert not Regimes().fit_predict(np.linspace(1, 5, 10_000) * make_noise(10_000, seed)).any()


@pytest.mark.parametrize("drops_rows", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_randomly_missing_values_add_no_regime_or_gap(seed, drops_rows):
    states = make_states(3, seed)
    is_present = np.random.default_rng(seed + 1).random(len(states)) >= 0.5
    values = np.where(is_present, states + 0.1 * make_noise(len(states), seed), np.nan)
    table = pd.DataFrame({"flow": values}, pd.date_range("2026-03-01", periods=2700, freq="s"))
    model = Regimes().fit(table.dropna() if drops_rows else values)
    assert set(model.labels_) == {0, 1, 2}
    assert len(model.segments_) == np.count_nonzero(np.diff(states)) + 1


@pytest.mark.parametrize(
    ("levels", "novel_level"), [([0, 10, 20], 5), ([0, 10, 1000], 5), ([0, 10, 1000], 40)]
)
def test_level_between_two_regimes_is_one_odd_segment(levels, novel_level):
    for seed in SEEDS:
        values = np.array(levels)[make_states(3, seed)] + make_noise(2700, seed)
        segments = Regimes().fit(values).assign(novel_level + make_noise(900, 9)).segments
        assert segments.select("regime", "odd").rows() == [(-1, True)]


@pytest.mark.parametrize("window", ["auto", 3])
def test_frozen_sensor_is_one_odd_segment(window):
    values = make_states(3, 0) + 0.1 * make_noise(2700)
    frozen = np.r_[values[:150], np.full(500, values[:150].mean()), values[150:300]]
    segments = Regimes(window=window).fit(values).assign(frozen).segments
    assert segments["odd"].to_list() == [False, True, False]
    np.testing.assert_allclose(segments["start"], [0, 150, 650], atol=8)


def test_constant_regime_is_not_odd():
    states = make_states(2, 0)
    assert Regimes().fit_predict(states * (20 + make_noise(len(states)))).min() == 0
