"""Read a Parquet file as a table, in slices of rows."""

import ast
import json
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from randomnet.errors import convert_read_errors
from randomnet.io.cells.levels import flatten_frame_levels
from randomnet.io.cells.names import MONTHS, WEEKDAYS
from randomnet.io.formats.utc_offsets import format_offset_timestamps, scan_with_offsets
from randomnet.io.table import Batch, Table, check_column_count, compute_batch_size

_DEFAULT_ROW_GROUP_SIZE = 2**20  # of Arrow and pandas
_MAX_LOADED_CELLS = 2**24
# The second group is raised by corrupt metadata.
_PARSER_ERRORS = (
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
    *(ValueError, IndexError, RecursionError, SyntaxError, struct.error),
)
_NUMPY_UNITS = {"D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}


def open_parquet(path: Path) -> Table:
    """Return the file as a table of typed columns, including a pandas index."""
    with convert_read_errors(path, *_PARSER_ERRORS), path.open("rb") as file:
        metadata = pl.read_parquet_metadata(file)
        scan = scan_with_offsets(path, metadata.get("ARROW:schema", ""))
        pandas_metadata = json.loads(metadata.get("pandas", "{}"))
        stored_names = scan.frame.collect_schema().names()
        flat_names, header_levels = _flatten_pandas_names(stored_names, pandas_metadata)
        positions = {flat_names.get(name, name): index for index, name in enumerate(stored_names)}
        check_column_count(str(path), len(positions))
        n_rows = scan.frame.select(pl.len()).collect().item()
        pandas_index = pandas_metadata.get("index_columns") or ()
    # pandas stores a RangeIndex only as a dict in the metadata.
    index_names = [level["name"] if isinstance(level, dict) else level for level in pandas_index]
    ranges = {
        str(level["name"]): level
        for level in pandas_index
        if isinstance(level, dict) and level["name"] not in (None, *positions)
    }

    def read_slice(names: Sequence[str], start: int, size: int) -> Batch:
        """Read a few columns at a time, because Polars loads the rows' entire row group."""
        rows = np.arange(start, min(start + size, n_rows))
        columns = [
            pl.Series(name, level["start"] + level["step"] * rows) for name, level in ranges.items()
        ]
        indices = [positions[name] for name in names if name in positions]
        width = _MAX_LOADED_CELLS // min(max(n_rows, 1), _DEFAULT_ROW_GROUP_SIZE)
        with convert_read_errors(path, *_PARSER_ERRORS):
            for first in range(0, len(indices), width):
                selection = scan.frame.select(pl.nth(indices[first : first + width]))
                for column in selection.slice(start, size).collect():
                    cells = normalize_column(column, scan.utc_offsets.get(column.name))
                    columns.append(cells.alias(flat_names.get(column.name, column.name)))
        return Batch(pl.DataFrame(columns), f"{path}, row", rows + 1)

    head = read_slice(list(positions), 0, compute_batch_size(len(positions)) // 4)
    is_complete = head.frame.height == n_rows

    def iter_batches(names: Sequence[str]) -> Iterator[Batch]:
        if is_complete:
            yield head
            return
        size = compute_batch_size(len(names))
        for start in range(0, n_rows, size):
            yield read_slice(names, start, size)

    index_columns = tuple(str(name) for name in index_names if str(name) in head.frame)
    return Table(
        str(path),
        head.frame,
        iter_batches,
        is_complete,
        header_levels=header_levels,
        index_columns=index_columns,
    )


def _flatten_pandas_names(
    names: list[str], metadata: dict[str, Any]
) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """Map the names of a MultiIndex, such as "('Close', 'A')", to flat ones. Return its levels."""
    labels = [level.get("name") for level in metadata.get("column_indexes") or ()]
    names = [
        name
        for name in names
        if name.startswith("(") and name not in metadata.get("index_columns", ())
    ]
    if len(labels) < 2 or not names:
        return {}, {}
    rows = zip(*map(ast.literal_eval, names), strict=True)
    levels = {
        str(label or f"header {number}"): pl.Series(list(map(str, row))).str.strip_suffix(
            " 00:00:00"
        )
        for number, (label, row) in enumerate(zip(labels, rows, strict=True), 1)
    }
    flat_names, header_levels = flatten_frame_levels(levels)
    return dict(zip(names, flat_names, strict=True)), header_levels


def normalize_column(cells: pl.Series, utc_offset: str | None = None) -> pl.Series:
    """Convert periods to datetimes, arrays to lists, and binary values and UUIDs to strings.

    Timestamps become strings too, if ``utc_offset`` or their time zone is an offset like +05:30.
    """
    dtype = cells.dtype
    if isinstance(dtype, pl.Extension):
        if dtype.ext_name() != "pandas.period":
            return normalize_column(cells.ext.storage(), utc_offset)
        frequency = json.loads(dtype.ext_metadata() or "")["freq"]
        return _compute_period_starts(cells.ext.storage(), frequency)
    if isinstance(dtype, pl.Binary):
        if (cells.bin.size() == 16).all():
            digits = cells.bin.encode("hex")
            return digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
        return cells.map_elements(lambda cell: cell.decode(errors="backslashreplace"), pl.String)
    if isinstance(dtype, pl.Datetime) and re.fullmatch(r"[+-]\d\d:\d\d", dtype.time_zone or ""):
        utc_offset = utc_offset or dtype.time_zone
    if utc_offset:
        return format_offset_timestamps(cells, utc_offset)
    return cells.arr.to_list() if isinstance(dtype, pl.Array) else cells


def _compute_period_starts(cells: pl.Series, frequency: str) -> pl.Series:
    """pandas counts periods from 1970, and anchors quarters, years and weeks at their ends."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    ordinals, anchor = cells.fill_null(0).to_numpy(), anchor.lower()
    if n_months := {"M": 1, "Q": 3, "Y": 12, "A": 12}.get(unit):
        starts = (ordinals * n_months + MONTHS[anchor or "dec"] - 12).astype("M8[M]")
    elif unit == "W":
        starts = (ordinals * 7 + WEEKDAYS[anchor] % 7 - 10).astype("M8[D]")
    elif unit in _NUMPY_UNITS:
        starts = ordinals.astype(f"M8[{_NUMPY_UNITS[unit]}]")
    else:
        return cells
    return pl.Series(cells.name, starts.astype("M8[us]")).set(cells.is_null(), None)
