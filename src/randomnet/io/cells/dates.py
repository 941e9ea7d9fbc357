"""Parse dates from text, and build them from calendar fields."""

from collections.abc import Callable

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import MONTHS, WEEKDAYS
from randomnet.io.cells.time_formats import COMPACT_FORMAT, DATE_FORMATS
from randomnet.series.grid import Timestamps
from randomnet.series.storage import Array

# Replacements that make every captured group parse as a float.
_NUMERIC_SUBSTITUTIONS = {
    "am": "0",
    "pm": "12",
    "+": "1",
    "-": "-1",
    "z": "0",
    "utc": "0",
    "gmt": "0",
    ",": ".",
}
_NAT = np.datetime64("NaT", "us")
_ISO_FORMAT_BY_LENGTH = {10: "%Y-%m-%d", 16: "%Y-%m-%d %H:%M", 19: "%Y-%m-%d %H:%M:%S"}


# Formats the location of a row for an error message, such as "sales.csv, line 7".
type RowLocator = Callable[[int], str]


def parse_dates(texts: pl.Series, locate_row: RowLocator, day_first: bool | None) -> Timestamps:
    """Parse dates in any mixture of the supported formats, with NaT for invalid cells."""
    if texts.str.contains(r"^\d{4}-\d\d-\d\d").all():  # fast path for ISO 8601
        iso_format = _ISO_FORMAT_BY_LENGTH.get(len(texts[0]), "%Y-%m-%d %H:%M:%S%.f")
        iso_texts = texts.str.replace("t", " ", literal=True)
        parsed = iso_texts.str.to_datetime(iso_format, time_unit="us", strict=False, cache=False)
        if not parsed.has_nulls():
            return Timestamps(parsed.to_numpy())

    local = np.full(len(texts), _NAT)
    offset_seconds = np.full(len(texts), np.nan)
    for pattern in (*DATE_FORMATS, COMPACT_FORMAT):
        if not np.isnat(local).any():
            break
        rows = np.flatnonzero(np.isnat(local) & texts.str.contains(pattern).to_numpy())
        if not len(rows):
            continue
        fields = extract_fields(texts.gather(rows), pattern)
        if "first" in fields:  # the only format in which day and month are ambiguous
            if day_first is None:
                day_first = _infer_day_first(fields, texts.gather(rows), locate_row(rows[0]))
            fields["day"] = fields["first" if day_first else "middle"]
            fields["month"] = fields["middle" if day_first else "first"]
        local[rows] = build_datetimes(fields)
        if "sign" in fields:
            minutes = fields["offset_hour"] * 60 + np.nan_to_num(fields["offset_minute"])
            seconds = fields["sign"] * minutes * 60
            offset_seconds[rows] = np.where(np.isnan(seconds), fields["utc"], seconds)
    has_offset = ~np.isnan(offset_seconds)
    if not has_offset.any():
        return Timestamps(local)
    if (is_naive := ~has_offset & ~np.isnat(local)).any():
        row = int(is_naive.argmax())
        raise InputError(
            f"{locate_row(row)}: {texts[row]!r} has no time zone, but other timestamps have one. "
            "Use one format for all of them."
        )
    return Timestamps(local - to_timedelta(np.nan_to_num(offset_seconds)), local)


def extract_fields(texts: pl.Series, pattern: str) -> dict[str, Array]:
    """Return the named groups of ``pattern`` as floats, with NaN where a group is absent."""
    fields = {}
    for group in texts.str.extract_groups(pattern).struct.unnest():
        if group.name == "month_name":
            fields["month"] = parse_calendar_names(group)
        else:
            digits = group.str.replace_many(_NUMERIC_SUBSTITUTIONS)
            fields[group.name] = digits.cast(pl.Float64, strict=False).to_numpy()
    return fields


def parse_calendar_names(texts: pl.Series) -> Array:
    names = texts.str.strip_suffix(".")
    return names.replace_strict(MONTHS | WEEKDAYS, return_dtype=pl.Float64).to_numpy()


def _infer_day_first(fields: dict[str, Array], texts: pl.Series, location: str) -> bool:
    first, middle = fields["first"], fields["middle"]
    n_day_first, n_month_first = np.count_nonzero(first > 12), np.count_nonzero(middle > 12)
    if n_day_first or n_month_first or (first == middle).all():
        return bool(n_day_first > n_month_first)
    # Across several years, 01/02 and 01/03 are monthly dates, not the first days of each January.
    if len(np.unique(fields["year"])) > 1 and (first == 1).all() != (middle == 1).all():
        return bool((first == 1).all())
    example = texts[int((first != middle).argmax())]
    raise InputError(
        t"{location}: dates such as {example!r} could be day-first or month-first. "
        t"Pass {Parameter('day_first', True)} or {Parameter('day_first', False)}."
    )


def build_datetimes(fields: dict[str, Array]) -> Array:
    """Build ``datetime64[us]`` values from calendar fields, with NaT for invalid dates."""
    year = fields["year"]
    year = np.where(year < 100, year + np.where(year < 69, 2000, 1900), year).astype(int)
    ones = np.ones(len(year))
    month = fields.get("month", 3 * fields.get("quarter", ones) - 2).astype(int)
    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + np.nan_to_num(fields.get("day", ones) - 1).astype("m8[D]")
    is_valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    if "week" in fields:
        first_monday = np.busday_offset(days + np.timedelta64(3, "D"), 0, "backward", "Mon")
        days = first_monday + (fields["week"] - 1).astype("m8[W]")
        is_valid &= fields["week"] <= 53
    seconds = compute_seconds(fields) * ones
    is_valid &= (seconds <= 86400) & ~(fields.get("minute", ones) > 59)
    return np.where(is_valid, days + to_timedelta(seconds), _NAT)


def compute_seconds(fields: dict[str, Array]) -> Array:
    days, hour, minute, second = (
        np.nan_to_num(fields.get(name, 0)) for name in ("days", "hour", "minute", "second")
    )
    if "meridiem" in fields:
        hour = np.where(np.isnan(fields["meridiem"]), hour, hour % 12 + fields["meridiem"])
    return np.asarray((days * 24 + hour) * 3600 + minute * 60 + second)


def to_timedelta(seconds: Array) -> Array:
    return np.asarray(np.round(seconds * 1e6).astype("m8[us]"))
