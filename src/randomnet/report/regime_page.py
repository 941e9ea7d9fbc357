"""The template context of regime_page.html. It holds only plain values and report records."""

import base64
from typing import Any

import numpy as np

from randomnet.estimators.segmentation import Segmentation
from randomnet.report.charts import Chart, Layer, compute_scale, describe_extrema
from randomnet.report.colours import get_colour, get_colour_pair
from randomnet.report.disclosure import redact_reading
from randomnet.report.payload import JsonObject, PayloadBuilder
from randomnet.report.regime_summaries import (
    RegimeSummaries,
    describe_dimensions,
    describe_regime,
    format_excluded_channels,
    format_step_duration,
    read_recording_steps,
)
from randomnet.report.statistics import Array
from randomnet.series.calendar import format_times
from randomnet.series.formatting import format_number, format_range, get_channel_name
from randomnet.series.statistics import compute_window_starts
from randomnet.series.timeline import Timeline

# The limits of the zoomable timeline.
_MAX_BINS, _MAX_SEGMENTS, _MAX_RECORDINGS = 600_000, 30_000, 50
_MAX_TABLE_ROWS, _MAX_CHARTS_PER_CARD, _N_KNOTS = 200, 3, 1000
# Sentinels that timeline.js also defines.
_NAN_LEVEL, _OUTLIER_REGIME = 255, -2


def build_regime_context(result: Segmentation) -> dict[str, Any]:
    """Build the variables of regime_page.html, except ``command``."""
    summaries, first, payload = (
        RegimeSummaries(result),
        result.recordings.collections[0],
        PayloadBuilder(),
    )
    # Only complete recordings are drawn, and always the first.
    is_within_limit = np.bincount(result.recording_indices).cumsum() <= _MAX_SEGMENTS
    n_drawn = min(max(int(is_within_limit.sum()), 1), _MAX_RECORDINGS)
    channels, n_recordings = sorted(summaries.channels), len(result.ends)
    bins_per_step = _MAX_BINS / len(channels) / result.ends[n_drawn - 1]
    # The reader's "Layout" and "Id" rows describe series, which are channels here.
    reader_details = redact_reading(first.reading) if n_recordings == 1 else ()
    input_details = [row for row in reader_details if row[0] not in ("Layout", "Id")]
    if names := format_excluded_channels(result):
        input_details.append(("Too often absent", names))
    return {
        "method": "Regimes",
        "input_details": input_details,
        "size": describe_dimensions(result),
        "time_zone": first.axis.zone_name,
        "n_regimes": result.n_regimes,
        "n_recordings": n_recordings,
        "n_steps": result.ends[-1],
        "cards": [_build_card(summaries, regime, payload) for regime in summaries.regimes],
        "n_hidden_channels": first.values.shape[1] - len(channels),
        "timeline": {
            "channels": [get_channel_name(first, channel) for channel in channels],
            "colours": [get_colour_pair(regime) for regime in range(result.n_regimes)],
            "recordings": [
                _serialize_recording(result, index, channels, bins_per_step)
                for index in range(n_drawn)
            ],
        },
        "n_outliers": int(result.segment_arrays.odd.sum()),
        "n_segments": len(result.segments),
        "rows": _build_segment_rows(result),
        **payload.serialize_payload(),
    }


def _build_card(summaries: RegimeSummaries, regime: int, payload: PayloadBuilder) -> dict[str, Any]:
    result, (recording, start, values) = summaries.result, summaries.select_exemplar(regime)
    axis = result.recordings.collections[recording].axis
    timeline = Timeline.from_axis(axis.take_steps(slice(start, start + summaries.excerpt_length)))
    location = _format_start_time(Timeline.from_axis(axis), start)
    if len(result.ends) > 1:
        location = f"{result.recordings.ids[recording]}, {location}"
    # All regimes share a scale, so that their levels and amplitudes are comparable.
    exemplars = np.array([summaries.select_exemplar(other).values for other in summaries.regimes])
    charts = [
        Chart(
            get_channel_name(summaries.first_recording, channel) or "A typical stretch",
            "" if index else f"from {location}",
            f"A typical stretch of regime {regime} {describe_extrema(values[channel], timeline)}.",
            timeline,
            [Layer("series", values[channel][None], get_colour(regime))],
            compute_scale(exemplars[:, channel]),
        )
        for index, channel in enumerate(summaries.channels[:_MAX_CHARTS_PER_CARD])
    ]
    return {
        "regime": regime,
        "size": int(result.sizes[regime]),
        "description": describe_regime(result, regime),
        "charts": [payload.add_chart(chart) for chart in charts],
        "statements": summaries.statements[regime],
    }


def _build_segment_rows(result: Segmentation) -> list[dict[str, Any]]:
    """Return rows of the segments table: the outliers, then the first others up to the limit."""
    segments = np.sort(np.argsort(~result.segment_arrays.odd, kind="stable")[:_MAX_TABLE_ROWS])
    recordings, rows = (
        result.recording_indices[segments],
        result.segments[segments].iter_rows(named=True),
    )
    timelines = {
        index: Timeline.from_axis(result.recordings.collections[index].axis)
        for index in set(recordings)
    }
    return [
        {
            **row,
            "recording_index": recording,
            "start": _format_start_time(timelines[recording], row["start_step"]),
            "duration": format_step_duration(result, result.lengths[segment]),
        }
        for segment, recording, row in zip(segments, recordings, rows, strict=True)
    ]


def _format_start_time(timeline: Timeline, step: int) -> str:
    local_times = timeline.axis.local
    if local_times is not None and timeline.axis.is_dated:
        return format_times(local_times[[step]])[0]
    return timeline.format_step(step)


def _serialize_recording(
    result: Segmentation, recording: int, channels: list[int], bins_per_step: float
) -> JsonObject:
    """Serialise a recording's channels and segments for timeline.js."""
    axis, mask = (
        result.recordings.collections[recording].axis,
        result.recording_indices == recording,
    )
    timeline, n_steps = Timeline.from_axis(axis), axis.n_steps
    bin_starts = compute_window_starts(n_steps, max(int(bins_per_step * n_steps), 1))
    values = read_recording_steps(result, recording, slice(None))
    regimes = np.where(result.segment_arrays.odd, _OUTLIER_REGIME, result.segment_arrays.regimes)[
        mask
    ]
    # timeline.js interpolates times between knots, which are exact at segment boundaries and
    # around the most irregular intervals, such as gaps and changes of daylight saving time.
    starts = result.starts[mask][:_MAX_SEGMENTS]
    grid = compute_window_starts(n_steps, _N_KNOTS)
    errors = abs(np.diff(timeline.coordinates) - timeline.step)
    jumps = np.flatnonzero(errors > timeline.step / 2)
    edges = np.r_[starts, 1 + jumps[np.argsort(-errors[jumps])[:_N_KNOTS]]]
    knots = np.unique(np.r_[grid, edges, (edges - 1).clip(0), n_steps - 1])
    return {
        "name": result.recordings.ids[recording],
        "nSteps": n_steps,
        "lanes": [_quantize_channel(values[channel], bin_starts) for channel in channels],
        "starts": np.r_[result.starts[mask], n_steps][: _MAX_SEGMENTS + 1].tolist(),
        "regimes": regimes[:_MAX_SEGMENTS].tolist(),
        "kind": timeline.kind,
        "knots": []
        if axis.times is None
        else [knots.tolist(), timeline.coordinates[knots].tolist()],
    }


def _quantize_channel(values: Array, bin_starts: Array) -> dict[str, str]:
    """Encode each bin's minimum and maximum as one byte each.

    The scale has the levels 1 to ``_NAN_LEVEL - 2``, and the level on either side marks a spike.
    """
    ranges = np.array([ufunc.reduceat(values, bin_starts) for ufunc in (np.fmin, np.fmax)], float).T
    present = ranges[ranges == ranges]
    present = present if len(present) else np.zeros(1)
    minimum, low, high, maximum = np.quantile(present, [0, 0.0005, 0.9995, 1]).tolist()
    # Only spikes that would flatten the other values are left off the scale.
    margin = (high - low) or np.inf
    present = present[(present >= low - margin) & (present <= high + margin)]
    low, high = present.min(), present.max()
    levels = 1 + np.rint((ranges - low) / ((high - low) or 1) * (_NAN_LEVEL - 3))
    levels = np.select([ranges < low, ranges > high], [0, _NAN_LEVEL - 1], levels)
    clauses = [
        format_range(low, high),
        f"▲ up to {format_number(maximum)}" if maximum > high else "",
        f"▼ down to {format_number(minimum)}" if minimum < low else "",
    ]
    encoded = base64.b64encode(np.nan_to_num(levels, nan=_NAN_LEVEL).astype(np.uint8).tobytes())
    return {"range": " · ".join(filter(None, clauses)), "base64": encoded.decode()}
