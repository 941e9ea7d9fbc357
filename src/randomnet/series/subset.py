"""Subsets of a collection's series, channels and steps. Values on disk are not read."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from mmap import mmap
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from randomnet.compute.parallel import CHUNK_VALUES, is_dask_array, make_slices
from randomnet.errors import InputError
from randomnet.series.sampling import read_rows
from randomnet.series.storage import Array, Values
from randomnet.series.time_axis import TimeAxis


@dataclass(frozen=True, eq=False)
class LazySubset:
    """``source[rows][:, channels][:, :, steps]``, which is read by slicing."""

    source: Values
    rows: Array
    channels: Array
    steps: Array

    ndim, dtype = 3, np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), len(self.channels), len(self.steps)

    @property
    def by_path(self) -> LazySubset:
        """As ``DiskValues.by_path``."""
        return replace(self, source=getattr(self.source, "by_path", self.source))

    def __len__(self) -> int:
        return len(self.rows)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice, /) -> Array:
        source_rows = self.rows[rows]
        chunk = np.empty((len(source_rows), *self.shape[1:]))
        # A few steps of many series must not load those series whole at once.
        block_size = max(1, CHUNK_VALUES // math.prod(self.source.shape[1:]))
        for block in make_slices(len(chunk), block_size):
            series = read_rows(self.source, source_rows[block])
            chunk[block] = series[:, self.channels[:, None], self.steps]
        return chunk


def take_values(values: Values, indices: Array, axis: int) -> Values:
    """Select ``indices`` along one axis: lazily, unless ``values`` is an array in memory."""
    source: Any = values
    if is_dask_array(source) or (isinstance(source, np.ndarray) and not _is_mapped(source)):
        return source[(slice(None),) * axis + (indices,)]  # type: ignore[no-any-return]
    selection = [np.arange(size) for size in values.shape]
    selection[axis] = indices
    if isinstance(values, LazySubset):
        previous = values.rows, values.channels, values.steps
        return LazySubset(values.source, *map(np.take, previous, selection, strict=True))
    return LazySubset(values, *selection)


def resolve_channels(
    names: Sequence[str], n_channels: int, requested: Any, parameter: str = "channels"
) -> list[int]:
    """Convert one or several channel names or indices to indices, or raise InputError."""
    is_scalar = isinstance(requested, str) or not np.iterable(requested)
    channels = [requested] if is_scalar else list(requested)
    indices: dict[Any, int] = {index: index for index in range(n_channels)}
    indices |= {name: index for index, name in enumerate(names)}
    if not channels or not all(
        isinstance(channel, str | Integral) and channel in indices for channel in channels
    ):
        raise InputError(
            f"{parameter} must list some of the data's channels, by index (0 to {n_channels - 1})"
            f"{' or name: ' + ', '.join(names) if names else ''}; got {channels!r}."
        )
    return [indices[channel] for channel in channels]


def is_date_like(value: Any) -> bool:
    return isinstance(value, str | date | np.datetime64)


def find_dates_between(dates: Array, start: Any, end: Any) -> Array:
    """Return the indices of the ``dates`` from ``start`` to ``end``; None is unbounded.

    A bound covers its whole resolution, so ``end="2024-05"`` includes 31 May.
    """
    is_inside = np.ones(len(dates), bool)
    for name, bound, compare in (("start", start, np.greater_equal), ("end", end, np.less_equal)):
        if bound is not None:
            parsed = _parse_date(name, bound)
            is_inside &= compare(dates.astype(parsed.dtype), parsed)
    return _check_nonempty(is_inside, dates, start, end)


def find_steps_between(axis: TimeAxis, start: Any, end: Any) -> Array:
    """Return the steps from ``start`` to ``end``: local dates, numeric times or step indices."""
    times = np.arange(axis.n_steps) if axis.local is None else axis.local
    if axis.is_dated:
        return find_dates_between(times, start, end)
    is_duration = times.dtype.kind == "m"
    is_inside = np.ones(len(times), bool)
    for name, bound, compare in (("start", start, np.greater_equal), ("end", end, np.less_equal)):
        if bound is None:
            continue
        if isinstance(bound, timedelta | np.timedelta64) != is_duration or not isinstance(
            bound, Real | timedelta
        ):
            raise InputError(
                f"The steps have no dates, so {name} must be a "
                f"{'timedelta' if is_duration else 'number'} from {times[0]} to {times[-1]}; "
                f"got {bound!r}."
            )
        is_inside &= compare(times, np.timedelta64(bound) if is_duration else bound)  # type: ignore[arg-type]
    return _check_nonempty(is_inside, times, start, end)


def _parse_date(name: str, value: Any) -> np.datetime64:
    # NumPy would convert a zone to UTC, and the comparison is by the local clock.
    has_zone = getattr(value, "tzinfo", None) or re.search(r"[T ]\d.*[Z+-]", str(value))
    if is_date_like(value) and not has_zone:
        with suppress(ValueError):
            if not np.isnat(parsed := np.datetime64(value)):
                return parsed
    raise InputError(
        f"{name} must be a local date or time without a zone, such as '2024-03-01' or "
        f"'2024-03-01 08:00'; got {value!r}."
    )


def _check_nonempty(is_inside: Array, times: Array, start: Any, end: Any) -> Array:
    if not is_inside.any():
        first, last = np.sort(times)[[0, -1]].tolist()
        raise InputError(
            f"Nothing lies between start={start!r} and end={end!r}. The data runs from {first} to "
            f"{last}."
        )
    return np.flatnonzero(is_inside)


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap)
