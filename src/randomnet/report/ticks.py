"""Tick coordinates and labels for a time axis."""

import numpy as np

from randomnet.report.statistics import Array
from randomnet.series.calendar import DAY, HOUR, MINUTE, MONTH, SECOND, format_clock_time
from randomnet.series.timeline import Timeline

_MAX_TICKS = 7
_CLOCK_INTERVALS = [
    *(multiple * 10**power for power in range(6) for multiple in (1, 2, 5)),
    *(multiple * unit for unit in (SECOND, MINUTE) for multiple in (1, 2, 5, 10, 15, 30)),
    *(multiple * HOUR for multiple in (1, 2, 3, 4, 6, 12)),
]
_DATE_INTERVALS = [*_CLOCK_INTERVALS, DAY, 2 * DAY, 7 * DAY, 14 * DAY]
_MONDAY_OFFSET = 4 * DAY  # From the Unix epoch, which is a Thursday.


def compute_time_ticks(timeline: Timeline) -> tuple[Array, list[str]]:
    """Return at most ``_MAX_TICKS`` round coordinates on ``timeline``, and their labels."""
    coordinates = timeline.coordinates
    first, last = float(coordinates[0]), float(coordinates[-1])
    span = last - first
    if first == last:
        return coordinates[:1], [timeline.format_step(0)]
    if timeline.kind == "dates":
        return _compute_date_ticks(first, last, timeline.step)
    if timeline.kind == "period" and span > 2 * DAY:
        day_starts = coordinates[np.diff(coordinates // DAY, prepend=-1) > 0]
        labels = [timeline.format_coordinate(start).removesuffix(" 00:00") for start in day_starts]
        month_indices = [index for index, label in enumerate(labels) if label.startswith("1 ")]
        indices = month_indices if len(month_indices) > 2 else list(range(len(day_starts)))
        if span > 400 * DAY:  # Elapsed days, whose labels are long. Day 1 is at coordinate 0.
            days = _list_multiples(1, last / DAY, _find_round_interval(1.5 * span / DAY))
            return (days - 1) * DAY, [f"day {day:.0f}" for day in days]
        indices = indices[:: -(-len(indices) // _MAX_TICKS)]
        return day_starts[indices], [labels[index] for index in indices]
    if timeline.kind in ("clock", "period"):
        interval = _find_interval(span, _CLOCK_INTERVALS) or DAY * _find_round_interval(span / DAY)
        ticks = _list_multiples(first, last, interval)
        if timeline.kind == "clock":
            return ticks, [format_clock_time(tick, interval) for tick in ticks]
        starts_day = np.diff(ticks // DAY, prepend=-1) > 0
        return ticks, [
            timeline.format_coordinate(tick)
            if includes_day
            else format_clock_time(tick % DAY, interval)
            for tick, includes_day in zip(ticks, starts_day, strict=True)
        ]
    interval = _find_round_interval(span)
    is_integral = (coordinates % 1 == 0).all()
    ticks = _list_multiples(first, last, max(interval, 1) if is_integral else interval)
    return ticks, [f"{tick + 0.0:.10g}{'%' * (timeline.kind == 'shares')}" for tick in ticks]


def _compute_date_ticks(first: float, last: float, min_interval: float) -> tuple[Array, list[str]]:
    intervals = [interval for interval in _DATE_INTERVALS if interval >= min_interval]
    if interval := _find_interval(last - first, intervals):
        ticks = _list_multiples(first - _MONDAY_OFFSET, last - _MONDAY_OFFSET, interval)
        ticks += _MONDAY_OFFSET
        day_labels = [f"{date.day} {date:%b}" for date in ticks.astype("M8[us]").tolist()]
        return ticks, [
            label
            if tick % DAY == 0 and last - first >= DAY
            else format_clock_time(tick % DAY, interval)
            for tick, label in zip(ticks, day_labels, strict=True)
        ]
    n_months = (last - first) / MONTH
    intervals = [count for count in (1, 2, 3, 6, 12) if count > 0.9 * min_interval / MONTH]
    interval = int(
        _find_interval(n_months, intervals) or 12 * max(_find_round_interval(n_months / 12), 1)
    )
    bounds = np.array([first, last]).astype("M8[us]").astype("M8[M]").astype(int) + 1970 * 12
    multiples = _list_multiples(bounds[0], bounds[1], interval)
    months = (multiples.astype(int) - 1970 * 12).astype("M8[M]")
    ticks = months.astype("M8[us]").astype(float)
    dates, ticks = months[ticks >= first].tolist(), ticks[ticks >= first]
    labels = [str(date.year) if date.month == 1 else f"{date:%b}" for date in dates]
    if dates and all(date.month != 1 for date in dates):
        labels[0] += f" {dates[0].year}"
    return ticks, labels


def _find_interval(span: float, intervals: list[int]) -> int:
    """Return the first interval that gives fewer than ``_MAX_TICKS`` ticks, or 0."""
    return next((interval for interval in intervals if span / interval < _MAX_TICKS), 0)


def _find_round_interval(span: float) -> float:
    """Return the smallest interval of 1, 2 or 5 times a power of ten that ``span`` allows."""
    power = 10.0 ** np.floor(np.log10(span / _MAX_TICKS))
    multiples = (multiple for multiple in (1, 2, 5, 10, 20) if span / multiple / power < _MAX_TICKS)
    return float(next(multiples) * power)


def _list_multiples(first: float, last: float, interval: float) -> Array:
    start, stop = np.ceil(first / interval - 1e-9), np.floor(last / interval + 1e-9) + 1
    return np.arange(start, stop) * interval
