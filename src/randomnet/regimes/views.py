"""Views: the spaces in which the windows of one length are clustered."""

from typing import Literal

import numpy as np

from randomnet._typing import Float64Array
from randomnet.regimes import tuning
from randomnet.regimes.encoding import STATISTICS
from randomnet.regimes.window_features import (
    WindowFeatures,
    compute_lagged_differences,
    compute_whitening_matrix,
    estimate_noise_covariance,
)

# "slow" has all features. The others are weighted statistics: "steps" those that move in steps,
# "plain" every level, spread and roughness alike, and "slopes" the slopes.
type View = Literal["slow", "steps", "plain", "slopes"]

VIEWS: tuple[View, ...] = ("slow", "steps", "plain", "slopes")


def extract_slow_features(windows: WindowFeatures) -> Float64Array:
    """Slow feature analysis: project on the directions of highest total-to-noise variance."""
    points, noise, count = windows.points, windows.noise_covariance, tuning.N_SLOW_FEATURES
    whitening = compute_whitening_matrix(noise, tuning.SLOW_FEATURE_RIDGE)
    signal_covariance = points.T @ points / len(points) - noise
    eigenvalues, axes = np.linalg.eigh(whitening.T @ signal_covariance @ whitening)
    ratios = 1 + np.maximum(eigenvalues[-count:], 0)
    return np.asarray(points @ (whitening @ axes[:, -count:] * (1 - 1 / ratios)))


def compute_statistic_weights(windows: WindowFeatures, view: View) -> Float64Array:
    """Return the weights of ``windows.statistics`` in a view; all 0 if no statistic qualifies."""
    statistics, grid = windows.statistics, windows.grid
    is_slope = np.repeat(np.array(STATISTICS) == "slope", statistics.shape[1] // len(STATISTICS))
    if view == "plain":
        return np.asarray(1.0 * ~is_slope)
    noise = (compute_lagged_differences(statistics, grid) ** 2).mean(axis=0) / 2
    variances = statistics.var(axis=0)
    persistence = np.maximum((variances - noise) / (variances + 1e-6), 0.01)
    if view == "slopes":
        return np.asarray(persistence * (is_slope & (persistence > tuning.MIN_SLOPE_PERSISTENCE)))
    return np.asarray(persistence * windows.step_scores**tuning.STEP_SCORE_EXPONENT)


def scale_to_noise(windows: WindowFeatures, weights: Float64Array) -> Float64Array:
    """Scale ``weights`` so that the weighted statistics' largest noise variance is 1."""
    weights = weights / weights.max()
    points = (windows.statistics * weights)[:, weights > 0]
    max_noise = np.linalg.eigvalsh(estimate_noise_covariance(points, windows.grid))[-1]
    return np.asarray(weights / np.sqrt(max(max_noise, 1e-9)))
