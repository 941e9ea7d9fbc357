"""What a series is compared with: the landmarks' statistics and their groups' mean profiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.neighbours.search import Neighbours
from randomnet.outliers.masking import replace_rare_statistics
from randomnet.outliers.summaries import DEVIATION, MEAN, MISSING, PAA_PROFILE, SPIKE, Summaries
from randomnet.preprocessing.microaggregation import average_shapes, group_neighbours
from randomnet.series.statistics import (
    compute_group_quantiles,
    compute_median,
    compute_window_starts,
)

# Statistics and features are compared with only this many of the neighbours.
NEAR_NEIGHBOUR_COUNT = 5
# Levels and scales are compared with the neighbours', and by this weight with the cluster's median.
CLUSTER_MEDIAN_WEIGHT = 0.25
# Neighbours whose log level or log scale is within about this of a series' count as equally near.
LOG_DIFFERENCE_FLOOR = 0.5

_AMPLITUDE_FACTOR = 2  # A series' amplitude is about this many standard deviations.
_ARITHMETIC_FLOOR = 100.0  # Far above any squared distance between z-normalised profiles.
_GROUPING_WINDOW_COUNT = 32  # Profiles are grouped at this resolution, which saves time.


@dataclass(frozen=True)
class ProfileGroups:
    """The group that stands for each landmark."""

    rows: Int64Array  # (n_landmarks,): the row of its own group's profiles, or of a nearby group's.
    is_member: BoolArray  # (n_landmarks,): whether that group's mean includes it.
    counts: NDArray[np.uint8]  # Of the profiles' shape: the values in each mean, or 0.


@dataclass(frozen=True)
class ReferenceSummaries:
    """The landmarks' summaries, and the constants of a comparison with them."""

    statistics: Float64Array  # Of each landmark.
    profiles: Float32Array  # Of each group, as are the residual variances.
    residual_variances: Float32Array
    median_offsets: Float64Array  # (n_landmarks, n_channels, 2): from the cluster's log medians.
    median_weight: float
    # Added before the harmonic mean to differences in log level and log scale, and to squared
    # distances between profiles. A large floor gives the arithmetic mean.
    log_floor: float
    shape_floor: float
    amplitude_factors: Float64Array  # (n_channels,): 0 if never negative, so that ratios apply.
    # Format 2 lacks the rest: each landmark has its own profiles, and all neighbours count.
    groups: ProfileGroups | None = None
    median_window_count: float | None = None
    near_count: int | None = None

    def exclude_own_profiles(
        self, queries: Float32Array, landmarks: Int64Array, is_self: BoolArray
    ) -> tuple[Float32Array, Float32Array, Int64Array]:
        """Subtract each query that is a landmark from its group's mean, for leave-one-out.

        Parameters
        ----------
        queries : ndarray of shape (n_series, n_channels, n_profiles, n_windows)
        landmarks, is_self : ndarray of shape (n_series, n_neighbours)
            The neighbours, and at most one of them that is the query itself.

        Returns
        -------
        profiles, residual_variances : ndarray
            Those of the groups, followed by those of the reduced groups.
        profile_rows : ndarray of shape (n_series, n_neighbours)
        """
        profile_rows = self.groups.rows[landmarks] if self.groups else landmarks
        if not (self.groups and (is_own := is_self & self.groups.is_member[landmarks]).any()):
            return self.profiles, self.residual_variances, profile_rows
        rows, own_rows = np.flatnonzero(is_own.any(axis=1)), profile_rows[is_own]
        means, own = self.profiles[own_rows], queries[rows]
        counts = self.groups.counts[own_rows]
        is_included = (counts > 0) & (own > MISSING)
        differences = np.subtract(means, own, out=np.zeros_like(own), where=is_included)
        means += differences / (np.maximum(counts, 2) - 1)
        reduced_rows = len(self.profiles) + np.arange(len(rows))[:, None]
        is_own_group = profile_rows[rows] == own_rows[:, None]
        profile_rows[rows] = np.where(is_own_group, reduced_rows, profile_rows[rows])
        residuals = np.concatenate([self.residual_variances, self.residual_variances[own_rows]])
        return np.concatenate([self.profiles, means]), residuals, profile_rows


def build_references(
    values: NDArray[Any],
    summaries: Summaries,
    neighbours: Neighbours,
    labels: Int64Array,
    n_clusters: int,
) -> tuple[ReferenceSummaries, Float64Array]:
    """Return the references, and each cluster's median level in each channel, or 0 if rare."""
    statistics = replace_rare_statistics(summaries.statistics)
    moments = statistics[..., :SPIKE]
    logs = np.where(moments > MISSING, np.copysign(np.log1p(abs(moments)), moments), np.nan)
    medians = np.nan_to_num(compute_group_quantiles(logs, labels, n_clusters, 0.5))
    is_signed = [np.fmin.reduce(channel, axis=None) < 0 for channel in values.swapaxes(0, 1)]
    profiles, residual_variances, groups = _average_profiles(summaries, neighbours, labels)
    references = ReferenceSummaries(
        statistics,
        profiles,
        residual_variances,
        median_offsets=np.nan_to_num(logs - medians[labels]),
        median_weight=CLUSTER_MEDIAN_WEIGHT,
        log_floor=LOG_DIFFERENCE_FLOOR,
        shape_floor=_ARITHMETIC_FLOOR,
        amplitude_factors=_AMPLITUDE_FACTOR * np.array(is_signed, float),
        groups=groups,
        near_count=NEAR_NEIGHBOUR_COUNT,
        median_window_count=compute_median(summaries.window_counts),
    )
    is_replaced = (statistics != summaries.statistics)[..., MEAN]
    is_rare = compute_group_quantiles(is_replaced.astype(float), labels, n_clusters, 0.5) > 0
    levels = np.copysign(np.expm1(abs(medians)), medians)[..., MEAN]
    return references, np.where(is_rare, 0, levels)


def _average_profiles(
    summaries: Summaries, neighbours: Neighbours, labels: Int64Array
) -> tuple[Float32Array, Float32Array, ProfileGroups]:
    """Row 0 of the results is an empty group, for landmarks that have no group nearby."""
    # Neighbours in shift-invariant features may differ in profile, and their mean would be blurred.
    curves = summaries.profiles[:, :, PAA_PROFILE]
    starts = compute_window_starts(curves.shape[2], _GROUPING_WINDOW_COUNT)
    curves = np.add.reduceat(np.where(curves > MISSING, curves, 0), starts, axis=2)
    curves, distances = curves.reshape(len(labels), -1), np.empty_like(neighbours.squared_distances)
    for rank, landmarks in enumerate(neighbours.landmarks.T):
        differences = curves[landmarks] - curves
        distances[:, rank] = np.einsum("ij,ij->i", differences, differences)
    candidates = np.take_along_axis(neighbours.landmarks, distances.argsort(kind="stable"), axis=1)
    members = group_neighbours(candidates, np.sort(distances), labels)

    profiles, is_varying = summaries.profiles[members], summaries.statistics[..., DEVIATION] > 0
    means, counts = average_shapes(
        profiles, profiles > MISSING, is_varying[members][..., None, None]
    )
    residuals = summaries.residual_variances[members].mean(axis=1)
    means, counts, residuals = (
        np.insert(array, 0, fill_value, axis=0)
        for array, fill_value in ((means, MISSING), (counts, 0), (residuals, 0))
    )
    rows = np.zeros(len(labels), np.int64)
    rows[members] = 1 + np.arange(len(members))[:, None]
    nearby_rows = rows[candidates] * (labels[candidates] == labels[:, None])
    nearest_rows = nearby_rows[np.arange(len(rows)), (nearby_rows > 0).argmax(axis=1)]
    return means, residuals, ProfileGroups(np.where(rows, rows, nearest_rows), rows > 0, counts)
