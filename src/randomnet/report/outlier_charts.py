"""The channel and interval of each outlier's anomaly, and a chart of it."""

from typing import Literal, NamedTuple

import numpy as np

from randomnet.outliers.anomaly_kernels import FIRST_PROFILE
from randomnet.outliers.explanation import DIP_AND_REBOUND, GLOBAL_SHAPE
from randomnet.outliers.summaries import CONSTANT_RUN, SPIKE, ZERO_RUN
from randomnet.preprocessing.resampling import compute_lengths
from randomnet.report.aggregation import (
    MAX_PLOTTED_STEPS,
    build_crop_aggregation,
    build_cycle_aggregation,
)
from randomnet.report.charts import (
    Chart,
    Layer,
    build_profile_chart,
    compute_scale,
    describe_extrema,
)
from randomnet.report.cluster_summaries import ClusterSummaries, Panel
from randomnet.report.colours import TEXT_COLOUR
from randomnet.report.statistics import Array, interpolate_dense_series
from randomnet.series.calendar import Cycle
from randomnet.series.sampling import read_rows
from randomnet.series.statistics import compute_moments

_MIN_CROP_STEPS = 170
_EVENT_TYPES = SPIKE, CONSTANT_RUN, ZERO_RUN, DIP_AND_REBOUND  # Shown in the input's units.


class AnomalyLocation(NamedTuple):
    row: int
    channel: int
    is_shape: bool  # The anomaly is in the z-normalised series rather than in the raw values.
    cycle: Cycle | Literal[""] = ""  # The cycle that ``interval`` refers to; "" for the full span.
    interval: tuple[float, float] | None = None  # In timeline coordinates.
    steps: tuple[int, int] | None = None  # The first and last step, on the full span only.


def locate_anomalies(summaries: ClusterSummaries, rows: Array) -> list[AnomalyLocation]:
    """Map the anomaly records of outlier ``rows`` to the report's channels and timeline."""
    scores, timeline = summaries.result.scores, summaries.timeline
    if scores is None or not len(rows):
        return []
    formatter, locations = scores.reason_formatter, []
    records = scores.explanations[np.searchsorted(scores.explanations["row"], rows)]
    channel_order, max_step = formatter.arrangement.channels, len(timeline.coordinates) - 1
    fields = records[["row", "way", "channel", "start", "end"]]
    for row, anomaly_type, channel, start, end in fields.tolist():
        channel = channel_order[channel] if channel_order else max(channel, 0)
        is_profile = anomaly_type >= FIRST_PROFILE
        location = AnomalyLocation(row, channel, anomaly_type == GLOBAL_SHAPE or is_profile)
        cycle = formatter.summariser.get_cycle(anomaly_type - FIRST_PROFILE) if is_profile else None
        if cycle:
            windows = formatter.cycle_timelines[cycle]
            interval = windows.coordinates[start], windows.coordinates[end] + windows.step
            location = location._replace(cycle=cycle, interval=interval)
        elif is_profile or (anomaly_type in _EVENT_TYPES and start >= 0):
            steps = formatter.input_steps[np.minimum([start, end], len(formatter.input_steps) - 1)]
            if timeline.kind == "shares":
                length = compute_lengths(read_rows(summaries.data.values, np.array([row])))[0]
                steps = np.rint(steps * max_step / max(length - 1, 1)).astype(int)
            first, last = steps.clip(max=max_step).tolist()
            interval = timeline.coordinates[first], timeline.coordinates[last]
            location = location._replace(interval=interval, steps=(first, last))
        locations.append(location)
    return locations


def build_outlier_chart(summaries: ClusterSummaries, anomaly: AnomalyLocation) -> Chart:
    """Overlay an outlier on its cluster's bands, in the channel and view of its anomaly."""
    timeline, aggregation = summaries.timeline, summaries.full_span
    if anomaly.cycle and timeline.axis.has_phase(anomaly.cycle):
        aggregation = build_cycle_aggregation(timeline, anomaly.cycle)
    elif anomaly.steps and (aggregation.name or len(timeline.coordinates) > MAX_PLOTTED_STEPS):
        first, last = anomaly.steps
        if last - first < MAX_PLOTTED_STEPS // 3:
            margin = max(_MIN_CROP_STEPS // 2, last - first)
            crop = slice(max(first - margin, 0), last + margin)
            aggregation = build_crop_aggregation(timeline, crop)
    elif anomaly.is_shape:
        aggregation = summaries.aggregations[0]
    panel = Panel(anomaly.channel, "shape" if anomaly.is_shape else "values", aggregation)
    cluster = int(summaries.result.labels[anomaly.row])
    series = summaries.read_series(np.array([anomaly.row]))[:, anomaly.channel]

    # Where the members' scales differ widely, raw bands would hide a spike or a constant run.
    (mean,), (deviation,) = compute_moments(series)
    is_rescaled = bool(anomaly.steps and deviation > 0 and not anomaly.is_shape)
    is_rescaled &= summaries.channel_units[anomaly.channel] == "shape"
    band_panel = panel._replace(units="shape") if is_rescaled else panel
    profile = summaries.compute_profile(cluster, band_panel)
    bands = mean + deviation * profile.bands if is_rescaled else profile.bands
    profile = profile._replace(bands=bands, exemplar=None, visits=None)
    chart = build_profile_chart(summaries, panel, cluster, profile, compute_scale(bands))

    curve = interpolate_dense_series(summaries.transform_series(panel, series))
    maxima = [np.nan_to_num(np.fmax.reduce(abs(values), axis=None)) for values in (curve, bands)]
    is_log = not anomaly.is_shape and max(maxima) > 30 * min(maxima) > 0
    notes = [chart.note, "close-up" * bool(aggregation.crop), "band scaled to it" * is_rescaled]
    return chart._replace(
        note=", ".join(filter(None, notes)),
        alt_text=f"The series {describe_extrema(curve[0], chart.timeline)}. {chart.alt_text}",
        layers=[*chart.layers, Layer("series", curve, TEXT_COLOUR)],
        scale=compute_scale(bands, curve, is_log=is_log),
        highlight=anomaly.interval if anomaly.cycle == aggregation.cycle else None,
    )
