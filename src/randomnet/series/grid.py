"""Map timestamps to the steps of a time axis, and to the periods of a split."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from randomnet.errors import InputError, Message, Parameter
from randomnet.series.calendar import (
    DAY,
    HOUR,
    MONTH,
    Period,
    TimeArray,
    is_weekday,
    to_month_indices,
    to_ticks,
)
from randomnet.series.time_axis import TimeAxis

# Empty steps are inserted if that lengthens the axis by at most this factor, or by the second one
# if the caller specified the bins.
_MAX_EXPANSION = 2
_MAX_RESAMPLED_EXPANSION = 50
# Of the days in data of working days. Data of all days has 2/7, and a six-day week 1/6.
_MAX_WEEKEND_SHARE = 0.08


class Timestamps(NamedTuple):
    """Times in any order, as ``datetime64[us]`` or floats, with local times if they have a zone.

    ``zone`` and ``unit`` are as in :class:`TimeAxis`. A time of day without a date is in hours.
    """

    instants: TimeArray
    local: TimeArray | None = None
    zone: str | None = None
    unit: str | None = None

    @classmethod
    def from_axis(cls, axis: TimeAxis) -> Timestamps:
        if axis.times is None or axis.times.dtype.kind in "iuf":
            numbers = axis.coordinates if axis.times is None else axis.times
            return cls(numbers.astype(float), unit=axis.unit)
        if not axis.is_dated:
            return cls(to_ticks(axis.times) / HOUR, unit="h")
        local = None if axis.offsets is None else axis.dates
        return cls(axis.times.astype("M8[us]"), local, axis.zone)

    @property
    def wall_clock(self) -> TimeArray:
        return self.instants if self.local is None else self.local

    def parse_period(self, value: str | int, parameter: Parameter | Message) -> Period:
        """Parse ``value`` in these timestamps' unit. An error message refers to ``parameter``."""
        return Period.from_text(value, parameter, self.instants.dtype.kind == "M", self.unit)


class AxisMapping(NamedTuple):
    """A time axis, each timestamp's step on it and, after a split, the start of its period."""

    axis: TimeAxis
    steps: TimeArray
    period_starts: TimeArray | None = None


def map_to_axis(
    timestamps: Timestamps,
    step: Period | None = None,
    split: Period | None = None,
    nearest: bool = False,
) -> AxisMapping:
    """Build a time axis for timestamps, and find each one's step on it.

    Parameters
    ----------
    timestamps : Timestamps
    step : Period, optional
        The bin width. By default each distinct timestamp is a step.
    split : Period, optional
        The axis then covers one such period, in wall-clock time.
    nearest : bool
        Assign each timestamp to the bin with the nearest start, not to the bin that contains it.

    Returns
    -------
    AxisMapping
        With arrays of shape (n_timestamps,).
    """
    if split:
        timestamps = timestamps._replace(instants=timestamps.wall_clock, local=None)
    if step:
        timestamps = _bin_timestamps(timestamps, step, nearest)
    if not split:
        is_resampled = step and not nearest
        return _build_axis(timestamps, _MAX_RESAMPLED_EXPANSION if is_resampled else _MAX_EXPANSION)
    period_starts, relative_times = _split_timestamps(timestamps, split)
    axis, steps, _ = _build_axis(relative_times, _MAX_EXPANSION)
    if axis.n_steps == 1:
        raise InputError(f"A split by {split.text} leaves one step. Split by a longer period.")
    is_dated = timestamps.instants.dtype.kind == "M"
    is_calendar = is_dated or (timestamps.unit and not split.text.isdigit())
    axis = replace(axis, zone=timestamps.zone, period=split.text if is_calendar else None)
    return AxisMapping(axis, steps, period_starts)


def _bin_timestamps(timestamps: Timestamps, period: Period, nearest: bool) -> Timestamps:
    """Round timestamps to the starts of their bins, which are aligned to local time."""
    if timestamps.local is None:
        return timestamps._replace(instants=period.round_times(timestamps.instants, nearest))
    local = period.round_times(timestamps.local, nearest)
    if period.length >= DAY:
        return Timestamps(local, zone=timestamps.zone)
    if not _is_single_zone(timestamps):
        instants = period.round_times(timestamps.instants, nearest)
        return Timestamps(instants, instants)
    offsets = timestamps.local - timestamps.instants
    if period.length > HOUR:  # A bin that spans an offset change has its first timestamp's offset.
        order = np.argsort(timestamps.instants, kind="stable")
        bins, first_indices = np.unique(local[order], return_index=True)
        offsets = offsets[order[first_indices]][np.searchsorted(bins, local)]
    return timestamps._replace(instants=local - offsets, local=local)


def _is_single_zone(timestamps: Timestamps) -> bool:
    """Whether changes of the UTC offset are more than half a month apart, as in one time zone."""
    offsets = to_ticks(timestamps.wall_clock - timestamps.instants)
    if not np.ptp(offsets):
        return True
    order = np.argsort(timestamps.instants, kind="stable")
    transitions = to_ticks(timestamps.instants)[order][1:][np.diff(offsets[order]) != 0]
    return bool(np.diff(transitions).min(initial=MONTH) > MONTH / 2)


def _build_axis(timestamps: Timestamps, max_expansion: float) -> AxisMapping:
    instants, local, zone, unit = timestamps
    if local is not None and not np.ptp(to_ticks(local) % DAY) and np.ptp(to_ticks(instants) % DAY):
        instants, local = local, None  # Daily values stay a day apart across an offset change.
    if local is not None and not _is_single_zone(timestamps):
        local = instants  # Several zones have only UTC in common.
    if local is None:
        times, steps = _build_grid(instants, max_expansion)
        return AxisMapping(TimeAxis(len(times), times, zone=zone, unit=unit), steps)

    # Steps of several hours in local time are irregular in UTC.
    local_gcd, utc_gcd = (np.gcd.reduce(to_ticks(times - times[0])) for times in (local, instants))
    use_local = local_gcd > utc_gcd or not np.ptp(to_ticks(local - instants))
    times, steps = _build_grid(local if use_local else instants, max_expansion)
    offsets, observed_steps = np.zeros(len(times), "m8[us]"), np.zeros(len(times), np.intp)
    offsets[steps], observed_steps[steps] = local - instants, steps
    offsets = offsets[np.maximum.accumulate(observed_steps)]  # Forward fill across gaps.
    times = times - offsets if use_local else times
    return AxisMapping(TimeAxis(len(times), times, offsets, zone), steps)


def _build_grid(times: TimeArray, max_expansion: float) -> tuple[TimeArray, TimeArray]:
    """Return the times of the axis, and the step of each of ``times``.

    Steps that no series has are inserted if ``times`` lie on a regular grid that is at most
    ``max_expansion`` times as long. Weekends are not inserted into data that rarely has them.
    """
    unique_times, steps = np.unique(times, return_inverse=True)
    if len(unique_times) < 3:
        return unique_times, steps
    months = to_month_indices(unique_times)
    coordinates = to_ticks(unique_times) if months is None else months
    spacing = np.diff(coordinates).min()
    multiples = (coordinates - coordinates[0]) / spacing
    indices = np.round(multiples)
    is_too_sparse = indices[-1] + 1 > max_expansion * len(unique_times)
    if is_too_sparse or np.abs(multiples - indices).max() > 1e-3:
        return unique_times, steps
    if months is None and unique_times.dtype.kind == "M" and spacing <= DAY:
        days = np.unique(unique_times.astype("M8[D]"))
        if len(days) > 5 and np.mean(~is_weekday(days)) <= _MAX_WEEKEND_SHARE:
            return unique_times, steps

    grid = coordinates[0] + spacing * np.arange(int(indices[-1]) + 1)
    if months is not None:
        grid = grid.astype("M8[M]")
    grid = grid.astype(unique_times.dtype)
    grid[indices.astype(np.intp)] = unique_times
    return grid, indices.astype(np.intp)[steps]


def _split_timestamps(timestamps: Timestamps, period: Period) -> tuple[TimeArray, Timestamps]:
    """Return the start of each timestamp's period, and the time elapsed since that start.

    The elapsed time is in hours for periods of up to a day, and otherwise in days or months.
    """
    times = timestamps.instants
    starts = period.round_times(times)
    if times.dtype.kind != "M":
        return starts, Timestamps(np.round(times - starts, 9), unit=timestamps.unit)
    unique_times = np.unique(times)
    if period.in_months and to_month_indices(unique_times) is not None:
        months = times.astype("M8[M]") - starts.astype("M8[M]")
        return starts, Timestamps(months.astype(float), unit="mo")
    # Weekly timestamps fall on different days in each year, so round down to whole steps.
    step = np.diff(to_ticks(unique_times)).min(initial=2**62)
    elapsed = to_ticks(times - starts) // step * step
    if period.length > DAY:
        return starts, Timestamps(elapsed / DAY, unit="d")
    return starts, Timestamps(elapsed / HOUR, unit="h")
