"""Scaled, concatenated recordings; their runs between long gaps; and window grids on the runs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.compute.parallel import make_slices
from randomnet.errors import InputError
from randomnet.preprocessing.preprocessor import Scaling
from randomnet.regimes import tuning
from randomnet.series.calendar import to_ticks
from randomnet.series.statistics import compute_moments, compute_window_starts
from randomnet.series.time_axis import TimeAxis
from randomnet.series.windows import SlidingWindows

_CHUNK_STEPS = 1 << 18
_MAX_SAMPLE_STEPS = 1 << 17
_COVERAGE_BLOCKS = 20


class Recording(NamedTuple):
    """One multichannel recording, with a lazy selection of its channels."""

    values: NDArray[Any]  # (n_channels, n_steps), NaN where missing.
    axis: TimeAxis
    channel_indices: list[int] | None = None  # None selects all channels in order.

    def take_steps(self, steps: slice) -> NDArray[Any]:
        return self.values[:, steps][self.channel_indices or slice(None)]

    def select_channels(self, channels: list[int]) -> Recording:
        indices = self.channel_indices or range(len(self.values))
        return self._replace(channel_indices=[indices[channel] for channel in channels])


class WindowGrid(NamedTuple):
    """Windows in time order. Consecutive windows of one run are a hop apart."""

    starts: Int64Array
    run_indices: Int64Array
    length: int

    @property
    def midpoints(self) -> Int64Array:
        return self.starts + self.length // 2

    def find_nearest_windows(self, steps: Int64Array) -> tuple[Int64Array, BoolArray]:
        """Return each step's window with the nearest midpoint, and whether it covers the step."""
        midpoints = self.midpoints
        nearest = np.searchsorted((midpoints[1:] + midpoints[:-1]) // 2, steps)
        return nearest, 2 * abs(midpoints[nearest] - steps) <= self.length

    def find_lagged_pairs(self, lag: int) -> Int64Array:
        """Return the indices ``i`` for which windows ``i`` and ``i + lag`` are in the same run."""
        return np.flatnonzero(self.run_indices[lag:] == self.run_indices[:-lag])


@dataclass(frozen=True)
class ConcatenatedRecordings:
    """All recordings concatenated in time, scaled, and linearly interpolated across gaps."""

    values: Float32Array  # (n_channels, n_steps)
    ends: Int64Array  # The exclusive end index of each recording.
    gaps: NDArray[Any]  # Rows of (start, stop, length). Missing timestamps have start == stop.

    def find_runs(self, window: int) -> Int64Array:
        """Return the (start, stop) of each run: an interval between gaps longer than ``window``."""
        gaps = self.gaps[self.gaps[:, 2] > window, :2].astype(np.int64)
        gaps = gaps[np.argsort(gaps[:, 0], kind="stable")]
        runs = np.c_[np.maximum.accumulate(gaps[:, 1]), np.r_[gaps[1:, 0], self.ends[-1]]]
        return np.asarray(runs[runs[:, 1] > runs[:, 0]])

    def extract_windows(self, starts: Int64Array, length: int) -> Float32Array:
        """Return an array of shape (n_windows, n_channels, length)."""
        return SlidingWindows(self.values[None], length, np.zeros_like(starts), starts)[:]


def concatenate_recordings(
    recordings: list[Recording], scaling: Scaling, bridges_random_gaps: bool = True
) -> ConcatenatedRecordings:
    """Scale the recordings into one array, interpolate missing values and record the gaps.

    With ``bridges_random_gaps``, a gap is not recorded if independently missing values explain it.
    """
    ends = np.cumsum([recording.axis.n_steps for recording in recordings])
    values, gaps = np.empty((len(scaling.scale), ends[-1]), np.float32), []
    for recording, end in zip(recordings, ends, strict=True):
        n_steps = recording.axis.n_steps
        scaled = values[:, end - n_steps : end]
        for steps in make_slices(n_steps, _CHUNK_STEPS):
            chunk = recording.take_steps(steps)
            if np.isinf(chunk).any():
                step = steps.start + np.isinf(chunk).any(axis=0).argmax()
                raise InputError(
                    f"A recording contains an infinity at step {step:,} (zero-based). Replace it "
                    "with a finite value, or with NaN to mark a gap."
                )
            scaled[:, steps] = scaling.transform(chunk[None])[0]
        # A gap of infinite length separates each recording from the previous one.
        separator = np.array([[0, 0, np.inf]])
        rows = [_find_timestamp_gaps(recording.axis, bridges_random_gaps), separator]
        rows += [_interpolate_gaps(channel, bridges_random_gaps) for channel in scaled]
        gaps.append(np.concatenate(rows) + np.array([1, 1, 0]) * (end - n_steps))
    return ConcatenatedRecordings(values, ends, np.concatenate(gaps))


def count_windows(runs: Int64Array, length: int, hop: int) -> Int64Array:
    """Return the number of windows in each run."""
    return np.asarray((runs[:, 1] - runs[:, 0] - length) // hop + 1).clip(0)


def build_window_grid(
    runs: Int64Array, length: int, hop: int, indices: Int64Array | None = None
) -> WindowGrid:
    """Return all windows of the runs, or those at ``indices`` among all."""
    counts = count_windows(runs, length, hop)
    ends = np.cumsum(counts)
    indices = np.arange(counts.sum()) if indices is None else indices
    run_indices = np.searchsorted(ends, indices, side="right")
    starts = runs[run_indices, 0] + hop * (indices - (ends - counts)[run_indices])
    return WindowGrid(starts, run_indices, length)


def select_covered_channels(recordings: list[Recording]) -> list[int]:
    """Return the channels with ``MIN_CHANNEL_COVERAGE``: a gap in one masks all the others."""
    sample = _sample_steps(recordings)
    blocks = compute_window_starts(sample.shape[1], min(_COVERAGE_BLOCKS, sample.shape[1]))
    coverage = np.logical_or.reduceat(~np.isnan(sample), blocks, axis=1).sum(axis=1)
    is_covered = coverage >= tuning.MIN_CHANNEL_COVERAGE * coverage.max()
    return [int(channel) for channel in np.flatnonzero(is_covered)]


def fit_recording_scaling(recordings: list[Recording]) -> Scaling:
    """Fit each channel's mean and deviation after clipping, so that spikes do not dominate."""
    channels = []
    for values in _sample_steps(recordings):
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        low, high = np.quantile(values, [0.002, 0.998], method="nearest")
        span = (high - low) or np.ptp(values) or abs(high) or 1.0
        mean, deviation = compute_moments(values.clip(low - span, high + span))
        channels.append((False, low - span - mean, high + span - mean, mean, deviation or span))
    return Scaling(*map(np.array, zip(*channels, strict=True)))


def _sample_steps(recordings: list[Recording]) -> Float64Array:
    n_steps = sum(recording.axis.n_steps for recording in recordings)
    steps = slice(None, None, -(-n_steps // _MAX_SAMPLE_STEPS) | 1)
    return np.hstack([recording.take_steps(steps) for recording in recordings], dtype=np.float64)


def _compute_max_random_gap(gap_lengths: NDArray[Any], n_present: int) -> float:
    """Return the gap length that independently missing values exceed in under 1% of recordings."""
    if not len(gap_lengths):
        return 0.0
    # Under independence both estimate the probability that a value is missing. Long gaps inflate
    # only the first, and a lower sampling rate only the second.
    probability = min(1 - n_present / (n_present + gap_lengths.sum()), len(gap_lengths) / n_present)
    return float(1 - np.log(100 * len(gap_lengths)) / np.log(probability))


def _find_timestamp_gaps(axis: TimeAxis, bridges_random_gaps: bool) -> NDArray[Any]:
    if axis.times is None or axis.n_steps < 2:
        return np.empty((0, 3))
    intervals = np.diff(to_ticks(axis.times))
    lengths, limit = intervals / axis.step - 1, 1.0
    if bridges_random_gaps:
        limit = max(limit, _compute_max_random_gap(lengths[lengths > 0.5], axis.n_steps))
    indices = np.flatnonzero(lengths > limit)
    return np.column_stack([indices + 1, indices + 1, lengths[indices]])


def _interpolate_gaps(values: Float32Array, bridges_random_gaps: bool) -> NDArray[Any]:
    """Fill one channel's NaNs in place, and return (start, stop, length) of its long gaps."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return np.empty((0, 3))
    if is_missing.all():
        values[:] = 0
        return np.array([[0, len(values), np.inf]])
    edges = np.flatnonzero(np.diff(is_missing, prepend=False, append=False))
    starts, stops = edges.reshape(-1, 2).T
    knots = np.c_[starts - 1, stops].ravel()
    knots = knots[(knots >= 0) & (knots < len(values))]
    values[is_missing] = np.interp(np.flatnonzero(is_missing), knots, values[knots])
    lengths = stops - starts
    # A channel with a lower sampling rate than the others has a gap after most of its values.
    has_lower_rate = 2 * len(starts) > len(values) - lengths.sum()
    is_long = lengths > (4 * np.median(lengths) if has_lower_rate else tuning.MIN_FILTER_WINDOW / 2)
    if bridges_random_gaps:
        is_long &= lengths > _compute_max_random_gap(lengths, len(values) - lengths.sum())
    return np.asarray(np.c_[starts, stops, lengths][is_long])
