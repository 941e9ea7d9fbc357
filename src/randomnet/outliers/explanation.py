"""The anomaly that best explains each outlier, as a record of its type, location and values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float64Array, Int64Array
from randomnet.outliers.anomaly_kernels import (
    EXCURSION,
    FEATURE_DISTANCE,
    FIRST_PROFILE,
    LEVEL,
    SCALE,
)
from randomnet.outliers.scoring import OutlierScorer, OutlierScores
from randomnet.outliers.summaries import (
    CONSTANT_RUN,
    DEVIATION,
    MEAN,
    N_STATISTICS,
    PAA_PROFILE,
    SPIKE,
    ZERO_RUN,
    Summariser,
)
from randomnet.preprocessing.resampling import compute_lengths
from randomnet.series.statistics import compute_group_quantiles

# The anomaly type of a shape that differs from the neighbours' in no particular interval.
GLOBAL_SHAPE = -1
# That of a fall below the neighbours to "value" at step "start", and a rise above them to "nearby"
# at step "end".
DIP_AND_REBOUND = -2
# The field names are part of the model format.
EXPLANATION_DTYPE = np.dtype(
    [
        ("row", "i8"),
        ("way", "i4"),  # The anomaly type: a statistic, a profile or one of the two above.
        ("channel", "i4"),  # -1 for all channels.
        ("start", "i4"),  # A step, or a window of a folded profile. -1 for the whole series.
        ("end", "i4"),  # Inclusive.
        ("value", "f8"),
        ("nearby", "f8"),  # The neighbours' mean value.
        ("usual", "f8"),  # The cluster's level, or 0 if that is too small for a ratio.
    ]
)

# A run also changes the scale, a spike changes the level, and all change the shape. So the first of
# these types is reported whose contribution is at least this fraction of the threshold's margin.
_TYPE_PRIORITY = (ZERO_RUN, CONSTANT_RUN, SPIKE, LEVEL, SCALE)
_MIN_CONTRIBUTION_FRACTION = 0.75
# A run over a smaller fraction of the steps explains no anomaly in level or scale.
_MIN_RUN_FRACTION = 0.1
# The level does not explain a scale that contributes more than this many times as much.
_MAX_SCALE_TO_LEVEL_RATIO = 3
# A multiple of a level below this fraction of the amplitude is uninformative.
_MIN_RELATIVE_LEVEL = 0.25
# A level or a scale between these quantiles of its cluster explains nothing if the shape
# contributes this fraction as much, or if the neighbours' mean lies outside the quantiles.
_USUAL_QUANTILES = 0.05, 0.95
_MIN_SHAPE_FRACTION = 0.25
# An interval starts and ends at a step with at least this fraction of its largest squared error.
_MIN_RELATIVE_ERROR = 0.1
# A dip has at least this depth in standard deviations, and this multiple of the neighbours' median.
_MIN_DIP_DEPTH = 1
_MIN_DIP_RATIO = 3


def explain_outliers(
    scorer: OutlierScorer,
    scores: OutlierScores,
    rows: Int64Array,
    clusters: Int64Array,
    values: NDArray[Any],
    windows: Int64Array,
    memberships: NDArray[Any],
) -> NDArray[Any]:
    """Select and locate the anomaly to report for each outlier of a batch.

    Parameters
    ----------
    scorer : OutlierScorer
    scores : OutlierScores
        Of the whole batch.
    rows : ndarray of shape (n_outliers,)
        The outliers' indices in the batch.
    clusters : ndarray of shape (n_series,)
    values : ndarray of shape (n_series, n_channels, n_steps)
    windows : ndarray
        From ``Summariser.assign_windows``.
    memberships : ndarray of shape (n_landmarks, n_clusters)

    Returns
    -------
    ndarray of shape (n_outliers,) and dtype ``EXPLANATION_DTYPE``
    """
    explanations = np.zeros(len(rows), EXPLANATION_DTYPE)
    if not len(rows):
        return explanations
    contributions, statistics = scores.contributions[rows], scores.summaries.statistics[rows]
    references, units = scorer.references, scorer.summariser.units
    moments = np.moveaxis(references.statistics[scores.landmarks[rows], :, :SPIKE], 1, -1)
    neighbour_moments = _compute_finite_mean(moments, scores.weights[rows, None, None])
    cluster_levels = scorer.cluster_levels[clusters[rows]]
    deviations = np.minimum(statistics[..., DEVIATION], neighbour_moments[..., DEVIATION])
    amplitudes = deviations * references.amplitude_factors
    # A rare cluster has the level 0, so its series' own means stand in for it.
    levels = np.where(cluster_levels == 0, statistics[..., MEAN] * units, cluster_levels)
    is_near_zero = abs(levels) < _MIN_RELATIVE_LEVEL * amplitudes * units
    is_misleading = _find_misleading_types(
        scorer, scores, rows, clusters[rows], values[rows], memberships, neighbour_moments
    )
    contributions[..., :N_STATISTICS][is_misleading] = -np.inf
    channels, types = _select_anomalies(
        contributions, statistics, is_near_zero, scorer.threshold, values.shape[2]
    )

    indices, moment = np.arange(len(rows)), np.where(types == SCALE, DEVIATION, MEAN)
    statistics, units = statistics[indices, channels], units[channels]
    explanations["row"], explanations["way"], explanations["channel"] = rows, types, channels
    explanations["value"] = np.nan_to_num(statistics[indices, moment], neginf=0) * units
    explanations["nearby"] = neighbour_moments[indices, channels, moment] * units
    explanations["usual"] = np.where(is_near_zero, 0, cluster_levels)[indices, channels]

    is_event = (types >= SPIKE) & (types < N_STATISTICS)
    events = np.where(is_event, types, SPIKE)
    ends = scores.summaries.event_steps[rows, channels, events]
    lengths = np.where(events == SPIKE, 1, statistics[indices, events].clip(1))
    explanations["value"][is_event] = values[rows, channels, ends][is_event]
    explanations["start"] = np.where(statistics[:, DEVIATION] > 0, ends + 1 - lengths, -1)
    explanations["end"] = ends
    if (is_shape := types >= FIRST_PROFILE).any():
        explanations[is_shape] = _locate_shape_anomalies(
            scorer, scores, explanations[is_shape], values, windows
        )
    return explanations


def _find_misleading_types(
    scorer: OutlierScorer,
    scores: OutlierScores,
    rows: Int64Array,
    clusters: Int64Array,
    values: NDArray[Any],
    memberships: NDArray[Any],
    neighbour_moments: Float64Array,
) -> BoolArray:
    """Mark statistics that only reflect a shape anomaly: (n_outliers, n_channels, N_STATISTICS)."""
    contributions, statistics = scores.contributions[rows], scores.summaries.statistics[rows]
    is_misleading = np.zeros(statistics.shape, bool)

    # The neighbours of a rare shape come from other clusters too. A level or a scale may differ
    # from theirs and yet be usual in the series' own cluster, against which it is plotted.
    if scorer.index is None:  # Format 1 lacks the summaries of most landmarks.
        moments, labels = scorer.references.statistics[..., :SPIKE], memberships.argmax(axis=1)
        moments = np.where(np.isfinite(moments), moments, np.nan)
        low, high = (
            compute_group_quantiles(moments, labels, memberships.shape[1], quantile)[clusters]
            for quantile in _USUAL_QUANTILES
        )
        is_usual = (low < statistics[..., :SPIKE]) & (statistics[..., :SPIKE] < high)
        is_usual &= scorer.cluster_levels[clusters, :, None] != 0  # A rare cluster is no baseline.
        shape_maxima = contributions[..., FIRST_PROFILE:FEATURE_DISTANCE].max(2, keepdims=True)
        has_odd_shape = shape_maxima >= _MIN_SHAPE_FRACTION * contributions[..., :SPIKE]
        has_distant_neighbours = (neighbour_moments < low) | (neighbour_moments > high)
        is_misleading[..., :SPIKE] = is_usual & (has_odd_shape | has_distant_neighbours)

    # A series that is constant before and after a brief excursion is described by that excursion.
    event_values = np.take_along_axis(values, scores.summaries.event_steps[rows], axis=2)
    is_zero_run = statistics[..., ZERO_RUN] >= statistics[..., CONSTANT_RUN]
    run_values = np.where(is_zero_run, 0, event_values[..., CONSTANT_RUN])[..., None]
    is_deviating = (values != run_values) & ~np.isnan(values)
    is_brief = is_deviating.sum(axis=2) < _MIN_RUN_FRACTION * (values == run_values).sum(axis=2)
    is_brief &= is_deviating.any(axis=2) & ~is_deviating[..., 0] & ~is_deviating[..., -1]
    is_misleading[is_brief & (contributions[..., EXCURSION] > 0)] = True

    # A sharp bend at an ordinary value is the edge of a larger excursion, and not a spike.
    spike_offsets = event_values[..., SPIKE] / scorer.summariser.units - statistics[..., MEAN]
    is_edge = abs(spike_offsets) < statistics[..., DEVIATION]
    is_edge &= is_brief | (contributions[..., EXCURSION] > contributions[..., SPIKE])
    is_misleading[..., SPIKE] = is_edge
    return is_misleading


def _select_anomalies(
    contributions: Float64Array,
    statistics: Float64Array,
    is_near_zero: BoolArray,
    threshold: float,
    n_steps: int,
) -> tuple[Int64Array, Int64Array]:
    """Return each outlier's channel and anomaly type: by priority, or else the largest."""
    n_outliers, _, n_types = contributions.shape
    runs, min_contribution = [CONSTANT_RUN, ZERO_RUN], _MIN_CONTRIBUTION_FRACTION * (threshold - 1)
    is_eligible = contributions >= min_contribution
    is_eligible[..., runs] &= statistics[..., runs] >= _MIN_RUN_FRACTION * n_steps
    is_eligible[..., LEVEL] &= (
        _MAX_SCALE_TO_LEVEL_RATIO * contributions[..., LEVEL] >= contributions[..., SCALE]
    )
    is_eligible[..., LEVEL] &= ~(is_near_zero & is_eligible[..., SCALE])
    # A constant channel with an anomaly of any type is reported as a run.
    is_constant = (statistics[..., DEVIATION] == 0) & (
        contributions.max(axis=2) >= min_contribution
    )
    is_eligible[..., runs] |= is_constant[..., None] & (statistics[..., runs] > 1)

    types = contributions.max(axis=1).argmax(axis=1)
    for anomaly_type in reversed(_TYPE_PRIORITY):
        types[is_eligible[..., anomaly_type].any(axis=1)] = anomaly_type
    # The feature distance has no channel, so the PAA profiles select one.
    types[types == n_types + FEATURE_DISTANCE] = FIRST_PROFILE + PAA_PROFILE
    indices = np.arange(n_outliers)
    is_candidate = is_eligible[indices, :, types]
    is_candidate |= ~is_candidate.any(axis=1, keepdims=True)
    channels = np.where(is_candidate, contributions[indices, :, types], -np.inf).argmax(axis=1)
    types[types == n_types + EXCURSION] = FIRST_PROFILE + PAA_PROFILE
    return channels, types


def _locate_shape_anomalies(
    scorer: OutlierScorer,
    scores: OutlierScores,
    explanations: NDArray[Any],
    values: NDArray[Any],
    windows: Int64Array,
) -> NDArray[Any]:
    """Set the interval in which a profile's squared error is concentrated, or ``GLOBAL_SHAPE``."""
    rows, channels, summariser = explanations["row"], explanations["channel"], scorer.summariser
    profile_indices = np.maximum(explanations["way"] - FIRST_PROFILE, PAA_PROFILE)
    profiles = scores.summaries.profiles[rows, channels, profile_indices]
    reference_profiles, _, profile_rows = scorer.references.exclude_own_profiles(
        scores.summaries.profiles[rows], scores.landmarks[rows], scores.is_self[rows]
    )
    neighbour_profiles = reference_profiles[
        profile_rows, channels[:, None], profile_indices[:, None]
    ].transpose(0, 2, 1)
    is_present = np.isfinite(profiles) & np.isfinite(neighbour_profiles).any(axis=2)
    expected = _compute_finite_mean(neighbour_profiles, scores.weights[rows][:, None])
    errors = np.where(is_present, profiles - expected, 0) ** 2

    # The maximum subarray of the centred errors, from prefix sums.
    counts, totals = is_present.sum(axis=1), errors.sum(axis=1)
    error_sums = np.pad(errors, ((0, 0), (1, 0))).cumsum(axis=1)
    count_sums = np.pad(is_present, ((0, 0), (1, 0))).cumsum(axis=1)
    mean_errors = totals / np.maximum(counts, 1)
    centres = np.maximum(mean_errors, _MIN_RELATIVE_ERROR * errors.max(axis=1))
    centred_sums = error_sums - count_sums * centres[:, None]
    stops = (centred_sums - np.minimum.accumulate(centred_sums, axis=1)).argmax(axis=1)
    prefixes = np.where(np.arange(centred_sums.shape[1]) < stops[:, None], centred_sums, np.inf)
    starts = centred_sums.shape[1] - 1 - prefixes[:, ::-1].argmin(axis=1)
    indices = np.arange(len(rows))
    # The interval holds much of the error, or its error is ten times the mean.
    min_errors = np.minimum(0.4 * totals, 10 * mean_errors * (stops - starts))
    is_local = stops > starts
    is_local &= error_sums[indices, stops] - error_sums[indices, starts] >= min_errors

    # A window may be longer than the anomaly, so trim the interval at the resolution of steps.
    is_span = (profile_indices == PAA_PROFILE) & summariser.has_span_profile
    for index in np.flatnonzero(is_local & is_span):
        series, step_windows = _get_series_and_windows(
            summariser, values[rows[index]], channels[index], windows
        )
        steps = np.arange(*np.searchsorted(step_windows, [starts[index], stops[index]]))
        mean, deviation = scores.summaries.statistics[rows[index], channels[index], :SPIKE]
        z_scores = (series[steps] / summariser.units[channels[index]] - mean) / (deviation or 1)
        step_errors = np.nan_to_num(z_scores - expected[index, step_windows[steps]]) ** 2
        step_errors *= is_present[index, step_windows[steps]]
        steps = steps[step_errors >= _MIN_RELATIVE_ERROR * step_errors.max()]
        starts[index], stops[index] = step_windows[steps[0]], step_windows[steps[-1]] + 1
        explanations["start"][index], explanations["end"][index] = steps[0], steps[-1]
    is_local &= 3 * (count_sums[indices, stops] - count_sums[indices, starts]) <= counts
    explanations["start"][~is_span] = starts[~is_span]
    explanations["end"][~is_span] = np.maximum(stops - 1, starts)[~is_span]
    explanations["way"] = np.where(is_local, FIRST_PROFILE + profile_indices, GLOBAL_SHAPE)
    for index in np.flatnonzero(is_span & (counts > 0)):
        present = np.flatnonzero(is_present[index])
        neighbours = neighbour_profiles[index, present].T[scores.weights[rows[index]] > 0]
        if dip := _find_dip(profiles[index, present], expected[index, present], neighbours):
            series, step_windows = _get_series_and_windows(
                summariser, values[rows[index]], channels[index], windows
            )
            trough, peak = (np.flatnonzero(step_windows == present[window]) for window in dip)
            start, end = trough[np.nanargmin(series[trough])], peak[np.nanargmax(series[peak])]
            fields = DIP_AND_REBOUND, start, end, series[start], series[end]
            explanations[["way", "start", "end", "value", "nearby"]][index] = fields
    return explanations


def _get_series_and_windows(
    summariser: Summariser, values: NDArray[Any], channel: int, windows: Int64Array
) -> tuple[NDArray[Any], Int64Array]:
    """Return one channel of a series' ``values``, and each step's window in the PAA profile."""
    if not summariser.is_stretched:
        return values[channel], windows[0]
    length = compute_lengths(values[None])[0]
    return values[channel, :length], np.arange(length) * summariser.n_windows // length


def _find_dip(
    profile: NDArray[Any], expected: Float64Array, neighbour_profiles: NDArray[Any]
) -> tuple[int, int] | None:
    """Return the windows of the trough and the rebound of a dip that the neighbours lack."""
    # A window's depth is the smaller of the fall to it and the rise from it.
    curves = np.vstack([profile, neighbour_profiles])
    curves[np.isinf(curves)] = np.nan
    maxima_after = np.fmax.accumulate(curves[:, ::-1], axis=1)[:, ::-1]
    depths = np.nan_to_num(np.fmin(np.fmax.accumulate(curves, axis=1), maxima_after) - curves)
    trough = int(depths[0].argmax())
    peak = trough + int(profile[trough:].argmax())
    departure = min(expected[trough] - profile[trough], profile[peak] - expected[peak])
    fall_and_rise = profile[: trough + 1].max() + profile[peak] - 2 * profile[trough]
    is_unusual = depths[0, trough] > _MIN_DIP_RATIO * np.median(depths[1:].max(axis=1))
    is_dominant = abs(np.diff(profile)).sum() < 2 * fall_and_rise  # Not so in a noisy profile.
    is_deep = min(departure, depths[0, trough]) >= _MIN_DIP_DEPTH
    return (trough, peak) if is_unusual and is_dominant and is_deep else None


def _compute_finite_mean(values: NDArray[Any], weights: Float64Array) -> Float64Array:
    """Return the weighted mean of the finite values along the last axis."""
    weights = weights * np.isfinite(values)
    totals = (np.nan_to_num(values, neginf=0) * weights).sum(axis=-1)
    means: Float64Array = totals / np.maximum(weights.sum(axis=-1), 1e-9)
    return means
