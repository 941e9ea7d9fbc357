"""Recovery of known regimes, with default parameters unless a test sets them."""

from itertools import pairwise, product

import numpy as np
import pytest
from sklearn.base import clone

from randomnet import InputError, Regimes
from randomnet.regimes import model as regime_model
from randomnet.regimes.decoding import decode_labels
from tests.regimes.synthetic import (
    STATES,
    compute_ari,
    make_alternating_states,
    make_noise,
    make_periodic_recording,
    make_sine,
)

N_STEPS = len(STATES)
STEPS = np.arange(6000)
SWITCHES = np.flatnonzero(np.diff(STATES)) + 1
THREE_REGIME_SIGNALS = {
    "period": make_periodic_recording(),
    "level": 4 * STATES + make_noise(N_STEPS),
    "low-contrast level": 1.5 * STATES + make_noise(N_STEPS),
    "variance": 3.0**STATES * make_noise(N_STEPS),
    "period with drift": make_periodic_recording() + make_noise(N_STEPS, 1).cumsum() / 15,
    "one channel of nine": np.vstack(
        [
            make_noise((5, N_STEPS), 1),
            make_periodic_recording(),
            make_noise((3, N_STEPS), 2).cumsum(1),
        ]
    ),
    "large offset": 1e9 + STATES + 0.1 * make_noise(N_STEPS),
    "spikes": np.where(np.arange(N_STEPS) % 997 == 500, 1e6, make_periodic_recording()),
}
ONE_REGIME_SIGNALS = {
    "constant": np.ones(2000),
    "noise": make_noise(6000),
    "noise in three channels": make_noise((3, 3000)),
    "noise with a spike": np.where(STEPS == 3000, 1e6, make_noise(6000, 1)),
    "counts": np.random.default_rng(0).poisson(0.5, 4000),
    "noisy sine": make_sine([40] * 5000),
    "non-integer period": np.sin(2 * np.pi * STEPS / 50.3),
    "long period": np.sin(2 * np.pi * STEPS / 333),
    "six cycles": np.sin(2 * np.pi * STEPS / 1000),
    "trend": STEPS / 500 + make_noise(6000),
    "random walk": make_noise(6000).cumsum(),
}


@pytest.mark.parametrize("signal_name", THREE_REGIME_SIGNALS)
def test_auto_recovers_three_regimes(signal_name):
    model = Regimes().fit(THREE_REGIME_SIGNALS[signal_name])
    assert (model.n_regimes_, len(model.segments_)) == (3, 5)
    assert compute_ari(STATES, model) > 0.96
    assert model.labels_[0] == 0  # Regime 0 has the most steps.


@pytest.mark.parametrize("signal_name", ONE_REGIME_SIGNALS)
def test_signal_without_switches_is_one_regime(signal_name):
    model = Regimes().fit(ONE_REGIME_SIGNALS[signal_name])
    assert model.n_regimes_ == 1
    assert not model.labels_.any()


def test_white_noise_is_one_regime_for_all_seeds():
    assert [Regimes().fit(make_noise(1500, seed)).n_regimes_ for seed in range(30)] == [1] * 30


@pytest.mark.parametrize(("min_length", "max_length"), [(60, 200), (12, 40)])
def test_short_recurring_segments_are_recovered(min_length, max_length):
    states = make_alternating_states(120, min_length, max_length)
    model = Regimes().fit(8 * states + make_noise(len(states)))
    assert (model.n_regimes_, len(model.segments_)) == (2, 120)
    assert compute_ari(states, model) > 0.9


def test_high_contrast_split_does_not_mask_finer_split():
    """The states are off, on, and on with vibration."""
    states = np.repeat([0, 1, 0, 1, 2, 1, 0, 1, 0, 2, 1, 0], 800)
    flow = np.array([0.5, 12, 11.5])[states] + np.array([0.1, 0.5, 0.6])[states] * make_noise(9600)
    vibration = np.array([0.05, 0.5, 0.7])[states] * make_noise(9600, 1)
    vibration += 2 * (states == 2) * np.sin(np.arange(9600) / 6)
    for seed in range(3):
        assert (
            compute_ari(states, Regimes(random_state=seed).fit(np.array([flow, vibration]))) > 0.98
        )


def test_daily_cycle_is_not_split_by_phase():
    states = np.repeat([0, 1, 0, 1], np.array([40, 20, 35, 15]) * 48)
    daily_profile = np.exp(-(((np.arange(len(states)) % 48 - 26) / 8) ** 2))
    assert (
        compute_ari(
            states,
            Regimes().fit(daily_profile * (5 - 3 * states) + 0.2 * make_noise(len(daily_profile))),
        )
        > 0.95
    )


@pytest.mark.parametrize("signal_name", ["level", "period"])
def test_rare_state_outside_uniform_sample_is_recovered(signal_name):
    states = np.zeros(150_000, int)
    states[41_000:41_400] = states[120_000:120_300] = 1
    values = (
        6 * states + make_noise(len(states))
        if signal_name == "level"
        else make_periodic_recording(states)
    )
    assert compute_ari(states, Regimes().fit(values)) > 0.95


@pytest.mark.parametrize(
    ("values", "max_error"),
    [(THREE_REGIME_SIGNALS["period"], 15), (THREE_REGIME_SIGNALS["level"], 3)],
)
def test_boundary_error_is_much_smaller_than_window(values, max_error):
    starts = Regimes(3, window=100).fit(values).segments_["start"].to_numpy()
    assert abs(starts[1:] - SWITCHES).max() <= max_error


def test_long_window_recovers_three_levels_for_all_seeds():
    for seed in range(12):
        assert (
            compute_ari(
                STATES, Regimes(3, window=100, random_state=seed).fit(THREE_REGIME_SIGNALS["level"])
            )
            > 0.97
        )


def test_noiseless_steps_give_exact_boundaries():
    assert Regimes().fit(STATES).segments_["start"].to_list() == [0, *SWITCHES]


@pytest.mark.parametrize("n_regimes", [1, 2, 7])
def test_specified_n_regimes_is_returned_for_noise(n_regimes):
    assert set(Regimes(n_regimes).fit_predict(make_noise(2000))) == set(range(n_regimes))


def test_large_n_regimes_does_not_make_the_recording_odd():
    assert Regimes(50).fit_predict(make_noise(3000)).min() == 0


def test_specified_n_regimes_splits_drift_by_level():
    trend = STEPS / 300 + make_noise(6000)
    labels = Regimes(2).fit_predict(trend)
    assert abs(trend[labels == 0].mean() - trend[labels == 1].mean()) > 8


def test_result_is_independent_of_thread_count_and_chunk_size(monkeypatch):
    model = Regimes(n_jobs=2).fit(THREE_REGIME_SIGNALS["variance"])
    assert (
        clone(model)
        .set_params(n_jobs=1)
        .fit(THREE_REGIME_SIGNALS["variance"])
        .segments_.equals(model.segments_)
    )
    monkeypatch.setattr(regime_model, "_CHUNK_WINDOWS", 37)
    chunked = model.assign(THREE_REGIME_SIGNALS["variance"])
    assert (chunked.labels == model.labels_).all()
    np.testing.assert_allclose(chunked.segments["confidence"], model.segments_["confidence"])


def test_confidence_decreases_with_regime_overlap():
    def compute_min_confidence(level_difference):
        return (
            Regimes(3, window=10)
            .fit(level_difference * STATES + make_noise(N_STEPS))
            .segments_["confidence"]
            .min()
        )

    assert 0.3 < compute_min_confidence(0.8) < 0.9 < 0.98 < compute_min_confidence(8) <= 1


def test_viterbi_matches_exhaustive_search():
    costs, run_indices = make_noise((7, 3)), np.array([0, 0, 0, 0, 1, 1, 1])

    def compute_path_cost(path):
        switches = sum(a != b for a, b in pairwise(path)) - (path[3] != path[4])
        return costs[range(7), path].sum() + 0.8 * switches

    assert tuple(decode_labels(costs, run_indices, 0.8)) == min(
        product(range(3), repeat=7), key=compute_path_cost
    )


@pytest.mark.parametrize(
    ("options", "values", "expected_message"),
    [
        ({}, make_noise(20), "too short.*has 20"),
        ({}, np.full(500, np.nan), "too short"),
        ({"window": 200}, make_noise(500), "too short.*shorter window"),
        ({"window": 2}, make_noise(500), "2 steps"),
        ({"window": "2s"}, make_noise(500), "no dates"),
        ({"n_regimes": 0}, make_noise(500), "n_regimes"),
        ({"n_regimes": 2}, np.ones(500), "does not vary"),
        ({}, np.r_[make_noise(500), np.inf], "infinity at step 500"),
        ({}, "pump.csv", "file name"),
        ({}, make_noise((300, 400)), "256 channels"),
        ({}, [make_noise((2, 500)), make_noise((3, 500))], "Recording 1"),
    ],
)
def test_invalid_input_raises_input_error(options, values, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Regimes(**options).fit(values)
