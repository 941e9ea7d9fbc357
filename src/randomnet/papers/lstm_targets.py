"""The LSTM's reconstruction targets: piecewise aggregate approximation (PAA) and spectrum."""

from typing import NamedTuple

import numpy as np
from scipy.fft import rfft

from randomnet._typing import Float32Array
from randomnet.papers.lstm_patches import MAX_SERIES_VALUES, compute_block_means
from randomnet.preprocessing.preprocessor import PreprocessedSeries

# For each channel, the maximum number of PAA segments, of low frequencies, and of bands of the
# remaining frequencies.
RESOLUTION = 64


class Targets(NamedTuple):
    """Regression targets with their loss weights, which are 0 where nothing was observed."""

    values: Float32Array  # (n_series, n_outputs)
    weights: Float32Array


def build_reconstruction_targets(preprocessed: PreprocessedSeries) -> Targets:
    """Concatenate PAA targets (timing) and spectral targets (frequency content), equally weighted.

    Imputed values affect neither the targets nor the weights.
    """
    resolution = min(RESOLUTION, max(MAX_SERIES_VALUES // preprocessed.series.shape[1], 4))
    paa = standardise_targets(compute_paa_targets(preprocessed, resolution))
    spectrum = standardise_targets(compute_spectrum_targets(preprocessed, resolution))
    return Targets(*map(np.hstack, zip(paa, spectrum, strict=True)))


def compute_paa_targets(preprocessed: PreprocessedSeries, resolution: int) -> Targets:
    """Return the mean of the observed values in each of at most ``resolution`` segments."""
    block_size = -(-preprocessed.series.shape[2] // resolution)
    observed_fractions = compute_block_means(preprocessed.observed, block_size)
    means = compute_block_means(preprocessed.series * preprocessed.observed, block_size)
    means = np.divide(means, np.maximum(observed_fractions, 1e-9), dtype=np.float32)
    return Targets(means, observed_fractions)


def compute_spectrum_targets(preprocessed: PreprocessedSeries, resolution: int) -> Targets:
    """Return Fourier magnitudes, square-rooted so that weak frequencies also affect the loss."""
    series, is_observed = preprocessed.series, preprocessed.observed
    counts = np.count_nonzero(is_observed, axis=2, keepdims=True).astype(np.float32)
    divisors = np.maximum(counts, 1)
    means = (series * is_observed).sum(axis=2, keepdims=True) / divisors
    magnitudes = np.abs(rfft((series - means) * is_observed))
    magnitudes[..., :1] = np.abs(means) * counts
    roots = np.sqrt(magnitudes / np.sqrt(divisors))
    low, high = roots[..., :resolution], roots[..., resolution:]
    if high.size:
        roots = np.dstack([low, compute_block_means(high, -(-high.shape[2] // resolution))])
    return Targets(roots, np.broadcast_to(counts / series.shape[2], roots.shape))


def standardise_targets(targets: Targets) -> Targets:
    """Flatten and centre, scale to total variance 1, and scale the weights to mean row sum 1."""
    values, weights = (array.reshape(len(array), -1) for array in targets)
    weights = weights / weights.sum(axis=1).mean()
    means = (values * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-30)
    centred = np.asarray(values - means, np.float32)
    deviation = np.sqrt((centred * centred * weights).sum(axis=1).mean())
    return Targets(centred / max(deviation, np.float32(1e-4)), weights)
