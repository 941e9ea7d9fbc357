"""Validity indices of a proposal: the scorer's inputs that need no other proposal."""

import math
from typing import NamedTuple

import numpy as np

from randomnet._typing import BoolArray, Float64Array, Int64Array
from randomnet.compute.jit import kernel
from randomnet.regimes import tuning
from randomnet.regimes.discriminant import CentroidScorer, mask_interior_windows
from randomnet.regimes.encoding import STATISTICS
from randomnet.regimes.labels import compute_class_means, find_segment_starts
from randomnet.regimes.proposals import Proposal, compute_dwells
from randomnet.regimes.window_features import SWITCH_RADIUS, WindowFeatures

_LAG = tuning.INDEPENDENCE_LAG
_MAX_SEPARATION = 100.0


class PairIndices(NamedTuple):
    """Indices of the pairs of regimes, each measured along the line between the two."""

    min_separation: float  # The logarithm of the distance in deviations of a window.
    mean_separation: float
    min_significance: float  # The logarithm of the squared t-statistic for each switch.
    min_abruptness: float  # The fraction of the distance that is covered at a switch.
    mean_abruptness: float
    abruptness_bound: float  # The minimum of that fraction plus its standard error.
    abruptness_z_score: float  # The minimum asinh of that fraction over its standard error.
    max_drift: float  # The autocorrelation within the two regimes.
    mean_drift: float


def compute_indices(windows: WindowFeatures, proposals: list[Proposal]) -> list[list[float]]:
    """Return the indices of each of the ``proposals`` for ``windows``, ``PairIndices`` first."""
    centroids = CentroidScorer(windows)
    return [_describe_proposal(proposal, centroids) for proposal in proposals]


def _describe_proposal(proposal: Proposal, centroids: CentroidScorer) -> list[float]:
    windows, labels = proposal.windows, proposal.labels
    is_interior, run_indices = mask_interior_windows(labels), windows.grid.run_indices
    dwells, fractions = compute_dwells(labels), np.bincount(labels) / len(labels)
    segment_counts = np.bincount(labels[find_segment_starts(labels)])
    accuracy = (proposal.costs.argmin(axis=1) == labels)[is_interior].mean()

    point_means = compute_class_means(windows.points, labels)[0]
    explained = fractions @ np.einsum("ij,ij->i", point_means, point_means)
    # Rounding and sampling alone can separate two regimes of a noise-free signal.
    feature_means = compute_class_means(windows.features, labels)[0]
    distances = np.linalg.norm(feature_means[:, None] - feature_means, axis=2)
    np.fill_diagonal(distances, np.inf)

    # For each kind of statistic: the variance explained, and the lasting variance that is left.
    statistics = windows.statistics
    means, sizes = compute_class_means(
        statistics.compress(is_interior, axis=0), labels[is_interior]
    )
    sums = np.zeros((2, statistics.shape[1]))
    _sum_residual_products(statistics, means, labels, is_interior, run_indices, sums)
    r_squared = (sizes @ means**2 / (sizes @ means**2 + sums[0] + 1e-9)).reshape(
        len(STATISTICS), -1
    )
    autocorrelations = (sums[1] / (sums[0] + 1e-7 * len(labels))).reshape(r_squared.shape)
    step_weights = windows.step_scores**2 / ((windows.step_scores**2).sum() + 1e-9)
    return [
        *compute_pair_indices(proposal.costs, labels, is_interior, run_indices),
        *compute_pair_indices(centroids.compute_costs(labels), labels, is_interior, run_indices),
        math.log(proposal.n_regimes),
        math.log(dwells.min()),
        math.log(dwells.max()),
        math.log(segment_counts.min()),
        math.log(segment_counts.mean()),
        math.log(fractions.min() * proposal.n_regimes),
        -float(fractions @ np.log(fractions)) / math.log(proposal.n_regimes),
        math.log(1.01 - accuracy),
        proposal.above_chance,
        math.log(proposal.switch_cost),
        min(explained / max(windows.autocovariance, 1e-6), 2),
        math.log(explained + 1e-3),
        math.log(min(distances.min(), 0.1) + 1e-3),
        float(step_weights @ r_squared.ravel()),
        float(step_weights @ autocorrelations.ravel()),
        *r_squared.max(axis=1),
        *r_squared.mean(axis=1),
        *autocorrelations.mean(axis=1),
    ]


def compute_pair_indices(
    costs: Float64Array, labels: Int64Array, is_interior: BoolArray, run_indices: Int64Array
) -> PairIndices:
    """Compute the indices from ``costs`` of shape (n_windows, n_regimes)."""
    n_regimes, indices = costs.shape[1], np.zeros(len(PairIndices._fields))
    moments, jumps = np.zeros((5, n_regimes, n_regimes)), np.zeros((2, n_regimes, n_regimes))
    _sum_margins(costs, labels, is_interior, run_indices, moments)
    _sum_jumps(costs, labels, moments, jumps)
    _reduce_pairs(moments, jumps, indices)
    return PairIndices(*indices.tolist())


@kernel
def _sum_residual_products(
    points: Float64Array, means: Float64Array, labels: Int64Array, is_interior: BoolArray,
    run_indices: Int64Array, sums: Float64Array,
) -> None:  # fmt: skip
    """Sum each column's squared residuals, and their products with the residuals _LAG later."""
    for row in range(len(labels)):
        later = min(row + _LAG, len(labels) - 1)
        has_pair = later == row + _LAG and is_interior[later]
        has_pair &= run_indices[later] == run_indices[row]
        for column in range(points.shape[1] if is_interior[row] else 0):
            residual = points[row, column] - means[labels[row], column]
            sums[0, column] += residual**2
            if has_pair:
                sums[1, column] += residual * (points[later, column] - means[labels[later], column])


@kernel
def _sum_margins(
    costs: Float64Array, labels: Int64Array, is_interior: BoolArray, run_indices: Int64Array,
    moments: Float64Array,
) -> None:  # fmt: skip
    """A margin is a window's cost for another regime minus that for its own.

    For each (label, other), sum the count, the margins and their squares, and then the count and
    the halved squares of the differences of margins _LAG windows apart.
    """
    for row in range(len(labels)):
        label, later = labels[row], min(row + _LAG, len(labels) - 1)
        has_pair = later == row + _LAG and is_interior[later] and labels[later] == label
        has_pair &= run_indices[later] == run_indices[row]
        for other in range(costs.shape[1] if is_interior[row] else 0):
            margin = costs[row, other] - costs[row, label]
            moments[0, label, other] += 1
            moments[1, label, other] += margin
            moments[2, label, other] += margin**2
            if has_pair:
                moments[3, label, other] += 1
                moments[4, label, other] += (
                    costs[later, other] - costs[later, label] - margin
                ) ** 2 / 2


@kernel
def _sum_jumps(
    costs: Float64Array, labels: Int64Array, moments: Float64Array, jumps: Float64Array
) -> None:
    """For each pair, count the switches and sum the fractions of the distance that they cover."""
    for row in range(1, len(labels)):
        source, target = labels[row - 1], labels[row]
        if source == target:
            continue
        jump = 0.0
        for radius in range(SWITCH_RADIUS, 2 * SWITCH_RADIUS):
            before, after = max(row - radius, 0), min(row + radius - 1, len(labels) - 1)
            jump += costs[after, source] - costs[after, target]
            jump -= costs[before, source] - costs[before, target]
        distance = moments[1, source, target] / moments[0, source, target]
        distance += moments[1, target, source] / moments[0, target, source]
        first, second = min(source, target), max(source, target)
        jumps[0, first, second] += 1
        jumps[1, first, second] += min(max(jump / SWITCH_RADIUS / max(distance, 1e-9), -0.5), 1.5)


@kernel
def _reduce_pairs(moments: Float64Array, jumps: Float64Array, indices: Float64Array) -> None:
    """Write the fields of ``PairIndices`` to ``indices``."""
    n_regimes, n_switches = moments.shape[1], 0.0
    n_pairs = n_regimes * (n_regimes - 1) / 2
    min_separation = min_significance = min_abruptness = min_bound = min_z_score = np.inf
    separation_sum, abruptness_sum, drift_sum, max_drift = 0.0, 0.0, 0.0, -np.inf
    for second in range(n_regimes):
        for first in range(second):
            distance = variance = noise = inverse_size = 0.0
            for label, other in ((first, second), (second, first)):
                count = moments[0, label, other]
                mean = moments[1, label, other] / count
                label_variance = max(moments[2, label, other] / count - mean**2, 0.0)
                distance += mean
                variance += label_variance / 2
                noise += (
                    (moments[4, label, other] + label_variance) / (moments[3, label, other] + 1) / 2
                )
                inverse_size += tuning.HOPS_PER_WINDOW / count
            floor = (distance / _MAX_SEPARATION) ** 2 + 1e-18
            separation = math.log(max(distance / math.sqrt(variance + floor), 0.1))
            drift = max((variance - noise) / (variance + floor), -1.0)
            count = jumps[0, first, second]
            # Each switch can fit noise, so it divides the squared t-statistic.
            significance = 2 * separation - math.log(inverse_size * max(count, 1))
            min_separation = min(min_separation, separation)
            min_significance = min(min_significance, significance)
            max_drift = max(max_drift, drift)
            separation_sum += separation
            drift_sum += drift
            if count:
                abruptness = jumps[1, first, second] / count
                error = min(math.sqrt(2 * (noise + floor) / count) / max(distance, 1e-9), 1.0)
                n_switches += count
                abruptness_sum += jumps[1, first, second]
                min_abruptness = min(min_abruptness, abruptness)
                min_bound = min(min_bound, abruptness + error)
                min_z_score = min(min_z_score, math.asinh(abruptness / error))
    fields = (
        min_separation, separation_sum / n_pairs, min_significance, min_abruptness,
        abruptness_sum / n_switches, min_bound, min_z_score, max_drift, drift_sum / n_pairs,
    )  # fmt: skip
    for index in range(len(fields)):
        indices[index] = fields[index]
