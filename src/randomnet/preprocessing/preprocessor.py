"""The preprocessor: artefact filtering and scaling, followed by stretching and imputation."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.compute.blocks import check_kernel_inputs, to_float_array
from randomnet.compute.jit import kernel, reduction
from randomnet.errors import InputError
from randomnet.preprocessing.imputation import (
    MAX_DISTANCE_RATIO,
    TEMPLATE_COUNT,
    build_templates,
    impute_gaps,
)
from randomnet.preprocessing.resampling import (
    find_common_steps,
    sample_nearest,
    stretch_series,
    stretch_unless_truncated,
)
from randomnet.series.statistics import (
    compute_min_value_count,
    compute_moments,
    compute_upper_decile,
    count_values,
    has_disparate_amplitudes,
    z_normalise,
)
from randomnet.series.time_axis import TimeAxis

SCALINGS = ("auto", "level", "shape")
# Scaling is linear up to this many typical ranges beyond the typical range.
LINEAR_MARGIN = 1.0
# The centre and scale come from the first series: at least this many, and this many values.
MIN_SCALING_SERIES, MIN_SCALING_VALUES = 64, 50_000
# The sampling rate and the autocorrelation are estimated from this many series.
FILTER_SAMPLE_SIZE = 256
# Series count as idle if the median magnitude is this many times theirs,
IDLE_MAGNITUDE_RATIO = 10
# the density of magnitudes falls to this fraction between them and the other series,
MAX_IDLE_DENSITY_RATIO = 0.6
# and their lag-1 autocorrelation is below this, while that of the others is over twice this.
MAX_IDLE_AUTOCORRELATION = 0.15


class Matching(Enum):
    """How the time axis of new series is matched to that of the training series."""

    STEPS = auto()  # Reindexed to the training axis, by time or by position.
    PADDED = auto()  # As STEPS, and undated series may be shorter.
    SAME_DATES = auto()  # As STEPS, but series from another period are rejected.
    STRETCHED = auto()  # Not reindexed: the encoder resamples them to one length.
    ANY_SPAN = auto()  # Not reindexed: the encoder reads their timestamps,
    OWN_TIMES = auto()  # and here their times are not phases of a cycle.

    @property
    def uses_input_axis(self) -> bool:
        return self is Matching.STRETCHED or self.reads_times

    @property
    def reads_times(self) -> bool:
        return self in (Matching.ANY_SPAN, Matching.OWN_TIMES)


class PreprocessedSeries(NamedTuple):
    series: Float32Array  # (n_series, n_channels, n_steps)
    observed: BoolArray  # The same shape. False where a value was imputed.
    usable: BoolArray  # (n_series,). False for a series with too few values.

    def select_rows(self, rows: NDArray[Any]) -> PreprocessedSeries:
        return PreprocessedSeries(*(array[rows] for array in self))


@dataclass(frozen=True)
class ArtefactFilter:
    """Removes what no similarity should detect: the sampling rate, and an idle sensor's noise."""

    steps: Int64Array | None = None  # The steps to keep, if some series have a lower sampling rate.
    idle_thresholds: Float64Array | None = None  # Per channel. Smaller series are set to 0.

    def transform(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.steps is not None:
            values = sample_nearest(values, self.steps)
        if self.idle_thresholds is not None:
            is_idle = np.fmax.reduce(values, axis=2) < self.idle_thresholds
            is_idle &= np.fmin.reduce(values, axis=2) > -self.idle_thresholds
            values = values * ~is_idle[..., None]
        return values


@dataclass(frozen=True)
class Scaling:
    """Per-channel standardisation that is logarithmic outside ``[low, high]``.

    Every field has shape (n_channels,), and ``low`` and ``high`` are relative to ``centre``. In
    the channels marked ``by_series``, each series is z-normalised separately instead.
    """

    by_series: BoolArray
    low: Float64Array
    high: Float64Array
    centre: Float64Array
    scale: Float64Array

    def transform(self, values: NDArray[Any]) -> Float32Array:
        bounds = np.array([self.low, self.high], float)
        check_kernel_inputs(bounds.shape == (2, values.shape[1]))
        values = to_float_array(values)
        centres, scales = np.empty((2, *values.shape[:2]))
        centres[:], scales[:] = self.centre, self.scale
        if self.by_series.any():
            means, deviations, _ = measure_series(values)[:, :, self.by_series]
            centres[:, self.by_series] = means
            scales[:, self.by_series] = np.where(deviations > 0, deviations, np.inf)
        series = np.empty(values.shape, np.float32)
        _scale_values(values, centres, scales, bounds, series)
        return series


@dataclass(frozen=True)
class Preprocessor:
    """The fitted preprocessing, which treats training series and new series alike."""

    scaling: Scaling
    min_values: int  # A series with fewer values is unusable.
    is_ragged: bool  # The training series differed in length,
    is_stretched: bool  # and series are resampled to one length rather than padded.
    templates: Float32Array  # Means of groups of scaled series, from which gaps are imputed.
    max_distance_ratio: float  # As in ``impute_gaps``.
    artefact_filter: ArtefactFilter = field(default_factory=ArtefactFilter)

    @property
    def matching(self) -> Matching:
        if self.is_stretched:
            return Matching.STRETCHED
        return Matching.PADDED if self.is_ragged else Matching.STEPS

    def transform(self, values: NDArray[Any]) -> PreprocessedSeries:
        """Filter, scale, stretch and impute raw values of shape (n_series, n_channels, n_steps)."""
        series = self.scaling.transform(self.artefact_filter.transform(values))
        n_steps = self.templates.shape[2]
        observed = series == series
        if observed.all() and not self.is_stretched and self.artefact_filter.steps is None:
            return PreprocessedSeries(series, observed, np.ones(len(series), bool))
        usable = count_values(values == values) >= self.min_values
        if self.is_stretched:
            series = stretch_series(series, n_steps)
            observed = series == series
        has_gaps = ~observed.all(axis=(1, 2))
        if has_gaps.any():
            imputed = series[has_gaps]
            impute_gaps(imputed, self.templates, self.max_distance_ratio)
            series[has_gaps] = imputed
        return PreprocessedSeries(series, observed, usable)


def fit_preprocessor(values: NDArray[Any], axis: TimeAxis, scaling: str) -> Preprocessor:
    """Fit the artefact filter, the scaling and the imputation templates.

    Parameters
    ----------
    values : array of shape (n_series, n_channels, n_steps)
        Raw landmarks in random order, with NaN in gaps.
    axis : TimeAxis
        Series of unequal length may be stretched only if its steps are positions, not times.
    scaling : {"auto", "level", "shape"}
        As ``mode`` in :func:`fit_scaling`.

    Returns
    -------
    Preprocessor
        It marks every series of ``values`` as usable.
    """
    if scaling not in SCALINGS:
        raise InputError(f"scaling must be one of {', '.join(SCALINGS)}; got {scaling!r}.")
    observed = values == values
    counts, has_gaps = count_values(observed), not observed.all()
    min_values = min(compute_min_value_count(counts), int(counts.min()))
    n_starting_late, n_ending_early = np.isnan(values[:, :, [0, -1]]).all(axis=1).sum(axis=0)
    artefact_filter = ArtefactFilter(
        find_common_steps(observed[:FILTER_SAMPLE_SIZE]) if has_gaps else None,
        _find_idle_thresholds(values) if scaling == "auto" else None,
    )
    values = artefact_filter.transform(values)
    fitted_scaling = fit_scaling(values, scaling)

    stretched = None
    if has_gaps:
        candidates = fitted_scaling.transform(values[: 4 * TEMPLATE_COUNT])
        times = axis.times
        is_positional = times is None or (times.dtype.kind in "iuf" and 0 <= times[0] <= 1)
        # Series that also start late lie on a shared axis.
        if is_positional and n_ending_early > 4 * n_starting_late and artefact_filter.steps is None:
            stretched = stretch_unless_truncated(candidates)
        templates = build_templates(candidates if stretched is None else stretched)
    else:
        templates = build_templates(fitted_scaling.transform(values[:TEMPLATE_COUNT]))
    return Preprocessor(
        fitted_scaling,
        min_values,
        is_ragged=bool(n_ending_early),
        is_stretched=stretched is not None,
        templates=templates,
        max_distance_ratio=MAX_DISTANCE_RATIO,
        artefact_filter=artefact_filter,
    )


def fit_preprocessor_pair(
    values: NDArray[Any], axis: TimeAxis, scaling: str
) -> tuple[Preprocessor, Preprocessor]:
    """Fit preprocessors that differ only in their scaling: "robust", and "shape".

    Both use ``scaling`` unless it is "auto". Parameters are as in ``fit_preprocessor``.
    """
    base = fit_preprocessor(values, axis, scaling)
    pair = [base, base]
    for index, mode in enumerate(("robust", "shape") if scaling == "auto" else ()):
        if (base.scaling.by_series == (mode == "shape")).all():
            continue
        filtered = base.artefact_filter.transform(values)
        fitted_scaling = fit_scaling(filtered, mode)
        has_gaps = np.isnan(filtered[: 4 * TEMPLATE_COUNT]).any()
        series = fitted_scaling.transform(filtered[: TEMPLATE_COUNT * (4 if has_gaps else 1)])
        if base.is_stretched:
            series = stretch_series(series, base.templates.shape[2])
        templates = build_templates(series)
        pair[index] = replace(base, scaling=fitted_scaling, templates=templates)
    return pair[0], pair[1]


def measure_series(values: NDArray[Any]) -> Float64Array:
    """Compute each series' mean, standard deviation and roughness, ignoring gaps.

    The roughness is the standard deviation of the differences between successive values.

    Parameters
    ----------
    values : array of shape (n_series, n_channels, n_steps)

    Returns
    -------
    array of shape (3, n_series, n_channels)
        A deviation is exactly 0 for a constant. A statistic without values is NaN.
    """
    rows = to_float_array(values).reshape(-1, values.shape[2])
    statistics = np.empty((3, len(rows)))
    _measure_rows(rows, np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1), statistics)
    return statistics.reshape(3, *values.shape[:2])


@kernel
def _measure_rows(
    rows: NDArray[Any], minima: NDArray[Any], maxima: NDArray[Any], statistics: Float64Array
) -> None:
    for row in range(len(rows)):
        # Scaled to [0, 1], so that squares neither overflow nor underflow.
        low, span = np.float64(minima[row]), np.float64(maxima[row]) - np.float64(minima[row])
        gain = 1 / span if span > 1e-300 else 0.0
        count, total, squares, n_pairs, drift, jumps = _sum_powers(rows[row], low, gain)
        statistics[0, row] = low + span * total / count
        statistics[1, row] = span * np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
        statistics[2, row] = span * np.sqrt(abs(jumps / n_pairs - (drift / n_pairs) ** 2))


@reduction
def _sum_powers(row: NDArray[Any], low: float, gain: float) -> tuple[float, ...]:
    """Return the count, sum and sum of squares of the scaled values, and of their differences."""
    count = total = squares = n_pairs = drift = jumps = 0.0
    for step in range(len(row)):
        value = (row[step] - low) * gain
        count += value == value
        value = value if value == value else 0.0
        total, squares = total + value, squares + value * value
    for step in range(len(row) - 1):
        change = (np.float64(row[step + 1]) - row[step]) * gain
        n_pairs += change == change
        change = change if change == change else 0.0
        drift, jumps = drift + change, jumps + change * change
    return count, total, squares, n_pairs, drift, jumps


def fit_scaling(values: NDArray[Any], mode: str) -> Scaling:
    """Fit each channel's scaling.

    Parameters
    ----------
    values : array of shape (n_series, n_channels, n_steps)
    mode : {"auto", "level", "robust", "shape"}
        "level" uses one mean and standard deviation for all series, and "shape" z-normalises each
        series. "robust" is "level" with logarithmic tails, which limit the influence of spikes.
        "auto" is "shape" for channels whose series differ widely in amplitude, and else "robust".

    Returns
    -------
    Scaling
    """
    n_steps = values.shape[2]
    # With "level" the series may be in any order, so the first ones need not be representative.
    sample_size = (
        None if mode == "level" else max(MIN_SCALING_SERIES, MIN_SCALING_VALUES // n_steps)
    )
    parameters: list[tuple[bool, float, float, float, float]] = []
    for series in values.swapaxes(0, 1):
        minima = np.fmin.reduce(series, axis=1).astype(np.float64)
        maxima = np.fmax.reduce(series, axis=1).astype(np.float64)
        has_values = ~np.isnan(minima)
        if not has_values.any():
            parameters.append((False, 0.0, 0.0, 0.0, 1.0))
            continue
        amplitudes = maxima - minima
        if mode == "shape" or (mode == "auto" and has_disparate_amplitudes(amplitudes, n_steps)):
            parameters.append((True, -np.inf, np.inf, 0.0, 1.0))
            continue
        # Deciles, so that spikes in a few series do not set the scale of all.
        low, high = (
            -compute_upper_decile(-minima[has_values]),
            compute_upper_decile(maxima[has_values]),
        )
        if mode == "level" or low >= high:
            low, high = minima[has_values].min(), maxima[has_values].max()
        span = (high - low) or abs(high) or 1.0
        low, high = low - LINEAR_MARGIN * span, high + LINEAR_MARGIN * span
        sample = series[np.flatnonzero(has_values)[:sample_size]]
        mean, deviation = compute_moments(np.clip(sample, low, high, dtype=np.float64).reshape(-1))
        centre = float(mean)
        parameters.append((False, low - centre, high - centre, centre, float(deviation) or span))
    return Scaling(*map(np.array, zip(*parameters, strict=True)))


@kernel
def _scale_values(
    values: NDArray[Any], centres: Float64Array, scales: Float64Array, bounds: Float64Array,
    series: Float32Array,
) -> None:  # fmt: skip
    for row in range(len(values)):
        for channel in range(values.shape[1]):
            source, target = values[row, channel], series[row, channel]
            centre, scale = centres[row, channel], scales[row, channel]
            low, high = bounds[0, channel], bounds[1, channel]
            n_outside = 0
            # In float64 until centred: with a large offset, float32 would lose the variation.
            for step in range(len(source)):
                value = source[step] - centre
                target[step] = value / scale
                n_outside += (value < low) | (value > high)
            # Compressed rather than clipped, so that a few large series remain distinguishable.
            for step in range(len(source) if n_outside else 0):
                value = source[step] - centre
                if value < low or value > high:
                    clipped = min(max(value, low), high)
                    log_excess = np.log(scale + abs(value - clipped)) - np.log(scale)
                    target[step] = clipped / scale + np.copysign(log_excess, value - clipped)


def _find_idle_thresholds(values: NDArray[Any]) -> Float64Array | None:
    """Per channel, the magnitude below which a minority of series is only noise; else 0."""
    maxima, minima = (ufunc.reduce(values, axis=2).astype(float) for ufunc in (np.fmax, np.fmin))
    thresholds = np.zeros(values.shape[1])
    for channel, magnitudes in enumerate(np.maximum(maxima, -minima).T):
        logs = np.log(np.sort(magnitudes[magnitudes > 0]))
        min_count, middle = max(3, len(logs) // 100), len(logs) // 2
        if middle < min_count or logs[middle] - logs[min_count] < np.log(IDLE_MAGNITUDE_RATIO):
            continue
        # The threshold is the antimode of the log magnitudes, by a box kernel of width 1.
        grid = np.linspace(logs[min_count - 1], logs[middle], 64)
        density = np.searchsorted(logs, grid + 0.5) - np.searchsorted(logs, grid - 0.5)
        left_peaks = np.maximum.accumulate(density)
        right_peaks = np.maximum.accumulate(density[::-1])[::-1]
        ratios = density / np.minimum(left_peaks, right_peaks)
        antimode = int(np.median(np.flatnonzero(ratios == ratios.min())))
        if ratios[antimode] > MAX_IDLE_DENSITY_RATIO:
            continue
        threshold = float(np.exp(grid[antimode]))
        idle_autocorrelation, active_autocorrelation = (
            _compute_lag1_autocorrelation(values[mask, channel])
            for mask in (magnitudes < threshold, magnitudes >= threshold)
        )
        if idle_autocorrelation < MAX_IDLE_AUTOCORRELATION < active_autocorrelation / 2:
            thresholds[channel] = threshold
    return thresholds if thresholds.any() else None


def _compute_lag1_autocorrelation(series: NDArray[Any]) -> float:
    z_scores = np.nan_to_num(z_normalise(series[:FILTER_SAMPLE_SIZE].astype(float)))
    return float((z_scores[:, 1:] * z_scores[:, :-1]).sum() / ((z_scores**2).sum() + 1e-12))
