"""Read the archives' text formats: ``.ts`` (UCR, UEA) and ``.tsf`` (Monash)."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from randomnet.errors import InputError, Parameter
from randomnet.io.formats.arrays import ArrayBlock
from randomnet.io.formats.text import open_line_reader, read_text
from randomnet.io.table import Table, create_memory_table, parse_classes
from randomnet.series.storage import Array, check_size


def open_tsf(path: Path, encoding: str | None) -> Table:
    """Return a row for each series: its attributes, then its values as a list."""
    try:
        tags, line_numbers, lines = _read_sections(path, encoding)
    except InputError as error:
        if encoding or Parameter("encoding", "cp1252") not in error.parameters:
            raise
        tags, line_numbers, lines = _read_sections(path, "cp1252")  # the archive's own encoding
    names = [tag[1] for tag in tags if tag[0] == "@attribute"]
    fields = _unpack_fields(path, line_numbers, lines.str.split(":"), len(names) + 1)
    columns = dict(zip([*names, "value"], fields, strict=True))
    frame = pl.DataFrame(columns).with_columns(
        pl.col(names).str.replace(r"^([\d-]{10} \d\d)-(\d\d)-(\d\d)$", "$1:$2:$3"),
        pl.col("value").str.split(","),
        *(pl.lit(tag[1]).alias("frequency") for tag in tags if tag[0] == "@frequency"),
    )
    return create_memory_table(str(path), frame, "line", line_numbers)


def has_timestamps(path: Path, encoding: str | None) -> bool:
    """Return whether a ``.ts`` file's header declares ``@timestamps true``."""
    with open_line_reader(path, encoding) as read_lines:
        return re.search(rb"(?im)^@timestamps\s+true", read_lines(2**16)) is not None


def read_ts(path: Path, encoding: str | None) -> ArrayBlock:
    """Read sktime's and aeon's format, without timestamps, padding short series with NaN."""
    line_numbers, channels, classes = _read_channels(path, encoding, r"[^:]+")
    n_series, n_channels = len(line_numbers), len(channels)
    rows = pl.concat(channels).str.split(",")
    lengths = rows.list.len().to_numpy()
    n_steps = int(lengths.max())
    check_size(str(path), (n_series, n_channels, n_steps))
    cells = rows.explode().str.strip_chars()
    numbers = cells.cast(pl.Float64, strict=False)
    is_invalid = numbers.is_infinite().fill_null(~cells.is_in(["?", "", "NA"]))
    if is_invalid.any():
        index = is_invalid.arg_true()[0]
        line = line_numbers[np.searchsorted(np.cumsum(lengths), index, "right") % n_series]
        raise InputError(f"{path}, line {line}: {cells[index][:60]!r} is not a number. Correct it.")
    padded = np.full((len(lengths), n_steps), np.nan)
    padded[np.arange(n_steps) < lengths[:, None]] = numbers.to_numpy()
    values = padded.reshape(n_channels, n_series, n_steps).swapaxes(0, 1)
    return ArrayBlock(path, values, next(map(parse_classes, classes), None))


def open_timestamped_ts(path: Path, encoding: str | None) -> Table:
    """Return a row for each series, with its (timestamp, value) pairs as list columns."""
    line_numbers, channels, classes = _read_channels(path, encoding, r"(?:\([^)]*\)|[^:])+")
    channel_pairs = [channel.str.extract_all(r"\([^)]*\)") for channel in channels]
    all_pairs, pair = pl.concat_list(channel_pairs), pl.element().str
    frame = pl.select(
        *classes,
        time=all_pairs.list.eval(pair.extract(r"\((.*),")),
        value=all_pairs.list.eval(pair.extract(r",([^,]*)\)")),
        channel=pl.concat_list(
            pairs.list.eval(pair.head(0) + str(index)) for index, pairs in enumerate(channel_pairs)
        ),
    )
    return create_memory_table(
        str(path),
        frame,
        "line",
        line_numbers,
        format_options={"time": "time", "value": "value", "channel": "channel"},
        class_column="class" if classes else None,
    )


def _read_channels(
    path: Path, encoding: str | None, field_pattern: str
) -> tuple[Array, list[pl.Series], list[pl.Series]]:
    """Return the series' line numbers, the text of each channel, and zero or one class column."""
    tags, line_numbers, lines = _read_sections(path, encoding)
    enabled_tags = {tag[0] for tag in tags if tag[1].lower() == "true"}
    rows = lines.str.extract_all(field_pattern)
    n_labels = int("@classlabel" in enabled_tags or "@targetlabel" in enabled_tags)
    fields = _unpack_fields(path, line_numbers, rows, max(len(rows[0]), 1 + n_labels))
    classes = [fields[-1].alias("class")] if "@classlabel" in enabled_tags else []
    return line_numbers, fields[: len(fields) - n_labels], classes


def _read_sections(path: Path, encoding: str | None) -> tuple[list[list[str]], Array, pl.Series]:
    """Return the tokens of each "@" line, the data lines' numbers, and the data lines."""
    lines = [line.strip() for line in read_text(path, encoding).split("\n")]
    tags = [[*line.split(), ""] for line in lines if line.startswith("@")]
    tags = [[name.lower(), *arguments] for name, *arguments in tags]
    indices = [index for index, line in enumerate(lines) if line and line[0] not in "@#%"]
    if ["@data", ""] not in tags or not indices:
        raise InputError(f"{path} has no series under an @data line. Is it a .ts or .tsf file?")
    return tags, np.array(indices) + 1, pl.Series([lines[index] for index in indices])


def _unpack_fields(
    path: Path, line_numbers: Array, rows: pl.Series, n_fields: int
) -> list[pl.Series]:
    if (is_ragged := rows.list.len() != n_fields).any():
        raise InputError(
            f"{path}, line {line_numbers[is_ragged.arg_true()[0]]}: every series needs the same "
            f"{n_fields} fields (attributes, channels, class), separated by colons."
        )
    return [rows.list.get(index) for index in range(n_fields)]
