"""Build a collection from tables, with a summary of how they were read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from randomnet.io.cells.names import is_value_name, score_variable_name
from randomnet.io.reshape.long import pivot_observations
from randomnet.io.reshape.scan import TableScanner
from randomnet.io.reshape.wide import read_rows
from randomnet.io.schema.proposal import Schema
from randomnet.io.settings import RESAMPLING_OPTIONS, Settings
from randomnet.io.table import FILE_COLUMN, SERIES_COLUMN, format_name_list, parse_classes
from randomnet.series.calendar import format_times
from randomnet.series.collection import SeriesCollection

_LAYOUT_DESCRIPTIONS = {
    "long": "long",
    "rows": "wide, a series in each row",
    "columns": "wide, a series in each column",
}


def build_collection(name: str, schemas: Sequence[Schema], settings: Settings) -> SeriesCollection:
    """Read tables as one collection.

    Parameters
    ----------
    name : str
        The input's name, for messages and the summary.
    schemas : sequence of Schema
        One for each table.
    settings : Settings

    Returns
    -------
    SeriesCollection
        With the summary in ``reading``, and the options that a prediction repeats in ``binning``.
    """
    scanners = [TableScanner(schema, settings) for schema in schemas]
    for _ in range(2):  # A sentinel value is detected only after a full pass.
        if wide_data := read_rows(name, scanners, settings):
            data, channel_columns, time_notes = wide_data, list[str](), list[str]()
        else:
            data, channel_columns, time_notes = pivot_observations(name, scanners, settings)
        has_new_sentinels = [
            scanner.number_parser.sentinels.detect_sentinels(not scanner.schema.steps, data.values)
            for scanner in scanners
        ]
        if not any(has_new_sentinels):
            break
    data = _extract_classes_and_channel_name(data, schemas[0].table.class_column)
    if settings.split:
        from randomnet.io.reshape.day_attributes import add_day_attributes

        unused = _list_unused_columns(schemas, data, channel_columns)
        data = add_day_attributes(data, schemas, unused, settings)
    summary = _summarize_reading(name, scanners, data, channel_columns, time_notes)
    binning = settings.get_specified(*RESAMPLING_OPTIONS, "align") | data.binning
    if settings.absent == "gap":
        binning["absent"] = "gap"
    return replace(data, reading=summary, binning=binning)


def _extract_classes_and_channel_name(
    data: SeriesCollection, class_column: str | None
) -> SeriesCollection:
    """Move ``class_column`` out of the attributes, and name a generic channel after a constant."""
    if data.attributes is None:
        return data
    attributes = [column for column in data.attributes if column.name != class_column]
    if len(attributes) < data.attributes.width:
        classes = parse_classes(data.attributes[str(class_column)])
        remaining = pl.DataFrame(attributes) if attributes else None
        data = replace(data, classes=classes, attributes=remaining)
    if data.values.shape[1] != 1 or not all(map(is_value_name, data.channels)):
        return data
    for column in attributes:
        if column.dtype != pl.String or "unit" in column.name.lower():
            continue
        text = column[0]
        # An upper-case word, such as FLOW, is a code and not the name of a quantity.
        if (
            text
            and column.n_unique() == 1
            and score_variable_name(column.name, [text] * (not text.isupper()))
        ):
            return replace(data, channels=(text,))
    return data


def _summarize_reading(
    name: str,
    scanners: Sequence[TableScanner],
    data: SeriesCollection,
    channel_columns: list[str],
    time_notes: list[str],
) -> tuple[tuple[str, str], ...]:
    """Return the non-empty (title, text) entries that ``inspect`` and the report display."""
    schemas, schema = [scanner.schema for scanner in scanners], scanners[0].schema
    id_columns = [] if data.id_table is None else data.id_table.columns
    attribute_names = [] if data.attributes is None else data.attributes.columns
    id_source = format_name_list(id_columns) or "row position"
    if id_columns == [SERIES_COLUMN] and schema.layout == "columns":
        id_source = "the column names"
    time_source, time_range = " and ".join(schema.time) or "row order", ""
    if schema.steps is not None:
        span = f"columns {schema.values[0]} to {schema.values[-1]}"
        time_source = " and ".join(
            [*schema.time, span if schema.table.has_header else "column order"]
        )
    if data.times is not None:
        endpoints = " to ".join(format_times(np.asarray(data.axis.local)[[0, -1]]))
        time_range = f"{endpoints} {data.axis.zone_name}".strip()
    channels = format_name_list(data.channels)
    if channel_columns and channel_columns[0] not in schema.channels:
        channels += f" (from {channel_columns[0]})"
    unused = _list_unused_columns(schemas, data, channel_columns)
    skipped_rows = dict.fromkeys(
        row for schema in schemas for row in (*schema.table.skipped_rows, *schema.excluded_ids)
    )
    marks = sum((scanner.number_parser.conversion_counts for scanner in scanners), Counter[str]())
    entries = {
        "Input": name,
        "Layout": _LAYOUT_DESCRIPTIONS[schema.layout],
        "Header rows": format_name_list(list(schema.table.header_levels)),
        "Id": id_source,
        "Time": ", ".join([time_source, *time_notes]),
        "Range": time_range,
        "Channels" if len(data.channels) > 1 else "Value": channels,
        "Attributes": format_name_list(attribute_names),
        "Left out": format_name_list(unused),
        "Skipped": format_name_list(list(skipped_rows), 5),
        "Marks": format_name_list([f"{mark} ({count:,})" for mark, count in marks.most_common()]),
    }
    return tuple((title, text) for title, text in entries.items() if text)


def _list_unused_columns(
    schemas: Sequence[Schema], data: SeriesCollection, channel_columns: list[str]
) -> list[str]:
    tables = [table for table in (data.id_table, data.attributes) if table is not None]
    output_columns = {*channel_columns, *(name for table in tables for name in table.columns)}
    unused = []
    for schema in schemas:
        table = schema.table
        used = {*output_columns, *schema.time, schema.channel, table.class_column}
        if table.is_multi_file:
            used.add(FILE_COLUMN)
        # Single-channel files may each have a different name for the value column.
        if schema.layout != "long" or len(schema.values) == 1:
            used.update(schema.values)
        unused += [
            name
            for name in table.head.columns
            if name not in used and (not name.startswith("column ") or any(table.head[name]))
        ]
    return list(dict.fromkeys(unused))
