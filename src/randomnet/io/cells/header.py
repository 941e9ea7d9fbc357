"""Locate the header in a sheet's first rows. It may follow titles and span several rows.

Strings named ``types`` or ``column_types`` contain the type codes of ``type_inference``.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from randomnet.errors import InputError, Parameter
from randomnet.io.cells.levels import Row, build_column_names, has_duplicate_columns
from randomnet.io.cells.names import is_index_name, is_temperature_name, is_time_name, score_id_name
from randomnet.io.cells.timestamps import is_serial_date_range
from randomnet.io.cells.type_inference import infer_row_types
from randomnet.io.settings import Settings
from randomnet.io.table import Sheet

_MAX_SAMPLE_COLUMNS = 40
_CALENDAR_RANGES = {
    "year": range(1800, 2201),
    "month": range(1, 13),
    "day": range(1, 32),
    "hour": range(25),
    "minute": range(61),
}
_INFLUXDB_ANNOTATIONS = ("#group", "#datatype", "#default")


class Header(NamedTuple):
    """A sheet's header. Row indices refer to ``Sheet.top``."""

    names: list[str]
    levels: dict[str, dict[str, str]]  # the cells of a multi-row header, by row label and column
    row_indices: list[int]  # empty if the names are generated
    data_start: int
    column_types: str  # the most frequent type code in each column


def find_header(sheet: Sheet, settings: Settings) -> Header:
    """Locate the header by comparing the cell types of the first rows with the column types.

    Parameters
    ----------
    sheet : Sheet
    settings : Settings
        ``header`` and ``header_rows`` override the detection.

    Returns
    -------
    Header
        For a sheet without a header, the names are "column 1", "column 2" and so on.
    """
    nonblank = [index for index, row in enumerate(sheet.top_rows) if any(row)]
    if not nonblank:
        raise InputError(f"{sheet.name} is empty. Export it again, or remove it from the input.")
    sniffer = _HeaderSniffer([sheet.top_rows[index] for index in nonblank])
    rows, column_types = sniffer.rows, sniffer.column_types
    if lines := settings.header_lines:
        header_rows = [i for i, index in enumerate(nonblank) if sheet.line_numbers[index] in lines]
        if not header_rows:
            parameter = Parameter("header_rows", settings.header_rows)
            raise InputError(t"{sheet.name} has no cells in {parameter}.")
    else:
        first, has_header = sniffer.find_first_row(), settings.header
        if has_header is None:
            has_header = sniffer.is_header(sheet.name, first)
        if not has_header:
            width = Counter(map(len, rows[first:])).most_common(1)[0][0]
            start = nonblank[first]
            # Leading rows that contain only delimiters are series without values.
            while start and not first and len(sheet.top_rows[start - 1]) == width > 1:
                start -= 1
            names = [f"column {i + 1}" for i in range(width)]
            if not settings.get_specified("id", "time", "value", "channel", "ignore", "layout"):
                parts = _find_calendar_columns(rows[first:], width)
                names[: len(parts)] = parts
            return Header(names, {}, [], start, column_types)
        header_rows = sniffer.find_header_rows(first)
    if not (data_rows := rows[header_rows[-1] + 1 :]):
        raise InputError(f"{sheet.name} has a header but no rows of data. Export it again.")
    data_types = column_types[: max(map(len, data_rows))]
    names, levels = build_column_names(sheet.name, [rows[i] for i in header_rows], data_types)
    row_indices = [nonblank[i] for i in header_rows]
    return Header(names, levels, row_indices, row_indices[-1] + 1, column_types)


class _HeaderSniffer:
    """The first non-blank rows of a sheet, with the types of their cells and columns."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.rows = rows
        self._infer_types()
        first = next((index for index, row in enumerate(rows) if not row[0].startswith("#")), 0)
        if self._is_index_field_omitted(first):
            rows[first].insert(0, "")
            self._infer_types()

    def _infer_types(self) -> None:
        row_types = infer_row_types([row[:_MAX_SAMPLE_COLUMNS] for row in self.rows])
        numeric_rows = [types for types in row_types[1:] if set(types) & set("nm")] or row_types
        # Rows with a number in the first column only are footnotes.
        body = [types for types in numeric_rows if set(types[1:]) & set("nm")] or numeric_rows
        body = body[len(body) // 2 :]
        # A header cell such as "30 min" is text, unless the values have suffixes too.
        suffixed_type = "n" if "m" in "".join(body) else "t"
        self.row_types = [types.replace("m", suffixed_type) for types in row_types]
        columns = [
            re.sub("[ g]", "", "".join(codes)).replace("m", suffixed_type)
            for codes in zip(*body, strict=True)
        ]
        self.column_types = "".join(Counter(codes or " ").most_common(1)[0][0] for codes in columns)
        # Sparse text columns are flags, which often have no name.
        text_columns = [i for i, code in enumerate(self.column_types) if i and code == "t"]
        flag_columns = [i for i in text_columns if len(columns[i]) * 2 <= len(body)]
        self.data_columns = [
            i for i, codes in enumerate(columns) if codes and i not in flag_columns
        ]

    def _is_index_field_omitted(self, index: int) -> bool:
        """Return whether the header has no field for the row names, as in R's ``write.table``."""
        (header, *body), column_types = self.rows[index:], self.column_types
        is_one_field_short = {len(row) - 1 for row in body} == {len(header)}
        if not is_one_field_short or "" in header or column_types[: len(header) + 1][-1] == " ":
            return False
        has_key_name = score_id_name(header[0]) or is_time_name(header[0])
        if has_key_name and column_types[1] == "n":
            second_column = _parse_numbers([row[1] for row in body], require_sorted=True)
            if column_types[0] == "d" or not second_column:
                return False  # the first name matches the first column better than the second
        has_values = bool(set(self.row_types[index + 1][1:]) & set("ng"))
        return has_values and len({row[0] for row in body}) == len(body)

    def _is_data(self, index: int) -> bool:
        types, row = self.row_types[index], self.rows[index]
        if not all(types[i] in (self.column_types[i], " ", "g") for i in self.data_columns):
            return False
        is_full_width = len(row) == len(self.rows[-1])
        is_id_only = len(self.data_columns) > 2 and not any(row[1:]) and is_full_width
        return is_id_only or "n" in types or "d" in types or types.count("g") > 1

    def _is_comment(self, index: int) -> bool:
        cell, is_ragged = self.rows[index][0], len(self.rows[index]) != len(self.rows[-1])
        return cell in _INFLUXDB_ANNOTATIONS or bool(re.match(r"#.*:|#\D*$", cell) and is_ragged)

    def find_first_row(self) -> int:
        """Return the index of the first header or data row, after any titles and comments."""
        # An exported data frame has no name for its first column.
        required_columns = self.data_columns[1:] or self.data_columns
        complete_rows = (
            index
            for index, types in enumerate(self.row_types)
            if all(types[i] != " " for i in required_columns) and not self._is_comment(index)
        )
        first = next(complete_rows, 0)
        if not self._is_data(first) or _is_time_sequence(self.rows[first]):
            return first
        # Preceding rows may be series with missing values, or a header that omits some names.
        while first and self._is_data(first) and not self._is_comment(first - 1):
            is_sparse = self.row_types[first - 1].count(" ") * 2 >= len(self.column_types)
            if is_sparse and not self._is_data(first - 1):
                break
            first -= 1
        return first

    def is_header(self, sheet_name: str, index: int) -> bool:
        """Return whether row ``index`` is a header. Raise ``InputError`` if that is ambiguous."""
        row, later_rows = self.rows[index], self.rows[index + 1 :]
        types, column_types = self.row_types[index], self.column_types
        n_mismatches = sum(
            actual in "td" and expected in "nd" and actual != expected
            for actual, expected in zip(types, column_types, strict=True)
        )
        if "n" not in types and "d" not in types:
            has_names = n_mismatches > 0 or types.count("g") < 2
            return "t" in types and has_names and (len(row) < 3 or any(row[1:]))
        if n_mismatches > 1 or (types[0] == "t" and column_types[0] in "nd"):
            return True
        if types.count("d") > 2 or _is_time_sequence(row, later_rows):
            return True
        has_time_label = len(row[0]) > 3 and is_time_name(row[0]) and not re.search(r"\d", row[0])
        if has_time_label or (not row[0] and column_types[0] in "td"):
            return True
        for text in (cell for cell, code in zip(row, types, strict=False) if code == "t"):
            if is_index_name(text) or (score_id_name(text) and not re.search(r"\d", text)):
                return True
        if len(row) > 10 and _is_increasing(row) and not any(map(_is_increasing, later_rows)):
            raise InputError(
                t"{sheet_name}: the first row ({', '.join(row[:4])}, ...) could be times or a "
                t"series. Pass {Parameter('header', True)} or {Parameter('header', False)}."
            )
        return "t" in types and n_mismatches > 0 and column_types[types.index("t")] == "d"

    def find_header_rows(self, first: int) -> list[int]:
        """Return the indices of all rows of the header that includes row ``first``."""
        rows, column_types = self.rows, self.column_types
        candidates = [row[: len(column_types)] for row in rows[first : first + 9]]
        time_named = {i for row in candidates for i, cell in enumerate(row) if is_time_name(cell)}
        time_columns = [
            column
            for column, code in enumerate(column_types)
            if code == "d" or (code == "n" and column in time_named)
        ]
        if not time_columns and column_types[0] == "n":
            time_columns = [0] if _is_time_sequence([row[0] for row in rows[-3:]]) else []
        last = first
        for index in range(first + 1, len(rows) - 1):
            is_level = self._is_header_level(index, rows[first:index], time_columns)
            if is_level:
                last = index
            elif is_level is not None:
                break
        # Merged cells are exported as blanks, so the upper levels were classified as titles.
        while first and has_duplicate_columns(rows[first : last + 1]) and any(rows[first - 1][1:]):
            first -= 1
        return list(range(first, last + 1))

    def _is_header_level(
        self, index: int, upper_levels: list[list[str]], time_columns: list[int]
    ) -> bool | None:
        """Return whether row ``index`` continues the header, or None if a later row decides."""
        row, types, column_types = self.rows[index], self.row_types[index], self.column_types
        pairs = {actual + expected for actual, expected in zip(types, column_types, strict=True)}
        has_id, has_mismatch = bool(pairs & {"tt", "gt"}), bool(pairs & {"tn", "td", "dn"})
        if time_columns:
            time_types = {types[column] for column in time_columns} - {" "}
            if types[0] == "n" or time_types in ({"n"}, {"d"}, {"n", "d"}):
                return False
            if "nn" not in pairs:
                return has_mismatch or not has_id
            time_text = "".join(row[column] for column in time_columns if column < len(row))
            return True if not has_id and re.fullmatch(r"\D+", time_text) else None
        label = row[0]
        is_key = score_id_name(label) or is_time_name(label) or re.match(r"(?i)units?\b", label)
        has_label = bool(is_key) and not re.search(r"\d", label)
        if pairs & {"nn", "nt"}:
            is_years = all(1800 <= number <= 2200 for number in _parse_numbers(row[1:]) or [0])
            # Plate readers write the incubator's temperature below the times.
            is_temperature = is_temperature_name(label) and len(upper_levels) > 1
            return (
                (has_duplicate_columns(upper_levels) and (is_years or has_label or not label))
                or (is_temperature and _is_labelled_time_row(upper_levels[-1]))
                or _is_labelled_time_row(row)
            )
        if not has_id:
            return "n" in column_types and (has_mismatch or "t" in column_types)
        if not any(row[1:]):
            return has_label or (len(upper_levels) > 1 and not upper_levels[-1][0])
        return has_mismatch and (has_label or has_duplicate_columns(upper_levels))


def _find_calendar_columns(rows: Sequence[Row], width: int) -> list[str]:
    """Return names for leading columns that are a year, month, day, hour and minute, or []."""
    names: list[str] = []
    for column, (name, limits) in enumerate(list(_CALENDAR_RANGES.items())[: width - 1]):
        cells = [row[column] for row in rows if len(row) == width]
        if len(cells) < 4 or not all(
            cell.isdecimal() and int(cell[:9]) in limits for cell in cells
        ):
            break
        # A column that is not needed to tell the rows apart is a value, or a constant minute.
        is_key = len({tuple(row[:column]) for row in rows}) == len(rows)
        if column > 2 and is_key and not (name == "minute" and set(cells) in ({"0"}, {"60"})):
            break
        names.append(name)
    return names if len(names) > 2 else []


def _parse_numbers(row: Row, require_sorted: bool = False) -> list[float]:
    """Parse the non-empty cells. Return [] if one is invalid or violates ``require_sorted``."""
    try:
        numbers = [float(cell.replace(",", ".").removesuffix("s")) for cell in row if cell]
    except ValueError:
        return []
    return [] if require_sorted and numbers != sorted(numbers) else numbers


def _is_increasing(row: Row) -> bool:
    """Return whether the cells after the first are at least 3 strictly increasing numbers."""
    numbers = _parse_numbers(row[1:], require_sorted=True)
    return len(set(numbers)) == len(numbers) > 2


def _is_labelled_time_row(row: Row) -> bool:
    """Return whether a row has the form "Time [s], 0, 600, 1200"."""
    return len(row[0]) > 2 and is_time_name(row[0]) and _is_increasing(row)


def _is_time_sequence(row: Row, later_rows: Sequence[Row] = ()) -> bool:
    """Return whether a row has evenly spaced numbers, years or serial dates, unlike later rows."""
    cells = [cell for cell in row if re.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", cell, re.I)]
    numbers = _parse_numbers(cells)
    deltas = {round(current - previous, 6) for previous, current in pairwise(numbers)}
    if not deltas or 0 in deltas or min(numbers) < 0:
        return False
    if all(map(str.isdecimal, cells)):
        is_years = min(numbers) >= 1800 and max(numbers) <= 2200 and min(deltas) * max(deltas) > 0
        is_counter = len(deltas) == 1 and (len(numbers) > 3 or not numbers[0])
        is_sequence = is_years or is_serial_date_range(numbers) or is_counter
    else:
        is_sequence = len(deltas) == 1 and len(numbers) > 9 and numbers[0] in (0, *deltas)
    return is_sequence and not any(map(_is_time_sequence, later_rows[:3]))
