"""Interpretable features of a series, in families, each with a formatter for a difference."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from randomnet.report.aggregation import Aggregation
from randomnet.report.cluster_summaries import ClusterSummaries, Panel
from randomnet.report.facts import format_time_phrase
from randomnet.report.series_statistics import find_observed_range
from randomnet.report.statistics import (
    Array,
    apply_in_blocks,
    compute_column_medians,
    compute_row_means,
)
from randomnet.series.formatting import format_numbers
from randomnet.series.statistics import compute_window_starts

_N_BINS, _N_CYCLE_BINS = 24, 56
# Up to this length, the change between each pair of adjacent steps is a feature.
_MAX_STEPS_FOR_ADJACENT_CHANGES = 400
# A series covers an interval if it misses at most this fraction of the axis at each end.
_COVERAGE_TOLERANCE = 0.1


class Difference(NamedTuple):
    """One feature's medians in a cluster and in the cluster that it is compared with."""

    feature: int  # The column of ``FeatureFamily.values``.
    median: float
    other_median: float
    other_label: str

    @property
    def is_greater(self) -> bool:
        return self.median > self.other_median


class FeatureFamily(NamedTuple):
    values: Array  # (n_sampled, n_features)
    describe: Callable[[Difference], tuple[str, str]]  # Returns the claim and the medians' text.
    priority: Array | float  # About 1 for the features that are most informative to a reader.
    # Two statements about one channel of a cluster must differ in kind.
    kind: Literal["time", "timing", "period", "span", "texture"]
    is_covered: Array | None = None  # Whether each series spans each feature's interval.
    model_values: Array | None = None  # The features as the model compared them, if different.
    scale: float = 0  # For features of level: a typical series' standard deviation.
    min_ratio: float = 0  # Of the larger median to the smaller, for a difference to be stated.
    min_difference: float = 0


def iter_feature_families(summaries: ClusterSummaries, channel: int) -> Iterator[FeatureFamily]:
    """Yield the features of one channel of the sample that the model could have used.

    Levels are omitted if the model compared shapes, and dates if it compared folded cycles.

    Parameters
    ----------
    summaries : ClusterSummaries
    channel : int

    Yields
    ------
    FeatureFamily
    """
    is_movement_only = summaries.movement_weight > 0.9
    folded = [aggregation for aggregation in summaries.aggregations if aggregation.cycle]
    for aggregation in folded if summaries.result.folding and folded else summaries.aggregations:
        extractor = _TemporalFeatureExtractor(summaries, channel, aggregation)
        yield from extractor.extract_changes()
        if not is_movement_only:
            yield from extractor.extract_interval_means()
            yield from extractor.extract_timings()
    yield from _extract_observed_range(summaries, channel)
    yield from _extract_textures(summaries, channel, 0.6 if is_movement_only else 0.88)


class _TemporalFeatureExtractor:
    """Features that refer to times of one aggregation of one channel."""

    def __init__(self, summaries: ClusterSummaries, channel: int, aggregation: Aggregation) -> None:
        self.aggregation, self.timeline = aggregation, aggregation.timeline
        self.values = summaries.get_aggregated_sample(channel, aggregation)
        self.z_scores = summaries.transform_sample(Panel(channel, "shape", aggregation))
        self.statistics = summaries.get_statistics(channel, aggregation)
        self.means, deviations = (moment[:, channel, None] for moment in summaries.sample_moments)
        self.positive_means = np.where(self.means > 0, self.means, np.nan)
        self.scale, self.percent_scale = (
            float(np.nan_to_num(compute_column_medians(spreads[spreads > 0])))
            for spreads in (deviations, 100 * deviations / self.positive_means)
        )
        self.uses_levels = channel not in summaries.result.by_shape
        self.is_positive = not (self.values < 0).mean() > 0.01
        self.shows_movement, self.n_steps = summaries.shows_movement, self.values.shape[1]
        self.is_complete = _mask_complete_series(self.values)

    def extract_interval_means(self) -> Iterator[FeatureFamily]:
        """Yield the means over the full span and over each interval of up to half of it."""
        starts = compute_window_starts(
            self.n_steps, _N_CYCLE_BINS if self.aggregation.cycle else _N_BINS
        )
        start_bins, stop_bins = np.triu_indices(len(starts) + 1, 1)
        lengths = (stop_bins - start_bins) / len(starts)
        mask = (lengths <= 0.5) | (lengths == 1)
        start_bins, stop_bins, is_full_span = start_bins[mask], stop_bins[mask], lengths[mask] == 1
        first, last = starts[start_bins], np.append(starts, self.n_steps)[stop_bins] - 1
        priority = 0.95 + 0.05 * np.minimum(lengths[mask] / 0.15, 1)

        def sum_intervals(values: Array) -> Array:
            bin_sums = np.add.reduceat(values, starts, axis=1, dtype=float)
            prefix_sums = np.pad(bin_sums, ((0, 0), (1, 0))).cumsum(axis=1)
            return np.asarray(prefix_sums[:, stop_bins] - prefix_sums[:, start_bins])

        def describe_mean(
            difference: Difference, template: str, qualifier: str = "", is_signed: bool = False
        ) -> tuple[str, str]:
            index, adjective = difference.feature, "Higher" if difference.is_greater else "Lower"
            is_overall = is_full_span[index]
            phrase = (
                "on average" if is_overall else self._format_interval(first[index], last[index])
            )
            claim = f"{adjective}{qualifier} than {difference.other_label} {phrase}"
            return claim, _format_medians(difference, template, is_signed)

        counts = sum_intervals(self.values == self.values)
        counts[counts == 0] = np.nan
        means = sum_intervals(np.nan_to_num(self.values)) / counts
        z_means = sum_intervals(np.nan_to_num(self.z_scores)) / counts
        means[:, is_full_span] = self.means
        if self.uses_levels:
            start, end = (steps[:, None] for steps in find_observed_range(self.values))
            tolerance = _COVERAGE_TOLERANCE * self.n_steps
            is_covered = (start <= first + tolerance) & (end >= last - tolerance)
            describe = partial(describe_mean, template="averages {}")
            yield FeatureFamily(
                means,
                describe,
                priority + 0.02 * is_full_span,
                "time",
                is_covered,
                None,
                self.scale,
            )
        # A series' mean depends on its observed range, so relative features need a complete one.
        priority = np.where(is_full_span, 0, priority * (0.93 if self.uses_levels else 1))
        describe_relative = partial(describe_mean, qualifier=" for its size")
        if self.is_positive:
            ratios = 100 * means / self.positive_means
            describe = partial(describe_relative, template="{}% of its own mean")
            yield FeatureFamily(
                ratios, describe, priority, "time", self.is_complete, z_means, self.percent_scale
            )
        template = "{} standard deviations from its own mean"
        describe = partial(describe_relative, template=template, is_signed=True)
        yield FeatureFamily(z_means, describe, 0.8 * priority, "time", self.is_complete, scale=1)

    def extract_changes(self) -> Iterator[FeatureFamily]:
        """Yield the changes between all pairs of steps on a grid."""
        grid = np.unique(np.linspace(0, self.n_steps - 1, _N_BINS).round().astype(int))
        first, last = (grid[indices] for indices in np.triu_indices(len(grid), 1))
        if self.shows_movement and _N_BINS < self.n_steps <= _MAX_STEPS_FOR_ADJACENT_CHANGES:
            steps = np.arange(self.n_steps)
            first, last = np.r_[first, steps[:-1]], np.r_[last, steps[1:]]
        if not len(first):
            return
        changes = self.values[:, last] - self.values[:, first]
        z_changes = self.z_scores[:, last] - self.z_scores[:, first]
        # Two end points describe an interval only if the series are nearly monotonic within it.
        variation = np.r_[0, np.nancumsum(compute_row_means(abs(np.diff(self.z_scores)).T))]
        path_lengths = variation[last] - variation[first] + 1e-9
        monotonicity = np.nan_to_num(compute_row_means(abs(z_changes).T) / path_lengths).clip(0, 1)
        lengths = (last - first) / self.n_steps
        priority = 0.8 + 0.15 * monotonicity + 0.05 * np.minimum(lengths / 0.25, 1)

        def describe_change(difference: Difference, template: str = "{}") -> tuple[str, str]:
            index, change, other_change, other_label = difference
            phrase = self._format_interval(first[index], last[index])
            is_negligible = abs(change) < 0.1 * abs(other_change)
            verb = "Changes little" if is_negligible else "Rises" if change > 0 else "Falls"
            if is_negligible or np.sign(change) * np.sign(other_change) < 0:
                other_verb = "rises" if other_change > 0 else "falls"
                claim = f"{verb} {phrase}, where {other_label} {other_verb}"
            else:
                comparative = "more" if abs(change) > abs(other_change) else "less"
                claim = f"{verb} {comparative} than {other_label} {phrase}"
            return claim, _format_medians(difference, template, is_signed=True)

        if self.uses_levels:
            yield FeatureFamily(changes, describe_change, priority, "time", scale=self.scale)
            return
        if self.is_positive:
            ratios = 100 * changes / np.where(self.values > 0, self.values, np.nan)[:, first]
            describe = partial(describe_change, template="{}%")
            yield FeatureFamily(
                ratios, describe, priority, "time", None, z_changes, self.percent_scale
            )
        describe = partial(describe_change, template="{} standard deviations")
        yield FeatureFamily(z_changes, describe, 0.8 * priority, "time", scale=1)

    def extract_timings(self) -> Iterator[FeatureFamily]:
        """Yield the step of the peak and, on the full span, the trend's midpoint and the period."""
        statistics, timeline, suffix = self.statistics, self.timeline, self.aggregation.suffix

        def describe_step(difference: Difference, verb: str, preposition: str) -> tuple[str, str]:
            _, step, other_step, other_label = difference
            return (
                f"{verb} {'later' if step > other_step else 'sooner'} than {other_label}{suffix}",
                f"{preposition} {timeline.format_step(int(step))}, "
                f"against {timeline.format_step(int(other_step))}",
            )

        def describe_period(difference: Difference) -> tuple[str, str]:
            _, period, other_period, other_label = difference
            adverb = "slowly" if difference.is_greater else "quickly"
            return (
                f"Repeats more {adverb} than {other_label}{suffix}",
                f"every {timeline.format_duration(period)}, against "
                f"{timeline.format_duration(other_period)}",
            )

        peak_steps = statistics.peak_step[:, None]
        describe = partial(describe_step, verb="Peaks", preposition="at")
        yield FeatureFamily(peak_steps, describe, 1.08, "timing", self.is_complete)
        if self.aggregation.cycle:
            return
        for sign, verb in ((1, "Rises"), (-1, "Falls")):
            steps = np.where(statistics.trend == sign, statistics.midpoint_step, np.nan)[:, None]
            describe = partial(describe_step, verb=verb, preposition="half-way by")
            yield FeatureFamily(steps, describe, 1.08, "timing", self.is_complete)
        # Quantised, so that periods closer than the spectral resolution compare as equal.
        periods = statistics.period[:, None]
        quantised = np.round(np.log(periods) / 0.1)
        yield FeatureFamily(periods, describe_period, 1.08, "period", model_values=quantised)

    def _format_interval(self, first: int, last: int) -> str:
        if first == last:
            return format_time_phrase(self.timeline, first) + self.aggregation.suffix
        start, end = self.timeline.format_step(first), self.timeline.format_step(last)
        return f"from {start} to {end}{self.aggregation.suffix}"


def _extract_observed_range(summaries: ClusterSummaries, channel: int) -> Iterator[FeatureFamily]:
    """Yield the first and last observed step. They describe coverage, so their priority is low."""
    series, timeline = summaries.sample[:, channel], summaries.timeline
    has_values = summaries.sample_moments[1][:, channel] >= 0

    def describe_step(difference: Difference, verb: str) -> tuple[str, str]:
        _, step, other_step, other_label = difference
        adverb = "later" if difference.is_greater else "sooner"
        return (
            f"Its values {verb} {adverb} than those of {other_label}",
            f"at {timeline.format_step(int(step))}, against "
            f"{timeline.format_step(int(other_step))}",
        )

    for steps, verb in zip(find_observed_range(series), ("start", "end"), strict=True):
        values = np.where(has_values, steps, np.nan)[:, None]
        describe = partial(describe_step, verb=verb)
        yield FeatureFamily(values, describe, 0.05, "span", min_difference=0.25 * series.shape[1])


def _extract_textures(
    summaries: ClusterSummaries, channel: int, priority: float
) -> Iterator[FeatureFamily]:
    """Yield the standard deviation, roughness, fraction of repeated values and peak height."""
    series = summaries.sample[:, channel]
    means, deviations = (moment[:, channel] for moment in summaries.sample_moments)
    divisor = np.where(deviations > 0, deviations, np.nan)
    mean_change, changing_fraction = apply_in_blocks(_summarise_differences, series).T

    def build_family(
        values: Array, claims: tuple[str, str], template: str, is_covered: Array | None = None
    ) -> FeatureFamily:
        def describe_texture(difference: Difference) -> tuple[str, str]:
            claim = claims[0] if difference.is_greater else claims[1]
            return f"{claim} than {difference.other_label}", _format_medians(difference, template)

        return FeatureFamily(
            values[:, None], describe_texture, priority, "texture", is_covered, min_ratio=1.4
        )

    # Required for features that grow with the observed length of a trending series.
    is_complete = _mask_complete_series(series)
    if channel not in summaries.result.by_shape:
        claims = "Varies more", "Varies less"
        yield build_family(deviations, claims, "by a standard deviation of {}", is_complete)
    claims = "More jagged", "Smoother"
    yield build_family(mean_change / divisor, claims, "{} standard deviations a step")
    claims = "Stands still more often", "Stands still less often"
    family = build_family(100 * (1 - changing_fraction), claims, "in {}% of steps")
    yield family._replace(min_difference=10)
    claims = "Has a sharper peak", "Has a flatter peak"
    peak_heights = (np.fmax.reduce(series, axis=1) - means) / divisor
    yield build_family(peak_heights, claims, "{} standard deviations above its mean", is_complete)


def _summarise_differences(series: Array) -> Array:
    """Return columns of the mean absolute first difference and the fraction that is nonzero."""
    magnitudes = abs(np.diff(series))
    return np.column_stack([compute_row_means(magnitudes), compute_row_means(np.sign(magnitudes))])


def _mask_complete_series(series: Array) -> Array:
    """Return whether each series covers the whole axis, with shape (n_series, 1)."""
    (start, end), n_steps = find_observed_range(series), series.shape[1]
    n_missing = np.maximum(start, n_steps - 1 - end)
    return np.asarray(n_missing <= _COVERAGE_TOLERANCE * n_steps)[:, None]


def _format_medians(difference: Difference, template: str, is_signed: bool = False) -> str:
    """Format the first median by ``template``, and append the other, with any percent sign."""
    medians = difference.median, difference.other_median
    text, other_text = (
        "+" * (is_signed and median > 0) + digits
        for median, digits in zip(medians, format_numbers(*medians), strict=True)
    )
    return f"{template.format(text)}, against {other_text}{'%' * ('{}%' in template)}"
