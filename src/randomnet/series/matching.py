"""Match the time steps of new data to those of a model's training data."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from randomnet._typing import Int64Array
from randomnet.errors import InputError
from randomnet.series.calendar import (
    CYCLE_LENGTHS,
    DAY,
    HOUR,
    MIN_MONTH_LENGTH,
    WEEK,
    Cycle,
    TimeArray,
    format_times,
    is_weekday,
    to_ticks,
)
from randomnet.series.time_axis import UNRECORDED_ZONE, TimeAxis

# Another period must supply this fraction of the training steps: a week may lack a day, not two.
MIN_MATCHED_FRACTION = 0.8
# The last cycle of longer data counts as complete if it lacks at most this fraction.
MAX_CYCLE_SHORTFALL = 0.2
# Series of this span show seasons, so another period must cover the same ones.
MIN_SEASONAL_SPAN = 150 * DAY
# Shorter series are excerpts, whose time of day is arbitrary.
MIN_DAILY_SPAN = 6 * HOUR


class StepMatch(NamedTuple):
    """Pairs of indices: step ``data_steps[i]`` of the new data is ``training_steps[i]``."""

    data_steps: Int64Array | slice
    training_steps: Int64Array | slice

    @classmethod
    def from_indexer(cls, indexer: Int64Array) -> StepMatch:
        """``indexer`` has the data's step for each training step, or -1."""
        training_steps = np.flatnonzero(indexer >= 0)
        return cls(indexer[training_steps], training_steps)


def match_steps(training: TimeAxis, data: TimeAxis) -> StepMatch | None:
    """Match steps by time or, for another period, by their phase in a calendar cycle.

    Parameters
    ----------
    training, data : TimeAxis
        The axes of the training data and of the new data.

    Returns
    -------
    StepMatch or None
        None if the steps can only be matched by index.

    Raises
    ------
    InputError
        If the step lengths, the time zones or the covered phases are incompatible.
    """
    if training.times is None or data.times is None or training.n_steps < 2:
        return None
    if training.dates is None or data.dates is None:
        if training.times.dtype.kind in "mM" or data.times.dtype.kind in "mM":
            return None
        training, data = (TimeAxis(axis.n_steps, axis.times) for axis in (training, data))
    elif training.is_dated and data.is_dated:
        training, data = align_time_zones(training, data)
    if np.array_equal(training.coordinates, data.coordinates):
        return None
    check_step(training, data)
    if training.is_dated == data.is_dated and (match := _match_by_time(training, data)):
        return match
    return _match_by_calendar(training, data)


def match_step_names(training: TimeAxis, data: TimeAxis) -> StepMatch | None:
    """Match steps without times by their column names. None if they match by index.

    Raises
    ------
    InputError
        If shared names are at other indices, and ``data`` lacks some of the training names.
    """
    has_times = training.times is not None and data.times is not None
    if has_times or training.n_steps != data.n_steps:
        return None
    data_steps = {name: step for step, name in enumerate(data.step_names)}
    indexer = np.array([data_steps.get(name, -1) for name in training.step_names], np.int64)
    if ((indexer < 0) | (indexer == np.arange(len(indexer)))).all():
        return None
    if (indexer < 0).any():
        raise InputError(
            f"The data lacks the column {training.step_names[indexer.argmin()]!r}, and has other "
            "columns of the training data in new positions. Pass the same columns, in any order. "
            "To match by index instead, pass data.values in Python."
        )
    return StepMatch.from_indexer(indexer)


def match_latest_period(training: TimeAxis, data: TimeAxis) -> StepMatch | None:
    """Match the latest period of data that is longer than the training period, or continues it.

    Parameters
    ----------
    training, data : TimeAxis
        The axes of the training data and of the new data.

    Returns
    -------
    StepMatch or None
        None if ``match_steps`` would select the same period, or if no period matches.
    """
    if not (training.is_dated and data.is_dated) or training.n_steps < 2:
        return None
    training, data = align_time_zones(training, data)
    overhang = float(data.coordinates[-1] - training.coordinates[-1])
    is_longer = data.span > training.span + training.step / 2
    is_overlapping = not is_different_period(training, data)
    if not (overhang > training.step / 2 if is_overlapping else is_longer):
        return None
    check_step(training, data)
    cycles = [
        cycle for cycle in _select_cycles(training, data) if not _is_subseasonal(training, cycle)
    ]
    if not cycles:  # Such periods match by index, once there is a whole new one.
        start = data.n_steps - training.n_steps
        if start < 0 or data.coordinates[start] <= training.coordinates[-1]:
            return None
        return StepMatch.from_indexer(np.arange(start, data.n_steps))
    indexers = []
    for cycle in cycles:
        # A single day or week wraps around to include the last step. A longer period may have a
        # trend, which wrapping would break, so it advances only by almost complete cycles.
        lag = overhang / CYCLE_LENGTHS[cycle]
        can_wrap = cycle != "year" and training.span < CYCLE_LENGTHS[cycle] + 1.5 * HOUR
        n_cycles = math.ceil(lag) if can_wrap else math.floor(lag + MAX_CYCLE_SHORTFALL)
        if n_cycles or not is_overlapping:
            indexer = _match_by_phase(training, data, cycle, n_cycles)
            if _has_enough_matches(training, data, cycle, indexer):
                indexers.append(indexer)
    return StepMatch.from_indexer(max(indexers, key=np.max)) if indexers else None


def find_latest_span(training: TimeAxis, data: TimeAxis) -> slice | None:
    """Select the latest steps of data that extends the training period, for a model of any span.

    They span as long as the training period, and at least one whole cycle. Both axes are dated.
    Return None if that leaves no step out, or if ``data`` starts after the training period.
    """
    first, last = data.coordinates[[0, -1]]
    if not (training.cycles and first <= training.coordinates[-1] < last - data.step / 2):
        return None
    span = max(training.span, CYCLE_LENGTHS[training.cycles[-1]])
    start = int(np.argmax(data.coordinates > last - span + data.step / 2))
    return slice(start, None) if start else None


def is_different_period(training: TimeAxis, data: TimeAxis) -> bool:
    """Whether dated data neither lies inside the training period nor mostly overlaps it."""
    if not (training.is_dated and data.is_dated):
        return False
    start, end = training.coordinates[[0, -1]] + np.array([-0.5, 0.5]) * training.step
    n_inside = np.count_nonzero((data.coordinates >= start) & (data.coordinates <= end))
    return bool(n_inside < data.n_steps and 2 * n_inside < max(training.n_steps, data.n_steps))


def align_time_zones(training: TimeAxis, data: TimeAxis) -> tuple[TimeAxis, TimeAxis]:
    """Return both axes with comparable local times, or raise InputError if that is ambiguous."""
    if data.offsets is None:
        return training, data
    if training.zone == UNRECORDED_ZONE:
        return _infer_offsets(training, data), data
    if training.offsets is None or np.array_equal(training.coordinates, data.coordinates):
        return training, data
    if np.array_equal(np.asarray(training.times), np.asarray(data.times)):
        return training, training
    # Timestamps are often stored in UTC whatever the local zone. An offset of one hour without a
    # zone name may be British Summer Time.
    max_offset = max(np.abs(to_ticks(array)).max() for array in (training.offsets, data.offsets))
    tolerance = 0 if training.zone and data.zone else HOUR
    if "UTC" in (training.zone_name, data.zone_name) and max_offset > tolerance:
        raise InputError(
            f"The model's times are in {training.zone_name} and the data's in {data.zone_name}, so "
            "it is ambiguous whether local times or instants should match. Convert the data's "
            "timestamps to the model's zone, or remove their zone to match by local time."
        )
    return training, data


def _infer_offsets(training: TimeAxis, data: TimeAxis) -> TimeAxis:
    """Infer the UTC offsets of a format 1 model, which did not record whether it had a zone.

    Its dates are taken as local if they start at midnight or equal the data's local times, unless
    the data starts at that time of day in UTC. Otherwise they are UTC, with the data's offsets.
    """
    instants, start = to_ticks(np.asarray(data.times)), training.coordinates[0]
    is_local = not start % DAY or np.array_equal(training.coordinates, data.coordinates)
    if is_local and (instants[0] - start) % DAY:
        return training
    indices = np.searchsorted(instants, training.coordinates).clip(max=data.n_steps - 1)
    offsets = np.asarray(data.offsets)[indices]
    # Daylight saving time may have differed in the training period.
    if training.step <= DAY and not np.isin(instants[0], training.coordinates):
        for expected_start in (data.coordinates[0], 0):
            shift = (expected_start - start - to_ticks(offsets)[0] + HOUR) % DAY - HOUR
            if abs(shift) == HOUR:
                return replace(training, offsets=offsets + np.timedelta64(shift, "us"))
    return replace(training, offsets=offsets)


def check_step(training: TimeAxis, data: TimeAxis) -> None:
    """Raise InputError unless the axes have about the same sampling interval."""
    ratio = data.step / training.step
    if data.n_steps < 2 or 0.8 < ratio < 1.25:
        return
    intervals = np.diff(data.coordinates)
    # A few irregular timestamps are training steps with gaps between them.
    is_regular = data.n_steps > 3 and np.mean(np.abs(intervals / data.step - 1) < 0.11) >= 0.75
    if ratio < 1 or is_regular or not np.isin(data.coordinates, training.coordinates).all():
        raise InputError(
            f"The data's time steps are {ratio:.3g} times as long as those that the model was "
            "fitted on. Resample the data to the same step, or fit a new model."
        )


def _match_by_time(training: TimeAxis, data: TimeAxis) -> StepMatch | None:
    """Match data that lies inside the training period, or mostly overlaps it."""
    if training.offsets is not None and data.offsets is not None:
        # If the offsets agree, match instants: they distinguish the steps of a repeated hour.
        times = np.asarray(training.times)
        steps = np.searchsorted(times, np.asarray(data.times)).clip(max=training.n_steps - 1)
        if ((times[steps] == data.times) & (training.offsets[steps] == data.offsets)).all():
            return StepMatch(slice(None), steps)
    indexer = _find_nearest(data.coordinates, training.coordinates, training.step)
    n_matched = np.count_nonzero(indexer >= 0)
    if np.isin(data.coordinates, training.coordinates).all():
        is_exact = data.coordinates[indexer] == training.coordinates
        return StepMatch.from_indexer(np.where(is_exact, indexer, -1))
    if 2 * n_matched < max(training.n_steps, data.n_steps):
        return None
    # Steps outside the overlap are used only for the phases of a cycle that the overlap lacks.
    for cycle in _select_cycles(training, data)[:1]:
        if training.count_cycles(cycle) * n_matched / training.n_steps < 1:
            indexer = np.where(indexer >= 0, indexer, _match_by_phase(training, data, cycle, 0))
            is_incomplete = np.mean(indexer >= 0) < MIN_MATCHED_FRACTION
            if is_incomplete and not _is_subseasonal(training, cycle):
                return None
    return StepMatch.from_indexer(indexer)


def _match_by_calendar(training: TimeAxis, data: TimeAxis) -> StepMatch | None:
    """Match data from another period, by the first calendar cycle that covers enough steps."""
    cycles = _select_cycles(training, data)
    for cycle in cycles:
        lag = float(data.coordinates[0] - training.coordinates[0])
        indexer = _match_by_phase(training, data, cycle, round(lag / CYCLE_LENGTHS[cycle]))
        has_similar_span = 0.5 <= data.span / training.span <= 2
        if has_similar_span and _has_enough_matches(training, data, cycle, indexer):
            return StepMatch.from_indexer(indexer)
    is_elapsed_time = not (training.is_dated or data.is_dated or training.period)
    if not cycles or is_elapsed_time or _is_subseasonal(training, cycles[0]):
        return None
    phases = {"day": "times of day", "week": "weekdays", "year": "seasons"}[cycles[0]]
    raise InputError(
        f"The data ({_format_span(data)}) cannot be matched to the model's period "
        f"({_format_span(training)}). Pass a period of about the same length that covers the same "
        f"{phases}, or fit a new model. To match by index instead, pass data.values in Python."
    )


def _has_enough_matches(
    training: TimeAxis, data: TimeAxis, cycle: Cycle, indexer: Int64Array
) -> bool:
    is_matched = indexer >= 0
    has_weekdays = training.has_phase("week") and data.has_phase("week")
    if cycle == "day" and training.span > 1.5 * DAY and has_weekdays:
        data_weekdays = is_weekday(np.asarray(data.dates))[indexer]
        is_matched &= data_weekdays == is_weekday(np.asarray(training.dates))
    return bool(is_matched.mean() >= MIN_MATCHED_FRACTION)


def _is_subseasonal(training: TimeAxis, cycle: Cycle) -> bool:
    return cycle == "year" and training.span < MIN_SEASONAL_SPAN


def _select_cycles(training: TimeAxis, data: TimeAxis) -> list[Cycle]:
    """Return the cycles by which another period may be matched, in order of preference."""
    step, span = training.step, training.span
    cycles: list[Cycle] = ["day"] if step < DAY and span >= MIN_DAILY_SPAN else []
    if step <= DAY and span > 1.5 * DAY:
        cycles = ["week"] if "week" in training.cycles else ["week", *cycles]
    if DAY < step < CYCLE_LENGTHS["year"] * 0.51 or (step <= DAY and span >= MIN_SEASONAL_SPAN):
        cycles = ["year"]
    return [cycle for cycle in cycles if training.has_phase(cycle) and data.has_phase(cycle)]


def _match_by_phase(training: TimeAxis, data: TimeAxis, cycle: Cycle, n_cycles: int) -> Int64Array:
    """For each training step, the data's step ``n_cycles`` later, or one cycle off that, or -1."""
    indexer = np.full(training.n_steps, -1)
    # A shift by whole weeks preserves the weekday, and moves the date by at most three days.
    shift_unit = WEEK if training.step <= DAY and training.is_dated and data.is_dated else DAY
    for count in (n_cycles, n_cycles + 1, n_cycles - 1):
        shift = count * CYCLE_LENGTHS[cycle]
        if cycle == "year" and training.step < MIN_MONTH_LENGTH:
            shift = round(shift / shift_unit) * shift_unit
        nearest = _find_nearest(data.coordinates, training.coordinates + shift, training.step)
        indexer = np.where(indexer >= 0, indexer, nearest)
    return indexer


def _find_nearest(coordinates: TimeArray, targets: TimeArray, step: float) -> Int64Array:
    """For each target, the index of the coordinate within half a ``step`` of it, or -1."""
    order = np.argsort(coordinates, kind="stable")  # Local time repeats when daylight saving ends.
    ordered = coordinates[order]
    nearest = np.searchsorted(ordered[:-1] + np.diff(ordered) / 2, targets)
    return np.where(np.abs(ordered[nearest] - targets) <= step / 2, order[nearest], -1)


def _format_span(axis: TimeAxis) -> str:
    bounds = np.asarray(axis.local)[[0, -1]]
    return " to ".join(map(str, bounds) if bounds.dtype.kind == "m" else format_times(bounds))
