"""``randomnet.read``: from files or data frames to a ``SeriesCollection``."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from randomnet.compute.parallel import check_polars_fork_safety
from randomnet.errors import InputError, Parameter
from randomnet.io.file_reading import check_array_options, read_files
from randomnet.io.files import (
    PathLike,
    list_files,
)
from randomnet.io.reshape.assembly import build_collection
from randomnet.io.schema.proposal import Schema
from randomnet.io.schema.selection import infer_schema
from randomnet.io.settings import RESAMPLING_OPTIONS, Columns, Settings
from randomnet.io.table import format_name_list
from randomnet.series.collection import SeriesCollection
from randomnet.series.statistics import MIN_OVERLAP


def read(
    source: PathLike | Sequence[PathLike] | Any,
    *,
    id: Columns = None,
    time: Columns = None,
    value: Columns = None,
    channel: str | None = None,
    ignore: Columns = None,
    layout: str | None = None,
    sheet: str | int | None = None,
    resample: str | int | None = None,
    split: str | int | None = None,
    aggregate: str | None = None,
    absent: str | None = None,
    cumulative: bool | str | None = None,
    align: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    header_rows: str | int | None = None,
    gap: Columns = None,
    encoding: str | None = None,
) -> SeriesCollection:
    """Read time series from files or data frames, and align them by time.

    The layout is inferred from the data. The options override the inference, and resolve input
    that is ambiguous.

    Parameters
    ----------
    source : path, sequence of paths, data frame, xarray object, or list or dict of frames or series
        CSV or TSV (gzipped too), Parquet, Arrow IPC, Excel, JSON, NEM12, NumPy, MATLAB, NetCDF,
        HDF5, ``.ts`` or ``.tsf`` files, or directories or ZIP archives of them. Several are read
        as one collection.
    id : str or sequence of str, optional
        The columns that identify a series.
    time : str or sequence of str, optional
        The columns that contain the time.
    value : str or sequence of str, optional
        The columns that contain the values.
    channel : str, optional
        The column that names each row's variable.
    ignore : str or sequence of str, optional
        Columns to exclude.
    layout : {"long", "rows", "columns"}, optional
        A row for each id and time, a series in each row, or a series in each column.
    sheet : str or int, optional
        A workbook's sheet, by name or by 1-based position.
    resample : str or int, optional
        The step to resample to, such as ``"15m"``, ``"1h"`` or ``"1mo"``.
    split : str or int, optional
        Make a series of each period, such as ``"1d"`` or ``"1w"``.
    aggregate : {"mean", "sum", "count", "min", "max", "first", "last"}, optional
        How to combine the values that fall in one step. "count" needs no value column.
    absent : {"auto", "zero", "gap"}, optional
        Whether a step in which a series has no row is 0 or missing. The default, "auto", takes
        zeros for counts, and for sums if the table is a log of events and not a meter's readings.
    cumulative : bool or "auto", optional
        Whether the values are counter readings, to be replaced by their increments. "auto"
        converts the channels that almost never decrease. The default is False.
    align : {"time", "start"}, optional
        Align the series by time, or by their first timestamps.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    decimal : {"point", "comma"}, optional
        The decimal mark, for ambiguous numbers such as 1,234.
    header : bool, optional
        Whether the first row contains the column names.
    header_rows : int or str, optional
        The 1-based lines that contain the header, such as ``3`` or ``"1-3"``.
    gap : str or sequence of str, optional
        Words or numbers that mark a missing value.
    encoding : str, optional
        A text file's encoding, if not UTF-8, such as ``"cp1252"`` or ``"utf-16"``.

    Returns
    -------
    SeriesCollection
        The series in input order, with values of shape (n_series, n_channels, n_steps) and NaN
        for missing values. Large arrays stay on disk.

    Raises
    ------
    InputError
        If the input is invalid or ambiguous. The message names the remedy.

    Examples
    --------
    >>> import polars as pl, randomnet
    >>> sales = pl.DataFrame({"shop": ["a", "a", "b"], "week": [1, 2, 2], "sold": [5, 7, 3]})
    >>> data = randomnet.read(sales)
    >>> data.ids, data.values[:, 0].tolist()
    (['a', 'b'], [[5.0, 7.0], [nan, 3.0]])
    """
    settings = Settings(
        id=id, time=time, value=value, channel=channel, ignore=ignore, layout=layout, sheet=sheet,
        resample=resample, split=split, aggregate=aggregate, align=align, day_first=day_first,
        decimal=decimal, header=header, header_rows=header_rows, gap=gap, encoding=encoding,
        absent=absent, cumulative=cumulative,
    )  # fmt: skip
    check_polars_fork_safety()
    if not settings.cumulative:
        return _read_source(source, settings)
    from randomnet.series.counters import difference_counters

    # A counter is differenced at its own step, where a reset affects only one increment.
    resampling = settings.get_specified(*RESAMPLING_OPTIONS) if resample or split else {}
    unbinned = (
        replace(settings, resample=None, split=None, aggregate=None) if resampling else settings
    )
    readings = _read_source(source, unbinned)
    data = difference_counters(readings, detect=cumulative == "auto")
    if data is readings:
        return _read_source(source, settings) if resampling else data
    return data.regrid(**resampling) if resampling else data


def _read_source(source: Any, settings: Settings) -> SeriesCollection:
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not (
        isinstance(paths, Sequence) and all(isinstance(path, str | os.PathLike) for path in paths)
    ):
        return read_frames(source, settings)

    name = format_name_list(list(map(str, paths)), 3, None)
    with _convert_polars_errors(name):
        data = read_files(name, list_files(paths), settings)
    # Reports get shared, so the summary has file names and not full paths.
    base_names = format_name_list([Path(path).absolute().name for path in paths], 3, None)
    return replace(data, reading=tuple((dict(data.reading) | {"Input": base_names}).items()))


@contextmanager
def _convert_polars_errors(name: str) -> Iterator[None]:
    """Raise ``InputError`` for a column whose type does not support its inferred role."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        detail = str(error).partition("\n")[0][:200]
        raise InputError(
            t"{name} has a structure that cannot be read as series ({detail}). Select flat "
            t"columns with {Parameter('id')}, {Parameter('time')} and {Parameter('value')}."
        ) from error


def read_frames(
    source: Any, settings: Settings, keep_dates: bool | None = None
) -> SeriesCollection:
    """Read a data frame, or a list or dict of frames or series.

    Parameters
    ----------
    source : data frame, or list, tuple or dict of frames or series
    settings : Settings
    keep_dates : bool, optional
        For a list or dict whose series have no period in common: True aligns them by time, and
        False by their starts. None aligns by time if they mostly overlap or have a calendar cycle.

    Returns
    -------
    SeriesCollection
    """
    name = f"the {type(source).__name__}"
    if hasattr(type(source), "coords") and hasattr(type(source), "isel"):
        from randomnet.io.formats.datasets import DATASET_OPTIONS, read_xarray_object

        resampling = check_array_options(name, settings, DATASET_OPTIONS)
        data = read_xarray_object(source, settings)
        return data.regrid(**resampling) if resampling else data
    with _convert_polars_errors(name):
        return _read_frame_table(source, settings, keep_dates)


def _read_frame_table(source: Any, settings: Settings, keep_dates: bool | None) -> SeriesCollection:
    from randomnet.io.formats.frames import open_frame, open_frame_sequence  # Imports Narwhals.

    is_sequence = isinstance(source, Mapping | list | tuple)
    table = open_frame_sequence(source) if is_sequence else open_frame(source)
    schema = infer_schema(table, settings)
    if is_sequence and schema.time and not (settings.align or settings.split):
        time = pl.col(schema.time[0])
        spans = schema.table.head.group_by(schema.ids).agg(first=time.min(), last=time.max())
        if spans.select(pl.max("first") > pl.min("last")).item():
            return _read_disjoint_periods(schema, settings, keep_dates)
    return build_collection(schema.table.name, [schema], settings)


def _read_disjoint_periods(
    schema: Schema, settings: Settings, keep_dates: bool | None
) -> SeriesCollection:
    from randomnet.series.cycles import has_calendar_cycle  # These import Numba.
    from randomnet.series.statistics import compute_mean_overlap

    if keep_dates is None:
        with suppress(InputError):  # Raised if the series hardly overlap and have no cycle.
            data = build_collection(schema.table.name, [schema], settings)
            sample = np.asarray(data.values[:64])
            if compute_mean_overlap(sample) >= MIN_OVERLAP or has_calendar_cycle(sample, data.axis):
                return data
    aligned_settings = replace(settings, align="time" if keep_dates else "start")
    data = build_collection(schema.table.name, [schema], aligned_settings)
    return replace(data, binning=settings.get_specified(*RESAMPLING_OPTIONS))
