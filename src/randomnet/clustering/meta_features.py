"""The scorer's description of a whole collection, which is the same for all its candidates.

Changing any meta-feature here requires a refit of the scorer.
"""

import numpy as np

from randomnet._typing import Float32Array
from randomnet.features.signals import (
    compute_rfft,
    downsample_mean,
    estimate_noise_fraction,
    find_fast_fft_length,
    standardise_series,
)
from randomnet.preprocessing.preprocessor import measure_series
from randomnet.series.statistics import compute_mean_overlap
from randomnet.similarity.base import MAX_Z_SCORE
from randomnet.similarity.views import TrainingData

_MAX_SERIES, _MAX_VALUES, _MIN_STEPS = 128, 512, 8
_ALIGNMENT_SERIES = 48
_AUTOREGRESSION_ORDER = 4


def compute_meta_features(data: TrainingData) -> Float32Array:
    """Describe the collection's size, noise, alignment, and evidence against a single process.

    Parameters
    ----------
    data : TrainingData
        Of the sample.

    Returns
    -------
    array of shape (n_meta_features,)
    """
    values = data.level_preprocessor.artefact_filter.transform(data.values[:_MAX_SERIES])
    half = max(1, values.shape[2] // 2)
    curves = data.shape_preprocessor.transform(data.values[:_MAX_SERIES]).series
    curves = downsample_mean(curves, max(2 * _MIN_STEPS, _MAX_VALUES // curves.shape[1]))
    # The mean, deviation and roughness of each half of each series, on a logarithmic scale.
    split_statistics = np.stack(
        [measure_series(values[..., :half]), measure_series(values[..., -half:])]
    )
    units = np.nan_to_num(split_statistics[:, 1]).mean(axis=(0, 1)) + 1e-300
    logs = np.nan_to_num(
        np.arcsinh(split_statistics / (units * np.array([1, 0.1, 0.1])[:, None, None]))
    )
    general = [
        *np.log([len(data.values), *values.shape[1:]]),
        np.isnan(values).mean(),
        np.log(np.count_nonzero(values == values) / len(values) + 1),
        data.are_visits,
        compute_mean_overlap(values),
        np.fmin.reduce(values, axis=None) >= 0,
        max(data.cycle.strength, 0) if data.cycle else 0,
        estimate_noise_fraction(curves),
        *np.log(logs.mean(axis=0).std(axis=1).mean(axis=1) + 0.01),
        *(_measure_reliability(logs[:, statistic]) for statistic in range(3)),
    ]
    temporal = np.zeros(8)
    if curves.shape[2] >= _MIN_STEPS:
        temporal[:] = (
            _measure_misalignment(curves[:_ALIGNMENT_SERIES]),
            *_measure_dependence(curves),
        )
    meta_features = np.concatenate([general, temporal])
    return np.nan_to_num(meta_features.astype(np.float32))


def _measure_reliability(split_statistics: Float32Array) -> float:
    """The z-score of the largest split-half correlation in shape (2, n_series, n_statistics)."""
    centred = split_statistics - split_statistics.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("hij,hij->hj", centred, centred)).prod(axis=0)
    correlations = np.einsum("ij,ij->j", *centred) / (norms + 1e-9)
    return float(np.arcsinh(correlations.max() * split_statistics.shape[1] ** 0.5 / 2))


def _measure_misalignment(curves: Float32Array) -> float:
    """The fraction of the misfit of their differences that a lag removes, for similar spectra.

    It is 0 for synchronous series, and about 0.3 for shapes that occur at any time.
    """
    differences = standardise_series(np.diff(curves), MAX_Z_SCORE)
    length = find_fast_fft_length(curves.shape[2] * 3 // 2)
    spectra = compute_rfft(differences, length)
    magnitudes = np.sqrt(abs(compute_rfft(curves))).reshape(len(curves), -1)
    closeness = magnitudes @ magnitudes.T
    closeness -= closeness.diagonal() / 2
    np.fill_diagonal(closeness, -np.inf)
    partners = closeness.argmax(axis=1)
    norms = np.sqrt(np.einsum("ijk,ijk->i", differences, differences)) + 1e-9
    correlations = np.fft.irfft((spectra * spectra[partners].conj()).sum(axis=1), length)
    correlations *= (length**2 / (norms * norms[partners]))[:, None]
    unshifted = correlations[:, 0]
    return float(np.mean((correlations.max(axis=1) - unshifted) / (1.001 - unshifted)))


def _measure_dependence(curves: Float32Array) -> list[float]:
    """Statistics of the residuals of one autoregression, which are white for a single process."""
    (n_series, _, n_steps), centred = curves.shape, curves - curves.mean(axis=0)
    order = min(_AUTOREGRESSION_ORDER, n_steps // 6)
    lags = [centred[..., lag : n_steps - order + lag] for lag in range(order + 1)]
    design = np.stack([lagged[: _MAX_SERIES // 4].ravel() for lagged in lags])
    products = (design @ design.T).astype(float)
    products += np.eye(order + 1) * (1e-4 * products[0, 0] + 1e-9)
    coefficients = np.linalg.solve(products[:-1, :-1], products[:-1, -1])
    unexplained = 1 - coefficients @ products[:-1, -1] / products[-1, -1]
    residuals = lags[-1].copy()
    for coefficient, lagged in zip(coefficients.tolist(), lags, strict=False):
        residuals -= coefficient * lagged
    residuals = standardise_series(residuals, MAX_Z_SCORE)
    residuals -= residuals.mean(axis=0)
    residuals /= np.sqrt(np.einsum("ijk,ijk->jk", residuals, residuals) / n_series) + np.float32(
        0.01
    )

    # The correlations between series in each half of time, of the residuals and of the curves.
    grams = []
    for series in (residuals, curves):
        half = series.shape[2] // 2
        rows = standardise_series(
            np.concatenate([series[..., :half], series[..., -half:]]), MAX_Z_SCORE
        )
        rows = rows.reshape(2, n_series, -1)
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.sqrt(np.einsum("hij,hij->hi", rows, rows))[..., None] + np.float32(1e-6)
        grams.append(np.stack([half_rows @ half_rows.T for half_rows in rows]))
        grams[-1][:, np.arange(n_series), np.arange(n_series)] = 0
    mantel = [
        np.vdot(*gram) / np.sqrt(np.vdot(gram[0], gram[0]) * np.vdot(gram[1], gram[1]) + 1e-12)
        for gram in grams
    ]

    # Both are about 1 for independent series, by the Marchenko-Pastur law.
    gram, width, half = grams[0].mean(axis=0), residuals[0].size, residuals.shape[2] // 2
    mean_square = np.vdot(gram, gram) * width / (n_series * (n_series - 1))
    squared = gram @ gram
    top_eigenvalue = (1 + np.vdot(squared, squared) ** 0.25) / (1 + (n_series / width) ** 0.5) ** 2
    power = abs(compute_rfft(np.concatenate([residuals[..., :half], residuals[..., -half:]]))) ** 2
    bands = np.log(downsample_mean(power, 4) + np.float32(1e-4)).reshape(2, n_series, -1)
    return [
        coefficients.sum(),
        *np.log([max(unexplained, 0) + 1e-3, mean_square + 0.1, top_eigenvalue + 0.1]),
        *np.arcsinh(np.multiply(mantel, n_series / 4)),
        _measure_reliability(bands),
    ]
