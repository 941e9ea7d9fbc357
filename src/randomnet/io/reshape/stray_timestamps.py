"""Handle the few timestamps that contradict the grid or the range of all the others."""

import numpy as np

from randomnet.errors import InputError, Parameter
from randomnet.io.reshape.observations import Observations
from randomnet.series.calendar import (
    HOUR,
    SECOND,
    WEEK,
    YEAR,
    TimeArray,
    compute_median_step,
    format_times,
    to_ticks,
)
from randomnet.series.grid import Timestamps

_MIN_TIMESTAMPS = 12
_MAX_STRAY_SHARE = 0.1


def snap_stray_timestamps(observations: Observations) -> tuple[Timestamps, int]:
    """Move off-grid timestamps to the nearest step of the grid that most values are on.

    Returns
    -------
    timestamps : Timestamps
        Unchanged if there is no such grid.
    n_moved : int
        The number of distinct timestamps that were moved.
    """
    timestamps = observations.timestamps
    if timestamps.instants.dtype.kind != "M" or observations.n_instants < _MIN_TIMESTAMPS:
        return timestamps, 0
    unique_ticks, codes = to_ticks(observations.instants), observations.instant_codes
    union_step = int(compute_median_step(unique_ticks))
    if union_step > HOUR and timestamps.local is not None:  # Long steps follow the local clock.
        unique_ticks, codes = np.unique(to_ticks(timestamps.local), return_inverse=True)
    union_intervals = np.diff(unique_ticks)
    if union_step > WEEK or not (union_intervals % union_step).any():
        return timestamps, 0

    counts = np.zeros(len(unique_ticks), np.int64)
    for _, times, values in observations:
        np.add.at(counts, codes[times[~np.isnan(values).all(axis=0)]], 1)
    is_common = counts > _MAX_STRAY_SHARE * counts.max()
    if (
        is_common.sum() < _MIN_TIMESTAMPS
        or counts[~is_common].sum() > _MAX_STRAY_SHARE * counts.sum()
    ):
        return timestamps, 0
    common_ticks = unique_ticks[is_common]
    step, intervals = int(compute_median_step(common_ticks)), np.diff(common_ticks)
    has_finer_series = union_step < step and np.mean(union_intervals == union_step) >= 0.5
    # One stray timestamp makes two intervals irregular.
    has_grid = np.count_nonzero(intervals % step) <= max(2, _MAX_STRAY_SHARE * len(intervals))
    if has_finer_series or not has_grid or not SECOND <= step <= WEEK:
        return timestamps, 0
    phases, phase_codes = np.unique(unique_ticks % step, return_inverse=True)
    phase = phases[np.bincount(phase_codes, counts).argmax()]
    shifts = (phase - unique_ticks + step // 2) % step - step // 2
    offsets = shifts[codes].astype("m8[us]")
    local = None if timestamps.local is None else timestamps.local + offsets
    snapped = timestamps._replace(instants=timestamps.instants + offsets, local=local)
    return snapped, int(np.count_nonzero(shifts))


def check_isolated_dates(name: str, dates: TimeArray) -> None:
    """Reject the first or last of sorted ``dates`` if it is as remote as a mistyped year."""
    if dates.dtype.kind != "M" or len(dates) < _MIN_TIMESTAMPS:
        return
    ticks = to_ticks(dates)
    max_gap = max(5 * (ticks[-2] - ticks[1]), 0.8 * YEAR)
    for index, gap in ((0, ticks[1] - ticks[0]), (-1, ticks[-1] - ticks[-2])):
        if gap > max_gap:
            date, nearest = format_times(dates[[0, 1] if index == 0 else [-1, -2]])
            raise InputError(
                t"{name}: the timestamp {date} is far from the others, of which the nearest is "
                t"{nearest}. Correct it, or pass {Parameter('align', 'time')} to keep it."
            )
