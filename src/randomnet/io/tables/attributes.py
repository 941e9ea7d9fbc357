"""Left-join a table of per-series attributes to a collection."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from randomnet.errors import InputError
from randomnet.io.reshape.factorize import build_attribute_table, factorize_rows
from randomnet.io.table import format_name_list, select_columns
from randomnet.io.tables.keyed import read_keyed_table
from randomnet.io.tables.labels import get_id_table, unescape_formulas
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids
from randomnet.series.lookup import match_ids


def join_attributes(data: SeriesCollection, table: Any) -> SeriesCollection:
    """Add a table's columns to ``data.attributes``, by id.

    Parameters
    ----------
    data : SeriesCollection
    table : path or data frame
        Some or all of the id columns, so that a meter's row describes each of its days. If it
        names none, its first column holds the ids. Rows of other series are skipped.

    Returns
    -------
    SeriesCollection
        The same series, with nulls for those that the table lacks. A new column replaces an
        existing attribute of the same name.

    Raises
    ------
    InputError
        If no id matches, or an id has two different rows.

    Examples
    --------
    >>> import polars as pl, randomnet
    >>> sales = pl.DataFrame({"shop": ["a", "a", "b"], "week": [1, 2, 2], "sold": [5, 7, 3]})
    >>> shops = pl.DataFrame({"shop": ["b", "a"], "kind": ["kiosk", "bakery"]})
    >>> join_attributes(randomnet.read(sales), shops).attributes["kind"].to_list()
    ['bakery', 'kiosk']
    """
    if not isinstance(data, SeriesCollection):
        raise InputError("data must be a SeriesCollection. Pass the result of randomnet.read.")
    ids = get_id_table(data.id_table, len(data))
    keyed = read_keyed_table(table, ids, "attributes").with_default_id_column(ids.columns[0])
    keyed = keyed._replace(cells=keyed.cells.unique(maintain_order=True))
    if not any(column.count() for column in keyed.value_columns):
        raise InputError(f"{keyed.name} contains nothing but ids. Add columns such as a region.")
    keys = select_columns(ids, list(keyed.id_columns))
    key_of_series, first_rows = factorize_rows(keys)
    key_of_row = match_ids(keyed.ids, keys[first_rows], normalise=True)
    if not len(matched_rows := np.flatnonzero(key_of_row >= 0)):
        raise InputError(
            f"{keyed.name} lists none of these series. Its {format_name_list(keyed.ids.columns)} "
            f"starts with {' / '.join(filter(None, keyed.ids.row(0)))!r}, and the series' ids "
            f"with {format_ids(data, [0])[0]!r}. Name its id column {ids.columns[0]!r}, and use "
            f"the "
            "same id format."
        )
    matched_keys = key_of_row[matched_rows]
    if (is_duplicate := np.bincount(matched_keys)[matched_keys] > 1).any():
        duplicate = " / ".join(
            filter(None, keyed.ids.row(int(matched_rows[is_duplicate.argmax()])))
        )
        raise InputError(f"{keyed.name} has different rows for {duplicate!r}. Keep one.")
    row_of_key = pl.repeat(None, len(first_rows), dtype=pl.Int64, eager=True)
    row_of_series = row_of_key.scatter(matched_keys, matched_rows).gather(key_of_series)
    added = build_attribute_table(
        unescape_formulas(column.gather(row_of_series)).str.strip_chars().replace("", None)
        for column in keyed.value_columns
    )
    if added is None:
        raise InputError(f"{keyed.name} has only empty cells for these series. Fill them in.")
    existing = [] if data.attributes is None else data.attributes.get_columns()
    attributes = pl.DataFrame(
        [*(column for column in existing if column.name not in added), *added]
    )
    names = format_name_list(added.columns)
    summary = f"{names}, for {row_of_series.count():,} of {len(data):,} series"
    return replace(data, attributes=attributes, reading=(*data.reading, ("Joined", summary)))
