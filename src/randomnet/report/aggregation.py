"""Aggregation of long series for plotting: cycle means, and daily, weekly or yearly means."""

from dataclasses import dataclass

import numpy as np

from randomnet.report.series_statistics import estimate_periods
from randomnet.report.statistics import Array, compute_column_medians, mask_sparse_series
from randomnet.series.calendar import DAY, HOUR, MIN_MONTH_LENGTH, ORIGIN, WEEK, Cycle, to_ticks
from randomnet.series.cycles import Folding, compute_cycle_means, find_cycle
from randomnet.series.statistics import compute_window_means, z_normalise
from randomnet.series.time_axis import TimeAxis
from randomnet.series.timeline import Timeline

# A plot cannot resolve more cycles or steps than these.
_MAX_PLOTTED_CYCLES, MAX_PLOTTED_STEPS = 15, 600
_MAX_PLOTTED_DAYS = 400
# The fraction of a typical series' variance that a cycle must explain to be plotted.
_MIN_CYCLE_STRENGTH = 0.3
_DETECTION_SAMPLE_SIZE = 16


@dataclass(frozen=True, eq=False)
class Aggregation:
    """A mapping of series onto ``timeline``. The defaults give the identity."""

    timeline: Timeline
    name: str = ""  # Such as "typical day" or "weekly means".
    bin_indices: Array | None = None  # For each input step, its step of ``timeline``.
    cycle: str = ""  # The folded cycle, if any.
    crop: slice | None = None  # The input steps of a zoomed view.

    def aggregate_series(self, series: Array) -> Array:
        if self.bin_indices is None:
            return series[..., self.crop or slice(None)]
        if self.cycle:
            return compute_cycle_means(series, self.bin_indices, len(self.timeline.coordinates))
        return compute_window_means(series, np.flatnonzero(np.diff(self.bin_indices, prepend=-1)))

    @property
    def suffix(self) -> str:
        """The text that follows a time in a sentence, such as " on a typical day"."""
        if self.cycle:
            return f" {'on' if self.cycle == 'day' else 'in'} a {self.name}"
        return f", in {self.name}" if self.name else ""


def choose_aggregations(
    sample: Array, timeline: Timeline, model_folding: Folding | None
) -> list[Aggregation]:
    """Choose the views of the time axis that the report plots.

    Parameters
    ----------
    sample : array of shape (n_series, n_channels, n_steps)
    timeline : Timeline
    model_folding : Folding or None
        The cycle that the model compares, if any.

    Returns
    -------
    list of Aggregation
        One for the full span and one for each cycle, the most informative first.
    """
    full_span, axis, folding = Aggregation(timeline), timeline.axis, model_folding
    if timeline.kind == "shares":
        return [full_span]
    subsample = sample[:: max(1, len(sample) // _DETECTION_SAMPLE_SIZE)]
    if not folding and mask_sparse_series(subsample.reshape(-1, axis.n_steps)).mean() > 0.5:
        return [full_span]
    cycles: list[Cycle] = []
    if timeline.time_of_day:
        has_weeks = "week" in axis.cycles and axis.count_cycles("week") > 1.5
        cycles = ["day", "week"] if has_weeks else ["day"]
    elif folding is None and axis.cycles:
        folding = _detect_calendar_cycle(subsample, axis)
    elif folding is None and axis.n_steps > MAX_PLOTTED_STEPS:
        folding = _detect_shared_period(subsample[:, 0])
    if folding and folding.name and folding.name not in cycles and axis.has_phase(folding.name):
        cycles += [folding.name] * (axis.count_cycles(folding.name) > 1.5)
    folded = [build_cycle_aggregation(timeline, cycle) for cycle in cycles]

    if folding and not folding.name:
        bin_indices, n_bins = folding.compute_slots(axis)
        cycle_timeline = Timeline.from_axis(TimeAxis(n_bins))
        folded = [
            Aggregation(cycle_timeline, f"typical {folding.description}", bin_indices, "steps")
        ]
        if axis.n_steps > max(MAX_PLOTTED_STEPS, _MAX_PLOTTED_CYCLES * folding.length):
            bins = np.arange(axis.n_steps) // folding.length
            full_span = _build_bin_aggregation(timeline, "means of each cycle", bins)
    elif {"day", "week"} & set(cycles):
        is_weekly = axis.count_cycles("day") > _MAX_PLOTTED_DAYS
        if is_weekly or (timeline.time_of_day and axis.count_cycles("day") > _MAX_PLOTTED_CYCLES):
            name, length = ("weekly means", WEEK) if is_weekly else ("daily means", DAY)
            bins = (axis.coordinates - to_ticks(np.array(ORIGIN))) // length
            starts = ORIGIN + (bins * length).astype("m8[us]")
            full_span = _build_bin_aggregation(timeline, name, bins, starts)
    elif cycles and axis.dates is not None and axis.count_cycles("year") > _MAX_PLOTTED_CYCLES:
        years = axis.dates.astype("M8[Y]")
        starts = years.astype("M8[us]")
        full_span = _build_bin_aggregation(timeline, "yearly means", years.astype(int), starts)
    return [*folded, full_span] if full_span.name or model_folding else [full_span, *folded]


def build_cycle_aggregation(timeline: Timeline, cycle: Cycle) -> Aggregation:
    """Build the aggregation that folds a dated timeline into one day, week or year."""
    axis = timeline.axis
    assert axis.dates is not None
    bins, n_bins = axis.compute_slots(cycle, {"day": HOUR / 4, "week": HOUR, "year": DAY}[cycle])
    occupied_bins, first_steps, bins = np.unique(bins, return_index=True, return_inverse=True)
    # A bin takes the time of its first step, so that readings at ten past keep that offset.
    dates = axis.dates[first_steps]
    if cycle != "year":
        unit, unit_length, length = ("h", HOUR, DAY) if cycle == "day" else ("d", DAY, WEEK)
        times = to_ticks(dates - ORIGIN) % length / unit_length
    elif axis.step >= MIN_MONTH_LENGTH:
        unit, times = "mo", (dates.astype("M8[M]") - dates.astype("M8[Y]")).astype(int)
    else:
        unit, times = "d", -(-occupied_bins * 365 // n_bins)
    cycle_timeline = Timeline.from_axis(
        TimeAxis(len(times), times, unit=unit, period=f"1{cycle[0]}")
    )
    return Aggregation(cycle_timeline, f"typical {cycle}", bins, cycle)


def build_crop_aggregation(timeline: Timeline, crop: slice) -> Aggregation:
    axis = timeline.axis
    if axis.times is None:
        coordinates = axis.coordinates[crop]
        return Aggregation(Timeline("steps", TimeAxis(len(coordinates), coordinates)), crop=crop)
    return Aggregation(Timeline(timeline.kind, axis.take_steps(crop)), crop=crop)


def _build_bin_aggregation(
    timeline: Timeline, name: str, bins: Array, bin_starts: Array | None = None
) -> Aggregation:
    # Where daylight saving time ends at midnight, a day's bin would otherwise occur twice.
    bins = np.maximum.accumulate(bins)
    _, first_steps, bin_indices = np.unique(bins, return_index=True, return_inverse=True)
    if bin_starts is not None and timeline.kind == "dates":
        axis = TimeAxis(len(first_steps), bin_starts[first_steps])
    elif timeline.axis.times is None:
        axis = TimeAxis(len(first_steps), first_steps)
    else:
        axis = timeline.axis.take_steps(first_steps)
    return Aggregation(Timeline(timeline.kind, axis), name, bin_indices)


def _detect_calendar_cycle(series: Array, axis: TimeAxis) -> Folding | None:
    # A trend masks a cycle in the values, but not in their first differences.
    for candidate in (
        find_cycle(series, axis, 3),
        find_cycle(np.diff(series), axis.take_steps(slice(1, None)), 3),
    ):
        if candidate and candidate.folding.name and candidate.strength >= _MIN_CYCLE_STRENGTH:
            return candidate.folding
    return None


def _detect_shared_period(series: Array) -> Folding | None:
    """Detect a period that most undated series repeat at least ``_MAX_PLOTTED_CYCLES`` times."""
    periods = estimate_periods(z_normalise(series))
    period = float(compute_column_medians(periods))
    is_shared = np.mean(abs(periods / period - 1) < 0.01) > 0.5
    if not is_shared or not 4 <= period <= series.shape[1] / _MAX_PLOTTED_CYCLES:
        return None
    # The spectrum resolves the period only to one step over the full span.
    is_integral = abs(period - round(period)) * series.shape[1] / period < 0.5 * period
    return Folding(None, round(period) if is_integral else period, 1)
