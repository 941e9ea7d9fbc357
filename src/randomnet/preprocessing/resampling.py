"""Resampling of series that differ in length or sampling rate, so that neither affects features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Int64Array
from randomnet.preprocessing.imputation import MAX_DISTANCE_RATIO, impute_gaps, select_templates

# Series are never stretched if the shortest has at least this fraction of the longest's length.
SIMILAR_LENGTH_RATIO = 0.9
# Interpolation smooths noise. Resampling even the longest series to this fraction of its length
# smooths all series equally, so that the features do not reveal their lengths.
STRETCHED_LENGTH_FRACTION = 0.63
# A truncated series fits the templates at least this many times better when it is not stretched.
TRUNCATION_ERROR_RATIO = 1.3
# If this fraction of the series has a lower sampling rate, all are compared at their steps.
MIN_SPARSE_FRACTION = 0.05
MIN_COMMON_STEPS = 8


def compute_lengths(series: NDArray[Any]) -> Int64Array:
    """Count each series' steps up to its last observed value."""
    observed = ~np.isnan(series).all(axis=1)
    lengths: Int64Array = series.shape[2] - observed[:, ::-1].argmax(axis=1)
    return lengths


def stretch_series(
    series: Float32Array, n_steps: int, lengths: Int64Array | None = None
) -> Float32Array:
    """Resample each series to ``n_steps`` by linear interpolation (uniform scaling).

    Parameters
    ----------
    series : array of shape (n_series, n_channels, n_input_steps)
    n_steps : int
    lengths : array of shape (n_series,), optional
        The number of steps to take from each series. By default, up to its last observed value.

    Returns
    -------
    array of shape (n_series, n_channels, n_steps)
    """
    lengths = compute_lengths(series) if lengths is None else lengths
    coordinates = np.round(np.linspace(0, 1, n_steps) * (lengths[:, None, None] - 1), 6)
    floors, ceilings = np.floor(coordinates).astype(np.intp), np.ceil(coordinates).astype(np.intp)
    left, right = (np.take_along_axis(series, indices, axis=2) for indices in (floors, ceilings))
    fractions = (coordinates - floors).astype(np.float32)
    interpolated = left + (right - left) * fractions
    # Next to a gap the nearer value is used, so that gaps do not grow.
    return np.where(np.isnan(interpolated), np.where(fractions < 0.5, left, right), interpolated)


def stretch_unless_truncated(series: Float32Array) -> Float32Array | None:
    """Return the series stretched to one length, or None if the short ones appear truncated.

    A short series is either truncated or faster. The hypothesis under which the short series have
    the lower error against the long ones is chosen.
    """
    lengths, max_length = compute_lengths(series), series.shape[2]
    if lengths.min() >= SIMILAR_LENGTH_RATIO * lengths.max():
        return None
    is_short = lengths < (lengths.min() + lengths.max()) / 2
    n_steps = max_length if max_length < 32 else round(STRETCHED_LENGTH_FRACTION * max_length)
    stretched = stretch_series(series, n_steps)
    truncated = stretch_series(series, n_steps, np.full(len(series), max_length))
    errors = []
    for resampled in (stretched, truncated):
        templates = select_templates(resampled[~is_short])
        errors.append(float(impute_gaps(resampled[is_short], templates, MAX_DISTANCE_RATIO).mean()))
    return stretched if errors[0] < TRUNCATION_ERROR_RATIO * errors[1] else None


def find_common_steps(observed: BoolArray) -> Int64Array | None:
    """Find the steps of the series with a lower sampling rate; None if there are too few such.

    Imputing their other steps would make them smoother than the rest. ``observed`` has shape
    (n_series, n_channels, n_steps).
    """
    has_value = np.asarray(observed.any(axis=1))
    counts = np.count_nonzero(has_value, axis=1)
    adjacent_counts = np.count_nonzero(has_value[:, 1:] & has_value[:, :-1], axis=1)
    sparse = has_value[(2 * adjacent_counts < counts) & (counts >= MIN_COMMON_STEPS)]
    if len(sparse) < MIN_SPARSE_FRACTION * len(has_value):
        return None
    spacing = round(np.median([np.median(np.diff(np.flatnonzero(mask))) for mask in sparse]))
    shared_steps = np.flatnonzero(sparse.mean(axis=0) > 0.75)
    regular_steps = np.arange(spacing // 2, has_value.shape[1], spacing)
    steps = shared_steps if len(shared_steps) >= 0.8 * len(regular_steps) else regular_steps
    return steps if spacing > 1 and len(steps) >= MIN_COMMON_STEPS else None


def sample_nearest(values: NDArray[Any], steps: Int64Array) -> NDArray[Any]:
    """Sample at ``steps``, replacing NaN by the nearest value up to halfway to an adjacent one."""
    sampled = values[..., steps].astype(np.float64)
    bin_edges = np.r_[0, (steps[:-1] + steps[1:]) // 2 + 1, values.shape[2]]
    for offset in range(1, int(np.diff(bin_edges).max())):
        if not np.isnan(sampled).any():
            break
        for shifted_steps in (steps - offset, steps + offset):
            fallback = values[..., shifted_steps.clip(bin_edges[:-1], bin_edges[1:] - 1)]
            sampled = np.where(sampled == sampled, sampled, fallback)
    return sampled
