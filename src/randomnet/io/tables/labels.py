"""Write the labels table: each series' id columns, followed by the result columns."""

import errno
import gzip
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from randomnet.errors import InputError, Parameter, escape_control_characters
from randomnet.io.atomic import write_atomically
from randomnet.io.files import PathLike, detect_format
from randomnet.series.collection import SeriesCollection

RESULT_COLUMNS = (
    "cluster", "confidence", "outlier_score", "odd", "reason", "name", "previous_cluster", "change",
)  # fmt: skip

_CHUNK_ROWS = 20_000
_FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER_PATTERN = r"^[+-]\d+(\.\d+)?$"


def check_labels_path(path: PathLike | None) -> None:
    """Reject a path whose suffix implies a format that labels cannot be written in."""
    if path is not None and detect_format(Path(path)) not in ("text", "parquet"):
        raise InputError(f"Cannot write labels to {path}. End the name in .csv, .tsv or .parquet.")


def write_labels(
    path: PathLike | None, data: SeriesCollection, columns: Mapping[str, NDArray[Any]]
) -> None:
    """Write one row for each series, in input order.

    Parameters
    ----------
    path : path or None
        None is standard output. The table is CSV unless the name ends in ``.tsv`` or
        ``.parquet``; ``.gz`` compresses text.
    data : SeriesCollection
        Provides the id columns. Without any, a ``series`` column counts from 0. An id column with
        the name of one of ``columns`` gets the suffix ``_id``.
    columns : mapping of str to ndarray of shape (n_series,)
        Floats are rounded to 4 decimals, and NaN is written as an empty cell.
    """
    ids = get_id_table(data.id_table, len(data))
    row_slices = (slice(start, start + _CHUNK_ROWS) for start in range(0, len(data), _CHUNK_ROWS))
    chunks = (
        build_labels_table(ids[rows], {name: column[rows] for name, column in columns.items()})
        for rows in row_slices
    )
    write_table(path, chunks)


def write_table(
    path: PathLike | None, chunks: Iterable[pl.DataFrame], decimals: int | None = 4
) -> None:
    """Write chunks of rows as one table, as ``write_labels`` does, with floats at ``decimals``."""
    rounded_chunks = (
        pl.DataFrame(
            [
                column.cast(pl.Float64).round(decimals)
                if decimals and column.dtype.is_float()
                else column
                for column in chunk
            ]
        )
        for chunk in chunks
    )
    if path is None:
        write_stdout(_encode_delimited(rounded_chunks, ","))
        return
    suffixes = [suffix.lower() for suffix in Path(path).suffixes[-2:]]
    with suppress(BrokenPipeError), write_atomically(path) as temporary:
        if detect_format(Path(path)) == "parquet":
            try:
                pl.concat(rounded_chunks).write_parquet(temporary)
            except pl.exceptions.PolarsError as error:  # Polars wraps ENOSPC in its own error.
                raise OSError(str(error)) from error
            return
        separator = "\t" if ".tsv" in suffixes else ","
        # Append mode preserves what a redirected /dev/stdout already contains.
        with gzip.open(temporary, "ab") if ".gz" in suffixes else temporary.open("ab") as file:
            _write_chunks(file, _encode_delimited(rounded_chunks, separator))


def write_stdout(chunks: Iterable[bytes]) -> None:
    """Write to standard output, ignoring a closed pipe, so that ``| head`` does not end a run."""
    try:
        sys.stdout.flush()
        _write_chunks(sys.stdout.buffer, chunks)
        sys.stdout.buffer.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports EPIPE as EINVAL.
            raise InputError(
                t"Cannot write to standard output: {error.strerror}. "
                t"Name a file with {Parameter('output')}."
            ) from error


def _write_chunks(file: Any, chunks: Iterable[bytes]) -> None:
    """Escape control characters for a terminal only, so that files keep the exact ids."""
    for chunk in chunks:
        if file.isatty():
            chunk = escape_control_characters(chunk.decode(), keep="\t\n").encode()
        file.write(chunk)


def _encode_delimited(chunks: Iterator[pl.DataFrame], separator: str) -> Iterator[bytes]:
    for index, chunk in enumerate(chunks):
        names = escape_formulas(pl.Series(chunk.columns))
        escaped = pl.DataFrame(
            [
                (escape_formulas(column) if column.dtype == pl.String else column).alias(name)
                for name, column in zip(names, chunk, strict=True)
            ]
        )
        has_time_zone = any(getattr(dtype, "time_zone", None) for dtype in chunk.dtypes)
        text = escaped.write_csv(
            include_header=index == 0,
            separator=separator,
            float_scientific=False,
            # ISO 8601, with fractional seconds and UTC offsets only where present.
            datetime_format="%Y-%m-%d %H:%M:%S%.f" + "%:z" * has_time_zone,
        )
        yield text.encode()


def get_id_table(id_table: pl.DataFrame | None, n_series: int) -> pl.DataFrame:
    """Return ``id_table``, or a ``series`` column of positions if it is None."""
    return pl.DataFrame({"series": np.arange(n_series)}) if id_table is None else id_table


def build_labels_table(
    id_table: pl.DataFrame | None,
    columns: Mapping[str, Any],
    attributes: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Return a frame of the ids, ``columns`` and ``attributes``.

    In ``columns``, NaN, empty strings and masked values become null.
    """
    ids = get_id_table(id_table, len(next(iter(columns.values()))))
    results = [_to_nullable_series(values).alias(name) for name, values in columns.items()]
    table = _rename_conflicts(ids, columns, "_id").hstack(results)
    if attributes is None:
        return table
    return table.hstack(_rename_conflicts(attributes, table.columns, "_attribute"))


def _rename_conflicts(frame: pl.DataFrame, reserved: Collection[str], suffix: str) -> pl.DataFrame:
    """Append ``suffix`` to each column name in ``reserved`` until it is unique."""
    for name in set(reserved) & set(frame.columns):
        unique_name = name + suffix
        while unique_name in reserved or unique_name in frame.columns:
            unique_name += suffix
        frame = frame.rename({name: unique_name})
    return frame


def _to_nullable_series(values: NDArray[Any]) -> pl.Series:
    if isinstance(values, np.ma.MaskedArray):
        return pl.Series(values.data).set(pl.Series(np.asarray(values.mask)), None)
    if values.dtype == object:
        rows = np.flatnonzero(values != "")
        texts = pl.Series(values[rows].tolist(), dtype=pl.String)
        return pl.repeat(None, len(values), dtype=pl.String, eager=True).scatter(rows, texts)
    column = pl.Series(values)
    return column.fill_nan(None) if column.dtype.is_float() else column


def escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix an apostrophe to cells that a spreadsheet would evaluate (CSV injection)."""
    is_formula = cells.str.contains(_FORMULA_PATTERN) & ~cells.str.contains(_SIGNED_NUMBER_PATTERN)
    return ("'" + cells).zip_with(is_formula, cells)


def unescape_formulas(cells: pl.Series) -> pl.Series:
    """Invert :func:`escape_formulas`."""
    stripped = cells.str.strip_prefix("'")
    return stripped.zip_with(stripped.str.contains(_FORMULA_PATTERN), cells)
