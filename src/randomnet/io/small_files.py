"""Parse many small text files with the same header as one block, to avoid per-file overhead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from randomnet.errors import convert_read_errors
from randomnet.io.cells.header import find_header
from randomnet.io.cells.names import TOTAL_PATTERN
from randomnet.io.cells.type_inference import infer_row_types
from randomnet.io.files import detect_format
from randomnet.io.formats.delimited import open_delimited, parse_regular_lines
from randomnet.io.settings import Settings
from randomnet.io.table import FILE_STRIDE, Batch, Table

MAX_FILE_BYTES = 2**20


@dataclass(frozen=True)
class FileTemplate:
    """The header and the column types of a file that has been opened on its own."""

    prefix: bytes  # the lines before the data
    separator: str
    names: list[str]
    row_pattern: re.Pattern[str]  # of the type codes of a data row

    @classmethod
    def from_file(cls, path: Path, table: Table, settings: Settings) -> Self | None:
        """Return None unless ``table`` is a small, plain UTF-8 file with a single header row."""
        if settings.encoding or not is_small_text_file(path) or table.format_options:
            return None
        sheet = open_delimited(path, None, settings.header_lines.stop)
        header = find_header(sheet, settings)
        if len(header.row_indices) > 1 or header.names != table.head.columns:
            return None
        lines = path.read_bytes().split(b"\n")[: sheet.line_numbers[header.data_start] - 1]
        classes = ({"n": "[nmg ]", "d": "d"}.get(code, ".") for code in header.column_types)
        prefix = b"".join(line + b"\n" for line in lines)
        return cls(prefix, sheet.separator, header.names, re.compile("".join(classes)))

    def read_body(self, path: Path) -> bytes | None:
        """Return the lines after ``prefix``, or None if the file does not start with it."""
        if not is_small_text_file(path):
            return None
        with convert_read_errors(path):
            data = path.read_bytes()
        body = data[len(self.prefix) :].rstrip(b"\r\n")
        return body + b"\n" if body and data.startswith(self.prefix) else None

    def parse_bodies(
        self, paths: Sequence[Path], bodies: Sequence[bytes], constants: Sequence[dict[str, str]]
    ) -> Batch | None:
        """Return the rows of all ``bodies``, with each file's ``constants`` as further columns.

        None if a file may have a footer, a further header or an invalid row.
        """
        block = b"".join(bodies)
        frame = parse_regular_lines(paths[0], self.separator, self.names, block)
        if frame is None or b"\xef\xbb\xbf" in block or (frame.to_series() == self.names[0]).any():
            return None
        heights = np.array([body.count(b"\n") for body in bodies])
        starts = np.cumsum(heights) - heights
        edges = frame[np.concatenate([starts, starts + heights - 1])]
        labels = edges.to_series().fill_null("#")
        if labels.str.contains(rf"{TOTAL_PATTERN}|^[#*©]|:\s*$").any() or not all(
            self.row_pattern.match(types) and set(types) & set("nmd")
            for types in infer_row_types(edges.rows())
        ):
            return None
        file_indices = np.repeat(np.arange(len(paths)), heights)
        lines = np.arange(frame.height) - starts[file_indices] + self.prefix.count(b"\n") + 1
        added = [
            cells.gather(file_indices)
            for cells in pl.DataFrame(constants)
            if cells.name not in frame
        ]
        origins = tuple(f"{path}, line" for path in paths)
        return Batch(frame.hstack(added), origins, file_indices * FILE_STRIDE + lines)


def is_small_text_file(path: Path) -> bool:
    is_plain = detect_format(path) == "text" and path.suffix.lower() != ".gz"
    return is_plain and path.stat().st_size <= MAX_FILE_BYTES
