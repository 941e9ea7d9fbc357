"""The time axis that the series of a collection share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from randomnet.series.calendar import (
    CYCLE_LENGTHS,
    DAY,
    ORIGIN,
    UNIT_LENGTHS,
    WEEK,
    YEAR,
    Cycle,
    Period,
    TimeArray,
    compute_cycle_slots,
    compute_median_step,
    format_clock_time,
    to_ticks,
)

# The zone of a model in format 1, whose dates are in UTC if they had a zone and local otherwise.
UNRECORDED_ZONE = "unrecorded"
# The maximum step and the minimum span that resolve each cycle. A working week has five days.
_CYCLE_LIMITS: dict[Cycle, tuple[float, float]] = {
    "day": (DAY / 2, 0.9 * DAY),
    "week": (DAY, 4.25 * DAY),
    "year": (0.51 * YEAR, 0.9 * YEAR),
}


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """The time steps of a collection.

    Attributes
    ----------
    n_steps : int
    times : array of shape (n_steps,) or None
        Dates (in UTC, if they have a zone), durations or numbers. None if steps have only indices.
    offsets : timedelta64 array of shape (n_steps,) or None
        The UTC offset of each step.
    zone : str or None
        The name of the time zone, if the input has one.
    unit : str or None
        The unit of numeric times, if known: "h", "d" or "mo".
    period : str or None
        After a split, the period from whose start the times are measured, such as "1d".
    step_names : tuple of str
        The column name of each step, if the input has a header and a series in each row.
    """

    n_steps: int
    times: TimeArray | None = None
    offsets: TimeArray | None = None
    zone: str | None = None
    unit: str | None = None
    period: str | None = None
    step_names: tuple[str, ...] = ()

    @property
    def local(self) -> TimeArray | None:
        """The local wall-clock times."""
        if self.times is None or self.offsets is None:
            return self.times
        return np.asarray(self.times + self.offsets)

    @property
    def is_dated(self) -> bool:
        return self.times is not None and self.times.dtype.kind == "M"

    @cached_property
    def dates(self) -> TimeArray | None:
        """Local dates, or None for unitless numbers. Relative times are offsets from ``ORIGIN``."""
        if self.times is None:
            return None
        local = np.asarray(self.local)
        if local.dtype.kind in "mM":
            return np.asarray(local if self.is_dated else ORIGIN + local).astype("M8[us]")
        if not self.unit:
            return None
        if self.unit == "mo":
            return np.asarray(ORIGIN.astype("M8[M]") + local.astype("m8[M]")).astype("M8[us]")
        return np.asarray(ORIGIN + np.round(local * UNIT_LENGTHS[self.unit]).astype("m8[us]"))

    @cached_property
    def coordinates(self) -> TimeArray:
        """``dates`` in microseconds, or else the numeric times, or else the step indices."""
        if self.dates is not None:
            return to_ticks(self.dates)
        return np.arange(self.n_steps) if self.times is None else self.times

    @cached_property
    def step(self) -> float:
        """The median interval between ``coordinates``."""
        if self.times is None or self.n_steps < 2:
            return 1.0
        return compute_median_step(self.coordinates)

    @property
    def span(self) -> float:
        """The duration from the start of the first step to the end of the last."""
        return float(self.coordinates[-1] - self.coordinates[0]) + self.step

    @cached_property
    def zone_name(self) -> str:
        """Such as "Europe/Berlin" or "UTC+01:00/+02:00"; empty if the times have no zone."""
        if self.zone not in (None, UNRECORDED_ZONE) or self.offsets is None:
            return self.zone if self.zone and self.zone != UNRECORDED_ZONE else ""
        offsets = np.unique(to_ticks(self.offsets))
        texts = [("+" if offset >= 0 else "") + format_clock_time(offset) for offset in offsets]
        return "UTC" + "/".join(texts) * bool(offsets.any())

    @cached_property
    def cycles(self) -> tuple[Cycle, ...]:
        """The calendar cycles that the step and the span resolve, shortest first."""
        if self.times is None or self.n_steps < 2:
            return ()
        return tuple(
            cycle
            for cycle, (max_step, min_span) in _CYCLE_LIMITS.items()
            if self.has_phase(cycle) and self.step <= max_step and self.span >= min_span
        )

    def has_phase(self, cycle: Cycle) -> bool:
        """Whether each step's phase in ``cycle`` is defined. A split month has no weekdays."""
        if self.dates is None or self.is_dated:
            return self.is_dated
        if self.period is None:
            return cycle == "day"
        period = Period.from_text(self.period, "split", True, None)
        if period.in_months:
            return cycle == "day" or (cycle == "year" and period.size % 12 == 0)
        return period.size % (WEEK if cycle == "week" else DAY) == 0 and cycle != "year"

    def count_cycles(self, cycle: Cycle) -> float:
        """Return the span in units of ``cycle``."""
        return self.span / CYCLE_LENGTHS[cycle]

    def compute_slots(self, cycle: Cycle, min_width: float = 0) -> tuple[NDArray[np.intp], int]:
        """Return each step's slot in ``cycle`` by local time, and the number of slots.

        A slot is one step wide, or ``min_width`` microseconds if that is more, and at least a day
        in a year. Axes with equal steps have the same slots, so some may be empty, such as the
        weekend's in data of working days.
        """
        if self.dates is None or not self.has_phase(cycle):
            raise ValueError(f"The time axis has no phase in the cycle {cycle!r}.")
        return compute_cycle_slots(self.dates, cycle, max(self.step, min_width))

    def take_steps(self, steps: slice | NDArray[np.intp]) -> TimeAxis:
        """Return the axis of the selected steps."""
        if self.times is None:
            return TimeAxis(len(self.coordinates[steps]))
        times, offsets = self.times[steps], None if self.offsets is None else self.offsets[steps]
        return replace(self, n_steps=len(times), times=times, offsets=offsets)
