"""Validate what a user passes to an estimator, and convert it to a collection."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet.compute.parallel import is_dask_array
from randomnet.errors import InputError
from randomnet.series.collection import SeriesCollection

MAX_VALUES_PER_SERIES = 2_000_000
_EXPECTED_SHAPES = "(series, time) or (series, channels, time)"


def to_collection(data: Any, keep_dates: bool | None = False) -> SeriesCollection:
    """Convert any supported input to a collection with a valid shape.

    Parameters
    ----------
    data : array, list of arrays, data frame, list or dict of frames, or SeriesCollection
    keep_dates : bool or None
        Whether a list of series from different periods is aligned by time rather than by its
        starts. None decides from the data.

    Returns
    -------
    SeriesCollection
        With values of shape (n_series, n_channels, n_steps).
    """
    if isinstance(data, str | os.PathLike):
        raise InputError("Got a file name instead of series. Pass randomnet.read(path).")
    if hasattr(data, "toarray"):
        raise InputError("Sparse input is not supported. Pass data.toarray().")
    if not isinstance(data, SeriesCollection):
        is_tabular = not isinstance(data, np.ndarray) and _is_tabular(data)
        data = _read_tabular(data, keep_dates) if is_tabular else SeriesCollection(_to_values(data))
    collection: SeriesCollection = data
    values: Any = collection.values

    n_series, n_channels, n_steps = values.shape
    if n_series == 0:
        raise InputError("There are no series to cluster.")
    if n_channels * n_steps == 0:  # scikit-learn's estimator checks match this text.
        raise InputError(
            f"The series have no steps: 0 feature(s) (shape=({n_series}, 0)) while a minimum of 1 "
            "is required."
        )
    if n_channels * n_steps > MAX_VALUES_PER_SERIES:
        raise InputError(
            f"A series may hold at most {MAX_VALUES_PER_SERIES:,} values; these hold "
            f"{n_channels * n_steps:,}. Resample them, or split them into days or weeks."
        )
    has_named_axes = collection.channels or collection.times is not None
    if has_named_axes or n_channels == 1 or (n_channels <= 4 * n_steps and n_steps > 1):
        return collection
    if n_steps == 1:  # tslearn's (series, time, 1).
        if not hasattr(values, "transpose"):
            raise InputError(
                f"The series have one step each. Save the array as {_EXPECTED_SHAPES}."
            )
        return replace(collection, values=values.transpose(0, 2, 1))
    warnings.warn(
        f"Reading shape {values.shape} as {n_channels} channels of {n_steps} steps. If it is "
        "(series, time, channels), as in tslearn, pass data.transpose(0, 2, 1).",
        stacklevel=3,
    )
    return collection


def build_series_index(source: Any, data: SeriesCollection) -> Any:
    """Return a pandas index for ``data``: that of ``source`` if its rows are series, or the ids."""
    import pandas as pd  # type: ignore[import-untyped]

    if isinstance(source, pd.DataFrame | pd.Series) and len(source) == len(data):
        column_names = set(map(str, getattr(source, "columns", ())))
        if not column_names.issuperset(data.ids):  # A square frame may have a series per column.
            return source.index
    if data.id_table is None:
        return pd.RangeIndex(len(data))
    if data.id_table.width == 1:
        return pd.Index(data.ids, name=data.id_table.columns[0])
    return pd.MultiIndex.from_tuples(data.ids, names=data.id_table.columns)


def _is_tabular(data: Any) -> bool:
    """Whether ``data`` is for the table reader: a frame, a dict, or a list of labelled frames."""

    def has_time_index(frame: Any) -> bool:
        index = getattr(frame, "index", None)
        return hasattr(type(index), "inferred_freq") or hasattr(index, "to_timestamp")

    if isinstance(data, list | tuple):
        # Frames with neither timestamps nor column names are arrays, with a channel in each row.
        return len(data) > 0 and all(
            has_time_index(item)
            or any(isinstance(key, str) for key in getattr(item, "columns", ()))
            for item in data
        )
    is_multi_index = getattr(getattr(data, "index", None), "nlevels", 1) > 1
    is_frame = hasattr(data, "columns") or has_time_index(data) or is_multi_index
    is_xarray = hasattr(type(data), "coords") and hasattr(type(data), "isel")
    return is_frame or is_xarray or isinstance(data, Mapping)


def _read_tabular(data: Any, keep_dates: bool | None) -> SeriesCollection:
    # Imported here, so that array input does not load Polars.
    from randomnet.io.reading import read_frames
    from randomnet.io.settings import Settings

    try:
        return read_frames(data, Settings(), keep_dates)
    except InputError as error:
        if not error.parameters:
            raise
        raise InputError(
            t"{error.message} These are arguments of randomnet.read(data, ...), whose result "
            t"every estimator takes."
        ) from None


def _to_values(data: Any) -> Any:
    """Convert an array, a masked array, a Dask array or a ragged list to three dimensions."""
    is_nested = isinstance(data, list | tuple) or getattr(data, "dtype", None) == np.dtype(object)
    is_sequence = is_nested and getattr(data, "ndim", 1) == 1 and len(data) > 0
    if is_dask_array(data):
        values = data.compute_chunk_sizes() if np.isnan(data.shape).any() else data
    elif isinstance(data, np.ma.MaskedArray):
        values = np.ma.filled(data.astype(float), np.nan)
    elif is_sequence and all(np.ndim(series) > 0 for series in data):
        values = _pad_series([to_numeric_array(series) for series in data])
    else:
        values = to_numeric_array(data)
    if values.shape == (0,):
        raise InputError("There are no series to cluster.")
    if values.ndim not in (2, 3):
        raise InputError(
            f"Expected series shaped {_EXPECTED_SHAPES}; got shape {values.shape}. "
            "Reshape your data: a single series is data.reshape(1, -1)."
        )
    return values[:, None, :] if values.ndim == 2 else values


def to_numeric_array(data: Any) -> NDArray[Any]:
    """Convert to an array of real numbers, without a copy where ``data`` already is one."""
    try:
        array = np.asarray(data)
        array = array.astype(float) if array.dtype == object else array
    except ValueError as error:
        raise InputError(f"The series must hold only numbers: {error}.") from None
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Pass the magnitudes, or two channels.")
    if array.dtype.kind not in "biuf":
        raise InputError(f"The series must hold numbers, not text or dates ({array.dtype}).")
    return array


def _pad_series(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Stack series of unequal lengths, with NaN after the end of the shorter ones."""
    if all(array.ndim == 2 and array.shape[1] == 1 for array in arrays):
        arrays = [array[:, 0] for array in arrays]
    lengths = {len(array) for array in arrays}
    trailing_shapes = {array.shape[1:] for array in arrays}
    if len(lengths) > 1 and len(trailing_shapes) == 1 and trailing_shapes.pop() < (max(lengths),):
        arrays = [array.T for array in arrays]  # Only the time axis can differ in length.
    if len({array.shape[:-1] for array in arrays}) > 1:
        raise InputError(
            "The series in a list must all be shaped (time,), or all (channels, time) with the "
            "same channels. Transpose any that are (time, channels)."
        )
    n_steps = max(array.shape[-1] for array in arrays)
    values = np.full((len(arrays), *arrays[0].shape[:-1], n_steps), np.nan)
    for row, array in zip(values, arrays, strict=True):
        row[..., : array.shape[-1]] = array
    return values
