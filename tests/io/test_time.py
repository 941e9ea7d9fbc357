import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from randomnet import InputError, read


def make_meter_frame(times, ids="ab"):
    values = np.arange(len(times), dtype=float)
    return pd.concat(pd.DataFrame({"meter": name, "time": times, "kwh": values}) for name in ids)


def test_absent_rows_are_gaps_but_weekends_are_not():
    days = pd.date_range("2024-01-01", periods=14)
    assert_array_equal(read(make_meter_frame(days.delete(3))).values[0, 0, 2:5], [2, nan, 3])
    assert read(make_meter_frame(days[days.day_of_week < 5])).values.shape == (2, 1, 10)


def test_daylight_saving_transition(read_text):
    hours = pd.date_range("2024-10-26", periods=73, freq="h", tz="Europe/Berlin")
    text = make_meter_frame(hours).to_csv(index=False)
    assert_array_equal(read_text(text).values[0, 0], np.arange(73))
    days = read_text(text, split="1d")
    assert days.ids[1] == ("a", "2024-10-27")
    assert_array_equal(days.values[1, 0, :4], [24, 25, 26.5, 28])
    assert_array_equal(days.values[2, 0], np.arange(49, 73))
    with pytest.raises(InputError, match=r"meter 'a' .* 2024-10-27 02:00.*aggregate="):
        read(make_meter_frame(hours.tz_localize(None)))


@pytest.mark.parametrize(
    ("aggregate", "expected"),
    [("mean", 4), ("sum", 12), ("min", 1), ("max", 8), ("first", 3), ("last", 1)],
)
def test_aggregates(read_text, aggregate, expected):
    data = read_text("id,t,v / a,1,3 / a,1,8 / a,1,1 / a,1, / a,2,5 / b,1,7", aggregate=aggregate)
    assert_array_equal(data.values[:, 0], [[expected, 5], [7, nan]])


def test_resample():
    days = make_meter_frame(pd.date_range("2024-01-30", periods=4))
    data = read(days, resample="1mo", aggregate="sum")
    assert_array_equal(data.values[0, 0], [1, 5])
    assert_array_equal(data.times, np.array(["2024-01", "2024-02"], "M8[M]"))


def test_jittered_timestamps_are_binned():
    rng = np.random.default_rng(0)
    hours = pd.date_range("2024-01-01", periods=50, freq="h")
    jitter = [pd.to_timedelta(rng.integers(-200, 200, 50), "s") for _ in range(9)]
    data = read(
        pd.concat(make_meter_frame(hours + shift, [f"m{n}"]) for n, shift in enumerate(jitter))
    )
    assert_array_equal(data.values[:, 0], np.tile(np.arange(50), (9, 1)))
    assert "binned to 1h" in dict(data.reading)["Time"]


def test_disjoint_series_require_align():
    starts = {"a": "2024-01-01", "b": "2024-03-01", "c": "2024-05-01"}
    frame = pd.concat(
        make_meter_frame(pd.date_range(start, periods=9, freq="s"), name)
        for name, start in starts.items()
    )
    with pytest.raises(InputError, match='align="start"'):
        read(frame)
    assert_array_equal(read(frame, align="start").values[:, 0], np.tile(np.arange(9), (3, 1)))


@pytest.mark.parametrize("hours", [1, 2, 3, 4, 6, 8, 12])
def test_bins_follow_local_time_across_daylight_saving(hours):
    times = pd.date_range("2024-01-01", "2025-01-01", freq="h", tz="Europe/Berlin")[:-1]
    frame = pd.DataFrame({"time": times, "a": times.hour, "b": 1.0})
    for data in (read(frame, resample=f"{hours}h"), read(frame).resample(f"{hours}h")):
        assert data.values.shape == (2, 1, 366 * 24 // hours)
        assert_array_equal(data.values[0, 0] // hours * hours, pd.to_datetime(data.axis.local).hour)
        assert data.axis.zone_name == "Europe/Berlin"


def test_several_zones_are_aligned_in_utc(read_text):
    hours = pd.date_range("2024-01-01", periods=48, freq="h", tz="UTC")
    zones = {"a": "Asia/Tokyo", "b": "America/New_York"}
    frame = pd.concat(
        make_meter_frame(hours.tz_convert(zone).astype(str), name) for name, zone in zones.items()
    )
    data = read(frame, resample="6h")
    assert_array_equal(data.values[:, 0], np.tile(np.arange(8) * 6 + 2.5, (2, 1)))
    assert data.axis.zone_name == "UTC"


@pytest.mark.parametrize("header", ["year,week", "year,day", "day,slot"])
def test_time_parts_of_unknown_period_define_order(read_text, header):
    rows = [f"{key},2021,10,4 / {key},2020,10,2 / {key},2021,9,3 / {key},2020,9,1" for key in "ab"]
    data = read_text(" / ".join([f"id,{header},value", *rows]))
    assert data.values[:, 0].tolist() == [[1, 2, 3, 4]] * 2


def test_non_ascii_digits_are_rejected(read_text):
    with pytest.raises(InputError, match="is not a time like the others"):
        read_text("id,\u0663,\u0664,\u0666 / a,1.5,2.5,3.5 / b,4.5,2.5,1.5")


@pytest.mark.parametrize(
    ("starts", "amplitude", "keeps_dates"),
    [([0, 20], 1, True), ([0, 20], 0, False), ([0] * 9 + [11], 0, True)],
    ids=["daily cycle", "no cycle", "mostly overlapping"],
)
def test_series_from_different_periods(starts, amplitude, keeps_dates):
    rng, hours = np.random.default_rng(0), pd.date_range("2024", periods=720, freq="h")
    values = amplitude * np.sin(np.arange(240) * np.pi / 12) + rng.normal(
        0, 0.1, (len(starts), 240)
    )
    rows = zip(values, starts, strict=True)
    data = read([pd.Series(row, hours[24 * day :][:240]) for row, day in rows])
    assert (data.times is not None) == keeps_dates
    assert data.values.shape[2] == 240 + 24 * starts[-1] * keeps_dates
