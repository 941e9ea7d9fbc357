"""Convert pandas, Polars and other data frames, and lists and dicts of them, to tables."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from randomnet.errors import InputError
from randomnet.io.cells.levels import flatten_frame_levels
from randomnet.io.formats.arrow import convert_pyarrow_table
from randomnet.io.formats.parquet import normalize_column
from randomnet.io.table import SERIES_COLUMN, Table, check_column_count, create_memory_table

_FRAME_NAME = "the data frame"


def open_frame(native: Any) -> Table:
    """Return a data frame or series as a table, with a pandas index among its columns."""
    index: list[pl.Series] = []
    header_levels: dict[str, dict[str, str]] = {}
    if nw.dependencies.is_pandas_series(native):
        native = native.to_frame("value" if native.name is None else native.name)
    if nw.dependencies.is_pandas_dataframe(native):
        check_column_count(_FRAME_NAME, native.shape[1])
        index = _convert_pandas_index(native.index)
        names, header_levels = _flatten_pandas_header(native.columns)
        columns = [level for level in index if level.name not in names]
        columns += _convert_pandas_columns(native, names)
        for name, count in Counter(column.name for column in columns).most_common(1):
            if count > 1:
                raise InputError(f"{_FRAME_NAME} has {count} columns called {name!r}. Rename them.")
    elif nw.dependencies.is_pyarrow_table(native):
        columns = convert_pyarrow_table(native)
    else:
        wrapped = nw.from_native(native, pass_through=True, allow_series=True)
        if isinstance(wrapped, nw.LazyFrame | nw.Series):
            wrapped = wrapped.to_frame() if isinstance(wrapped, nw.Series) else wrapped.collect()
        if not isinstance(wrapped, nw.DataFrame):
            raise InputError(
                f"Cannot read a {type(native).__name__}. Pass a path, a data frame, or a list or "
                "dict of them. Pass arrays directly to an estimator."
            )
        columns = list(map(normalize_column, wrapped.to_polars()))
    return create_memory_table(
        _FRAME_NAME,
        pl.DataFrame(columns),
        index_columns=tuple(level.name for level in index),
        header_levels=header_levels,
        is_frame=True,
    )


def open_frame_sequence(members: Mapping[Any, Any] | Sequence[Any]) -> Table:
    """Concatenate one frame, pandas series or array for each series into a long table."""
    name = f"the {type(members).__name__}"
    frames = []
    for key, member in members.items() if isinstance(members, Mapping) else enumerate(members):
        if hasattr(member, "to_frame"):
            member = member.rename("value")
        elif not hasattr(member, "columns"):
            channels = np.atleast_2d(member)
            if channels.dtype.kind not in "biuf" or channels.ndim > 2:
                raise InputError(
                    f"{name} contains no numeric series under {key!r}. If its entries are the "
                    "columns of a table, make a data frame of it."
                )
            member = pl.DataFrame(
                {
                    f"channel {index}" if len(channels) > 1 else "value": values
                    for index, values in enumerate(channels)
                }
            )
        table = open_frame(member)
        renames = {table.index_columns[-1]: "time"} if table.index_columns else {}
        frame = table.head.rename(renames, strict=False)
        frames.append(frame.with_columns(pl.lit(str(key)).alias(SERIES_COLUMN)))
        columns = set(frame.columns) - {SERIES_COLUMN}
        if columns != set(frames[0].columns) - {SERIES_COLUMN}:
            raise InputError(
                f"{name}: series {key!r} has the columns {sorted(columns)}, but the first has "
                f"{frames[0].drop(SERIES_COLUMN).columns}. Give them all the same columns and "
                "index."
            )
    if not frames:
        raise InputError("There are no series to cluster.")
    combined = pl.concat(frames, how="diagonal_relaxed")
    options = {"id": SERIES_COLUMN, "layout": "long"}
    return create_memory_table(name, combined, is_frame=True, format_options=options)


def _convert_pandas_index(index: Any) -> list[pl.Series]:
    if index.nlevels == 1 and index.name is None and index.dtype.kind in "iu":
        return []  # Row numbers, possibly left over from a filter or a join.
    columns = []
    for level, name in enumerate(index.names):
        if name is None:
            name = "index" if index.nlevels == 1 else f"level_{level}"
        columns.append(_convert_pandas_column(str(name), index.get_level_values(level)))
    return columns


def _flatten_pandas_header(header: Any) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Return flat column names, and ``Table.header_levels`` if ``header`` is a MultiIndex."""
    levels = {
        str(label or f"header {index + 1}"): _to_strings(header.get_level_values(index)).fill_null(
            ""
        )
        for index, label in enumerate(header.names)
    }
    return flatten_frame_levels(levels)


def _convert_pandas_columns(frame: Any, names: list[str]) -> list[pl.Series]:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and _is_native_numeric(dtypes.pop()):
        return list(map(pl.Series, names, frame.to_numpy().T, strict=False))
    originals = [cells for _, cells in frame.items()]
    columns = list(map(_convert_pandas_column, names, originals, strict=False))
    # In sktime's nested format, each cell is a pandas series with its own index.
    for column, cells in zip(columns, originals, strict=True):
        if column.dtype == pl.List and all(hasattr(cell, "iloc") for cell in cells):
            indexes = [_convert_pandas_index(cell.index) for cell in cells]
            if all(indexes):
                return [*columns, pl.Series("time", [levels[-1] for levels in indexes])]
    return columns


def _is_native_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.isnative


def _convert_pandas_column(name: str, cells: Any) -> pl.Series:
    """Convert a column or an index level without PyArrow, which may not be installed."""
    if _is_native_numeric(cells.dtype):
        return pl.Series(name, cells.to_numpy(), nan_to_null=True)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "mM":
        return pl.Series(name, cells.to_numpy().astype(f"{cells.dtype.kind}8[us]"))
    if re.fullmatch(r"UTC|[A-Z][\w/-]*/\w+", zone := str(getattr(cells.dtype, "tz", ""))):
        instants = pl.Series(name, cells.to_numpy("M8[us]"))
        return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    if cells.dtype.kind in "fb":
        return pl.Series(name, cells.to_numpy(np.float64, na_value=np.nan), nan_to_null=True)
    with suppress(TypeError, NotImplementedError):  # The cells are lists, arrays or series.
        return _to_strings(cells).alias(name)
    try:
        rows = (pl.Series(name, getattr(cell, "values", cell), strict=False) for cell in cells)
        return pl.concat((row.implode().to_frame() for row in rows), how="vertical_relaxed")[name]
    except TypeError, ValueError, pl.exceptions.PolarsError:
        raise InputError(f"{_FRAME_NAME}: column {name!r} mixes lists with other types.") from None


def _to_strings(cells: Any) -> pl.Series:
    """Convert a pandas column or index to strings, formatting each distinct value once."""
    codes, distinct = cells.factorize()
    if hasattr(distinct, "to_timestamp"):
        distinct = distinct.to_timestamp()
    texts = pl.Series([*map(str, distinct), None], dtype=pl.String)
    return texts.str.strip_suffix(" 00:00:00").gather(codes)
