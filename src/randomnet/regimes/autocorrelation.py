"""A test for autocorrelation of the window features. It uses no labels, so has no search bias."""

import numpy as np

from randomnet.regimes import tuning
from randomnet.regimes.labels import compute_rolling_sums
from randomnet.regimes.window_features import WindowFeatures, compute_whitening_matrix

_N_LAGS = 10


def compute_autocorrelation_z_score(windows: WindowFeatures) -> float:
    """Return the z-score, under white noise, of the autocovariance at non-overlapping lags."""
    n_windows, lag = len(windows.points), tuning.INDEPENDENCE_LAG
    if n_windows < lag + _N_LAGS:
        return 0.0
    scatter = windows.points.T @ windows.points
    points = windows.points @ compute_whitening_matrix(scatter, tuning.CENTROID_RIDGE)
    overlap_sum = (points * compute_rolling_sums(points, lag - 1)).sum()
    lagged_sum = (points * compute_rolling_sums(points, lag - 1 + _N_LAGS)).sum() - overlap_sum
    n_pairs = np.minimum(np.arange(n_windows - lag + 1), _N_LAGS).sum()
    # The points sum to 0, so the covariance of overlapping windows biases all other pairs down.
    expected = -n_pairs * overlap_sum / (n_windows * (n_windows - 2 * lag + 1))
    differences = (points[lag:] - points[:-lag])[::2]
    noise = differences.T @ differences / (2 * len(differences))
    squared_norm = (noise**2).sum()
    debiased_norm = max(squared_norm - np.trace(noise) ** 2 / len(differences), 0.2 * squared_norm)
    variance = debiased_norm * (2 * lag - 1)
    return float((lagged_sum / 2 - expected) / np.sqrt(n_pairs * variance + 1e-30))
