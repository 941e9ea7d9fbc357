"""Read a table that is keyed by series id: labels, examples or attributes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from randomnet.errors import InputError, convert_read_errors
from randomnet.io.files import detect_format
from randomnet.io.formats.delimited import open_delimited
from randomnet.io.formats.parquet import open_parquet
from randomnet.io.table import Sheet, Table, cast_to_text, format_name_list, select_columns
from randomnet.io.tables.labels import RESULT_COLUMNS, unescape_formulas
from randomnet.series.lookup import match_ids

_MAX_HEADER_SEARCH_ROWS = 10


class KeyedTable(NamedTuple):
    """A table of strings. ``id_columns`` maps the collection's id columns to the table's."""

    name: str
    cells: pl.DataFrame
    id_columns: dict[str, str]

    @property
    def ids(self) -> pl.DataFrame:
        return select_columns(self.cells, list(self.id_columns.values()))

    @property
    def value_columns(self) -> list[pl.Series]:
        return [column for column in self.cells if column.name not in self.id_columns.values()]

    def find_column(self, name: str) -> pl.Series | None:
        """Return the value column whose case-folded name is ``name``."""
        return next((cells for cells in self.value_columns if cells.name.casefold() == name), None)

    def with_default_id_column(self, id_column: str) -> KeyedTable:
        """Map ``id_column`` to the first column, if the table names no id column."""
        if self.id_columns or not self.cells.width:
            return self
        return self._replace(id_columns={id_column: self.cells.columns[0]})

    def describe_missing_column(self, name: str) -> str:
        return f"{self.name} has no column {name!r}; it has {format_name_list(self.cells.columns)}."


def read_keyed_table(source: Any, ids: pl.DataFrame, description: str) -> KeyedTable:
    """Read a table as strings, and locate the collection's id columns in it.

    Parameters
    ----------
    source : path or data frame
    ids : polars.DataFrame of shape (n_series, n_id_columns)
    description : str
        What the table contains, such as "examples", for messages.

    Returns
    -------
    KeyedTable
        Without blank rows.
    """
    if isinstance(source, str | os.PathLike):
        name, cells = str(source), _read_file(Path(source), ids)
    elif hasattr(source, "columns") or hasattr(source, "to_frame"):
        from randomnet.io.formats.frames import open_frame  # Imports Narwhals.

        name, cells = f"The table of {description}", _load_as_text(open_frame(source))
    else:
        raise InputError(
            f"{description} must be the path of a table, or a data frame; "
            f"got {type(source).__name__}."
        )
    if cells.width:
        cells = cells.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
    return KeyedTable(name, cells, _match_id_columns(cells.columns, ids))


def _match_id_columns(header: Sequence[str], ids: pl.DataFrame) -> dict[str, str]:
    lookup = {name.casefold(): name for name in header}
    matches = {}
    for column in ids.columns:
        # An id column that has the name of a result column was written with a suffix.
        for spelling in [f"{column}_id"] * (column in RESULT_COLUMNS) + [column]:
            if name := spelling if spelling in header else lookup.get(spelling.casefold()):
                matches[column] = name
                break
    return matches


def _load_as_text(table: Table) -> pl.DataFrame:
    names = [column.name for column in table.head if not column.dtype.is_nested()]
    frames = [table.head.clear(), *(batch.frame for batch in table.iter_batches(names))]
    return pl.concat(
        pl.DataFrame(list(map(cast_to_text, select_columns(frame, names)))) for frame in frames
    )


def _read_file(path: Path, ids: pl.DataFrame) -> pl.DataFrame:
    file_format = detect_format(path)
    if (path.exists() and not path.is_file()) or file_format not in ("text", "parquet", "excel"):
        raise InputError(f"{path} is not a CSV, TSV, Parquet or Excel file. Save it as one.")
    with convert_read_errors(path):
        if not path.stat().st_size:
            raise EOFError("it is empty")
    if file_format == "parquet":
        return _load_as_text(open_parquet(path))
    if file_format == "excel":
        from randomnet.io.formats.excel import open_workbook  # fastexcel is slow to import.

        return _read_sheet(open_workbook(path, 1), ids)
    try:
        return _read_sheet(open_delimited(path, None), ids)
    except InputError as error:
        if all(parameter.name != "encoding" for parameter in error.parameters):
            raise
        # encoding applies only to the series. This table is often an edited UTF-8 labels table.
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def _read_sheet(sheet: Sheet, ids: pl.DataFrame) -> pl.DataFrame:
    """The header is the first row that names an id column, or else the first with several cells."""
    rows = [(index, row) for index, row in enumerate(sheet.top_rows) if any(row)]
    rows = [(index, row) for index, row in rows if sum(map(bool, row)) > 1] or rows
    if not rows:
        raise InputError(f"{sheet.name} is empty. Export it again, or omit it.")
    candidates = [
        (index, unescape_formulas(pl.Series(row)).to_list())
        for index, row in rows[:_MAX_HEADER_SEARCH_ROWS]
    ]
    header_index, header = next(
        ((index, row) for index, row in candidates if _match_id_columns(row, ids)), candidates[0]
    )
    first_cell = pl.DataFrame([header[:1]])
    if not _match_id_columns(header, ids) and any(
        match_ids(first_cell, keys, normalise=True)[0] >= 0 for keys in (ids, ids[:, :1])
    ):
        header_index, header = header_index - 1, [""] * len(header)  # The row is data.
    names = [
        name if name and name not in header[:index] else f"column {index + 1}"
        for index, name in enumerate(header)
    ]
    frames = []
    for batch, field_counts, *_ in sheet.iter_blocks(names, header_index + 1, False):
        if field_counts is not None and (is_too_long := field_counts > len(names)).any():
            raise InputError(
                f"{batch.format_location(int(is_too_long.argmax()))} has more fields than the "
                "header. Put quotes around text that contains the separator."
            )
        frames.append(batch.frame)
    return pl.concat(frames)
