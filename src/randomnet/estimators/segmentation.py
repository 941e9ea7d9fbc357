"""The result of ``Regimes``: a label for each step, and a table of segments."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Int64Array
from randomnet.regimes.inputs import Recordings
from randomnet.regimes.model import SegmentArrays
from randomnet.regimes.pipeline import RegimeModel
from randomnet.series.calendar import SECOND, compute_median_step, to_ticks
from randomnet.series.time_axis import TimeAxis

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Segmentation:
    """The result of :meth:`randomnet.Regimes.assign`.

    Attributes
    ----------
    labels : array of shape (time,), or a list of them for several recordings
        The regime of each step; -1 in long gaps and odd segments.
    segments : polars.DataFrame
        One row for each segment.
    n_regimes : int
    window : int
        The window length in steps.
    channels : list of int
        The channels that the model uses, as indices into the first recording.
    """

    recordings: Recordings
    segment_arrays: SegmentArrays  # Indexed along the concatenated recordings.
    n_regimes: int
    window: int
    channels: list[int]
    call: str  # The Python expression that reproduces the fit.

    @cached_property
    def ends(self) -> Int64Array:
        """The exclusive end index of each recording in the concatenation."""
        return np.cumsum([recording.axis.n_steps for recording in self.recordings.collections])

    @cached_property
    def lengths(self) -> Int64Array:
        """The number of steps in each segment."""
        return np.diff(self.segment_arrays.starts, append=self.ends[-1])

    @cached_property
    def recording_indices(self) -> Int64Array:
        """The index of each segment's recording."""
        return np.searchsorted(self.ends, self.segment_arrays.starts, side="right")

    @cached_property
    def starts(self) -> Int64Array:
        """The first step of each segment, as an index into its recording."""
        return np.asarray(self.segment_arrays.starts - np.r_[0, self.ends][self.recording_indices])

    @cached_property
    def sizes(self) -> Int64Array:
        """The number of steps in each regime."""
        counts = np.bincount(self.segment_arrays.regimes + 1, self.lengths, self.n_regimes + 1)
        return counts[1:].astype(np.int64)

    @cached_property
    def labels(self) -> Int64Array | list[Int64Array]:
        """The regime of each step, or -1; for several recordings, a list with an array for each."""
        labels = np.repeat(self.segment_arrays.regimes, self.lengths)
        return labels if self.recordings.is_single else np.split(labels, self.ends[:-1])

    @cached_property
    def segments(self) -> pl.DataFrame:
        """One row for each segment. docs/regimes.md describes the columns."""
        import polars as pl

        axes = [recording.axis for recording in self.recordings.collections]
        # A column has one dtype, so recordings with different kinds of time fall back to steps.
        if len({None if axis.times is None else axis.is_dated for axis in axes}) > 1:
            axes = [TimeAxis(axis.n_steps) for axis in axes]
        has_common_zone = all(
            axis.zone == axes[0].zone and axis.offsets is not None for axis in axes
        )
        zone = axes[0].zone if has_common_zone else None
        starts, stops = self.starts, self.starts + self.lengths
        first_rows = np.flatnonzero(np.diff(self.recording_indices)) + 1
        times = (
            _compute_segment_times(axis, starts[rows], stops[rows], use_local_time=zone is None)
            for axis, rows in zip(axes, np.split(np.arange(len(starts)), first_rows), strict=True)
        )
        start, end, duration = map(np.concatenate, zip(*times, strict=True))
        table = pl.DataFrame(
            {
                "recording": pl.Series(self.recordings.ids).gather(self.recording_indices),
                "start": start,
                "end": end,
                "duration": duration,
                "regime": self.segment_arrays.regimes,
                "confidence": pl.Series(self.segment_arrays.confidence, nan_to_null=True),
                "odd": self.segment_arrays.odd,
                "start_step": starts,
                "end_step": stops,
            }
        )
        if zone is None:
            return table
        utc_times = pl.col("start", "end").dt.replace_time_zone("UTC")
        return table.with_columns(utc_times.dt.convert_time_zone(zone))


def build_segmentation(
    model: RegimeModel, recordings: Recordings, segments: SegmentArrays
) -> Segmentation:
    """Describe the ``segments`` that ``model`` found in ``recordings``."""
    arguments = ", ".join(f"{name}={value!r}" for name, value in model.parameters.items())
    order = model.axes.match_collection(recordings.collections[0], allow_any_length=True).channels
    channels = [order[channel] if order else channel for channel in model.channels]
    n_regimes, window = model.segmenter.n_regimes, model.segmenter.coarse.encoder.window
    call = f"randomnet.Regimes({arguments}).fit(data)"
    return Segmentation(recordings, segments, n_regimes, window, channels, call)


def _compute_segment_times(
    axis: TimeAxis, starts: Int64Array, stops: Int64Array, use_local_time: bool
) -> tuple[NDArray[Any], ...]:
    """Return start times, end times and durations.

    A segment ends at the next timestamp, or one step after its last if a gap or nothing follows.
    """
    if axis.times is None:
        return starts, stops, stops - starts
    times, next_indices = to_ticks(axis.times), np.minimum(stops, axis.n_steps - 1)
    step = (
        round(axis.step)
        if axis.is_dated
        else compute_median_step(axis.times)
        if axis.n_steps > 1
        else 1
    )
    start, last = times[starts], times[stops - 1]
    intervals = times[next_indices] - last
    end = last + np.where((intervals > 0) & (intervals < 1.5 * step), intervals, step)
    if axis.times.dtype.kind not in "mM":
        return start, end, end - start
    duration = (end - start) / SECOND
    if not axis.is_dated:
        return start / SECOND, end / SECOND, duration
    if use_local_time and axis.offsets is not None:
        offsets = to_ticks(axis.offsets)
        start, end = start + offsets[starts], end + offsets[next_indices]
    return start.astype("M8[us]"), end.astype("M8[us]"), duration
