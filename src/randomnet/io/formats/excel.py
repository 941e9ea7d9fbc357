"""Read one sheet of a workbook as text cells."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter, convert_read_errors
from randomnet.io.table import MAX_TOP_ROWS, Batch, RowBlock, Sheet, format_name_list

_MAX_FILE_BYTES = 256 * 2**20
_MAX_EMPTY_CELLS = 5_000_000
_MIN_NUMERIC_CELLS = 4
_PARSER_ERRORS = (
    *(fastexcel.FastExcelError, pl.exceptions.PanicException),
    *(zipfile.BadZipFile, ElementTree.ParseError, KeyError),
)


def open_workbook(path: Path, sheet: str | int | None, header_end: int = 0) -> Sheet:
    """Load one sheet of a workbook.

    Parameters
    ----------
    path : Path
    sheet : str, int or None
        A title or a 1-based position. None selects the only visible sheet that contains numbers.
    header_end : int
        The number of extra rows to include in ``top_rows``, to cover an explicit header.

    Returns
    -------
    Sheet
    """
    with convert_read_errors(path, *_PARSER_ERRORS):
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(
                f"{path} is over {_MAX_FILE_BYTES >> 20} MiB, the limit for workbooks. "
                "Save it as CSV."
            )
        try:
            workbook = fastexcel.read_excel(path)
            title = _select_sheet(path, workbook, sheet)
            cells = _load_cells(workbook, title)
        except fastexcel.CalamineError as error:
            if "cell error" not in str(error):
                raise
            workbook = fastexcel.read_excel(_replace_error_cells(path))
            title = _select_sheet(path, workbook, sheet)
            cells = _load_cells(workbook, title)
    name = f"{path}, sheet {title!r}"
    head = cells.head(header_end + max(24, min(MAX_TOP_ROWS, 50_000 // max(cells.width, 1))))
    top_rows = [[(cell or "").strip() for cell in row] for row in head.rows()]

    def iter_blocks(names: list[str], start: int, _: bool) -> Iterator[RowBlock]:
        frame = pl.DataFrame(cells.slice(start).get_columns(), schema=names)
        yield RowBlock(Batch(frame, f"{name}, row", np.arange(start, cells.height) + 1))

    return Sheet(name, "row", top_rows, range(1, len(top_rows) + 2), iter_blocks)


def _select_sheet(path: Path, workbook: fastexcel.ExcelReader, sheet: str | int | None) -> str:
    """Return the title of the sheet to read."""
    titles = workbook.sheet_names
    if sheet is not None:
        lookup = {str(position): title for position, title in enumerate(titles, 1)}
        if isinstance(sheet, str):
            lookup |= {title.casefold(): title for title in titles}
        if str(sheet).casefold() not in lookup:
            raise InputError(
                t"{path} has no sheet {sheet!r}. {Parameter('sheet')} must be one of "
                t"{format_name_list(titles)}."
            )
        titles = [lookup[str(sheet).casefold()]]
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _check_sheet_extents(path, titles)
    if len(titles) > 1:
        titles = [title for title in titles if _has_numbers(workbook, title)] or titles
    if len(titles) > 1:
        raise InputError(
            t"{path} has several sheets: {format_name_list(titles)}. "
            t"Select one with {Parameter('sheet')}."
        )
    return titles[0]


def _has_numbers(workbook: fastexcel.ExcelReader, title: str) -> bool:
    sheet = workbook.load_sheet(title, header_row=None, dtypes="float")
    n_numbers = sum(column.count() for column in sheet.to_polars())
    return sheet.visible == "visible" and n_numbers >= _MIN_NUMERIC_CELLS


def _load_cells(workbook: fastexcel.ExcelReader, title: str) -> pl.DataFrame:
    """Return a sheet's cells as strings, with full precision and with durations restored."""

    def load_as(dtype: fastexcel.DType) -> pl.DataFrame:
        return workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    if (grid := load_as("string")).is_empty():
        return grid
    height, width = grid.shape
    texts, numbers = pl.concat(grid.get_columns()), pl.concat(load_as("float").get_columns())
    # Loaded as a string, a number keeps only 9 decimals.
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers) & numbers.is_not_nan()
    texts = numbers.cast(pl.String).zip_with(is_rounded.fill_null(False), texts)
    # A time of day is loaded with the date of the workbook's epoch, 1899-12-31 or 1904-01-01. In
    # the same column or header row, dates in the first year are durations of 24:00 or more.
    is_1904 = (texts.str.starts_with("1904-01-01 ") & ~texts.str.ends_with(" 00:00:00")).any()
    epoch, first_year = ("1904-01-01 ", "1904-") if is_1904 else ("1899-12-31 ", "1900-")
    is_time_of_day, is_in_first_year = (
        texts.str.starts_with(prefix).fill_null(False).to_numpy().reshape(width, -1)
        for prefix in (epoch, first_year)
    )
    is_time_row = is_time_of_day.any(axis=0) & ((is_time_of_day | is_in_first_year).sum(axis=0) > 2)
    is_time_column = is_time_of_day.any(axis=1, keepdims=True)
    if len(
        indices := np.flatnonzero(
            is_in_first_year & ~is_time_of_day & (is_time_column | is_time_row)
        )
    ):
        hours = pl.concat(load_as("duration").get_columns()).gather(indices).dt.total_hours()
        texts = texts.scatter(indices, hours.cast(pl.String) + texts.gather(indices).str.slice(13))
    texts = texts.str.strip_prefix(epoch).str.strip_suffix(" 00:00:00")
    return pl.DataFrame({str(index): texts.slice(index * height, height) for index in range(width)})


def _check_sheet_extents(path: Path, titles: list[str]) -> None:
    """Reject huge sparse sheets: calamine allocates the bounding box, or aborts the process."""
    with zipfile.ZipFile(path) as book:
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.attrib["Target"].lstrip("/") for link in links}
        for sheet in ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            if sheet.get("name") not in titles:
                continue
            link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
            member = book.getinfo(f"xl/{targets[link_id].removeprefix('xl/')}")
            max_area = _MAX_EMPTY_CELLS + member.file_size // 10
            with book.open(member) as xml:
                chunk, corner = xml.read(2**20), b"A1"
                declared = re.search(rb'dimension ref="\w+:([A-Z]+\d+)"', chunk)
                is_large = member.file_size > len(chunk)
                if is_large and declared and _compute_area(declared[1]) <= max_area:
                    continue
                while chunk:  # The declared dimension includes cells that have only a style.
                    references = re.findall(rb'c [^>]*?r="([A-Z]+)(\d+)"[^>]*(?<!/)>', chunk)
                    references += re.findall(rb"(\D+)(\d+)", corner)
                    corner = b"".join(
                        max(set(coordinates), key=lambda text: (len(text), text))
                        for coordinates in zip(*references, strict=True)
                    )
                    chunk = xml.read(2**24)
            if _compute_area(corner) > max_area:
                raise InputError(
                    f"{path}, sheet {sheet.get('name')!r} extends to {corner.decode()} but is "
                    "nearly empty. Delete the stray cells far from the table, or save it as CSV."
                )


def _compute_area(corner: bytes) -> int:
    """Return the number of cells from A1 to the cell reference ``corner``."""
    letters = corner.rstrip(b"0123456789")
    n_columns: int = sum(26**power * (code - 64) for power, code in enumerate(reversed(letters)))
    return n_columns * int(corner[len(letters) :])


def _replace_error_cells(path: Path) -> bytes:
    """Return the workbook with #N/A for #SPILL! and the other errors that calamine rejects."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            target.writestr(name, re.sub(rb"v>#[A-Z_]+[!?]?</", b"v>#N/A</", source.read(name)))
    return buffer.getvalue()
