"""Detect the "columns" layout: one series per column, below a header of one or more rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import (
    TOTAL_PATTERN,
    is_code_name,
    is_quantity_name,
    is_temperature_name,
    is_time_name,
    score_id_name,
    split_words,
)
from randomnet.io.cells.totals import is_aggregate, parse_cells
from randomnet.io.schema.identifiers import score_variable_column
from randomnet.io.schema.long import find_long_ids
from randomnet.io.schema.proposal import Evidence, Proposal, Schema
from randomnet.io.schema.sample import MAX_CHANNELS, TableSample
from randomnet.io.table import (
    SERIES_COLUMN,
    count_distinct,
    format_name_list,
    has_functional_dependency,
)

_MAX_TOTAL_ROWS = 200


def detect_column_layout(sample: TableSample) -> Iterator[Proposal]:
    """Propose one series per column, and an alternative for each ambiguous header level."""
    table, steps, n_numeric = sample.table, sample.steps, len(sample.numeric_columns)
    if sample.has_explicit_key_columns and sample.layout == "columns":
        raise InputError(
            t"With {Parameter('layout', 'columns')}, {Parameter('id')} and {Parameter('channel')} "
            t"must name rows of the header."
        )
    if sample.has_explicit_key_columns or (
        sample.time_columns and not sample.explicit_ids and find_long_ids(sample)[0]
    ):
        evidence = Evidence.NONE
    else:
        is_numbered = steps and steps.role == "series" and len(steps.columns) * 2 >= n_numeric
        is_simple = (n_numeric == 1 or is_numbered) and not (sample.label_columns or table.is_frame)
        evidence = Evidence.LIKELY if sample.time_columns or is_simple else Evidence.POSSIBLE
    ambiguous_levels = _build_schema(sample)[1] if evidence and table.header_levels else []
    argument = Parameter("layout", "columns")
    if ambiguous_levels:
        argument = Parameter("id", ",".join(ambiguous_levels))
    make_proposal = partial(Proposal, "columns", evidence)
    yield make_proposal("each column is a series", argument, lambda: _build_schema(sample)[0])
    for level in ambiguous_levels:
        examples = format_name_list(list(dict.fromkeys(table.header_levels[level].values())), 3)
        yield make_proposal(f"{examples} are channels", Parameter("channel", level))


def find_instrument_names(names: Sequence[str]) -> list[str]:
    """Return the temperature and time names among plate wells or numbered series."""
    instrument_names = [
        name
        for name in names
        if is_temperature_name(name) or (len(name) > 3 and is_time_name(name))
    ]
    if not 0 < len(instrument_names) < 4:
        return []
    series_names = [name for name in names if name not in instrument_names]
    templates = {re.sub(r"^[A-P]\d\d?$|\d+", "0", name) for name in series_names}
    is_majority = len(series_names) > len(instrument_names) + (templates != {"0"})
    return instrument_names if len(templates) == 1 and is_majority else []


def _build_schema(sample: TableSample) -> tuple[Schema, list[str]]:
    """Return the schema, and the header levels of which any one could name the channels."""
    time, values = sample.time_columns, _select_series_columns(sample)
    is_split = sample.settings.split and not (sample.layout or sample.table.header_levels)
    if is_split and _are_different_quantities(sample, values):
        return Schema(sample.table, "long", [], values, time), []
    levels = {
        level: [cells.get(name, "") for name in values]
        for level, cells in sample.table.header_levels.items()
    }
    ids, channel, ambiguous_levels = _assign_level_roles(sample, pl.DataFrame(levels), values)
    if not ids:
        ids = [SERIES_COLUMN]
        levels = {SERIES_COLUMN: values} | {
            level: row for level, row in levels.items() if row != values
        }
    schema = Schema(sample.table, "columns", ids, values, time, channel)
    return replace(schema, header_keys=pl.DataFrame(levels), are_ids_final=True), ambiguous_levels


def _select_series_columns(sample: TableSample) -> list[str]:
    """Return the value columns, without totals and the readings of the instrument itself."""
    if sample.explicit_values:
        return sample.explicit_values
    # In this layout a name is a series id, and may be "T", "HR" or "ID".
    measurements = set(sample.measurement_columns)
    names = [
        name
        for name in sample.names
        if name in measurements or (name not in sample.time_columns and sample.is_continuous(name))
    ]
    excluded = find_instrument_names(names)
    temperature_names = list(filter(is_temperature_name, names))
    if len(temperature_names) == 1 and len(names) > 3:
        # An incubator's temperature is nearly constant.
        temperatures = sample.parse_floats(temperature_names[0])
        is_constant = len(temperatures) and np.ptp(temperatures) < 1 < temperatures.min() / 20
        if is_constant or temperature_names[0].startswith("T° "):
            excluded += temperature_names
    excluded += [name for name in names if is_code_name(name) and sample.is_categorical(name)]
    retained = [name for name in names if name not in excluded]
    totals = _find_total_columns(sample, retained)
    return [name for name in retained if name not in totals] or names


def _find_total_columns(sample: TableSample, names: list[str]) -> list[str]:
    """Return the columns whose name and values are both those of a sum or mean of the others."""
    is_named = np.array([bool(re.match(TOTAL_PATTERN, name)) for name in names], bool)
    if not is_named.any():
        return []
    values = parse_cells(sample.head.head(_MAX_TOTAL_ROWS), names, sample.settings)
    return [
        names[index]
        for index in np.flatnonzero(is_named)
        if values is None or is_aggregate(values[index], values[~is_named])
    ]


def _are_different_quantities(sample: TableSample, names: list[str]) -> bool:
    """Return whether columns such as Demand and Temperature are not comparable as series."""
    if not 1 < len(names) <= MAX_CHANNELS:
        return False
    quantities = [
        split_words(name)[-1]
        if is_quantity_name(name)
        else "temperature" * is_temperature_name(name)
        for name in names
    ]
    units = {
        unit for name in names for unit in re.findall(r"[(\[]([^\d\s()\[\]]{1,5})[)\]]$", name)
    }
    min_count = 1 if sample.explicit_values else len(names) / 2
    return len(units) > 1 or (len(set(quantities)) > 1 and sum(map(bool, quantities)) >= min_count)


def _assign_level_roles(
    sample: TableSample, levels: pl.DataFrame, value_columns: list[str]
) -> tuple[list[str], str | None, list[str]]:
    """Return the id levels, the channel level, and the levels that could be either.

    ``levels`` has one column per header level and one row per value column.
    """
    if levels.is_empty():
        return [], None, []

    def score_channel_level(level: str) -> int:
        # A level of units contributes its score to the level that determines it.
        return max(
            score_variable_column(cells)
            for cells in levels
            if cells.n_unique() > 1 and has_functional_dependency(levels, [level], cells.name)
        )

    independent = [sample.explicit_channel] if sample.explicit_channel else []
    for level in levels.columns:
        if not has_functional_dependency(levels, independent, level):
            independent.append(level)
    if sample.explicit_ids or sample.explicit_channel:
        return sample.explicit_ids or independent[1:], sample.explicit_channel, []
    n_columns = len(value_columns)
    if n_columns == 1:
        return [level for level in levels.columns if level.lower() == "ticker"], None, []
    if key_levels := [cells.name for cells in levels if cells.n_unique() == n_columns]:
        equals_names = any(levels[level].to_list() == value_columns for level in key_levels)
        return [] if equals_names else key_levels[:1], None, []
    channel = max(independent, key=score_channel_level)
    ids = [level for level in independent if level != channel]
    n_combinations = count_distinct(levels, ids) * count_distinct(levels, [channel])
    if score_channel_level(channel) and n_combinations <= 4 * n_columns:
        return ids, channel, []
    is_ambiguous = n_combinations == n_columns and not all(map(score_id_name, independent))
    return [], None, independent if is_ambiguous else []
