"""Convert a sheet of text cells to a table: name the columns and drop the non-data rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from randomnet._typing import BoolArray
from randomnet.errors import InputError
from randomnet.io.cells.header import Header, find_header
from randomnet.io.cells.names import TOTAL_PATTERN
from randomnet.io.cells.totals import is_aggregate, parse_cells
from randomnet.io.cells.type_inference import infer_row_types
from randomnet.io.settings import Settings
from randomnet.io.table import Batch, RowBlock, Sheet, Table

_MAX_FOOTER_ROWS = 500
_MAX_REPORTED_ROWS = 99
_TYPE_INFERENCE_CHUNK_CELLS = 100_000
# These labels are also the names of a company and of a stock.
_AMBIGUOUS_TOTAL_LABELS = ("total", "sum")
_NOTE_PATTERN = (
    r"(?i)(?:[#*©]|(?:notes?|sources?|generated|exported|data from|last updated)\b)\W*\s\w"
)


def parse_sheet(sheet: Sheet, settings: Settings) -> Table:
    """Return the table below a sheet's header.

    Parameters
    ----------
    sheet : Sheet
        Text cells whose header has not been located.
    settings : Settings
        The read options; ``header`` and ``header_rows`` override header detection.

    Returns
    -------
    Table
        The data rows, without titles, repeated headers, comments and the footer. A sheet that
        fits in its first batch is parsed only once.
    """
    header = find_header(sheet, settings)
    title_rows = range(header.row_indices[0] if header.row_indices else header.data_start)
    skipped_rows = [
        f"{sheet.row_unit} {sheet.line_numbers[i]}" for i in title_rows if any(sheet.top_rows[i])
    ]

    def filter_data_rows(rows: RowBlock) -> Batch:
        is_data = ~_mask_repeated_headers(rows.batch.frame, sheet, header)
        if rows.is_last:
            is_whole = rows.batch.row_numbers[:1].sum() <= sheet.line_numbers[header.data_start]
            is_data[_find_footer_start(rows, header.column_types, settings, is_whole) :] = False
        _check_field_counts(rows, is_data)
        if is_data.all():
            return rows.batch
        dropped = rows.batch.filter_rows(~is_data)
        for index in np.flatnonzero(_mask_nonblank_rows(dropped.frame))[:_MAX_REPORTED_ROWS]:
            text = next(filter(None, dropped.frame.row(index))).strip()
            skipped_rows.append(f"{sheet.row_unit} {dropped.row_numbers[index]} ({text[:30]})")
        return rows.batch.filter_rows(is_data)

    first_rows = next(sheet.iter_blocks(header.names, header.data_start, True))
    head, is_complete = filter_data_rows(first_rows), first_rows.is_last

    def iter_batches(_: Sequence[str]) -> Iterator[Batch]:
        if is_complete:
            return iter([head])
        return map(filter_data_rows, sheet.iter_blocks(header.names, header.data_start, False))

    has_header = bool(header.row_indices)
    table = Table(sheet.name, head.frame, iter_batches, is_complete, has_header, header.levels)
    return replace(
        table, prefers_decimal_comma=sheet.prefers_decimal_comma, skipped_rows=skipped_rows
    )


def _mask_repeated_headers(frame: pl.DataFrame, sheet: Sheet, header: Header) -> BoolArray:
    """Mask the rows that repeat the header or its annotations, as in concatenated exports."""
    is_repeat = np.zeros(frame.height, bool)
    if any(row[:1] == ["#datatype"] for row in sheet.top_rows[: header.data_start]):
        is_repeat |= frame.to_series().str.starts_with("#").fill_null(False).to_numpy()
    header_cells = sheet.top_rows[header.row_indices[0]][:8] if len(header.row_indices) == 1 else []
    names = [(column, name) for column, name in enumerate(header_cells) if name]
    if len(names) > 1 and (frame.to_series(names[0][0]) == names[0][1]).any():
        matches = [frame.to_series(column).eq_missing(name) for column, name in names]
        is_repeat |= np.all(matches, axis=0)
    return is_repeat


def _check_field_counts(rows: RowBlock, is_data: BoolArray) -> None:
    """Raise ``InputError`` for a data row with too few or too many fields.

    Ragged rows that are blank or comments are cleared in ``is_data``. A row that contains only a
    date is accepted as a holiday, unless it is the last row of a truncated file.
    """
    frame, widths = rows.batch.frame, rows.field_counts
    if widths is None or not len(ragged := np.flatnonzero(is_data & (widths != frame.width))):
        return
    first_cells = frame.to_series().gather(ragged)
    is_comment = first_cells.str.contains(r"^\s*#").fill_null(False).to_numpy()
    is_data[ragged] = _mask_nonblank_rows(frame[ragged]) & ~is_comment
    n_chunks = len(ragged) * frame.width // _TYPE_INFERENCE_CHUNK_CELLS + 1
    for chunk in np.array_split(ragged[is_data[ragged]], n_chunks):
        for index, types in zip(chunk, infer_row_types(frame[chunk].rows()), strict=True):
            is_compact_date = re.fullmatch(r"\d{8}n *", f"{frame[int(index), 0]}{types}")
            is_date_only = is_compact_date or set(types.strip()) == {"d"}
            if not is_date_only or (rows.is_truncated and index == len(is_data) - 1):
                raise InputError(
                    f"{rows.batch.format_location(index)} has {widths[index]} fields where "
                    f"{frame.width} are "
                    "expected. If the file is not truncated, write one field per column (empty "
                    "for a missing value), and quote text that contains the delimiter."
                )


def _find_footer_start(
    rows: RowBlock, column_types: str, settings: Settings, is_whole: bool
) -> int:
    """Return the index of the first of the trailing totals, legends, notes and blank rows.

    ``is_whole`` is whether ``rows`` are all of the table's rows.
    """
    frame, start = rows.batch.frame, rows.batch.frame.height
    if start and not any(cell and cell.strip() for cell in frame.row(-1)):
        start = int(np.flatnonzero(_mask_nonblank_rows(frame)).max(initial=-1)) + 1
    width, last_index = len(column_types), start - 1
    # A numeric first column may contain years, which are not values.
    first_value_column = int(column_types.count("n") > 1 and column_types[0] == "n")
    # Otherwise, an id without values after a blank row is a series and not a legend.
    is_legend = "d" in column_types or bool(first_value_column)
    in_summary = False  # a block of statistics, which is footer only if a blank row precedes it
    for index in range(last_index, max(start - _MAX_FOOTER_ROWS, 0), -1):
        row = [(cell or "").strip() for cell in frame.row(index)]
        if not (cells := [cell for cell in row if cell]):
            start, in_summary = (index if is_legend else start), False
            continue
        label, label_column = cells[0], row.index(cells[0])
        if label[0].isdigit() and re.fullmatch(r"-?[\d.]+", cells[-1]) and len(cells) > 1:
            break  # fast path for an ordinary data row
        types = infer_row_types([row[:width]])[0].replace("m", "n").ljust(width)
        pairs = [actual + expected for actual, expected in zip(types, column_types, strict=True)]
        is_unique = frame.to_series(label_column).str.starts_with(label).sum() < 2
        has_values = "nn" in pairs[first_value_column:] or any(row[width:])
        is_note = re.match(_NOTE_PATTERN, label) and not has_values
        is_caption = label[-1] == ":" and len(cells) < 3
        is_total = bool(re.match(TOTAL_PATTERN, label))
        if label.lower() in _AMBIGUOUS_TOTAL_LABELS and types == column_types and has_values:
            is_total = _is_total_row(frame, index, column_types, settings, is_whole)
        if is_unique and (is_total or is_note or is_caption):
            start = start if in_summary else index
        elif has_values and pairs[0] == "td" and not re.search(r"\d", label):
            in_summary = True
        elif has_values or "dd" in pairs:
            break
        elif is_unique and (" " in label or index < last_index) and not set(types) & set("nd"):
            is_ragged = rows.field_counts is not None and rows.field_counts[index] != frame.width
            if (is_ragged or column_types[label_column] != "t") and not in_summary:
                start = index
            is_legend |= " " in label
        is_legend |= "tn" in pairs
    return start


def _is_total_row(
    frame: pl.DataFrame, index: int, column_types: str, settings: Settings, is_whole: bool
) -> bool:
    """Return whether row ``index`` aggregates the preceding rows. True if they cannot be parsed."""
    names = [name for name, code in zip(frame.columns, column_types, strict=False) if code == "n"]
    is_term = ~frame.to_series().str.contains(TOTAL_PATTERN).fill_null(False).to_numpy()[:index]
    values = parse_cells(frame.head(index + 1), names, settings)
    return values is None or is_aggregate(values[:, -1], values[:, :-1].T[is_term], is_whole)


def _mask_nonblank_rows(frame: pl.DataFrame) -> BoolArray:
    lengths = pl.concat(frame.get_columns()).str.strip_chars().str.len_bytes().fill_null(0)
    return np.asarray(lengths.to_numpy().reshape(frame.shape[::-1]).any(axis=0))
