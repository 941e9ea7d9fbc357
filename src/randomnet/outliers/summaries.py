"""Statistics and profiles of raw series. Outlier scores use them under every similarity."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.compute.blocks import check_kernel_inputs, round_up
from randomnet.compute.jit import kernel, reduction, subkernel
from randomnet.compute.parallel import ThreadPool
from randomnet.compute.simd import LANES
from randomnet.preprocessing.resampling import compute_lengths
from randomnet.series.calendar import Cycle
from randomnet.series.statistics import compute_moments, compute_quantiles
from randomnet.series.time_axis import TimeAxis

# A profile has TOTAL_WINDOW_COUNT / n_channels windows, within this range.
TOTAL_WINDOW_COUNT = 768
WINDOW_COUNT_RANGE = (16, 192)
# Levels and scales are compared by logarithms above this fraction of a low-variance series'
# standard deviation.
MIN_RELATIVE_UNIT = 0.03
# The differences of a profile are clipped to this many standard deviations.
DIFFERENCE_LIMIT = 2.0
# A spike is divided by the series' roughness plus this fraction of its standard deviation.
ROUGHNESS_FLOOR = 0.03

# Indices of the statistics. The last two are the longest runs of a non-zero value and of zero.
MEAN, DEVIATION, SPIKE, CONSTANT_RUN, ZERO_RUN = range(5)
N_STATISTICS = 5
# Indices of the profiles: the piecewise aggregate approximation (PAA) and its first differences.
# Each later profile is the series folded on a cycle.
DIFFERENCE_PROFILE, PAA_PROFILE = 0, 1
# Marks a missing entry. It is not NaN, because NaN in a model file indicates corruption.
MISSING = -np.inf

_MAX_MAGNITUDE = 1e100  # Of values divided by their unit, so that their squares stay finite.
_SAMPLE_VALUE_COUNT = 20_000
_VALUES_PER_TASK = 1 << 18


class Summaries(NamedTuple):
    """Summaries of a batch. Every field but the last has shape (n_series, n_channels, ...)."""

    statistics: Float64Array  # (..., N_STATISTICS)
    profiles: Float32Array  # (..., n_profiles, n_windows): window means of the z-scores.
    residual_variances: Float32Array  # (..., n_profiles): the variance fraction within windows.
    event_steps: Int64Array  # (..., N_STATISTICS): the step of the spike, and the runs' last steps.
    window_counts: Float64Array  # (n_series,): PAA windows with values, averaged over channels.


@dataclass(frozen=True)
class Summariser:
    """The units and the windows in which series are summarised."""

    units: Float64Array  # (n_channels,): at most the standard deviation of a low-variance series.
    n_windows: int
    has_span_profile: bool  # The PAA profile covers the whole span, not the first of ``cycles``.
    is_stretched: bool  # Its windows divide each series' own length.
    cycles: tuple[Cycle, ...]
    step: float  # Of the training series. No slot of a cycle is shorter.
    difference_limit: float
    roughness_floor: float

    def get_cycle(self, profile: int) -> Cycle | None:
        """Return the cycle that ``profile`` is folded on, or None."""
        cycles = [None] * self.has_span_profile + list(self.cycles) or [None]
        return cycles[max(profile - PAA_PROFILE, 0)]

    def assign_windows(self, axis: TimeAxis) -> Int64Array:
        """Return each step's window or -1, in a row for each profile from ``PAA_PROFILE`` on."""
        n_steps, rows = axis.n_steps, []
        if self.has_span_profile:
            rows.append(np.arange(n_steps) * min(self.n_windows, n_steps) // n_steps)
        unassigned = np.full(n_steps, -1)
        for cycle in self.cycles:
            slots, n_slots = (
                axis.compute_slots(cycle, self.step) if axis.has_phase(cycle) else (unassigned, 1)
            )
            rows.append(slots * min(self.n_windows, n_slots) // n_slots)
        return np.array(rows or [unassigned], np.int64)

    def summarise_series(self, values: NDArray[Any], windows: Int64Array) -> Summaries:
        """Summarise raw ``values`` of shape (n_series, n_channels, n_steps), ignoring NaN.

        ``windows`` is the result of :meth:`assign_windows` for their time axis.
        """
        n_series, n_channels, n_steps = values.shape
        check_kernel_inputs(self.units.shape == (n_channels,) and windows.shape[1:] == (n_steps,))
        check_kernel_inputs(windows.max() < self.n_windows)
        shape = n_series, n_channels, 1 + len(windows)
        statistics = np.full((n_series, n_channels, N_STATISTICS), MISSING)
        profiles = np.full((*shape, round_up(self.n_windows, LANES)), MISSING, np.float32)
        residual_variances = np.zeros(shape, np.float32)
        event_steps = np.zeros(statistics.shape, np.int64)
        with np.errstate(over="ignore"):
            scaled = np.divide(values, self.units[:, None], dtype=np.float64, order="C")
        lengths = compute_lengths(scaled) if self.is_stretched else np.zeros(n_series, np.int64)
        _summarise_batch(
            scaled, windows, lengths, float(self.difference_limit), float(self.roughness_floor),
            np.empty((2, self.n_windows)), statistics, profiles, residual_variances, event_steps,
        )  # fmt: skip
        counts = (profiles[:, :, PAA_PROFILE] > MISSING).sum(axis=(1, 2), dtype=np.int32)
        if windows.max() < 0:  # Visits have no common windows, so each value counts as one.
            counts = (values == values).sum(axis=(1, 2), dtype=np.int32)
        return Summaries(statistics, profiles, residual_variances, event_steps, counts / n_channels)

    def start_summaries(
        self, values: NDArray[Any], windows: Int64Array, threads: ThreadPool
    ) -> Callable[[], Summaries]:
        """Start :meth:`summarise_series` on ``threads``. Call the result to wait for it."""
        task_size = max(1, _VALUES_PER_TASK // values[0].size)
        return threads.submit_slices(
            lambda rows: self.summarise_series(values[rows], windows), len(values), task_size
        )


def fit_summariser(
    values: NDArray[Any], axis: TimeAxis, is_stretched: bool, any_span: bool
) -> Summariser:
    """Choose each channel's unit, the number of windows, and the cycles to fold on.

    Parameters
    ----------
    values : ndarray of shape (n_series, n_channels, n_steps)
        Raw series in random order. The first few are the sample.
    axis : TimeAxis
    is_stretched : bool
        Whether the model resamples series of unequal lengths to one length.
    any_span : bool
        Whether the model accepts series that cover any time span.

    Returns
    -------
    Summariser
    """
    _, n_channels, n_steps = values.shape
    sample_size = min(max(_SAMPLE_VALUE_COUNT // values[0].size, 20), 200)
    sample = values[:sample_size].astype(np.float64)
    means, deviations = compute_moments(sample)
    low_deviation, low_level = (
        compute_quantiles(np.where(magnitudes > 0, magnitudes, np.nan), [0.1])[0]
        for magnitudes in (deviations, abs(means))
    )
    units = np.nan_to_num(np.where(low_deviation > 0, low_deviation, low_level), nan=1)
    # Where the means have both signs, their ratios are meaningless.
    low, high = compute_quantiles(means, [0.1, 0.9])
    signed_range = np.where((low < 0) & (high > 0), high - low, 0)
    units = np.clip(signed_range, MIN_RELATIVE_UNIT * units, units)

    n_windows = int(np.clip(TOTAL_WINDOW_COUNT // n_channels, *WINDOW_COUNT_RANGE))
    if is_stretched:
        n_windows = min(n_windows, int(np.quantile(compute_lengths(sample), 0.1)))
    # The windows of a long series average out its days, and different spans share only cycles.
    should_fold = any_span or (n_steps > n_windows and not is_stretched)
    cycles = [cycle for cycle in axis.cycles if should_fold and axis.count_cycles(cycle) >= 1.9]
    cycles = cycles or list(axis.cycles if any_span else ())
    if "week" in cycles and "day" in cycles:
        cycles.remove("day")
    profile_lengths = [n_steps] * (not any_span) + [
        axis.compute_slots(cycle)[1] for cycle in cycles
    ]
    n_windows = min(n_windows, max(profile_lengths, default=1))
    return Summariser(
        units, n_windows, not any_span, is_stretched, tuple(cycles), axis.step, DIFFERENCE_LIMIT,
        ROUGHNESS_FLOOR,
    )  # fmt: skip


@kernel
def _summarise_batch(
    values: Float64Array, windows: Int64Array, lengths: Int64Array, difference_limit: float,
    roughness_floor: float, accumulators: Float64Array, statistics: Float64Array,
    profiles: Float32Array, residual_variances: Float32Array, event_steps: Int64Array,
) -> None:  # fmt: skip
    """``accumulators`` is a work buffer for each window's sum, in row 0, and count, in row 1."""
    n_series, n_channels, n_steps = values.shape
    n_windows = accumulators.shape[1]
    for row in range(n_series):
        for channel in range(n_channels):
            series, steps = values[row, channel], event_steps[row, channel]
            count, total = _clip_and_sum(series)
            if not count:
                continue
            mean = total / count
            deviation = _compute_statistics(
                series, mean, count, roughness_floor, statistics[row, channel], steps
            )
            gain = 1 / deviation if deviation > 0 else 0.0
            for profile in range(len(windows)):
                for window in range(n_windows):
                    accumulators[0, window] = accumulators[1, window] = 0
                for step in range(n_steps):
                    window = windows[profile, step]
                    if lengths[row] and not profile:
                        window = min(step * n_windows // lengths[row], n_windows - 1)
                    if window >= 0 and series[step] == series[step]:
                        accumulators[0, window] += (series[step] - mean) * gain
                        accumulators[1, window] += 1
                explained = 0.0
                for window in range(n_windows):
                    if accumulators[1, window]:
                        window_mean = accumulators[0, window] / accumulators[1, window]
                        profiles[row, channel, PAA_PROFILE + profile, window] = window_mean
                        explained += window_mean * accumulators[0, window]
                residual = max(1 - explained / count, 0) * (gain > 0)
                residual_variances[row, channel, PAA_PROFILE + profile] = residual
            _fill_difference_profile(profiles[row, channel], n_windows, difference_limit)


@reduction
def _clip_and_sum(series: Float64Array) -> tuple[int, float]:
    count, total, limit = 0, 0.0, _MAX_MAGNITUDE
    for step in range(len(series)):
        value = series[step]
        value = limit if value > limit else -limit if value < -limit else value
        series[step] = value
        count, total = count + (value == value), total + (value if value == value else 0.0)
    return count, total


@subkernel
def _compute_statistics(
    series: Float64Array, mean: float, count: int, roughness_floor: float,
    statistics: Float64Array, event_steps: Int64Array,
) -> float:  # fmt: skip
    """Fill in one series' statistics, skipping NaN. Return its standard deviation."""
    square_sum = curvature_sum = max_curvature = 0.0
    # ``left``, ``middle`` and ``value`` are the last three observations.
    middle = left = np.nan
    n_observed = run = constant_run = zero_run = middle_step = left_step = 0
    for step in range(len(series)):
        value = series[step]
        if value != value:
            continue
        square_sum += (value - mean) ** 2
        n_observed += 1
        run = run + 1 if value == middle else 1
        if value == 0 and run > zero_run:
            zero_run, event_steps[ZERO_RUN] = run, step
        elif value != 0 and run > constant_run:
            constant_run, event_steps[CONSTANT_RUN] = run, step
        if left == left:
            # The distance from the chord is divided by its span, so that a gap allows more.
            inverse_span = 0.5 if step - left_step == 2 else 1 / (step - left_step)
            interpolated = left + (value - left) * (middle_step - left_step) * inverse_span
            curvature = abs(middle - interpolated) * 2 * inverse_span
            curvature_sum += curvature
            if curvature > max_curvature:
                max_curvature, spike_step = curvature, middle_step
                # A spike at either end of the series shows only in its neighbour's curvature.
                if n_observed == 3 and abs(left - mean) > abs(middle - mean):
                    spike_step = left_step
                if n_observed == count and abs(value - mean) > abs(middle - mean):
                    spike_step = step
                event_steps[SPIKE] = spike_step
        left, middle, left_step, middle_step = middle, value, middle_step, step
    deviation = np.sqrt(square_sum / count) if max(constant_run, zero_run) < count else 0.0
    # A spike adds twice its height to ``curvature_sum``, and its square to ``square_sum``.
    roughness = max(curvature_sum - 2 * max_curvature, 0) / max(count - 5, 1)
    scale = np.sqrt(max(square_sum - max_curvature**2, 0) / count)
    statistics[MEAN], statistics[DEVIATION] = mean, deviation
    statistics[CONSTANT_RUN], statistics[ZERO_RUN] = constant_run, zero_run
    statistics[SPIKE] = (
        max_curvature / (roughness + roughness_floor * (scale + 1)) if count > 5 else MISSING
    )
    return float(deviation)


@subkernel
def _fill_difference_profile(profiles: Float32Array, n_windows: int, limit: float) -> None:
    count, square_sum = 0, 0.0
    for window in range(1, n_windows):
        difference = profiles[PAA_PROFILE, window] - profiles[PAA_PROFILE, window - 1]
        if np.isfinite(difference):
            profiles[DIFFERENCE_PROFILE, window] = difference
            count += 1
            square_sum += difference * difference
    # The floor prevents amplifying the rounding error of a constant profile.
    gain = 1 / (np.sqrt(square_sum / max(count, 1)) + 1e-4)
    for window in range(1, n_windows):
        difference = profiles[DIFFERENCE_PROFILE, window] * gain
        if difference > MISSING:
            profiles[DIFFERENCE_PROFILE, window] = min(max(difference, -limit), limit)
