"""Select the columns that define each row's time."""

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import (
    CALENDAR_PARTS,
    get_calendar_part,
    is_interval_end_name,
    is_time_name,
    score_id_name,
    split_words,
)
from randomnet.io.schema.profile import ColumnProfile
from randomnet.io.table import format_name_list


def infer_time_columns(sample: ColumnProfile) -> list[str]:
    """Return a date with its time of day, or else calendar parts and a step counter."""
    dates = [name for name in sample.select_columns("date") if score_id_name(name) < 3]
    time_named = list(filter(is_time_name, sample.select_columns("number", "text")))
    if measured := [name for name in time_named if _is_measured_homonym(sample, name, dates)]:
        remaining = [name for name in time_named if name not in measured]
        time_named = remaining if remaining or dates else time_named
    dates, time_named, clocks = map(
        _drop_interval_ends, (dates, time_named, sample.select_columns("clock"))
    )
    time_named = [
        name for name in time_named if sample.is_ordinal(name) or not get_calendar_part(name)
    ]
    parts = {part: name for name in reversed(time_named) if (part := get_calendar_part(name))}
    numeric_dates = [  # such as 20240131, or Unix times
        name
        for name in time_named
        if "date" in "".join(split_words(name)) or split_words(name)[-1] == "timestamp"
    ]
    counters = [name for name in time_named if get_calendar_part(name) not in ("hour", "minute")]
    dates = [name for name in dates if not _is_date_attribute(sample, name, counters)]
    others = [name for name in time_named if name not in parts.values()]
    if dates or numeric_dates:
        date = _select_finest(sample, dates or numeric_dates)
        intraday = clocks[:1] or [parts[part] for part in ("hour", "minute") if part in parts]
        intraday = intraday or [name for name in others if name not in numeric_dates][:1]
        is_sufficient = sample.has_time_of_day(date) or sample.has_dependency([date], *intraday)
        return [date] if is_sufficient else [date, *intraday]

    if "day" in parts and "month" in parts:
        parts.pop("week", None)
    elif "week" in parts:
        parts.pop("month", None)
    if parts.keys() & {"month", "week"}:
        parts.pop("quarter", None)
    part_columns = [parts[part] for part in CALENDAR_PARTS if part in parts]
    if not (others or clocks):
        return part_columns
    finest = _select_finest(sample, others + clocks)
    return [finest] if sample.has_dependency([finest], *part_columns) else [*part_columns, finest]


def _is_date_attribute(sample: ColumnProfile, date: str, time: list[str]) -> bool:
    """Return whether ``date`` is constant per series while ``time`` varies."""
    if not time or not (sample.is_complete or sample.count_unique(date) > 1):
        return False
    labels = sample.label_columns
    return any(
        sample.has_dependency(ids, date)
        and sample.count_unique(*ids) <= sample.n_rows / 2
        and sample.is_key(*ids, *time)
        for ids in ([labels] if sample.explicit_ids else [[name] for name in labels])
    )


def _select_finest(sample: ColumnProfile, names: list[str]) -> str:
    """Return the time column that determines the others, or else the one with a plain name."""
    if len(names) == 1:
        return names[0]
    finest = max(names, key=sample.count_unique)
    if sample.has_dependency([finest], *names):
        return finest
    canonical_names = [
        name for name in names if split_words(name) in (("date",), ("time",), ("timestamp",))
    ]
    if len(canonical_names) == 1:
        return canonical_names[0]
    raise InputError(
        t"{sample.table.name}: any of {format_name_list(names)} could be the time. "
        t"Select one with {Parameter('time')}."
    )


def _is_measured_homonym(sample: ColumnProfile, name: str, dates: list[str]) -> bool:
    """Return whether a column such as T or HR is a measurement, given the other columns."""
    if not (dates or len(name) <= 2) or not sample.is_fluctuating(name):
        return False
    # In shuffled rows a time fluctuates too, but it repeats and is needed for the rows' key.
    keys = [
        *sample.label_columns,
        *dates,
        *(other for other in sample.names if is_time_name(other) and other != name),
    ]
    return sample.is_key(*keys)


def _drop_interval_ends(names: list[str]) -> list[str]:
    """Drop the columns that denote the end of an interval, unless no others remain."""
    return [name for name in names if not is_interval_end_name(name)] or names
