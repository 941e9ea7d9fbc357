"""Columns that describe days rather than series, such as holidays, as attributes of split days."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from randomnet.io.cells.timestamps import parse_timestamps
from randomnet.io.reshape.factorize import Factorizer, build_attribute_table
from randomnet.io.schema.proposal import Schema
from randomnet.io.settings import Settings
from randomnet.io.table import cast_to_text
from randomnet.series.collection import SeriesCollection
from randomnet.series.periods import detect_calendar

# A column with more distinct values, such as the date itself, is not a kind of day.
_MAX_DAY_TYPES = 50


def add_day_attributes(
    data: SeriesCollection, schemas: Sequence[Schema], unused: Sequence[str], settings: Settings
) -> SeriesCollection:
    """Add those ``unused`` columns that have one value on each day, if the series are days.

    This reads the time columns again, and stops once no candidate is left.
    """
    calendar = detect_calendar(data.id_table) if unused else None
    if calendar is None or calendar.period != "day" or not all(item.time for item in schemas):
        return data
    names = [
        name
        for name in unused
        if all(
            name in item.table.head and not item.table.head[name].dtype.is_nested()
            for item in schemas
        )
    ]
    day_values: dict[str, list[pl.DataFrame]] = {name: [] for name in names}
    for schema in schemas:
        factorizer = Factorizer(schema.time)
        time_values = _collect_time_values(schema, factorizer, names)
        if not (names := list(time_values)):
            return data
        timestamps = parse_timestamps(
            factorizer.distinct, factorizer.format_location, settings.day_first, False
        )
        local = timestamps.instants if timestamps.local is None else timestamps.local
        if local.dtype.kind != "M":
            return data
        days = pl.Series(local.astype("M8[D]"))
        for name, pairs in time_values.items():
            day_values[name].append(pairs.with_columns(time=days.gather(pairs["time"])))
    columns = []
    for name in names:
        pairs = pl.concat(day_values[name]).unique()
        is_shared = 2 * pairs["value"].n_unique() <= len(np.unique(calendar.dates))
        if is_shared and not pairs["time"].is_duplicated().any():
            days = pl.Series(name, calendar.dates)
            columns.append(days.replace_strict(pairs["time"], pairs["value"], default=None))
    if (table := build_attribute_table(columns)) is None:
        return data
    return replace(
        data, attributes=table if data.attributes is None else data.attributes.hstack(table)
    )


def _collect_time_values(
    schema: Schema, factorizer: Factorizer, names: Sequence[str]
) -> dict[str, pl.DataFrame]:
    """Return the distinct (time code, value) pairs of each column that time alone determines."""
    empty = pl.DataFrame(schema={"time": pl.Int32, "value": pl.String})
    time_values = dict.fromkeys(names, empty)
    for batch in schema.table.iter_batches([*schema.time, *names]) if names else ():
        has_time = [cast_to_text(batch.frame[name]).fill_null("") != "" for name in schema.time]
        timed_batch = batch.filter_rows(np.all(has_time, axis=0))
        if timed_batch.frame.is_empty():
            continue
        codes = pl.Series(factorizer.encode_batch(timed_batch), dtype=pl.Int32)
        for name, previous in list(time_values.items()):
            cells = pl.DataFrame({"time": codes, "value": cast_to_text(timed_batch.frame[name])})
            pairs = time_values[name] = pl.concat(
                [previous, cells.filter(pl.col("value") != "")]
            ).unique()
            if pairs["value"].n_unique() > _MAX_DAY_TYPES or pairs["time"].is_duplicated().any():
                del time_values[name]
        if not time_values:
            break
    return time_values
