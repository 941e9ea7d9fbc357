"""Decide whether an absent row is a zero, as in a sales log, or a gap, as in a meter's outage."""

from typing import Literal

import numpy as np

from randomnet.errors import InputError, Parameter
from randomnet.io.reshape.observations import Observations
from randomnet.io.schema.proposal import Schema
from randomnet.io.settings import Settings
from randomnet.series.calendar import DAY
from randomnet.series.storage import Array, Values

type Absence = Literal["zero", "gap", "ambiguous"] | None

# Below this number of intervals, a series' own median interval is not informative.
_MIN_INTERVALS = 4
_MIN_TOTAL_INTERVALS = 10
_SAMPLE_VALUES = 2_000_000


def infer_absent(
    observations: Observations,
    schema: Schema,
    group_of_key: Array,
    n_duplicates: int,
    settings: Settings,
) -> Absence:
    """Resolve the parameter ``absent``. None if it does not apply, because nothing is summed.

    A meter is sampled at a regular interval and records its zeros. A log has irregular or repeated
    timestamps, or small counts without zeros.
    """
    if settings.absent in ("zero", "gap"):
        return "zero" if settings.absent == "zero" else "gap"
    if settings.aggregate == "count":
        return "zero"
    if settings.aggregate != "sum" or schema.layout != "long" or not schema.time:
        return None
    intervals = observations.sample_intervals(group_of_key)
    if not len(all_intervals := np.concatenate(intervals)):
        return "gap"
    step = np.median(all_intervals)
    # The share of intervals near the series' median is about 0.3 for a Poisson process.
    regularity = np.mean(
        [
            np.mean(
                abs(series / (np.median(series) if len(series) >= _MIN_INTERVALS else step) - 1)
                < 0.45
            )
            for series in intervals
            if len(series)
        ]
    )
    values = next(iter(observations))[2]
    is_integer = not np.nan_to_num(values % 1).any()
    if np.mean(values == 0) >= (0.02 if regularity >= 0.5 else 0.1):
        return "gap"
    if is_integer and np.mean(values == 1) >= 0.05 and observations.count >= 50:
        return "zero"
    is_dated = observations.timestamps.instants.dtype.kind == "M"
    if is_dated and step < 0.9 * DAY and regularity >= 0.5:
        return "gap"
    if regularity < 0.5 or n_duplicates > 0.05 * observations.count:
        return "zero" if len(all_intervals) >= _MIN_TOTAL_INTERVALS else "ambiguous"
    return "gap" if regularity >= 0.85 else "ambiguous"


def describe_absence(name: str, values: Values, absent: Absence) -> list[str]:
    """Return a note for the reading. Raise ``InputError`` if an ambiguous choice matters."""
    if absent in (None, "zero"):
        return ["absent rows are zeros"] if absent else []
    sample = np.asarray(values[: _SAMPLE_VALUES // (values.shape[1] * values.shape[2]) + 1])
    is_observed = ~np.isnan(sample)
    has_started = np.logical_or.accumulate(is_observed, axis=2)
    has_more = np.logical_or.accumulate(is_observed[..., ::-1], axis=2)[..., ::-1]
    if absent == "ambiguous" and np.mean(has_started & has_more & ~is_observed) > 0.02:
        raise InputError(
            t"{name}: some series have no row in some steps. Pass {Parameter('absent', 'zero')} if "
            t"nothing happened then, as in a sales log, or {Parameter('absent', 'gap')} if the "
            t"value is unknown, as in a meter's outage."
        )
    return [] if is_observed.all() else ["absent rows are gaps"]
