"""Resample and split series, by scattering values to their new steps and aggregating collisions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from randomnet.compute.parallel import make_slices, prefetch_items
from randomnet.errors import InputError, Parameter
from randomnet.series.calendar import format_times
from randomnet.series.grid import Timestamps, map_to_axis
from randomnet.series.storage import Array, OutputBuffer, Values
from randomnet.series.time_axis import TimeAxis

if TYPE_CHECKING:
    import polars as pl

AGGREGATES = ("mean", "sum", "count", "min", "max", "first", "last")
_PERIOD_COLUMN_NAMES = {"1d": "day", "1w": "week", "1mo": "month", "1y": "year"}
_CHUNK_VALUES = 2_000_000


class Subsequences(NamedTuple):
    """Subsequence i is of series ``series_indices[i]``, from time ``starts[start_indices[i]]``."""

    series_indices: Array
    starts: Array
    start_indices: Array


def resample_values(
    source: Values,
    source_axis: TimeAxis,
    resample: str | int | None = None,
    split: str | int | None = None,
    aggregate: str | None = None,
) -> tuple[TimeAxis, Values, Subsequences | None]:
    """Resample series, split them, or both, as :func:`randomnet.read` does for a table.

    Parameters
    ----------
    source : array-like of shape (n_series, n_channels, n_steps)
    source_axis : TimeAxis
    resample, split : str or int, optional
        The bin width, and the period to split by.
    aggregate : str, optional
        One of ``AGGREGATES``. The default is the mean.

    Returns
    -------
    axis : TimeAxis
    values : array-like of shape (n_output_series, n_channels, axis.n_steps)
    subsequences : Subsequences or None
        The origin of each output series, after a split.
    """
    if aggregate not in (None, *AGGREGATES):
        raise InputError(f"aggregate must be one of {', '.join(AGGREGATES)}, not {aggregate!r}.")
    timestamps = Timestamps.from_axis(source_axis)
    axis, steps, period_starts = map_to_axis(
        timestamps,
        None if resample is None else timestamps.parse_period(resample, Parameter("resample")),
        None if split is None else timestamps.parse_period(split, Parameter("split")),
    )
    n_series, n_channels, n_steps = source.shape
    starts, period_indices = np.unique(
        np.zeros(n_steps) if period_starts is None else period_starts, return_inverse=True
    )
    chunks = make_slices(n_series, max(1, _CHUNK_VALUES // (n_channels * n_steps)))

    # A period in which a series has no value produces no output series.
    is_output = np.full((n_series, len(starts)), split is None)
    for rows in chunks if split is not None else ():
        chunk = np.asarray(source[rows])
        observed_rows, observed_steps = np.nonzero((chunk == chunk).any(axis=1))
        is_output[rows][observed_rows, period_indices[observed_steps]] = True
    output_rows = (np.cumsum(is_output) - 1).reshape(is_output.shape)

    def iter_batches() -> Iterator[tuple[Array, Array]]:
        channels = np.arange(n_channels)[:, None]
        for rows in chunks:
            channel_rows = output_rows[rows][:, None, period_indices] * n_channels + channels
            yield (channel_rows * axis.n_steps + steps).ravel(), np.asarray(source[rows]).ravel()

    dtype = np.result_type(np.asarray(source[:0]).dtype, np.float32)
    shape = (int(is_output.sum()), n_channels, axis.n_steps)
    values = scatter_values("The result", shape, dtype, iter_batches(), aggregate or "mean")
    if source_axis.times is None:
        axis = replace(axis, times=None)
    if split is None:
        return axis, values, None
    series_indices, start_indices = np.nonzero(is_output)
    return axis, values, Subsequences(series_indices, starts, start_indices)


def build_subsequence_ids(
    ids: pl.DataFrame,
    series_indices: Array,
    starts: Array,
    start_indices: Array,
    period: str | None,
) -> pl.DataFrame:
    """Append each subsequence's start to its series' id. ``period`` is None for windows."""
    import polars as pl

    name = "window" if period is None else _PERIOD_COLUMN_NAMES.get(period, "period")
    start_column = pl.Series(f"{name}_start" if name in ids else name, format_times(starts))
    return ids[series_indices].hstack([start_column.gather(start_indices)])


def scatter_values(
    name: str,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    batches: Iterator[tuple[Array, Array]],
    aggregate: str | None,
    zero_lengths: Array | None = None,
) -> Values:
    """Scatter values into a new array, which is on disk if it is large.

    Parameters
    ----------
    name : str
        The name of the array in an error message.
    shape, dtype
        Of the array.
    batches : iterator of (flat indices, values)
    aggregate : str or None
        One of ``AGGREGATES``, which reduces the values that have the same index and skips NaN.
        None if the indices are unique.
    zero_lengths : ndarray of shape (n_series,), optional
        For each series, the number of leading steps that are 0 if no batch has their index.

    Returns
    -------
    array-like of shape ``shape``
        NaN where no value was written.
    """
    output = OutputBuffer(name, shape, dtype)
    flat = output.array.reshape(-1)
    counts = OutputBuffer(name, shape, np.float32, fill_value=0) if aggregate == "mean" else None
    missing_indices = [np.zeros(0, np.intp)]
    for indices, values in prefetch_items(batches):
        if aggregate == "count":
            values = ~np.isnan(values)
        elif zero_lengths is not None:
            missing_indices.append(indices[np.isnan(values)])
        if aggregate is not None:
            observed = ~np.isnan(values)
            indices, values = indices[observed], values[observed].astype(dtype, copy=False)
        if aggregate in ("mean", "sum", "count"):
            flat[indices] = np.nan_to_num(flat[indices], copy=False)
            np.add.at(flat, indices, values)
        elif aggregate in ("min", "max"):
            (np.fmin if aggregate == "min" else np.fmax).at(flat, indices, values)
        elif aggregate == "first":
            is_empty = np.isnan(flat[indices])
            flat[indices[is_empty][::-1].copy()] = values[is_empty][::-1].copy()
        else:
            flat[indices] = values
        if counts:
            np.add.at(counts.array.reshape(-1), indices, np.float32(1))
    if counts:
        output.array /= counts.array  # An element with a count of 0 is already NaN.
    if zero_lengths is not None:
        gaps = np.concatenate(missing_indices)
        gaps = gaps[np.isnan(flat[gaps])]
        for rows in make_slices(shape[0], max(1, _CHUNK_VALUES // (shape[1] * shape[2]))):
            chunk = output.array[rows]
            chunk[np.isnan(chunk) & (np.arange(shape[2]) < zero_lengths[rows, None, None])] = 0
        flat[gaps] = np.nan
    return output.values
