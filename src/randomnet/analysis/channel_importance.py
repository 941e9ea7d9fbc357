"""How much each channel separates the clusters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float64Array, Int64Array
from randomnet.series.statistics import (
    compute_moments,
    compute_window_means,
    compute_window_starts,
    z_normalise,
)

_WINDOW_COUNT, _MAX_VALUES, _MIN_SERIES = 32, 2_000_000, 200


def compute_channel_importances(values: NDArray[Any], labels: Int64Array) -> Float64Array:
    """Compute the fraction of each channel's variance that the clusters explain, beyond chance.

    A channel is described by its shape, by its spectrum, by its mean and by its deviation. The
    description that the clusters explain best counts.

    Parameters
    ----------
    values : array of shape (n_series, n_channels, n_steps)
        Raw series in random order, with NaN in gaps.
    labels : array of shape (n_series,)
        Cluster indices from 0.

    Returns
    -------
    array of shape (n_channels,)
        Adjusted coefficients of determination, at least 0.
    """
    rows = slice(None, None, -(-len(values) // max(_MAX_VALUES // values[0].size, _MIN_SERIES)))
    values, one_hot = values[rows].astype(float), np.eye(labels.max() + 1)[labels[rows]]
    shapes = z_normalise(values)
    amplitudes = abs(np.fft.rfft(np.nan_to_num(shapes)))
    descriptions = [
        compute_window_means(curves, compute_window_starts(curves.shape[2], _WINDOW_COUNT))
        for curves in (shapes, amplitudes)
    ]
    for moment in compute_moments(values):  # As ranks, because sizes may differ a millionfold.
        ranks = np.array([np.searchsorted(np.sort(column), column) for column in moment.T]).T
        descriptions.append(np.where(moment == moment, ranks, np.nan)[..., None])
    return np.max([_explain_variance(item, one_hot) for item in descriptions], axis=0).clip(0)


def _explain_variance(features: Float64Array, one_hot: Float64Array) -> Float64Array:
    """The adjusted R² of a one-way analysis of variance, pooled over each channel's features."""
    is_observed, features = features == features, np.nan_to_num(features)
    counts, sums = (np.tensordot(one_hot.T, array, 1) for array in (is_observed, features))
    squares, n_values = (features**2).sum(axis=0), counts.sum(axis=0)
    within = (squares - (sums**2 / np.maximum(counts, 1)).sum(axis=0)).sum(axis=1)
    total = (squares - sums.sum(axis=0) ** 2 / np.maximum(n_values, 1)).sum(axis=1)
    within /= np.maximum((n_values - (counts > 0).sum(axis=0)).sum(axis=1), 1)
    total /= np.maximum((n_values - (n_values > 0)).sum(axis=1), 1)
    return np.asarray((total - within) / np.where(total > 1e-9, total, np.inf))
