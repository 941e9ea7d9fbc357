"""Read NetCDF and HDF5 files, and xarray objects, as a collection."""

import importlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from randomnet.errors import InputError, MissingDependencyError, Parameter, convert_read_errors
from randomnet.io.cells.names import is_time_name
from randomnet.io.settings import Columns, Settings
from randomnet.io.table import SERIES_COLUMN, cast_to_text, format_name_list
from randomnet.series.collection import SeriesCollection
from randomnet.series.grid import Timestamps, map_to_axis
from randomnet.series.storage import Array, OutputBuffer
from randomnet.series.time_axis import TimeAxis

DATASET_OPTIONS = ("time", "value", "ignore", "channel", "layout")

_UNNAMED_DIMENSION_PREFIXES = ("phony_dim_", "dim_")
_CHUNK_VALUES = 8_000_000


def read_dataset_files(name: str, paths: Sequence[Path], settings: Settings) -> SeriesCollection:
    """Read the variables in all groups of one file, or of several that share their coordinates."""
    try:
        xarray = importlib.import_module("xarray")
        engines = [_detect_engine(path) for path in paths]
    except ImportError:
        raise MissingDependencyError(
            f"Reading {name} needs xarray and h5netcdf. In the source directory of randomnet, run: "
            'pip install ".[xarray]"'
        ) from None
    files, variables = [], {}
    try:
        with (
            convert_read_errors(name, ValueError, TypeError, LookupError),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore", xarray.SerializationWarning)
            for path, engine in zip(paths, engines, strict=True):
                if engine == "scipy":
                    files.append({"/": xarray.open_dataset(path, engine=engine, mmap=False)})
                else:
                    files.append(xarray.open_groups(path, engine=engine, phony_dims="access"))
            for group in dict.fromkeys(group for file in files for group in file):
                parts = [file[group] for file in files if group in file]
                dataset = (
                    parts[0]
                    if len(parts) == 1
                    else xarray.combine_by_coords(parts, combine_attrs="drop")
                )
                if "pandas_type" in dataset.attrs:
                    raise InputError(f"{name} is a pandas HDFStore. Load it with pandas.read_hdf.")
                for key, variable in _list_variables(dataset).items():
                    variables[f"{group}/{key}".strip("/")] = variable
            return _convert_variables(name, variables, settings)
    finally:
        for dataset in (dataset for file in files for dataset in file.values()):
            dataset.close()


def read_xarray_object(source: Any, settings: Settings) -> SeriesCollection:
    """Convert an ``xarray.Dataset`` or an ``xarray.DataArray``."""
    is_dataset = hasattr(source, "data_vars")
    variables = _list_variables(source) if is_dataset else {str(source.name or "value"): source}
    return _convert_variables(f"the {type(source).__name__}", variables, settings)


def _detect_engine(path: Path) -> str:
    with convert_read_errors(path), path.open("rb") as file:
        if file.read(3) == b"CDF":
            return "scipy"
    importlib.import_module("h5netcdf")
    return "h5netcdf"


def _list_variables(dataset: Any) -> dict[str, Any]:
    """Return the data variables. A plain HDF5 file's time vector becomes a coordinate."""
    for key, variable in list(dataset.data_vars.items()):
        is_candidate = (
            variable.ndim == 1 and variable.dtype.kind in "iufM" and is_time_name(str(key))
        )
        if (
            is_candidate
            and _is_unnamed(variable.dims[0])
            and variable.to_index().is_monotonic_increasing
        ):
            dataset = dataset.swap_dims({variable.dims[0]: key})
    return {str(key): variable for key, variable in dataset.data_vars.items()}


def _is_unnamed(dimension: object) -> bool:
    return str(dimension).startswith(_UNNAMED_DIMENSION_PREFIXES)


def _convert_variables(
    name: str, variables: dict[str, Any], settings: Settings
) -> SeriesCollection:
    """Make a series of each point in the non-time dimensions, with the variables as channels.

    Variables that have only the time dimension are series, as the columns of a table are.
    """
    names = _select_variables(name, variables, settings)
    first = variables[names[0]]
    time = _find_time_dimension(name, first, settings)
    if settings.channel is not None and (
        settings.channel == time or settings.channel not in first.dims
    ):
        raise InputError(
            t"{name} has no dimension {settings.channel!r} for {Parameter('channel')}."
        )
    id_dimensions = [key for key in first.dims if key not in (time, settings.channel)]
    arrays = [variables[key] for key in names]
    if settings.channel:
        labels = _format_coordinate(first, settings.channel)
        arrays = [
            array.isel({settings.channel: index})
            for array in arrays
            for index in range(len(labels))
        ]
        names = [f"{key} {label}" if len(names) > 1 else label for key in names for label in labels]
    axis, steps = _build_time_axis(name, first, time)
    n_points = int(np.prod([first.sizes[key] for key in id_dimensions]))
    is_series_per_variable = (
        not id_dimensions and not settings.channel and settings.layout != "long"
    )
    shape = (len(arrays), 1) if is_series_per_variable else (n_points, len(arrays))
    output = OutputBuffer(
        name, (*shape, axis.n_steps), np.result_type(np.float32, *(array.dtype for array in arrays))
    )
    target = output.array.reshape(n_points, len(arrays), axis.n_steps)
    size = max(_CHUNK_VALUES // n_points, 1)
    for (index, array), start in product(enumerate(arrays), range(0, len(steps), size)):
        chunk = array.isel({time: slice(start, start + size)}).transpose(*id_dimensions, time)
        target[:, index, steps[start : start + size]] = chunk.to_numpy().reshape(n_points, -1)

    ids = pl.DataFrame({SERIES_COLUMN: names}) if is_series_per_variable else None
    if not all(map(_is_unnamed, id_dimensions)):
        rows = product(*(_format_coordinate(first, key) for key in id_dimensions))
        ids = pl.DataFrame(list(rows), list(map(str, id_dimensions)), orient="row")
    unused = [
        key
        for key, variable in variables.items()
        if not any(key == used or used.startswith(f"{key} ") for used in names)
        and variable is not first
    ]
    entries = {
        "Input": name,
        "Layout": "labelled array",
        "Id": "the column names"
        if is_series_per_variable
        else "row position"
        if ids is None
        else format_name_list(ids.columns),
        "Time": str(time),
        "Channels" if shape[1] > 1 else "Value": ""
        if is_series_per_variable
        else format_name_list(names),
        "Left out": format_name_list(unused),
    }
    data = SeriesCollection(output.values, ids, () if is_series_per_variable else tuple(names))
    reading = tuple((title, text) for title, text in entries.items() if text)
    return replace(data, reading=reading).with_axis(axis)


def _split_names(option: Columns) -> list[str]:
    entries = [option] if isinstance(option, str) else option or ()
    return [name.strip() for entry in entries for name in entry.split(",")]


def _select_variables(name: str, variables: dict[str, Any], settings: Settings) -> list[str]:
    """Return the requested variables, or else the numeric ones with the largest one's shape."""
    names = _split_names(settings.value) or [
        key
        for key, variable in variables.items()
        if variable.dtype.kind in "iuf"
        and variable.ndim
        and variable.size
        and key not in _split_names(settings.ignore)
        and not key.endswith(("_bnds", "_bounds"))
        and not {"flag_values", "flag_masks"} & variable.attrs.keys()
    ]
    if not names or not all(
        key in variables
        and variables[key].dtype.kind in "biuf"
        and variables[key].ndim
        and variables[key].size
        for key in names
    ):
        raise InputError(
            t"{name} has the variables {format_name_list(list(variables)) or '(none)'}. "
            t"Select numeric arrays with {Parameter('value')}."
        )
    largest = max((variables[key] for key in names), key=lambda variable: variable.size)
    matching = [key for key in names if dict(variables[key].sizes) == dict(largest.sizes)]
    # In a plain HDF5 file, arrays of different lengths are separate recordings, not metadata.
    has_other_recordings = all(map(_is_unnamed, largest.dims)) and any(
        key not in matching and variables[key].ndim == largest.ndim for key in names
    )
    if matching != names and (settings.value or has_other_recordings):
        raise InputError(
            t"{name}: the variables {format_name_list(names)} differ in their dimensions. "
            t"Select those of one shape with {Parameter('value')}."
        )
    return matching


def _find_time_dimension(name: str, array: Any, settings: Settings) -> Any:
    dimensions = list(array.dims)
    if requested := _split_names(settings.time):
        candidates = [key for key in dimensions if str(key) in requested]
    else:
        candidates = [key for key in dimensions if array[key].dtype.kind == "M"]
        candidates = candidates or [key for key in dimensions if is_time_name(str(key))]
        if settings.layout in ("rows", "columns") or array.ndim == 1:
            candidates = candidates or [dimensions[0 if settings.layout == "columns" else -1]]
    if len(candidates) != 1:
        sizes = ", ".join(f"{key} ({size:,})" for key, size in array.sizes.items())
        raise InputError(
            t"{name} has the dimensions {sizes}. Name the time with {Parameter('time')}, or pass "
            t"{Parameter('layout', 'rows')} if it is the last or {Parameter('layout', 'columns')} "
            t"if it is the first."
        )
    return candidates[0]


def _build_time_axis(name: str, array: Any, time: Any) -> tuple[TimeAxis, Array]:
    """Return the axis, and the step of each index of dimension ``time``."""
    times = array[time].to_numpy()
    if time not in array.coords or times.dtype.kind not in "iufmM":  # such as a 360-day calendar
        return TimeAxis(len(times)), np.arange(len(times))
    if np.isnan(times).any() or len(np.unique(times)) < len(times):
        raise InputError(f"{name}: {time!r} has missing or repeated times. Remove them.")
    if times.dtype.kind == "m":
        timestamps = Timestamps(times / np.timedelta64(1, "h"), unit="h")
    else:
        timestamps = Timestamps(times.astype("M8[us]" if times.dtype.kind == "M" else float))
    axis, steps, _ = map_to_axis(timestamps)
    return axis, steps


def _format_coordinate(array: Any, dimension: Any) -> list[str]:
    values = array[dimension].to_numpy()
    if values.dtype.kind in "iuf":
        return cast_to_text(pl.Series(values.astype(values.dtype.newbyteorder("=")))).to_list()
    return [
        value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for value in values
    ]
