"""The parameters ``absent`` and ``cumulative``, and ``aggregate="count"``."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from randomnet import InputError, read
from randomnet.cli.inputs import read_collection
from randomnet.series.collection import Axes


def create_table(values, frequency="D"):
    """Return a long table without the NaN cells of ``values``, of shape (n_series, n_steps)."""
    times = pd.date_range("2024-01-01", periods=values.shape[1], freq=frequency, name="time")
    ids = pd.Index([f"s{index}" for index in range(len(values))], name="id")
    return pd.DataFrame(values, ids, times).stack().dropna().rename("value").reset_index()


def create_log():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.3, (20, 70))
    series, days = np.repeat(np.nonzero(counts), counts[counts > 0], axis=1)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    amounts = rng.lognormal(3, 0.4, len(days))
    return pd.DataFrame({"customer": series.astype(str), "date": dates, "amount": amounts}), counts


def test_weeks_without_orders_are_zeros():
    log, counts = create_log()
    data = read(log, resample="1w", aggregate="sum")
    assert_array_equal(data.values[:, 0] == 0, counts.reshape(20, 10, 7).sum(axis=2) == 0)
    assert data.values.sum() == pytest.approx(log.amount.sum())
    assert data.binning["absent"] == "zero"
    assert "absent rows are zeros" in dict(data.reading)["Time"]
    assert np.isnan(read(log, resample="1w", aggregate="sum", absent="gap").values).any()


@pytest.mark.parametrize("columns", [["customer", "date"], ["customer", "date", "amount"]])
def test_count_needs_no_value_column_and_skips_rows_without_an_id(columns):
    log, counts = create_log()
    data = read(pd.concat([log, log[:9].assign(customer=None)])[columns], aggregate="count")
    assert_array_equal(data.values[:, 0], counts)
    assert "rows without an id (9)" in dict(data.reading)["Skipped"]


@pytest.mark.parametrize(("frequency", "step"), [("h", "1d"), ("D", "1w")])
def test_meter_outage_stays_a_gap(frequency, step):
    values = np.random.default_rng(0).uniform(1, 9, (6, 240))
    values[::2, 40:100] = np.nan
    data = read(create_table(values, frequency), resample=step, aggregate="sum")
    assert np.isnan(data.values).any()
    assert np.nanmin(data.values) > 0


def test_ambiguous_absence_names_the_parameter():
    rng = np.random.default_rng(0)
    table = create_table(np.where(rng.random((9, 90)) < 0.7, rng.uniform(1, 9, (9, 90)), np.nan))
    with pytest.raises(InputError, match='absent="zero"'):
        read(table, aggregate="sum")


def test_row_without_a_value_stays_a_gap(read_text):
    data = read_text("id,t,v / a,1,5 / a,2,NA / a,3,6 / b,1,7 / b,3,8", absent="zero")
    assert_array_equal(data.values[:, 0], [[5, np.nan, 6], [7, 0, 8]])


@pytest.mark.parametrize("absent", [None, "gap"])
def test_new_data_is_read_as_the_training_data_was(tmp_path, absent):
    create_log()[0].to_csv(path := tmp_path / "orders.csv", index=False)
    training = read(path, resample="1w", aggregate="sum", absent=absent)
    data = read_collection([path], {}, training_axes=Axes.from_collection(training))
    assert_array_equal(data.values, training.values)


@pytest.mark.parametrize("cumulative", [True, "auto"])
def test_counters_with_a_reset_and_a_rollover(cumulative):
    expected = np.random.default_rng(0).uniform(1, 9, (3, 48))
    readings = np.pad(expected, ((0, 0), (1, 0))).cumsum(axis=1) + np.array([[500], [9900], [70]])
    readings[1] %= 10_000
    readings[0, 20:] -= readings[0, 20]
    expected[0, 19] = np.nan
    data = read(create_table(readings, "h"), cumulative=cumulative)
    assert_allclose(data.values[:, 0], expected)
    assert data.binning == {"cumulative": True}
    daily = read(create_table(readings, "h"), cumulative=cumulative, resample="1d", aggregate="sum")
    assert_allclose(daily.values[:, 0], np.nansum(expected.reshape(3, 2, 24), axis=2))


def test_automatic_detection_keeps_other_channels():
    table = create_table(np.random.default_rng(0).uniform(1, 9, (3, 48)))
    assert read(table, cumulative="auto").binning == {}
    data = read(table.assign(energy=table.value.cumsum()), cumulative="auto")
    assert_allclose(data.values[:, 0, 1:], data.values[:, 1, :-1])


def test_count_of_a_wide_table_counts_its_values(read_text):
    text = "date,a,b / 2024-01-01,1.5,2.5 / 2024-01-02,,3.5 / 2024-01-08,1.5,"
    assert read_text(text, resample="1w", aggregate="count").values[:, 0].tolist() == [
        [1, 1],
        [2, 0],
    ]
