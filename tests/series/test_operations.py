"""Resampling, splitting and windowing a collection, and the cycles of its time axis."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from randomnet import InputError, read
from randomnet.series.collection import SeriesCollection


def make_dated_frame(freq, periods, start="2024-01-03", tz=None):
    times = pd.date_range(start, periods=periods, freq=freq, tz=tz)
    return pd.DataFrame({"time": times, "a": np.arange(periods) * 1.0, "b": np.arange(periods) % 7})


@pytest.mark.parametrize("tz", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    ("operation", "period"),
    [("resample", "6h"), ("resample", "1d"), ("resample", "1mo"), ("split", "1d"), ("split", "1w")],
)
def test_operations_agree_with_the_reader(operation, period, tz):
    frame = make_dated_frame("h", 900, "2024-10-03 05:00", tz)
    expected, actual = read(frame, **{operation: period}), getattr(read(frame), operation)(period)
    assert_array_equal(actual.values, expected.values)
    assert_array_equal(actual.axis.local, expected.axis.local)
    assert (actual.ids, actual.binning) == (expected.ids, expected.binning)


def test_arrays_are_resampled_and_split_by_steps():
    values = np.arange(20.0).reshape(2, 1, 10)
    values[1, 0, 8:] = np.nan
    data = SeriesCollection(values, classes=np.array([5, 6]))
    assert_allclose(data.resample(4, "max").values[:, 0], [[3, 7, 9], [13, 17, np.nan]])
    subsequences = data.split(4)
    assert subsequences.ids == [("0", "0"), ("0", "4"), ("0", "8"), ("1", "0"), ("1", "4")]
    assert_array_equal(subsequences.values[2:4, 0], [[8, 9, np.nan, np.nan], [10, 11, 12, 13]])
    assert_array_equal(subsequences.classes, [5, 5, 5, 6, 6])
    with pytest.raises(InputError, match="cannot be 1h") as error:
        data.resample("1h")
    assert [parameter.name for parameter in error.value.parameters] == ["resample"]


def test_windows_overlap_in_memory_and_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("randomnet.series.storage.MEMORY_BYTES", 0)
    values = np.random.default_rng(0).random((2, 3, 11))
    np.save(tmp_path / "x.npy", values)
    expected = [series[:, start : start + 4] for series in values for start in (0, 3, 6)]
    for data in (SeriesCollection(values), read(tmp_path / "x.npy")):
        windows = data.windows(4, stride=3)
        assert_array_equal(windows.values[:], expected)
        assert_array_equal(pickle.loads(pickle.dumps(windows.values))[2:4], expected[2:4])
    with pytest.raises(InputError, match="longer than the series"):
        data.windows(12)


def test_windows_take_periods():
    windows = read(make_dated_frame("15min", 16)).windows("2h", "1h")
    assert windows.values.shape == (6, 1, 8)
    assert windows.ids[1] == ("a", "2024-01-03 01:00")


def get_day_of_year(times):
    return times.day_of_year - 1 - (times.is_leap_year & (times.day_of_year > 59))


@pytest.mark.parametrize(
    ("freq", "periods", "cycles", "n_slots", "get_expected_slots"),
    [
        ("15min", 200, "day", 96, lambda t: t.hour * 4 + t.minute // 15),
        ("h", 3000, "day week", 168, lambda t: t.day_of_week * 24 + t.hour),
        ("B", 30, "week", 7, lambda t: t.day_of_week),
        ("D", 800, "week year", 365, get_day_of_year),
        ("W-MON", 104, "year", 52, lambda t: get_day_of_year(t) * 52 // 365),
        ("ME", 12, "year", 12, lambda t: t.month - 1),
        ("QS", 9, "year", 4, lambda t: t.quarter - 1),
    ],
)
@pytest.mark.parametrize("tz", [None, "Asia/Tokyo", "America/New_York"])
def test_slots_follow_local_time(freq, periods, cycles, n_slots, get_expected_slots, tz):
    frame = make_dated_frame(freq, periods, tz=tz)
    axis = read(frame).axis
    assert axis.cycles == tuple(cycles.split())
    slots, slot_count = axis.compute_slots(axis.cycles[-1])
    assert slot_count == n_slots
    assert_array_equal(slots, get_expected_slots(pd.DatetimeIndex(frame.time)))


@pytest.mark.parametrize(
    ("freq", "split", "cycles", "n_slots"),
    [("h", "1d", "day", 24), ("h", "1w", "day week", 168), ("MS", "1y", "year", 12)],
)
def test_split_periods_have_their_cycle(freq, split, cycles, n_slots):
    axis = read(make_dated_frame(freq, 400), split=split).axis
    assert axis.cycles == tuple(cycles.split())
    assert_array_equal(axis.compute_slots(axis.cycles[-1])[0], np.arange(n_slots))


def test_no_cycle_without_a_calendar():
    assert read(make_dated_frame("D", 90), split="1mo").axis.cycles == ()
    assert read(make_dated_frame("YS", 30)).axis.cycles == ()
    assert SeriesCollection(np.zeros((2, 1, 400))).axis.cycles == ()


def test_an_array_file_is_split_identically_for_the_fit_and_the_prediction(tmp_path):
    from click.testing import CliRunner

    from randomnet.cli.main import app

    noise = np.random.default_rng(0).normal(0, 0.1, 600)
    np.save(tmp_path / "x.npy", np.tile(np.repeat([0, 1, 1, 0], 10), 15) + noise)
    names = ("x.npy", "m.npz", "a.csv", "b.csv")
    source, model, fit_output, predict_output = (str(tmp_path / name) for name in names)
    CliRunner().invoke(
        app, ["cluster", source, "--split", "20", "-k", "2", "--save", model, "-o", fit_output]
    )
    CliRunner().invoke(app, ["predict", model, source, "-o", predict_output])
    for labels in map(pd.read_csv, (fit_output, predict_output)):
        assert_array_equal(labels.cluster != labels.cluster[0], np.arange(30) % 2)
