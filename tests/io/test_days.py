"""Time in both the rows and the columns: a row for each day, or for each year."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from randomnet import InputError, read

VALUES = np.random.default_rng(0).uniform(1, 9, (6, 48)).round(2)
DAYS = ["2024-03-13", "2024-03-14", "2024-03-15"]
START_TIMES = [f"{n // 2:02}:{n % 2 * 30:02}" for n in range(48)]
HALF_HOUR_HEADERS = {
    "clock": START_TIMES,
    "spans": [f"{a}-{b}" for a, b in zip(START_TIMES, [*START_TIMES[1:], "00:00"], strict=True)],
    **{
        template: [template.format(*start.split(":")) for start in START_TIMES]
        for template in ("{}h{}", "{}.{}", "kwh_{}_{}", "X{}.{}.00", "{}{}")
    },
    "decimal": [n / 2 for n in range(48)],
    "day fractions": [round(n / 48, 6) for n in range(48)],
    "day fractions of the ends": [f"{n / 48:.3g}" for n in range(1, 49)],
    **{
        template: [template.format(n + 1) for n in range(48)]
        for template in ("{}", "kwh_{}", "HH{:02}", "Period {}", "Verbruik{}", "I{} (kWh)")
    },
}
MONTH_HEADERS = {
    "names": pd.date_range("2024", periods=12, freq="MS").strftime("%b"),
    "numbers": range(1, 13),
    "prefixed": [f"M{n:02}" for n in range(1, 13)],
}


def make_wide_csv(names, ids=("a", "b"), **time):
    ((column, times),) = time.items()
    index = pd.MultiIndex.from_product([ids, times], names=["meter", column])
    frame = pd.DataFrame(VALUES[: len(index), : len(names)], index, names)
    return frame.assign(region=np.repeat(ids, len(times))).to_csv()


@pytest.mark.parametrize("ids", [("a", "b"), ("101", "102")])
@pytest.mark.parametrize("names", HALF_HOUR_HEADERS)
def test_day_rows_read_per_day_or_per_meter(read_text, names, ids):
    text = make_wide_csv(HALF_HOUR_HEADERS[names], ids, date=DAYS)
    days = read_text(text)
    assert days.ids == [(meter, day) for meter in ids for day in DAYS]
    assert_array_equal(days.values[:, 0], VALUES)
    for options in ({"time": "date"}, {"id": "meter"}, {"layout": "rows", "time": "date"}):
        meters = read_text(text, **options)
        assert meters.ids == list(ids)
        assert_array_equal(meters.values[:, 0], VALUES.reshape(2, -1))
        assert_array_equal(meters.times, pd.date_range(DAYS[0], periods=144, freq="30min"))
    totals = read_text(text, resample="1d", aggregate="sum").values
    np.testing.assert_allclose(totals.ravel(), VALUES.sum(axis=1))


@pytest.mark.parametrize("names", MONTH_HEADERS)
def test_year_rows_with_month_columns(read_text, names):
    text = make_wide_csv(MONTH_HEADERS[names], year=[2021, 2022, 2023])
    assert_array_equal(read_text(text).values[:, 0], VALUES[:, :12])
    joined = read_text(text, time="year")
    assert_array_equal(joined.values[:, 0], VALUES[:, :12].reshape(2, -1))
    assert_array_equal(joined.times, pd.date_range("2021", periods=36, freq="MS"))


def test_month_rows_skip_nonexistent_days(read_text):
    days = pd.date_range("2023-01-01", "2023-03-31")
    frame = pd.DataFrame(
        {"year": 2023, "month": days.month, "day": days.day, "v": days.day_of_year}
    )
    wide = frame.pivot(index=["year", "month"], columns="day", values="v").add_prefix("day_")
    data = read_text(wide.to_csv(), time="year,month")
    assert_array_equal(data.times, days)
    assert_array_equal(data.values.ravel(), days.day_of_year)


def test_single_meter_without_id_requires_layout(read_text):
    frame = pd.DataFrame(VALUES[:3], pd.Index(DAYS, name="date"), HALF_HOUR_HEADERS["kwh_{}"])
    with pytest.raises(InputError, match=r'layout="rows".*layout="columns"'):
        read_text(frame.to_csv())
    data = read_text(frame.to_csv(), layout="rows", time="date")
    assert_array_equal(data.values, VALUES[:3].reshape(1, 1, -1))


def test_file_per_meter(tmp_path):
    for name, rows in zip("ab", np.split(VALUES, 2), strict=True):
        pd.DataFrame(rows, pd.Index(DAYS, name="date"), START_TIMES).to_csv(
            tmp_path / f"{name}.csv"
        )
    assert read(tmp_path).ids[3] == ("b", DAYS[0])
    assert_array_equal(read(tmp_path, time="date").values[:, 0], VALUES.reshape(2, -1))


def test_split_preserves_attributes(read_text):
    data = read_text(make_wide_csv(START_TIMES, date=DAYS), id="meter", time="date")
    for days in (data.split("1d"), read_text(make_wide_csv(START_TIMES, date=DAYS), split="1d")):
        assert days.attributes["region"].to_list() == list("aaabbb")
