"""Read JSON and JSON Lines as a table of records."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from randomnet.errors import convert_read_errors
from randomnet.io.cells.names import score_id_name
from randomnet.io.cells.time_formats import DATE_PATTERN
from randomnet.io.formats.text import read_text
from randomnet.io.table import Table, create_memory_table

_MIN_UNIX_TIME = 3e8  # in 1979


def open_json(path: Path, encoding: str | None) -> Table:
    """Return a row for each record and a column for each key, with nested objects flattened.

    The records may be lines, the items of an array, or nested in the envelope of an API's response.
    """
    # Python's json module writes NaN, which is not valid JSON.
    data = re.sub(r"NaN(?<=[\[,: ]NaN)(?= ?[,\]}])", "null", read_text(path, encoding)).encode()
    with convert_read_errors(path, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        is_lines = re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", data)
        frame = (pl.read_ndjson if is_lines else pl.read_json)(data, infer_schema_length=None)
        frame = _flatten_objects(frame)
        while name := _find_record_list(frame):
            frame = _explode_records(frame, name)
        frame = pl.DataFrame(list(map(_convert_time_value_pairs, frame)))
    return create_memory_table(str(path), frame, "record", np.arange(frame.height) + 1)


def _flatten_objects(frame: pl.DataFrame) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def _find_record_list(frame: pl.DataFrame) -> str | None:
    """Return the largest list column, if its objects are records and not one series' points."""
    lists = [cells for cells in frame if cells.dtype == pl.List]
    if not lists:
        return None
    largest = max(lists, key=lambda cells: cells.estimated_size())
    items = largest.head(100).explode(empty_as_null=False, keep_nulls=False)
    if items.dtype != pl.Struct or items.is_empty():
        return None
    dtypes = _flatten_objects(items.to_frame()).dtypes
    # A list of strings is an annotation of a point, such as its qualifiers.
    has_series = any(
        isinstance(dtype, pl.List) and dtype.inner not in (pl.String, pl.Null) for dtype in dtypes
    )
    return largest.name if has_series or (frame.height == 1 and len(dtypes) > 2) else None


def _explode_records(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """Return a row for each object in the lists of column ``name``."""
    exploded = frame.explode(name, empty_as_null=False, keep_nulls=False)
    if frame.height > 1:
        return _flatten_objects(exploded)
    # Of an envelope, only an id says something about its records.
    records = _flatten_objects(exploded[name].struct.unnest())
    ids = [cells for cells in exploded if score_id_name(cells.name) and cells.dtype == pl.String]
    return records.hstack([cells for cells in ids if cells.name not in records])


def _convert_time_value_pairs(cells: pl.Series) -> pl.Series:
    """Convert lists of [time, value] or [value, time], as from Prometheus, to lists of objects."""
    if not (isinstance(cells.dtype, pl.List) and cells.dtype.inner == pl.List):
        return cells
    pairs = cells.explode(empty_as_null=False, keep_nulls=False)
    if len(pairs) < 3 or not (pairs.list.len() == 2).all():
        return cells
    longest = cells[cells.list.len().arg_max() or 0]
    for index in (0, 1):
        times = longest.list.get(index)
        numbers = times.cast(pl.Float64, strict=False) if not times.dtype.is_nested() else None
        is_date = times.dtype == pl.String and times.str.contains(DATE_PATTERN).all()
        if is_date or (
            numbers is not None and not numbers.has_nulls() and numbers.gt(_MIN_UNIX_TIME).all()
        ):
            item = pl.element().list
            return cells.list.eval(pl.struct(timestamp=item.get(index), value=item.get(1 - index)))
    return cells
