import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from randomnet import InputError, read

EXPECTED = [[1.5, 2.5, 3.5], [6.5, 5.5, 4.5]]


def make_long_csv(header, ids, times):
    rows = [
        f"{name},{time},{value}"
        for name, values in zip(ids, EXPECTED, strict=True)
        for time, value in zip(times, values, strict=True)
    ]
    return " / ".join([header, *rows] if header else rows)


def make_wide_csv(header, prefixes=("a,", "b,")):
    rows = [
        prefix + ",".join(map(str, row)) for prefix, row in zip(prefixes, EXPECTED, strict=True)
    ]
    return " / ".join([header, *rows] if header else rows)


DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
IDS = ["a", "b"]
TABLES = [
    (make_long_csv("store,item,date,sales", ["1,7", "2,7"], DAYS), ["1", "2"]),
    (make_long_csv("plot,date,height", ["11", "12"], DAYS), ["11", "12"]),
    (make_long_csv("meter_id,lat,t,kwh", ["01,5.1", "1,5.2"], [0, 1, 2]), ["01", "1"]),
    (
        make_long_csv(
            "who,date,time,v", IDS, ["2024-01-01,23:00", "2024-01-01,23:30", "2024-01-02,00:00"]
        ),
        IDS,
    ),
    (make_long_csv("who,Year,Month,v", IDS, ["2023,Nov", "2023,Dec", "2024,Jan"]), IDS),
    (
        make_long_csv("who,date,hour,v", IDS, ["2024-01-01,22", "2024-01-01,23", "2024-01-02,0"]),
        IDS,
    ),
    (
        make_long_csv(
            "who,date,month,flag,v",
            IDS,
            [f"{day},1,{flag}" for day, flag in zip(DAYS, "xyx", strict=True)],
        ),
        IDS,
    ),
    (make_long_csv("who,ts,v", IDS, [1700000000000, 1700000060000, 1700000120000]), IDS),
    (make_long_csv("who,quarter,v", IDS, ["2023Q4", "2024Q1", "2024Q2"]), IDS),
    (make_long_csv("who,week,v", IDS, ["W9", "W10", "W11"]), IDS),
    (make_long_csv("", IDS, DAYS), IDS),
    (make_long_csv("id,t,v", ["NA", "null"], [1, 2, 3]), ["NA", "null"]),
    (make_long_csv("id,t,v", ["a", "A"], [1, 2, 3]), ["a", "A"]),
    (make_wide_csv("id,t0,t1,t2"), IDS),
    (make_wide_csv("sku,W9,W10,W11"), IDS),
    (make_wide_csv("shop,Jan,Feb,Mar"), IDS),
    (make_wide_csv("shop,Dec,Jan,Feb"), IDS),
    (make_wide_csv("shop,Dec-23,Jan-24,Feb-24"), IDS),
    (
        make_wide_csv("meter,date,00:00,00:30,01:00", ["a,2024-01-01,", "a,2024-01-02,"]),
        [("a", day) for day in DAYS[:2]],
    ),
    (
        make_wide_csv("name,lat,1990 [YR1990],1991 [YR1991],1992 [YR1992]", ["a,1.5,", "b,2.5,"]),
        IDS,
    ),
    (make_wide_csv(",0,1,2", ["0,", "1,"]), ["0", "1"]),
    (make_wide_csv("0,1,2", ["", ""]), [0, 1]),
    (make_wide_csv(""), IDS),
    (make_wide_csv("", ["", ""]), [0, 1]),
    (make_wide_csv("", ["", ""]).replace(",", "  "), [0, 1]),
    (
        "date,1005,1001 / 2024-01-01,1.5,6.5 / 2024-01-02,2.5,5.5 / 2024-01-03,3.5,4.5",
        ["1005", "1001"],
    ),
    (",year,a,b,Total / 0,2001,1.5,6.5,8 / 1,2002,2.5,5.5,8 / 2,2003,3.5,4.5,8", IDS),
    ("time,a,b / s,kW,kW / 0.1,1.5,6.5 / 0.2,2.5,5.5 / 0.3,3.5,4.5", IDS),
]


@pytest.mark.parametrize(("text", "ids"), TABLES)
def test_layout_is_inferred_without_options(read_text, text, ids):
    data = read_text(text)
    assert data.ids == ids
    assert_array_equal(data.values, np.array(EXPECTED)[:, None])


def test_two_id_columns(read_text):
    rows = [
        f"{day},{store},{item},{store * item + step}"
        for step, day in enumerate(DAYS)
        for store in (1, 2)
        for item in (3, 4)
    ]
    data = read_text(" / ".join(["date,store,item,sales", *rows]))
    assert data.ids == [("1", "3"), ("1", "4"), ("2", "3"), ("2", "4")]
    assert_array_equal(data.values[3, 0], [8, 9, 10])


@pytest.mark.parametrize(
    "text",
    [
        "id,t,variable,value / a,1,y,1 / a,1,x,3 / a,2,y,2 / a,2,x,4 / b,2,x,5",
        "id,t,y,x / a,1,1,3 / a,2,2,4 / b,2,,5",
        "id,y_2001-01,y_2001-02,x_2001-01,x_2001-02 / a,1,2,3,4 / b,,,,5",
    ],
)
def test_channels_in_each_layout(read_text, text):
    data = read_text(text)
    assert data.channels == ("y", "x")
    assert_array_equal(data.values, [[[1, 2], [3, 4]], [[nan, nan], [nan, 5]]])


def test_directory_with_file_per_series(tmp_path):
    (tmp_path / "s10.csv").write_text("Date,Open,Close\n2024-01-02,5,6\n2024-01-03,7,8\n")
    (tmp_path / "s9.csv").write_text("Date,Close,Open\n2024-01-02,4,3\n2024-01-01,2,1\n")
    (tmp_path / "README.txt").write_text("prices")
    data = read(tmp_path)
    assert (data.ids, data.channels) == (["s9", "s10"], ("Close", "Open"))
    assert_array_equal(data.values[:, 1], [[1, 3, nan], [nan, 5, 7]])


def test_partitioned_parquet(tmp_path):
    frame = pl.read_csv(make_long_csv("id,date,v", IDS, DAYS).replace(" / ", "\n").encode())
    frame.write_parquet(tmp_path / "parts", partition_by="date")
    data = read(tmp_path / "parts")
    assert data.ids == IDS
    assert_array_equal(data.values[:, 0], EXPECTED)


def test_pandas_layouts():
    by_row = pd.DataFrame(EXPECTED, pd.Index(IDS, name="who"), pd.to_datetime(DAYS))
    stacked = by_row.stack().to_frame("v")
    sktime = pd.DataFrame({"v": np.ravel(EXPECTED)}, pd.MultiIndex.from_product([IDS, range(3)]))
    for frame in (by_row, by_row.T, by_row.T.tz_localize("Europe/Oslo"), stacked, sktime):
        data = read(frame)
        assert data.ids == IDS
        assert_array_equal(data.values[:, 0], EXPECTED)
    for columns in (None, ["x", "y", "z"]):
        assert_array_equal(read(pd.DataFrame(EXPECTED, columns=columns)).values[:, 0], EXPECTED)


def test_long_frame_with_unknown_names_is_not_read_by_rows():
    frame = pl.DataFrame(
        {"p": np.repeat([1, 2, 3], 5), "q": [*range(5)] * 3, "r": np.arange(15) / 7}
    )
    with pytest.raises(InputError, match="long table"):
        read(frame)
    assert read(frame, id="p", time="q").values.shape == (3, 1, 5)


def test_arrays_preserve_dtype_and_classes(tmp_path):
    values = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    np.savez(tmp_path / "a.npz", X=values, y=[4, 5])
    np.save(tmp_path / "b.npy", np.asfortranarray(values[:, :, :2]))
    assert read(tmp_path / "a.npz").classes.tolist() == [4, 5]
    stacked = read([tmp_path / "a.npz", tmp_path / "b.npy"]).values
    assert stacked.dtype == np.float32
    assert_array_equal(stacked[[1, 3], 1], [[9, 10, 11], [9, 10, nan]])


def test_archive_formats(read_text):
    table = read_text("2\t1\t2\tNaN / 1\t3\t4\t5", "A_TRAIN.tsv")
    ts = read_text("# note / @classLabel true 1 2 / @data / 1,2:0:2 / 3,4,5:?,7:1", "a.ts")
    for data in (table, ts):
        assert data.classes.tolist() == [2, 1]
        assert_array_equal(data.values[:, 0], [[1, 2, nan], [3, 4, 5]])
    assert_array_equal(ts.values[1, 1], [nan, 7, nan])


@pytest.mark.parametrize("header", ["id,t0,t1,t2 / ", ""])
def test_empty_series_is_preserved(read_text, header):
    data = read_text(header + "a,,, / b,1.5,2,3 / c,2,3,4.5 / d,1,1,1.5 / e,,,")
    assert data.ids == list("abcde")
    assert np.isnan(data.values).all(axis=(1, 2)).tolist() == [True, False, False, False, True]


def test_wide_table_with_a_variable_column(read_text):
    text = "country,what,2001,2002 / a,x,1,2 / a,y,3,4 / b,x,5,6 / b,y,7,8"
    data = read_text(text, channel="what")
    assert (data.ids, data.channels) == (IDS, ("x", "y"))
    assert_array_equal(data.values.ravel(), np.arange(1, 9))
