"""NaN-aware statistics, imputation and downsampling of arrays shaped (n_series, n_steps)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet.series.statistics import (
    compute_group_quantiles,
    compute_quantiles,
    compute_window_means,
    compute_window_starts,
)

type Array = NDArray[Any]

# The longest gap that is interpolated, as a fraction of n_steps.
_MAX_INTERPOLATED_FRACTION = 0.1
VALUES_PER_BLOCK = 150_000
_MAX_SPARSE_FRACTION, _MAX_SPARSE_RUN_LENGTH = 0.4, 3
_VISITS_PER_WINDOW, _MAX_POOLED_WINDOWS = 50, 12
# A line of up to this many steps has a marker at each. charts.js has the same limit.
MAX_MARKED_STEPS = 12


def apply_in_blocks(function: Callable[[Array], Array], series: Array) -> Array:
    """Apply a row-wise function to blocks of rows that fit in the CPU cache."""
    block_size = max(1, VALUES_PER_BLOCK // max(series[:1].size, 1))
    offsets = range(0, len(series) or 1, block_size)
    return np.concatenate([function(series[offset : offset + block_size]) for offset in offsets])


def compute_row_means(values: Array) -> Array:
    """Return the mean along the last axis; NaN, without a warning, where all values are NaN."""
    counts = np.count_nonzero(values == values, axis=-1)
    means: Array = np.nansum(values, axis=-1) / np.where(counts, counts, np.nan)
    return means


def compute_column_medians(values: Array) -> Any:
    """Return the median along the first axis, ignoring NaN."""
    return compute_quantiles(values, [0.5])[0]


def downsample_to_bins(values: Array, n_bins: int) -> Array:
    """Reduce the last axis to the means of at most ``n_bins`` equal windows."""
    return compute_window_means(values, compute_window_starts(values.shape[-1], n_bins))


def interpolate_short_gaps(series: Array) -> Array:
    """Fill short interior gaps linearly, so that a median does not jump where members are NaN."""
    flattened, n_steps = series.flatten(), series.shape[1]
    missing = np.flatnonzero(np.isnan(flattened))
    if not len(missing):
        return series
    run_starts = np.flatnonzero(np.diff(missing, prepend=-2) > 1)
    lengths = np.diff(run_starts, append=len(missing))
    left, right = missing[run_starts] - 1, missing[run_starts] + lengths
    is_interior = left // n_steps == right // n_steps
    is_short = is_interior & (lengths <= max(1, _MAX_INTERPOLATED_FRACTION * n_steps))
    indices = missing[np.repeat(is_short, lengths)]
    left, right = (np.repeat(bounds[is_short], lengths[is_short]) for bounds in (left, right))
    fractions = (indices - left) / (right - left)
    flattened[indices] = flattened[left] + (flattened[right] - flattened[left]) * fractions
    return flattened.reshape(series.shape)


def mask_sparse_series(series: Array) -> Array:
    """Return whether each row is a few visits: mostly missing, and observed in short runs."""
    is_observed = series == series
    counts = np.count_nonzero(is_observed, axis=1)
    n_runs = counts - np.count_nonzero(is_observed[:, 1:] & is_observed[:, :-1], axis=1)
    is_mostly_missing = counts < _MAX_SPARSE_FRACTION * series.shape[1]
    return np.asarray(is_mostly_missing & (counts < _MAX_SPARSE_RUN_LENGTH * n_runs))


def interpolate_dense_series(series: Array) -> Array:
    """As ``interpolate_short_gaps``, except in rows whose values are drawn as points."""
    if series.shape[1] <= MAX_MARKED_STEPS or not np.isnan(series).any():
        return series
    return np.where(mask_sparse_series(series)[:, None], series, interpolate_short_gaps(series))


def compute_pooled_quantiles(series: Array, probabilities: Sequence[float]) -> Array:
    """Return quantiles at each step from sparse series, by pooling the visits of nearby steps."""
    steps, rows = np.nonzero((series == series).T)
    bands = np.full((len(probabilities), series.shape[1]), np.nan)
    n_windows = int(np.clip(len(steps) // _VISITS_PER_WINDOW, 1, _MAX_POOLED_WINDOWS))
    # Windows hold about equally many visits, and the visits of one step stay together.
    ranks = np.searchsorted(steps, steps) * n_windows // len(steps)
    windows = np.unique(ranks, return_inverse=True)[1]
    centres, span = (
        np.bincount(windows, steps) / np.bincount(windows),
        slice(steps[0], steps[-1] + 1),
    )
    for band, probability in zip(bands, probabilities, strict=True):
        quantiles = compute_group_quantiles(series[rows, steps], windows, len(centres), probability)
        band[span] = np.interp(np.arange(series.shape[1])[span], centres, quantiles)
    return bands


def impute_by_median_change(series: Array) -> Array:
    """Fill all gaps by following the change of the median, so that quantiles stay continuous."""
    present = series == series
    incomplete_rows = np.flatnonzero(~present.all(axis=1) & present.any(axis=1))
    if not len(incomplete_rows):
        return series
    low, high = np.nanmin(series), np.nanmax(series)
    levels = np.log(series) if low > 0 else series
    # Each change uses only the series that are present at both of its steps.
    nan_mask = np.where(present[:, 1:] & present[:, :-1], 0, np.nan)
    changes = compute_column_medians(levels[:, 1:] + nan_mask) - compute_column_medians(
        levels[:, :-1] + nan_mask
    )
    baseline, steps = np.r_[0, np.nancumsum(changes)], np.arange(series.shape[1])
    filled = series.copy()
    for row in incomplete_rows:
        observed = present[row]
        estimate = baseline + np.interp(steps, steps[observed], (levels[row] - baseline)[observed])
        estimate = np.exp(estimate) if low > 0 else estimate
        filled[row, ~observed] = estimate[~observed].clip(low, high)
    return filled


def select_minmax_steps(series: Array, n_points: int) -> Array:
    """Return at most ``n_points`` steps for each row by min-max decimation, which keeps spikes."""
    n_series, n_steps = series.shape
    if n_steps <= n_points:
        return np.broadcast_to(np.arange(n_steps), series.shape)
    width = -(-n_steps // (n_points // 2))
    n_bins = -(-n_steps // width)
    bins = np.pad(series, ((0, 0), (0, -n_steps % width)), "edge").reshape(n_series, n_bins, width)
    is_missing = np.isnan(bins)
    bins[is_missing] = np.inf
    argmins = bins.argmin(axis=2)
    bins[is_missing] = -np.inf
    offsets = np.sort(np.stack([argmins, bins.argmax(axis=2)], axis=2))
    steps: Array = (offsets + width * np.arange(n_bins)[:, None]).reshape(n_series, 2 * n_bins)
    return steps


def decimate_series(series: Array, n_points: int) -> Array:
    """Return the values at ``select_minmax_steps``. A sparse row has no step twice."""
    if series.shape[1] <= n_points:
        return series
    steps = select_minmax_steps(series, n_points)
    decimated = np.take_along_axis(series, steps.clip(max=series.shape[1] - 1), 1)
    if np.isnan(decimated).any():
        decimated[(np.diff(steps, prepend=-1) == 0) & mask_sparse_series(series)[:, None]] = np.nan
    return decimated


def compute_envelope(band: Array, n_bins: int) -> Array:
    """Downsample a band of shape (2, n_steps) to each bin's lower minimum and upper maximum."""
    if band.shape[1] <= 2 * n_bins:
        return band
    starts = np.arange(n_bins) * band.shape[1] // n_bins
    return np.array([np.fmin.reduceat(band[0], starts), np.fmax.reduceat(band[1], starts)])
