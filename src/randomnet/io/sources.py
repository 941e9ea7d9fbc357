"""Open files as tables, and concatenate those that have the same columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from os.path import commonpath
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from randomnet.errors import InputError
from randomnet.io.cells.body import parse_sheet
from randomnet.io.files import detect_format, get_stem
from randomnet.io.formats.archive import open_timestamped_ts, open_tsf
from randomnet.io.formats.arrow import open_arrow
from randomnet.io.formats.delimited import open_delimited
from randomnet.io.formats.nem12 import find_common_interval, is_nem12, open_nem12
from randomnet.io.formats.parquet import open_parquet
from randomnet.io.formats.records import open_json
from randomnet.io.settings import Settings
from randomnet.io.small_files import FileTemplate
from randomnet.io.table import FILE_COLUMN, Batch, Table
from randomnet.series.storage import MEMORY_BYTES

_SAMPLE_FILE_COUNT = 8
_SAMPLE_ROWS_PER_FILE = 6_000
_MAX_RUN_FILES = 500
_MAX_RUN_BYTES = 8 * 2**20
_READERS = {"json": open_json, "tsf": open_tsf, "ts": open_timestamped_ts}


def open_tables(
    name: str, files: Sequence[Path], settings: Settings, union_columns: bool = False
) -> list[Table]:
    """Open ``files`` as one table for each distinct set of columns.

    With ``union_columns``, return a single table, with nulls in the columns that a file lacks.
    """

    @cache
    def get_nem12_interval() -> int:
        text_files = [file for file in files if detect_format(file) == "text"]
        return find_common_interval(text_files, settings.encoding)

    open_file = partial(_open_file, settings=settings, get_nem12_interval=get_nem12_interval)
    if len(files) == 1:
        return [open_file(files[0])]
    groups: dict[frozenset[str], _FileGroup] = defaultdict(_FileGroup)
    path_columns = _parse_path_columns(files)
    total_bytes, index, next_attempt = 0.0, 0, 0
    while index < len(files):
        table = open_file(files[index])
        total_bytes += table.head.estimated_size()
        columns = frozenset(() if union_columns else [*table.head.columns, *path_columns[index]])
        group, is_cached = groups[columns], total_bytes < MEMORY_BYTES / 2
        reopen = partial(open_file, files[index])
        group.add_file(files[index], path_columns[index], table, None if is_cached else reopen)
        index += 1
        if not group.has_all_samples or index < next_attempt:
            continue
        # The following files often have the same header, and are then parsed together.
        template = FileTemplate.from_file(files[index - 1], table, settings)
        run = slice(index, index + _MAX_RUN_FILES)
        load_run = partial(
            _load_run, template, files[run], path_columns[run], path_columns[index - 1]
        )
        if (batch := load_run()) is None:
            next_attempt = index + _SAMPLE_FILE_COUNT * 4
            continue
        total_bytes += batch.frame.estimated_size()
        group.add_run(batch if total_bytes < MEMORY_BYTES / 2 else load_run)
        index += len(batch.origin)
    return [group.to_table(name if len(groups) == 1 else None) for group in groups.values()]


def _load_run(
    template: FileTemplate | None,
    files: Sequence[Path],
    path_columns: Sequence[dict[str, str]],
    expected_columns: dict[str, str],
) -> Batch | None:
    """Parse the leading ``files`` that match ``template`` as one batch, or return None."""
    if template is None:
        return None
    bodies, size = [], 0
    for file, columns in zip(files, path_columns, strict=True):
        is_candidate = size < _MAX_RUN_BYTES and columns.keys() == expected_columns.keys()
        if not is_candidate or (body := template.read_body(file)) is None:
            break
        bodies.append(body)
        size += len(body)
    count = len(bodies)
    return template.parse_bodies(files[:count], bodies, path_columns[:count]) if count else None


def _open_file(file: Path, settings: Settings, get_nem12_interval: Callable[[], int]) -> Table:
    file_format, header_end = detect_format(file), settings.header_lines.stop
    if file_format == "arrow":
        return open_arrow(file)
    if file_format == "parquet":
        return open_parquet(file)
    if file_format in _READERS:
        return _READERS[file_format](file, settings.encoding)
    if file_format == "excel":
        from randomnet.io.formats.excel import open_workbook  # fastexcel is slow to import.

        return parse_sheet(open_workbook(file, settings.sheet, header_end), settings)
    sheet = open_delimited(file, settings.encoding, header_end)
    if is_nem12(sheet):
        return open_nem12(file, settings.encoding, get_nem12_interval())
    prefix = "\n".join(",".join(row[:3]) for row in sheet.top_rows[:2])
    # The UCR archive's files have no header, and the class label in the first column.
    is_archive = get_stem(file).endswith(("_TRAIN", "_TEST"))
    if is_archive and re.match(r"(?i)-?\d[\d.e+]*,(-?[\d.]|nan)", prefix):
        return replace(
            parse_sheet(sheet, replace(settings, header=False)),
            format_options={"layout": "rows"},
            class_column="column 1",
            prefers_decimal_comma=False,
        )
    return parse_sheet(sheet, settings)


def _parse_path_columns(files: Sequence[Path]) -> list[dict[str, str]]:
    """Return each file's constant columns: its name, and any Hive ``key=value`` partitions."""
    root = commonpath([file.absolute().parent for file in files])
    paths = [Path(*file.absolute().parts[len(Path(root).parts) :]) for file in files]
    names = [get_stem(path) for path in paths]
    if len(set(names)) < len(names):
        names = [path.as_posix() for path in paths]
    partitions = (
        dict(unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)
        for path in paths
    )
    return [{FILE_COLUMN: name, **keys} for name, keys in zip(names, partitions, strict=True)]


class _FileGroup:
    """Files that are read as one table, with nulls in the columns that some lack."""

    def __init__(self) -> None:
        self._readers: list[Callable[[Sequence[str]], Iterator[Batch]]] = []
        self._skipped_rows: list[str] = []
        self._samples: list[Table] = []
        self._template = pl.DataFrame()  # no rows; every column, in the supertype of all files

    @property
    def has_all_samples(self) -> bool:
        return len(self._samples) >= _SAMPLE_FILE_COUNT

    def add_file(
        self,
        file: Path,
        path_columns: dict[str, str],
        table: Table,
        reopen: Callable[[], Table] | None,
    ) -> None:
        """With ``reopen``, ``table`` is released, and opened again when its batches are read."""
        source = reopen or table

        def iter_batches(columns: Sequence[str]) -> Iterator[Batch]:
            table = source if isinstance(source, Table) else source()
            requested = {name.casefold() for name in columns}
            constants = {key: text for key, text in path_columns.items() if key in columns}
            file_columns = [name for name in table.head.columns if name.casefold() in requested]
            for batch in table.iter_batches(file_columns):
                yield batch._replace(frame=self._align_columns(batch.frame, constants))
            self._skipped_rows.extend(f"{file.name} {row}" for row in table.skipped_rows)

        self._is_multi_file = FILE_COLUMN not in table.head
        self._readers.append(iter_batches)
        has_new_columns = table.head.schema.items() - self._template.schema.items()
        if has_new_columns or len(self._samples) < _SAMPLE_FILE_COUNT:
            head = table.head.head(_SAMPLE_ROWS_PER_FILE).rechunk()
            head = self._align_columns(head, path_columns)
            is_complete = table.is_complete and head.height == table.head.height
            self._samples.append(replace(table, head=head, is_complete=is_complete))
            self._template = head.clear()

    def add_run(self, source: Batch | Callable[[], Batch | None]) -> None:
        """Add the rows of files with the last file's header, or a function that parses them."""

        def iter_batches(_: Sequence[str]) -> Iterator[Batch]:
            if (batch := source if isinstance(source, Batch) else source()) is None:
                raise InputError("The input files changed while they were read. Try again.")
            yield batch._replace(frame=self._align_columns(batch.frame, {}))

        self._readers.append(iter_batches)

    def to_table(self, name: str | None) -> Table:
        def iter_batches(columns: Sequence[str]) -> Iterator[Batch]:
            for reader in self._readers:
                yield from reader(columns)

        first = self._samples[0]
        heads = [self._template, *(sample.head for sample in self._samples)]
        return replace(
            first,
            name=name or first.name,
            head=pl.concat(heads, how="diagonal_relaxed"),
            iter_batches=iter_batches,
            is_complete=sum(sample.is_complete for sample in self._samples) == len(self._readers),
            is_multi_file=self._is_multi_file,
            skipped_rows=self._skipped_rows,
        )

    def _align_columns(self, frame: pl.DataFrame, constants: dict[str, str]) -> pl.DataFrame:
        """Add ``constants`` as columns, and match the earlier files' letter case and dtypes."""
        spellings = {name.casefold(): name for name in {*self._template.columns} - {*frame.columns}}
        frame = frame.rename(lambda name: spellings.get(name.casefold(), name))
        literals = (pl.lit(text).alias(key) for key, text in constants.items() if key not in frame)
        # Dtypes without a supertype, such as two time zones, are unified as strings.
        for name, dtype in frame.schema.items() - self._template.schema.items():
            if name in self._template and dtype.is_temporal():
                self._template = self._template.cast({name: pl.String})
        return pl.concat([self._template, frame.with_columns(literals)], how="diagonal_relaxed")
