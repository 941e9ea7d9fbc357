"""The report's section on representative periods: their errors and duration curves."""

from typing import Any

import numpy as np

from randomnet.estimators.result import Result
from randomnet.report.charts import MAX_CURVE_POINTS, Chart, Layer, compute_scale
from randomnet.report.colours import TEXT_COLOUR, get_colour
from randomnet.report.payload import PayloadBuilder
from randomnet.series.formatting import format_number, format_range
from randomnet.series.time_axis import TimeAxis
from randomnet.series.timeline import Timeline

_MAX_CHARTS, _MAX_TABLE_ROWS = 4, 50


def build_representative_section(result: Result, payload: PayloadBuilder) -> dict[str, Any] | None:
    """Return the section's context, or None unless ``result`` is of representative periods."""
    if (selection := result.representatives) is None:
        return None
    timeline = Timeline.from_axis(TimeAxis(MAX_CURVE_POINTS), stretched=True)
    charts = []
    for channel, name in enumerate(selection.channel_names[:_MAX_CHARTS]):
        values = np.array(selection.reconstruct_channel(channel))
        if values.size:
            curves = np.quantile(values, np.linspace(1, 0, MAX_CURVE_POINTS), axis=1).T
            actual, reconstructed = (format_range(curve[-1], curve[0]) for curve in curves)
            chart = Chart(
                name,
                "duration curve",
                f"The input runs from {actual}, and its representatives from {reconstructed}.",
                timeline,
                [
                    Layer("median", curves[1:], get_colour(0)),
                    Layer("series", curves[:1], TEXT_COLOUR),
                ],
                compute_scale(curves),
            )
            charts.append(payload.add_chart(chart))
    rows = selection.errors.drop_nulls().head(_MAX_TABLE_ROWS).rows()
    errors = [(name, list(map(format_number, numbers))) for name, *numbers in rows]
    return {"charts": charts, "errors": errors}
