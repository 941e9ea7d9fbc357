"""Curve registration: the shift and stretch that map a cluster's template onto each member.

A member's step ``t`` matches the template's step ``anchor + (t - anchor - lag) / stretch``. The
template is the mean of the aligned members (Procrustes iteration). Normalised cross-correlation
gives the starting points, and parabolic interpolation refines them.
"""

from typing import NamedTuple

import numpy as np

from randomnet._typing import Float64Array
from randomnet.compute.jit import kernel
from randomnet.compute.parallel import make_slices
from randomnet.series.statistics import (
    compute_moments,
    compute_nanmean,
    compute_window_means,
    compute_window_starts,
    z_normalise,
)

MAX_STRETCH = 2
_STRETCH_GRID = MAX_STRETCH ** np.linspace(-1, 1, 21)
# Stretches are searched on at most this many bins, and refined at the full resolution.
_MAX_SEARCH_BINS = 256
# Subtracted from the correlation at a lag of the whole length, to break a periodic series' ties.
_LAG_PENALTY = 0.02
_N_TEMPLATE_CANDIDATES, _N_TEMPLATE_ITERATIONS = 6, 2
# A template is fitted on at most this many members and values, but on no fewer than the candidates.
MAX_TEMPLATE_MEMBERS, _MAX_TEMPLATE_VALUES = 128, 500_000
_MAX_TEST_MEMBERS, _MAX_TEST_VALUES = 32, 30_000
# Shifting must raise the mean correlation by this, beyond what it gains on white noise,
_MIN_CORRELATION_GAIN = 0.15
# and close this fraction of the distance to the correlation that the series' noise allows.
# A few random walks match by chance, so the fraction is 1 / n_series more.
_MIN_RELATIVE_GAIN = 0.55
_BLOCK_VALUES = 100_000


class Template(NamedTuple):
    curve: Float64Array  # (n_channels, n_steps), z-normalised and without NaN.
    anchor: float  # The step about which the curve changes most. A stretch leaves it in place.


class Warps(NamedTuple):
    """Arrays of shape (n_series,)."""

    lag: Float64Array  # In steps. It is positive for a series that is later than the template.
    stretch: Float64Array  # Above 1 for a series that is slower than the template.
    correlation: Float64Array  # With the warped template. NaN for a constant or empty series.


def fit_template(members: Float64Array) -> Template:
    """Fit the common curve of series, placed at their median lag and stretch.

    Parameters
    ----------
    members : array of shape (n_series, n_channels, n_steps)
        NaN marks gaps. A large cluster is sampled at a regular interval.

    Returns
    -------
    Template
    """
    series = _sample_series(members, MAX_TEMPLATE_MEMBERS, _MAX_TEMPLATE_VALUES)
    if not len(series):
        return create_template(np.zeros(members.shape[1:]))
    template = _select_initial_template(series)
    for _ in range(_N_TEMPLATE_ITERATIONS):
        lags, stretches, correlations = estimate_warps(series, template)
        stretches = stretches / np.median(stretches)
        warps = Warps(lags - np.median(lags), stretches, correlations)
        template = create_template(_average_aligned_series(apply_warps(series, warps, template)))
    return template


def create_template(curve: Float64Array) -> Template:
    """Standardise a curve of shape (n_channels, n_steps), fill its gaps and find its anchor."""
    steps, filled = np.arange(curve.shape[1]), np.zeros(curve.shape)
    for row, channel in zip(filled, z_normalise(curve), strict=True):
        if (is_observed := channel == channel).any():
            row[:] = np.interp(steps, steps[is_observed], channel[is_observed])
    return Template(filled, _find_anchor(filled))


def estimate_warps(values: Float64Array, template: Template) -> Warps:
    """Estimate each series' lag, up to half the length, and its stretch, up to ``MAX_STRETCH``.

    A stretch stays 1 unless it improves the fit by more than the Bayesian information criterion's
    penalty.

    Parameters
    ----------
    values : array of shape (n_series, n_channels, n_steps)
    template : Template

    Returns
    -------
    Warps
    """
    series, n_steps = np.ascontiguousarray(z_normalise(values)), values.shape[2]
    lags, scores = _search_lags(series, template.curve)
    shifted = _refine_warps(series, template, lags, np.ones(len(series)), fits_stretch=False)

    # Bins of equal width, so that a bin's index is linear in time.
    width = -(-n_steps // _MAX_SEARCH_BINS)
    starts = np.arange(0, n_steps, width)
    coarse_series = compute_window_means(series, starts)
    coarse = Template(
        compute_window_means(template.curve, starts), (template.anchor + 0.5) / width - 0.5
    )
    n_grid = len(_STRETCH_GRID)
    curves = _resample_series(
        np.broadcast_to(coarse.curve, (n_grid, *coarse.curve.shape)),
        _map_steps(len(starts), coarse.anchor, np.zeros(n_grid), 1 / _STRETCH_GRID).clip(
            0, len(starts) - 1
        ),
    )
    lags, scores = np.stack([_search_lags(coarse_series, curve) for curve in curves], axis=1)
    best = scores.argmax(axis=0)
    lags = width * lags[best, np.arange(len(series))]
    candidates = [
        shifted,
        _refine_warps(series, template, shifted.lag, shifted.stretch),
        _refine_warps(series, template, lags, _STRETCH_GRID[best], width),
    ]
    counts = np.count_nonzero(series == series, axis=(1, 2)).clip(2)
    table = np.array(candidates)  # (n_candidates, 3, n_series)
    # The floor keeps interpolation error from counting as evidence where there is no noise.
    criterion = counts * np.log(1.0001 - np.nan_to_num(table[:, 2]).clip(0) ** 2)
    criterion[1:] += 2 * np.log(counts)
    lags, stretches, correlations = table[criterion.argmin(axis=0), :, np.arange(len(series))].T
    return Warps(np.where(correlations == correlations, lags, 0), stretches, correlations)


def apply_warps(values: Float64Array, warps: Warps, template: Template) -> Float64Array:
    """Resample series onto the template's steps. A step that a series does not reach is NaN."""
    # Whole steps need no interpolation, which would flatten a spike.
    lags = np.where(warps.stretch == 1, warps.lag.round(), warps.lag)
    steps = _map_steps(values.shape[2], template.anchor, lags, warps.stretch)
    return _resample_series(values, steps)


def is_out_of_step(members: Float64Array) -> bool:
    """Whether series of shape (n_series, n_channels, n_steps) share a curve only once shifted."""
    series, n_steps = _sample_series(members, _MAX_TEST_MEMBERS, _MAX_TEST_VALUES), members.shape[2]
    if len(series) < 3:
        return False
    n_observed = max(np.count_nonzero(series == series) / series[:, :, 0].size, 2)
    # The autocorrelation at lag 1 estimates the fraction of the variance that is not noise.
    products = series[..., 1:] * series[..., :-1]
    if 2 * np.count_nonzero(products == products) < n_observed * series[:, :, 0].size:
        return False  # Mostly isolated observations.
    correlation = _compute_mean_correlation(series)
    min_gain = max(
        _MIN_CORRELATION_GAIN + 2 * np.log(n_steps) / n_observed,
        (_MIN_RELATIVE_GAIN + 1 / len(series)) * (min(np.nanmean(products), 1) - correlation),
    )
    if correlation + min_gain > 1:
        return False
    template = _select_initial_template(series)
    for _ in range(_N_TEMPLATE_ITERATIONS):
        lags, scores = _search_lags(series, template.curve)
        warps = Warps(lags - np.median(lags), np.ones(len(lags)), scores)
        # Extended by its end values, so that a series cannot match by shifting out of view.
        steps = _map_steps(n_steps, 0, warps.lag.round(), warps.stretch).clip(0, n_steps - 1)
        aligned = _resample_series(series, steps)
        template = create_template(compute_nanmean(aligned, 0))
    return bool(_compute_mean_correlation(z_normalise(aligned)) >= correlation + min_gain)


def align_if_out_of_step(members: Float64Array) -> Float64Array:
    """Return ``members`` aligned with each other if they are out of step, or else unchanged."""
    if not is_out_of_step(members):
        return members
    template = fit_template(members)
    aligned = apply_warps(members, estimate_warps(members, template), template)
    return np.where(np.isnan(aligned).all(axis=0), members, aligned)  # Steps that none reaches.


def _find_anchor(curve: Float64Array) -> float:
    """Return the centroid of the squared slope, about which lag and stretch are independent."""
    n_steps: int = curve.shape[1]
    starts = compute_window_starts(n_steps, _MAX_SEARCH_BINS)
    bins = compute_window_means(np.vstack([curve, np.arange(n_steps)]), starts)
    channels, steps = bins[:-1], bins[-1]
    # Smoothed over the width of the curve's main feature, so that noise and spikes do not count.
    autocovariance = sum(np.correlate(row, row, "full")[len(steps) - 1 :] for row in channels)
    radius = int(np.argmax(np.append(autocovariance, 0) <= np.max(autocovariance) / 2))
    window = np.hanning(2 * radius + 1)
    padded = np.pad(channels, ((0, 0), (radius, radius)), "edge")
    energy = sum(np.diff(np.convolve(row, window, "valid")) ** 2 for row in padded)
    weights = np.clip(energy - 0.05 * np.max(energy, initial=0), 0, None)
    if not weights.any():
        return (n_steps - 1) / 2
    return float(np.average((steps[1:] + steps[:-1]) / 2, weights=weights))


def _average_aligned_series(aligned: Float64Array) -> Float64Array:
    """Average series that cover different steps, each at the offset and scale of the others.

    Their z-scores refer to different parts of the curve, so a plain mean would have jumps.
    """
    counts = np.count_nonzero(aligned == aligned, axis=0)
    is_common = 2 * counts > counts.max(axis=1, keepdims=True)
    mean = compute_nanmean(aligned, 0)
    for _ in range(3):
        overlap = np.where(is_common & (aligned == aligned), 0, np.nan)
        means, deviations = (moment[..., None] for moment in compute_moments(aligned + overlap))
        target_means, target_deviations = (
            moment[..., None] for moment in compute_moments(mean + overlap)
        )
        gains = target_deviations / np.where(deviations > 0, deviations, np.inf)
        mean = compute_nanmean((aligned - means) * gains + target_means, 0)
    return mean


def _sample_series(members: Float64Array, max_count: int, max_values: int) -> Float64Array:
    """Return a z-normalised sample, without the constant and the empty series."""
    size = members.shape[1] * members.shape[2]
    count = min(max_count, max(_N_TEMPLATE_CANDIDATES, max_values // size))
    series = z_normalise(members[compute_window_starts(len(members), count)].astype(float))
    return series[(abs(series) > 0).any(axis=(1, 2))]


def _select_initial_template(series: Float64Array) -> Template:
    """Among a few members, select the one that best matches those and some others when shifted."""
    others = series[compute_window_starts(len(series), 2 * _N_TEMPLATE_CANDIDATES)]
    candidates = series[compute_window_starts(len(series), _N_TEMPLATE_CANDIDATES)]
    templates = [create_template(curve) for curve in candidates]
    return max(templates, key=lambda template: _search_lags(others, template.curve)[1].sum())


def _compute_mean_correlation(series: Float64Array) -> float:
    """Return the mean product of two z-normalised series, over all pairs and shared steps."""
    sums, counts = np.nansum(series, axis=0), np.count_nonzero(series == series, axis=0)
    n_products = max(int((counts * (counts - 1)).sum()), 1)
    return float(((sums**2).sum() - np.nansum(series**2)) / n_products)


def _map_steps(
    n_steps: int, anchor: float, lags: Float64Array, stretches: Float64Array
) -> Float64Array:
    """Return each series' fractional step for each step of the template."""
    steps = np.arange(n_steps)
    return steps + lags[:, None] + (stretches[:, None] - 1) * (steps - anchor)


def _resample_series(values: Float64Array, steps: Float64Array) -> Float64Array:
    """Interpolate each series at its row of ``steps``. Outside the axis the result is NaN."""
    clipped = steps.clip(0, values.shape[2] - 1)[:, None]
    left, right = (
        np.take_along_axis(values, bound(clipped).astype(np.intp), axis=2)
        for bound in (np.floor, np.ceil)
    )
    return np.where(clipped == steps[:, None], left + (right - left) * (clipped % 1), np.nan)


def _search_lags(series: Float64Array, curve: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return each z-normalised series' best whole lag against ``curve``, and its correlation.

    The curve is extended by its end values, so every lag is scored on all of a series' values.
    """
    n_steps = curve.shape[1]
    max_lag = n_steps // 2
    padded = np.pad(curve, ((0, 0), (max_lag, max_lag)), "edge")
    size = 1 << (padded.shape[1] - 1).bit_length()
    spectrum, squared_spectrum = np.fft.rfft([padded, padded**2], size)
    lags = max_lag - np.arange(2 * max_lag + 1)
    best_lags, best_scores = np.zeros((2, len(series)))
    for rows in make_slices(len(series), max(1, _BLOCK_VALUES // curve.size)):
        is_observed = series[rows] == series[rows]
        block, masks = np.where(is_observed, series[rows], 0), is_observed
        if is_observed.all():
            masks = masks[:1]
        mask_spectra = np.fft.rfft(masks.astype(float), size).conj()
        products, sums, squares = (
            np.fft.irfft(cross_spectrum, size)[..., : len(lags)]
            for cross_spectrum in (
                (np.fft.rfft(block, size).conj() * spectrum).sum(axis=1),
                mask_spectra * spectrum,
                (mask_spectra * squared_spectrum).sum(axis=1),
            )
        )
        counts = masks.sum(axis=2, keepdims=True).clip(1)
        # The floor keeps a nearly flat part of the curve from being amplified into a match.
        variances = np.maximum(squares - (sums**2 / counts).sum(axis=1), 0.1 * counts.sum(axis=1))
        norms = np.sqrt(variances * np.einsum("ijk,ijk->i", block, block)[:, None])
        scores = products / np.maximum(norms, 1e-12) - _LAG_PENALTY * abs(lags) / n_steps
        best_lags[rows], best_scores[rows] = lags[scores.argmax(axis=1)], scores.max(axis=1)
    return best_lags, best_scores


def _refine_warps(
    series: Float64Array,
    template: Template,
    lags: Float64Array,
    stretches: Float64Array,
    lag_interval: float = 1,
    fits_stretch: bool = True,
) -> Warps:
    """Maximise the correlation on the overlap, by a parabola through three points at a time."""
    curve = np.ascontiguousarray(template.curve)

    def correlate_series(parameters: Float64Array) -> Float64Array:
        correlations, lags, stretches = np.empty(len(series)), parameters[0], np.exp(parameters[1])
        _correlate_warped(series, curve, template.anchor, lags, stretches, correlations)
        return correlations

    parameters = np.array([lags, np.log(stretches)])
    bounds = np.array([[series.shape[2] / 2], [np.log(MAX_STRETCH)]])
    scores = correlate_series(parameters)
    for scale in (1, 1, 0.5, 0.25) if fits_stretch else (1, 0.5):
        intervals = np.diag([max(lag_interval * scale**2, scale), 0.04 * scale**2])
        for interval in intervals[: 1 + fits_stretch, :, None]:
            lower, upper = (correlate_series(parameters + sign * interval) for sign in (-1, 1))
            curvature = np.fmax(2 * scores - lower - upper, 1e-12)
            offsets = np.nan_to_num((upper - lower) / (2 * curvature)).clip(-2, 2)
            proposal = (parameters + offsets * interval).clip(-bounds, bounds)
            proposal_scores = correlate_series(proposal)
            is_better = proposal_scores > scores
            parameters[:, is_better] = proposal[:, is_better]
            scores[is_better] = proposal_scores[is_better]
    return Warps(parameters[0], np.exp(parameters[1]), scores)


@kernel
def _correlate_warped(
    series: Float64Array,
    curve: Float64Array,
    anchor: float,
    lags: Float64Array,
    stretches: Float64Array,
    correlations: Float64Array,
) -> None:
    """Correlate each series with the warped curve where both exist, pooled over the channels."""
    n_series, n_channels, n_steps = series.shape
    for row in range(n_series):
        rate = 1 / stretches[row]
        origin = anchor - (anchor + lags[row]) * rate
        covariance = series_variance = curve_variance = 0.0
        for channel in range(n_channels):
            count = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
            for step in range(n_steps):
                x, position = series[row, channel, step], origin + step * rate
                if x == x and 0 <= position <= n_steps - 1:
                    left = int(position)
                    y, right = curve[channel, left], min(left + 1, n_steps - 1)
                    y += (curve[channel, right] - y) * (position - left)
                    count, sum_x, sum_y = count + 1, sum_x + x, sum_y + y
                    sum_xx, sum_yy, sum_xy = sum_xx + x * x, sum_yy + y * y, sum_xy + x * y
            if count:
                covariance += sum_xy - sum_x * sum_y / count
                series_variance += sum_xx - sum_x * sum_x / count
                curve_variance += sum_yy - sum_y * sum_y / count
        is_defined = series_variance > 1e-9 and curve_variance > 1e-9
        correlations[row] = (
            covariance / np.sqrt(series_variance * curve_variance) if is_defined else np.nan
        )
