"""The format-independent table: its first rows for schema inference, and all rows in batches."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.settings import Columns
from randomnet.series.storage import Array

MAX_COLUMNS = 200_000
BATCH_CELLS = 4_000_000
MAX_TOP_ROWS = 200
FILE_STRIDE = 2**32
FILE_COLUMN = "file"
SERIES_COLUMN = "series"


class Batch(NamedTuple):
    """Rows of a table, with an ``origin`` such as "sales.csv, line" and each row's number.

    For rows of several files, ``origin`` has an entry for each file, and a row's number is
    ``file_index * FILE_STRIDE + line``.
    """

    frame: pl.DataFrame
    origin: str | tuple[str, ...]
    row_numbers: Array

    def format_location(self, row: int) -> str:
        if isinstance(self.origin, str):
            return f"{self.origin} {self.row_numbers[row]}"
        file_index, line = divmod(int(self.row_numbers[row]), FILE_STRIDE)
        return f"{self.origin[file_index]} {line}"

    def filter_rows(self, mask: Array) -> Batch:
        return Batch(self.frame.filter(mask), self.origin, self.row_numbers[mask])


class RowBlock(NamedTuple):
    """A batch of a sheet's rows, before footers and repeated headers are removed."""

    batch: Batch
    field_counts: Array | None = None  # None if every row has one field for each column
    is_last: bool = True
    is_truncated: bool = False  # the file ends without a newline


class Sheet(NamedTuple):
    """A grid of text cells whose header has not been located yet.

    ``iter_blocks`` takes the column names, the index in ``top_rows`` of the first row to read,
    and whether a small sample block is sufficient.
    """

    name: str
    row_unit: str  # "line" or "row", for messages
    top_rows: list[list[str]]
    line_numbers: Sequence[int]  # of each of top_rows, and of the row after them
    iter_blocks: Callable[[list[str], int, bool], Iterator[RowBlock]]
    prefers_decimal_comma: bool = False
    separator: str = ""  # of a text file


@dataclass(frozen=True)
class Table:
    """Named columns whose rows can be read in batches. Cells of text files are strings."""

    name: str
    head: pl.DataFrame  # the first rows
    iter_batches: Callable[[Sequence[str]], Iterator[Batch]]  # all rows; at least these columns
    is_complete: bool  # head contains all rows
    has_header: bool = True  # if False, the names are "column 1", "column 2", ...
    # For a multi-row header: level name -> column name -> header cell.
    header_levels: dict[str, dict[str, str]] = field(default_factory=dict)
    index_columns: tuple[str, ...] = ()  # the columns that were a data frame's index
    format_options: dict[str, Any] = field(default_factory=dict)  # settings that the format implies
    class_column: str | None = None  # the column of an archive's class labels
    is_frame: bool = False  # scikit-learn's convention (a sample in each row) applies
    prefers_decimal_comma: bool = False  # the point in 1.234 may be a thousands separator
    is_multi_file: bool = False  # FILE_COLUMN was added, with the name of each row's file
    skipped_rows: list[str] = field(default_factory=list)  # non-data rows encountered so far

    def resolve_columns(self, requested: Columns, option: str) -> list[str]:
        """Return the columns that ``option`` requests, case-insensitively or comma-separated.

        In a multi-row header, it may also name a level, or a cell that spans several columns.
        """
        if requested is None:
            return []
        lookup = defaultdict(list)
        for level in self.header_levels.values() if option in ("value", "ignore") else ():
            for column, cell in level.items():
                lookup[cell.casefold()].append(column)
        names = [*self.head.columns, *(self.header_levels if option in ("id", "channel") else ())]
        lookup |= {name.casefold(): [name] for name in names} | {name: [name] for name in names}
        resolved = []
        for entry in map(str, [requested] if isinstance(requested, str | int) else requested):
            for name in [entry] if entry.strip().casefold() in lookup else entry.split(","):
                if not (columns := lookup.get(name) or lookup.get(name.strip().casefold())):
                    raise InputError(
                        t"{self.name} has no column {name!r} for {Parameter(option)}. "
                        t"Its columns are {format_name_list(names, 12)}."
                    )
                resolved += columns
        return list(dict.fromkeys(resolved))


def create_memory_table(
    name: str, frame: pl.DataFrame, row_unit: str = "row", row_numbers: Any = None, **fields: Any
) -> Table:
    """Wrap an in-memory frame as a ``Table`` with these further ``fields``."""

    def iter_batches(columns: Sequence[str]) -> Iterator[Batch]:
        size = compute_batch_size(len(columns))
        for start in range(0, frame.height, size):
            indices = np.arange(start, min(start + size, frame.height))
            numbers = indices if row_numbers is None else np.take(row_numbers, indices)
            yield Batch(frame.slice(start, size), f"{name}, {row_unit}", numbers)

    return Table(name, frame, iter_batches, is_complete=True, **fields)


def check_column_count(name: str, n_columns: int) -> None:
    """Reject a table with more columns than can be parsed in reasonable time."""
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save it as a long table (id, time, value) or as .npy."
        )


def select_columns(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Select columns by literal name. ``DataFrame.select`` treats "*" and "^a$" as patterns."""
    return pl.DataFrame([frame.get_column(name) for name in names])


def compute_batch_size(n_columns: int) -> int:
    """Return the number of rows in a batch of a typed table."""
    return max(min(BATCH_CELLS // max(n_columns, 1), BATCH_CELLS // 4), 16)


def count_distinct(frame: pl.DataFrame, names: Sequence[str]) -> int:
    """Count the distinct rows of columns ``names``, by hash, which takes far less memory."""
    if not names or not frame.height:
        return min(frame.height, 1)
    hashes = np.sort(select_columns(frame, list(dict.fromkeys(names))).hash_rows().to_numpy())
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + 1


def has_functional_dependency(
    frame: pl.DataFrame, determinants: Sequence[str], *dependents: str
) -> bool:
    """Return whether ``determinants`` determine ``dependents``, as a timestamp does its month."""
    n_combined = count_distinct(frame, [*determinants, *dependents])
    return n_combined == count_distinct(frame, determinants)


def is_numeric(dtype: pl.DataType) -> bool:
    """Return whether a column of this dtype converts to numbers without parsing."""
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def cast_to_text(cells: pl.Series) -> pl.Series:
    """Cast a column to strings, without a trailing ".0" or midnight time."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype == pl.Datetime:
        return cells.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("polars")
    return cells if cells.dtype == pl.String else cells.cast(pl.String)


def parse_classes(cells: pl.Series) -> Array:
    """Return class labels as int64 if all are integers, and otherwise as strings."""
    texts = cast_to_text(cells).fill_null("").str.strip_chars()
    numbers = texts.cast(pl.Float64, strict=False)
    if not numbers.has_nulls() and (numbers.is_finite() & (numbers == numbers.round())).all():
        return numbers.to_numpy().astype(np.int64)
    return texts.to_numpy().astype(str)


def format_name_list(names: Sequence[str], max_count: int = 8, max_width: int | None = 60) -> str:
    """Join the first ``max_count`` names with commas, and append the count of the rest."""
    remainder = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(name[:max_width] for name in names[:max_count]) + remainder
