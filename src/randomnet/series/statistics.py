"""Statistics of series with missing values: coverage, moments, quantiles and window means.

NaN marks a missing value. Reductions skip it, and return NaN if every value is missing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from randomnet._typing import BoolArray, Int64Array
from randomnet.errors import InputError

# A series needs this many observed values, and this fraction of the median series' count.
MIN_VALUE_COUNT = 2
MIN_VALUE_FRACTION = 0.05
# Series with at most this many observations, at individual times, are irregular visits.
MAX_VISIT_COUNT = 30
# Amplitude dominates shape if the upper decile of the ranges is this many times the lower decile.
MAX_AMPLITUDE_RATIO = 10.0
# Series whose spans have a smaller mean overlap cannot be compared step by step.
MIN_OVERLAP = 0.6


def check_finite(chunk: NDArray[Any], start: int) -> None:
    """Raise InputError for an infinity in a chunk whose first series has the index ``start``."""
    if chunk.dtype.kind == "f" and np.isinf(chunk).any():
        series, _, step = np.argwhere(np.isinf(chunk))[0]
        raise InputError(
            f"Series {start + series} holds an infinity at step {step} (both counted from 0). "
            "Replace it with a number, or with NaN to mark a gap."
        )


def count_values(observed: BoolArray) -> Int64Array:
    """Count each series' observed values, in the channel that has the most."""
    if observed.all():
        return np.full(len(observed), observed.shape[2])
    counts: Int64Array = np.count_nonzero(observed, axis=2).max(axis=1)
    return counts


def compute_min_value_count(counts: Int64Array) -> int:
    """Return the number of values that a series needs, given every series' count."""
    median_count = compute_median(counts)
    return int(max(min(MIN_VALUE_COUNT, median_count), MIN_VALUE_FRACTION * median_count))


def measure_sparsity(values: NDArray[Any]) -> tuple[float, bool]:
    """Return the fraction of steps that a median series lacks, and whether the series are visits.

    Visits are few observations that fill at most half of the steps from the first to the last.
    """
    observed = (values[:256] == values[:256]).any(axis=1)
    if observed.all():
        return 0.0, False
    counts, n_steps = observed.sum(axis=1), observed.shape[1]
    spans = n_steps - observed.argmax(axis=1) - observed[:, ::-1].argmax(axis=1)
    count = compute_median(counts)
    return 1 - count / n_steps, count <= MAX_VISIT_COUNT and compute_median(counts / spans) <= 0.5


def compute_mean_overlap(values: NDArray[Any]) -> float:
    """Average, over pairs of series, the fraction of the longer one's span that both cover."""
    observed = (values == values).any(axis=1)
    if observed[:, [0, -1]].all():
        return 1.0
    starts, stops = observed.argmax(axis=1), observed.shape[1] - observed[:, ::-1].argmax(axis=1)
    overlaps = np.minimum.outer(stops, stops) - np.maximum.outer(starts, starts)
    return float((overlaps.clip(0) / np.maximum.outer(stops - starts, stops - starts)).mean())


def permute_by_content(values: NDArray[Any], rng: np.random.Generator) -> Int64Array:
    """Return shuffled series indices. The resulting order is independent of the input order."""
    flat = values.reshape(len(values), -1)
    weights = rng.random(flat.shape[1])
    keys = np.einsum("ij,j->i", flat, weights)
    if (has_nan := np.isnan(keys)).any():
        keys[has_nan] = np.einsum("ij,j->i", np.nan_to_num(flat[has_nan]), weights)
    order: Int64Array = np.argsort(keys, kind="stable")[rng.permutation(len(keys))]
    return order


def compute_nanrange(values: NDArray[Any]) -> NDArray[Any]:
    """Return the maximum minus the minimum, along the last axis."""
    ranges: NDArray[Any] = np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)
    return ranges


def compute_nanmean(values: NDArray[Any], axis: int = -1) -> NDArray[Any]:
    """As ``np.nanmean``, but with no warning for an all-NaN slice, and faster without NaN."""
    means: NDArray[Any] = np.asarray(values.sum(axis=axis) / values.shape[axis])
    if (has_nan := np.isnan(means)).any():
        rows = np.moveaxis(values, axis, -1)[has_nan]
        observed = rows == rows
        counts = np.count_nonzero(observed, axis=-1)
        means[has_nan] = np.where(observed, rows, 0).sum(axis=-1) / np.where(counts, counts, np.nan)
    return means


def compute_moments(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the mean and the standard deviation (exactly 0 if constant) along the last axis."""
    low, high = np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
    # Scaled to [0, 1], so that squares neither overflow nor underflow.
    span = np.where(high > low, high - low, 1.0)
    scaled = values - low[..., None]
    scaled /= span[..., None]
    mean = compute_nanmean(scaled)
    variance = np.maximum(compute_nanmean(np.square(scaled, out=scaled)) - mean**2, 0)
    return low + mean * span, np.sqrt(variance) * span


def z_normalise(series: NDArray[Any]) -> NDArray[Any]:
    """Scale to mean 0 and standard deviation 1 along the last axis. A constant becomes 0."""
    mean, deviation = compute_moments(series)
    normalised: NDArray[Any] = series - mean[..., None]
    normalised /= np.where(deviation > 0, deviation, np.inf)[..., None]
    return normalised


def compute_quantiles(
    values: NDArray[Any], probabilities: Sequence[float] | NDArray[Any]
) -> NDArray[Any]:
    """As ``np.nanquantile`` along the first axis, without its Python loop over the other axes."""
    if not len(values):
        return np.full((len(probabilities), *values.shape[1:]), np.nan)
    ordered = np.sort(values.reshape(len(values), -1), axis=0)
    counts = (ordered == ordered).sum(axis=0)
    quantiles = _interpolate_quantiles(ordered, np.asarray(probabilities)[:, None], 0, counts)
    return quantiles.reshape(len(probabilities), *values.shape[1:])


def compute_group_quantiles(
    values: NDArray[Any], groups: NDArray[Any], n_groups: int, probability: float
) -> NDArray[Any]:
    """Return one quantile of each group's rows, with shape (n_groups, *values.shape[1:])."""
    sizes = np.bincount(groups, minlength=n_groups)
    stops, ordered = sizes.cumsum(), values.reshape(len(values), -1)[np.argsort(groups)]
    starts = stops - sizes
    for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
        ordered[start:stop].sort(axis=0)
    quantiles, has_rows = np.full((n_groups, ordered.shape[1]), np.nan), sizes > 0
    counts = np.add.reduceat(ordered == ordered, starts[has_rows], dtype=np.intp)
    quantiles[has_rows] = _interpolate_quantiles(
        ordered, probability, starts[has_rows, None], counts
    )
    return quantiles.reshape(n_groups, *values.shape[1:])


def _interpolate_quantiles(
    ordered: NDArray[Any], probabilities: Any, starts: Any, counts: Any
) -> NDArray[Any]:
    """Interpolate linearly in each column, among the ``counts`` sorted rows from ``starts``."""
    ranks, columns = probabilities * np.maximum(counts - 1, 0), np.arange(ordered.shape[1])
    lower_ranks = ranks.astype(int)
    lower = ordered[starts + lower_ranks, columns]
    upper = ordered[starts + lower_ranks + (ranks > lower_ranks), columns]
    quantiles: NDArray[Any] = lower + (upper - lower) * (ranks - lower_ranks)
    return quantiles


def compute_median(values: NDArray[Any]) -> float:
    """As ``np.median`` for a vector without NaN, without the overhead of its other cases."""
    ordered = np.sort(values)
    return (float(ordered[len(ordered) // 2]) + float(ordered[(len(ordered) - 1) // 2])) / 2


def compute_upper_decile(values: NDArray[Any]) -> float:
    """Return the 0.9 quantile of a vector without NaN, rounding the rank down."""
    rank = int(0.9 * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def has_disparate_amplitudes(ranges: NDArray[Any], n_steps: int) -> bool:
    """Whether the series' ``ranges`` differ so much that amplitude would dominate shape."""
    ranges = ranges[ranges > 0]
    # The range of two or three values varies that much by chance.
    if len(ranges) <= 2 or n_steps <= 3:
        return False
    return compute_upper_decile(ranges) > MAX_AMPLITUDE_RATIO * -compute_upper_decile(-ranges)


def compute_window_starts(n_steps: int, n_windows: int) -> NDArray[Any]:
    """Return the start indices of at most ``n_windows`` windows of nearly equal length."""
    n_windows = min(n_windows, n_steps)
    return np.arange(n_windows) * n_steps // n_windows


def compute_window_means(
    values: NDArray[Any],
    starts: NDArray[Any],
    axis: int = -1,
    *,
    dtype: DTypeLike | None = None,
    has_gaps: bool = True,
) -> NDArray[Any]:
    """Average consecutive windows along ``axis``: piecewise aggregate approximation (PAA).

    Parameters
    ----------
    values : array
    starts : int array of shape (n_windows,)
        The increasing start indices of the windows.
    axis : int
    dtype : dtype, optional
        Of the sums and the result.
    has_gaps : bool
        False skips the handling of NaN.

    Returns
    -------
    array
        Of the shape of ``values``, with length n_windows along ``axis``.
    """
    if has_gaps:
        observed = values == values
        counts = np.add.reduceat(observed, starts, axis=axis, dtype=np.int64)
        values, counts = np.where(observed, values, 0.0), np.where(counts, counts, np.nan)
    else:
        lengths = np.diff(starts, append=values.shape[axis])
        counts = lengths.reshape(-1, *[1] * (values.ndim - 1 - axis % values.ndim))
    means: NDArray[Any] = np.add.reduceat(values, starts, axis=axis, dtype=dtype)
    means /= counts.astype(means.dtype, copy=False)
    return means
