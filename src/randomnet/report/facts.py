"""One-versus-rest facts: each holds for most members of a cluster and for few other series."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from randomnet.report.series_statistics import SeriesStatistics
from randomnet.report.statistics import Array, compute_column_medians
from randomnet.series.calendar import DAY, MIN_MONTH_LENGTH
from randomnet.series.formatting import format_number, format_numbers, format_percent, format_range
from randomnet.series.statistics import compute_quantiles
from randomnet.series.timeline import Timeline

# A fact's support is the fraction of series for which it holds. The members' support must reach
# the minimum, and exceed that of the rest by the margin.
_MIN_SUPPORT, _MIN_SUPPORT_MARGIN = 0.7, 0.4
_PERIOD_TOLERANCE = 0.1
_MAX_EXTREMUM_WINDOW_FRACTION = 0.25
# With fewer members, the range of their means is narrow by chance.
_MIN_MEMBERS_FOR_RANGE = 20


class Fact(NamedTuple):
    claim: str
    evidence: str


class Statement(NamedTuple):
    """A fact about one channel."""

    channel: str  # Its name, or "" if the data has one channel.
    claim: str
    evidence: str


def format_time_phrase(timeline: Timeline, step: int) -> str:
    """Format a step with its preposition, such as "at 08:00", "on 2024-03-01" or "in Aug"."""
    interval = timeline.step if timeline.kind in ("dates", "period") else 0
    preposition = "in" if interval >= MIN_MONTH_LENGTH else "on" if interval >= DAY else "at"
    return f"{preposition} {timeline.format_step(step)}"


def find_facts(
    statistics: SeriesStatistics, is_member: Array, weights: Array, timeline: Timeline
) -> list[Fact]:
    """Find what distinguishes the members from the rest, or what they share if there is no rest.

    Parameters
    ----------
    statistics : SeriesStatistics
    is_member : bool array of shape (n_series,)
    weights : array of shape (n_series,)
        Sampling weights: the number of series that each sampled series represents.
    timeline : Timeline

    Returns
    -------
    list of Fact
    """
    contrast = ClusterContrast(statistics, is_member, weights, timeline)
    return list(contrast.describe_constant()) or [
        *contrast.describe_trend(),
        *contrast.describe_period(),
        *contrast.describe_extremum_times(),
        *contrast.describe_level_and_spread(),
    ]


class ClusterContrast:
    """The members' statistics against those of the rest. Parameters are as in ``find_facts``."""

    def __init__(
        self, statistics: SeriesStatistics, is_member: Array, weights: Array, timeline: Timeline
    ) -> None:
        present = ~np.isnan(statistics.mean)
        self.members = statistics.take_rows(is_member & present)
        self.rest = statistics.take_rows(~is_member & present)
        self.rest_weights, self.timeline = weights[~is_member & present], timeline

    def describe_constant(self) -> Iterator[Fact]:
        is_constant = self.members.deviation == 0
        if evidence := self._format_support(is_constant, self.rest.deviation == 0):
            levels = self.members.mean[is_constant]
            yield Fact(f"Constant, at {format_range(levels.min(), levels.max())}", evidence)

    def describe_trend(self, include_levels: bool = True) -> Iterator[Fact]:
        for sign, verb in ((1, "Rises"), (-1, "Falls")):
            has_trend = self.members.trend == sign
            if evidence := self._format_support(has_trend, self.rest.trend == sign):
                start, end = format_numbers(
                    compute_column_medians(self.members.start_level[has_trend]),
                    compute_column_medians(self.members.end_level[has_trend]),
                )
                suffix = f", typically from {start} to {end}" if include_levels else " over time"
                yield Fact(verb + suffix, evidence)

    def describe_period(self) -> Iterator[Fact]:
        period = compute_column_medians(self.members.period)
        errors = (abs(group.period / period - 1) for group in (self.members, self.rest))
        if evidence := self._format_support(*(error <= _PERIOD_TOLERANCE for error in errors)):
            yield Fact(f"Repeats about every {self.timeline.format_duration(period)}", evidence)

    def describe_extremum_times(self) -> Iterator[Fact]:
        max_step = len(self.timeline.coordinates) - 1
        for verb, member_steps, rest_steps in (
            ("Peaks", self.members.peak_step, self.rest.peak_step),
            ("Lowest", self.members.trough_step, self.rest.trough_step),
        ):
            steps = np.sort(member_steps[member_steps == member_steps])
            if len(steps) < max(_MIN_SUPPORT * len(member_steps), 1):
                continue
            # The shortest window that contains the extrema of 80% of the members.
            count = min(len(steps), int(np.ceil(0.8 * len(member_steps))))
            offset = (steps[count - 1 :] - steps[: len(steps) - count + 1]).argmin()
            first, last = steps[offset], steps[offset + count - 1]
            if last - first > _MAX_EXTREMUM_WINDOW_FRACTION * max_step:
                continue
            # Without a margin, a window fitted to few members would exclude the rest by chance.
            margin = 0.03 * max_step
            member_mask = (member_steps >= first) & (member_steps <= last)
            padded_rest_mask = (rest_steps >= first - margin) & (rest_steps <= last + margin)
            if self._format_support(member_mask, padded_rest_mask):
                start, end = (
                    self.timeline.format_step(int(first)),
                    self.timeline.format_step(int(last)),
                )
                phrase = f"between {start} and {end}"
                if start == end:
                    phrase = format_time_phrase(self.timeline, int(first))
                rest_mask = (rest_steps >= first) & (rest_steps <= last)
                yield Fact(f"{verb} {phrase}", self._format_support(member_mask, rest_mask))

    def describe_level_and_spread(self) -> Iterator[Fact]:
        members, rest = self.members, self.rest
        if not len(rest.mean) or not len(members.mean):
            return
        spreads = (
            compute_column_medians(members.deviation),
            self._get_rest_quantile(rest.deviation, 0.5),
        )
        # A difference of means matters only relative to the series' standard deviations.
        margin = 0.25 * min(spreads)
        if level_sign := self._compare_quantiles(members.mean, rest.mean, margin):
            levels = format_numbers(
                compute_column_medians(members.mean), self._get_rest_quantile(rest.mean, 0.5)
            )
            yield Fact(
                "Higher than the rest" if level_sign > 0 else "Lower than the rest",
                f"typically averages {levels[0]}, against {levels[1]}",
            )
        elif len(members.mean) >= _MIN_MEMBERS_FOR_RANGE:
            low, high = compute_quantiles(members.mean, [0.1, 0.9])
            masks = [(group.mean >= low) & (group.mean <= high) for group in (members, rest)]
            padded_rest_mask = (rest.mean >= low - margin) & (rest.mean <= high + margin)
            if self._format_support(masks[0], padded_rest_mask):
                yield Fact(f"Averages {format_range(low, high)}", self._format_support(*masks))
        spread_sign = self._compare_quantiles(members.deviation, rest.deviation, 0)
        # A spread that differs in the same direction as the level is expected, so it is omitted.
        if spread_sign not in (0, level_sign) and max(spreads) >= 1.5 * min(spreads):
            yield Fact(
                "Varies more than the rest" if spread_sign > 0 else "Varies less than the rest",
                f"standard deviation {format_number(spreads[0])}, against "
                f"{format_number(spreads[1])}",
            )

    def _format_support(self, member_mask: Array, rest_mask: Array) -> str:
        """Format the support of a claim, or return "" if it misses the thresholds."""
        support = member_mask.mean() if len(member_mask) else 0
        has_rest = len(rest_mask) > 0
        rest_support = float(np.average(rest_mask, weights=self.rest_weights)) if has_rest else 0.0
        if support < _MIN_SUPPORT or rest_support > support - _MIN_SUPPORT_MARGIN:
            return ""
        evidence = f"{format_percent(support)} of members"
        return f"{evidence}, {format_percent(rest_support)} of the rest" if has_rest else evidence

    def _compare_quantiles(self, member_values: Array, rest_values: Array, margin: float) -> int:
        """Return 1 if most members exceed most of the rest, -1 for the reverse, else 0."""
        # A few members often fall in an outer quartile by chance, so their tail is smaller.
        tail = min(0.25, 0.025 * len(member_values))
        low, high = compute_quantiles(member_values, [0.25, 0.75])
        if low > self._get_rest_quantile(rest_values, 1 - tail) + margin:
            return 1
        return -1 if high < self._get_rest_quantile(rest_values, tail) - margin else 0

    def _get_rest_quantile(self, values: Array, probability: float) -> float:
        weights = self.rest_weights
        return float(np.quantile(values, probability, weights=weights, method="inverted_cdf"))
