"""The optimised statistics, each compared with its NumPy equivalent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from randomnet.preprocessing.preprocessor import Scaling
from randomnet.regimes.labels import compute_class_means, compute_rolling_sums, find_segment_starts
from randomnet.series.statistics import (
    compute_group_quantiles,
    compute_median,
    compute_nanmean,
    compute_quantiles,
)


@pytest.fixture
def incomplete_values(rng):
    values = rng.normal(size=(40, 3, 5))
    values[rng.random(values.shape) < 0.2] = np.nan
    return values


def test_quantiles_skip_nan(incomplete_values):
    probabilities = [0, 0.1, 0.5, 1]
    assert_allclose(
        compute_quantiles(incomplete_values, probabilities),
        np.nanquantile(incomplete_values, probabilities, axis=0),
    )
    assert np.isnan(compute_quantiles(incomplete_values * np.nan, probabilities)).all()


def test_group_quantiles_are_nan_for_empty_groups(incomplete_values, rng):
    groups = rng.choice([1, 3], len(incomplete_values))
    actual = compute_group_quantiles(incomplete_values, groups, 5, 0.9)
    for group in (1, 3):
        assert_allclose(
            actual[group], np.nanquantile(incomplete_values[groups == group], 0.9, axis=0)
        )
    assert np.isnan(actual[::2]).all()


def test_means_and_medians(incomplete_values):
    assert_allclose(
        compute_nanmean(incomplete_values, axis=0), np.nanmean(incomplete_values, axis=0)
    )
    assert np.isnan(compute_nanmean(np.full(4, np.nan)))
    assert [compute_median(np.array(values)) for values in ([3], [4, 1], [5, 1, 2])] == [3, 2.5, 2]


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_values_beyond_the_range_are_compressed_logarithmically(dtype):
    scaling = Scaling(*map(np.array, ([False], [-4.0], [4.0], [10.0], [2.0])))
    scaled = scaling.transform(np.array([[[10, 8, 14, 20, 0]]], dtype))
    assert_allclose(scaled[0, 0], [0, -1, 2, 2 + np.log(4), -2 - np.log(4)], rtol=1e-6)


def test_class_means_and_rolling_sums(rng):
    rows, labels = rng.normal(size=(9, 3)), np.array([0, 0, 2, 2, 1, 1, 1, 0, 0])
    means, sizes = compute_class_means(rows, labels)
    assert_allclose(means, [rows[labels == label].mean(axis=0) for label in range(3)])
    assert sizes.tolist() == [4, 3, 2]
    expected_sums = [rows[max(index - 2, 0) : index + 3].sum(axis=0) for index in range(9)]
    assert_allclose(compute_rolling_sums(rows, 2), expected_sums)
    assert find_segment_starts(labels, np.arange(9) // 5).tolist() == [0, 2, 4, 5, 7]
