"""Select the strongest schema proposal, or raise an error that lists the alternatives."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import is_possible_flag_name
from randomnet.io.schema.columns import detect_column_layout
from randomnet.io.schema.lists import detect_list_layout
from randomnet.io.schema.long import detect_long_layout, detect_long_layout_without_time
from randomnet.io.schema.proposal import Evidence, Schema
from randomnet.io.schema.rows import detect_row_layout
from randomnet.io.schema.sample import TableSample
from randomnet.io.settings import Settings
from randomnet.io.table import Batch, Table, format_name_list

# Each takes a TableSample and yields proposals. Their order does not affect the selection.
DETECTORS = (
    detect_long_layout,
    detect_long_layout_without_time,
    detect_row_layout,
    detect_column_layout,
    detect_list_layout,
)

_MAX_ATTRIBUTES = 100


def infer_schema(table: Table, settings: Settings) -> Schema:
    """Infer a table's layout and column roles from its first rows.

    Parameters
    ----------
    table : Table
    settings : Settings
        The read options. Those that are set override the inference.

    Returns
    -------
    Schema
        That of the proposal with strictly the strongest evidence.

    Raises
    ------
    InputError
        If the table has no numeric data, or is ambiguous. The message then lists the arguments
        that select each interpretation.
    """
    if table.head.is_empty():
        raise InputError(f"{table.name} has no rows of data.")
    for name in table.head.columns:
        if name.startswith("^") and name.endswith("$"):  # Polars parses these names as regexes
            raise InputError(f"{table.name}: {name!r} is not a valid column name. Rename it.")
    if settings.aggregate != "count" or settings.value is not None:
        return _select_schema(table, settings)
    with suppress(InputError):  # A log may have no numeric column.
        schema = _select_schema(table, settings)
        is_wide = schema.steps or (schema.layout == "columns" and len(schema.values) > 1)
        if is_wide or schema.table.iter_batches is not table.iter_batches:
            return schema  # Its values are counted, and not its rows.
    return _select_schema(_add_count_column(table), settings)


def _select_schema(table: Table, settings: Settings) -> Schema:
    sample = TableSample(table, settings)
    # Leading rows without a time may be a device's settings, which say nothing about the layout.
    has_time = sample.head[sample.time_columns[0]].is_not_null() if sample.time_columns else None
    if has_time is not None and (start := has_time.arg_max()):
        text_types = dict.fromkeys(sample.select_columns("text"), "text")
        sample = TableSample(replace(table, head=table.head.slice(start)), settings)
        sample.types |= text_types  # A column that only they fill is not a series without values.
    proposals = [proposal for detect in DETECTORS for proposal in detect(sample)]
    proposals = [proposal for proposal in proposals if sample.layout in (None, proposal.layout)]
    best, *others = sorted(proposals, key=lambda proposal: -proposal.evidence)
    is_unique = not others or others[0].evidence < best.evidence
    if best.build_schema and is_unique and (best.evidence > Evidence.POSSIBLE or sample.layout):
        return _resolve_schema(best.build_schema(), sample)

    _check_numeric_values(sample, sample.numeric_columns)
    alternatives, separator = t"", ""
    for proposal in (best, *others):
        if proposal.evidence:
            alternatives += t"{separator}{proposal.arguments} if {proposal.condition}"
            separator = "; or "
    raise InputError(t"{table.name} has an ambiguous layout. Pass {alternatives}.")


def _add_count_column(table: Table) -> Table:
    """Return ``table`` as a long table whose value column is 1 in every row."""
    name = "count" if "count" not in table.head else "row count"
    ones = pl.lit(1, pl.Float64).alias(name)

    def iter_batches(columns: Sequence[str]) -> Iterator[Batch]:
        for batch in table.iter_batches([column for column in columns if column != name]):
            yield batch._replace(frame=batch.frame.with_columns(ones))

    options = table.format_options | {"value": name, "layout": "long"}
    head = table.head.with_columns(ones)
    return replace(table, head=head, iter_batches=iter_batches, format_options=options)


def _resolve_schema(schema: Schema, sample: TableSample) -> Schema:
    """Validate the selected schema and add its attribute columns."""
    table = sample.table
    if schema.table is table:
        _check_numeric_values(sample, schema.values)
        if not (sample.explicit_values or schema.steps):
            _check_ambiguous_flags(sample, schema)
    attributes = []
    if schema.header_keys is None:
        if level_keys := sample.header_levels.intersection(schema.keys):
            raise InputError(
                f"{table.name}: {min(level_keys)!r} is a header row. Specify a column instead."
            )
        assigned = {*schema.keys, *schema.time, *schema.values, *sample.select_columns("nested")}
        attributes = [
            name for name in sample.names if name not in assigned and not name.startswith("column ")
        ]
        if len(attributes) > _MAX_ATTRIBUTES:
            attributes = list(filter(sample.is_label, attributes))[:_MAX_ATTRIBUTES]
    if table.class_column:
        attributes.append(table.class_column)
    are_ids_final = schema.are_ids_final or bool(sample.explicit_ids)
    return replace(schema, attribute_columns=attributes, are_ids_final=are_ids_final)


def _check_ambiguous_flags(sample: TableSample, schema: Schema) -> None:
    """Raise ``InputError`` for a column with a flag-like name and one dominant integer code."""
    # If the time alone is a key, no inferred id is required, so each could be a flag too.
    optional_ids = schema.ids if not sample.explicit_ids and sample.is_key(*schema.time) else []
    for name in filter(is_possible_flag_name, [*schema.values, *optional_ids]):
        if not (sample.is_categorical(name) and any(map(sample.is_continuous, schema.values[:9]))):
            continue
        _, counts = np.unique(sample.parse_floats(name), return_counts=True)
        keys = [key for key in schema.keys if key != name]
        is_attribute = (
            schema.layout == "long" and sample.is_complete and sample.has_dependency(keys, name)
        )
        if counts.max() * 2 >= counts.sum() > 4 and not is_attribute:
            raise InputError(
                t"{sample.table.name}: {name!r} may be a quality flag. Exclude it with "
                t"{Parameter('ignore', name)}, or list all value columns with {Parameter('value')}."
            )


def _check_numeric_values(sample: TableSample, values: list[str]) -> None:
    head = sample.table.head
    if sample.explicit_values and not any(head[name].dtype.is_nested() for name in values[:99]):
        return
    if any(sample.types.get(name) == "number" for name in values):
        return
    if sample.is_complete or not values:
        first_row = [str(cell) for cell in head.row(0)]
        raise InputError(
            t"{sample.table.name} has no numeric column to cluster. Its columns are "
            t"{format_name_list(head.columns)}, and its first row is "
            t"{format_name_list(first_row)}. Specify the value "
            t"columns with {Parameter('value')} or the header with {Parameter('header_rows')}, or "
            t"count the rows with {Parameter('aggregate', 'count')}."
        )
