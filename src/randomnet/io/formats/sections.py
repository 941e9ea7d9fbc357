"""Read a text file that has several tables, each with its own header after a blank line."""

import csv
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from randomnet.errors import InputError
from randomnet.io.cells.body import parse_sheet
from randomnet.io.cells.type_inference import infer_row_types
from randomnet.io.formats.delimited import detect_separator
from randomnet.io.formats.text import read_text
from randomnet.io.settings import Settings
from randomnet.io.table import MAX_TOP_ROWS, Batch, RowBlock, Sheet, Table

_MAX_FILE_BYTES = 32 * 2**20
_MAX_SECTIONS = 5000
_MAX_TITLE_ROWS = 30

type NumberedRows = list[tuple[int, list[str]]]


def open_sections(path: Path, settings: Settings) -> dict[int, Table]:
    """Return a table for each distinct header, by the line on which it first occurs.

    Sections with the same header are concatenated, and those without numbers are skipped.
    The result is empty unless the file has several headers.
    """
    if path.stat().st_size > _MAX_FILE_BYTES:
        return {}
    try:
        text = read_text(path, settings.encoding)
        separator = detect_separator(text[: 2**18])
        reader = csv.reader(text.split("\n"), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except InputError, csv.Error:
        return {}
    runs = [list(run) for is_filled, run in groupby(rows, lambda row: any(row[1])) if is_filled]
    if not 1 < len(runs) <= _MAX_SECTIONS:
        return {}
    rows_by_header: dict[tuple[str, ...], NumberedRows] = {}
    current_rows, n_headers = None, 0
    for run in runs:
        run = [row for row in run if not row[1][0].startswith("#")]
        all_types = infer_row_types([cells for _, cells in run[:_MAX_TITLE_ROWS]]) if run else []
        is_data = [bool(re.match(r"d|.+[nm]", types)) for types in all_types]
        if not any(is_data):
            continue
        if start := is_data.index(True):
            header = run[start - 1]
            if len(header[1]) != len(run[start][1]):
                return {}
            current_rows = rows_by_header.setdefault(tuple(map(str.casefold, header[1])), [header])
            n_headers += 1
        if current_rows is not None:  # Otherwise these rows are metadata above the first table.
            current_rows += run[start:]
        elif len(run) > _MAX_TITLE_ROWS or all_types[0].startswith("d"):
            return {}
    if n_headers < 2:
        return {}
    return {
        rows[0][0]: parse_sheet(_create_sheet(str(path), rows, separator), Settings(header=True))
        for rows in rows_by_header.values()
    }


def _create_sheet(name: str, rows: NumberedRows, separator: str) -> Sheet:
    line_numbers = [number for number, _ in rows] + [rows[-1][0] + 1]

    def iter_blocks(names: list[str], start: int, _: bool) -> Iterator[RowBlock]:
        body = [cells for _, cells in rows[start:]]
        padded = [(cells + [""] * len(names))[: len(names)] for cells in body]
        frame = pl.DataFrame(padded, dict.fromkeys(names, pl.String), orient="row")
        batch = Batch(frame, f"{name}, line", np.array(line_numbers[start:-1]))
        yield RowBlock(batch, np.array(list(map(len, body))))

    top_rows = [cells for _, cells in rows[:MAX_TOP_ROWS]]
    return Sheet(name, "line", top_rows, line_numbers, iter_blocks, separator == ";", separator)
