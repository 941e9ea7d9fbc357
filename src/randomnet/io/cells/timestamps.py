"""Parse timestamps in common date, time and period formats."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from randomnet._typing import BoolArray
from randomnet.errors import InputError, Parameter
from randomnet.io.cells.dates import (
    RowLocator,
    build_datetimes,
    compute_seconds,
    extract_fields,
    parse_calendar_names,
    parse_dates,
    to_timedelta,
)
from randomnet.io.cells.names import (
    CALENDAR_PARTS,
    get_calendar_part,
    is_time_name,
    split_words,
)
from randomnet.io.cells.time_formats import (
    CALENDAR_NAME_PATTERN,
    CLOCK_FORMAT,
    CLOCK_PATTERN,
    COMPACT_FORMAT,
    DATE_PATTERN,
    DURATION_PATTERN,
    FISCAL_YEAR_FORMAT,
    FREQUENCY_PATTERNS,
    HOURS_PER_UNIT,
    NUMBERED_PATTERN,
)
from randomnet.io.table import cast_to_text
from randomnet.series.calendar import MINUTE, SECOND, to_ticks
from randomnet.series.grid import Timestamps
from randomnet.series.storage import Array

SERIAL_DATE_EPOCH = np.datetime64("1899-12-30")  # day 0 in spreadsheets


def parse_timestamps(
    parts: pl.DataFrame, locate_row: RowLocator, day_first: bool | None, is_ordered: bool = False
) -> Timestamps:
    """Parse one time column, or combine several: date and hour, or year, month and day.

    Parameters
    ----------
    parts : polars.DataFrame
        The time columns. Callers pass each distinct timestamp once.
    locate_row : callable
        Formats the location of a row index for error messages.
    day_first : bool or None
        Whether 01/02/2024 is 1 February. None infers it from the other dates.
    is_ordered : bool
        Whether the rows are in the order of one series that has every timestamp.

    Returns
    -------
    timestamps
        One per row: ``datetime64[us]`` for dates, and floats for other times.
    """
    if parts.width == 1:
        parsed = _parse_column(parts.to_series(), locate_row, day_first)
        if parsed.unit == "h" and _crosses_midnight(parts.to_series(), parsed.instants, is_ordered):
            hours = parsed.instants
            return parsed._replace(instants=hours + 24 * (hours < hours[0]))
    else:
        parsed = _combine_columns(parts, locate_row, day_first)
    if parsed.local is not None or parsed.instants.dtype.kind != "M":
        return parsed
    # A spreadsheet column filled by adding 1/24 accumulates milliseconds of rounding error.
    drift = (to_ticks(parsed.instants) + SECOND // 2) % SECOND - SECOND // 2
    rounded = parsed.instants - drift.astype("m8[us]")
    if np.ptp(drift) and (
        np.abs(drift).max() < SECOND / 20 or not (to_ticks(rounded) % MINUTE).any()
    ):
        return Timestamps(rounded) if len(np.unique(rounded)) * 2 > len(rounded) else parsed
    return parsed


def is_serial_date_range(numbers: Sequence[float]) -> bool:
    """Return whether numbers are spreadsheet serial dates in 1990-2040 at a common frequency."""
    day_deltas = ({1, 2, 3, 4}, {7}, {*range(28, 34)}, {*range(89, 94)}, {365, 366})
    is_regular = any(map(set(np.abs(np.diff(numbers))).issubset, day_deltas))
    return len(numbers) > 2 and is_regular and min(numbers) > 32_873 and max(numbers) < 51_137


def _crosses_midnight(cells: pl.Series, hours: Array, is_ordered: bool) -> bool:
    """Return whether times of day increase except at one midnight, as from 22:00 to 06:00."""
    deltas = np.diff(hours)
    if len(hours) < 3 or hours.max() >= 24 or (deltas < 0).sum() != 1 or hours[-1] >= hours[0]:
        return False
    if cells.dtype == pl.Duration or cast_to_text(cells).str.contains(DURATION_PATTERN).any():
        return False
    # The same order results if the first series starts late. The longest pause decides then.
    midnight_interval, pause = 24 + deltas.min(), hours[0] - hours[-1]
    return bool(
        midnight_interval < pause - 1e-6 or (is_ordered and midnight_interval < pause + 1e-6)
    )


def _decode_hours_and_minutes(numbers: Array) -> Array | None:
    """Convert HHMM integers, such as 30 and 2330, to hours. None if they are not such times."""
    hours, minutes = np.divmod(numbers, 100)
    is_valid = (numbers >= 0) & (numbers <= 2400) & (minutes < 60) & (numbers % 1 == 0)
    return hours + minutes / 60 if is_valid.all() and hours.any() else None


def _normalize_calendar_fields(fields: dict[str, Array]) -> None:
    """Apply the conventions of weather files to ``fields``, in place."""
    if "minute" in fields and (fields["minute"] == 60).all():  # the interval's length
        del fields["minute"]
    if "hour" in fields and (hours := _decode_hours_and_minutes(fields["hour"])) is not None:
        fields["hour"] = hours
    # A typical meteorological year takes each month from another year.
    if {"month", "day", "hour"} <= fields.keys():
        year_deltas = np.diff(fields["year"])
        day_of_year = fields["month"] * 31 + fields["day"] + fields["hour"] / 25
        if (year_deltas < 0).any() and (np.diff(day_of_year) > 0).all():
            has_leap_day = ((fields["month"] == 2) & (fields["day"] == 29)).any()
            fields["year"] = np.full_like(fields["year"], 2000 if has_leap_day else 2001)


def _combine_columns(
    parts: pl.DataFrame, locate_row: RowLocator, day_first: bool | None
) -> Timestamps:
    units = [get_calendar_part(name) for name in parts.columns]
    if len(set(units)) == parts.width and "year" in units and None not in units:
        fields = {
            str(unit): _parse_column(cells, locate_row, None).instants
            for unit, cells in zip(units, parts, strict=True)
        }
        if "week" in fields or ("day" in fields and "month" not in fields):
            # Conventions for week numbers and days of the year differ, but sort identically.
            return _rank_rows([fields[unit] for unit in CALENDAR_PARTS if unit in fields])
        _normalize_calendar_fields(fields)
        datetimes = build_datetimes(fields)
        texts = pl.select(pl.concat_str(map(cast_to_text, parts), separator=" ")).to_series()
        _check_parsed(~np.isnat(datetimes), texts, locate_row)
        return Timestamps(datetimes)

    parsed = [_parse_column(cells, locate_row, day_first) for cells in parts]
    columns = [timestamps.instants for timestamps in parsed]
    dates = [column for column in columns if column.dtype.kind == "M"]
    hours = []
    for cells, (column, _, _, parsed_unit), unit in zip(parts, parsed, units, strict=True):
        if column.dtype.kind == "M":
            continue
        if (
            _is_clock_name(cells.name)
            and (decoded := _decode_hours_and_minutes(column)) is not None
        ):
            hours.append(column if parsed_unit else decoded)
        elif unit in ("hour", "minute"):
            hours.append(column / (60 if unit == "minute" and not parsed_unit else 1))
        elif cast_to_text(cells).str.strip_chars().str.contains(CLOCK_PATTERN).all() or (
            parsed_unit and _is_clock_name(cells.name)
        ):
            hours.append(column)
    if len(dates) == 1 and len(hours) == parts.width - 1:
        return Timestamps(dates[0] + to_timedelta(np.sum(hours, axis=0) * 3600))
    return _rank_rows(columns)  # such as day and slot, whose units are unknown


def _is_clock_name(name: str) -> bool:
    words = split_words(name)
    return get_calendar_part(name) == "hour" or words[-1:] in (("time",), ("zeit",), ("hhmm",))


def _rank_rows(columns: list[Array]) -> Timestamps:
    """Return the dense lexicographic rank of each row, given the coarsest column first."""
    table = np.column_stack([column.astype(float) for column in columns])
    return Timestamps(np.unique(table, axis=0, return_inverse=True)[1].ravel().astype(float))


def _parse_column(cells: pl.Series, locate_row: RowLocator, day_first: bool | None) -> Timestamps:
    if cells.dtype in (pl.Date, pl.Datetime):
        zone = getattr(cells.dtype, "time_zone", None)
        local = cells.dt.replace_time_zone(None).to_numpy().astype("M8[us]") if zone else None
        return Timestamps(cells.to_numpy().astype("M8[us]"), local, zone)
    if cells.dtype == pl.Duration:
        return Timestamps(cells.dt.total_microseconds().to_numpy() / 3.6e9, unit="h")

    texts = cast_to_text(cells).str.strip_chars().str.to_lowercase().fill_null("")
    numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    numbers = numbers.set(~numbers.is_finite().fill_null(False), None)
    if numbers.has_nulls():
        if (years := _parse_fiscal_years(texts)) is not None:
            return Timestamps(years)
        _check_single_frequency(texts, locate_row)
    if numbers.null_count() * 2 < len(texts):
        _check_parsed(numbers.is_not_null().to_numpy(), cells, locate_row)
        is_padded = (
            len(texts[0]) == 4 and numbers.lt(1000).any() and texts.str.len_bytes().eq(4).all()
        )
        hours = _decode_hours_and_minutes(numbers.to_numpy()) if is_padded else None
        if hours is not None and _is_clock_name(cells.name):
            return Timestamps(hours, unit="h")
        return _decode_numbers(numbers)
    if (is_clock := texts.str.contains(CLOCK_PATTERN)).sum() * 2 > len(texts):
        _check_parsed(is_clock.to_numpy(), cells, locate_row)
        return Timestamps(compute_seconds(extract_fields(texts, CLOCK_FORMAT)) / 3600, unit="h")
    if texts.str.contains(CALENDAR_NAME_PATTERN).all():
        return Timestamps(parse_calendar_names(texts))
    head = texts.head(100)
    if not any(head.str.contains(pattern).any() for pattern in (DATE_PATTERN, COMPACT_FORMAT)):
        groups = texts.str.extract_groups(NUMBERED_PATTERN).struct.unnest()
        if not groups["2"].has_nulls() and groups.drop("2").n_unique() == 1:
            return Timestamps(groups["2"].cast(pl.Float64).to_numpy())
        durations = texts.replace("0", "0h")
        _, amounts, units = durations.str.extract_groups(DURATION_PATTERN).struct.unnest()
        if not units.has_nulls():
            unit_hours = units.replace_strict(HOURS_PER_UNIT, return_dtype=pl.Float64)
            return Timestamps((unit_hours * amounts.cast(pl.Float64)).to_numpy(), unit="h")
    parsed = parse_dates(texts, locate_row, day_first)
    _check_parsed(~np.isnat(parsed.instants), cells, locate_row)
    return parsed


def _parse_fiscal_years(texts: pl.Series) -> Array | None:
    """Return the first years, if all texts span two consecutive years as 2001-02 does."""
    if len(texts[0]) > 12 or not texts.head(1).str.contains(FISCAL_YEAR_FORMAT).all():
        return None
    fields = extract_fields(texts, FISCAL_YEAR_FORMAT)
    is_consecutive = (fields["next_year"] - fields["year"]) % 100 == 1
    return fields["year"] if is_consecutive.all() and np.ptp(fields["year"]) else None


def _check_parsed(is_valid: BoolArray, cells: pl.Series, locate_row: RowLocator) -> None:
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise InputError(
            t"{locate_row(row)}, column {cells.name!r}: {str(cells[row])[:60]!r} is not a time "
            t"like the others. Correct it (the format 2024-01-31 13:00 is always accepted), or "
            t"select a column with {Parameter('time')}."
        )


def _check_single_frequency(texts: pl.Series, locate_row: RowLocator) -> None:
    if not (texts.str.len_bytes() < 10).any():
        return
    first_rows = {
        frequency: matches.arg_true()[0]
        for frequency, pattern in FREQUENCY_PATTERNS.items()
        if (matches := texts.str.contains(pattern)).any()
    }
    if len(first_rows) > 1:
        examples = [f"{frequency} ({texts[row].upper()})" for frequency, row in first_rows.items()]
        raise InputError(
            f"{locate_row(max(first_rows.values()))}: the timestamps mix frequencies, "
            f"{' and '.join(examples)}. Keep the rows of one frequency."
        )


def _decode_numbers(numbers: pl.Series) -> Timestamps:
    """Decode YYYYMMDD, YYYYWW, Unix times and spreadsheet serial dates. Keep other numbers."""
    values = numbers.to_numpy()
    low, high = values.min(), values.max()
    has_time_name, name = is_time_name(numbers.name), "".join(split_words(numbers.name))
    is_weekly = "week" in name or get_calendar_part(numbers.name) == "week"
    if has_time_name and 190_000 <= low <= high <= 209_953:
        years, weeks = np.divmod(values, 100)
        if (
            weeks.max() <= 53
            and not (values % 1).any()
            and (is_weekly or (weeks.max() > 12 and weeks.min() > 0))
        ):
            mondays = build_datetimes({"year": years, "week": weeks})
            # Other conventions than ISO 8601 have a week 0 or 53 in every year.
            is_iso = len(np.unique(mondays)) == len(np.unique(values))
            return Timestamps(mondays) if is_iso else _rank_rows([values])
    if has_time_name and not is_weekly and 190_001 <= low <= high < 2.1e13:
        texts = cast_to_text(numbers)
        if texts.head(100).str.contains(COMPACT_FORMAT).all():
            dates = parse_dates(texts, str, None)
            if not np.isnat(dates.instants).any():
                return dates
    for per_second in (1, 1e3, 1e6, 1e9):
        if has_time_name and 3e8 < low / per_second <= high / per_second < 4.2e9:
            return Timestamps(np.datetime64(0, "us") + to_timedelta(values / per_second))
    if "date" in name and 20_000 < low <= high < 70_000:
        return Timestamps(SERIAL_DATE_EPOCH + to_timedelta(np.round(values * 86400)))
    return Timestamps(values)
