"""Select and validate id columns by uniqueness: a series has at most one value at each time."""

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import score_id_name
from randomnet.io.reshape.factorize import factorize_rows
from randomnet.io.reshape.observations import Observations, mask_blank_rows
from randomnet.io.schema.identifiers import (
    drop_redundant_ids,
    is_flag_column,
    sort_by_id_likelihood,
)
from randomnet.io.table import SERIES_COLUMN, count_distinct, format_name_list, select_columns
from randomnet.series.calendar import format_times
from randomnet.series.storage import Array

# Duplicates are searched in partitions of this many observations, to bound the memory.
_PARTITION_SIZE = 5_000_000
_PROBE_ROWS = 50_000


def factorize_keys(keys: pl.DataFrame, names: list[str]) -> tuple[Array, pl.DataFrame]:
    """Return each key's code by the NFC-normalised columns ``names``, and the distinct rows."""
    if not names:
        return np.zeros(keys.height, np.int32), pl.DataFrame({SERIES_COLUMN: ["0"]})
    columns = select_columns(keys, names)
    normalized = pl.DataFrame([column.str.normalize("NFC") for column in columns])
    codes, first_rows = factorize_rows(normalized)
    return codes, columns[first_rows]


def select_id_columns(
    observations: Observations, names: list[str], channel_columns: list[str]
) -> list[str]:
    """Drop the candidate id columns that are attributes, or annotations such as quality flags."""
    keys = observations.keys
    names = drop_redundant_ids(keys, names)
    annotations = [name for name in names if is_flag_column(keys[name])]
    if len(names) < 2 and not annotations:
        return names

    def count_cells(id_columns: list[str]) -> int:
        return observations.count_cells(factorize_keys(keys, id_columns + channel_columns)[0])

    n_cells = count_cells(names)
    # Series with disjoint timestamps never collide, so only the column's name is evidence there.
    shares_timestamps = n_cells > 1.5 * observations.n_instants
    for name in sorted(sort_by_id_likelihood(names), key=lambda name: name not in annotations):
        remaining = [other for other in names if other != name]
        if not (remaining or name in annotations) or (
            score_id_name(name) and not shares_timestamps
        ):
            continue
        # A few collisions are duplicate timestamps, to be reported, and not further series.
        if count_cells(remaining) >= (0.99 if score_id_name(name) else 0.8) * n_cells:
            names = remaining
    return drop_redundant_ids(keys, names)


def check_id_spelling(
    name: str, observations: Observations, ids: pl.DataFrame, series_of_key: Array
) -> None:
    """Reject ids such as "North" and "north." whose timestamps are disjoint, as one series' are."""
    normalized = pl.DataFrame(
        [column.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".") for column in ids]
    )
    if count_distinct(normalized, normalized.columns) == ids.height:
        return
    merged_codes, _ = factorize_rows(normalized)
    n_cells = observations.count_cells(series_of_key)
    if observations.count_cells(merged_codes[series_of_key]) == n_cells:
        variants = np.flatnonzero(merged_codes == np.bincount(merged_codes).argmax())
        first, second = (", ".join(ids.row(int(row))) for row in variants[:2])
        raise InputError(
            t"{name}: {first!r} and {second!r} look like one series spelled in two ways. Use one "
            t"spelling, or pass {Parameter('id', ','.join(ids.columns))} to keep them separate."
        )


def drop_unidentified_rows(observations: Observations, id_columns: list[str]) -> int:
    """Drop the rows whose ``id_columns`` are all empty, as anonymous sales are. Count them."""
    lacks_id = mask_blank_rows(select_columns(observations.keys, id_columns))
    if not lacks_id.any():
        return 0
    counts = observations.count_by_key()
    if counts[~lacks_id].max(initial=0) < 2:  # Each id is written once, as for merged cells.
        raise InputError(
            t"{observations.unidentified_location or 'A row'} has no "
            t"{format_name_list(id_columns)}. Give every row its id (merged cells leave all "
            t"but the first empty), or select other columns with {Parameter('id')}."
        )
    observations.filter_keys(~lacks_id)
    return int(counts[lacks_id].sum())


def drop_identical_duplicates(observations: Observations, group_of_key: Array) -> int | None:
    """Keep one observation of each (group, time), if all its duplicates have the same values.

    Returns
    -------
    int or None
        None on success. Otherwise nothing is dropped, and this is the flat index of a duplicate
        cell in a grid of shape (n_groups, n_instants).
    """
    # A log has conflicts among its first rows, which saves the search of all duplicates.
    first_values = next(iter(observations))[2]
    first_cells = next(observations.iter_cell_indices(group_of_key))[:_PROBE_ROWS]
    order = np.argsort(first_cells, kind="stable")
    differs = (np.diff(first_cells[order]) == 0) & (abs(np.diff(first_values[0, order])) > 0)
    if differs.any():
        return int(first_cells[order[differs.argmax()]])
    duplicates = _find_duplicate_cells(observations, group_of_key)

    def locate_duplicates(keys: Array, times: Array) -> tuple[Array, Array]:
        """Return the rows in duplicate cells, and the cells' indices in ``duplicates``."""
        cells = group_of_key[keys] * observations.n_instants + observations.instant_codes[times]
        indices = np.minimum(np.searchsorted(duplicates, cells), len(duplicates) - 1)
        rows = np.flatnonzero(duplicates[indices] == cells)
        return rows, indices[rows]

    minima = np.full((len(duplicates), len(first_values)), np.nan)
    maxima = minima.copy()
    for keys, times, values in observations:
        rows, indices = locate_duplicates(keys, times)
        comparable = np.nan_to_num(values[:, rows].T, nan=np.inf)  # Parsed values are finite.
        np.fmin.at(minima, indices, comparable)
        np.fmax.at(maxima, indices, comparable)
    has_conflict = (minima < maxima).any(axis=1)
    # Rows that all have the same value, such as a quantity of 1, are separate events.
    if has_conflict.any() or (first_values == first_values[:, :1]).all():
        return int(duplicates[has_conflict.argmax()])
    is_seen = np.zeros(len(duplicates), bool)

    def mask_first_occurrences(keys: Array, times: Array) -> Array:
        rows, indices = locate_duplicates(keys, times)
        unique_indices, first = np.unique(indices, return_index=True)
        mask = np.ones(len(keys), bool)
        mask[rows] = False
        mask[rows[first]] = ~is_seen[unique_indices]
        is_seen[unique_indices] = True
        return mask

    observations.filter_rows(mask_first_occurrences)
    return None


def _find_duplicate_cells(observations: Observations, group_of_key: Array) -> Array:
    """Return the sorted flat indices of the (group, time) cells with several observations."""
    counts = np.bincount(group_of_key, observations.count_by_key())
    partition_of_key = (np.cumsum(counts) // _PARTITION_SIZE)[group_of_key]
    duplicates = []
    for partition in np.unique(partition_of_key):
        chunks = zip(observations, observations.iter_cell_indices(group_of_key), strict=True)
        cells = np.concatenate(
            [indices[partition_of_key[keys] == partition] for (keys, _, _), indices in chunks]
        )
        cells.sort()
        duplicates.append(np.unique(cells[1:][cells[1:] == cells[:-1]]))
    return np.concatenate(duplicates)


def create_duplicate_error(
    name: str, observations: Observations, key_columns: list[str], group_of_key: Array, cell: int
) -> InputError:
    """Return an error that names the (series, variable) group and timestamp of ``cell``."""
    group, instant = divmod(cell, observations.n_instants)
    key = int((group_of_key == group).argmax())
    series = ", ".join(f"{column} {observations.keys[column][key]!r}" for column in key_columns)
    (time,) = format_times(
        observations.timestamps.wall_clock[observations.instant_codes == instant][:1]
    )
    return InputError(
        t"{name}: {series or 'the series'} has more than one value at {time}. Combine such values "
        t"with {Parameter('aggregate', 'mean')} (or sum, count, min, max, first, last), or "
        t"name the columns that distinguish them with {Parameter('id')} or {Parameter('time')}."
    )
