"""Novelty detection: windows whose features are outside the range of every regime."""

from dataclasses import dataclass

import numpy as np

from randomnet._typing import Float32Array, Int64Array
from randomnet.regimes import tuning
from randomnet.regimes.discriminant import mask_interior_windows
from randomnet.regimes.encoding import STATISTICS
from randomnet.regimes.window_features import WindowFeatures, compute_lagged_differences


@dataclass(frozen=True)
class FeatureRanges:
    """For each regime, the interval ``means ± radii`` of the features in ``columns``."""

    columns: Int64Array
    means: Float32Array  # (n_regimes, n_columns)
    radii: Float32Array  # (n_regimes, n_columns)

    def score_novelty(self, features: Float32Array) -> Float32Array:
        """Return each window's Chebyshev distance to the nearest regime, in units of ``radii``."""
        values = np.ascontiguousarray(features[:, self.columns].T)
        intervals = zip(self.means[..., None], self.radii[..., None], strict=True)
        distances = [(abs(values - mean) / radius).max(axis=0) for mean, radius in intervals]
        return np.asarray(np.min(distances, axis=0))


def fit_feature_ranges(
    windows: WindowFeatures, labels: Int64Array, ignores_levels: bool
) -> FeatureRanges:
    """Fit each regime's range of the statistics and of the highest-variance components.

    With ``ignores_levels``, only the other statistics count: the components also see the level.
    """
    n_features, n_statistics = windows.features.shape[1], windows.statistics.shape[1]
    deviations = windows.features.std(axis=0)
    leading = np.argsort(-deviations[:-n_statistics], kind="stable")[: tuning.NOVELTY_COMPONENTS]
    columns = np.r_[leading, n_features - n_statistics : n_features]
    kinds = np.r_[[""] * len(leading), np.repeat(STATISTICS, n_statistics // len(STATISTICS))]
    is_used = np.isin(kinds, STATISTICS[1:]) if ignores_levels else kinds != "slope"
    columns, is_roughness = columns[is_used], kinds[is_used] == "roughness"
    features = windows.features[:, columns].astype(float)
    is_interior = mask_interior_windows(labels)
    masks = [is_interior & (labels == regime) for regime in range(labels.max() + 1)]
    means = np.array([features[mask].mean(axis=0) for mask in masks])
    residuals = features - means[labels]
    # A drifting feature will leave its training range, so its radius is widened.
    noise = np.sqrt((compute_lagged_differences(residuals, windows.grid) ** 2).mean(axis=0) / 2)
    drift_factor = np.maximum(residuals.std(axis=0) / (noise + 1e-9), 1)
    scales = drift_factor * np.array([residuals[mask].std(axis=0) for mask in masks])
    # The tolerance for small shifts stays well below the distance to the next distinct regime.
    gaps = abs(means[:, None] - means)
    gaps[gaps <= tuning.NOVELTY_THRESHOLD * np.maximum(scales[:, None], scales) + 1e-3] = np.inf
    scales = np.hypot(scales, 0.05 * np.minimum(deviations[columns] + 0.06, gaps.min(axis=1)))
    lows, highs = [], []
    for mask, mean, scale in zip(masks, means, scales, strict=True):
        quantile = np.quantile(abs(residuals[mask] / scale).max(axis=1), 0.98)
        radius = scale * max(tuning.NOVELTY_THRESHOLD, 1.5 * quantile)
        # A frozen sensor has roughness 0, which is only a few deviations off in a short window.
        min_roughness = np.quantile(features[mask], 0.02, axis=0) / 4
        is_never_frozen = is_roughness & (min_roughness > 0)
        lows.append(np.maximum(mean - radius, np.where(is_never_frozen, min_roughness, -np.inf)))
        highs.append(mean + radius)
    centres, radii = np.add(highs, lows) / 2, np.subtract(highs, lows) / 2
    return FeatureRanges(columns, centres.astype(np.float32), radii.astype(np.float32))
