"""Format-specific behaviour of text files, workbooks, Parquet files and in-memory objects."""

import gc
import gzip
import multiprocessing
import os
import subprocess
import sys
import tempfile
import uuid
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from randomnet import InputError, read
from randomnet.io.inputs import to_collection

TEXT = "date;Süd;b\n2024-01-01;1,5;6\n2024-01-02;2,5;5\n"
VALUES = np.random.default_rng(0).normal(size=(2, 24)).round(3)
HOURS = pd.date_range("2024-01-01", periods=24, freq="h")


@pytest.mark.parametrize("line_ending", ["\n", "\r", "\r\n"])
@pytest.mark.parametrize("encoding", [None, "cp1252", "utf-16", "utf-16-le"])
def test_encodings_and_line_ends(read_text, encoding, line_ending):
    data = TEXT.replace("\n", line_ending).encode(encoding or "utf-8")
    for content, name in ((data, "a.csv"), (gzip.compress(data), "a.csv.gz")):
        collection = read_text(content, name, encoding=encoding)
        assert (collection.ids, collection.values[:, 0].tolist()) == (
            ["Süd", "b"],
            [[1.5, 2.5], [6, 5]],
        )
    if encoding:
        with pytest.raises(InputError, match=r"not UTF-8 text.*encoding="):
            read_text(data)


@pytest.mark.parametrize("last_line", ["2024-01-03", "2024-01-0", "2024-01-03;3", '"2024-01'])
def test_truncated_last_line_is_rejected(read_text, last_line):
    with pytest.raises(InputError, match="line 4"):
        read_text(TEXT + last_line)


@pytest.mark.parametrize("line", [b"\n", b" \r\n", b";;;;\n"])
def test_millions_of_empty_lines_are_rejected(read_text, line):
    with pytest.raises(InputError, match="too many empty lines"):
        read_text(gzip.compress(TEXT.encode() + line * 5_000_000, 1), "a.csv.gz")


def test_inspect_escapes_unencodable_characters(tmp_path):
    (tmp_path / "a.csv").write_text(TEXT.replace("Süd", "東京"), "utf-8")
    command = [sys.executable, "-m", "randomnet", "inspect", tmp_path / "a.csv"]
    process = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert rb"\u6771\u4eac" in process.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_does_not_hang(read_text, tmp_path):
    read_text(TEXT)
    pool = multiprocessing.get_context("fork").Pool(1)
    with pool, pytest.raises(InputError, match="spawn"):
        pool.apply_async(read, [tmp_path / "data.csv"]).get(60)


def write_workbook(path, times, number_format, by_rows=False, extra_cells=()):
    with xlsxwriter.Workbook(path) as book:
        sheet, style = book.add_worksheet(), book.add_format({"num_format": number_format})
        write = sheet.write_row if by_rows else sheet.write_column
        for index, (name, cells) in enumerate(
            {"id" if by_rows else "time": times, "a": VALUES[0], "b": VALUES[1]}.items()
        ):
            write(*(index, 0)[:: 1 if by_rows else -1], [name, *cells], None if index else style)
        for cell, value in extra_cells:
            sheet.write(cell, value, style)
    return path


@pytest.mark.parametrize("by_rows", [False, True])
def test_autofilled_timestamps_with_rounding_error(tmp_path, by_rows):
    times = 45292 + np.arange(24) * (1 / 24 - 1e-9)
    data = read(
        write_workbook(tmp_path / "a.xlsx", times, "yyyy-mm-dd hh:mm", by_rows), resample="1h"
    )
    assert_array_equal(data.times, HOURS)
    assert_array_equal(data.values[:, 0], VALUES)


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize(
    ("number_format", "step"), [("hh:mm", 1), ("[h]:mm:ss", 6), ("[h]:mm", 72)]
)
def test_midnight_and_durations_over_a_day(tmp_path, number_format, step, by_rows):
    hours = (np.arange(24) + (step == 1)) * step
    data = read(write_workbook(tmp_path / "a.xlsx", hours / 24, number_format, by_rows))
    assert_array_equal(data.times, hours)
    assert_array_equal(data.values[:, 0], VALUES)


def test_new_error_cells_are_gaps(tmp_path):
    old = write_workbook(tmp_path / "old.xlsx", range(24), "0", extra_cells=[("B2", 77)])
    with zipfile.ZipFile(old) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"><v>77<", b' t="e"><v>#SPILL!<'))
    assert_array_equal(read(tmp_path / "a.xlsx").values[0, 0], [np.nan, *VALUES[0, 1:]])


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576", "XFD5000"])
def test_distant_value_is_rejected_but_distant_style_is_not(tmp_path, cell):
    with pytest.raises(InputError, match=f"extends to {cell}"):
        read(write_workbook(tmp_path / "a.xlsx", range(24), "0", extra_cells=[(cell, "x")]))
    data = read(write_workbook(tmp_path / "a.xlsx", range(24), "0", extra_cells=[(cell, None)]))
    assert_array_equal(data.values[:, 0], VALUES)


def round_trip_parquet(frame, directory, **options):
    frame.to_parquet(directory / "a.parquet")
    return read(directory / "a.parquet", **options)


def test_range_index_from_pandas_metadata(tmp_path):
    frame = pd.DataFrame(VALUES, pd.RangeIndex(101, 103, name="meter"), HOURS.astype(str))
    assert round_trip_parquet(frame, tmp_path).ids == ["101", "102"]
    years = pd.DataFrame(VALUES.T, pd.RangeIndex(2000, 2024, name="year"), ["a", "b"])
    assert round_trip_parquet(years, tmp_path).times[0] == 2000


@pytest.mark.parametrize("step", ["h", "15min", "D", "W", "W-WED", "W-THU", "M", "Q", "Q-MAR", "Y"])
def test_periods(tmp_path, step):
    periods = pd.period_range("2001-03-05", periods=24, freq=step)
    data = round_trip_parquet(pd.DataFrame(VALUES.T, periods, ["a", "b"]), tmp_path)
    assert_array_equal(data.times, periods.start_time)


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+02:00"])
def test_fixed_offset_time_zones(tmp_path, zone):
    data = round_trip_parquet(pd.DataFrame(VALUES.T, HOURS.tz_localize(zone), ["a", "b"]), tmp_path)
    assert_array_equal(data.axis.local, HOURS)
    assert_array_equal(data.times, HOURS.tz_localize(zone).tz_convert(None))


def test_each_column_keeps_its_own_offset(tmp_path):
    # The last column's name, which is stored like a time zone, must not be taken for one.
    frame = pd.DataFrame(
        {
            "updated": HOURS.tz_localize("-09:30"),
            "time": HOURS.tz_localize("+05:45"),
            "a": VALUES[0],
            "+05:45": VALUES[1],
        }
    )
    data = round_trip_parquet(frame, tmp_path, time="time", ignore="updated", layout="columns")
    assert data.ids == ["a", "+05:45"]
    assert_array_equal(data.axis.local, HOURS)
    assert_array_equal(data.times, HOURS - pd.Timedelta("5h45min"))


def test_offset_timestamps_in_list_columns(tmp_path):
    times = HOURS.tz_localize("+05:30")
    column = pa.array([times.to_list()] * 2, pa.list_(pa.timestamp("us", "+05:30")))
    table = pa.table({"id": ["a", "b"], "time": column, "v": VALUES.tolist()})
    pq.write_table(table, tmp_path / "a.parquet")
    data = read(tmp_path / "a.parquet")
    assert_array_equal(data.axis.local, HOURS)
    assert_array_equal(data.times, times.tz_convert(None))


def test_read_leaves_environment_and_files_unchanged(tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = tmp_path / "a.parquet"
    pd.DataFrame(VALUES.T, HOURS.tz_localize("+05:30"), ["a", "b"]).to_parquet(path)
    environment, content = dict(os.environ), path.read_bytes()
    assert_array_equal(read(path).values[:, 0], VALUES)
    gc.collect()
    assert dict(os.environ) == environment
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == content
    assert capfd.readouterr().err == ""  # A Polars panic prints here, even if it is caught.


def test_files_in_different_zones(tmp_path):
    for name, zone, row in zip("ab", ("Europe/Berlin", "Asia/Tokyo"), VALUES, strict=True):
        times = HOURS.tz_localize("UTC").tz_convert(zone)
        pd.DataFrame({"time": times, "v": row}).to_parquet(tmp_path / f"{name}.parquet")
    assert_array_equal(read(tmp_path).values[:, 0], VALUES)


def test_uuids(tmp_path):
    ids = [uuid.UUID(int=7**n) for n in (44, 45)]
    cells = pa.array([key.bytes for key in ids for _ in HOURS], pa.uuid())
    table = pa.table({"id": cells, "time": np.tile(HOURS, 2), "v": VALUES.ravel()})
    pq.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").ids == list(map(str, ids))


LIST_LAYOUTS = {
    "values": {"target": VALUES.tolist(), "label": [0, 1]},
    "times too": {"time": [HOURS.to_list()] * 2, "v": VALUES.tolist()},
    "start and step": {"start": HOURS[0], "freq": "H", "target": VALUES.tolist()},
    "records": {"v": [[{"t": t, "y": y} for t, y in enumerate(row)] for row in VALUES]},
    "arrays": {"v": list(VALUES)},
}


@pytest.mark.parametrize("list_layout", LIST_LAYOUTS)
def test_list_columns(tmp_path, list_layout):
    frame = pd.DataFrame({"item_id": ["a", "b"], **LIST_LAYOUTS[list_layout]})
    sources = [pl.from_pandas(frame)] + [frame] * (list_layout != "records")
    for data in (round_trip_parquet(frame, tmp_path), *map(read, sources)):
        assert data.ids == ["a", "b"]
        assert_array_equal(data.values, VALUES[:, None])
        if list_layout in ("times too", "start and step"):
            assert_array_equal(data.times, HOURS)


def test_lists_without_ids_or_values():
    data = read(pl.DataFrame({"x": [[1.0, 2.0], [], None], "y": [[3.0, 4.0], [], None]}))
    assert (data.values.shape, data.channels) == ((3, 2, 2), ("x", "y"))
    with pytest.raises(InputError, match=r"row 0: the lists differ"):
        read(pl.DataFrame({"x": [[1.0, 2.0], [3.0]], "y": [[3.0], [4.0, 5.0]]}))


def test_a_list_of_dated_frames_has_a_channel_in_each_column():
    frames = [pd.DataFrame({"x": row, "y": -row}, HOURS) for row in VALUES]
    flat = [frame.rename_axis("date").reset_index() for frame in frames]
    disjoint = [frames[0], frames[1].shift(99, "h")]
    for members in (
        frames,
        flat,
        list(map(pl.from_pandas, flat)),
        disjoint,
        [frame.reset_index(drop=True) for frame in frames],
    ):
        data = to_collection(members)
        assert data.channels == ("x", "y")
        assert_array_equal(data.values, np.stack([VALUES, -VALUES], axis=1))


def test_dicts():
    dated = {"a": pd.Series(VALUES[0], HOURS), "b": pd.Series(VALUES[1], HOURS)[4:]}
    late, short = VALUES.copy(), VALUES.copy()
    late[1, :4] = short[1, 20:] = np.nan
    for members, expected in ((dated, late), ({"a": VALUES[0], "b": list(VALUES[1, :20])}, short)):
        data = to_collection(members)
        assert data.ids == ["a", "b"]
        assert_array_equal(data.values[:, 0], expected)
    with pytest.raises(InputError, match="make a data frame"):
        to_collection({"id": ["a", "b"], "v": [1, 2]})


def test_nested_frames_and_ragged_arrays_with_time_first():
    for index in (None, HOURS):
        cells = pd.Series([pd.Series(row, index) for row in VALUES], ["a", "b"], object)
        data = to_collection(pd.DataFrame({"x": cells, "y": cells}))
        assert (data.ids, data.channels) == (["a", "b"], ("x", "y"))
        assert_array_equal(data.values[:, 1], VALUES)
    assert_array_equal(data.times, HOURS)
    assert_array_equal(to_collection([VALUES.T, VALUES.T[:9]]).values[0], VALUES)


@pytest.mark.parametrize("levels", [[0, 1], [1, 0]])
def test_column_levels(levels):
    prices = pd.DataFrame(VALUES.T, HOURS, pd.Index(["a", "b"], name="Ticker"))
    frame = pd.concat({"Close": prices, "Volume": -prices}, axis=1).reorder_levels(levels, axis=1)
    for data in (read(frame), read(frame.rename_axis("Date").reset_index())):
        assert (data.ids, data.channels) == (["a", "b"], ("Close", "Volume"))
        assert_array_equal(data.values[:, 1], -VALUES)


def test_read_does_not_import_numba(tmp_path):
    (tmp_path / "data.csv").write_text("t,a\n1,2.5\n2,3.5\n")
    program = "import sys, randomnet; randomnet.read(sys.argv[1]); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, tmp_path / "data.csv"], check=True)
