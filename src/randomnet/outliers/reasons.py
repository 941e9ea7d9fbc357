"""Outlier explanations as text, in the input's units, channel names and times."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Int64Array
from randomnet.outliers.anomaly_kernels import FIRST_PROFILE, LEVEL, SCALE
from randomnet.outliers.explanation import DIP_AND_REBOUND, GLOBAL_SHAPE
from randomnet.outliers.summaries import CONSTANT_RUN, SPIKE, ZERO_RUN, Summariser
from randomnet.series.calendar import CYCLE_LENGTHS, DAY, HOUR, Cycle
from randomnet.series.collection import Reindexer
from randomnet.series.formatting import format_number, format_numbers
from randomnet.series.time_axis import TimeAxis
from randomnet.series.timeline import Timeline

# For levels or scales that differ by a smaller factor, both values are given instead of the ratio.
_MIN_REPORTED_RATIO = 2
_INCREMENT_SUFFIXES = {False: "", True: " (in increments)", "auto": " (counters in increments)"}


@dataclass(frozen=True)
class OutlierReasonFormatter:
    """Formats the records of ``explain_outliers`` for one input."""

    axis: TimeAxis  # Of the input.
    channels: tuple[str, ...]  # The input's channel names. Empty for a single channel.
    arrangement: Reindexer
    summariser: Summariser
    training_axis: TimeAxis
    cumulative: bool | str = False  # "auto" if only some of the channels are increments.

    @cached_property
    def input_steps(self) -> Int64Array:
        """The nearest step of the input, for each step of the arranged values."""
        steps, match = np.arange(self.axis.n_steps), self.arrangement.steps
        if match is None:
            return steps
        arranged_steps = np.arange(self.arrangement.n_steps)
        matched_steps = arranged_steps[match.training_steps]
        indices = np.searchsorted(matched_steps, arranged_steps).clip(max=len(matched_steps) - 1)
        return np.asarray(steps[match.data_steps][indices])

    @cached_property
    def cycle_timelines(self) -> dict[Cycle, Timeline]:
        """Each folded profile's windows, with labels such as "14:00", "Tue 08:00" or "5 Mar"."""
        timelines = {}
        for cycle in self.summariser.cycles:
            n_slots = self.training_axis.compute_slots(cycle)[1]
            n_windows = min(n_slots, self.summariser.n_windows)
            phases = -(-np.arange(n_windows) * n_slots // n_windows) / n_slots
            unit, length = (
                ("h", DAY / HOUR) if cycle == "day" else ("d", CYCLE_LENGTHS[cycle] // DAY)
            )
            if cycle == "year" and n_slots <= 12:
                unit, length = "mo", 12
            times = np.round(phases * length, 9 if cycle != "year" else 0)
            axis = TimeAxis(n_windows, times, unit=unit, period=f"1{cycle[0]}")
            timelines[cycle] = Timeline.from_axis(axis)
        return timelines

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline.from_axis(self.axis)

    def format_reasons(self, explanations: NDArray[Any]) -> list[str]:
        """Return a phrase for each record, such as "spike to 950 at 14:00"."""
        suffix = _INCREMENT_SUFFIXES[self.cumulative]
        return [
            self._format_channel(channel) + self._format_anomaly(anomaly_type, *fields) + suffix
            for _, anomaly_type, channel, *fields in explanations.tolist()
        ]

    def format_period(self) -> str:
        """Return a sentence with the labelled period, or "" if no step of the input is left out."""
        if self.arrangement.steps is None or self.axis.times is None:
            return ""
        steps = np.unique(np.arange(self.axis.n_steps)[self.arrangement.steps.data_steps])
        if len(steps) == self.axis.n_steps:
            return ""
        first, last = (self._timeline.format_step(step) for step in steps[[0, -1]])
        return (
            f"Labelled {first} to {last}, which matches the model's period. The other "
            f"{self.axis.n_steps - len(steps):,} of {self.axis.n_steps:,} steps were left out."
        )

    def format_warning(self, explanations: NDArray[Any], n_series: int) -> str:
        """Return a warning if most of ``n_series`` series are outliers, and otherwise ""."""
        if 2 * len(explanations) <= n_series or n_series < 3:
            return ""
        types = np.where(explanations["way"] == ZERO_RUN, CONSTANT_RUN, explanations["way"])
        types[(types >= FIRST_PROFILE) | (types == DIP_AND_REBOUND)] = GLOBAL_SHAPE
        keys = np.column_stack([types, explanations["channel"] * (types != GLOBAL_SHAPE)])
        unique_keys, counts = np.unique(keys, axis=0, return_counts=True)
        anomaly_type, channel = unique_keys[counts.argmax()]
        if 2 * counts.max() <= n_series:
            return (
                f"{len(explanations):,} of {n_series:,} series are odd, in several ways. The model "
                "may not suit this data."
            )
        majority = explanations[(keys == (anomaly_type, channel)).all(axis=1)]
        prefix = f"{len(majority):,} of {n_series:,} series are odd in the same way: "
        if anomaly_type == GLOBAL_SHAPE:
            return f"{prefix}their shapes are unlike the model's. Check the times and the source."
        prefix += self._format_channel(channel)
        if anomaly_type == SPIKE:
            return f"{prefix}they have spikes."
        if anomaly_type == CONSTANT_RUN:
            return f"{prefix}they stay constant."
        quantity, baseline = ("level", "usual") if anomaly_type == LEVEL else ("size", "nearby")
        with np.errstate(all="ignore"):
            ratio = float(np.median(majority["value"] / majority[baseline]))
        if factor := _format_ratio(ratio):
            return f"{prefix}about {factor} the model's {quantity}. Check the unit."
        actual, expected = format_numbers(
            *(float(np.median(majority[key])) for key in ("value", "nearby"))
        )
        return f"{prefix}their {quantity} is typically {actual}, against the model's {expected}."

    def _format_anomaly(
        self,
        anomaly_type: int,
        start: int,
        end: int,
        value: float,
        neighbour_value: float,
        cluster_level: float,
    ) -> str:
        if anomaly_type == LEVEL:
            # A ratio of levels is meaningless near zero, where their signs may differ.
            is_same_sign = cluster_level * neighbour_value > 0
            if is_same_sign and (factor := _format_ratio(value / cluster_level)):
                return f"{factor} its cluster's level"
            actual, expected = format_numbers(value, neighbour_value)
            return f"averages {actual}, against {expected} for its neighbours"
        if anomaly_type == SCALE:
            if neighbour_value and (factor := _format_ratio(value / neighbour_value)):
                return f"varies {factor} as much as its neighbours"
            actual, expected = format_numbers(value, neighbour_value)
            return f"deviation {actual}, against {expected} for its neighbours"
        if anomaly_type == SPIKE:
            label = "spike" if value > neighbour_value else "dip"
            return f"{label} to {format_number(value)} at {self._format_step(end)}"
        if anomaly_type in (CONSTANT_RUN, ZERO_RUN):
            if start < 0:
                return f"constant at {format_number(value)}"
            suffix = "" if end == len(self.input_steps) - 1 else f" to {self._format_step(end)}"
            return f"constant at {format_number(value)} from {self._format_step(start)}{suffix}"
        if anomaly_type == GLOBAL_SHAPE:
            return "unlike its neighbours in shape"
        if anomaly_type == DIP_AND_REBOUND:
            trough, peak = format_numbers(value, neighbour_value)
            return (
                f"unlike its neighbours, dips to {trough} at {self._format_step(start)} and "
                f"rebounds to {peak} at {self._format_step(end)}"
            )
        cycle = self.summariser.get_cycle(anomaly_type - FIRST_PROFILE)
        labels = (
            self.cycle_timelines[cycle].format_step(index) if cycle else self._format_step(index)
            for index in (start, end)
        )
        return f"unlike its neighbours, {' to '.join(dict.fromkeys(labels))}"

    def _format_channel(self, channel: int) -> str:
        if channel < 0 or not self.channels:
            return ""
        order = self.arrangement.channels
        return f"{self.channels[order[channel] if order else channel]}: "

    def _format_step(self, step: int) -> str:
        return self._timeline.format_step(self.input_steps[min(step, len(self.input_steps) - 1)])


def _format_ratio(ratio: float) -> str:
    """Return a phrase such as "100 times", or "" unless ``ratio`` is positive and far from 1."""
    if _MIN_REPORTED_RATIO <= ratio < np.inf or 0 < ratio <= 1 / _MIN_REPORTED_RATIO:
        return f"{format_number(float(f'{ratio:.2g}'))} times"
    return ""
