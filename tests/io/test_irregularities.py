"""Stray rows and timestamps, misleading names, mixed units and several tables in one file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from randomnet import InputError, read
from randomnet.io import small_files

TIMES = pd.date_range("2024-01-01", periods=48, freq="30min", name="time")
VALUES = np.random.default_rng(0).uniform(1, 9, (3, 48)).round(2)
LONG = pd.DataFrame(
    {"id": np.repeat(list("abc"), 48), "time": np.tile(TIMES, 3), "value": VALUES.ravel()}
)
WIDE = pd.DataFrame(VALUES.T, TIMES, list("abc"))


def format_long(times, header="id,time,value"):
    rows = (f"{key},{time},{step}.5" for key in "ab" for step, time in enumerate(times))
    return " / ".join([header, *rows])


@pytest.mark.parametrize("offset", ["7min", "15min", "-1s"])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_off_grid_timestamp_keeps_the_step(offset, zone):
    stray = LONG[5:6].assign(time=TIMES[5] + pd.Timedelta(offset), value=np.nan)
    table = pd.concat([LONG, stray])
    data = read(table.assign(time=table.time.dt.tz_localize(zone)))
    assert_array_equal(data.axis.local, TIMES)
    assert_allclose(data.values[:, 0], VALUES)


def test_clock_shift_keeps_the_step_and_the_gap():
    shifted = WIDE.set_axis(TIMES - pd.to_timedelta((np.arange(48) > 40).astype(int), "min"))
    data = read(shifted.drop(shifted.index[10:14]))
    assert_array_equal(data.times, TIMES)
    assert np.isnan(data.values[:, 0, 10:14]).all()


def test_one_weekend_session_inserts_no_weekends():
    days = pd.bdate_range("2024-01-01", periods=47).union([pd.Timestamp("2024-01-13")])
    assert_allclose(read(WIDE.set_axis(days)).values[:, 0], VALUES)


def test_mistyped_year_is_rejected():
    table = LONG.assign(time=LONG.time.mask(LONG.index == 3, pd.Timestamp("2042-01-01")))
    with pytest.raises(InputError, match="2042-01-01"):
        read(table)
    assert read(table, align="time").values.shape == (3, 1, 49)


def test_identical_duplicates_count_once():
    table = pd.concat([LONG, LONG[3:6]])
    assert_allclose(read(table).values[:, 0], VALUES)
    assert_allclose(read(table, resample="1d", aggregate="sum").values.ravel(), VALUES.sum(axis=1))
    assert_allclose(read(pd.concat([WIDE.T, WIDE.T[:1]]).rename_axis("id")).values[:, 0], VALUES)
    with pytest.raises(InputError, match="more than one value"):
        read(pd.concat([LONG, LONG[3:4].assign(value=0.5)]))


@pytest.mark.parametrize("name", ["T", "HR", "Period"])
@pytest.mark.parametrize("decimals", [0, 1])
@pytest.mark.parametrize("frequency", ["h", "D"])
def test_measurement_with_a_time_name_is_a_channel(name, decimals, frequency):
    smooth = 60 + 9 * np.sin(np.arange(144) / 4) + VALUES.ravel() / 3
    times = np.tile(pd.date_range("2024-01-01", periods=48, freq=frequency), 3)
    data = read(LONG.assign(time=times, **{name: smooth.round(decimals)}))
    assert (data.channels, data.values.shape) == (("value", name), (3, 2, 48))


@pytest.mark.parametrize("is_sum", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_total_is_dropped_only_if_it_is_the_sum(read_text, is_sum, is_transposed):
    table = WIDE.assign(Total=VALUES.sum(axis=0) if is_sum else VALUES[0, ::-1])
    data = read_text((table.T.rename_axis("name") if is_transposed else table).to_csv())
    assert data.ids == ["a", "b", "c", "Total"][: 4 - is_sum]


def test_code_and_qualifier_columns_are_not_series():
    qualifiers = np.repeat(["A", "P"], 24)
    table = WIDE.assign(a_cd=qualifiers, b_qualifiers=qualifiers, **{"Record Type": 1})
    assert read(table).ids == ["a", "b", "c"]


def test_different_quantities_are_channels_of_a_split():
    table = WIDE.set_axis(["Demand", "Temperature", "c"], axis=1)
    assert read(table, value="Demand,Temperature", split="12h").values.shape == (2, 2, 24)
    assert read(WIDE, value="a,b", split="12h").values.shape == (4, 1, 24)


@pytest.mark.parametrize(
    ("header", "texts", "expected"),
    [
        ("time", ["20160101:0110", "20160101:0210"], ["2016-01-01T01:10", "2016-01-01T02:10"]),
        ("week", ["202251", "202252", "202301"], ["2022-12-19", "2022-12-26", "2023-01-02"]),
        ("year", ["2001-02", "2002-03", "2003-04"], [2001, 2002, 2003]),
        ("year", ["2011/12", "2012/13", "2013/14"], [2011, 2012, 2013]),
        ("time", ["22:00", "23:00", "00:00", "01:00"], [22, 23, 24, 25]),
        ("time", [f"{hour % 24}:00" for hour in range(12, 36)], range(12, 36)),
        (
            "date,time",
            ["2024-01-01,2300", "2024-01-01,2330", "2024-01-02,0000", "2024-01-02,0030"],
            ["2024-01-01T23:00", "2024-01-01T23:30", "2024-01-02T00:00", "2024-01-02T00:30"],
        ),
    ],
)
def test_time_formats(read_text, header, texts, expected):
    data = read_text(format_long(texts, f"id,{header},value"))
    assert_array_equal(data.times, np.array(expected, data.times.dtype))
    assert_allclose(data.values[0, 0], np.arange(len(texts)) + 0.5)


def test_late_first_series_does_not_rotate_the_day(read_text):
    rows = [f"a,{hour}:00,1.5" for hour in range(10, 24)] + [f"b,{h}:00,2.5" for h in range(24)]
    assert_array_equal(read_text(" / ".join(["id,time,value", *rows])).times, range(24))


def test_24_date_columns_are_not_hours():
    days = pd.date_range("2024-01-01", periods=24)
    assert_array_equal(
        read(pd.DataFrame(VALUES[:, :24], None, days.strftime("%d/%m/%Y"))).times, days
    )


def test_headerless_calendar_columns_are_the_time(read_text):
    rows = [f"2023,3,6,{hour + 1},60,A7,{hour}.5,{hour}.25" for hour in range(24)]
    data = read_text(" / ".join(rows))
    assert_array_equal(data.times, pd.date_range("2023-03-06 01:00", periods=24, freq="h"))
    assert len(data) == 2


def test_units(read_text):
    assert read_text("id,t,temperature / a,1,280.5K / a,2,281.5K", id="id").values.max() == 281.5
    for cells, message in ((("$5", "¥700"), "currency"), (("50%", "0.5"), "among fractions")):
        with pytest.raises(InputError, match=message):
            read_text("id,t,v / a,1,{0} / a,2,{1} / b,1,{0} / b,2,{1}".format(*cells))


@pytest.mark.parametrize("is_one_file", [False, True])
def test_nem12_units_and_intervals_are_unified(tmp_path, is_one_file):
    for index, (unit, minutes, total) in enumerate([("kWh", "30", 0.6), ("WH", "05", 100)]):
        cells = f"{total}," * (1440 // int(minutes))
        with (tmp_path / f"{0 if is_one_file else index}.csv").open("a") as file:
            file.write(
                f"200,NMI000000{index},E1,1,E1,N1,01,{unit},{minutes},\n300,20240101,{cells}A\n"
            )
    assert_allclose(read(tmp_path).values, np.full((2, 1, 48), 0.6))


def test_settings_rows_without_a_time_are_skipped(read_text):
    rows = [f"{time},reading,,{value}" for time, value in WIDE.a.items()]
    data = read_text(
        " / ".join(["time,event,level,glucose", ",alert,high,200", ",alert,low,60", *rows])
    )
    assert_allclose(data.values[0, 0], VALUES[0])


def test_sections_with_their_own_headers(read_text):
    parts = [WIDE[[key]][start : start + 24] for start in (0, 24) for key in "abc"]
    text = "\n".join(f"Block of 12 hours\n{part.to_csv()}" for part in parts)
    assert_allclose(read_text(text).values[:, 0], VALUES)
    text += "\ncountry,users\nFrance,3\nPeru,4\n"
    with pytest.raises(InputError, match=r"several tables.*header_rows"):
        read_text(text)
    assert read_text(text, header_rows=29).ids == ["b"]


@pytest.mark.parametrize("suffix", ["", "\n", "Total,9\n", "time,kwh\n", "2024-01-02,oops\n"])
def test_files_parsed_together_read_as_those_parsed_alone(tmp_path, monkeypatch, suffix):
    def read_outcome():
        try:
            data = read(tmp_path)
        except InputError as error:
            return str(error)
        return data.ids, data.values.tolist(), data.reading

    for index in range(14):
        text = (WIDE.a + index).rename("kwh").to_csv()
        (tmp_path / f"{index}.csv").write_text(text + suffix * (index == 11))
    actual = read_outcome()
    monkeypatch.setattr(small_files, "MAX_FILE_BYTES", 0)
    assert actual == read_outcome()
