"""A linear mixed model that estimates a whole curve from a few observations at individual times.

Each series is a piecewise linear curve plus noise. The curves' values at the knots are Gaussian,
with a mean and a covariance that all series share. A series' estimate is its conditional
expectation, as in sparse functional PCA (Yao, Müller and Wang, 2005).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float64Array
from randomnet.series.statistics import compute_moments

# There are as many knots as a median series has observations, within this range.
KNOT_COUNT_RANGE = (3, 12)
# The covariance is shrunk towards that of a smooth process, which counts as this many series.
PRIOR_SERIES_COUNT = 10
_EM_ITERATIONS, _MAX_FITTED_SERIES = 12, 400


class CurveEstimates(NamedTuple):
    curves: Float64Array  # (n_series, n_channels, n_knots), on the standardised scale.
    log_scatter: Float64Array  # (n_series, n_channels): of the residuals, relative to the typical.


class _Moments(NamedTuple):
    """Sufficient statistics of observations y with the design matrix B, by series and channel."""

    gram: Float64Array  # B.T @ B
    products: Float64Array  # B.T @ y
    squares: Float64Array  # y @ y
    counts: Float64Array


@dataclass(frozen=True)
class MixedModel:
    knots: Float64Array  # (n_knots,), in the coordinates of the time axis.
    log_units: Float64Array  # (n_channels,): values above it count logarithmically; 0 for never.
    centres: Float64Array  # (n_channels,)
    scales: Float64Array  # (n_channels,)
    means: Float64Array  # (n_channels, n_knots)
    covariances: Float64Array  # (n_channels, n_knots, n_knots)
    noise_variances: Float64Array  # (n_channels,)

    def estimate_curves(self, values: NDArray[Any], times: NDArray[Any]) -> CurveEstimates:
        """Estimate from ``values`` of shape (n_series, n_channels, len(times)), NaN if absent."""
        scores = (_compress(values, self.log_units) - self.centres[:, None]) / self.scales[:, None]
        moments = _compute_moments(scores, times, self.knots)
        curves, _, errors = _infer_curves(
            moments, self.means, self.covariances, self.noise_variances
        )
        # With two pseudo-observations of the typical noise.
        ratios = (errors / self.noise_variances + 2) / (moments.counts + 2)
        return CurveEstimates(curves, np.log(ratios))


def fit_mixed_model(values: NDArray[Any], times: NDArray[Any]) -> MixedModel:
    """Fit the model of each channel by expectation-maximisation.

    Parameters
    ----------
    values : array of shape (n_series, n_channels, n_steps)
        Raw series in random order, with NaN where they have no observation.
    times : array of shape (n_steps,)
        Ascending.

    Returns
    -------
    MixedModel
    """
    values = values[:_MAX_FITTED_SERIES].astype(float)
    is_observed = (values == values).any(axis=1)
    n_knots = int(np.clip(np.median(is_observed.sum(axis=1)), *KNOT_COUNT_RANGE))
    observed_times = np.repeat(times.astype(float), is_observed.sum(axis=0))
    # Halfway between equal spacing and equal numbers of observations.
    knots = np.linspace(observed_times[0], observed_times[-1] + 1e-9, n_knots)
    knots = (knots + np.quantile(observed_times, np.linspace(0, 1, n_knots))) / 2

    log_units = np.array([_choose_log_unit(channel) for channel in values.swapaxes(0, 1)])
    scores = _compress(values, log_units)
    centres, scales = np.nan_to_num(
        compute_moments(scores.swapaxes(0, 1).reshape(len(log_units), -1))
    )
    scales[scales == 0] = 1
    moments = _compute_moments((scores - centres[:, None]) / scales[:, None], times, knots)

    positions = np.linspace(0, 1, n_knots)
    prior = np.exp(-2 * np.subtract.outer(positions, positions) ** 2) + 0.01 * np.eye(n_knots)
    means, noise_variances = np.zeros((len(scales), n_knots)), np.full(len(scales), 0.1)
    covariances = np.tile(prior, (len(scales), 1, 1))
    for _ in range(_EM_ITERATIONS):
        curves, posteriors, errors = _infer_curves(moments, means, covariances, noise_variances)
        means = curves.mean(axis=0)
        scatter = np.einsum("ick,icl->ckl", curves - means, curves - means) + posteriors.sum(axis=0)
        # The prior has the curves' own variance, which may be far below that of the values.
        variances = np.einsum("ckk->c", scatter)[:, None, None] / (len(values) * n_knots) + 1e-6
        covariances = scatter + PRIOR_SERIES_COUNT * variances * prior
        covariances /= len(values) + PRIOR_SERIES_COUNT
        noise_variances = errors.sum(axis=0) / np.maximum(moments.counts.sum(axis=0), 1) + 1e-4
    return MixedModel(knots, log_units, centres, scales, means, covariances, noise_variances)


def _choose_log_unit(values: Float64Array) -> float:
    """Return the unit of an inverse hyperbolic sine if that halves the skewness, and else 0."""
    values = values[values == values]
    magnitudes = abs(values[values != 0])
    if not len(magnitudes):
        return 0.0
    unit = float(np.quantile(magnitudes, 0.5 if (values < 0).any() else 0.05))
    raw, compressed = (
        abs(np.mean(((sample - sample.mean()) / (sample.std() or 1)) ** 3))
        for sample in (values / magnitudes.max(), np.arcsinh(values / unit))
    )
    return unit if 2 * compressed < raw - 0.5 else 0.0


def _compress(values: NDArray[Any], log_units: Float64Array) -> Float64Array:
    compressed, is_skewed = values.astype(float), log_units > 0
    compressed[:, is_skewed] = np.arcsinh(compressed[:, is_skewed] / log_units[is_skewed, None])
    return compressed


def _compute_moments(scores: Float64Array, times: NDArray[Any], knots: Float64Array) -> _Moments:
    """The basis functions are hats, which are constant beyond the outer knots."""
    basis = np.array([np.interp(times, knots, row) for row in np.eye(len(knots))])
    is_observed, indices = scores == scores, np.arange(len(knots))
    observed, scores = is_observed.astype(float), np.where(is_observed, scores, 0)
    gram = np.zeros((*scores.shape[:2], len(knots), len(knots)))
    gram[..., indices, indices] = np.einsum("ict,kt->ick", observed, basis**2)
    overlaps = np.einsum("ict,kt->ick", observed, basis[1:] * basis[:-1])
    gram[..., indices[1:], indices[:-1]] = gram[..., indices[:-1], indices[1:]] = overlaps
    products = np.einsum("ict,kt->ick", scores, basis)
    return _Moments(gram, products, np.einsum("ict,ict->ic", scores, scores), observed.sum(axis=2))


def _infer_curves(
    moments: _Moments, means: Float64Array, covariances: Float64Array, noise_variances: Float64Array
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the curves' posterior means and covariances, and the expected squared residuals."""
    gram, products, squares, _ = moments
    precisions, noise = np.linalg.inv(covariances), noise_variances[:, None]
    posteriors = np.linalg.inv(precisions + gram / noise[..., None])
    curves = (posteriors * (products / noise + np.matvec(precisions, means))[..., None, :]).sum(3)
    second_moments = posteriors + curves[..., None] * curves[..., None, :]
    errors = squares - 2 * (curves * products).sum(axis=2) + (gram * second_moments).sum((2, 3))
    return curves, posteriors, np.maximum(errors, 0)
