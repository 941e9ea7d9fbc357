"""The table and charts that explain the selected number of clusters."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from randomnet.estimators.result import Result
from randomnet.report.charts import Annotation, Chart, Layer, compute_scale, describe_extrema
from randomnet.report.colours import MUTED_COLOUR
from randomnet.series.formatting import format_percent
from randomnet.series.time_axis import TimeAxis
from randomnet.series.timeline import Timeline

# On a quarter of real data sets, another seed changes the difference of two scores by this or more.
_TIE_TOLERANCE = 0.02


class KCandidate(NamedTuple):
    k: int
    score: float
    status: str
    explained_variance: str  # Formatted as a percentage.


def get_k_scores(result: Result) -> dict[int, float]:
    """Return the scores for k > 1. The structure test, not a score, decides on k = 1."""
    return {k: score for k, score in result.k_scores.items() if k > 1}


def list_k_candidates(result: Result) -> list[KCandidate]:
    """List the selected k and the two best others, or the three best if k = 1 was selected."""
    scores, selected_k, candidates = get_k_scores(result), result.n_clusters, []
    for k in sorted(scores, key=lambda k: (k != selected_k, -scores[k]))[:3]:
        if selected_k not in scores:
            status = "Not chosen"
        elif k == selected_k:
            status = "Chosen"
        else:
            status = "Near tie" if scores[selected_k] - scores[k] < _TIE_TOLERANCE else "Runner-up"
        candidates.append(KCandidate(k, scores[k], status, format_percent(1 - result.elbow[k])))
    return candidates


def build_k_charts(result: Result) -> list[Chart]:
    """Build the charts of the score and of the unexplained variance against k."""
    other_ks = [row.k for row in list_k_candidates(result) if row.k != result.n_clusters]
    unexplained = {k: 100 * fraction for k, fraction in result.elbow.items()}
    return [
        _build_k_chart("Rating", get_k_scores(result), result.n_clusters, other_ks),
        _build_k_chart("Variance left unexplained (%)", unexplained, result.n_clusters, ()),
    ]


def _build_k_chart(
    title: str, values: Mapping[int, float], selected_k: int, other_ks: Sequence[int]
) -> Chart:
    ks, curve = np.array(sorted(values.items()), float).T
    annotations = [
        Annotation(k, values[k], str(k), 0 if k == selected_k else -1)
        for k in (selected_k, *other_ks)
        if k in values
    ]
    timeline = Timeline.from_axis(TimeAxis(len(ks), ks))
    return Chart(
        title,
        "by number of clusters",
        f"{title} {describe_extrema(curve, timeline)}.",
        timeline,
        [Layer("series", curve[None], MUTED_COLOUR)],
        compute_scale(curve),
        annotations,
    )
