"""The chart of a series that is asked about, for the live page and for a notebook."""

from typing import TYPE_CHECKING, Any

import numpy as np

from randomnet.errors import InputError
from randomnet.report.charts import (
    Chart,
    Layer,
    build_cluster_charts,
    compute_scale,
    describe_extrema,
)
from randomnet.report.cluster_summaries import ClusterSummaries, Panel
from randomnet.report.colours import TEXT_COLOUR
from randomnet.report.statistics import interpolate_short_gaps
from randomnet.report.validation import resolve_result
from randomnet.series.formatting import format_ids

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from randomnet.estimators.suggestions import Suggestions

_MAX_PLOTTED_SUGGESTIONS, _MAX_COLUMNS = 60, 3


def overlay_series(summaries: ClusterSummaries, panel: Panel, chart: Chart, row: int) -> Chart:
    """Draw the series at ``row`` over a cluster's ``chart``, instead of its exemplar."""
    series = summaries.read_series(np.array([row]))[:, panel.channel]
    curve = interpolate_short_gaps(summaries.transform_series(panel, series))
    layers = [layer for layer in chart.layers if layer.role != "exemplar"]
    layers.append(Layer("series", curve, TEXT_COLOUR))
    return chart._replace(
        alt_text=f"The series {describe_extrema(curve[0], chart.timeline)}. {chart.alt_text}",
        layers=layers,
        scale=compute_scale(*(layer.rows for layer in layers), is_log=bool(chart.scale.log_floor)),
    )


def plot_suggestions(data: Any, model: Any, suggestions: Suggestions) -> Figure:
    """Plot each suggested series as a dark line over the bands of its present cluster.

    Parameters
    ----------
    data : array, list of arrays, data frame or SeriesCollection
        The training data.
    model : RandomNet
    suggestions : Suggestions
        From ``model.suggest_examples(data)``; at most 60.

    Returns
    -------
    matplotlib.figure.Figure
    """
    from randomnet.report.drawing import draw_chart  # These load Matplotlib.
    from randomnet.report.plots import _NotebookFigure

    summaries = ClusterSummaries(data, resolve_result(model))
    rows = np.asarray(getattr(suggestions, "positions", ()))
    if not 0 < len(rows) <= _MAX_PLOTTED_SUGGESTIONS or rows.max() >= len(summaries.data):
        raise InputError(
            "suggestions must be the return value of model.suggest_examples(data), with 1 to "
            f"{_MAX_PLOTTED_SUGGESTIONS} series."
        )
    (panel,), n_columns = summaries.select_panels(1), min(len(rows), _MAX_COLUMNS)
    charts, n_rows = build_cluster_charts(summaries, panel)[0], -(-len(rows) // n_columns)
    figure = _NotebookFigure((4.2 * n_columns, 2.7 * n_rows), layout="constrained")
    for index, (row, series_id) in enumerate(
        zip(rows, format_ids(summaries.data, rows), strict=True)
    ):
        cluster = int(summaries.result.labels[row])
        draw_chart(
            figure.add_subplot(n_rows, n_columns, index + 1),
            overlay_series(summaries, panel, charts[cluster], int(row)),
            f"{series_id}, now in {summaries.format_label(cluster)}",
        )
    return figure
