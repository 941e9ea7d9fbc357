"""Read Parquet and Arrow data whose time zone is a fractional UTC offset, such as +05:30.

Polars panics on such a zone while it converts the file's Arrow schema, before a ``schema``
override applies. Its only switch is an environment variable, which a library must not set. So a
temporary copy of the file is scanned, whose Arrow schema has +00:00 instead. The stored values
are UTC instants under either zone.
"""

import base64
import os
import re
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from randomnet.series.storage import TemporaryFile

# A FlatBuffers string: its length, its text and a terminator.
_FRACTIONAL_OFFSET = re.compile(rb"\x06\0\0\0([+-]\d\d:(?!00)\d\d)\0")
_TIMESTAMP_TYPE = 10  # in the Type union of Arrow's Schema.fbs


class ParquetScan(NamedTuple):
    """A lazy frame over a Parquet file, or over its patched copy."""

    frame: pl.LazyFrame
    utc_offsets: dict[str, str]  # the original offset of each column that is read as UTC
    patched_copy: TemporaryFile | None = None  # deleted when this reference is dropped


def scan_with_offsets(path: Path, encoded_schema: str) -> ParquetScan:
    """Scan a Parquet file, reading fractional-offset timestamps as UTC.

    Parameters
    ----------
    path : Path
    encoded_schema : str
        The file's ``ARROW:schema`` metadata (a Base64 IPC message), or "" if it has none.

    Returns
    -------
    ParquetScan
        Pass the columns in its ``utc_offsets`` to ``format_offset_timestamps``.
    """
    patched, offsets = patch_schema(base64.b64decode(encoded_schema))
    if not offsets:
        return ParquetScan(pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False), {})

    copy = TemporaryFile()
    with shutil.copyfile(path, Path(copy.path)).open("r+b") as file:
        file.seek(-8, os.SEEK_END)  # The file ends with the footer's length and "PAR1".
        footer_start = file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
        file.seek(footer_start + file.read().index(encoded_schema.encode()))
        file.write(base64.b64encode(patched))
    frame = pl.scan_parquet(copy.path, glob=False, hive_partitioning=False)
    return ParquetScan(frame, offsets, copy)


def patch_schema(message: bytes) -> tuple[bytes, dict[str, str]]:
    """Return an IPC schema message with +00:00 for fractional offsets, and those by column name."""
    patched, offsets = bytearray(message), {}
    if _FRACTIONAL_OFFSET.search(message):
        # The IPC prefix is a length, after a continuation marker since Arrow 0.15.
        root = _resolve_offset(message, 8 if message.startswith(b"\xff" * 4) else 4)
        schema = _resolve_offset(message, _locate_slot(message, root, 2))  # Message.header
        for field in _iter_tables(message, schema, 1):  # Schema.fields
            for zone in _iter_time_zones(message, field):
                if match := _FRACTIONAL_OFFSET.match(message, zone):
                    offsets[_read_field_name(message, field)] = match[1].decode()
                    patched[match.start(1) : match.end(1)] = b"+00:00"
    return bytes(patched), offsets


def patch_footer(footer: bytes) -> bytes:
    """Return an IPC file's footer, which repeats the schema, with +00:00 for fractional offsets."""
    return _FRACTIONAL_OFFSET.sub(lambda match: match[0].replace(match[1], b"+00:00"), footer)


def format_offset_timestamps(cells: pl.Series, offset: str) -> pl.Series:
    """Format time-zone-aware timestamps, also inside lists and structs, as text at ``offset``."""

    def convert_expression(column: pl.Expr, dtype: object) -> pl.Expr:
        if isinstance(dtype, pl.Array):
            return convert_expression(column.arr.to_list(), pl.List(dtype.inner))
        if isinstance(dtype, pl.List):
            return column.list.eval(convert_expression(pl.element(), dtype.inner))
        if isinstance(dtype, pl.Struct):
            return column.struct.with_fields(
                convert_expression(pl.field(field.name), field.dtype) for field in dtype.fields
            )
        if not (isinstance(dtype, pl.Datetime) and dtype.time_zone):
            return column
        utc = column.to_physical().cast(pl.Datetime(dtype.time_unit))
        return utc.dt.offset_by(f"{offset[:3]}h{offset[4:]}m").dt.to_string(f"%F %T%.f{offset}")

    return cells.to_frame().select(convert_expression(pl.first(), cells.dtype)).to_series()


def _iter_time_zones(message: bytes, field: int) -> Iterator[int]:
    """Yield the position of each time zone string in an Arrow ``Field`` and its children."""
    type_slot = _locate_slot(message, field, 2)  # Field.type_type
    if type_slot and message[type_slot] == _TIMESTAMP_TYPE:
        timestamp = _resolve_offset(message, _locate_slot(message, field, 3))  # Field.type
        if zone_slot := _locate_slot(message, timestamp, 1):  # Timestamp.timezone
            yield _resolve_offset(message, zone_slot)
    for child in _iter_tables(message, field, 5):  # Field.children
        yield from _iter_time_zones(message, child)


def _read_field_name(message: bytes, field: int) -> str:
    start = _resolve_offset(message, _locate_slot(message, field, 0))  # Field.name
    (length,) = struct.unpack_from("<I", message, start)
    return message[start + 4 : start + 4 + length].decode()


def _iter_tables(message: bytes, table: int, slot_index: int) -> Iterator[int]:
    """Yield the positions of the tables in a FlatBuffers table's vector."""
    if slot := _locate_slot(message, table, slot_index):
        vector = _resolve_offset(message, slot)
        (length,) = struct.unpack_from("<I", message, vector)
        for index in range(length):
            yield _resolve_offset(message, vector + 4 + 4 * index)


def _locate_slot(message: bytes, table: int, slot_index: int) -> int:
    """Return the position of a FlatBuffers table's slot, or 0 if the slot is absent."""
    vtable = table - struct.unpack_from("<i", message, table)[0]
    entry = 4 + 2 * slot_index
    if entry >= struct.unpack_from("<H", message, vtable)[0]:
        return 0
    offset: int = struct.unpack_from("<H", message, vtable + entry)[0]
    return table + offset if offset else 0


def _resolve_offset(message: bytes, position: int) -> int:
    """Follow the FlatBuffers relative offset that is stored at ``position``."""
    offset: int = struct.unpack_from("<I", message, position)[0]
    return position + offset
