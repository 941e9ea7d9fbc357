"""Read text files, optionally gzipped, as whole lines of UTF-8."""

import gzip
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from randomnet.errors import InputError, Parameter, convert_read_errors
from randomnet.io.files import SUPPORTED_FORMATS

type LineReader = Callable[[int], bytes]

_MAX_LINE_BYTES = 64 * 2**20
_MAX_LOADED_BYTES = 4 * 2**30
_FORMAT_BY_SIGNATURE = {
    b"\x89HDF": "HDF5 (.h5)",
    b"CDF": "NetCDF (.nc)",
    b"PAR1": "Parquet (.parquet)",
    b"ARROW1": "Arrow IPC (.arrow)",
    b"\x93NUMPY": "NumPy (.npy)",
    b"MATLAB": "MATLAB (.mat)",
    b"PK\x03\x04": "ZIP (.zip, .xlsx, .npz)",
    b"\xd0\xcf\x11\xe0": "Office (.xls)",
    b"\x1f\x8b": "gzip (.gz)",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"SQLite": "SQLite",
    b"%PDF": "PDF",
    b"RIFF": "WAV",
    b"TDSm": "TDMS",
    b"$FL2": "SPSS",
    b"<stata_dta>": "Stata",
    b"0       ": "EDF",
    b"\xffBIOSEMI": "BDF",
    b"\x80": "pickle",
}


@contextmanager
def open_line_reader(path: Path, encoding: str | None) -> Iterator[LineReader]:
    """Yield a function that reads ``size`` bytes and then up to the next line end."""

    def read_line() -> bytes:
        line = text.readline(_MAX_LINE_BYTES).encode() if text else file.readline(_MAX_LINE_BYTES)
        if len(line) >= _MAX_LINE_BYTES:
            raise InputError(
                f"{path} has a line of over {_MAX_LINE_BYTES >> 20} MiB. Save it as a long table "
                "(id, time, value) or as .npy."
            )
        return line

    def read_lines(size: int) -> bytes:
        if text or is_gzipped or not size:
            return (text.read(size).encode() if text else file.read(size)) + read_line()
        # Locating the line end first avoids a copy of the block.
        start = file.seek(size, io.SEEK_CUR) - size
        size += len(read_line())
        file.seek(start)
        return file.read(size)

    is_gzipped = path.suffix.lower() == ".gz"
    with convert_read_errors(path), gzip.open(path) if is_gzipped else path.open("rb") as file:
        has_cr_endings = b"\r" in file.readline(_MAX_LINE_BYTES).rstrip()
        file.seek(0)
        text = io.TextIOWrapper(file, encoding or "utf-8") if encoding or has_cr_endings else None
        try:
            yield read_lines
        except UnicodeError:
            raise _create_encoding_error(path, encoding=encoding) from None


def decode_utf8(path: Path, data: bytes | bytearray, line_offset: int = 0) -> str:
    """Decode ``data``, or raise an ``InputError`` that names the first invalid line."""
    try:
        if b"\0" in data[:100]:
            raise _create_encoding_error(path)
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = line_offset + data.count(b"\n", 0, error.start) + 1
        raise _create_encoding_error(path, f", line {line_number}") from None


def read_text(path: Path, encoding: str | None) -> str:
    """Return a file's entire text, for the formats that are not parsed in blocks."""
    data = bytearray()
    with open_line_reader(path, encoding) as read_lines:
        while block := read_lines(2**24):
            data += block
            if len(block) >= 2**24 and block.isspace():
                raise InputError(f"{path} has too many empty lines. Delete them.")
            if len(data) > _MAX_LOADED_BYTES:
                raise InputError(
                    f"{path} is over {_MAX_LOADED_BYTES >> 30} GiB, the limit for its format. "
                    "Save it as CSV or Parquet."
                )
    return decode_utf8(path, data)


def _create_encoding_error(path: Path, line: str = "", encoding: str | None = None) -> InputError:
    """Return an error that names either the file's binary format or the parameter ``encoding``."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        head = file.read(4096)
    names = [name for signature, name in _FORMAT_BY_SIGNATURE.items() if head.startswith(signature)]
    # UTF-16 and UTF-32 text has a byte-order mark, or NUL bytes among ASCII characters.
    is_wide_text = head.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"))
    if names or (not is_wide_text and re.search(rb"[\x01-\x08\x0e-\x19]", head)):
        kind = f"in the binary format {names[0]}" if names else "a binary file"
        return InputError(
            f"{path} is {kind}, not text. Convert it, or give it the extension of its format. "
            f"{SUPPORTED_FORMATS}"
        )
    return InputError(
        t"{path}{line}: this is not {encoding or 'UTF-8'} text. Specify its encoding, such as "
        t"{Parameter('encoding', 'cp1252')} or {Parameter('encoding', 'utf-16')}, or save it as "
        t"CSV UTF-8."
    )
