"""New data is matched to a model by the local calendar, or rejected."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from randomnet import InputError, RandomNet, read, write_report
from randomnet.report.terminal import print_diagnostics
from randomnet.series.matching import match_steps
from randomnet.series.time_axis import UNRECORDED_ZONE

GROUPS = np.arange(36) % 3
ZONES = [None, "Asia/Tokyo", "America/New_York", "Europe/Berlin", "Asia/Kolkata", "UTC"]


def make_daily_profiles(times):
    return [np.cos(2 * np.pi * (times.hour / 24 - group / 3)) for group in range(3)]


def make_weekly_profiles(times):
    is_open = (times.hour > 8) & (times.hour < 18) | (times.freqstr == "D")
    return [is_open * 1.0, is_open & (times.day_of_week < 5), is_open & (times.day_of_week > 4)]


def make_yearly_profiles(times):
    return [np.cos(2 * np.pi * (times.day_of_year / 365 - group / 3)) for group in range(3)]


def make_meters(make_profiles, start, periods, freq, tz=None):
    times = pd.date_range(start, periods=periods, freq=freq, tz=tz)
    noise = np.random.default_rng(periods).normal(0, 0.1, (periods, len(GROUPS)))
    return pd.DataFrame(np.array(make_profiles(times), float)[GROUPS].T + noise, times).add_prefix(
        "meter "
    )


@cache
def fit_model(*arguments):
    model = RandomNet(3, n_jobs=1).fit(make_meters(*arguments))
    assert len(set(zip(GROUPS, model.labels_, strict=True))) == 3
    return model


@pytest.mark.parametrize("start", ["2024-03-09", "2024-01-06", "2023-12-30", "2024-01-03 13:00"])
def test_a_week_from_another_weekday_wraps_around(start):
    model = fit_model(make_weekly_profiles, "2024-01-01", 168, "h", None)
    assert_array_equal(
        model.predict(make_meters(make_weekly_profiles, start, 168, "h")), model.labels_
    )


@pytest.mark.parametrize("make_profiles", [make_yearly_profiles, make_weekly_profiles])
def test_a_year_from_april_keeps_seasons_and_weekdays(make_profiles):
    model = fit_model(make_profiles, "2021-01-01", 365, "D", None)
    assert_array_equal(
        model.predict(make_meters(make_profiles, "2024-04-01", 365, "D")), model.labels_
    )


@pytest.mark.parametrize("start", ["2024-01-01", "2024-07-01"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_zones_are_matched_by_local_time(zone, start):
    for training_zone in (None, "Europe/Berlin"):
        model = fit_model(make_daily_profiles, "2024-01-01", 168, "h", training_zone)
        assert_array_equal(
            model.predict(make_meters(make_daily_profiles, start, 168, "h", zone)), model.labels_
        )


def test_the_same_instants_in_utc_are_matched_and_others_rejected():
    arguments = (make_daily_profiles, "2024-01-01", 168, "h", "America/New_York")
    model = fit_model(*arguments)
    assert_array_equal(model.predict(make_meters(*arguments).tz_convert("UTC")), model.labels_)
    with pytest.raises(InputError, match="America/New_York and the data's in UTC"):
        model.predict(
            make_meters(make_daily_profiles, "2024-02-05", *arguments[2:]).tz_convert("UTC")
        )


def test_a_longer_step_inside_the_models_dates_is_rejected():
    model = fit_model(make_daily_profiles, "2024-01-01", 192, "15min", None)
    with pytest.raises(InputError, match="4 times as long"):
        model.predict(make_meters(make_daily_profiles, "2024-01-01", 48, "h"))


def test_a_week_without_its_weekend_is_rejected():
    model = fit_model(make_weekly_profiles, "2024-01-01", 168, "h", None)
    with pytest.raises(InputError, match="the same weekdays"):
        model.predict(make_meters(make_weekly_profiles, "2024-02-05", 120, "h"))


def test_a_dated_day_is_matched_to_split_days():
    days = read(make_meters(make_daily_profiles, "2024-01-01", 48, "h"), split="1d")
    model = RandomNet(3).fit(days)
    assert_array_equal(
        model.predict(make_meters(make_daily_profiles, "2024-05-05 08:00", 24, "h")),
        model.labels_[::2],
    )


@pytest.mark.parametrize(
    ("make_profiles", "periods", "freq", "max_rejections"),
    [
        (make_daily_profiles, 24, "h", 0),
        (make_daily_profiles, 12, "h", 20),
        (make_weekly_profiles, 96, "h", 20),
        (make_weekly_profiles, 168, "h", 0),
        (make_weekly_profiles, 400, "h", 0),
        (make_weekly_profiles, 30, "D", 0),
        (make_weekly_profiles, 365, "D", 0),
        (make_yearly_profiles, 365, "D", 0),
        (make_yearly_profiles, 260, "B", 0),
        (make_yearly_profiles, 52, "W", 0),
        (make_yearly_profiles, 26, "W", 20),
        (make_yearly_profiles, 180, "D", 20),
        (make_yearly_profiles, 12, "MS", 0),
        (make_yearly_profiles, 30, "ME", 0),
        (make_yearly_profiles, 8, "QS", 0),
    ],
)
def test_any_shift_in_any_zone_is_predicted_correctly_or_rejected(
    make_profiles, periods, freq, max_rejections
):
    rng = np.random.default_rng(periods)
    training_zone = ZONES[rng.integers(4)]
    model = fit_model(make_profiles, "2021-03-25", periods, freq, training_zone)
    offset, rejected_starts = pd.tseries.frequencies.to_offset(freq), []
    for attempt in range(20):
        max_shift = periods if attempt % 2 else min(25 * periods, 9000)
        start = pd.Timestamp("2021-03-25") + int(rng.integers(-max_shift, max_shift)) * offset
        zone = ZONES[rng.integers(len(ZONES))]
        start = start.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        try:
            labels = model.predict(make_meters(make_profiles, start, periods, freq))
        except InputError:
            rejected_starts += [start] * (zone != "UTC")
        else:
            assert_array_equal(labels, model.labels_, f"{start} in {zone}")
    assert len(rejected_starts) <= max_rejections


@pytest.mark.parametrize("training_zone", [None, "America/New_York"])
@pytest.mark.parametrize("start", ["2024-01-01", "2024-01-02 05:00", "2024-07-04"])
def test_format_1_dates_are_taken_as_local_or_utc_by_their_start(training_zone, start):
    training_axis = read(
        make_meters(make_daily_profiles, "2024-01-01", 168, "h", training_zone)
    ).axis
    data_axis = read(make_meters(make_daily_profiles, start, 168, "h", "America/New_York")).axis
    match = match_steps(replace(training_axis, offsets=None, zone=UNRECORDED_ZONE), data_axis)
    training_steps, data_steps = (
        (match.training_steps, match.data_steps) if match else (slice(None), slice(None))
    )
    assert_array_equal(
        data_axis.compute_slots("week")[0][data_steps],
        training_axis.compute_slots("week")[0][training_steps],
    )


@pytest.mark.parametrize(
    ("make_profiles", "freq", "n_steps", "data_steps", "expected_steps"),
    [
        (make_weekly_profiles, "h", 168, (0, 336), (168, 335)),
        (make_weekly_profiles, "h", 168, (0, 840), (672, 839)),
        (make_weekly_profiles, "h", 168, (168, 504), (336, 503)),
        (make_weekly_profiles, "h", 168, (0, 216), (48, 215)),
        (make_weekly_profiles, "h", 168, (-168, 168), (0, 167)),
        (make_weekly_profiles, "h", 168, (-840, -168), (-336, -169)),
        (make_weekly_profiles, "h", 504, (0, 672), (168, 671)),
        (make_weekly_profiles, "h", 504, (168, 672), (168, 671)),
        (make_weekly_profiles, "h", 504, (0, 530), (0, 503)),
        (make_daily_profiles, "h", 24, (0, 240), (216, 239)),
        (make_daily_profiles, "h", 48, (0, 96), (48, 95)),
        (make_yearly_profiles, "MS", 12, (0, 24), (12, 23)),
        (make_yearly_profiles, "MS", 36, (0, 50), (12, 47)),
        (make_yearly_profiles, "D", 365, (0, 729), (364, 728)),
        (make_yearly_profiles, "W-MON", 12, (0, 24), (12, 23)),
    ],
)
def test_latest_matching_period_is_labelled(
    make_profiles, freq, n_steps, data_steps, expected_steps
):
    origin, offset = pd.Timestamp("2024-01-01"), pd.tseries.frequencies.to_offset(freq)
    model = RandomNet(3, similarity="timing").fit(make_meters(make_profiles, origin, n_steps, freq))
    start, stop = data_steps
    data = read(make_meters(make_profiles, origin + start * offset, stop - start, freq))
    steps = np.arange(start, stop)[model.model_.create_predictor(data).reindexer.steps.data_steps]
    assert (steps.min(), steps.max()) == expected_steps
    if freq != "W-MON":  # Twelve weeks match by index, in another season.
        assert_array_equal(model.predict(data), model.labels_)


@pytest.mark.parametrize("similarity", ["auto", "cycle", "timing"])
def test_appended_week_of_zeros_is_flagged_and_its_dates_are_named(similarity, tmp_path, capsys):
    weeks = make_meters(make_weekly_profiles, "2024-01-01", 336, "h") + 5
    weeks.iloc[168:] = 0
    model = RandomNet(3, similarity=similarity).fit(weeks[:168])
    assignment = model.assign(weeks)
    assert assignment.odd.all()
    assert assignment.period.startswith("Labelled 2024-01-08 00:00 to 2024-01-14 23:00")
    assert model.assign(weeks[168:]).period == ""
    print_diagnostics(read(weeks), assignment.result())
    assert assignment.period in capsys.readouterr().err
    write_report(tmp_path / "report.html", weeks, assignment)
    assert "Labelled 2024-01-08 00:00 to" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("n_steps", "data_steps", "expected_steps"),
    [
        (168, (0, 840), (672, 840)),
        (168, (0, 216), (48, 216)),
        (120, (0, 216), (48, 216)),
        (504, (0, 672), (168, 672)),
        (504, (336, 672), (336, 672)),
        (168, (168, 672), (168, 672)),
        (168, (-168, 168), (-168, 168)),
    ],
)
def test_cycle_model_labels_the_latest_span_of_data_that_extends_its_period(
    n_steps, data_steps, expected_steps
):
    meters = make_meters(make_weekly_profiles, "2023-12-25", 1008, "h")
    training, data, expected = (
        meters[168 + start : 168 + stop]
        for start, stop in ((0, n_steps), data_steps, expected_steps)
    )
    model = RandomNet(2, similarity="cycle").fit(training)
    assert_array_equal(model.transform(data), model.transform(expected))
    assert bool(model.assign(data).period) == (data_steps != expected_steps)


@pytest.mark.parametrize(
    "names",
    [[f"band_{a}{b}" for a in "abcd" for b in "uvwxyz"], [f"t{step}" for step in range(24)]],
)
def test_named_columns_are_matched_by_name(names):
    rng = np.random.default_rng(0)
    ramps = np.outer(np.arange(30) % 2 - 0.5, np.linspace(-2, 2, 24))
    frame = pd.DataFrame(rng.normal(ramps, 0.1), columns=names)
    model = RandomNet(2).fit(frame)
    assert model.feature_names_in_.tolist() == names
    for columns in (names[::-1], rng.permutation(names)):
        assert_array_equal(model.transform(frame[columns]), model.transform(frame))
        assert_array_equal(model.predict(read(frame[columns])), model.labels_)
    assert_array_equal(model.predict(frame.add_prefix("new_")), model.labels_)
    assert not hasattr(model.fit(frame.to_numpy()), "feature_names_in_")


def test_reordered_columns_with_a_missing_name_are_rejected():
    names = [f"band_{a}{b}" for a in "abcd" for b in "uvwxyz"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 24)), columns=names)
    with pytest.raises(InputError, match="lacks the column 'band_av'"):
        RandomNet(2).fit(frame).predict(frame[names[::-1]].rename(columns={"band_av": "other"}))
