"""Representative periods: a few weighted days that stand for a year in an optimisation model."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from randomnet._typing import BoolArray, Float64Array, Int64Array
from randomnet.analysis.medoids import compute_squared_errors, search_medoids
from randomnet.compute.parallel import limit_blas_threads
from randomnet.errors import InputError, Parameter
from randomnet.io.inputs import to_collection
from randomnet.io.reshape.factorize import factorize_rows, find_constant_columns
from randomnet.io.tables.labels import build_labels_table, get_id_table
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids, get_channel_name
from randomnet.series.periods import detect_calendar
from randomnet.series.statistics import (
    check_finite,
    compute_moments,
    compute_nanmean,
    compute_window_starts,
)
from randomnet.series.subset import resolve_channels
from randomnet.validation import MAX_CLUSTERS, check_count

MAX_PERIODS, MAX_VALUES = 20_000, 20_000_000
# Beyond this many complete periods, the candidates are taken at a regular interval.
_MAX_CANDIDATES = 1100
_MAX_RESCALING_ITERATIONS = 50


@dataclass(frozen=True, eq=False)
class Representatives:
    """Periods that stand for all others, as :func:`randomnet.select_representatives` returns them.

    Attributes
    ----------
    positions : array of shape (count,)
        The index of each representative in ``periods``, ascending.
    weights : array of shape (count,)
        The number of periods that each represents, itself included.
    labels : array of shape (n_periods,)
        Each period's representative, as an index into ``positions``; -1 if it has no values.
    values : array of shape (count, n_channels, n_steps)
        The representatives' values after any rescaling. ``values[labels]`` is the reconstruction.
    periods : SeriesCollection
        The input. Several series that were split into the same periods have become its channels.
    """

    positions: Int64Array
    weights: Int64Array
    labels: Int64Array = field(repr=False)
    values: Float64Array = field(repr=False)
    periods: SeriesCollection = field(repr=False)
    call: str = field(default="", repr=False)  # The Python that repeats the selection.

    @property
    def ids(self) -> list[Any]:
        """The id of each representative."""
        return self.periods[self.positions].ids

    @cached_property
    def channel_names(self) -> list[str]:
        """The name of each channel; "value" for a single unnamed one."""
        channels = range(self.values.shape[1])
        return [get_channel_name(self.periods, channel) or "value" for channel in channels]

    @cached_property
    def errors(self) -> pl.DataFrame:
        """Each ``channel``'s ``rmse``, ``duration_rmse`` and ``mean_error``, in its own units."""
        rows = []
        for channel, name in enumerate(self.channel_names):
            actual, reconstructed = self.reconstruct_channel(channel)
            differences = reconstructed - actual
            duration_differences = np.sort(reconstructed) - np.sort(actual)
            root_count = math.sqrt(len(actual)) or math.nan
            rmse, duration_rmse = (
                float(np.hypot.reduce(errors)) / root_count
                for errors in (differences, duration_differences)
            )
            rows.append((name, rmse, duration_rmse, float(differences.sum()) / root_count**2))
        columns = ["channel", "rmse", "duration_rmse", "mean_error"]
        return pl.DataFrame(rows, columns, orient="row").fill_nan(None)

    def reconstruct_channel(self, channel: int) -> tuple[Float64Array, Float64Array]:
        """Return a channel's observed values and their reconstruction, as two flat arrays."""
        actual = np.asarray(self.periods.values)[:, channel]
        is_observed = actual == actual
        return actual[is_observed], self.values[self.labels, channel][is_observed]

    def to_frame(self) -> pl.DataFrame:
        """Return a row for each representative and step.

        The columns are its ids, ``representative``, ``weight``, ``step``, and each channel.
        """
        count, _, n_steps = self.values.shape
        indices = np.repeat(np.arange(count), n_steps)
        columns = {
            "representative": indices,
            "weight": self.weights[indices],
            "step": np.tile(np.arange(n_steps), count),
        }
        ids = get_id_table(self.periods.id_table, len(self.periods))[self.positions[indices]]
        channels = dict(zip(self.channel_names, self.values.swapaxes(0, 1), strict=True))
        values = pl.DataFrame(
            [pl.Series(name, rows.ravel(), nan_to_null=True) for name, rows in channels.items()]
        )
        return build_labels_table(ids, columns, values)


def select_representatives(
    data: Any, count: int = 12, *, extremes: Sequence[str | int] = (), rescale: bool = False
) -> Representatives:
    """Select real periods, with weights, that reconstruct all periods with the least error.

    The search minimises the root mean squared error of the series, plus half that of its
    duration curve (its values in sorted order). Channels count in standard deviations.

    Parameters
    ----------
    data : SeriesCollection, array or data frame
        A series for each period, as from ``read(..., split="1d")``.
    count : int
        The number of representatives, the extreme periods included.
    extremes : sequence of channel names or indices
        Keep the period with each channel's maximum, or its minimum for a name such as
        "Temperature:min".
    rescale : bool
        Scale the representatives so that the weighted totals equal the input's. Extreme periods
        are not scaled, and no value leaves its channel's observed range.

    Returns
    -------
    Representatives

    Raises
    ------
    InputError
        If there are fewer than ``count`` periods, or over 20,000 periods or 20 million values.

    Examples
    --------
    >>> days = select_representatives([[1, 2], [1, 3], [1, 4], [9, 9]], count=2)
    >>> days.positions, days.weights
    (array([1, 3]), array([3, 1]))
    """
    check_count("count", count, MAX_CLUSTERS)
    periods = _load_periods(to_collection(data))
    values = np.asarray(periods.values)
    missing_counts = np.count_nonzero(np.isnan(values), axis=(1, 2))
    rows = np.flatnonzero(missing_counts < values[0].size)
    if count > len(rows):
        raise InputError(
            t"Cannot select {count} representatives from {len(rows)} period(s) with values. Ask "
            t"for fewer, or make a series of each day with {Parameter('split', '1d')}."
        )
    extreme_rows = _find_extreme_rows(periods, extremes)
    if len(extreme_rows) > count:
        raise InputError(
            f"The {len(extreme_rows)} extreme periods count among the {count} representatives. "
            f"Ask for at least {len(extreme_rows)}."
        )

    # Only the most complete periods are candidates. Their gaps take the mean at that step.
    min_candidates = min(max(2 * count, len(rows) // 4), len(rows))
    complete_rows = np.flatnonzero(missing_counts <= np.sort(missing_counts)[min_candidates - 1])
    candidate_rows = complete_rows[compute_window_starts(len(complete_rows), _MAX_CANDIDATES)]
    candidate_rows = np.union1d(candidate_rows, extreme_rows)
    by_channel = values.swapaxes(0, 1).reshape(values.shape[1], -1)
    means, deviations = (moment[:, None] for moment in compute_moments(by_channel))
    profile = compute_nanmean(values, 0)
    candidates = values[candidate_rows]
    candidates = np.where(
        np.isnan(candidates), np.where(np.isnan(profile), means, profile), candidates
    )
    scales = np.where(deviations > 0, deviations, 1)
    standardised, targets = (
        (values[rows] - means) / scales,
        np.nan_to_num((candidates - means) / scales),
    )

    with limit_blas_threads():
        required = np.searchsorted(candidate_rows, extreme_rows).tolist()
        medoids = np.sort(search_medoids(standardised, targets, count, required))
        labels = np.full(len(values), -1)
        labels[rows] = compute_squared_errors(standardised, targets[medoids]).argmin(axis=1)
    positions, selected = candidate_rows[medoids], candidates[medoids]
    labels[positions] = np.arange(count)  # Equal representatives would otherwise share one label.
    if rescale:
        is_free = ~np.isin(positions, extreme_rows)
        for channel in range(values.shape[1]):
            _rescale_channel(selected[:, channel], values[rows, channel], labels[rows], is_free)
    call = f"randomnet.select_representatives(data, {count}, {extremes=}, {rescale=})"
    return Representatives(positions, np.bincount(labels[rows]), labels, selected, periods, call)


def _load_periods(data: SeriesCollection) -> SeriesCollection:
    """Read the values. Several series that were split into the same periods become channels."""
    ids, calendar = data.id_table, detect_calendar(data.id_table)
    if ids is None or ids.width == 1 or not (calendar or "split" in data.binning):
        _check_size(data.shape)
        return replace(data, values=_read_values(data))

    starts = ids.to_series(calendar.column if calendar else -1)
    source_ids = ids.drop(starts.name)
    source_indices, source_rows = factorize_rows(source_ids)
    start_keys = starts if calendar else starts.cast(float, strict=False)
    _, period_rows, period_indices = np.unique(
        start_keys.rank("dense").to_numpy(), return_index=True, return_inverse=True
    )
    _, n_channels, n_steps = data.shape
    shape = len(period_rows), len(source_rows) * n_channels, n_steps
    _check_size(shape)
    source_names = format_ids(replace(data, id_table=source_ids), source_rows)
    if len(source_rows) == 1:
        channels = data.channels or (tuple(source_names) if n_channels == 1 else ())
        return replace(
            data, values=_read_values(data), channels=channels, id_table=starts.to_frame()
        )

    values = np.full((len(period_rows), len(source_rows), n_channels, n_steps), np.nan)
    values[period_indices, source_indices] = _read_values(data)
    suffixes = [f" {get_channel_name(data, channel)}" for channel in range(n_channels)]
    day_columns = pl.DataFrame()
    if data.attributes is not None:
        period_codes = factorize_rows(starts.to_frame())[0]
        day_columns = find_constant_columns(data.attributes, period_codes, pl.DataFrame())
    return replace(
        data,
        values=values.reshape(shape),
        id_table=starts.to_frame()[period_rows],
        channels=tuple(
            name + suffix * (n_channels > 1) for name in source_names for suffix in suffixes
        ),
        classes=None,
        attributes=day_columns[period_codes[period_rows]] if day_columns.width else None,
        counter_channels=tuple(
            channel for channel in range(shape[1]) if channel % n_channels in data.counter_channels
        ),
    )


def _check_size(shape: tuple[int, ...]) -> None:
    if shape[0] > MAX_PERIODS or math.prod(shape) > MAX_VALUES:
        raise InputError(
            t"Representatives are selected from at most {MAX_PERIODS:,} periods and {MAX_VALUES:,} "
            t"values; got {shape[0]:,} periods of {math.prod(shape[1:]):,} values. Choose a longer "
            t"step with {Parameter('resample')}, or fewer series or years."
        )


def _read_values(data: SeriesCollection) -> Float64Array:
    values = np.array(data.values[:], float)
    check_finite(values, 0)
    return values


def _find_extreme_rows(periods: SeriesCollection, extremes: Any) -> Int64Array:
    """Return the distinct periods that hold the requested maxima and minima."""
    rows, values = [], np.asarray(periods.values)
    for extreme in [extremes] if isinstance(extremes, str | int) else extremes:
        name, sign = extreme, 1
        if isinstance(extreme, str) and extreme not in periods.channels:
            name, sign = re.sub(":(min|max)$", "", extreme), -1 if extreme.endswith(":min") else 1
            name = int(name) if name.isdecimal() and name not in periods.channels else name
        (channel,) = resolve_channels(periods.channels, values.shape[1], [name], "extremes")
        if np.isnan(peaks := np.fmax.reduce(sign * values[:, channel], axis=1)).all():
            raise InputError(f"The channel {name!r} has no values, so it has no extreme period.")
        rows.append(np.nanargmax(peaks))
    return np.unique(np.array(rows, np.int64))


def _rescale_channel(
    selected: Float64Array, actual: Float64Array, labels: Int64Array, is_free: BoolArray
) -> None:
    """Scale the free rows of ``selected`` in place: to their members' totals, then to the whole's.

    A channel with negative values is shifted instead, because its zero may be arbitrary.
    """
    low, high = np.fmin.reduce(actual, axis=None), np.fmax.reduce(actual, axis=None)
    counts, totals = np.zeros(selected.shape), np.bincount(labels, np.nansum(actual, axis=1))
    np.add.at(counts, labels, actual == actual)
    counts[~is_free], totals = 0, totals - ~is_free * np.nansum(counts * selected, axis=1)
    if not counts.any():
        return
    for iteration in range(_MAX_RESCALING_ITERATIONS):
        # Later iterations distribute what clipping and the extreme periods have left over.
        current, targets, sizes = (counts * selected).sum(axis=1), totals, counts.sum(axis=1)
        if iteration:
            current, targets, sizes = (row.sum(keepdims=True) for row in (current, totals, sizes))
            if abs(current - targets) <= 1e-12 * abs(targets):
                return
        if low < 0:
            scaled = selected + ((targets - current) / np.maximum(sizes, 1))[:, None]
        else:
            scaled = (
                selected
                * np.divide(targets, current, np.ones(len(current)), where=current > 0)[:, None]
            )
        selected[is_free] = scaled.clip(low, high)[is_free]
