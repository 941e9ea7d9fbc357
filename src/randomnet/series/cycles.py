"""Cycle detection and epoch folding, by day, week or year, or by a period in steps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from randomnet._typing import Float64Array
from randomnet.compute.blocks import check_kernel_inputs, to_float_array
from randomnet.compute.jit import kernel
from randomnet.errors import InputError
from randomnet.series.calendar import CYCLE_LENGTHS, MINUTE, Cycle
from randomnet.series.statistics import z_normalise
from randomnet.series.time_axis import TimeAxis

# The finest resolution of a folded day or week.
MIN_SLOT_WIDTH = 5 * MINUTE
# Without dates, the period is the shortest lag whose autocorrelation is this fraction of the best.
MIN_AUTOCORRELATION_RATIO = 0.95
_MAX_SAMPLE_SERIES, _MAX_SAMPLE_VALUES = 32, 300_000
_MIN_PERIOD_STEPS = 4
# Without dates, a spectral peak is this many times the median power around it.
MIN_PEAK_RATIO = 3.0
# The fraction of a typical series' variance that a cycle explains, for it to count as one.
MIN_CYCLE_STRENGTH = 0.3


@dataclass(frozen=True)
class Folding:
    """Epoch folding: averages the cycles of a series, slot by slot.

    Attributes
    ----------
    name : {"day", "week", "year"} or None
        None for a period that is not a calendar cycle.
    length, width : float
        Of the cycle and of one slot: in microseconds for a calendar cycle, and otherwise in steps.
    """

    name: Cycle | None
    length: float
    width: float

    @property
    def description(self) -> str:
        return self.name or f"cycle of {self.length:.4g} steps"

    def compute_slots(self, axis: TimeAxis) -> tuple[NDArray[np.intp], int]:
        """Return each step's slot in the cycle, and the number of slots."""
        if self.name is None:
            n_slots = round(self.length)
            phases = np.arange(axis.n_steps) % self.length * n_slots / self.length
            return np.rint(phases).astype(np.intp) % n_slots, n_slots
        if not axis.has_phase(self.name):
            raise InputError(
                f"The model compares each series' typical {self.name}, and these series have no "
                "dates. Pass them with their dates, or fit a new model."
            )
        if axis.step > 1.25 * self.width:
            raise InputError(
                f"The data's time steps are {axis.step / self.width:.3g} times as long as those "
                "that the model was fitted on. Pass data of the same step, or fit a new model."
            )
        return axis.compute_slots(self.name, self.width)

    def fold_series(self, values: NDArray[Any], axis: TimeAxis) -> NDArray[Any]:
        """Return each series' mean cycle, with NaN in the slots where it has no value."""
        return compute_cycle_means(values, *self.compute_slots(axis))


def compute_cycle_means(values: NDArray[Any], slots: NDArray[Any], n_slots: int) -> Float64Array:
    """Average ``values`` (..., n_steps) by ``slots``, giving (..., n_slots); NaN in empty slots."""
    check_kernel_inputs(
        slots.shape == values.shape[-1:] and 0 <= slots.min() <= slots.max() < n_slots,
        "slots must have shape (n_steps,) and lie in range(n_slots)",
    )
    rows = to_float_array(values).reshape(-1, len(slots))
    sums, counts = np.zeros((2, len(rows), n_slots))
    _accumulate_by_slot(rows, slots.astype(np.uint32), sums, counts)
    means: Float64Array = sums / np.where(counts, counts, np.nan)
    return means.reshape(*values.shape[:-1], n_slots)


@kernel
def _accumulate_by_slot(
    rows: NDArray[Any], slots: NDArray[Any], sums: Float64Array, counts: Float64Array
) -> None:
    for row in range(len(rows)):
        for step in range(len(slots)):
            if rows[row, step] == rows[row, step]:
                sums[row, slots[step]] += rows[row, step]
                counts[row, slots[step]] += 1


class DetectedCycle(NamedTuple):
    folding: Folding
    strength: float  # The median fraction of a series' variance that its mean cycle explains.


def find_cycle(values: NDArray[Any], axis: TimeAxis, min_cycles: float) -> DetectedCycle | None:
    """Find the cycle whose epoch folding explains the most variance, in the first few series.

    The candidates are the calendar cycles of ``axis`` or, if it has none, autocorrelation peaks.

    Parameters
    ----------
    values : array of shape (n_series, n_channels, n_steps)
    axis : TimeAxis
    min_cycles : float
        The number of cycles that a series of median length must span.

    Returns
    -------
    DetectedCycle or None
        None if there is no candidate.
    """
    sample = values[: min(_MAX_SAMPLE_SERIES, max(4, _MAX_SAMPLE_VALUES // values[0].size))]
    observed = (sample == sample).any(axis=1)
    n_steps = float(np.median(axis.n_steps - observed[:, ::-1].argmax(1) - observed.argmax(1)))
    if n_steps < _MIN_PERIOD_STEPS * min_cycles:
        return None
    series = z_normalise(sample.astype(float))
    if axis.cycles:
        span, width = axis.span * n_steps / axis.n_steps, max(axis.step, MIN_SLOT_WIDTH)
        # The tolerance lets five working days count as a week.
        names = [name for name in axis.cycles if span / CYCLE_LENGTHS[name] >= min_cycles - 0.3]
        foldings = [
            Folding(name, CYCLE_LENGTHS[name], width)
            for name in names
            if name != "day" or "week" not in names  # The weekly cycle includes the daily one.
        ]
    else:
        periods = _find_candidate_periods(series, n_steps / max(min_cycles, 2))
        # The pattern of the gaps has a period too, which is below the Nyquist limit of the values.
        interval = n_steps / max(float(np.median(observed.sum(axis=1))), 1)
        foldings = [Folding(None, period, 1) for period in periods if period > 2 * interval]

    candidates = []
    for folding in foldings:
        slots, n_slots = folding.compute_slots(axis)
        means = compute_cycle_means(series, slots, n_slots)
        squared_errors = np.nansum((series - means[..., slots]) ** 2, axis=2)
        # Dividing by the degrees of freedom keeps many slots from explaining variance by chance.
        dof = np.count_nonzero(series == series, axis=2) - np.count_nonzero(means == means, axis=2)
        is_valid = (dof > 0) & (np.nansum(series**2, axis=2) > 0)
        strength = 1 - np.median(squared_errors[is_valid] / dof[is_valid]) if is_valid.any() else 0
        candidates.append(DetectedCycle(folding, float(strength)))
    return max(candidates, key=lambda candidate: candidate.strength, default=None)


def has_calendar_cycle(values: NDArray[Any], axis: TimeAxis) -> bool:
    """Whether series from different periods can be compared by their mean day, week or year."""
    cycle = find_cycle(values, axis, 2) if axis.cycles else None
    return cycle is not None and cycle.strength >= MIN_CYCLE_STRENGTH


def _find_candidate_periods(series: NDArray[Any], max_period: float) -> list[float]:
    """Return the first and the best peak lag, if any, of the spectral peaks' autocorrelation."""
    n_steps = series.shape[2]
    ramp = z_normalise(np.arange(n_steps, dtype=float))
    pair_counts = n_steps - np.arange(n_steps, dtype=float)
    if not (observed := series == series).all():  # Gaps leave fewer pairs of values at each lag.
        mask_power = (np.abs(np.fft.rfft(observed, 2 * n_steps)) ** 2).mean(axis=(0, 1))
        pair_counts = np.fft.irfft(mask_power)[:n_steps]
        pair_counts, series = np.maximum(pair_counts, pair_counts[0] / 2), np.nan_to_num(series)
    detrended = series - (series @ ramp / n_steps)[..., None] * ramp
    power = (np.abs(np.fft.rfft(detrended, 2 * n_steps)) ** 2).mean(axis=(0, 1))
    radius = int(7 / max(observed.mean(), 0.2))  # Series of a short span have wide peaks.
    windows = sliding_window_view(np.pad(power, radius, "edge"), 2 * radius + 1)
    median_power = np.sort(windows)[:, radius]
    peak_power = np.maximum(power - MIN_PEAK_RATIO * median_power, 0)
    peak_power[: int(2 * n_steps / max_period) - 1] = 0

    lagged_products = np.fft.irfft(peak_power)
    lags = np.arange(min(int(max_period) + 2, n_steps))
    acf = lagged_products[lags] / pair_counts[lags]
    is_local_maximum = (acf[1:-1] >= acf[:-2]) & (acf[1:-1] > acf[2:])
    peak_lags = lags[1:-1][is_local_maximum & (acf[1:-1] > 0.5 * acf[0])]
    peak_lags = peak_lags[peak_lags >= _MIN_PERIOD_STEPS]
    if not len(peak_lags):
        return []
    is_near_best = acf[peak_lags] >= MIN_AUTOCORRELATION_RATIO * acf[peak_lags].max()
    period = float(peak_lags[is_near_best.argmax()])
    # Multiples of the lag resolve a fractional period, such as a year in weekly steps.
    for multiple in 2 ** np.arange(1, int(np.log2(n_steps / 2 / period)) + 1):
        nearby_lags = round(multiple * period) + np.arange(-1, 2)
        period = float(nearby_lags[lagged_products[nearby_lags].argmax()] / multiple)
    return [float(peak_lags[0]), period]
