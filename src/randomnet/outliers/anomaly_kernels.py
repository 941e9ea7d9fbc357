"""The anomaly types, and the kernel that measures each between a series and its neighbours."""

from typing import Any

import numpy as np

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.compute.jit import kernel, subkernel
from randomnet.compute.simd import (
    LANES,
    broadcast_vector,
    load,
    select_if_less,
    simd_max,
    simd_min,
    store,
    sum_lanes,
)
from randomnet.outliers.summaries import (
    DEVIATION,
    MEAN,
    MISSING,
    N_STATISTICS,
    PAA_PROFILE,
    SPIKE,
)

# Indices of the anomaly types: a summary's statistics, then its profiles, then the PAA profile's
# largest excursion from the neighbours' envelope, then the distance in the encoder's features.
LEVEL, SCALE, FIRST_PROFILE, EXCURSION, FEATURE_DISTANCE = MEAN, DEVIATION, N_STATISTICS, -2, -1

# Added to runs and spikes before their ratio is taken: any series has some of this size by chance.
_EVENT_PSEUDOCOUNT = 4
# Added to variances, so that normalising a constant profile leaves it constant.
_VARIANCE_FLOOR = 1e-4


@kernel
def compare_summaries(
    queries: Any, references: Any, median_offsets: Float64Array, median_weight: float,
    log_floor: float, shape_floor: float, amplitude_factors: Float64Array, indices: Int64Array,
    profile_rows: Int64Array, weights: Float64Array, is_near: BoolArray, envelope: Float32Array,
    weight_sums: Float64Array, anomalies: Float64Array, coverage: Float64Array,
) -> None:  # fmt: skip
    """Fill in ``coverage``, and ``anomalies`` except for ``FEATURE_DISTANCE``. Both start at 0.

    ``queries`` and ``references`` are (statistics, profiles, residual_variances). A neighbour's
    statistics are at ``indices`` and count if it ``is_near``; its profiles are at ``profile_rows``.
    ``envelope`` and ``weight_sums`` are work buffers. ``measure_anomalies`` checks the shapes.

    Levels and scales are compared by their logarithms, or linearly near zero. Where values have
    both signs, a ratio of small levels is noise, so a level's anomaly is at most its difference
    divided by the amplitude. Means over the neighbours are harmonic, so that one neighbour with an
    extreme level, or in a small set with another shape, does not make a series an outlier. A spike
    or a run counts only as far as it exceeds the neighbours'.
    """
    query_statistics, query_profiles, query_residuals = queries
    statistics, profiles, residuals = references
    n_series, n_channels, n_profiles, width = query_profiles.shape
    for task in range(n_series * n_channels):
        row, channel = task // n_channels, task % n_channels
        query, result = query_statistics[row, channel], anomalies[row, channel]
        level, scale = _compute_symlog(query[MEAN]), _compute_symlog(query[DEVIATION])
        level_offset = scale_offset = level_distance = 0.0
        for anomaly_type in range(len(weight_sums)):
            weight_sums[anomaly_type] = 0
        for window in range(0, width, LANES):
            store(envelope, window, broadcast_vector(np.inf))
            store(envelope, width + window, broadcast_vector(-np.inf))

        for rank in range(indices.shape[1]):
            neighbour, weight = indices[row, rank], weights[row, rank]
            profile_row = profile_rows[row, rank]
            mean = statistics[neighbour, channel, MEAN]
            deviation = statistics[neighbour, channel, DEVIATION]
            if not weight or mean == MISSING or query[MEAN] == MISSING:
                continue
            for profile in range(n_profiles):
                # The suffix _a is the query, and _b the neighbour.
                offset_a = (task * n_profiles + profile) * width
                offset_b = ((profile_row * n_channels + channel) * n_profiles + profile) * width
                count, mean_a, mean_b, var_a, var_b, covariance = _compute_pairwise_moments(
                    query_profiles, offset_a, profiles, offset_b
                )
                if count < 3:
                    continue
                total_var_a = var_a + query_residuals[row, channel, profile] + _VARIANCE_FLOOR
                total_var_b = var_b + residuals[profile_row, channel, profile] + _VARIANCE_FLOOR
                gain = np.sqrt(total_var_a / total_var_b)
                squared_distance = (var_a + gain * (var_b * gain - 2 * covariance)) / total_var_a
                result[FIRST_PROFILE + profile] += weight / (max(squared_distance, 0) + shape_floor)
                weight_sums[FIRST_PROFILE + profile] += weight
                if profile == PAA_PROFILE:
                    shift = mean_a - gain * mean_b
                    n_windows = _extend_envelope(envelope, profiles, offset_b, gain, shift)
                    coverage[row, channel] += weight * count / n_windows
                    if query[DEVIATION] > 0:
                        # The neighbour's statistics if it had the query's missing values.
                        mean, deviation = mean + deviation * (mean_b - mean_a), deviation / gain
            if not is_near[row, rank]:
                continue
            level_gap, scale_gap = level - _compute_symlog(mean), scale - _compute_symlog(deviation)
            result[LEVEL] += weight / (abs(level_gap) + log_floor)
            result[SCALE] += weight / (abs(scale_gap) + log_floor)
            min_deviation = max(min(query[DEVIATION], deviation), 1)
            level_distance += weight * abs(query[MEAN] - mean) / min_deviation
            level_offset += weight * (level_gap + median_offsets[neighbour, channel, LEVEL])
            scale_offset += weight * (scale_gap + median_offsets[neighbour, channel, SCALE])
            weight_sums[LEVEL] = weight_sums[SCALE] = weight_sums[SCALE] + weight
            for event in range(SPIKE, N_STATISTICS):
                magnitude = statistics[neighbour, channel, event]
                if min(query[event], magnitude) > MISSING:
                    result[event] += weight * (magnitude + _EVENT_PSEUDOCOUNT)
                    weight_sums[event] += weight

        for anomaly_type in range(len(weight_sums)):
            weight_sum = weight_sums[anomaly_type]
            mean = result[anomaly_type] / weight_sum if weight_sum else np.nan
            if anomaly_type < SPIKE:
                offset = abs(level_offset if anomaly_type == LEVEL else scale_offset) / weight_sum
                anomaly = (1 - median_weight) * (1 / mean - log_floor) + median_weight * offset
                divisor = amplitude_factors[channel] * weight_sum
                if anomaly_type == LEVEL and divisor * anomaly > level_distance:
                    anomaly = level_distance / divisor
                result[anomaly_type] = anomaly
            elif anomaly_type < N_STATISTICS and weight_sum:
                ratio = (query[anomaly_type] + _EVENT_PSEUDOCOUNT) / mean
                result[anomaly_type] = np.log(ratio) if ratio > 1 else 0
            else:
                result[anomaly_type] = np.sqrt(abs(1 / mean - shape_floor))
        if weight_sums[FIRST_PROFILE + PAA_PROFILE]:
            paa = query_profiles[row, channel, PAA_PROFILE]
            result[EXCURSION] = _measure_excursion(paa, envelope)


@subkernel
def _compute_symlog(value: float) -> Any:
    return np.copysign(np.log(1 + abs(value)), value)


@subkernel
def _compute_pairwise_moments(
    profiles_a: Float32Array, offset_a: int, profiles_b: Float32Array, offset_b: int
) -> Any:
    """Return the count, means, variances and covariance of the windows that both profiles have."""
    counts = sum_a = sum_b = squares_a = squares_b = products = broadcast_vector(0)
    for window in range(0, profiles_a.shape[3], LANES):
        a, b = load(profiles_a, offset_a + window), load(profiles_b, offset_b + window)
        both = a + b  # MISSING if either is.
        a, b = select_if_less(MISSING, both, a, 0), select_if_less(MISSING, both, b, 0)
        counts += select_if_less(MISSING, both, 1, 0)
        sum_a, sum_b = sum_a + a, sum_b + b
        squares_a, squares_b, products = squares_a + a * a, squares_b + b * b, products + a * b
    count = sum_lanes(counts)
    gain = 1 / max(count, 1)
    mean_a, mean_b = sum_lanes(sum_a) * gain, sum_lanes(sum_b) * gain
    var_a = max(sum_lanes(squares_a) * gain - mean_a * mean_a, 0)
    var_b = max(sum_lanes(squares_b) * gain - mean_b * mean_b, 0)
    return count, mean_a, mean_b, var_a, var_b, sum_lanes(products) * gain - mean_a * mean_b


@subkernel
def _extend_envelope(
    envelope: Float32Array, profiles: Float32Array, offset: int, gain: float, shift: float
) -> Any:
    """Extend the lower and upper bounds to a rescaled profile. Return its number of windows."""
    width, counts = envelope.shape[1], broadcast_vector(0)
    for window in range(0, width, LANES):
        value = load(profiles, offset + window) * gain + shift
        counts += select_if_less(MISSING, value, 1, 0)
        lower = simd_min(load(envelope, window), select_if_less(MISSING, value, value, np.inf))
        store(envelope, window, lower)
        store(envelope, width + window, simd_max(load(envelope, width + window), value))
    return sum_lanes(counts)


@subkernel
def _measure_excursion(profile: Float32Array, envelope: Float32Array) -> float:
    largest = 0.0
    for window in range(len(profile)):
        value, lower, upper = profile[window], envelope[0, window], envelope[1, window]
        excursion = max(lower - value, value - upper)
        if value > MISSING and upper > MISSING:
            largest = max(largest, excursion)
    return largest
