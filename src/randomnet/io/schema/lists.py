"""Detect series that are stored in list cells, and explode them into a long table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import is_time_name, split_words
from randomnet.io.cells.timestamps import parse_timestamps
from randomnet.io.cells.type_inference import infer_column_types
from randomnet.io.schema.proposal import Evidence, Proposal, Schema
from randomnet.io.schema.rows import find_row_ids
from randomnet.io.schema.sample import TableSample
from randomnet.io.table import BATCH_CELLS, SERIES_COLUMN, Batch, cast_to_text, select_columns
from randomnet.series.calendar import Period
from randomnet.series.storage import Array

_GENERATED_TIME_COLUMN = "time of step"
# The frequency strings of pandas, GluonTS and the Monash archive.
_FREQUENCY_PATTERN = (
    r"(\d*)[_ ]?(?:(?P<s>s|seconds?)|(?P<m>t|min|minutes?|minutely)|(?P<h>h|hours?|hourly)|(?P<d>d|"
    r"days?|daily)|(?P<w>w|weekly)|(?P<mo>m[se]?|monthly)|(?P<q>q[se]?|quarterly)|(?P<y>[ay][se]?|"
    r"yearly|annual))\b"
)


def detect_list_layout(sample: TableSample) -> Iterator[Proposal]:
    """Propose one series per list cell, if the table has list columns and no other values."""
    list_columns = [
        name
        for name, dtype in sample.head.schema.items()
        if dtype == pl.List and name not in sample.ignored_columns
    ]
    time, labels = sample.time_columns, sample.label_columns
    # Next to the values of a long or wide table, a list is only an annotation.
    is_long = time and not (labels and sample.is_key(*labels))
    has_scalar_values = sample.steps or (is_long and {*sample.select_columns("number")} - {*time})
    is_requested = {*sample.explicit_values} & {*list_columns}
    if is_requested or (list_columns and not sample.explicit_values and not has_scalar_values):
        yield Proposal(
            sample.layout or "long",
            Evidence.DECLARED,
            "lists contain the series",
            Parameter("value"),
            partial(_build_schema, sample, list_columns),
        )


def _build_schema(sample: TableSample, list_columns: list[str]) -> Schema:
    """Return the schema of a long table that explodes the source table batch by batch."""
    table, head = sample.table, sample.head.head(20)
    list_columns, time, values = _classify_list_columns(sample, head, list_columns)
    frequency_columns = [
        name for name in sample.names if split_words(name) in (("freq",), ("frequency",))
    ]
    range_columns = []  # the start and the frequency, which define each row's time range
    if sample.time_columns and frequency_columns and not time:
        range_columns = [sample.time_columns[0], frequency_columns[0]]
        time = [_GENERATED_TIME_COLUMN]
    field_names = {field.name for name in list_columns for field in _split_fields(head[name])}
    shadowed = {*range_columns, *field_names}
    ids = [name for name in find_row_ids(sample, None) if name not in shadowed]
    is_numbered = not sample.explicit_ids and not (
        ids and sample.count_unique(*ids, *range_columns) == sample.n_rows
    )
    if is_numbered:
        ids = [f"{SERIES_COLUMN} number" if SERIES_COLUMN in head else SERIES_COLUMN]

    def iter_batches(names: Sequence[str]) -> Iterator[Batch]:
        scalar_columns = [
            name for name in names if name in head and name not in {*list_columns, *field_names}
        ]
        source_columns, row_offset = list({*scalar_columns, *list_columns, *range_columns}), 0
        for frame, origin, row_numbers in table.iter_batches(source_columns):
            n_items = frame[list_columns[0]].list.len().sum()
            size = BATCH_CELLS * frame.height // int(n_items + 1) + 1
            for start in range(0, frame.height, size):
                batch = Batch(frame.slice(start, size), origin, row_numbers[start : start + size])
                columns, rows = _flatten_lists(batch, list_columns)
                columns += [
                    column.gather(rows) for column in select_columns(batch.frame, scalar_columns)
                ]
                if is_numbered:
                    columns.append(pl.Series(ids[0], rows + row_offset + start))
                if range_columns:
                    day_first = sample.settings.day_first
                    columns.append(_generate_times(batch, range_columns, rows, day_first))
                yield Batch(pl.DataFrame(columns), origin, batch.row_numbers[rows])
            row_offset += frame.height

    long_table, channel = replace(table, iter_batches=iter_batches), sample.explicit_channel
    return Schema(long_table, "long", ids, values, time, channel, are_ids_final=is_numbered)


def _classify_list_columns(
    sample: TableSample, head: pl.DataFrame, list_columns: list[str]
) -> tuple[list[str], list[str], list[str]]:
    """Return the list columns that contain series, and their time and value fields."""
    # Shorter lists, such as GluonTS's static features, are not series.
    lengths = {name: _split_fields(head[name])[0].list.len().sum() for name in list_columns}
    requested = {*sample.explicit_values} & {*list_columns}
    max_length = max(lengths[name] for name in requested or list_columns)
    list_columns = [name for name in list_columns if lengths[name] == max_length]
    fields = [field.explode() for name in list_columns for field in _split_fields(head[name])]
    types = infer_column_types(fields, sample.settings.gap_tokens)
    time = [
        name
        for name in types
        if name in sample.explicit_time or types[name] == "date" or is_time_name(name)
    ][:1]
    keys = (*time, sample.explicit_channel)
    values = [name for name in types if name not in keys and types[name] not in ("text", "nested")]
    is_empty = head.height == sample.n_rows and all(types[name] == "empty" for name in values)
    if not values or is_empty:
        raise InputError(
            f"{sample.table.name}: the lists in {list_columns[0]!r} contain no numbers to cluster."
        )
    return list_columns, time, [name for name in values if name in sample.explicit_values] or values


def _split_fields(cells: pl.Series) -> list[pl.Series]:
    """Return a list column per field of a list of structs, or per inner list of a nested list."""
    inner = cells.dtype.inner  # type: ignore[attr-defined]
    if isinstance(inner, pl.Struct) and inner.fields:
        names = [field.name for field in inner.fields]
        return [cells.list.eval(pl.element().struct[name]).alias(name) for name in names]
    if isinstance(inner, pl.List):
        indices = range(max(cells.list.len().fill_null(0).to_numpy().max(), 1))
        return [cells.list.get(i, null_on_oob=True).alias(f"{cells.name} {i}") for i in indices]
    return [cells]


def _flatten_lists(batch: Batch, list_columns: list[str]) -> tuple[list[pl.Series], Array]:
    """Return the exploded fields and each item's row index. An empty list yields one null."""
    fields = [field for name in list_columns for field in _split_fields(batch.frame[name])]
    lengths = np.array([field.list.len().fill_null(0).clip(1) for field in fields])
    if (is_ragged := (lengths != lengths[0]).any(axis=0)).any():
        raise InputError(
            t"{batch.format_location(int(is_ragged.argmax()))}: the lists differ in length. "
            t"Select among them with {Parameter('value')}."
        )
    exploded = [field.explode(empty_as_null=True, keep_nulls=True) for field in fields]
    return exploded, np.repeat(np.arange(batch.frame.height), lengths[0])


def _generate_times(
    batch: Batch, range_columns: list[str], rows: Array, day_first: bool | None
) -> pl.Series:
    """Return each item's timestamp from the start and frequency of its row in ``rows``."""
    start_column, frequency_column = range_columns
    starts = parse_timestamps(
        select_columns(batch.frame, [start_column]), batch.format_location, day_first
    ).instants
    frequencies = cast_to_text(batch.frame[frequency_column]).fill_null("")
    positions = np.arange(len(rows)) - np.searchsorted(rows, rows)
    times = np.empty(len(rows), "M8[us]")
    for frequency in frequencies.unique():
        match = re.match(_FREQUENCY_PATTERN, frequency.lower().replace("half_hourly", "30t"))
        if not match or starts.dtype.kind != "M":
            raise InputError(
                t"{batch.format_location(0)}: cannot generate timestamps with frequency "
                t"{frequency!r} from "
                t"{start_column!r}. Pass {Parameter('ignore', frequency_column)} to align the "
                t"series by position."
            )
        period = Period.from_text(
            f"{int(match[1] or 1)}{match.lastgroup}", "The frequency", True, None
        )
        mask, unit = (frequencies == frequency).to_numpy()[rows], "M" if period.in_months else "us"
        offsets = (positions[mask] * int(period.size)).astype(f"m8[{unit}]")
        times[mask] = starts[rows[mask]].astype(f"M8[{unit}]") + offsets
    return pl.Series(_GENERATED_TIME_COLUMN, times)
