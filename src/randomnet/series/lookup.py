"""Look up series by id. Polars is imported only if the series have ids."""

from collections.abc import Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from randomnet.errors import InputError
from randomnet.series.formatting import ID_SEPARATOR, NamedSeries, format_ids
from randomnet.series.storage import Array

if TYPE_CHECKING:
    import polars as pl

type _KeyFormat = Literal["exact", "joined", "non-empty", "any column", "normalised"]

_MAX_SUGGESTIONS = 3
_MAX_FUZZY_CANDIDATES = 5000


def find_series_index(data: NamedSeries, series_id: Any) -> int:
    """Return the index of one series. See :func:`find_series_indices`."""
    return find_series_indices(data, [series_id])[0]


def find_series_indices(data: NamedSeries, series_ids: Sequence[Any]) -> list[int]:
    """Return the index of each series, or raise InputError for the first unknown id.

    An id of several columns is a tuple or "a / b". If ``data`` has no ids, an id is an index.
    """
    if data.id_table is None:
        for index in series_ids:
            is_integer = isinstance(index, Integral) or (
                isinstance(index, str) and index.isdecimal()
            )
            if not is_integer or isinstance(index, bool) or not 0 <= int(index) < len(data):
                raise InputError(describe_unknown_id(data, str(index)))
        return list(map(int, series_ids))
    import polars as pl

    queries = []
    for series_id in series_ids:
        parts = [str(series_id)]
        if isinstance(series_id, tuple | list):
            parts = ["" if part is None else str(part) for part in series_id]
        queries.append(parts if len(parts) == data.id_table.width else [ID_SEPARATOR.join(parts)])
    rows = np.full(len(queries), -1)
    for width in set(map(len, queries)):
        indices = [index for index, query in enumerate(queries) if len(query) == width]
        query_table = pl.DataFrame([queries[index] for index in indices], orient="row")
        rows[indices] = match_ids(query_table, data.id_table)
    if (rows < 0).any():
        raise InputError(describe_unknown_id(data, ID_SEPARATOR.join(queries[int(rows.argmin())])))
    return list(map(int, rows))


def match_ids(queries: pl.DataFrame, ids: pl.DataFrame, normalise: bool = False) -> Array:
    """Find the row of each query in a table of ids.

    Parameters
    ----------
    queries : polars.DataFrame
        With the columns of ``ids``, or one column that holds all parts as "a / b", or one part.
    ids : polars.DataFrame
    normalise : bool
        Also match an id that a spreadsheet has reformatted, such as 007 to 7.

    Returns
    -------
    int array of shape (n_queries,)
        The first row of ``ids`` with that id; -1 if there is none or several distinct ids match.
    """
    import polars as pl

    rows = np.full(queries.height, -1)
    first_rows = _build_keys(ids, "exact").unique("key", keep="first")["row"]
    key_formats: list[_KeyFormat] = (
        ["exact"] if queries.width == ids.width else ["joined", "non-empty", "any column"]
    )
    if normalise:
        key_formats.append("normalised")
    for key_format in key_formats:
        if (rows >= 0).all():
            break
        unambiguous = _build_keys(ids[first_rows], key_format).unique("key", keep="none")
        matches = _build_keys(queries, key_format)["key"].replace_strict(
            unambiguous["key"],
            first_rows.gather(unambiguous["row"]),
            default=-1,
            return_dtype=pl.Int64,
        )
        new_rows = matches.to_numpy()
        is_taken = np.isin(new_rows, rows) if key_format == "normalised" else False
        rows = np.where((rows >= 0) | is_taken, rows, new_rows)
    return rows


def _build_keys(ids: pl.DataFrame, key_format: _KeyFormat) -> pl.DataFrame:
    """Return the columns "row" and "key". With "any column", a row has a key for each part."""
    import polars as pl

    parts = [pl.nth(column).cast(pl.String).fill_null("") for column in range(ids.width)]
    if key_format == "any column":
        keys = ids.select(key=pl.concat_list(parts).list.unique())
        return keys.with_row_index("row").explode("key")
    if key_format == "normalised":
        parts = [part.str.strip_prefix("'").str.strip_chars() for part in parts]
        parts = [part.str.replace(r"^\+?0*(\d+)(\.0)?$", "$1") for part in parts]
    if key_format in ("non-empty", "normalised"):  # A report omits the empty parts.
        parts = [part.replace("", None) for part in parts]
    separator = "\0" if key_format == "exact" else ID_SEPARATOR
    key = pl.concat_str(parts, separator=separator, ignore_nulls=True)
    return ids.select(key=key).with_row_index("row")


def describe_unknown_id(data: NamedSeries, query: str) -> str:
    """Return the error message for an unknown or ambiguous id, with similar ids as suggestions."""
    if data.id_table is None:
        return (
            f"These series have no ids, so specify one by its index, from 0 to {len(data) - 1}; "
            f"got {query!r}."
        )
    import polars as pl

    joined_ids = pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=ID_SEPARATOR)
    has_query = joined_ids.str.to_lowercase().str.contains(query.strip().lower(), literal=True)
    rows = np.flatnonzero(data.id_table.select(has_query).to_series().to_numpy())
    if not (suggestions := format_ids(data, rows[:_MAX_SUGGESTIONS])):
        candidates = format_ids(data, np.arange(min(len(data), _MAX_FUZZY_CANDIDATES)))
        close_matches = get_close_matches(query, candidates, _MAX_SUGGESTIONS)
        suggestions = close_matches or candidates[:_MAX_SUGGESTIONS]
    examples = " or ".join(map(repr, suggestions))
    if data.id_table.width > 1:
        columns = " and ".join(data.id_table.columns)
        return (
            f"No one series has the id {query!r}. Give its {columns} as they are written, such "
            f"as {examples}."
        )
    return f"No series has the id {query!r}. Give one as it is written, such as {examples}."
