import numpy as np
import pytest
from numpy.testing import assert_allclose

from randomnet.preprocessing.imputation import impute_gaps
from randomnet.preprocessing.preprocessor import fit_preprocessor, fit_scaling
from randomnet.preprocessing.resampling import stretch_series
from randomnet.series.time_axis import TimeAxis
from tests import reference
from tests.shapes import make_clusters, make_prototypes


@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 1, 17), (5, 3, 8)])
def test_gaps_are_imputed_from_the_nearest_templates(shape):
    rng = np.random.default_rng(0)
    series, templates = (rng.normal(size=(n, *shape[1:])).astype(np.float32) for n in (shape[0], 7))
    series[rng.random(shape) < 0.4] = series[0, -1] = np.nan
    expected = [reference.impute_from_templates(row, templates) for row in series]
    impute_gaps(series, templates, 1.5)
    assert_allclose(series, expected, atol=1e-5)


def test_stretching_interpolates_up_to_the_last_value():
    series = np.array([[[0, 2, 4, np.nan, np.nan]], [[5, 4, 3, 2, 1]]], np.float32)
    assert stretch_series(series, 5)[:, 0].tolist() == [[0, 1, 2, 3, 4], [5, 4, 3, 2, 1]]


def test_short_series_are_stretched_only_if_that_reduces_the_error():
    faster, truncated = np.full((2, 60, 1, 100), np.nan)
    for row, length in enumerate(np.random.default_rng(0).integers(60, 101, 60)):
        faster[row, 0, :length], truncated[row, 0, :length] = (
            make_prototypes(length)[0],
            make_prototypes(100)[0, :length],
        )
    assert fit_preprocessor(faster, TimeAxis(100), "auto").is_stretched
    assert not fit_preprocessor(faster, TimeAxis(100, 1900 + np.arange(100)), "auto").is_stretched
    assert not fit_preprocessor(truncated, TimeAxis(100), "auto").is_stretched


def test_auto_scaling_is_chosen_per_channel():
    series, _ = make_clusters([20, 20])
    values = np.stack([series + 50, series * np.logspace(0, 4, 40)[:, None]], axis=1)
    scaling = fit_scaling(values, "auto")
    scaled = scaling.transform(values)
    assert scaling.by_series.tolist() == [False, True]
    assert_allclose(scaled[:, 0], (series - series.mean()) / series.std(), atol=1e-5)
    assert_allclose(scaled[:, 1].std(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("mode", ["auto", "level", "shape"])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scaling_does_not_depend_on_the_unit(mode, unit):
    values = make_clusters([5, 5])[0][:, None]
    values[0], values[1, 0, 3] = 0.1, np.nan
    expected = fit_scaling(values, mode).transform(values)
    assert_allclose(fit_scaling(values * unit, mode).transform(values * unit), expected, atol=1e-5)


def test_any_finite_spike_stays_finite():
    values = make_clusters([10, 10])[0][:, None] * 1e-30
    values[0, 0, 0] = 1e300
    assert 100 < fit_scaling(values, "auto").transform(values).max() < 1000


def test_scaling_of_two_series_with_disjoint_ranges():
    values = np.array([[[0.0, 1, 2]], [[10, 11, 13]]])
    expected = (values - values.mean()) / values.std()
    assert_allclose(fit_scaling(values, "auto").transform(values), expected, atol=1e-6)
