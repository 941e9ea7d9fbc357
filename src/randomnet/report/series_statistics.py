"""Per-series statistics for the report's sentences: mean, trend, period and extrema."""

from typing import NamedTuple

import numpy as np

from randomnet.report.statistics import (
    Array,
    apply_in_blocks,
    compute_column_medians,
    compute_row_means,
    downsample_to_bins,
)
from randomnet.series.statistics import compute_moments, z_normalise
from randomnet.series.timeline import Timeline

_N_TREND_BINS = 12
# A trend meets either pair of (correlation with time, change in standard deviations).
_TREND_THRESHOLDS = ((0.85, 1), (0.7, 2))
_MIN_CYCLE_COUNT = 2.5
_MIN_AUTOCORRELATION_RISE = 0.3
# Above the series' median, in standard deviations of the noise.
_MIN_PEAK_HEIGHT = 4.5


class SeriesStatistics(NamedTuple):
    """Arrays of shape (n_series,), with NaN where a statistic is undefined."""

    mean: Array
    deviation: Array
    trend: Array  # 1 for a steady rise, -1 for a steady fall, else 0.
    start_level: Array
    end_level: Array
    midpoint_step: Array  # Where the trend crosses the mean of start_level and end_level.
    period: Array  # In steps.
    peak_step: Array  # Only for a single prominent extremum.
    trough_step: Array

    def take_rows(self, rows: Array) -> SeriesStatistics:
        return SeriesStatistics(*(statistic[rows] for statistic in self))


def compute_series_statistics(series: Array, timeline: Timeline) -> SeriesStatistics:
    """Compute the level, trend, period and extrema of each series.

    Parameters
    ----------
    series : array of shape (n_series, n_steps)
    timeline : Timeline
        On a cyclic timeline, a complete series without a trend may peak at either end.

    Returns
    -------
    SeriesStatistics
    """
    bins, deviation = downsample_to_bins(series, _N_TREND_BINS), compute_moments(series)[1]
    start_level, end_level = (bins[np.arange(len(bins)), end] for end in find_observed_range(bins))
    correlation, change = _fit_linear_trend(z_normalise(bins))[0], abs(end_level - start_level)
    meets_thresholds = [
        (abs(correlation) >= min_correlation) & (change >= min_change * deviation)
        for min_correlation, min_change in _TREND_THRESHOLDS
    ]
    has_trend = np.any(meets_thresholds, axis=0) & ((bins == bins).sum(axis=1) >= 4)
    trend = np.where(has_trend, np.sign(correlation), 0)
    # The split that best separates the signs of the offsets, which is robust to noise.
    offsets = trend[:, None] * (series - ((start_level + end_level) / 2)[:, None])
    split = np.nancumsum(np.sign(offsets), axis=1).argmin(axis=1) + 1
    midpoint = split.clip(max=series.shape[1] - 1)

    normalised = z_normalise(series)
    period = apply_in_blocks(estimate_periods, normalised)
    peak, trough = _find_peak_steps(normalised), _find_peak_steps(-normalised)
    first, last = find_observed_range(series)
    margin = 0.1 * (last - first)
    is_cyclic = (timeline.kind in ("clock", "period")) & (last - first == series.shape[1] - 1)
    for steps in (peak, trough):
        # The argmax among a periodic series' equal peaks is arbitrary.
        steps[period == period] = np.nan
        # An extremum at the boundary of the observed range is not a turning point.
        is_boundary = (steps <= first + margin) | (steps >= last - margin)
        steps[is_boundary & ~(is_cyclic & (trend == 0))] = np.nan
    mean = compute_row_means(series)
    return SeriesStatistics(
        mean, deviation, trend, start_level, end_level, midpoint, period, peak, trough
    )


def find_observed_range(series: Array) -> tuple[Array, Array]:
    """Return the steps of each series' first and last value that is not NaN."""
    present = series == series
    return present.argmax(axis=1), series.shape[1] - 1 - present[:, ::-1].argmax(axis=1)


def estimate_periods(normalised: Array) -> Array:
    """Return each z-normalised series' period in steps, or NaN.

    The periodogram's peak gives the candidates, and the autocorrelation validates them.
    """
    n_steps, counts = normalised.shape[1], np.count_nonzero(normalised == normalised, axis=1)
    # Zero padding refines the periods of short series, and would only slow long ones down.
    fft_size = 1 << ((4 if n_steps < 2048 else 2) * n_steps - 1).bit_length()
    residuals = np.nan_to_num(_fit_linear_trend(normalised)[1].astype(np.float32))
    power = abs(np.fft.rfft(residuals, fft_size)) ** 2
    autocovariance = np.fft.irfft(power)[:, :n_steps]
    # A smaller residual variance is rounding error around a straight line.
    variance = np.where(autocovariance[:, 0] > 1e-3 * counts, autocovariance[:, 0], np.nan)
    autocorrelation = autocovariance / variance[:, None]
    # The dominant frequency of a spiky series may be a harmonic.
    dominant_period = fft_size / (1 + power[:, 1:].argmax(axis=1))
    candidates, rows = dominant_period[:, None] * np.arange(1, 5), np.arange(len(normalised))
    lags = candidates.round().astype(int).clip(max=n_steps - 1)
    has_enough_cycles = candidates * _MIN_CYCLE_COUNT <= counts[:, None]
    scores = np.where(has_enough_cycles, np.take_along_axis(autocorrelation, lags, axis=1), -np.inf)
    preceding_minimum = np.minimum.accumulate(autocorrelation, axis=1)[rows, lags[:, 0]]
    thresholds = (
        3.5 / counts.clip(1) ** 0.5,
        0.8 * scores.max(axis=1),
        preceding_minimum.clip(0) + _MIN_AUTOCORRELATION_RISE,
    )
    is_valid = scores >= np.max(thresholds, axis=0)[:, None]
    return np.where(is_valid.any(axis=1), candidates[rows, is_valid.argmax(axis=1)], np.nan)


def _fit_linear_trend(normalised: Array) -> tuple[Array, Array]:
    """Return each z-normalised series' correlation with time, and the residuals."""
    time = z_normalise(np.where(normalised == normalised, np.arange(normalised.shape[1]), np.nan))
    correlation = compute_row_means(normalised * time)
    return correlation, normalised - correlation[:, None] * time


def _find_peak_steps(normalised: Array) -> Array:
    """Return each series' argmax, or NaN where the maximum is noise or a plateau."""
    n_series, n_steps = normalised.shape
    if n_steps < 5:
        return np.full(n_series, np.nan)
    # For white noise, the median absolute second difference is 1.65 standard deviations.
    noise = np.nan_to_num(compute_column_medians(abs(np.diff(normalised, 2)).T)) / 1.65
    maximum = np.fmax.reduce(normalised, axis=1)
    height = maximum - compute_column_medians(normalised.T)
    is_plateau = np.count_nonzero(normalised == maximum[:, None], axis=1) > max(2, n_steps // 10)
    is_prominent = (height > np.maximum(_MIN_PEAK_HEIGHT * noise, 1)) & ~is_plateau
    return np.where(is_prominent, np.nan_to_num(normalised, nan=-np.inf).argmax(axis=1), np.nan)
