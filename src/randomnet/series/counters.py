"""Convert the readings of cumulative counters to their increments."""

from dataclasses import replace

import numpy as np

from randomnet.compute.parallel import make_slices
from randomnet.errors import InputError, Parameter
from randomnet.series.collection import SeriesCollection
from randomnet.series.storage import Array, OutputBuffer

_CHUNK_VALUES = 2_000_000
# Of the changes between consecutive readings of a counter. The decreases are its resets.
_MAX_DECREASE_SHARE = 0.06


def difference_counters(data: SeriesCollection, detect: bool) -> SeriesCollection:
    """Replace counter readings by the increment from each step to the next.

    An increment across a rollover is restored. One across a reset or a gap is NaN.

    Parameters
    ----------
    data : SeriesCollection
        With values of shape (n_series, n_channels, n_steps).
    detect : bool
        Convert only the channels that almost never decrease, instead of all.

    Returns
    -------
    SeriesCollection
        With values of shape (n_series, n_channels, n_steps - 1), or ``data`` if no channel is a
        counter. An increment has the time of its interval's start.
    """
    n_series, n_channels, n_steps = data.values.shape
    chunks = make_slices(n_series, max(1, _CHUNK_VALUES // (n_channels * n_steps)))
    is_counter = np.ones(n_channels, bool)
    if detect:
        is_counter = detect_counters(np.asarray(data.values[chunks[0]]))
    if not is_counter.any():
        return data
    if n_steps < 2:
        raise InputError(t"{Parameter('cumulative', True)} needs at least two steps. Omit it.")
    output = OutputBuffer("The increments", (n_series, n_channels, n_steps - 1), np.float64)
    for rows in chunks:
        readings = np.asarray(data.values[rows], float)
        output.array[rows] = readings[..., :-1]
        output.array[rows, is_counter] = compute_increments(readings[:, is_counter])
    names = ", ".join(np.array(data.channels)[is_counter]) if data.channels else "the values"
    note = ("Counters", f"increments of {names}")
    binning = data.binning | {"cumulative": True if is_counter.all() else "auto"}
    counters = tuple(np.flatnonzero(is_counter).tolist())
    data = replace(data, reading=(*data.reading, note), binning=binning, counter_channels=counters)
    return data.with_axis(data.axis.take_steps(slice(-1)), output.values)


def detect_counters(readings: Array) -> Array:
    """Mark the channels of shape (n_series, n_channels, n_steps) that almost never decrease."""
    earlier, later = readings[..., :-1], readings[..., 1:]
    n_increases, n_decreases = (
        mask.sum(axis=(0, 2)) for mask in (later > earlier, later < earlier)
    )
    return (n_increases > 2) & (n_decreases <= _MAX_DECREASE_SHARE * n_increases)


def compute_increments(readings: Array) -> Array:
    """Difference along the last axis, with the counter's modulus added at a rollover."""
    increments = np.diff(readings)
    largest = np.fmax.reduce(increments, axis=-1)
    decreases = np.nonzero(increments < 0)
    previous = np.maximum(readings[..., :-1][decreases], 1)
    # A register wraps at a power of ten, or a binary one at a power of 256.
    moduli = [base ** (np.floor(np.log(previous) / np.log(base)) + 1) for base in (10, 256)]
    wrapped = increments[decreases] + np.minimum(*moduli)
    is_rollover = wrapped <= np.minimum(2 * largest[decreases[:-1]], -increments[decreases])
    increments[decreases] = np.where(is_rollover, wrapped, np.nan)
    return increments
