"""Calendar arithmetic: durations, rounding times to periods, and slots within a cycle."""

import re
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray
from randomnet.errors import InputError, Message, Parameter

type TimeArray = NDArray[Any]  # Of datetime64, timedelta64 or numbers.
type Cycle = Literal["day", "week", "year"]

# Durations are in ticks of one microsecond, the resolution of all dates in this package.
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 31_556_952 * SECOND  # The mean Gregorian year.
MONTH = YEAR // 12
MIN_MONTH_LENGTH = 27 * DAY  # With a margin for a daylight saving transition.
CYCLE_LENGTHS: dict[Cycle, int] = {"day": DAY, "week": WEEK, "year": YEAR}
# Both a Monday and 1 January, so every kind of period starts on it.
ORIGIN = np.datetime64("2001-01-01", "us")

UNIT_LENGTHS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_UNIT_MONTHS = {"mo": 1, "q": 3, "y": 12}
_PERIOD_PATTERN = re.compile(r"([1-9]\d{0,8})(ms|s|m|min|h|d|w|mo|q|y|)")
_STANDARD_PERIODS = [
    *(f"{count}ms" for count in (1, 2, 5, 10, 20, 50, 100, 200, 500)),
    *(f"{count}{unit}" for unit in "sm" for count in (1, 2, 5, 10, 15, 20, 30)),
    *("1h", "2h", "3h", "4h", "6h", "12h", "1d", "2d", "1w", "2w", "30d", "91d", "365d"),
]
_BIN_ORIGIN = np.datetime64("1969-12-29", "us")  # A Monday.


class Period(NamedTuple):
    """A duration. ``size`` is in months, in microseconds, or in the unit of numeric times."""

    text: str
    size: float
    in_months: bool = False

    @classmethod
    def from_text(
        cls, value: str | int, parameter: Parameter | Message, is_dated: bool, unit: str | None
    ) -> Period:
        """Parse a period.

        Parameters
        ----------
        value : str or int
            Such as "15m" or "1mo", or a bare number for numeric times.
        parameter : Parameter or message
            The name of ``value`` in an error message.
        is_dated : bool
            Whether the times are dates.
        unit : str or None
            The unit of numeric times, such as "h". If it is known, ``value`` may have a unit too.
        """
        text = str(value)
        count, suffix = split_period(text, parameter)
        if is_dated:
            if suffix in _UNIT_MONTHS:
                return cls(text, count * _UNIT_MONTHS[suffix], in_months=True)
            if suffix and count * UNIT_LENGTHS[suffix] < 2**60:
                return cls(text, count * UNIT_LENGTHS[suffix])
            raise InputError(t"{parameter} needs a period such as 15m, 1h, 1d or 1mo, not {text}.")
        if unit in UNIT_LENGTHS and suffix in UNIT_LENGTHS:
            return cls(text, count * UNIT_LENGTHS[suffix] / UNIT_LENGTHS[unit])
        if suffix:
            raise InputError(
                t"{parameter} cannot be {text}: the times are plain numbers. Pass a number in "
                t"their unit, such as 24."
            )
        return cls(text, count)

    @classmethod
    def from_step(cls, step: float, is_dated: bool) -> Period:
        """Return the standard period that is nearest to ``step`` on a logarithmic scale."""
        if is_dated:
            periods = [cls.from_text(text, "resample", True, None) for text in _STANDARD_PERIODS]
        else:
            sizes = 10 ** np.floor(np.log10(step)) * np.array([1, 2, 5, 10])
            periods = [cls(f"{size:g}", size) for size in sizes]
        return min(periods, key=lambda period: abs(np.log(period.size / step)))

    @property
    def length(self) -> float:
        """``size``, with months converted to microseconds."""
        return self.size * MONTH if self.in_months else self.size

    def round_times(self, times: TimeArray, nearest: bool = False) -> TimeArray:
        """Round each time down to the start of its period, or to the ``nearest`` start."""
        if self.in_months:
            months = times.astype("M8[M]").astype(np.int64)
            return np.asarray((months - months % int(self.size)).astype("M8[M]").astype("M8[us]"))
        if times.dtype.kind == "M":
            size = np.timedelta64(int(self.size), "us")
            shifted: TimeArray = times + size // 2 * nearest
            return np.asarray(shifted - (shifted - _BIN_ORIGIN) % size)
        origin = np.floor(times.min())
        indices = np.floor((times - origin) / self.size + (0.5 if nearest else 1e-9))
        return np.asarray(origin + indices * self.size)


def split_period(value: str | int, parameter: Parameter | Message) -> tuple[int, str]:
    """Split a period into its count and its unit, which is empty for a bare number."""
    if not (match := _PERIOD_PATTERN.fullmatch(str(value))):
        raise InputError(
            t"{parameter} must be a period such as 30s, 15m, 1h, 1d, 1w, 1mo or 1y (or an integer, "
            t"if the times are numbers), not {value!r}."
        )
    return int(match[1]), match[2].replace("min", "m")


def to_ticks(times: TimeArray) -> TimeArray:
    """Convert dates and durations to integer microseconds. Numbers are returned unchanged."""
    if times.dtype.kind not in "mM":
        return times
    return times.astype(f"{times.dtype.kind}8[us]", copy=False).view(np.int64)


def compute_median_step(times: TimeArray) -> float:
    """Return the lower median of the intervals between two or more sorted times, in ticks."""
    intervals = np.diff(to_ticks(times))
    middle = (len(intervals) - 1) // 2
    return float(np.partition(intervals, middle)[middle])


def to_month_indices(unique_times: TimeArray) -> TimeArray | None:
    """Return months since 1970 for sorted monthly timestamps, or None if they are not monthly.

    Monthly timestamps have the same offset, within three days, from a month's start or its end.
    """
    if unique_times.dtype.kind != "M" or len(unique_times) < 2:
        return None
    if np.diff(to_ticks(unique_times)).min() < MIN_MONTH_LENGTH:
        return None
    months = unique_times.astype("M8[M]")
    since_start = to_ticks(unique_times - months)
    until_end = to_ticks(months + np.timedelta64(1, "M") - unique_times)
    is_monthly = min(np.ptp(since_start), np.ptp(until_end)) <= 3 * DAY
    indices = months.astype(np.int64)
    return indices if is_monthly and np.diff(indices).min() > 0 else None


def is_weekday(dates: TimeArray) -> BoolArray:
    return np.asarray(np.is_busday(dates.astype("M8[D]")))


def compute_cycle_slots(
    dates: TimeArray, cycle: Cycle, width: float
) -> tuple[NDArray[np.intp], int]:
    """Return each date's slot in a cycle, and the number of slots of about ``width`` ticks.

    Slot 0 starts at midnight, on Monday, or on 1 January. A year's slots are whole days or months,
    and 29 February has the slot of 28 February.
    """
    if cycle != "year":
        slots_per_day = max(round(DAY / width), 1)
        days, time_of_day = np.divmod(to_ticks(dates - ORIGIN) % CYCLE_LENGTHS[cycle], DAY)
        # The extra tick keeps a timestamp that was truncated to microseconds in its slot.
        day_slots = np.minimum((time_of_day + 1) // (DAY / slots_per_day), slots_per_day - 1)
        slots = days * slots_per_day + day_slots
        return slots.astype(np.intp), CYCLE_LENGTHS[cycle] // DAY * slots_per_day
    years = dates.astype("M8[Y]")
    if width >= MIN_MONTH_LENGTH:
        n_slots = max(round(12 / round(width / MONTH)), 1)
        return (dates.astype("M8[M]") - years).astype(np.intp) * n_slots // 12, n_slots
    days = to_ticks(dates - years) // DAY
    is_leap = to_ticks(years + np.timedelta64(1, "Y")) - to_ticks(years) > 365 * DAY
    n_slots = round(365 / max(width / DAY, 1))
    return ((days - (is_leap & (days >= 59))) * n_slots // 365).astype(np.intp), n_slots


def format_times(times: TimeArray) -> list[str]:
    """Format times at the coarsest resolution that represents all of them exactly."""
    if times.dtype.kind != "M":
        return [f"{time:.12g}" for time in times]
    units = (unit for unit in ("D", "m", "s", "ms") if (times.astype(f"M8[{unit}]") == times).all())
    return [str(time).replace("T", " ") for time in times.astype(f"M8[{next(units, 'us')}]")]


def format_clock_time(duration: float, step: float = MINUTE) -> str:
    """Format ticks as "07:30", with seconds if ``step`` is shorter than a minute."""
    minutes, seconds = divmod(round(abs(duration) / SECOND, 3), 60)
    text = f"{'-' if duration < 0 else ''}{minutes // 60:02.0f}:{minutes % 60:02.0f}"
    return text if step >= MINUTE else f"{text}:{'0' if seconds < 10 else ''}{seconds:g}"
