"""Outlier scores: anomalies relative to the nearest landmarks, calibrated by leave-one-out."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.compute.blocks import allocate_aligned, check_kernel_inputs
from randomnet.compute.parallel import ThreadPool
from randomnet.neighbours.search import NeighbourIndex, Neighbours, sum_weighted_rows
from randomnet.outliers.anomaly_kernels import FEATURE_DISTANCE, FIRST_PROFILE, compare_summaries
from randomnet.outliers.calibration import Rule, compute_threshold, fit_tail_rule
from randomnet.outliers.masking import MAX_RARE_FRACTION, merge_rare_clusters
from randomnet.outliers.references import ReferenceSummaries, build_references
from randomnet.outliers.summaries import N_STATISTICS, Summaries, Summariser
from randomnet.series.statistics import compute_quantiles

# Profiles are compared with this many neighbours, so that a dozen similar outliers do not hide each
# other, or with the other members of a smaller cluster that is not rare.
OUTLIER_NEIGHBOUR_COUNT = 13
# Smaller anomalies are negligible. It is added before their ratios are taken.
ANOMALY_FLOOR = 0.1
# An anomaly in shape is divided by this power of the neighbours' own, for diffuse clusters.
LOCAL_BASELINE_POWER = 0.6

_MIN_COVERAGE_WEIGHT = 0.6  # A gross fault is detected however few values the series has.
_DUPLICATE_SQUARED_DISTANCE = 1e-10
_SERIES_PER_TASK = 256


class Anomalies(NamedTuple):
    magnitudes: Float64Array  # (n_series, n_channels, n_types), NaN where nothing is comparable.
    coverage: Float64Array  # (n_series, n_channels): the fraction of the usual windows.
    weights: Float64Array  # (n_series, n_neighbours), as is the next.
    is_self: BoolArray


class OutlierScores(NamedTuple):
    """The scores of a batch, with the intermediate results that their explanation needs."""

    scores: Float32Array  # (n_series,)
    contributions: Float64Array  # (n_series, n_channels, n_types): what each adds as the maximum.
    summaries: Summaries
    landmarks: Int64Array  # (n_series, n_neighbours)
    weights: Float64Array  # (n_series, n_neighbours), as is the next.
    is_self: BoolArray


@dataclass(frozen=True)
class OutlierScorer:
    """A fitted scorer."""

    summariser: Summariser
    references: ReferenceSummaries
    neighbour_counts: Int64Array  # (n_landmarks,): for a series that is nearest to each landmark.
    floors: Float64Array | float  # Format 2 has one for each channel and anomaly type.
    local_baselines: Float32Array  # (n_landmarks, n_channels, n_types): subtracted from the logs.
    centres: Float64Array  # (n_channels, n_types): the median logs. Infinite for an ignored type.
    rule: Rule
    threshold: float  # Series with higher scores are outliers.
    cluster_levels: Float64Array  # (n_clusters, n_channels): median raw means, or 0 if rare.
    index: NeighbourIndex | None = None  # A separate index, if only some landmarks have summaries.

    @property
    def n_neighbours(self) -> int:
        """The number of neighbours to search for. One of them may be the series itself."""
        return int(self.neighbour_counts.max()) + 1

    def score_series(self, summaries: Summaries, neighbours: Neighbours) -> OutlierScores:
        """Score a batch from its ``summaries`` and its ``n_neighbours`` nearest landmarks."""
        magnitudes, coverage, weights, is_self = measure_anomalies(
            summaries, self.references, neighbours, self.neighbour_counts
        )
        logs = np.log(magnitudes + self.floors)
        logs -= sum_weighted_rows(self.local_baselines, neighbours.landmarks, weights)
        log_ratios = _compute_log_ratios(logs, self.centres, coverage)
        scores, contributions = self.rule.combine_anomalies(log_ratios)
        return OutlierScores(
            scores.astype(np.float32),
            contributions,
            summaries,
            neighbours.landmarks,
            weights,
            is_self,
        )


def fit_scorer(
    summariser: Summariser,
    values: NDArray[Any],
    summaries: Summaries,
    neighbours: Neighbours,
    memberships: NDArray[Any],
    is_sampled: BoolArray,
    threads: ThreadPool,
    is_unreliable: BoolArray | None = None,
) -> tuple[OutlierScorer, OutlierScores]:
    """Calibrate a scorer on the landmarks' leave-one-out anomalies, and score the landmarks.

    Parameters
    ----------
    summariser : Summariser
    values : ndarray of shape (n_landmarks, n_channels, n_steps)
    summaries, neighbours : Summaries, Neighbours
        Of the landmarks. Each is among its own neighbours.
    memberships : ndarray of shape (n_landmarks, n_clusters)
    is_sampled : ndarray of shape (n_landmarks,)
        The landmarks that were sampled uniformly. Only these determine the quantiles.
    threads : Threads
    is_unreliable : ndarray of shape (n_channels, N_STATISTICS), optional
        The statistics that ``values`` does not preserve, which the scorer then ignores.

    Returns
    -------
    scorer : OutlierScorer
    landmark_scores : OutlierScores
    """
    n_landmarks, n_channels, _ = values.shape
    labels = merge_rare_clusters(memberships.argmax(axis=1), neighbours)
    references, levels = build_references(
        values, summaries, neighbours, labels, memberships.shape[1]
    )
    counts = np.clip(np.bincount(labels)[labels] - 1, 1, OUTLIER_NEIGHBOUR_COUNT)
    nearest = neighbours.take_nearest(int(counts.max()) + 1)
    measure_rows = partial(measure_anomalies, summaries, references, nearest, counts)
    task_size = max(_SERIES_PER_TASK // n_channels, -(-n_landmarks // threads.thread_count))
    pending_anomalies = threads.submit_slices(measure_rows, n_landmarks, task_size)
    magnitudes, coverage, weights, is_self = pending_anomalies()
    if is_unreliable is not None:
        magnitudes[..., :N_STATISTICS][:, is_unreliable] = np.nan
    logs = np.log(magnitudes + ANOMALY_FLOOR)

    # Baselines are capped, and statistics have none, so that a shared fault does not mask itself.
    medians, caps = compute_quantiles(logs, [0.5, 1 - MAX_RARE_FRACTION])
    baselines = np.nan_to_num(np.minimum(logs, caps) - medians)
    baselines = np.asarray(LOCAL_BASELINE_POWER * baselines, np.float32)
    baselines[..., :FIRST_PROFILE] = 0
    logs -= sum_weighted_rows(baselines, nearest.landmarks, weights)

    centres = np.nan_to_num(compute_quantiles(logs[is_sampled], [0.5])[0], nan=np.inf)
    log_ratios = _compute_log_ratios(logs, centres, coverage)
    rule = fit_tail_rule(log_ratios[is_sampled])
    exact_scores, contributions = rule.combine_anomalies(log_ratios)
    scores = exact_scores.astype(np.float32)
    scorer = OutlierScorer(
        summariser, references, counts, ANOMALY_FLOOR, baselines, centres, rule,
        compute_threshold(scores[is_sampled]), cluster_levels=levels * summariser.units,
    )  # fmt: skip
    return scorer, OutlierScores(
        scores, contributions, summaries, nearest.landmarks, weights, is_self
    )


def _compute_log_ratios(
    logs: Float64Array, centres: Float64Array, coverage: Float64Array
) -> Float64Array:
    """Centre the anomalies' ``logs``. One that cannot be measured or is ignored becomes 0."""
    log_ratios = logs - centres
    log_ratios[~np.isfinite(log_ratios)] = 0
    # Missing values make the comparison noisier, and the features depend on their imputation.
    log_ratios[..., :FEATURE_DISTANCE] *= np.maximum(coverage, _MIN_COVERAGE_WEIGHT)[..., None]
    log_ratios[:, 0, FEATURE_DISTANCE] *= coverage.mean(axis=1) ** 4
    return log_ratios


def measure_anomalies(
    summaries: Summaries,
    references: ReferenceSummaries,
    neighbours: Neighbours,
    neighbour_counts: Int64Array,
    rows: slice = slice(None),
) -> Anomalies:
    """Measure each anomaly type between the given ``rows`` of a batch and their neighbours."""
    indices, squared_distances = neighbours.landmarks[rows], neighbours.squared_distances[rows]
    # Weights are uniform, without the series itself, and without duplicates if there are others.
    is_duplicate = squared_distances <= _DUPLICATE_SQUARED_DISTANCE
    is_self = is_duplicate & (is_duplicate.cumsum(axis=1) == 1)
    mask = ~is_self & ((~is_self).cumsum(axis=1) <= neighbour_counts[indices[:, :1]])
    is_distinct = mask & ~is_duplicate
    mask = np.where(is_distinct.any(axis=1, keepdims=True), is_distinct, mask)
    is_near = mask & (mask.cumsum(axis=1) <= (references.near_count or mask.shape[1]))
    weights, near_weights = (
        part / np.maximum(part.sum(axis=1, keepdims=True), 1) for part in (mask, is_near)
    )

    queries = tuple(field[rows] for field in summaries[:3])
    n_series, n_channels, n_profiles, n_windows = queries[1].shape
    statistics = references.statistics
    profiles, residuals, profile_rows = references.exclude_own_profiles(
        summaries.profiles[rows], indices, is_self
    )
    check_kernel_inputs(
        statistics.shape[1:] == (n_channels, N_STATISTICS)
        and profiles.shape[1:] == (n_channels, n_profiles, n_windows)
        and residuals.shape == profiles.shape[:-1]
        and references.median_offsets.shape == (len(statistics), n_channels, 2)
        and references.amplitude_factors.shape == (n_channels,)
        and profiles.dtype == np.float32
        and profiles.flags.c_contiguous
        and indices.max() < len(statistics)
        and profile_rows.dtype == np.int64
        and 0 <= profile_rows.min() <= profile_rows.max() < len(profiles)
    )
    magnitudes = np.zeros((n_series, n_channels, N_STATISTICS + n_profiles + 2))
    coverage = np.zeros((n_series, n_channels))
    compare_summaries(
        queries, (statistics, profiles, residuals), references.median_offsets,
        float(references.median_weight), float(references.log_floor), float(references.shape_floor),
        references.amplitude_factors, indices, profile_rows, weights, is_near,
        allocate_aligned(2, n_windows), np.empty(magnitudes.shape[2]), magnitudes, coverage,
    )  # fmt: skip
    if (usual_count := references.median_window_count) is not None:
        # A group's missing windows say nothing about the series, so the kernel's result is unused.
        counts = summaries.window_counts[rows, None]
        coverage[:] = np.minimum(counts / usual_count, 1) if usual_count else 1
    # A power mean between the mean and the k-distance, so that a few similar outliers stay far.
    fourth_powers = squared_distances.astype(np.float64) ** 2
    magnitudes[:, 0, FEATURE_DISTANCE] = (fourth_powers * near_weights).sum(axis=1) ** 0.25
    return Anomalies(magnitudes, coverage, weights, is_self)
