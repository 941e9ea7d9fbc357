"""Detect column names that denote time steps: dates, times of day, months, or t0, t1, t2."""

import re
from collections import defaultdict
from collections.abc import Sequence, Set
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from randomnet.io.cells.names import (
    MONTHS,
    WEEKDAYS,
    is_quantity_name,
    is_time_name,
    score_id_name,
    split_words,
)
from randomnet.io.cells.time_formats import (
    CALENDAR_NAME_PATTERN,
    CLOCK_PATTERN,
    DATE_PATTERN,
    DURATION_PATTERN,
)
from randomnet.io.cells.timestamps import SERIAL_DATE_EPOCH, is_serial_date_range

# Slots per day, by column count. 25, 50 and 100 include the extra hour when daylight saving ends.
SLOTS_PER_DAY = {25: 24, 50: 48, 100: 96} | {n: n for n in (24, 48, 96, 144, 288, 1440)}

_LAST_NUMBER_PATTERN = r"^(.*?)(\d+(?:\.\d+)?)(\D*)$"
_HOURS_AND_MINUTES_PATTERN = r"^([0-9]{1,4}) ?h ?([0-5][0-9]) ?(?:m|min)?$"
_PREFIXED_PATTERN = r"^(\D*?)(\d.*)$"


class StepColumns(NamedTuple):
    """The columns that are time steps, ordered by channel and then by step.

    Attributes
    ----------
    columns : list of str
    timestamps : list of str or None
        The unparsed time of each step, or None if only their order is known.
    channels : tuple of str
    role : {"time", "series", "number"}
        "time" if the names can only be times, "series" for names such as meter_1 and meter_2, and
        "number" if they could be either.
    kind : {"number", "date", "clock", "name", "duration"}
        The format of ``timestamps``; "name" is a month or weekday name.
    prefix : str
        The text that precedes the time in each name.
    """

    columns: list[str]
    timestamps: list[str] | None = None
    channels: tuple[str, ...] = ()
    role: Literal["time", "series", "number"] = "number"
    kind: str = "number"
    prefix: str = ""

    @property
    def length(self) -> int:
        """The number of steps per channel."""
        return len(self.columns) // max(len(self.channels), 1)


def find_step_columns(names: Sequence[str], text_columns: Set[str]) -> StepColumns | None:
    """Return the largest group of column names that differ only in a time or a number.

    Parameters
    ----------
    names : sequence of str
    text_columns : set of str
        The columns that contain text. Groups that consist mostly of them, such as flags next to
        the values, are skipped.

    Returns
    -------
    StepColumns or None
        Groups with the same times as the largest become channels. None if no group dominates.
    """
    groups = {
        key: group
        for key, group in _group_names(names).items()
        if len(text_columns & {*group.values()}) * 2 <= len(group)
    }
    for group in groups.values():  # V1 may contain the ids, and V2 the first step
        if (first_time := next(iter(group))) and group[first_time] == names[0] in text_columns:
            del group[first_time]
    (kind, prefix, suffix), largest = max(
        groups.items(), key=lambda item: len(item[1]), default=(("", "", ""), {})
    )
    has_affix = bool(prefix or suffix)
    if len(largest) < (2 if kind in ("date", "clock") or not has_affix else 3):
        return None
    channel_groups = {key: group for key, group in groups.items() if group.keys() == largest.keys()}
    n_unmatched = sum(
        len(group) for key, group in groups.items() if key not in channel_groups and len(group) > 2
    )
    if n_unmatched * 2 > len(largest) * len(channel_groups):
        return None
    prefix_words = split_words(prefix)
    # Names such as "Jan 5" and "01-05" are one sequence of days, not a channel per month.
    is_month_prefix = len(prefix) > 2 and (not prefix_words or prefix_words[0] in MONTHS)
    if is_month_prefix and len(channel_groups) > 1:
        return None

    channels = tuple(f"{head}{tail}".strip(" _-.") or "value" for _, head, tail in channel_groups)
    if len(set(channels)) < len(channels):
        return None
    if len(channels) == 1 and not is_quantity_name(channels[0]):
        channels = ()
    columns = [group[time] for group in channel_groups.values() for time in largest]
    steps = StepColumns(columns, None, channels, "time", kind, prefix)
    return _resolve_timestamps(steps, list(largest), has_affix)


def _resolve_timestamps(steps: StepColumns, times: list[str], has_affix: bool) -> StepColumns:
    """Set the timestamps, role and kind of ``steps`` from the ``times`` in its column names."""
    kind, role, prefix_words = steps.kind, steps.role, split_words(steps.prefix)
    is_years = kind == "number" and all(re.fullmatch(r"(18|19|20)\d\d", time) for time in times)
    has_time_prefix = prefix_words and len(prefix_words[-1]) > 2 and is_time_name(prefix_words[-1])
    if kind in ("number", "duration") and not has_time_prefix:
        role = "series" if score_id_name(steps.prefix) else "number"
    if kind == "number" and not has_affix:
        numbers = [float(time) for time in times]
        deltas = [current - previous for previous, current in pairwise(numbers)]
        is_contiguous = max(numbers) - min(numbers) == len(numbers) - 1
        if is_serial_date_range(numbers):
            dates = SERIAL_DATE_EPOCH + np.array(numbers, int).astype("m8[D]")
            kind, times = "date", list(map(str, dates))
        elif not (is_years or is_contiguous or min(deltas) > 0 or max(deltas) < 0):
            role = "series"
    if kind == "clock" and re.fullmatch("0?0:00(:00)?", times[-1]) and times[0] < times[1]:
        times[-1] = "24:00"
    timestamps = None if kind == "name" and _is_wrapped_cycle(times) else times
    return steps._replace(timestamps=timestamps, role=role, kind="date" if is_years else kind)


def _group_names(names: Sequence[str]) -> dict[tuple[str, str, str], dict[str, str]]:
    """Group names by (kind, prefix, suffix). Each group maps a time to its column name."""
    texts = pl.Series(names, dtype=pl.String).str.replace(r"\s*\[.*\]$", "").str.strip_chars()
    if 24 <= len(texts) < 5000:
        texts = _normalize_day_slots(texts)
    if len(indices := texts.str.contains(_HOURS_AND_MINUTES_PATTERN).arg_true()):
        parts = texts[indices].str.extract_groups(_HOURS_AND_MINUTES_PATTERN).struct.unnest()
        minutes = parts["1"].cast(int) * 60 + parts["2"].cast(int)
        texts = texts.scatter(indices, minutes.cast(str) + "min")
    prefixes, unprefixed = texts.str.extract_groups(_PREFIXED_PATTERN).struct.unnest()
    unsuffixed, suffixes = texts.str.extract_groups(r"^(.*\d)([ _]\D+)$").struct.unnest()
    word_prefixes, last_words = texts.str.extract_groups(r"(?s)^(.*?)(\pL+\.?)$").struct.unnest()
    number_prefixes, numbers, number_suffixes = (
        texts.str.to_lowercase().str.extract_groups(_LAST_NUMBER_PATTERN).struct.unnest()
    )
    empty = texts.str.head(0)
    rules = (  # kind, prefix, suffix, time and the time's pattern; the first match applies
        ("date", empty, empty, texts, DATE_PATTERN),
        ("date", prefixes, empty, unprefixed, DATE_PATTERN),
        ("clock", prefixes, empty, unprefixed, CLOCK_PATTERN),
        ("date", empty, suffixes, unsuffixed, DATE_PATTERN),
        ("name", word_prefixes, empty, last_words, CALENDAR_NAME_PATTERN),
        ("duration", prefixes.str.to_lowercase(), empty, unprefixed, DURATION_PATTERN),
        ("number", empty, empty, texts.str.replace(",", "."), r"^-?\d+(\.\d+)?(e[-+]?\d+)?$"),
        ("number", number_prefixes, number_suffixes, numbers, ""),
    )
    match_by_index: dict[int, tuple[str, ...]] = {}
    for kind, *fields, pattern in rules:
        if len(indices := fields[-1].str.contains(pattern).arg_true()):
            for index, *match in zip(indices, *(field[indices] for field in fields), strict=True):
                match_by_index.setdefault(index, (kind, *match))
    groups: dict[tuple[str, str, str], dict[str, str]] = defaultdict(dict)
    for index, (kind, prefix, suffix, time) in sorted(match_by_index.items()):
        groups[kind, prefix, suffix][time] = names[index]
    for kind, prefix, _ in list(groups):  # a duration of 0 may have no unit
        if kind == "duration" and list(groups.get(("number", prefix, ""), ())) == ["0"]:
            groups[kind, prefix, ""] = groups.pop(("number", prefix, "")) | groups[kind, prefix, ""]
    return groups


def _normalize_day_slots(texts: pl.Series) -> pl.Series:
    """Rewrite a full day of slot names, such as 0.5, 00h30, kwh_00_30 or 0-1, as H:MM."""
    templates = texts.str.replace_all(r"[0-9]+", "#")
    for template, count in templates.alias("template").value_counts().rows():
        if template.count("#") > 1 and SLOTS_PER_DAY.get(count) == count:
            indices = (templates == template).arg_true()
            names = texts.gather(indices)
            if names.str.contains(DATE_PATTERN).all() and not names.str.contains(r"\D00\D").any():
                continue  # 24 day-first dates also start with the numbers 1 to 24.
            hours = names.str.extract(r"([0-9]+)").cast(pl.Float64).to_numpy()
            # A slot is named after either its start or its end.
            for minutes in (np.arange(count) + np.array([[0], [1]])) * 1440 // count:
                if np.array_equal(minutes[:-1] // 60, hours[:-1]):
                    affixes = template.partition("#")[0] + template.rpartition("#")[2]
                    slots = [f"{affixes}{minute // 60}:{minute % 60:02}" for minute in minutes]
                    texts = texts.scatter(indices, slots)
    return texts


def _is_wrapped_cycle(names: list[str]) -> bool:
    """Return whether consecutive month or weekday names wrap around, as in April to March."""
    keys = [name.lower().removesuffix(".") for name in names]
    period = 12 if keys[0] in MONTHS else 7
    numbers = [(MONTHS | WEEKDAYS)[key] for key in keys]
    return {current - previous for previous, current in pairwise(numbers)} - {1} == {1 - period}
