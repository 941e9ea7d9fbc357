"""Tables, gaps, multiple recordings, and saved models."""

import doctest
import tracemalloc
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import InputError, Regimes
from randomnet.estimators import regimes
from tests.regimes.synthetic import (
    STATES,
    compute_ari,
    make_alternating_states,
    make_noise,
    make_periodic_recording,
    make_pump_table,
    make_sine,
)


@pytest.fixture(scope="module")
def fitted_and_loaded(tmp_path_factory):
    path, model = (
        tmp_path_factory.mktemp("model") / "model.npz",
        Regimes().fit(make_periodic_recording()),
    )
    model.save(path)
    return model, randomnet.load(path)


def test_docstring_example():
    assert tuple(doctest.testmod(regimes)) == (0, 4)


def test_table_is_one_recording_with_channels_and_timestamps():
    model = Regimes(window="30s").fit(make_pump_table())
    assert model.window_ == 30
    assert model.labels_.shape == STATES.shape
    assert model.segments_.drop("confidence").row(1) == (
        "0", datetime(2026, 3, 1, 0, 15), datetime(2026, 3, 1, 0, 26, 40), 700, 1, False, 900, 1600,
    )  # fmt: skip


def test_segments_preserve_time_zone():
    start = Regimes().fit(make_pump_table().tz_localize("Europe/Paris")).segments_["start"][1]
    assert start.isoformat() == "2026-03-01T00:15:00+01:00"


def test_channels_are_matched_by_name():
    model = Regimes().fit(make_pump_table())
    assert (model.predict(make_pump_table()[["volts", "flow"]]) == model.labels_).all()
    with pytest.raises(InputError, match="volts"):
        model.predict(make_pump_table().rename(columns={"volts": "amps"}))
    with pytest.raises(InputError, match="step"):
        model.predict(make_pump_table().iloc[::5])


def test_multiple_recordings_share_regimes():
    states = [np.repeat([0, 1], 700), np.repeat([2, 0], 600), np.ones(500, int)]
    model = Regimes().fit(dict(zip("abc", map(make_periodic_recording, states), strict=True)))
    assert [len(labels) for labels in model.labels_] == [1400, 1200, 500]
    assert model.segments_.select("recording", "regime").rows() == [
        ("a", 0), ("a", 1), ("b", 2), ("b", 0), ("c", 1),
    ]  # fmt: skip


def test_long_gap_is_unlabelled_and_short_gaps_are_interpolated():
    values, expected = make_periodic_recording(), STATES.copy()
    values[::23] = values[1900:2200] = np.nan
    expected[1900:2200] = -1
    model = Regimes().fit(values)
    assert np.flatnonzero(model.labels_ < 0).tolist() == list(range(1900, 2200))
    assert compute_ari(expected, model) > 0.96
    assert not model.segments_["odd"].any()


def test_missing_rows_are_a_gap():
    table = make_pump_table()
    segments = Regimes().fit(table.drop(table.index[300:600])).segments_
    assert segments.select("duration", "regime").rows()[:3] == [(300, 0), (300, -1), (300, 0)]


def test_windows_do_not_span_long_gaps():
    """A window across the gap would mark the adjacent steps as odd."""
    model = Regimes(2, window=20).fit(np.repeat([0, 9], 600) + make_noise(1200))
    labels = model.predict(np.r_[make_noise(300), [np.nan] * 21, 9 + make_noise(300, 1)])
    assert (labels == np.repeat([model.labels_[0], -1, model.labels_[-1]], [300, 21, 300])).all()


@pytest.mark.parametrize("missing_steps", [slice(None), slice(2000)])
def test_low_coverage_channel_is_excluded(missing_steps, tmp_path):
    values = np.vstack([make_noise(len(STATES), 1), make_periodic_recording()])
    values[0, missing_steps] = np.nan
    model = Regimes().fit(values)
    assert model.channels_ == [1]
    assert compute_ari(STATES, model) > 0.96
    model.save(tmp_path / "model.npz")
    assert (randomnet.load(tmp_path / "model.npz").predict(values) == model.labels_).all()


def test_channel_with_lower_sampling_rate_is_used():
    low_rate_channel = np.where(
        np.arange(len(STATES)) % 10, np.nan, 5 * STATES + 0.2 * make_noise(len(STATES))
    )
    assert (
        compute_ari(
            STATES, Regimes(3).fit(np.vstack([make_noise(len(STATES), 1), low_rate_channel]))
        )
        > 0.95
    )


def test_loaded_model_predicts_like_fitted_model(fitted_and_loaded):
    model, loaded = fitted_and_loaded
    assert type(loaded) is Regimes
    assert (loaded.predict(make_periodic_recording()) == model.labels_).all()
    states = np.repeat([2, 0, 1], 800)
    labels = loaded.predict(make_periodic_recording(states, seed=5))
    assert (labels == states).mean() > 0.98
    assert labels.min() == 0


@pytest.mark.parametrize(
    "novel_values",
    [
        make_sine([6] * 600),
        make_sine([30] * 600) + 4,
        3 * make_sine([30] * 600),
        make_noise(600),
        np.zeros(600),
    ],
    ids=["period", "level", "variance", "noise", "constant"],
)
def test_novel_segment_is_flagged_odd(fitted_and_loaded, novel_values):
    segmentation = fitted_and_loaded[1].assign(
        np.r_[make_sine([30] * 900, 1), novel_values, make_sine([12] * 900, 2)]
    )
    assert segmentation.segments.select("regime", "odd").rows() == [
        (0, False),
        (-1, True),
        (1, False),
    ]
    assert adjusted_rand_score(np.repeat([0, 1, 2], [900, 600, 900]), segmentation.labels) > 0.85


def test_predict_requires_fit_and_one_full_window(fitted_and_loaded):
    with pytest.raises(NotFittedError):
        Regimes().predict(make_noise(500))
    with pytest.raises(InputError, match="too short"):
        fitted_and_loaded[1].predict(make_noise(8))


def test_load_rejects_inconsistent_model(tmp_path):
    model = Regimes().fit(make_pump_table())
    model.model_ = replace(model.model_, channels=(0, 7))
    model.save(tmp_path / "model.npz")
    with pytest.raises(InputError, match=r"model\.npz"):
        randomnet.load(tmp_path / "model.npz")


def test_assign_memory_per_step_is_bounded_for_short_window():
    states = make_alternating_states(40, 200, 400)
    values = (5 * states + make_noise(len(states))).astype(np.float32)
    model, peaks = Regimes(2, window=4, n_jobs=1).fit(values), []
    for long_values in (np.resize(values, 600_000), np.resize(values, 1_600_000)):
        tracemalloc.start()
        model.assign(long_values)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 1_000_000 < 12  # Bytes per step.
