"""Serialisation of charts and curves for the page's scripts: decimated, quantised, compressed."""

import base64
import json
import zlib
from typing import Any, NamedTuple

import numpy as np

from randomnet.report.charts import LAYER_STYLES, MAX_CURVE_POINTS, POINT_SIZE, Chart
from randomnet.report.colours import format_colour_style
from randomnet.report.statistics import (
    Array,
    compute_envelope,
    decimate_series,
    interpolate_dense_series,
    mask_sparse_series,
)
from randomnet.report.ticks import compute_time_ticks
from randomnet.series.timeline import Timeline

type JsonObject = dict[str, Any]


class ChartReference(NamedTuple):
    """A chart's index in the payload and its caption, for the ``render_chart`` macro."""

    chart_index: int
    title: str
    note: str
    alt_text: str


class PayloadBuilder:
    """Accumulates JSON chart specifications, and a binary buffer that they refer to by offset."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._charts: list[JsonObject] = []
        self._axes: list[JsonObject] = []
        self._axis_indices: dict[Timeline, int] = {}

    def add_chart(self, chart: Chart, n_points: int = MAX_CURVE_POINTS) -> ChartReference:
        """Add a chart, with each curve decimated to at most ``n_points``."""
        axis_index, layers = self._add_axis(chart.timeline), []
        for layer in chart.layers:
            if LAYER_STYLES[layer.role][0]:
                rows = decimate_series(layer.rows, n_points)
            else:
                rows = compute_envelope(layer.rows, n_points // 2)
            curves = self.add_curves(rows, chart.scale.log_floor)
            layers.append(layer._asdict() | {"rows": curves, "isSparse": layer.is_sparse})
        self._charts.append(
            {
                "axis": axis_index,
                "layers": layers,
                "scale": chart.scale,
                "ownScale": chart.own_scale,
                "annotations": [
                    (coordinate, value, text, format_colour_style(cluster))
                    for coordinate, value, text, cluster in chart.annotations
                ],
                "highlight": chart.highlight,
                "title": chart.title,
                "note": chart.note,
            }
        )
        return ChartReference(len(self._charts) - 1, chart.title, chart.note, chart.alt_text)

    def add_array(self, values: Array) -> JsonObject:
        """Append an array, little-endian and aligned to 8 bytes, and return its descriptor."""
        self._buffer += bytes(-len(self._buffer) % 8)
        offset = len(self._buffer)
        self._buffer += values.astype(values.dtype.newbyteorder("<")).tobytes()
        return {"dtype": values.dtype.name, "offset": offset, "size": values.size}

    def add_curves(self, rows: Array, log_floor: float = 0, item_size: int = 2) -> JsonObject:
        """Quantise each row over its range to ``item_size`` bytes a point.

        The largest level encodes NaN. A nonzero ``log_floor`` applies arcsinh first.
        """
        rows = np.arcsinh(rows / log_floor) if log_floor else rows
        low, high = (np.nan_to_num(ufunc.reduce(rows, axis=1)) for ufunc in (np.fmin, np.fmax))
        nan_level = 256**item_size - 1
        levels = rows - low[:, None]
        levels /= np.where(high > low, high - low, 1)[:, None] / (nan_level - 1)
        levels = np.rint(np.fmin(levels, nan_level, out=levels), out=levels)
        return {
            "levels": self.add_array(levels.astype(f"u{item_size}")),
            "ranges": self.add_float_pairs(np.column_stack([low, high])),
            "length": rows.shape[1],
            "logFloor": log_floor,
        }

    def add_float_pairs(self, pairs: Array) -> JsonObject:
        """Add an array of shape (n, 2), as float32 unless that fails to resolve some pair."""
        with np.errstate(all="ignore"):
            single_precision = pairs.astype(np.float32)
            errors = abs(single_precision - pairs).max(axis=1, initial=0)
        scales = np.minimum(abs(pairs[:, 1] - pairs[:, 0]), abs(pairs[:, 1]))
        scales = np.where(scales > 0, scales, abs(pairs).max(axis=1, initial=0))
        return self.add_array(pairs if (errors > 1e-3 * scales).any() else single_precision)

    def serialize_payload(self) -> dict[str, str]:
        """Return the template variables that base.html embeds."""
        charts = {
            "charts": self._charts,
            "axes": self._axes,
            "styles": LAYER_STYLES,
            "pointSize": POINT_SIZE,
        }
        return {
            "charts_payload": compress_json(charts),
            "arrays_payload": _compress_bytes(bytes(self._buffer), 1),
        }

    def _add_axis(self, timeline: Timeline) -> int:
        if timeline not in self._axis_indices:
            self._axis_indices[timeline] = len(self._axes)
            ticks, labels = compute_time_ticks(timeline)
            # charts.js distributes the points of a decimated curve over these coordinates.
            n_steps = len(timeline.coordinates)
            steps = np.linspace(0, n_steps - 1, min(n_steps, MAX_CURVE_POINTS)).round().astype(int)
            self._axes.append(
                {
                    "coordinates": self.add_array(timeline.coordinates[steps]),
                    "labels": list(map(timeline.format_step, steps.tolist())),
                    "nSteps": n_steps,
                    "ticks": list(zip(ticks.tolist(), labels, strict=True)),
                }
            )
        return self._axis_indices[timeline]


def format_sparkline_path(values: Array, n_points: int) -> str:
    """Format a series as SVG path data in a 200 by 40 box, with breaks at long gaps.

    The points of a sparse series end in "h0", by which ``render_sparkline`` enlarges them.
    """
    is_sparse = mask_sparse_series(values[None])[0]
    values = decimate_series(interpolate_dense_series(values[None]), n_points)[0]
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    heights = (values - low) / (high - low) if high > low else values * 0 + 0.5
    commands, is_connected = [], False
    for x, height in zip(np.linspace(2, 198, len(values)).tolist(), heights.tolist(), strict=True):
        if height == height:
            point = f"{x:.0f},{37 - 34 * height:.1f}"
            # Repeating a subpath's first point renders an isolated value as a dot.
            line = point if is_connected else f"M{point} {point}"
            commands.append(f"M{point}h0" if is_sparse else line)
        is_connected = height == height
    return " ".join(commands)


def compress_json(value: Any) -> str:
    """Encode a value as JSON, then zlib, then Base64."""
    return _compress_bytes(json.dumps(value, separators=(",", ":"), allow_nan=False).encode(), 4)


def _compress_bytes(data: bytes, level: int) -> str:
    return base64.b64encode(zlib.compress(data, level)).decode()
