"""Imputation of missing values from template series, so that gaps do not affect features."""

import numpy as np

from randomnet._typing import Float32Array, Int64Array
from randomnet.compute.blocks import check_kernel_inputs, to_blocks
from randomnet.compute.jit import kernel, subkernel
from randomnet.preprocessing.microaggregation import (
    MIN_CONTRIBUTOR_COUNT,
    average_series,
    group_neighbours,
)

# The templates are made from this many series. A gap is imputed from the mean of those whose
# squared distance is within this multiple of the smallest.
TEMPLATE_COUNT = 64
MAX_DISTANCE_RATIO = 1.5


def build_templates(series: Float32Array) -> Float32Array:
    """Return the means of groups of similar series, which a model can store without disclosing one.

    Parameters
    ----------
    series : array of shape (n_series, n_channels, n_steps)
        Scaled, in random order, with NaN in gaps.

    Returns
    -------
    array of shape (n_templates, n_channels, n_steps)
        Without gaps.
    """
    if not (observed := series == series).all():
        # Every template would copy the steps that only the longest series covers.
        has_started = np.logical_or.accumulate(observed, axis=2)
        will_continue = np.logical_or.accumulate(observed[..., ::-1], axis=2)[..., ::-1]
        is_covered = (has_started & will_continue).sum(axis=0) >= MIN_CONTRIBUTOR_COUNT
        series = select_templates(np.where(is_covered, series, np.nan))
    rows = series.reshape(len(series), -1)
    gram = rows @ rows.T
    distances = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
    labels = np.zeros(len(series), np.int64)
    members = group_neighbours(np.argsort(distances), np.sort(distances), labels)
    return average_series(series[members])


def select_templates(series: Float32Array) -> Float32Array:
    """Select the series with the fewest missing values, and impute those from the other series."""
    missing_counts = np.count_nonzero(np.isnan(series), axis=(1, 2))
    rows = np.argsort(missing_counts, kind="stable")[:TEMPLATE_COUNT]
    templates = series[rows]
    incomplete = np.flatnonzero(missing_counts[rows])
    if len(incomplete):
        curves = _estimate_curves(series, rows[incomplete])
        for index, curve in zip(incomplete, curves, strict=True):
            impute_gaps(templates[index : index + 1], curve[None], 1)
    return templates


def _estimate_curves(series: Float32Array, rows: Int64Array) -> Float32Array:
    """Estimate complete curves for ``rows`` by inverse distance weighting of the other series.

    Distances use the steps observed in both series. Series with complementary gaps share few
    steps, so a first pass denoises all series, and the second pass compares the denoised ones.
    """
    flattened = series.reshape(len(series), -1)
    observed = (flattened == flattened).astype(np.float32)
    zero_filled = np.nan_to_num(flattened)
    overlaps = observed @ observed.T

    def compute_weighted_means(
        curves: Float32Array, query_rows: Int64Array | slice, power: int
    ) -> Float32Array:
        squared_norms = (curves * curves) @ observed.T
        distances = squared_norms + squared_norms.T - 2 * curves @ curves.T
        distances = distances / np.maximum(overlaps, 1)
        # A small overlap is penalised, because it may match by chance.
        distances = np.maximum(distances, 1e-4) * (1 + 2 / np.sqrt(np.maximum(overlaps, 1)))
        distances[overlaps == 0] = np.inf
        np.fill_diagonal(distances, np.inf)
        min_distances = np.minimum(distances[query_rows].min(axis=1, keepdims=True), 1e9)
        weights = (min_distances / distances[query_rows]) ** power + np.float32(1e-20)
        total_weights = np.maximum(weights @ observed, np.float32(1e-30))
        means: Float32Array = weights @ zero_filled / total_weights
        return means

    denoised = compute_weighted_means(zero_filled, slice(None), 4) * observed
    return compute_weighted_means(denoised, rows, 2).reshape(len(rows), *series.shape[1:])


def impute_gaps(
    series: Float32Array, templates: Float32Array, max_distance_ratio: float
) -> Float32Array:
    """Impute NaN in place, by nearest-neighbour imputation with reflected residuals.

    Linear interpolation would make series with long gaps similar, and so would copying a template.
    So a gap gets the mean of the nearest templates, plus the series' residuals from that mean,
    reflected into the gap from both sides.

    Parameters
    ----------
    series : array of shape (n_series, n_channels, n_steps)
    templates : array of shape (n_templates, n_channels, n_steps)
        Series without gaps.
    max_distance_ratio : float
        The templates within this multiple of the smallest squared distance are averaged.

    Returns
    -------
    array of shape (n_series,)
        Each series' mean squared error against its nearest template.
    """
    check_kernel_inputs(
        max_distance_ratio >= 1 and len(templates) > 0 and templates.shape[1:] == series.shape[1:]
    )
    errors, distances = np.zeros(len(series), np.float32), np.empty(len(templates), np.float32)
    transposed = to_blocks(templates.reshape(len(templates), -1), len(templates))[0]
    buffer = np.empty((2, series.shape[2]), np.float32)
    _impute_series(
        series, templates, transposed, float(max_distance_ratio), distances, buffer, errors
    )
    return errors


@kernel
def _impute_series(
    series: Float32Array,
    templates: Float32Array,
    transposed_templates: Float32Array,
    max_distance_ratio: float,
    distances: Float32Array,
    buffer: Float32Array,
    errors: Float32Array,
) -> None:
    n_series, n_channels, n_steps = series.shape
    template_mean, residuals = buffer[0], buffer[1]
    for row in range(n_series):
        n_observed = 0
        for template in range(len(templates)):
            distances[template] = 0
        for channel in range(n_channels):
            for step in range(n_steps):
                value = series[row, channel, step]
                if value == value:
                    n_observed += 1
                    position = channel * n_steps + step
                    for template in range(len(templates)):
                        difference = transposed_templates[position, template] - value
                        distances[template] += difference * difference
        min_distance = distances[0]
        for distance in distances:
            min_distance = min(min_distance, distance)
        errors[row] = min_distance / max(n_observed, 1)
        for channel in range(n_channels):
            n_averaged = 0
            for step in range(n_steps):
                template_mean[step] = 0
            for template in range(len(templates)):
                if distances[template] <= max_distance_ratio * min_distance:
                    n_averaged += 1
                    for step in range(n_steps):
                        template_mean[step] += templates[template, channel, step]
            for step in range(n_steps):
                template_mean[step] /= n_averaged
                residuals[step] = series[row, channel, step] - template_mean[step]
            _impute_channel(series[row, channel], template_mean, residuals)


@subkernel
def _impute_channel(
    values: Float32Array, template_mean: Float32Array, residuals: Float32Array
) -> None:
    n_steps = len(values)
    # Residuals are interpolated linearly first, in case a reflection reaches into another gap.
    for is_reflecting in range(2):
        previous = -1  # The last observed step.
        for step in range(n_steps + 1):
            if step < n_steps and values[step] != values[step]:
                continue
            for missing in range(previous + 1, step):
                right_weight = 1.0
                if previous >= 0:
                    right_weight = (missing - previous) / (step - previous) * (step < n_steps)
                left = 2 * previous + 1 - missing if is_reflecting else previous
                right = 2 * step - 1 - missing if is_reflecting else step
                residual = 0.0
                if previous >= 0:
                    residual += (1 - right_weight) * residuals[max(left, 0)]
                if step < n_steps:
                    residual += right_weight * residuals[min(right, n_steps - 1)]
                if is_reflecting:
                    values[missing] = template_mean[missing] + residual
                else:
                    residuals[missing] = residual
            previous = step
