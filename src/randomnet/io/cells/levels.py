"""Derive column names from a header of one or more rows (levels).

Stub columns are the leading columns that contain ids and times. In a multi-row header, the cells
above them label the levels.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.names import is_flag_name, is_time_name

type Row = Sequence[str]


def build_column_names(
    sheet_name: str, header_rows: list[Row], column_types: str
) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Return a unique name for each column, and the cells of a multi-row header.

    Parameters
    ----------
    sheet_name : str
        Used in error messages.
    header_rows : list of rows
    column_types : str
        One type code per column.

    Returns
    -------
    names : list of str
    cells_by_level : dict
        The header's cells by level label and column name. Empty for a single-row header.
    """
    width = max(map(len, header_rows))
    levels = [
        [" ".join(cell.split()) for cell in row] + [""] * (width - len(row)) for row in header_rows
    ]
    n_stubs = len(re.findall(r"^.?(?:[ td]*[td])?", column_types[: min(width, 8)])[0])
    if column_types[0] == "n" and any(row[0] and row[:1] == row[1:2] for row in levels):
        n_stubs = 0
    names = _flatten_levels(levels, n_stubs, column_types) if len(levels) > 1 else levels[0].copy()
    counts = Counter(names)
    has_unnamed_index = not names[0] and column_types[0] != " "
    for column, name in enumerate(names):
        if not name or (counts[name] > 1 and is_flag_name(name)):
            names[column] = f"column {column + 1} {name}".strip()
    index_name = "Unnamed: 0" if "index" in names else "index"
    names[0] = index_name if has_unnamed_index else re.sub(r"^# ?(?=\w)", "", names[0])
    duplicate, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(
            t"{sheet_name}: {count} columns are called {duplicate!r}. Make the names unique, "
            t"specify the header's rows with {Parameter('header_rows')}, or pass "
            t"{Parameter('header', False)} if that row is data."
        )
    cells_by_level: dict[str, dict[str, str]] = {}
    for number, row in enumerate(levels if len(levels) > 1 else (), 1):
        label = row[0] if n_stubs else ""
        if label in ("", *names[:n_stubs], *cells_by_level) or is_time_name(label):
            label = f"header {number}"
        cells = dict(zip(names[n_stubs:], row[n_stubs:], strict=False))
        if any(cells.values()):
            cells_by_level[label] = cells
    return names, cells_by_level


def has_duplicate_columns(levels: Sequence[Row]) -> bool:
    """Return whether two columns after the first have equal cells in all of ``levels``."""
    last_level = levels[-1]
    columns = zip(*(_fill_forward(row[1:]) for row in levels[:-1]), last_level[1:], strict=False)
    counts = Counter(cells for cells in columns if cells[-1] or not any(last_level[1:3]))
    return any(
        count > 1 and any(cells) and not is_flag_name(cells[-1]) for cells, count in counts.items()
    )


def _flatten_levels(levels: list[list[str]], n_stubs: int, column_types: str) -> list[str]:
    """Name the columns by a level whose cells are unique, or else by joining levels."""
    value_columns = [
        i for i, code in enumerate(column_types[: len(levels[0])]) if code == "n" and i >= n_stubs
    ]
    unique_levels = [
        row
        for row in levels
        if len({row[column] for column in value_columns} - {""}) == len(value_columns)
        and any(row[n_stubs:])
        and not has_duplicate_columns([["", *row[n_stubs:]]])
    ]
    time_levels = [row for row in unique_levels if any(map(is_time_name, row[:n_stubs]))]
    if time_levels:
        # Of the levels "Cycle" and "Time", the later one contains the time steps.
        names = time_levels[-1 if column_types[0] == "t" else 0].copy()
    elif unique_levels:
        # With a single value column, the upper levels are annotations.
        names = unique_levels[-1 if len(value_columns) == 1 else 0].copy()
    else:
        names = _join_levels(levels, n_stubs)

    for column in range(n_stubs):
        cells = [row[column] for row in levels]
        # pandas writes the names of the index in a row of their own.
        candidates = [row[column] for row in levels if not any(row[n_stubs:])]
        if column_types[column] == "t" and (not time_levels or is_time_name(names[column])):
            if not time_levels:
                candidates += [cell for cell in reversed(cells) if not is_time_name(cell)]
            default = "series" if n_stubs == 1 else names[column]
            names[column] = next(filter(None, candidates), default)
        elif not time_levels:
            is_numeric_stub = column_types[column] == "n" and n_stubs > 1
            is_level_label = is_numeric_stub or names[n_stubs:] != levels[0][n_stubs:]
            candidates += [*filter(is_time_name, cells), "" if is_level_label else cells[0]]
            names[column] = next(filter(None, candidates), "")
    while len(names) > len(column_types) and not names[-1]:
        names.pop()
    return names


def _join_levels(levels: list[list[str]], n_stubs: int) -> list[str]:
    """Join the levels that distinguish more columns. Fills merged cells of ``levels`` in place."""
    names = [""] * len(levels[0])
    end = max(number for row in levels for number, cell in enumerate(row, 1) if cell)
    for row in levels:
        if row is not levels[-1]:
            row[n_stubs:end] = _fill_forward(row[n_stubs:end])
        joined = [f"{prefix} {cell}".strip() for prefix, cell in zip(names, row, strict=True)]
        if len(set(joined[n_stubs:])) > len(set(names[n_stubs:])):
            names = joined
    return names if any(names[n_stubs:]) else levels[0].copy()


def _fill_forward(cells: Row) -> list[str]:
    """Expand merged cells, which are exported as one value followed by empty cells."""
    return list(accumulate(cells, lambda previous, cell: str(cell or previous), initial=""))[1:]


def flatten_frame_levels(
    levels: dict[str, pl.Series],
) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Return flat names and ``Table.header_levels`` for a data frame's column levels, by label."""
    varying = [level for level in levels.values() if level.filter(level != "").n_unique() > 1]
    short_parts = zip(*varying or list(levels.values())[-1:], strict=True)
    full_parts = zip(*levels.values(), strict=True)
    names = [
        " ".join(short).strip() or " ".join(full).strip()
        for short, full in zip(short_parts, full_parts, strict=True)
    ]
    by_column = {label: dict(zip(names, level, strict=True)) for label, level in levels.items()}
    return names, by_column if len(levels) > 1 else {}
