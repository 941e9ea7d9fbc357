"""Sliding windows of series, which are materialised only when they are read."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from randomnet.errors import InputError, Message, Parameter
from randomnet.series.calendar import Period
from randomnet.series.resampling import Subsequences
from randomnet.series.storage import Array, Values, read_series
from randomnet.series.time_axis import TimeAxis


@dataclass(frozen=True, eq=False)
class SlidingWindows:
    """Lazy values of shape (n_windows, n_channels, length).

    Window i is ``source[series_indices[i], :, starts[i] : starts[i] + length]``.
    """

    source: Values
    length: int
    series_indices: Array
    starts: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.starts), self.source.shape[1], self.length

    def __len__(self) -> int:
        return len(self.starts)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice | Array, /) -> Array:
        indices, starts = self.series_indices[rows], self.starts[rows]
        if isinstance(self.source, np.ndarray):
            return np.asarray(sliding_window_view(self.source, self.length, 2)[indices, :, starts])
        windows = np.empty((len(starts), *self.shape[1:]), np.asarray(self.source[:0]).dtype)
        for index in np.unique(indices):
            views = sliding_window_view(read_series(self.source, int(index)), self.length, 1)
            windows[indices == index] = views.swapaxes(0, 1)[starts[indices == index]]
        return windows


def create_windows(
    values: Values, axis: TimeAxis, length: str | int, stride: str | int | None
) -> tuple[SlidingWindows, Subsequences]:
    """Return every window of every series, and each window's series and start time."""
    window_steps = count_steps(axis, length, "length")
    stride_steps = window_steps if stride is None else count_steps(axis, stride, "stride")
    if window_steps > axis.n_steps:
        raise InputError(
            f"A window of {window_steps:,} steps is longer than the series, which have "
            f"{axis.n_steps:,}. Pass a smaller length."
        )
    starts = np.arange(0, axis.n_steps - window_steps + 1, stride_steps)
    series_indices, start_indices = np.divmod(np.arange(values.shape[0] * len(starts)), len(starts))
    local = axis.local
    start_times = starts if local is None or local.dtype.kind == "m" else local[starts]
    windows = SlidingWindows(values, window_steps, series_indices, starts[start_indices])
    return windows, Subsequences(series_indices, start_times, start_indices)


def count_steps(axis: TimeAxis, value: str | int, parameter: Parameter | Message) -> int:
    """Convert a period such as "2h" to steps. A bare number is already a number of steps."""
    if isinstance(value, Integral) or str(value).isdigit():
        steps = float(value)
    else:
        steps = Period.from_text(value, parameter, axis.dates is not None, None).length / axis.step
    if round(steps) < 1:
        raise InputError(t"{parameter} must be at least one step long; got {value}.")
    return round(steps)
