"""The Matplotlib backend for charts, the map and the dendrogram."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from randomnet.report.charts import LAYER_STYLES, MAX_CURVE_POINTS, POINT_SIZE, Chart, Scale
from randomnet.report.colours import MUTED_COLOUR, N_MARKERS, TEXT_COLOUR, get_colour
from randomnet.report.dendrogram import Dendrogram
from randomnet.report.embedding import iter_label_anchors
from randomnet.report.statistics import (
    MAX_MARKED_STEPS,
    Array,
    compute_envelope,
    select_minmax_steps,
)
from randomnet.report.ticks import compute_time_ticks
from randomnet.series.calendar import HOUR
from randomnet.series.formatting import format_numbers
from randomnet.series.timeline import Timeline

# Ids and column names must not be parsed as mathtext or TeX.
_VERBATIM_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_MARKERS = "os^Dv"
_MAX_LEAF_LABELS = 100


def draw_chart(axes: Axes, chart: Chart, heading: str = "") -> None:
    timeline = chart.timeline
    x = _to_axis_units(timeline, timeline.coordinates)
    for layer in chart.layers:
        width, opacity = LAYER_STYLES[layer.role]
        style: dict[str, Any] = {"color": layer.colour, "alpha": opacity, "linewidth": width}
        if not width:
            band = compute_envelope(layer.rows, MAX_CURVE_POINTS // 2)
            steps = np.linspace(0, len(x) - 1, band.shape[1]).round().astype(int)
            axes.fill_between(x[steps], *band, **style)
            continue
        if layer.is_sparse:
            rows, steps = np.nonzero(layer.rows == layer.rows)
            axes.plot(
                x[steps], layer.rows[rows, steps], "o", ms=POINT_SIZE, mew=0, clip_on=False, **style
            )
            continue
        marker = "o" if len(x) <= MAX_MARKED_STEPS and layer.role != "exemplar" else ""
        row_steps = select_minmax_steps(layer.rows, MAX_CURVE_POINTS)
        for row, steps in zip(layer.rows, row_steps, strict=True):
            axes.plot(x[steps], row[steps], marker=marker, ms=4, **style)
    for coordinate, value, text, cluster in chart.annotations:
        _draw_label(axes, text, (_to_axis_units(timeline, coordinate), value), cluster)
    ticks, labels = compute_time_ticks(timeline)
    axes.set_xticks(_to_axis_units(timeline, ticks), labels)
    if x[-1] > x[0] and not chart.annotations:
        axes.set_xlim(x[0], x[-1])
    _configure_value_axis(axes, chart.scale)
    captions = [chart.title, chart.note, "log scale" * bool(chart.scale.log_floor)]
    title = "\n".join(filter(None, [heading, ", ".join(filter(None, captions))]))
    axes.set_title(title, fontsize=10, loc="left", **_VERBATIM_TEXT)


def draw_map(axes: Axes, points: Array, clusters: Array, names: Mapping[int, str]) -> None:
    size = 4 if len(points) > 150 else 6
    for cluster in np.unique(clusters):
        members, marker = points[clusters == cluster], _MARKERS[cluster % N_MARKERS]
        axes.plot(*members.T, marker, color=get_colour(cluster), markersize=size, mew=0, alpha=0.75)
    for cluster, anchor in iter_label_anchors(points, clusters):
        _draw_label(axes, f"{cluster} {names[cluster]}".strip(), tuple(anchor), cluster, (9, 9))
    axes.margins(0.08)
    axes.set_axis_off()


def draw_dendrogram(axes: Axes, dendrogram: Dendrogram, leaf_labels: list[str]) -> None:
    for edge in dendrogram.edges:
        axes.plot(edge.x, edge.y, color=get_colour(edge.cluster), linewidth=1.5)
    axes.axvline(dendrogram.cut_x, color=MUTED_COLOUR, linestyle="--", linewidth=0.8)
    n_leaves = len(leaf_labels)
    stride = -(-n_leaves // _MAX_LEAF_LABELS)
    axes.set_yticks(range(0, n_leaves, stride), leaf_labels[::stride], fontsize=9, **_VERBATIM_TEXT)
    axes.tick_params(axis="y", left=False, labelleft=False, labelright=True)
    axes.set(xlim=(0, dendrogram.leaf_x), ylim=(n_leaves - 0.5, -0.5), xlabel="Variance explained")
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.set_title("Coarser and finer groups (dashed: the fit)", fontsize=10, loc="left")


def _draw_label(
    axes: Axes, text: str, point: tuple[Any, ...], cluster: int, offset: tuple[int, int] = (0, 0)
) -> None:
    box = {"boxstyle": "round,pad=0.2", "fc": "w", "ec": get_colour(cluster), "alpha": 0.9}
    style: dict[str, Any] = {"fontweight": "bold", "ha": "center", "va": "center", "bbox": box}
    axes.annotate(
        text,
        point,
        offset,
        textcoords="offset points",
        color=TEXT_COLOUR,
        **style,
        **_VERBATIM_TEXT,
    )


def _to_axis_units(timeline: Timeline, coordinates: Any) -> Any:
    if timeline.kind == "dates":
        untyped_dates: Any = dates  # Its functions are not annotated.
        return untyped_dates.date2num(np.asarray(coordinates).astype("M8[us]"))
    return coordinates / HOUR if timeline.kind == "clock" else coordinates


class _NumberFormatter(ticker.Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return format_numbers(x)[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        return format_numbers(*values) if len(values) else []


def _configure_value_axis(axes: Axes, scale: Scale) -> None:
    low, high, log_floor = scale
    if log_floor:
        min_power, max_power = int(np.floor(np.log10(log_floor))), int(np.ceil(np.log10(high)))
        ticks = list(10.0 ** np.arange(max_power, min_power - 1, -1 - (max_power - min_power) // 6))
        if low > 0:
            axes.set_yscale("log")
        else:
            axes.set_yscale("symlog", linthresh=10.0**min_power)
        axes.set_yticks(ticks if low > 0 else [*ticks, 0])
        axes.set_ylim(0.7 * low, 1.5 * high)
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    else:
        if high - low > 1e-12 * abs(high):
            axes.set_ylim(low - 0.08 * (high - low), high + 0.08 * (high - low))
        axes.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(_NumberFormatter())
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#b9c1cb")
    axes.tick_params(color="#b9c1cb", labelcolor=MUTED_COLOUR, labelsize=9.5, left=False)
    axes.grid(axis="y", color="#e4e8ed")
    axes.set_axisbelow(True)
