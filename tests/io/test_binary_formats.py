"""Arrow IPC, MATLAB, ZIP, NetCDF, HDF5 and nested JSON, and the errors for other formats."""

import json
import pickle
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from randomnet import InputError, read
from randomnet.io.inputs import to_collection

IDS = ["a", "b", "c"]
TIMES = pd.date_range("2024-01-01", periods=8, freq="h")
VALUES = np.random.default_rng(0).uniform(1, 9, (3, 8)).round(2)
LONG = pd.DataFrame({"id": np.repeat(IDS, 8), "time": np.tile(TIMES, 3), "value": VALUES.ravel()})


def assert_expected_series(data):
    assert data.ids == IDS
    assert_allclose(data.values[:, 0], VALUES)
    assert_array_equal(data.axis.local, TIMES)


@pytest.mark.parametrize("zone", [None, "+05:30", "Asia/Tokyo"])
@pytest.mark.parametrize("create_writer", [None, pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_tables_and_files(tmp_path, zone, create_writer):
    source = pa.Table.from_pandas(LONG.assign(time=LONG.time.dt.tz_localize(zone)))
    if create_writer:
        with create_writer(str(tmp_path / "data.arrow"), source.schema) as writer:
            writer.write_table(source)
        source = tmp_path / "data.arrow"
    assert_expected_series(read(source))


def test_parquet_with_column_levels_reads_as_its_frame(tmp_path):
    columns = pd.MultiIndex.from_product([["Close", "Volume"], IDS], names=["Price", "Ticker"])
    frame = pd.DataFrame(np.vstack([VALUES, 2 * VALUES]).T, TIMES.rename("Date"), columns)
    frame.to_parquet(tmp_path / "data.parquet")
    data = read(tmp_path / "data.parquet")
    assert_expected_series(data)
    assert data.channels == read(frame).channels == ("Close", "Volume")


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize("is_wide", [False, True])
def test_workbook_dates_in_either_epoch(tmp_path, date_1904, is_wide):
    options = {"date_1904": date_1904, "default_date_format": "yyyy-mm-dd hh:mm"}
    rows = [["id", *TIMES], *([key, *row] for key, row in zip(IDS, VALUES, strict=True))]
    with xlsxwriter.Workbook(tmp_path / "data.xlsx", options) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate(rows if is_wide else [LONG.columns, *LONG.to_numpy()]):
            sheet.write_row(index, 0, row)
    assert_expected_series(read(tmp_path / "data.xlsx"))


@pytest.mark.parametrize("date_1904", [False, True])
def test_workbook_with_date_and_time_columns(tmp_path, date_1904):
    with xlsxwriter.Workbook(tmp_path / "data.xlsx", {"date_1904": date_1904}) as workbook:
        sheet = workbook.add_worksheet()
        date, clock = (workbook.add_format({"num_format": text}) for text in ("d-mmm-yy", "hh:mm"))
        sheet.write_row(0, 0, ["date", "time", *IDS])
        for row, timestamp in enumerate(TIMES, 1):
            sheet.write_datetime(row, 0, timestamp.date(), date)
            sheet.write_number(row, 1, timestamp.hour / 24, clock)
            sheet.write_row(row, 2, VALUES[:, row - 1])
    data = read(tmp_path / "data.xlsx")
    assert_allclose(data.values[:, 0], VALUES)
    assert_array_equal(data.times, TIMES)


def test_tsf_in_cp1252(read_text):
    text = "# Göteborg\n@attribute series_name string\n@data\nä:1,2,3\nb:4,5,6\n"
    assert read_text(text.encode("cp1252"), "data.tsf").ids == ["ä", "b"]


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"X": VALUES, "y": [0, 1, 1]}, {}),
        ({"signals": VALUES.T, "t": np.arange(8) / 10, "fs": 10}, {}),
        ({"signals": VALUES.T}, {"layout": "columns"}),
        ({"signals": VALUES, "noise": np.eye(2)}, {"value": "signals"}),
    ],
)
def test_matlab_orientation(tmp_path, variables, options):
    savemat(tmp_path / "data.mat", variables)
    assert_allclose(read(tmp_path / "data.mat", **options).values[:, 0], VALUES)
    if options:
        with pytest.raises(InputError, match=next(iter(options))):
            read(tmp_path / "data.mat")


def test_zip_archive_reads_as_a_directory(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("README.txt", "About the data")
        archive.writestr("__MACOSX/._a.csv", b"\0\5")
        for key, rows in LONG.groupby("id"):
            archive.writestr(f"export/{key}.csv", rows.drop(columns="id").to_csv(index=False))
    assert_expected_series(read(tmp_path / "data.zip"))
    with pytest.raises(InputError, match=r"data\.zip has no column") as error:
        read(tmp_path / "data.zip", value="absent")
    assert str(tmp_path) in str(error.value)


def test_zipped_array_outlives_the_extracted_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive, archive.open("x.npy", "w") as file:
        np.save(file, VALUES)
    assert_allclose(read(tmp_path / "data.zip").values[:][:, 0], VALUES)


def test_directory_prefers_tables_to_their_copies(tmp_path):
    LONG.to_feather(tmp_path / "data.feather")
    assert_expected_series(read(tmp_path))
    LONG.assign(value=1.5).to_csv(tmp_path / "data.csv", index=False)
    assert (read(tmp_path).values == 1.5).all()


@pytest.mark.parametrize("engine", [None, "scipy", "h5netcdf"])
def test_xarray_objects_and_netcdf_files(tmp_path, engine):
    xarray = pytest.importorskip("xarray")
    variables = {
        "rain": (("time", "station"), VALUES.T),
        "wind": (("station", "time"), 2 * VALUES),
        "height": ("station", [1, 2, 3]),
    }
    source = xarray.Dataset(variables, {"time": TIMES, "station": IDS})
    assert_expected_series(read(source.rain))
    assert_expected_series(to_collection(source.rain))
    if engine:
        source.to_netcdf(tmp_path / "data.nc", engine=engine)
        source = tmp_path / "data.nc"
    data = read(source, value="rain,wind")
    assert_expected_series(data)
    assert_allclose(data.values[:, 1], 2 * VALUES)
    assert read(source, resample="2h").values.shape == (3, 2, 4)


def test_hdf5_orientation(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(path := tmp_path / "data.h5", "w") as file:
        file["run/signals"] = VALUES.T
    with pytest.raises(InputError, match="layout"):
        read(path)
    assert_allclose(read(path, layout="columns").values[:, 0], VALUES)
    with h5py.File(path, "a") as file:
        file["run/time"] = np.arange(8) / 10
    assert_allclose(read(path).values[:, 0], VALUES)


def create_json_documents():
    seconds, dates = TIMES.as_unit("s").astype(int).tolist(), list(map(datetime.isoformat, TIMES))
    prometheus, graphite, nested = [], [], []
    for key, row in zip(IDS, VALUES.tolist(), strict=True):
        pairs = list(zip(seconds, map(str, row), strict=True))
        prometheus.append({"metric": {"__name__": "up", "instance": key}, "values": pairs})
        graphite.append({"target": key, "datapoints": list(zip(row, seconds, strict=True))})
        points = [
            {"value": value, "qualifiers": ["A"], "dateTime": date}
            for value, date in zip(row, dates, strict=True)
        ]
        nested.append({"name": key, "notes": [{"text": "x"}], "values": [{"value": points}]})
    records = LONG.assign(time=LONG.time.astype(str)).to_dict("records")
    return [
        prometheus,
        {"status": "success", "data": {"resultType": "matrix", "result": prometheus}},
        graphite,
        {"name": "response", "value": {"timeSeries": nested}},
        {"count": 24, "results": records},
    ]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("document", create_json_documents())
def test_nested_json(read_text, document, indent):
    assert_expected_series(read_text(json.dumps(document, indent=indent), "data.json"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(VALUES), "binary format pickle"),
        (b"SQLite format 3\0" + bytes(100), "binary format SQLite"),
        (bytes(range(256)), "a binary file"),
        (b"X1202401TMAX 1 2x\nX1202401TMIN 3\n", "extension is unknown"),
    ],
)
def test_unsupported_formats_are_named(read_text, content, message):
    with pytest.raises(InputError, match=f"{message}.*supported formats"):
        read_text(content, "data.xyz")
