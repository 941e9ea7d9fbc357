"""Pivot observations to series: resolve the ids and channels, then fill the value array."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from randomnet.io.cells.names import score_id_name
from randomnet.io.reshape.absence import describe_absence, infer_absent
from randomnet.io.reshape.alignment import align_observations
from randomnet.io.reshape.duplicate_keys import (
    check_id_spelling,
    create_duplicate_error,
    drop_identical_duplicates,
    drop_unidentified_rows,
    factorize_keys,
    select_id_columns,
)
from randomnet.io.reshape.factorize import (
    build_attribute_table,
    factorize_rows,
    find_constant_columns,
)
from randomnet.io.reshape.observations import Observations
from randomnet.io.reshape.scan import TableScanner
from randomnet.io.schema.identifiers import find_variable_column
from randomnet.io.schema.proposal import Schema
from randomnet.io.settings import Settings
from randomnet.series.collection import SeriesCollection
from randomnet.series.resampling import Subsequences, build_subsequence_ids, scatter_values
from randomnet.series.storage import Array


class _KeyMapping(NamedTuple):
    """The series and the variable of each key. A group is one (series, variable) pair."""

    id_columns: list[str]
    variable_columns: list[str]  # empty, or the column that names each row's variable
    ids: pl.DataFrame
    variables: pl.DataFrame
    series_of_key: Array
    variable_of_key: Array
    group_of_key: Array
    n_duplicates: int  # the observations of a group at a time that it already has


def pivot_observations(
    name: str, scanners: Sequence[TableScanner], settings: Settings
) -> tuple[SeriesCollection, list[str], list[str]]:
    """Read tables of any layout by scattering their observations into a dense array.

    Parameters
    ----------
    name : str
        The input's name, for messages.
    scanners : sequence of TableScanner
    settings : Settings

    Returns
    -------
    data : SeriesCollection
    channel_columns : list of str
        Any column that names the variable, then the value columns.
    time_notes : list of str
        How the timestamps were binned, split or aggregated.
    """
    observations, schema = Observations(scanners, settings), scanners[0].schema
    mapping = _map_keys(name, observations, schema, settings)
    series_of_key, n_variables = mapping.series_of_key, mapping.variables.height
    value_indices, channels, channel_columns, attributes = _resolve_channels(
        observations, schema, mapping, settings
    )
    absent = infer_absent(
        observations, schema, mapping.group_of_key, mapping.n_duplicates, settings
    )
    alignment = align_observations(name, observations, series_of_key, settings, absent == "zero")
    ids, n_steps, n_values = mapping.ids, alignment.axis.n_steps, len(value_indices)
    get_rows, pieces = _create_row_lookup(observations, series_of_key, alignment.period_starts)
    if pieces:
        ids = build_subsequence_ids(ids, *pieces, str(settings.split))
        attributes = None if attributes is None else attributes[pieces.series_indices]

    def iter_cells() -> Iterator[tuple[Array, Array]]:
        """Yield flat indices in the result, and the values to store there."""
        for keys, times, values in observations:
            steps = alignment.step_of_timestamp.take(times)
            if alignment.first_steps is not None:
                steps = np.clip(steps - alignment.first_steps[series_of_key[keys]], 0, n_steps - 1)
            groups = get_rows(keys, times)
            if mapping.variable_columns:
                groups = groups * n_variables + mapping.variable_of_key[keys]
            indices = groups * (n_values * n_steps) + steps
            for channel, value_index in enumerate(value_indices):
                yield (indices + channel * n_steps if channel else indices), values[value_index]

    aggregate = settings.aggregate or "mean"
    has_merged_steps = len(np.unique(alignment.step_of_timestamp)) < observations.n_instants
    needs_aggregation = mapping.n_duplicates or alignment.notes or has_merged_steps
    needs_aggregation = needs_aggregation or aggregate == "count"
    shape = (ids.height, n_variables * n_values, n_steps)
    zero_lengths = np.full(ids.height, n_steps) if absent == "zero" else None
    if zero_lengths is not None and alignment.first_steps is not None:
        zero_lengths = alignment.step_of_timestamp.max() + 1 - alignment.first_steps
    cells = iter_cells()
    if absent == "zero" and schema.layout != "long":  # An empty cell is an absent row here.
        cells = ((indices[~np.isnan(cell)], cell[~np.isnan(cell)]) for indices, cell in cells)
    values = scatter_values(
        name,
        shape,
        observations.dtype,
        cells,
        aggregate if needs_aggregation else None,
        zero_lengths,
    )
    notes = alignment.notes + [f"repeated stamps joined by {aggregate}"] * bool(
        mapping.n_duplicates
    )
    notes += describe_absence(name, values, absent)
    has_times = schema.time or (schema.steps and schema.steps.timestamps)
    binning = {"absent": "zero"} if absent == "zero" else {}
    if alignment.resample:
        binning["resample"] = alignment.resample
    data = SeriesCollection(values, ids, tuple(channels), binning=binning, attributes=attributes)
    return data.with_axis(alignment.axis) if has_times else data, channel_columns, notes


def _map_keys(
    name: str, observations: Observations, schema: Schema, settings: Settings
) -> _KeyMapping:
    """Resolve the id and variable columns, and reject misspelt ids and unaggregated duplicates."""
    n_unidentified = 0
    if observations.unidentified_location:
        key_columns = observations.keys.columns
        n_unidentified = drop_unidentified_rows(
            observations, key_columns[: len(schema.ids) or None]
        )
    keys = observations.keys
    infers_ids = schema.layout == "long" and not schema.are_ids_final
    variable = schema.channel or (find_variable_column(keys, schema.values) if infers_ids else None)
    variable_columns = [variable] if variable else []
    id_columns = [column for column in keys.columns if column != variable]
    if not schema.are_ids_final:
        id_columns = select_id_columns(observations, id_columns, variable_columns)
        if infers_ids and id_columns and all(score_id_name(name) == 3 for name in id_columns):
            n_unidentified += drop_unidentified_rows(observations, id_columns)
            keys = observations.keys
    if n_unidentified:
        schema.table.skipped_rows.append(f"rows without an id ({n_unidentified:,})")
    series_of_key, ids = factorize_keys(keys, id_columns)
    variable_of_key, variables = factorize_keys(keys, variable_columns)
    group_of_key = series_of_key.astype(np.int64) * variables.height + variable_of_key
    if infers_ids and id_columns:
        check_id_spelling(name, observations, ids, series_of_key)
    n_duplicates = observations.count - (n_cells := observations.count_cells(group_of_key))
    # In a log, two equal rows are two events. Its grid is sparse, or it is counted or aggregated.
    is_dense = 2 * n_cells > ids.height * variables.height * observations.n_instants
    may_have_copies = is_dense if settings.resample else not settings.aggregate
    if n_duplicates and may_have_copies and settings.aggregate != "count":
        if (conflict := drop_identical_duplicates(observations, group_of_key)) is None:
            schema.table.skipped_rows.append(f"identical duplicates ({n_duplicates:,})")
            n_duplicates = 0
        elif not (settings.aggregate or settings.resample):
            key_columns = [*id_columns, *variable_columns]
            raise create_duplicate_error(name, observations, key_columns, group_of_key, conflict)
    return _KeyMapping(
        id_columns, variable_columns, ids, variables, series_of_key, variable_of_key, group_of_key,
        n_duplicates,
    )  # fmt: skip


def _resolve_channels(
    observations: Observations, schema: Schema, mapping: _KeyMapping, settings: Settings
) -> tuple[list[int], list[str], list[str], pl.DataFrame | None]:
    """Return the value rows to keep, the channel names, their source columns and the attributes."""
    # A number that is constant within each series is an attribute, as a latitude is.
    group_codes = factorize_rows(pl.DataFrame({"group": mapping.group_of_key}))[0]
    candidates = pl.DataFrame(observations.attributes)
    constants = find_constant_columns(candidates, group_codes, pl.DataFrame())
    value_indices = [
        index
        for index, name in enumerate(schema.channels)
        if settings.value or name not in constants
    ] or list(range(max(len(schema.channels), 1)))
    channels = [schema.channels[index] for index in value_indices if schema.channels]
    channel_columns = [*mapping.variable_columns, *channels]
    used_columns = {*mapping.id_columns, *channel_columns}
    key_columns = (*observations.keys, *observations.attributes)
    candidates = pl.DataFrame([column for column in key_columns if column.name not in used_columns])
    constants = find_constant_columns(candidates, mapping.series_of_key, pl.DataFrame())
    if mapping.variable_columns:
        suffixes = [f" {channel}" for channel in channels] if len(channels) > 1 else [""]
        channels = [name + suffix for name in mapping.variables.to_series() for suffix in suffixes]
    return value_indices, channels, channel_columns, build_attribute_table(constants)


def _create_row_lookup(
    observations: Observations, series_of_key: Array, period_starts: Array | None
) -> tuple[Callable[[Array, Array], Array], Subsequences | None]:
    """Return a function from key and timestamp codes to result rows, and a split's periods."""
    series_of_key = series_of_key.astype(np.int64)
    if period_starts is None:
        return lambda keys, _: series_of_key.take(keys), None
    starts, period_of_timestamp = np.unique(period_starts, return_inverse=True)

    def encode_periods(keys: Array, times: Array) -> Array:
        return np.asarray(series_of_key[keys] * len(starts) + period_of_timestamp[times])

    chunks = [pl.Series(encode_periods(keys, times)).unique() for keys, times, _ in observations]
    codes = pl.concat(chunks).unique().sort().to_numpy()
    pieces = Subsequences(codes // len(starts), starts, codes % len(starts))
    return lambda keys, times: np.searchsorted(codes, encode_periods(keys, times)), pieces
