from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from randomnet import InputError, SeriesCollection, read, select_representatives, write_report
from randomnet.analysis.medoids import DurationCurves


@pytest.fixture(scope="module")
def table():
    """Half a year of hourly load, solar output and temperature, with a clock change and a gap."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2025-01-01", "2025-06-30 23:00", freq="h", tz="Europe/Berlin")
    daylight, days = np.sin((times.hour.to_numpy() - 6) * np.pi / 12), times.day_of_year.to_numpy()
    weather = rng.normal(size=182)[days]
    columns = {
        "load": 50 + 10 * daylight * (times.day_of_week < 5) - 3 * weather,
        "solar": daylight.clip(0) * rng.random(182)[days],
        "cold": days / 8 - 5 + 3 * daylight + 4 * weather,
    }
    frame = pd.DataFrame(columns, times)
    frame.iloc[500:530, 0] = np.nan
    return frame


@pytest.fixture(scope="module")
def data(table):
    return read(table, split="1d", layout="columns")


def compute_errors(values, reconstructed):
    differences = values - reconstructed, np.sort(values, None) - np.sort(reconstructed, None)
    return np.array([np.sqrt(np.mean(difference**2)) for difference in differences])


def test_search_finds_the_optimum_of_a_small_problem(rng):
    values = rng.normal(size=(14, 6)) + 3 * rng.integers(3, size=(14, 1))

    def compute_objective(rows):
        labels = ((values[:, None] - values[rows]) ** 2).sum(axis=2).argmin(axis=1)
        return compute_errors(values, values[rows][labels]) @ [1, 0.5]

    best = min(map(list, combinations(range(14), 3)), key=compute_objective)
    assert select_representatives(values, 3).positions.tolist() == best


def test_duration_kernel_matches_sorting(rng):
    periods, sizes = rng.normal(size=(9, 2, 5)), np.array([[2, 3, 4], [5, 0, 4]])
    curves = DurationCurves(periods, periods)
    curves.set_medoids(np.array([0, 1, 2]))
    actual = curves.compute_swap_errors(1, np.array([7, 8]), sizes)
    for option, row, error in zip((7, 8), sizes, actual, strict=True):
        pair = np.array([periods, np.repeat(periods[[0, option, 2]], row, axis=0)])
        true_curves, reconstructed = np.sort(pair.swapaxes(1, 2).reshape(2, 2, -1))
        assert_allclose(error, np.sqrt(np.mean((true_curves - reconstructed) ** 2)))


def test_columns_become_channels_of_weighted_complete_days(data, table):
    days = select_representatives(data, 8)
    assert days.periods.channels == ("load", "solar", "cold")
    assert_array_equal(days.weights, np.bincount(days.labels))
    assert days.weights.sum() == 181
    frame = days.to_frame()
    assert frame.columns == ["day", "representative", "weight", "step", *table.columns]
    for day in days.ids:
        assert_allclose(frame.filter(day=day)[:, 4:], table.loc[day], rtol=1e-6)
    actual = days.periods.values[:, 0]
    expected = compute_errors(
        actual[actual == actual], days.values[days.labels, 0][actual == actual]
    )
    assert_allclose(days.errors.row(0)[1:3], expected)


def test_extremes_are_kept_and_totals_are_restored(data, table):
    days = select_representatives(data, 6, extremes=["load", "cold:min"], rescale=True)
    assert {str(table["load"].idxmax().date()), str(table["cold"].idxmin().date())} <= set(days.ids)
    assert_allclose(
        [days.values[:, 0].max(), days.values[:, 2].min()],
        [table["load"].max(), table["cold"].min()],
        rtol=1e-6,
    )
    assert days.values[:, 1].min() == 0
    assert abs(days.errors["mean_error"].to_numpy()).max() < 1e-8
    assert abs(select_representatives(data, 6).errors["mean_error"].to_numpy()).min() > 1e-5


def test_duplicates_and_empty_periods():
    days = select_representatives([[1, 1], [1, 1], [np.nan, np.nan], [1, 1]], 3, rescale=True)
    assert (days.labels.tolist(), days.weights.tolist()) == ([0, 1, -1, 2], [1, 1, 1])
    values = np.stack([np.eye(4), np.full((4, 4), np.nan)], axis=1)
    assert select_representatives(values, 1, rescale=True).errors["rmse"].null_count() == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count must be a whole number"),
        ({"count": 182}, "from 181 period"),
        ({"extremes": ["wind"]}, "or name: load, solar, cold; got"),
        ({"count": 1, "extremes": ["cold", "cold:min"]}, "at least 2"),
    ],
)
def test_invalid_arguments(data, arguments, message):
    with pytest.raises(InputError, match=message):
        select_representatives(data, **arguments)


def test_too_many_periods_are_refused_before_reading():
    class UnreadableValues:
        shape = 20_001, 1, 24

    with pytest.raises(InputError, match="at most 20,000 periods"):
        select_representatives(SeriesCollection(UnreadableValues()))


def test_report_has_the_errors_and_a_calendar(data):
    days = select_representatives(data, 3)
    page = write_report(None, data, days).html
    assert "181 series in 3 clusters" in page and 'id="calendar"' in page
    assert f">{days.errors['rmse'][0]:.3g}<" in page
