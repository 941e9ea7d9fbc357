"""The two pages of a review: the one with the controls, and the full report."""

from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from randomnet._typing import Int64Array
from randomnet.estimators.result import build_result
from randomnet.model import Clustering
from randomnet.report.charts import Chart, build_cluster_charts
from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.report.page import load_template, render_cluster_page
from randomnet.report.payload import PayloadBuilder, format_sparkline_path
from randomnet.report.summary import get_cluster_names
from randomnet.report.validation import resolve_result
from randomnet.review.actions import MAX_NAME_LENGTH
from randomnet.review.charts import overlay_series
from randomnet.review.session import Session
from randomnet.series.formatting import format_ids

_MAX_PANELS, _MAX_ATTRIBUTES, _MAX_TRANSITIONS, _MAX_MOVED_SERIES = 2, 6, 6, 6
_MAX_WIDE_CARDS = 4  # More cards show one panel each, so that they can be compared on one screen.
_CURVE_POINT_COUNT, _SPARKLINE_POINT_COUNT = 300, 60

type Context = dict[str, Any]


class _Grouping(NamedTuple):
    """What the page shows of one clustering, beside the others."""

    comparison: str
    sizes: list[tuple[int, int]]  # (cluster number, series count)
    medians: Chart


class PageRenderer:
    """Renders a session's current state. It caches what no action changes."""

    def __init__(self, session: Session) -> None:
        self.session, self.history = session, session.history
        self._template = load_template("review.html", "randomnet.review")

    def render_review(self, error: str = "") -> str:
        """Render the page with the question, the edit controls and the other groupings."""
        session, history, payload = self.session, self.history, PayloadBuilder()
        summaries = self._summarise_clustering(history.clustering)
        result, panels = summaries.result, summaries.select_panels(_MAX_PANELS)
        panel_charts, overlays = zip(
            *(build_cluster_charts(summaries, panel) for panel in panels), strict=True
        )

        def add_charts(*charts: Chart) -> list[Any]:
            return [payload.add_chart(chart, _CURVE_POINT_COUNT) for chart in charts]

        question = None
        if (row := history.suggest_row()) is not None:
            pairs = zip(panels, panel_charts, strict=True)
            charts = [
                overlay_series(summaries, panel, items[result.labels[row]], row)
                for panel, items in pairs
            ]
            question = self._describe_series(row) | {"charts": add_charts(*charts)}
        card_charts = panel_charts if result.n_clusters <= _MAX_WIDE_CARDS else panel_charts[:1]
        cards = [
            {
                "cluster": number,
                "heading": summaries.format_heading(index),
                "size": int(result.sizes[index]),
                "member_row": _find_member_row(history.clustering, number),
                "charts": add_charts(*(items[index] for items in card_charts)),
            }
            for index, number in enumerate(summaries.cluster_numbers)
        ]
        groupings = [_describe_grouping(summaries, overlays[0]), *self._alternatives]
        in_use = [
            history.get_alternative(index) is history.clustering
            for index in range(history.n_alternatives)
        ]
        return self._template.render(
            session=session,
            error=error,
            names=get_cluster_names(result),
            comparison=result.comparison,
            n_series=len(history.data),
            question=question,
            cards=cards,
            groupings=[
                grouping._replace(medians=add_charts(grouping.medians)[0]) for grouping in groupings
            ],
            in_use=in_use,
            changes=self._describe_changes(summaries),
            actions=[(action, format_ids(history.data, action.rows)) for action in history.actions],
            max_name_length=MAX_NAME_LENGTH,
            input_details=history.data.reading,
            size=f"{len(history.data):,} series",
            method=result.method,
            command=session.command,
            **payload.serialize_payload(),
        )

    def render_report(self) -> str:
        """Render the full report, in which naming a series is an action of the review."""
        session, history = self.session, self.history
        template = load_template("live_report.html", "randomnet.review", revision=session.revision)
        result = build_result(history.clustering)
        return render_cluster_page(history.data, result, session.command, (), template)

    @cached_property
    def _alternatives(self) -> list[_Grouping]:
        groupings = []
        for index in range(self.history.n_alternatives):
            summaries = self._summarise_clustering(self.history.get_alternative(index))
            _, medians = build_cluster_charts(summaries, summaries.select_panels(1)[0])
            groupings.append(_describe_grouping(summaries, medians))
        return groupings

    def _summarise_clustering(self, clustering: Clustering) -> ClusterSummaries:
        return ClusterSummaries(self.history.data, resolve_result(build_result(clustering)))

    def _describe_series(self, row: int) -> Context:
        data = self.history.data
        attributes = {} if data.attributes is None else data.attributes.row(row, named=True)
        present = [(name, value) for name, value in attributes.items() if value not in (None, "")]
        return {
            "row": row,
            "id": format_ids(data, [row])[0],
            "cluster": int(self.history.clustering.labels[row]),
            "attributes": present[:_MAX_ATTRIBUTES],
        }

    def _describe_changes(self, summaries: ClusterSummaries) -> Context | None:
        """Describe who moved in the last change."""
        if (earlier := self.session.earlier) is None:
            return None
        current = self.history.clustering
        rows = _find_moved_rows(earlier, current)
        pairs = zip(earlier.labels[rows].tolist(), current.labels[rows].tolist(), strict=True)
        shown, panel = rows[:_MAX_MOVED_SERIES], summaries.select_panels(1)[0]
        moved = []
        for row in shown.tolist():
            series = summaries.read_series(np.array([row]))[:, panel.channel]
            path = format_sparkline_path(
                summaries.transform_series(panel, series)[0], _SPARKLINE_POINT_COUNT
            )
            moved.append(self._describe_series(row) | {"sparkline": path})
        return {
            "n_moved": len(rows),
            "earlier_names": earlier.names_by_number,
            "transitions": Counter(pairs).most_common(_MAX_TRANSITIONS),
            "moved": moved,
        }


def _describe_grouping(summaries: ClusterSummaries, medians: Chart) -> _Grouping:
    sizes = zip(summaries.cluster_numbers, summaries.cluster_sizes.tolist(), strict=True)
    return _Grouping(summaries.result.comparison, list(sizes), medians)


def _find_moved_rows(earlier: Clustering, current: Clustering) -> Int64Array:
    """Compare the labels, except where a named cluster only got another number."""
    numbers = {name: number for number, name in current.names_by_number.items() if name}
    names = earlier.names_by_number
    renumbered = {number: numbers[name] for number, name in names.items() if name in numbers}
    taken = set(earlier.cluster_numbers.tolist()) - renumbered.keys()
    is_moved = earlier.labels != current.labels
    for old, new in renumbered.items():
        is_member = earlier.labels == old
        if new not in taken and is_moved.any():
            is_moved[is_member] = current.labels[is_member] != new
    return np.flatnonzero(is_moved)


def _find_member_row(clustering: Clustering, number: int) -> int:
    """Return a typical member, which is the most likely to stay in the cluster on other data."""
    exemplars = clustering.exemplars[int(np.searchsorted(clustering.cluster_numbers, number))]
    rows = np.r_[exemplars, np.argmax(clustering.labels == number)]
    return int(rows[clustering.labels[rows] == number][0])
