"""When in the year, the week or the day each regime occurs."""

from typing import NamedTuple

import numpy as np

from randomnet.estimators.segmentation import Segmentation
from randomnet.report.facts import Statement
from randomnet.report.statistics import Array
from randomnet.series.calendar import CYCLE_LENGTHS, DAY, HOUR, Cycle, to_ticks
from randomnet.series.formatting import format_percent

_MAX_SAMPLE_STEPS = 200_000
# The fraction of a regime's time in an interval must reach the minimum, and exceed that of the
# other regimes by the margin.
_MIN_SUPPORT, _MIN_SUPPORT_MARGIN = 0.7, 0.4
# A few segments share an interval by chance, unless they fill this fraction of its time.
_MIN_FILL, _MIN_SEGMENTS = 0.6, 10
_MONTHS = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
]  # fmt: skip
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


class _Slots(NamedTuple):
    """The division of a cycle into months, weekdays or hours."""

    n_slots: int
    max_step: int  # A longer step between the values does not resolve the slots.
    min_cycles: float


_SLOTS: dict[Cycle, _Slots] = {
    "year": _Slots(12, 31 * DAY, 0.95),
    "week": _Slots(7, DAY, 2),
    "day": _Slots(24, 3 * HOUR, 2),
}


def describe_calendar(result: Segmentation) -> dict[int, list[Statement]]:
    """State the months, weekdays and hours in which each regime is concentrated, in local time."""
    statements: dict[int, list[Statement]] = {regime: [] for regime in range(result.n_regimes)}
    axes = [recording.axis for recording in result.recordings.collections]
    if not all(axis.is_dated for axis in axes):
        return statements
    # A random sample, because a stride could alias with a cycle.
    n_steps = int(result.ends[-1])
    steps = np.random.default_rng(0).choice(n_steps, min(n_steps, _MAX_SAMPLE_STEPS), False)
    segments = np.searchsorted(result.segment_arrays.starts, steps, side="right") - 1
    labels = result.segment_arrays.regimes[segments]
    dates = np.concatenate([np.asarray(axis.dates) for axis in axes])[steps[labels >= 0]]
    labels = labels[labels >= 0]
    for cycle, slots in _SLOTS.items():
        duration = n_steps * axes[0].step
        if axes[0].step > slots.max_step or duration < slots.min_cycles * CYCLE_LENGTHS[cycle]:
            continue
        cells = labels * slots.n_slots + _compute_slot_indices(dates, cycle)
        counts = np.bincount(cells, minlength=result.n_regimes * slots.n_slots).reshape(
            -1, slots.n_slots
        )
        for regime, members in enumerate(counts):
            n_segments = int((result.segment_arrays.regimes == regime).sum())
            statements[regime] += _describe_interval(
                members, counts.sum(axis=0) - members, cycle, n_segments
            )
    return statements


def _compute_slot_indices(dates: Array, cycle: Cycle) -> Array:
    if cycle == "year":
        return np.asarray(dates.astype("M8[M]").astype(int) % 12)
    if cycle == "week":
        return np.asarray((to_ticks(dates) // DAY + 3) % 7)  # The Unix epoch is a Thursday.
    return np.asarray(to_ticks(dates) // HOUR % 24)


def _describe_interval(
    members: Array, rest: Array, cycle: Cycle, n_segments: int
) -> list[Statement]:
    """Describe the cyclic interval of slots that best separates the two arrays of counts."""
    if not members.any() or not rest.any():
        return []
    offsets = np.arange(len(members))
    # Entry (first, extent) sums the slots from first to first + extent.
    member_sums, rest_sums = (
        counts[(offsets[:, None] + offsets) % len(members)].cumsum(1) for counts in (members, rest)
    )
    margins = member_sums / members.sum() - rest_sums / rest.sum()
    # Among equal intervals, the shortest has no empty slots at its ends.
    first, extent = divmod(int((margins - 1e-9 * offsets).argmax()), len(members))
    member_count, rest_count = member_sums[first, extent], rest_sums[first, extent]
    is_chance = (
        member_count < _MIN_FILL * (member_count + rest_count) and n_segments < _MIN_SEGMENTS
    )
    support = member_count / members.sum()
    is_common_outside = members.sum() - member_count > rest.sum() - rest_count
    is_weak = support < _MIN_SUPPORT or margins[first, extent] < _MIN_SUPPORT_MARGIN
    if is_chance or is_common_outside or is_weak:
        return []
    last = (first + extent) % len(members)
    if cycle == "day":
        phrase = f"from {first:02}:00 to {last + 1:02}:00"
    else:
        names, preposition = (_MONTHS, "in") if cycle == "year" else (_WEEKDAYS, "on")
        phrase = (
            f"from {names[first]} to {names[last]}" if extent else f"{preposition} {names[first]}"
        )
    supports = format_percent(support), format_percent(rest_count / rest.sum())
    evidence = f"{supports[0]} of its time, {supports[1]} of the rest's"
    return [Statement("", f"Mostly {phrase}", evidence)]
