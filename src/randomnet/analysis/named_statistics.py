"""Statistics of series that analysts know by name, in the input's units."""

from typing import NamedTuple

import numpy as np

from randomnet._typing import BoolArray, Float64Array, Int64Array
from randomnet.series.calendar import DAY, HOUR, is_weekday
from randomnet.series.statistics import compute_nanrange
from randomnet.series.time_axis import TimeAxis

NIGHT_START, NIGHT_END = 22 * HOUR, 6 * HOUR


class Separation(NamedTuple):
    """How well one statistic separates the clusters."""

    overall: float  # The fraction of its ranks' variance that lies between clusters, from 0 to 1.
    # Per cluster, the probability that a member exceeds another series. Ties count half.
    aucs: Float64Array


def compute_named_statistics(series: Float64Array, axis: TimeAxis) -> dict[str, Float64Array]:
    """Compute each series' statistics from its observed values.

    Parameters
    ----------
    series : array of shape (n_series, n_steps)
    axis : TimeAxis

    Returns
    -------
    dict of arrays of shape (n_series,)
        ``level`` (the mean), ``spread`` (the standard deviation), ``trend`` (the change of the
        least-squares line from the first to the last observation), ``load_factor`` (the mean over
        the maximum) and ``zero_fraction``. Where the axis resolves them, also ``night_fraction``
        and ``weekend_fraction``, of the total. A ratio is NaN for a series with a negative value.
    """
    is_observed, masks = series == series, _build_calendar_masks(axis)
    times = (axis.coordinates - axis.coordinates[0]) / axis.span
    low, high = np.fmin.reduce(series, axis=1), np.fmax.reduce(series, axis=1)
    # Scaled to [0, 1], so that every statistic follows from a few weighted sums without overflow.
    ranges = np.where(high > low, high - low, 1.0)
    scaled = np.fmax((series - low[:, None]) / ranges[:, None], 0)  # A gap becomes 0.
    basis = np.array([np.ones(len(times)), times, times**2, *masks.values()])
    sums, counts = basis @ scaled.T, basis @ is_observed.T
    n_observed = np.where(counts[0], counts[0], np.nan)
    scaled_means, mean_times = sums[0] / n_observed, counts[1] / n_observed
    variances = np.einsum("ij,ij->i", scaled, scaled) / n_observed - scaled_means**2
    time_variances = np.where(n_observed > 1, counts[2] / n_observed - mean_times**2, np.nan)
    slopes = (sums[1] / n_observed - scaled_means * mean_times) / time_variances.clip(1e-15)
    durations = times[::-1][is_observed[:, ::-1].argmax(axis=1)] - times[is_observed.argmax(axis=1)]
    means, has_ratios = low + ranges * scaled_means, (low >= 0) & (high > 0)
    statistics = {
        "level": means,
        "spread": ranges * np.sqrt(variances.clip(0)),
        "trend": ranges * slopes * durations,
        "load_factor": means / np.where(has_ratios, high, np.nan),
    }
    for (name, mask), total, count in zip(masks.items(), sums[3:], counts[3:], strict=True):
        # From means, so that a gap on one side does not count as zeros.
        inside, outside = (
            n_steps * (low + ranges * part / np.where(size, size, np.nan))
            for n_steps, part, size in (
                (mask.sum(), total, count),
                ((~mask).sum(), sums[0] - total, counts[0] - count),
            )
        )
        statistics[name] = inside / np.where(has_ratios, inside + outside, np.nan)
    return statistics | {"zero_fraction": np.count_nonzero(series == 0, axis=1) / n_observed}


def find_peak_steps(curves: Float64Array) -> Float64Array:
    """Return the step of each row's maximum, or NaN for a constant or empty row."""
    steps = np.where(curves == curves, curves, -np.inf).argmax(axis=1)
    return np.where(compute_nanrange(curves) > 0, steps, np.nan)


def unwrap_steps(steps: Float64Array, period: int) -> Float64Array:
    """Shift steps of a cycle by whole periods, to within half a period of their circular mean."""
    angle = np.angle(np.nansum(np.exp(2j * np.pi * steps / period)))
    start = np.round(angle * period / (2 * np.pi) - period / 2)
    return np.asarray((steps - start) % period + start)


def compute_separation(
    values: Float64Array, labels: Int64Array, weights: Float64Array, n_clusters: int
) -> Separation:
    """Compare the clusters by the ranks of a statistic, as the Kruskal-Wallis test does.

    ``weights`` holds the number of series that each sampled one represents. NaN is left out.
    """
    is_defined = values == values
    labels, weights = labels[is_defined], weights[is_defined]
    inverse = np.unique(values[is_defined], return_inverse=True)[1]
    value_weights, total = np.bincount(inverse, weights), weights.sum() or 1
    ranks = (value_weights.cumsum() - value_weights / 2)[inverse] / total - 0.5
    fractions = np.bincount(labels, weights, n_clusters) / total
    mean_ranks = np.bincount(labels, weights * ranks, n_clusters) / total / fractions.clip(1e-12)
    variance = weights @ ranks**2 / total
    overall = fractions @ mean_ranks**2 / variance if variance > 1e-12 else 0.0
    is_comparable = (fractions > 0) & (fractions < 1 - 1e-9)
    return Separation(
        float(overall), 0.5 + mean_ranks / np.where(is_comparable, 1 - fractions, np.inf)
    )


def _build_calendar_masks(axis: TimeAxis) -> dict[str, BoolArray]:
    masks = {}
    if "day" in axis.cycles and axis.step <= 2 * HOUR:
        time_of_day = axis.coordinates % DAY
        masks["night_fraction"] = (time_of_day >= NIGHT_START) | (time_of_day < NIGHT_END)
    if "week" in axis.cycles and axis.dates is not None:
        masks["weekend_fraction"] = ~is_weekday(axis.dates)
    return {name: mask for name, mask in masks.items() if mask.any() and not mask.all()}
