"""The fast path for tables with a series in each row, which need no pivot."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import is_index_name, score_id_name
from randomnet.io.cells.steps import StepColumns
from randomnet.io.reshape.factorize import build_attribute_table, factorize_rows
from randomnet.io.reshape.scan import TableScanner
from randomnet.io.schema.identifiers import drop_redundant_ids, format_ids
from randomnet.io.settings import RESAMPLING_OPTIONS, Settings
from randomnet.io.table import count_distinct, format_name_list, select_columns
from randomnet.series.collection import SeriesCollection
from randomnet.series.grid import map_to_axis
from randomnet.series.storage import SpillableArrayList, Values


def read_rows(
    name: str, scanners: Sequence[TableScanner], settings: Settings
) -> SeriesCollection | None:
    """Read each row as a series.

    Parameters
    ----------
    name : str
        The input's name, for messages.
    scanners : sequence of TableScanner
    settings : Settings

    Returns
    -------
    SeriesCollection or None
        None if rows or columns have to be combined, which ``pivot_observations`` does.
    """
    schemas, id_columns = [scanner.schema for scanner in scanners], scanners[0].schema.ids
    if (
        settings.get_specified(*RESAMPLING_OPTIONS)
        or settings.align == "start"
        or settings.absent == "zero"
    ):
        return None
    for schema in schemas:
        if not schema.steps or schema.channel or schema.time or schema.ids != id_columns:
            return None
    steps, axis, step_of_column = schemas[0].steps or StepColumns([]), None, None
    if any(schema.steps and schema.steps.timestamps for schema in schemas):
        axis, step_of_column, _ = map_to_axis(scanners[0].parse_header_timestamps(steps))
        if len(scanners) > 1 or len(np.unique(step_of_column)) < len(step_of_column):
            return None
    chunks, key_frames = SpillableArrayList(), [pl.DataFrame()]
    for scanner in scanners:
        for batch, columns in scanner:
            values = columns.T.reshape(batch.frame.height, max(len(steps.channels), 1), -1)
            if axis and not np.array_equal(np.asarray(step_of_column), np.arange(axis.n_steps)):
                aligned = np.full((*values.shape[:2], axis.n_steps), np.nan, values.dtype)
                aligned[:, :, step_of_column] = values
                values = aligned
            chunks.append(values)
            key_columns = select_columns(
                batch.frame, [*id_columns, *scanner.schema.attribute_columns]
            )
            key_frames.append(format_ids(key_columns))
    stacked, keys = chunks.concatenate_series(name), pl.concat(key_frames, how="diagonal")
    if (
        id_columns
        and not settings.layout
        and _has_only_identical_duplicates(keys, id_columns, stacked)
    ):
        return None
    ids = _select_row_ids(name, select_columns(keys, id_columns), settings) if id_columns else None
    other_columns = [column for column in keys if ids is None or column.name not in ids]
    attributes = build_attribute_table(other_columns) if keys.height == stacked.shape[0] else None
    data = SeriesCollection(stacked, ids, steps.channels, attributes=attributes)
    data = data.with_axis(axis) if axis else data
    if schemas[0].table.has_header and stacked.shape[1:] == (1, len(steps.columns)):
        order = range(len(steps.columns)) if step_of_column is None else np.argsort(step_of_column)
        step_names = tuple(steps.columns[index] for index in order)
        data = data.with_axis(replace(data.axis, step_names=step_names))
    return data


def _has_only_identical_duplicates(
    keys: pl.DataFrame, id_columns: list[str], values: Values
) -> bool:
    """Return whether some ids repeat, and each with the same values."""
    if count_distinct(keys, id_columns) == keys.height:
        return False
    codes, first_rows = factorize_rows(select_columns(keys, id_columns))
    return all(
        np.array_equal(values[row : row + 1], values[first : first + 1], equal_nan=True)
        for row, first in enumerate(first_rows[codes])
        if row != first
    )


def _select_row_ids(name: str, keys: pl.DataFrame, settings: Settings) -> pl.DataFrame | None:
    """Return the columns of ``keys`` that identify the rows, or None to use row positions."""
    names = keys.columns if settings.id else drop_redundant_ids(keys, keys.columns)
    n_distinct_ids = count_distinct(keys, names)
    ids = select_columns(keys, names)
    if n_distinct_ids == keys.height or settings.layout == "rows":
        return ids
    has_id_name = settings.id or any(map(score_id_name, names))
    if all(map(is_index_name, names)) or (not has_id_name and n_distinct_ids * 2 <= keys.height):
        return None  # A class or an annotation, not an id.
    duplicate = format_name_list(ids.filter(ids.is_duplicated()).row(0))
    raise InputError(
        t"{name}: more than one row has {format_name_list(names)} = {duplicate!r}. Name the "
        t"columns that distinguish them with {Parameter('id')}, combine them with "
        t"{Parameter('aggregate', 'mean')} (or sum), or keep each as a series with "
        t"{Parameter('layout', 'rows')}."
    )
