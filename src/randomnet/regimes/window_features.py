"""The features of the landmark windows of one length, weighted for regime discovery."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from randomnet._typing import Float32Array, Float64Array
from randomnet.clustering.kmeans import fit_kmeans
from randomnet.regimes import tuning
from randomnet.regimes.decoding import compute_centre_costs, decode_labels
from randomnet.regimes.encoding import STATISTICS, WindowEncoder, fit_window_encoder
from randomnet.regimes.labels import compute_class_means, find_switches
from randomnet.regimes.recordings import ConcatenatedRecordings, WindowGrid

# A window this many hops before or after a switch lies entirely on one side of it.
SWITCH_RADIUS = 3
# Added to each statistic's noise variance, as a fraction of its total variance.
_NOISE_FLOOR = 0.01


@dataclass(frozen=True)
class WindowFeatures:
    """The training windows of one length, with their encoder and their features."""

    encoder: WindowEncoder
    grid: WindowGrid
    features: Float32Array  # (n_windows, n_features)
    mean: Float64Array
    gains: Float64Array
    points: Float64Array  # (features - mean) * gains
    statistics: Float64Array  # The last columns of the features, standardised.
    deviations: Float64Array  # (n_statistics,), by which they were divided.
    step_scores: Float64Array  # (n_statistics,)

    @cached_property
    def noise_covariance(self) -> Float64Array:
        return estimate_noise_covariance(self.points, self.grid)

    @cached_property
    def autocovariance(self) -> float:
        """The trace of the points' autocovariance at ``INDEPENDENCE_LAG``."""
        indices = self.grid.find_lagged_pairs(tuning.INDEPENDENCE_LAG)
        products = np.vdot(self.points[indices], self.points[indices + tuning.INDEPENDENCE_LAG])
        return float(products / max(len(indices), 1))

    @cached_property
    def is_slope_dominated(self) -> bool:
        """Whether the windows are much shorter than an oscillation, whose phases are no regimes."""
        statistics = self.features[:, -self.statistics.shape[1] :].astype(float)
        levels, root_spreads, *_ = np.hsplit(statistics, len(STATISTICS))
        level_changes = np.median(abs(compute_lagged_differences(levels, self.grid)), axis=0)
        thresholds = tuning.SLOPE_RATIO_THRESHOLD * np.median(root_spreads, axis=0) ** 2
        return bool(level_changes.any() and (level_changes >= thresholds).all())


def fit_window_features(
    data: ConcatenatedRecordings, grid: WindowGrid, window: int, level_mask: list[bool],
    rng: np.random.Generator,
) -> WindowFeatures:  # fmt: skip
    """Encode the windows, scale the features by their noise, and weight the statistics.

    Parameters
    ----------
    data : ConcatenatedRecordings
    grid : WindowGrid
        The training windows.
    window : int
        The window length in steps.
    level_mask : list of bool
        For each channel, whether its level has jumps. If not, its step score is 0.
    rng : numpy.random.Generator

    Returns
    -------
    WindowFeatures
    """
    encoder, features = fit_window_encoder(data, grid, window, rng)
    mean = features.mean(axis=0, dtype=np.float64)
    n_statistics = len(STATISTICS) * len(data.values)
    components, statistics = np.hsplit(features - mean, [-n_statistics])
    deviations = statistics.std(axis=0) + 1e-3
    statistics = statistics / deviations
    # Slopes have a view of their own, because they split every slow oscillation by its phase.
    scores, n_channels = np.zeros(n_statistics), len(data.values)
    for index in np.flatnonzero(level_mask + [True] * 2 * n_channels):
        scores[index] = _compute_step_score(statistics[:, [index]], grid, rng)
    # The median squared difference is 0.91 times the variance of Gaussian noise.
    differences = compute_lagged_differences(statistics, grid)
    noise = np.median(differences**2, axis=0) / 0.91 + _NOISE_FLOOR
    weight = tuning.STATISTICS_WEIGHT / np.sqrt(n_statistics - n_channels)
    component_noise = _clip_differences(components, grid)
    component_gain = (np.vdot(component_noise, component_noise) + 1e-12) ** -0.5
    gains = np.r_[
        np.full(components.shape[1], component_gain),
        scores**tuning.STEP_SCORE_EXPONENT * np.sqrt(weight / noise) / deviations,
    ]
    points = (features - mean) * gains
    return WindowFeatures(
        encoder, grid, features, mean, gains, points, statistics, deviations, scores
    )


def compute_lagged_differences(points: Float64Array, grid: WindowGrid) -> Float64Array:
    """Return the difference from each window to the next one that does not overlap it."""
    indices = grid.find_lagged_pairs(tuning.INDEPENDENCE_LAG)
    if not len(indices):
        return points - points[::-1]
    return points[indices + tuning.INDEPENDENCE_LAG] - points[indices]


def estimate_noise_covariance(points: Float64Array, grid: WindowGrid) -> Float64Array:
    """Return half the covariance of the lagged differences, clipped in norm to limit switches."""
    differences = _clip_differences(points, grid)
    return np.asarray(differences.T @ differences)


def _clip_differences(points: Float64Array, grid: WindowGrid) -> Float64Array:
    """Return the clipped lagged differences, scaled so that their scatter is the covariance."""
    differences = compute_lagged_differences(points, grid)
    squared_norms = np.einsum("ij,ij->i", differences, differences)
    limit = 2 * np.median(squared_norms) + 1e-12
    differences /= np.sqrt(2 * len(differences) * np.maximum(squared_norms / limit, 1))[:, None]
    return differences


def compute_whitening_matrix(covariance: Float64Array, ridge: float) -> Float64Array:
    """Return the Cholesky whitening matrix, regularised by ``ridge`` times the mean variance."""
    penalty = (ridge * np.trace(covariance) / len(covariance) + 1e-9) * np.eye(len(covariance))
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance + penalty)).T)


def _compute_step_score(
    statistic: Float64Array, grid: WindowGrid, rng: np.random.Generator
) -> float:
    """Return the R² of a two-level fit times the abruptness of its switches; near 0 for drift."""
    centres = fit_kmeans(statistic, 2, rng, n_starts=1)[1]
    switch_cost = tuning.HOPS_PER_WINDOW * np.ptp(centres) ** 2
    labels = decode_labels(compute_centre_costs(statistic, centres), grid.run_indices, switch_cost)
    if not len(switches := find_switches(labels)):
        return 0.0
    centres, sizes = compute_class_means(statistic, labels)
    # Windows that span another statistic's steps also form a level, but only for one window length.
    if 2 * sizes.min() / len(switches) <= tuning.INDEPENDENCE_LAG:
        return 0.0
    explained = sizes @ centres[:, 0] ** 2 / (statistic**2).sum()
    # Abruptness is the fraction of the distance between the levels covered within SWITCH_RADIUS.
    directions = centres[labels[switches]] - centres[labels[switches - 1]]
    jumps = statistic.take(switches + SWITCH_RADIUS - 1, 0, mode="clip")
    jumps -= statistic.take(switches - SWITCH_RADIUS, 0, mode="clip")
    fractions = (jumps * directions).sum(axis=1) / ((directions * directions).sum(axis=1) + 1e-12)
    return float(explained * fractions.clip(0, 1).mean())
