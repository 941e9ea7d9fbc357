"""Format the steps and durations of a time axis for display, in local time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from randomnet.series.calendar import (
    DAY,
    HOUR,
    MIN_MONTH_LENGTH,
    MINUTE,
    MONTH,
    ORIGIN,
    SECOND,
    WEEK,
    YEAR,
    format_clock_time,
    to_ticks,
)
from randomnet.series.formatting import format_number, format_numbers
from randomnet.series.storage import Array
from randomnet.series.time_axis import TimeAxis

_DURATION_UNITS = {"year": YEAR, "month": MONTH, "day": DAY, "hour": HOUR, "minute": MINUTE}
# The datetime64 unit in which a date is shown, for a step of at least each length.
_DATE_RESOLUTIONS = {"Y": 360 * DAY, "M": MIN_MONTH_LENGTH, "D": DAY, "m": MINUTE}
_MIN_DAILY_SLOT_WIDTH = 15 * MINUTE

# "period" is the time within a split week, month or year. "shares" is a percentage of the length.
type TimelineKind = Literal["dates", "clock", "period", "numbers", "steps", "shares"]


@dataclass(frozen=True)
class Timeline:
    """A time axis and the kind of label that its steps get."""

    kind: TimelineKind
    axis: TimeAxis

    @classmethod
    def from_axis(cls, axis: TimeAxis, stretched: bool = False) -> Timeline:
        """``stretched`` means that series of unequal lengths were resampled to a common length."""
        if stretched:
            return cls("shares", TimeAxis(axis.n_steps, np.linspace(0, 100, axis.n_steps)))
        if axis.dates is None:
            return cls("steps" if axis.times is None else "numbers", axis)
        if axis.is_dated:
            return cls("dates", axis)
        return cls("period" if axis.unit in ("d", "mo") else "clock", axis)

    @cached_property
    def coordinates(self) -> Array:
        """The axis' coordinates as floats. Those of a day or period count from its start."""
        is_relative = self.kind in ("clock", "period")
        return np.asarray(self.axis.coordinates - to_ticks(np.array(ORIGIN)) * is_relative, float)

    @property
    def step(self) -> float:
        return self.axis.step

    @cached_property
    def is_regular(self) -> bool:
        """Whether the intervals are about equal, as for months but not for working days."""
        is_irregular = abs(np.diff(self.coordinates) - self.step) > 0.15 * self.step
        if self.axis.offsets is not None:
            is_irregular &= np.diff(to_ticks(self.axis.offsets)) == 0
        return not is_irregular.any()

    @cached_property
    def time_of_day(self) -> Timeline | None:
        """The timeline of one day, if the axis covers several days of several steps each."""
        axis = self.axis
        if "day" not in axis.cycles or axis.count_cycles("day") <= 1.5 or self.step > DAY / 4:
            return None
        slots, n_slots = axis.compute_slots("day", _MIN_DAILY_SLOT_WIDTH)
        # A slot is labelled by its earliest time, such as 07:10, not by its boundary.
        hours = np.full(n_slots, np.inf)
        np.minimum.at(hours, slots, axis.coordinates % DAY / HOUR)
        hours = hours[hours < np.inf]
        return Timeline("clock", TimeAxis(len(hours), hours, unit="h"))

    def format_step(self, step: int) -> str:
        return self.format_coordinate(float(self.coordinates[step]))

    def format_coordinate(self, coordinate: float) -> str:
        match self.kind:
            case "dates" if self.step < DAY and np.ptp(self.coordinates) <= DAY:
                return format_clock_time(coordinate % DAY, self.step)
            case "dates":
                units = (unit for unit, length in _DATE_RESOLUTIONS.items() if self.step >= length)
                date = np.datetime64(round(coordinate), "us").astype(f"M8[{next(units, 's')}]")
                return str(date).replace("T", " ")
            case "clock":
                return format_clock_time(coordinate, self.step)
            case "period":
                return self._format_period_offset(coordinate)
            case "shares":
                return f"{coordinate:.0f}% of the length"
            case "steps":
                return f"step {coordinate:,.0f}"
            case _ if coordinate.is_integer():
                return f"{coordinate:.0f}"
            case _:
                return format_numbers(coordinate, coordinate + self.step)[0]

    def format_duration(self, n_steps: float) -> str:
        duration = n_steps * self.step
        if self.kind == "shares":
            return f"{format_number(duration, 2)}% of the length"
        if self.kind == "steps" or not self.is_regular:
            return f"{format_number(n_steps, 2)} steps"
        if self.kind == "numbers":
            return f"{format_number(duration, 2)} units of time"
        units = (unit for unit, length in _DURATION_UNITS.items() if duration >= 1.9 * length)
        unit = next(units, "second")
        return f"{format_number(duration / _DURATION_UNITS.get(unit, SECOND), 2)} {unit}s"

    def _format_period_offset(self, offset: float) -> str:
        """Such as "Tue 08:00", "Mar", "5 Mar" or "day 5"."""
        date = (ORIGIN + np.timedelta64(round(offset), "us")).item()
        is_monthly = self.axis.unit == "mo"
        if self.axis.has_phase("week") and self.axis.span <= WEEK:
            text = f"{date:%a}"
        elif self.axis.has_phase("year") and self.axis.span < 1.1 * YEAR:
            text = f"{date:%b}" if is_monthly else f"{date.day} {date:%b}"
        elif is_monthly:
            text = f"month {round(offset / MONTH) + 1}"
        else:
            text = f"day {offset // DAY + 1:.0f}"
        return f"{text} {format_clock_time(offset % DAY, self.step)}" if self.step < DAY else text
