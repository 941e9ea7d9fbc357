"""Read CSV and other delimited text in blocks of lines.

DuckDB's reader would report short and long rows itself. But it is slower than Polars on long
tables, ten times slower on those with thousands of columns, and adds an import to every run.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from randomnet.errors import InputError, convert_read_errors
from randomnet.io.formats.text import LineReader, decode_utf8, open_line_reader
from randomnet.io.table import MAX_TOP_ROWS, Batch, RowBlock, Sheet, check_column_count
from randomnet.series.storage import Array

BLOCK_BYTES = 16 * 2**20

_SAMPLE_BYTES = 2 * 2**20
_TOP_ROWS_BYTES = 2**18
_MAX_EMPTY_LINES = 2**21  # twice a spreadsheet's row limit
_SEPARATORS = "\t;|,"
_BLANK_BYTES = b"\r\n\t ;|,"


def open_delimited(path: Path, encoding: str | None, header_end: int = 0) -> Sheet:
    """Detect a text file's separator and parse its first rows.

    Parameters
    ----------
    path : Path
    encoding : str or None
        None means UTF-8.
    header_end : int
        The number of extra lines to include in ``top_rows``, to cover an explicit header.

    Returns
    -------
    Sheet
    """
    data, n_lines = bytearray(), -header_end
    with open_line_reader(path, encoding) as read_lines:
        while (
            n_lines < MAX_TOP_ROWS
            and (len(data) < _TOP_ROWS_BYTES or n_lines < 24)
            and (line := read_lines(0))
        ):
            data += line
            n_lines += 1
    text = decode_utf8(path, data)
    separator = detect_separator(text)
    lines = list(io.StringIO(text, newline="\n"))
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    check_column_count(str(path), max((line.count(separator) for line in lines), default=0))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    top_rows, line_numbers = [], [1]
    with convert_read_errors(path, csv.Error):
        for row in reader:
            is_separator_hint = re.match(r"sep=.?$", separator.join(row))
            top_rows.append([] if is_separator_hint else [cell.strip() for cell in row])
            line_numbers.append(reader.line_num + 1)

    def iter_blocks(names: list[str], start: int, is_sample: bool) -> Iterator[RowBlock]:
        # Several blocks are in memory at once, and only wide tables are faster with large ones.
        size = min(BLOCK_BYTES, _SAMPLE_BYTES * (1 if is_sample else max(len(names), 4)))
        parser = _BlockParser(path, separator, names)
        return parser.iter_blocks(encoding, line_numbers[start] - 1, size)

    return Sheet(
        str(path), "line", top_rows, line_numbers, iter_blocks, separator == ";", separator
    )


def detect_separator(text: str) -> str:
    """Return the character that splits the most lines into the same number of fields."""
    unquoted = re.sub(r'"(?<![^\n\t ;|,]")(?:[^"]++|"")*+(?:"|\Z)', '""', text)
    lines = [line for line in unquoted.split("\n") if line.strip()]

    def count_consistent_lines(separator: str) -> int:
        counts = Counter(count for line in lines if (count := line.count(separator)))
        return max(counts.values(), default=0) if counts.total() * 4 > len(lines) else 0

    if count_consistent_lines(best := max(_SEPARATORS, key=count_consistent_lines)):
        return best
    ends_in_number = [
        bool(re.search(r"\s([-+]?[\d.]+(e[-+]?\d+)?|NA)\s*$", line, re.I)) for line in lines[-9:]
    ]
    return " " if sum(ends_in_number) * 2 > len(ends_in_number) else ","


def parse_regular_lines(
    path: Path, separator: str, names: list[str], block: bytes
) -> pl.DataFrame | None:
    """Parse UTF-8 lines that each have one field for each name. Return None for any others."""
    try:
        n_lines = _count_character(block, "\n")
        batch, field_counts = _BlockParser(path, separator, names).parse_block(block, 0, n_lines)
    except InputError:
        return None
    is_regular = field_counts is None or (field_counts == len(names)).all()
    return batch.frame if is_regular and batch.frame.height == n_lines else None


@dataclass
class _BlockParser:
    """Parser for the rows below a file's header."""

    path: Path
    separator: str
    names: list[str]
    n_empty_lines: int = 0

    def iter_blocks(self, encoding: str | None, line_offset: int, size: int) -> Iterator[RowBlock]:
        """Skip ``line_offset`` lines, then yield blocks of about ``size`` bytes."""
        with open_line_reader(self.path, encoding) as read_lines:
            for _ in range(line_offset):
                read_lines(0)
            next_block = self._read_block(read_lines, size).removeprefix(codecs.BOM_UTF8)
            is_last = False
            while not is_last:
                # The lookahead shows whether this is the last block, and keeps a footer in it.
                block, next_block = next_block, self._read_block(read_lines, size)
                if is_last := len(next_block) < min(size, 2**16):
                    block += next_block
                if is_truncated := not block.endswith(b"\n"):
                    block += b"\n"
                n_lines = self._count_lines(block, line_offset)
                batch, field_counts = self.parse_block(block, line_offset, n_lines)
                del block  # Freed while the generator is suspended.
                yield RowBlock(batch, field_counts, is_last, is_truncated)
                line_offset += n_lines

    def _read_block(self, read_lines: LineReader, size: int) -> bytes:
        parts = [read_lines(size)]
        if self._has_quoted_cells(parts[0]) and _count_character(parts[0], '"') % 2:
            for _ in range(10_000):  # The block ends inside a quoted cell.
                parts.append(read_lines(0))
                if parts[-1].count(b'"') % 2:
                    break
        return b"".join(parts)

    def _has_quoted_cells(self, block: bytes) -> bool:
        # A quote that does not open a cell, as in 24" screen, is a literal character.
        opening_quote = rb'(?:^|[\n%s]) *"' % re.escape(self.separator.encode())
        return b'"' in block and re.search(opening_quote, block) is not None

    def _count_lines(self, block: bytes, line_offset: int) -> int:
        """Count lines, and reject millions of empty ones: each takes a full row's memory."""
        n_lines = _count_character(block, "\n")
        if n_lines * 4 > len(block) or not block[-4096:].strip(_BLANK_BYTES):
            self.n_empty_lines += max(n_lines - len(block.translate(None, _BLANK_BYTES)), 0)
        if self.n_empty_lines > _MAX_EMPTY_LINES or n_lines * len(self.names) > len(block) + 2**25:
            raise InputError(
                f"{self.path} has too many empty lines after line {line_offset}. Delete them."
            )
        return n_lines

    def parse_block(
        self, block: bytes, line_offset: int, n_lines: int
    ) -> tuple[Batch, Array | None]:
        """Return the block's rows, and their field counts unless all match the header."""
        if self.separator == " ":
            block = b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
        is_quoted = self._has_quoted_cells(block)
        separator = self.separator.encode()
        if is_quoted and separator + b' "' in block:
            block = re.sub(rb'("[^"]*")|(?<=%s) +(?=")' % re.escape(separator), rb"\1", block)
        width, origin, first_line = len(self.names), f"{self.path}, line", line_offset + 1
        try:
            frame = self._read_csv(block, is_quoted, allow_ragged=False)
            if frame.height == n_lines and (
                not frame.to_series(width - 1).has_nulls()
                or (
                    not is_quoted
                    and _count_character(block, self.separator) == n_lines * (width - 1)
                )
            ):
                return Batch(frame, origin, np.arange(first_line, first_line + n_lines)), None
        except pl.exceptions.PolarsError:
            decode_utf8(self.path, block, line_offset)
            try:
                frame = self._read_csv(block, is_quoted, allow_ragged=True)
            except pl.exceptions.PolarsError:
                frame = pl.DataFrame()

        # Polars pads short rows silently, and does not report the position of a long one.
        starts, field_counts, line_indices = _locate_records(block, self.separator, is_quoted)
        if frame.height != len(field_counts) or starts[-1] != len(block):
            lines = enumerate(block.split(b"\n"), first_line)
            unbalanced = (number for number, line in lines if line.count(b'"') % 2)
            raise InputError(
                f"{origin} {next(unbalanced, first_line)}: a quote is not closed. Put quotes "
                "around the whole cell, and double any inside it."
            )
        for row in np.flatnonzero(field_counts > width):
            record = block[starts[row] : starts[row + 1]].rstrip(b" \r\n")
            if record.endswith(separator * (field_counts[row] - width)):  # Extra fields are empty.
                field_counts[row] = width
        return Batch(frame, origin, line_indices + first_line), field_counts

    def _read_csv(self, block: bytes, is_quoted: bool, allow_ragged: bool) -> pl.DataFrame:
        has_zlib_magic = block.startswith(b"x")  # Polars would try to decompress "x^".
        return pl.read_csv(
            b"\n" + block if has_zlib_magic else block,
            skip_lines=int(has_zlib_magic),
            has_header=False,
            separator=self.separator,
            quote_char='"' if is_quoted else None,
            schema=dict.fromkeys(self.names, pl.String),
            truncate_ragged_lines=allow_ragged,
            extra_columns="ignore" if allow_ragged else "raise",
            missing_columns="insert",
        )


def _count_character(block: bytes, character: str) -> int:
    # In chunks that fit the CPU cache, this is several times as fast as bytes.count.
    data = np.frombuffer(block, np.uint8)
    chunks = (data[start : start + 2**18] for start in range(0, len(data), 2**18))
    return sum(int(np.count_nonzero(chunk == ord(character))) for chunk in chunks)


def _locate_records(block: bytes, separator: str, is_quoted: bool) -> tuple[Array, Array, Array]:
    """Return the records' byte offsets (n_records + 1), field counts and first line indices."""
    data = np.frombuffer(block, np.uint8)
    line_ends = record_ends = np.flatnonzero(data == ord("\n"))
    separators = np.flatnonzero(data == ord(separator))
    if is_quoted:
        quotes = np.flatnonzero(data == ord('"'))
        record_ends = line_ends[np.searchsorted(quotes, line_ends) % 2 == 0]
        separators = separators[np.searchsorted(quotes, separators) % 2 == 0]
    starts = np.append(0, record_ends + 1)
    field_counts = np.diff(np.searchsorted(separators, starts)) + 1
    return starts, field_counts, np.searchsorted(line_ends, starts[:-1])
