"""The kNN classifier that assigns series to the landmarks' clusters, and its calibration.

A confidence estimates the probability that a refit on resampled data gives the same cluster.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.neighbours.search import Neighbours, sum_weighted_rows
from randomnet.series.statistics import compute_median

# A series is classified by this many landmarks, weighted by squared_distance ** -DISTANCE_POWER.
N_VOTERS = 6
DISTANCE_POWER = 2
# With missing values, the margin over chance decreases as this power of the fraction of windows
# that have values, and further where their count is near WINDOW_COUNT_SCALE or below.
COVERAGE_POWER = 0.1
WINDOW_COUNT_SCALE = 8

_LOG_ODDS_EPSILON = 0.01  # Keeps the log odds finite at probabilities of 0 and 1.


class ClassProbabilities(NamedTuple):
    probabilities: Float64Array  # (n_series, n_clusters): the neighbours' mean membership.
    concentration: Float64Array  # The sum of their squared weights: 1 if one landmark decides.


@dataclass(frozen=True)
class NeighbourClassifier:
    """A vote of ``n_neighbours`` landmarks, weighted by ``squared_distance ** -power``."""

    memberships: Float32Array  # (n_landmarks, n_clusters). A row sums to the landmark's weight.
    n_neighbours: int
    power: float

    def predict_probabilities(self, neighbours: Neighbours) -> ClassProbabilities:
        """Return the uncalibrated probabilities of the series that have these ``neighbours``."""
        landmarks, squared_distances = neighbours.take_nearest(self.n_neighbours)
        # A series that is a landmark gives all the weight to itself.
        weights = (squared_distances.astype(np.float64) + 1e-30) ** -self.power
        weights /= weights.sum(axis=1, keepdims=True)
        probabilities = sum_weighted_rows(self.memberships, landmarks, weights)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return ClassProbabilities(probabilities, (weights * weights).sum(axis=1))

    def find_nearest_members(self, clusters: Int64Array, neighbours: Neighbours) -> Int64Array:
        """Return each series' nearest neighbour in its cluster, or its first if none is in it."""
        landmarks, squared_distances = neighbours.take_nearest(self.n_neighbours)
        is_member = self.memberships.argmax(axis=1)[landmarks] == clusters[:, None]
        ranks = np.where(is_member, squared_distances, np.inf).argmin(axis=1)
        return np.asarray(landmarks[np.arange(len(landmarks)), ranks])


@dataclass(frozen=True)
class Calibration:
    """A logistic model of confidence, shrunk towards 1 / k for outliers and for missing values."""

    intercepts: Float64Array  # (n_clusters,). A refit is less likely to preserve a small cluster.
    slope: float  # For the log odds of the largest probability.
    concentration_slope: float
    median_window_count: float  # Of the training series.
    coverage_power: float
    window_count_scale: float

    def compute_confidence(
        self,
        prediction: ClassProbabilities,
        window_counts: Float64Array,
        relative_scores: Float64Array,
    ) -> Float64Array:
        """Calibrate each series' largest probability.

        Parameters
        ----------
        prediction : ClassProbabilities
        window_counts : ndarray of shape (n_series,)
            The number of time windows in which each series has values.
        relative_scores : ndarray of shape (n_series,)
            The outlier scores, divided by their threshold.

        Returns
        -------
        ndarray of shape (n_series,)
            Between 1 / n_clusters and 1.
        """
        probabilities, concentration = prediction
        largest, chance = probabilities.max(axis=1), 1 / len(self.intercepts)
        odds = (largest + _LOG_ODDS_EPSILON) / (1 + _LOG_ODDS_EPSILON - largest)
        intercepts = self.intercepts[probabilities.argmax(axis=1)]
        logits = self.slope * np.log(odds) + (intercepts + self.concentration_slope * concentration)
        shrinkage = 1 / np.maximum(relative_scores, 1)
        if self.median_window_count:
            coverage = np.minimum(window_counts / self.median_window_count, 1)
            shrinkage *= coverage**self.coverage_power
            shrinkage *= 1 - (1 - coverage) * np.exp(-window_counts / self.window_count_scale)
        # The margin is positive, so that the assigned cluster stays the most probable.
        margin: Float64Array = np.maximum(
            (1 / (1 + np.exp(-logits)) - chance) * shrinkage, 1e-3 * (1 - chance)
        )
        return chance + margin


def fit_calibration(
    labels: Int64Array, n_clusters: int, window_counts: Float64Array, coefficients: Iterable[float]
) -> Calibration:
    """Build the calibration from the landmarks' ``labels`` and counts of observed windows.

    ``coefficients`` are the logistic model's intercept, and its slopes for the logarithm of the
    cluster's size, for the log odds of the largest probability, and for the concentration.
    """
    intercept, size_slope, slope, concentration_slope = map(float, coefficients)
    cluster_sizes = np.maximum(np.bincount(labels, minlength=n_clusters), 1)
    return Calibration(
        intercepts=intercept + size_slope * np.log(cluster_sizes),
        slope=slope,
        concentration_slope=concentration_slope,
        median_window_count=compute_median(window_counts),
        coverage_power=COVERAGE_POWER,
        window_count_scale=WINDOW_COUNT_SCALE,
    )


def calibrate_probabilities(probabilities: Float64Array, confidence: Float64Array) -> Float64Array:
    """Interpolate each row towards one-hot or uniform, until its maximum equals ``confidence``."""
    largest, n_clusters = probabilities.max(axis=1), probabilities.shape[1]
    one_hot = np.arange(n_clusters) == probabilities.argmax(axis=1)[:, None]
    targets = np.where((confidence > largest)[:, None], one_hot, 1 / n_clusters)
    spans = targets.max(axis=1) - largest
    fractions = np.divide(confidence - largest, spans, out=np.zeros_like(largest), where=spans != 0)
    calibrated: Float64Array = probabilities + fractions[:, None] * (targets - probabilities)
    return calibrated
