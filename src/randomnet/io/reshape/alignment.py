"""Align observations on a common time axis, binning irregular timestamps to bound its length."""

from typing import NamedTuple

import numpy as np

from randomnet.errors import InputError, Parameter
from randomnet.io.reshape.observations import Observations
from randomnet.io.reshape.stray_timestamps import check_isolated_dates, snap_stray_timestamps
from randomnet.io.settings import Settings
from randomnet.series.calendar import DAY, Period, to_ticks
from randomnet.series.grid import map_to_axis
from randomnet.series.statistics import MAX_VISIT_COUNT
from randomnet.series.storage import Array
from randomnet.series.time_axis import TimeAxis

_CYCLE_SAMPLE_SERIES = 16
# Series are irregular visits if the median one has few observations, and fewer than this fraction
# of their intervals is near a multiple of the median interval.
_MIN_REGULAR_FRACTION = 0.8
# Visits keep their own times, to about this many steps over the whole span.
_VISIT_STEP_COUNT = 250


class Alignment(NamedTuple):
    """The time axis, and the step of each timestamp code on it."""

    axis: TimeAxis
    step_of_timestamp: Array
    notes: list[str]
    period_starts: Array | None = None  # with split: the start of each timestamp's period
    first_steps: Array | None = None  # with align="start": each series' first step
    resample: str | None = None  # an inferred step, if new data must be read with the same


def align_observations(
    name: str, observations: Observations, series_of_key: Array, settings: Settings, is_log: bool
) -> Alignment:
    """Apply ``resample``, ``split`` and ``align``, and bin timestamps that series do not share.

    Parameters
    ----------
    name : str
        The input's name, for messages.
    observations : Observations
    series_of_key : ndarray of shape (n_keys,)
    settings : Settings
    is_log : bool
        Whether absent rows are zeros, so that every series spans the whole axis.

    Returns
    -------
    Alignment
    """
    timestamps, notes, bin_width = observations.timestamps, [], None
    if settings.align is None:
        check_isolated_dates(name, observations.instants)
    if not settings.resample:
        timestamps, n_moved = snap_stray_timestamps(observations)
        notes += [f"off-grid stamps moved to the nearest step ({n_moved:,})"] * bool(n_moved)
    axis, steps, _ = map_to_axis(timestamps)
    aggregate = settings.aggregate or "mean"
    if settings.resample:
        bin_width = timestamps.parse_period(settings.resample, Parameter("resample"))
        notes.append(f"resampled to {settings.resample} by {aggregate}")
    elif bin_width := _infer_bin_width(
        observations, series_of_key, np.asarray(axis.times), settings.align == "start"
    ):
        notes.append(
            f"uneven stamps binned to {bin_width.text} by {aggregate} (see the resample option)"
        )
    split = timestamps.parse_period(settings.split, Parameter("split")) if settings.split else None
    if split and timestamps.unit and split.size > 24 >= timestamps.instants.max():
        raise InputError(
            t"{name}: the times are those of one day, so {Parameter('split', settings.split)} "
            t"cannot apply. Omit it, or use a long table (id, date and time, value)."
        )
    if bin_width or split:
        axis, steps, starts = map_to_axis(
            timestamps, bin_width, split, nearest=not settings.resample
        )
        if split:
            return Alignment(axis, steps, [*notes, f"split by {settings.split}"], starts)

    if settings.align == "start":
        alignment = Alignment(axis, steps, [*notes, "from each start"])
        return _align_starts(alignment, observations, series_of_key, None if is_log else bin_width)
    n_series = int(series_of_key.max()) + 1
    n_cells = n_series * axis.n_steps
    if settings.align is None and not is_log and observations.count <= 0.55 * n_cells:
        _check_overlap(name, observations, series_of_key, steps, axis)
    if n_cells > max(10**8, 1000 * observations.count):
        raise InputError(
            t"{name}: {observations.count:,} values are too sparse for {n_series:,} series of "
            t"{axis.n_steps:,} steps. Use a longer step with {Parameter('resample')}."
        )
    return Alignment(axis, steps, notes)


def _align_starts(
    alignment: Alignment, observations: Observations, series_of_key: Array, width: Period | None
) -> Alignment:
    """Count steps from each series' first value. Sparse visits get their elapsed times."""
    axis, steps = alignment.axis, alignment.step_of_timestamp
    if width:  # The axis omits empty steps where they are most of it.
        ticks = to_ticks(np.asarray(axis.times))
        regular_steps = np.round((ticks - ticks[0]) / width.length).astype(np.intp)[steps]
        first, last = _find_series_spans(observations, series_of_key, regular_steps)
        lengths = (last - first + 1)[last >= 0]
        if 2 * observations.count < lengths.sum() and lengths.max() <= 100 * _VISIT_STEP_COUNT:
            step, unit = (width.length / DAY, "d") if axis.is_dated else (width.size, axis.unit)
            axis = TimeAxis(int(lengths.max()), step * np.arange(lengths.max()), unit=unit)
            return Alignment(axis, regular_steps, alignment.notes, None, first, width.text)
    first, last = _find_series_spans(observations, series_of_key, steps)
    axis = TimeAxis(int((last - first + 1)[last >= 0].max()))
    return alignment._replace(axis=axis, first_steps=first)


def _check_overlap(
    name: str, observations: Observations, series_of_key: Array, steps: Array, axis: TimeAxis
) -> None:
    """Reject series that hardly overlap in time, unless they follow a calendar cycle."""
    first, last = _find_series_spans(observations, series_of_key, steps)
    lengths = (last - first + 1)[last >= 0]
    is_disjoint = lengths.sum() <= axis.n_steps or np.median(lengths) < 0.05 * axis.n_steps
    if not (is_disjoint and np.ptp(first[last >= 0])):
        return
    from randomnet.series.cycles import has_calendar_cycle  # Imports Numba.

    sample = np.full((min(_CYCLE_SAMPLE_SERIES, len(first)), 1, axis.n_steps), np.nan)
    for keys, times, values in observations:
        is_sampled = series_of_key[keys] < len(sample)
        sample[series_of_key[keys[is_sampled]], 0, steps[times[is_sampled]]] = values[0, is_sampled]
    if not has_calendar_cycle(sample, axis):
        raise InputError(
            t"{name}: the series hardly overlap in time; a typical one covers "
            t"{np.median(lengths):,.0f} of {axis.n_steps:,} steps. Pass "
            t"{Parameter('align', 'start')} to compare them from their first timestamps, or "
            t"{Parameter('align', 'time')} to keep the gaps."
        )


def _infer_bin_width(
    observations: Observations, series_of_key: Array, times: Array, needs_grid: bool
) -> Period | None:
    """Return a step to bin to, if the union of all timestamps is much finer than each series.

    With ``needs_grid``, irregular visits get a step even if their own timestamps would do.
    """
    if len(times) < 3:
        return None
    n_series, is_datetime = int(series_of_key.max()) + 1, times.dtype.kind == "M"
    density, intervals = observations.count / (n_series * len(times)), np.diff(to_ticks(times))
    if density > 0.6:
        if n_series == 1 and len(times) > MAX_VISIT_COUNT and not _is_regular(intervals):
            return Period.from_step(float(np.median(intervals)), is_datetime)
        return None
    # Whole days and integers are shared by construction: sparse sales are gaps, not jitter.
    unit = DAY if is_datetime else 1
    is_coarse = not (to_ticks(times) % unit).any()
    is_shared = is_coarse and density >= (0.01 if is_datetime else 0.05)
    if is_shared and not needs_grid:
        return None
    series_intervals = observations.sample_intervals(series_of_key)
    if not (medians := [np.median(values) for values in series_intervals if len(values)]):
        return None
    median_step, lengths = float(np.median(medians)), [len(item) + 1 for item in series_intervals]
    multiples = np.concatenate(series_intervals) / median_step
    is_on_grid = abs(multiples - np.round(multiples).clip(1)) < 0.1
    if np.median(lengths) <= MAX_VISIT_COUNT and is_on_grid.mean() < _MIN_REGULAR_FRACTION:
        if len(times) <= _VISIT_STEP_COUNT and not needs_grid:
            return None
        step = max(intervals.sum() / _VISIT_STEP_COUNT, intervals.min())
        return Period.from_step(float(step), is_datetime)
    is_mixed_frequency = max(lengths) > 0.6 * len(times) and density >= 0.05
    if is_shared or (
        _is_regular(intervals) and (is_mixed_frequency or median_step <= 1.5 * np.median(intervals))
    ):
        return None
    return Period.from_step(median_step, is_datetime)


def _is_regular(intervals: Array) -> bool:
    """Return whether half the intervals equal the median, allowing for months and weekends."""
    median = np.median(intervals)
    tolerance = 0.11 if intervals.dtype.kind == "i" and not (intervals % DAY).any() else 1e-6
    return bool(np.mean(np.abs(intervals - median) <= tolerance * median) >= 0.5)


def _find_series_spans(
    observations: Observations, series_of_key: Array, steps: Array
) -> tuple[Array, Array]:
    """Return the first and last step at which each series has a value; last is -1 if none."""
    first = np.full(int(series_of_key.max()) + 1, steps.max())
    last = np.full(len(first), -1, steps.dtype)
    for keys, times, values in observations:
        has_value = ~np.isnan(values).all(axis=0)
        series, observed_steps = series_of_key[keys[has_value]], steps[times[has_value]]
        np.minimum.at(first, series, observed_steps)
        np.maximum.at(last, series, observed_steps)
    return first, last
