"""Read files as one collection, with the reader that their formats require."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from randomnet.errors import InputError, Parameter
from randomnet.io.files import SUPPORTED_FORMATS, detect_format, has_unknown_suffix
from randomnet.io.formats.archive import has_timestamps, read_ts
from randomnet.io.formats.arrays import ArrayBlock, read_array, stack_blocks
from randomnet.io.reshape.assembly import build_collection
from randomnet.io.schema.selection import infer_schema
from randomnet.io.settings import RESAMPLING_OPTIONS, Settings
from randomnet.io.sources import open_tables
from randomnet.io.table import format_name_list
from randomnet.series.collection import SeriesCollection


def read_files(name: str, files: list[Path], settings: Settings) -> SeriesCollection:
    """Read ``files`` as one collection. ``name`` stands for them in messages."""
    formats = [detect_format(file) for file in files]
    if "zip" in formats:
        from randomnet.io.formats.zipped import extract_archives

        with extract_archives(files) as members:
            data = read_files(name, members, settings)
            is_in_place = any(member.suffix.lower() == ".npy" for member in members)
            return replace(data, values=np.array(data.values[:])) if is_in_place else data
    if "dataset" in formats:
        from randomnet.io.formats.datasets import DATASET_OPTIONS, read_dataset_files

        if set(formats) != {"dataset"}:
            raise InputError(
                f"{name} mixes NetCDF or HDF5 with other formats. Read them separately."
            )
        resampling = check_array_options(name, settings, DATASET_OPTIONS)
        data = read_dataset_files(name, files, settings)
        return data.regrid(**resampling) if resampling else data
    is_array = [
        file_format == "array"
        or (file_format == "ts" and not has_timestamps(file, settings.encoding))
        for file, file_format in zip(files, formats, strict=True)
    ]
    if all(is_array):
        return _read_arrays(name, files, settings)
    if any(is_array):
        raise InputError(
            f"{files[is_array.index(True)]} contains series by position, but "
            f"{files[is_array.index(False)]} is a table. Read them separately."
        )
    if settings.sheet is not None and "excel" not in formats:
        raise InputError(t"{Parameter('sheet')} does not apply to {name}. Omit it.")
    try:
        return _read_tables(name, files, settings)
    except InputError as error:
        if formats != ["text"]:
            raise
        if sections := _read_sections(name, files[0], settings):
            return sections
        if not has_unknown_suffix(files[0]) or SUPPORTED_FORMATS in str(error):
            raise
        raise InputError(
            t"{error.message} The file was read as delimited text, because its extension is "
            t"unknown. {SUPPORTED_FORMATS}"
        ) from None


def _read_sections(name: str, file: Path, settings: Settings) -> SeriesCollection | None:
    """Read a text file as several tables, or return None if it does not consist of such."""
    from randomnet.io.formats.sections import open_sections

    tables = open_sections(file, settings)
    if not tables or settings.header is False:
        return None
    if lines := settings.header_lines:
        selected = [table for line, table in tables.items() if line in lines]
        return (
            build_collection(name, [infer_schema(selected[0], settings)], settings)
            if selected
            else None
        )
    try:
        return build_collection(
            name, [infer_schema(table, settings) for table in tables.values()], settings
        )
    except InputError as error:
        if len(tables) == 1:
            raise
        raise InputError(
            t"{name} has several tables, with headers on lines "
            t"{format_name_list(list(map(str, tables)))}. Select one with "
            t"{Parameter('header_rows')}. They cannot be read together: {error.message}"
        ) from None


def _read_tables(name: str, files: list[Path], settings: Settings) -> SeriesCollection:
    schemas = [infer_schema(table, settings) for table in open_tables(name, files, settings)]
    # If files share only some value columns, the rest may be channels that other files lack.
    value_columns = [
        column
        for schema in schemas
        if not schema.steps
        for column in {*map(str.casefold, schema.values)}
    ]
    if len(set(value_columns)) < len(value_columns):
        (table,) = open_tables(name, files, settings, union_columns=True)
        with suppress(InputError):  # For example, yearly files of columns, one with a new series.
            schemas = [infer_schema(table, settings)]
    return build_collection(name, schemas, settings)


def check_array_options(name: str, settings: Settings, supported: Sequence[str]) -> dict[str, Any]:
    """Reject the options that apply only to tables, and return those for ``regrid``."""
    is_resampled = settings.resample or settings.split
    resampling = settings.get_specified(*RESAMPLING_OPTIONS) if is_resampled else {}
    for option, value in settings.get_specified().items():
        is_default = option == "absent" and value != "zero"
        if not (is_default or option in ("cumulative", *supported, *resampling)):
            raise InputError(t"{Parameter(option)} does not apply to {name}. Omit it.")
    return resampling


def _read_array_file(file: Path, settings: Settings) -> ArrayBlock:
    if file.suffix.lower() == ".mat":
        from randomnet.io.formats.matlab import read_matlab  # Imports SciPy.

        return read_matlab(file, settings)
    return read_ts(file, settings.encoding) if detect_format(file) == "ts" else read_array(file)


def _read_arrays(name: str, files: list[Path], settings: Settings) -> SeriesCollection:
    is_matlab = all(file.suffix.lower() == ".mat" for file in files)
    resampling = check_array_options(
        name, settings, ("value", "layout") if is_matlab else ("encoding",)
    )
    blocks = (_read_array_file(file, settings) for file in files)
    data = stack_blocks(blocks, name, ".ts format" if detect_format(files[0]) == "ts" else "array")
    return data.regrid(**resampling) if resampling else data
