"""Each regime's fraction of the time, representative excerpt and distinguishing facts."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from randomnet.estimators.segmentation import Segmentation
from randomnet.report.facts import Fact, Statement, find_facts
from randomnet.report.regime_calendar import describe_calendar
from randomnet.report.series_statistics import SeriesStatistics, compute_series_statistics
from randomnet.report.statistics import Array, compute_column_medians, compute_row_means
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_numbers, format_percent, get_channel_name
from randomnet.series.statistics import compute_moments, z_normalise
from randomnet.series.time_axis import TimeAxis
from randomnet.series.timeline import Timeline

_MAX_EXCERPTS_PER_REGIME, _MAX_SAMPLE_VALUES = 100, 2_000_000
# An excerpt's length is the larger of these, unless some regime's typical segment is shorter.
_EXCERPT_WINDOWS, _EXCERPT_STEPS = 4, 200
_MAX_FACTS, _MAX_CHANNELS = 5, 6


class Excerpt(NamedTuple):
    recording: int
    start: int
    values: Array  # (n_channels, excerpt_length)


class RegimeSummaries:
    """A systematic sample of equal-length excerpts from each regime, with statistics of it."""

    def __init__(self, result: Segmentation) -> None:
        self.result, self.first_recording = result, result.recordings.collections[0]
        self.regimes = [int(regime) for regime in np.flatnonzero(result.sizes)]
        typical_lengths = [compute_typical_length(result, regime) for regime in self.regimes]
        target_length = max(_EXCERPT_WINDOWS * result.window, _EXCERPT_STEPS)
        self.excerpt_length = max(min([*typical_lengths, target_length]), 2)
        n_channels = self.first_recording.values.shape[1]
        excerpt_size = n_channels * self.excerpt_length
        capacity = _MAX_SAMPLE_VALUES // (excerpt_size * max(len(self.regimes), 1))
        max_excerpts = min(max(capacity, 3), _MAX_EXCERPTS_PER_REGIME)
        self.excerpts = {
            regime: self._sample_excerpts(regime, max_excerpts) for regime in self.regimes
        }
        self.labels = np.repeat(self.regimes, list(map(len, self.excerpts.values())))
        arrays = [excerpt.values for excerpts in self.excerpts.values() for excerpt in excerpts]
        self.values = np.reshape(arrays, (-1, n_channels, self.excerpt_length))

    def _sample_excerpts(self, regime: int, max_excerpts: int) -> list[Excerpt]:
        result, length = self.result, self.excerpt_length
        counts = np.where(result.segment_arrays.regimes == regime, result.lengths // length, 0)
        stops = np.cumsum(counts)
        n_excerpts = max_excerpts if stops[-1] else 0
        ranks = np.unique(np.linspace(0, stops[-1] - 1, n_excerpts).astype(int))
        excerpts = []
        for rank, segment in zip(ranks, np.searchsorted(stops, ranks, side="right"), strict=True):
            margin, recording = (
                result.lengths[segment] % length // 2,
                int(result.recording_indices[segment]),
            )
            offset = margin + (rank - stops[segment] + counts[segment]) * length
            start = int(result.starts[segment] + offset)
            values = read_recording_steps(result, recording, slice(start, start + length))
            excerpts.append(Excerpt(recording, start, values.astype(float)))
        return excerpts

    @cached_property
    def _features(self) -> Array:
        """Z-scores of the mean, standard deviation and roughness: (3, n_channels, n_excerpts)."""
        features = np.array(
            [*compute_moments(self.values), compute_moments(np.diff(self.values))[1]]
        )
        return np.asarray(np.nan_to_num(z_normalise(features.transpose(0, 2, 1))))

    @cached_property
    def channels(self) -> list[int]:
        """The top channels, by descending between-regime variance."""
        if not len(self.labels):
            return self.result.channels[:_MAX_CHANNELS]
        means = [
            self._features[..., self.labels == regime].mean(axis=2) for regime in set(self.labels)
        ]
        variances = np.var(means, axis=0).max(axis=0)
        return sorted(self.result.channels, key=lambda channel: -variances[channel])[:_MAX_CHANNELS]

    def select_exemplar(self, regime: int) -> Excerpt:
        """Select the excerpt whose features are nearest to the regime's median."""
        features = self._features[..., self.labels == regime]
        distances = abs(features - np.median(features, axis=2, keepdims=True)).sum(axis=(0, 1))
        return self.excerpts[regime][int(distances.argmin())]

    @cached_property
    def statements(self) -> dict[int, list[Statement]]:
        """Each regime's facts of the calendar and of its channels, or else its moments."""
        statements: dict[int, list[Statement]] = {regime: [] for regime in self.regimes}
        fallbacks: dict[int, list[Statement]] = {regime: [] for regime in self.regimes}
        timeline = _build_regular_timeline(self.first_recording, self.excerpt_length)
        ones, zeros, nans = (np.full(len(self.labels), value) for value in (1.0, 0.0, np.nan))
        for channel in self.channels if len(self.labels) else ():
            series = self.values[:, channel]
            # Trends and extrema depend on an excerpt's arbitrary offset, so they are masked.
            statistics = compute_series_statistics(series, timeline)
            rises = _compute_rises(series)
            statistics = statistics._replace(trend=zeros, peak_step=nans, trough_step=nans)
            deviation = compute_moments(np.diff(series))[1]
            roughness = statistics._replace(deviation=deviation, mean=ones, period=nans)
            name = get_channel_name(self.first_recording, channel) * (self.values.shape[1] > 1)
            for regime in self.regimes:
                is_member = self.labels == regime
                facts = _describe_slope(rises, statistics.deviation, is_member, timeline)
                facts = facts or find_facts(statistics, is_member, ones, timeline)
                facts = facts or [
                    fact._replace(claim=fact.claim.replace(" than", " from step to step than"))
                    for fact in find_facts(roughness, is_member, ones, timeline)
                    if fact.claim.startswith("Varies")
                ]
                statements[regime] += [
                    Statement(name, claim, evidence.replace("members", "its stretches"))
                    for claim, evidence in facts
                ]
                moments = _describe_moments(statistics, is_member)
                fallbacks[regime] += [Statement(name, *fact) for fact in moments]
        calendar = describe_calendar(self.result)
        return {
            regime: (calendar[regime] + (statements[regime] or fallbacks[regime]))[:_MAX_FACTS]
            for regime in self.regimes
        }


def _compute_rises(series: Array) -> Array:
    """Return the rise over each series' length, from the means of its first and last halves."""
    half = series.shape[1] // 2
    difference = compute_row_means(series[:, -half:]) - compute_row_means(series[:, :half])
    return np.asarray(difference * series.shape[1] / (series.shape[1] - half))


def _describe_slope(
    rises: Array, deviations: Array, is_member: Array, timeline: Timeline
) -> list[Fact]:
    """State the members' rise if it dominates their variation, which makes the level arbitrary."""
    rise, rest_rise = (
        float(compute_column_medians(rises[mask])) for mask in (is_member, ~is_member)
    )
    # A straight line rises by 3.5 of its standard deviations.
    if not (np.sign(rise) * rises > 2 * deviations)[is_member].mean() >= 0.7:
        return []
    size, rest = format_numbers(abs(rise), rest_rise)
    duration = timeline.format_duration(timeline.axis.n_steps)
    claim = f"{'Rises' if rise > 0 else 'Falls'} by about {size} in {duration}"
    return [Fact(claim, f"the rest change by {rest}" if rest_rise == rest_rise else "")]


def _describe_moments(statistics: SeriesStatistics, is_member: Array) -> list[Fact]:
    """State the members' typical mean and standard deviation beside those of the rest."""
    means, deviations = (
        format_numbers(*(compute_column_medians(values[mask]) for mask in (is_member, ~is_member)))
        for values in (statistics.mean, statistics.deviation)
    )
    evidence = "" if is_member.all() else f"the rest {means[1]}, with {deviations[1]}"
    return [Fact(f"Averages {means[0]}, with a standard deviation of {deviations[0]}", evidence)]


def compute_typical_length(result: Segmentation, regime: int) -> int:
    """Return the time-weighted median length of the regime's segments, in steps."""
    lengths = result.lengths[result.segment_arrays.regimes == regime]
    return int(np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf"))


def read_recording_steps(result: Segmentation, recording_index: int, steps: slice) -> Array:
    """Read steps of a recording, with its channels in the order of the first recording."""
    first, recording = (
        result.recordings.collections[0],
        result.recordings.collections[recording_index],
    )
    values: Array = np.asarray(recording.values)[0][:, steps]
    names = [name.casefold() for name in recording.channels]
    if len(names) < 2 or not first.channels:
        return values
    return values[[names.index(name.casefold()) for name in first.channels]]


def _build_regular_timeline(recording: SeriesCollection, n_steps: int) -> Timeline:
    """Build an evenly spaced timeline at the recording's sampling interval."""
    axis = recording.axis
    if axis.times is None:
        return Timeline.from_axis(replace(axis, n_steps=n_steps))
    offsets = axis.step * np.arange(n_steps)
    if axis.dates is None:
        return Timeline.from_axis(replace(axis, n_steps=n_steps, times=offsets))
    return Timeline.from_axis(TimeAxis(n_steps, np.rint(offsets).astype("m8[us]")))


def format_step_duration(result: Segmentation, n_steps: float) -> str:
    return _build_regular_timeline(result.recordings.collections[0], 2).format_duration(n_steps)


def describe_regime(result: Segmentation, regime: int) -> str:
    """Return a text such as "40% of the time, in 3 segments of typically 2 hours"."""
    lengths = result.lengths[result.segment_arrays.regimes == regime]
    duration = format_step_duration(result, compute_typical_length(result, regime))
    segments = f"{len(lengths):,} segments of typically" if len(lengths) > 1 else "one segment of"
    fraction = result.sizes[regime] / result.ends[-1]
    return f"{format_percent(fraction)} of the time, in {segments} {duration}"


def describe_dimensions(result: Segmentation) -> str:
    """Return the counts of recordings, steps and channels, and the window length."""
    recordings, duration = (
        result.recordings.collections,
        format_step_duration(result, result.window),
    )
    n_channels = recordings[0].values.shape[1]
    clauses = [
        f"{len(recordings):,} recordings" * (len(recordings) > 1),
        f"{result.ends[-1]:,} steps",
        f"{n_channels} channels" * (n_channels > 1),
        f"windows of {result.window:,} steps" + f" ({duration})" * (not duration.endswith("steps")),
    ]
    return ", ".join(filter(None, clauses))


def format_excluded_channels(result: Segmentation) -> str:
    first = result.recordings.collections[0]
    excluded = sorted(set(range(first.values.shape[1])) - set(result.channels))
    return ", ".join(get_channel_name(first, channel) for channel in excluded)


def summarise_segmentation(result: Segmentation) -> list[str]:
    """Return the lines of the terminal summary."""
    lines = [f"{describe_dimensions(result)}."]
    for regime in np.flatnonzero(result.sizes).tolist():
        lines.append(f"  regime {regime}: {describe_regime(result, regime)}")
    is_gap = (result.segment_arrays.regimes < 0) & ~result.segment_arrays.odd
    for label, mask in (("like none of the regimes", result.segment_arrays.odd), ("gaps", is_gap)):
        if mask.any():
            fraction = result.lengths[mask].sum() / result.ends[-1]
            lines.append(f"  {label}: {format_percent(fraction)} of the time")
    if names := format_excluded_channels(result):
        lines.append(f"Left out, as absent for much of the fit's time: {names}.")
    return lines
