import pickle
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from randomnet import InputError, RandomNet, SeriesCollection, read
from tests.shapes import make_clusters, make_timestamped_collection

VALUES = np.arange(5.0 * 3 * 72).reshape(5, 3, 72)


class CountingValues:
    shape, n_read = VALUES.shape, 0

    def __getitem__(self, rows):
        self.n_read += len(VALUES[rows])
        return VALUES[rows]


@pytest.fixture
def data():
    ids = pl.DataFrame({"site": list("aabbc"), "meter": list("12121")})
    collection = make_timestamped_collection(VALUES, "2025-01-31")
    return replace(collection, id_table=ids, channels=("kW", "V", "kWh"), counter_channels=(2,))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_select_by_ids_channels_and_dates(data, is_lazy):
    source = CountingValues() if is_lazy else VALUES
    subset = replace(data, values=source)[1:].select(
        ids=[("c", "1"), "a / 2"],
        channels=["kWh", 0],
        start="2025-01-31 20:00",
        end=date(2025, 2, 1),
    )
    assert getattr(source, "n_read", 0) == 0
    assert_array_equal(subset.values, VALUES[[4, 1]][:, [2, 0], 20:48])
    assert_array_equal(subset.times, data.times[20:48])
    assert subset.ids == [("c", "1"), ("a", "2")]
    assert (subset.channels, subset.counter_channels) == (("kWh", "kW"), (0,))


def test_scalars_and_partial_dates(data):
    assert data.select(ids=("b", "2"), channels="V", end="2025-01").shape == (1, 1, 24)
    assert_array_equal(
        SeriesCollection(VALUES).select(ids=3, start=2, end=4).values, VALUES[3:4, :, 2:5]
    )


def test_dates_are_local_and_select_split_periods():
    times = pd.date_range("2025-03-28", periods=96, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"a": range(96), "b": 1.0}, times)
    assert read(frame).select(start="2025-03-30", end="2025-03-30").shape[2] == 23
    days = read(frame, split="1d").select(start="2025-03-29", end="2025-03-30")
    assert days.ids == [(name, f"2025-03-{day}") for name in "ab" for day in (29, 30)]


def test_subset_of_a_memory_map_fits_and_pickles_as_an_array_does(tmp_path):
    series = make_clusters([20, 20])[0][:, None]
    np.save(tmp_path / "series.npy", series)
    subset = SeriesCollection(np.load(tmp_path / "series.npy", "r"))[::2].select(start=10)
    assert not isinstance(subset.values, np.ndarray)
    expected = RandomNet(2).fit(series[::2, :, 10:]).labels_
    assert_array_equal(RandomNet(2).fit(pickle.loads(pickle.dumps(subset))).labels_, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": ["d / 1"]}, "No one series has the id"),
        ({"channels": "A"}, "or name: kW, V, kWh"),
        ({"start": "soon"}, "start must be a local date"),
        ({"end": 3}, "end must be a local date"),
        ({"end": "2025-02-01T00:00+02:00"}, "without a zone"),
        ({"start": "2026"}, "runs from 2025-01-31 00:00:00 to"),
    ],
)
def test_invalid_selection(data, arguments, message):
    with pytest.raises(InputError, match=message):
        data.select(**arguments)


def test_invalid_index_or_date_without_dates(data):
    for key in ("a", [9], [True]):
        with pytest.raises(InputError, match="these 5 series"):
            data[key]
    with pytest.raises(InputError, match="a number from 0 to 71"):
        SeriesCollection(VALUES).select(start="2025")
