"""Read Arrow IPC (Feather) files and streams, and PyArrow tables."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from randomnet.errors import convert_read_errors
from randomnet.io.formats.parquet import normalize_column
from randomnet.io.formats.utc_offsets import patch_footer, patch_schema
from randomnet.io.table import Table, check_column_count, create_memory_table

_FILE_SIGNATURE = b"ARROW1\0\0"
_CONTINUATION_MARKER = b"\xff" * 4


def open_arrow(path: Path) -> Table:
    """Load a file in the IPC file format or the IPC streaming format."""
    errors = (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        struct.error,
        IndexError,
        ValueError,
    )
    with convert_read_errors(path, *errors):
        frame = pl.DataFrame(_decode_columns(path.read_bytes()))
    check_column_count(str(path), frame.width)
    return create_memory_table(str(path), frame, row_numbers=np.arange(frame.height) + 1)


def convert_pyarrow_table(table: Any) -> list[pl.Series]:
    """Convert a ``pyarrow.Table`` to normalised columns."""
    if not patch_schema(table.schema.serialize().to_pybytes())[1]:
        return list(map(normalize_column, pl.DataFrame(table)))
    import pyarrow as pa  # type: ignore[import-untyped,import-not-found,unused-ignore]

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return _decode_columns(sink.getvalue().to_pybytes())


def _decode_columns(data: bytes) -> list[pl.Series]:
    is_file = data.startswith(_FILE_SIGNATURE)
    start, offsets = len(_FILE_SIGNATURE) * is_file, dict[str, str]()
    if data.startswith(_CONTINUATION_MARKER, start):
        end = start + 8 + struct.unpack_from("<I", data, start + 4)[0]
        schema, offsets = patch_schema(data[start:end])
    if offsets:
        # A file ends with its footer, the footer's length and "ARROW1".
        footer = len(data) - (10 + int.from_bytes(data[-10:-6], "little")) * is_file
        data = data[:start] + schema + data[end:footer] + patch_footer(data[footer:])
    frame = pl.read_ipc(data) if is_file else pl.read_ipc_stream(data)
    return [normalize_column(cells, offsets.get(cells.name)) for cells in frame]
