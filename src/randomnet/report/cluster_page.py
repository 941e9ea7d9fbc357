"""The template context of cluster_page.html. It holds only plain values and report records."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from randomnet.report.attributes import (
    collect_attributes,
    compute_mutual_information,
    count_by_category,
    find_marked_days,
)
from randomnet.report.charts import MAX_CURVE_POINTS, build_cluster_charts
from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.report.colours import format_colour_style
from randomnet.report.comovement import build_common_movement_chart, compute_comovement
from randomnet.report.dendrogram import (
    build_dendrogram,
    choose_leaf_count,
    describe_adjacent_cuts,
    number_groups,
)
from randomnet.report.descriptions import describe_each_cluster
from randomnet.report.disclosure import redact_collection
from randomnet.report.embedded_series import EmbeddedSeries, get_source_panel, rank_outliers
from randomnet.report.embedding import compute_embedding, iter_label_anchors, select_map_rows
from randomnet.report.facts import Fact, Statement
from randomnet.report.k_selection import build_k_charts, get_k_scores, list_k_candidates
from randomnet.report.leaders import Leader, find_leaders
from randomnet.report.outlier_charts import build_outlier_chart, locate_anomalies
from randomnet.report.payload import (
    ChartReference,
    PayloadBuilder,
    compress_json,
    format_sparkline_path,
)
from randomnet.report.representative_section import build_representative_section
from randomnet.report.sentences import compare_with_rest
from randomnet.report.statistics import (
    Array,
    compute_column_medians,
    impute_by_median_change,
    interpolate_short_gaps,
)
from randomnet.report.summary import get_cluster_names
from randomnet.report.summary_table import ClusterStatistics
from randomnet.series.formatting import format_ids, format_range, get_channel_name
from randomnet.series.periods import detect_calendar

_MAX_LIST_ENTRIES, _MAX_OUTLIER_CHARTS, _MAX_TRANSITIONS = 8, 12, 20
_MAX_MATRIX_SIZE, _MAX_LEAVES = 20, 60
_MAX_TABLES, _MAX_BARS, _MAX_BAR_SEGMENTS = 6, 24, 20
# The viewer's panel count is this budget divided by n_clusters, within these limits.
_VIEWER_CHART_BUDGET, _MIN_VIEWER_PANELS, _MAX_VIEWER_PANELS = 400, 6, 64
# The approximate total of points per curve, over the charts of all cards.
_CARD_POINT_BUDGET = 30_000

type Context = dict[str, Any]


class SeriesEntry(NamedTuple):
    row: int
    id: str
    cluster: int
    sparkline: str
    description: str  # Its attribute values, or else its value range.


class ClusterCard(NamedTuple):
    cluster: int
    heading: str
    size: int
    n_sampled: int
    charts: list[ChartReference]
    differences: list[Statement]
    rest_facts: list[Statement]
    attribute_facts: list[Fact]
    exemplars: list[SeriesEntry]
    leads_with_attributes: bool = False
    leaders: Sequence[tuple[SeriesEntry, Leader]] = ()  # If the members are out of step.


class ClusterPageBuilder:
    """Builds the context of each section, and the payload of charts that they share."""

    def __init__(self, summaries: ClusterSummaries, named_attributes: Sequence[str] = ()) -> None:
        self.summaries, self.result = summaries, summaries.result
        self.data = redact_collection(summaries.data, named_attributes)
        self.payload, self.panels = (
            PayloadBuilder(),
            summaries.align_panels(summaries.select_panels()),
        )
        self.channels, k = sorted({panel.channel for panel in self.panels}), summaries.n_clusters
        n_points = _CARD_POINT_BUDGET / k / len(self.panels)
        self.n_points = int(np.clip(n_points, 150, MAX_CURVE_POINTS))
        n_panels = max(_VIEWER_CHART_BUDGET // k, min(summaries.n_channels, _MIN_VIEWER_PANELS))
        self.viewer_panels = summaries.select_panels(min(n_panels, _MAX_VIEWER_PANELS))
        self.charts, self.overlays, log_floors = {}, {}, {}
        # The viewer shows a series as it is, so its bands are not aligned.
        for panel in dict.fromkeys([*self.viewer_panels, *self.panels]):
            charts, self.overlays[panel] = build_cluster_charts(summaries, panel)
            self.charts[panel] = [self.payload.add_chart(chart, self.n_points) for chart in charts]
            floors = filter(None, (chart.scale.log_floor for chart in charts))
            if panel in self.viewer_panels:
                log_floors[panel] = min(floors, default=0)

        result = self.result
        self.outlier_rows, self.map_rows = rank_outliers(result), select_map_rows(self.data, result)
        self.unlabelled_rows = np.flatnonzero(result.labels < 0)[:_MAX_LIST_ENTRIES]
        self.uncertain_rows = self.moved_rows = np.empty(0, int)
        if result.scores and k > 1:
            rows = np.argsort(result.scores.confidence, kind="stable")[:_MAX_LIST_ENTRIES]
            self.uncertain_rows = rows[result.labels[rows] >= 0]
        if result.changes:
            self.moved_rows = np.flatnonzero(result.changes.moved)[:_MAX_LIST_ENTRIES]
        linked = [self.map_rows, self.outlier_rows[:_MAX_OUTLIER_CHARTS], *summaries.exemplar_rows]
        linked += [self.unlabelled_rows, self.uncertain_rows, self.moved_rows]
        self.leaders = [find_leaders(summaries, cluster) for cluster in range(k)]
        linked += [np.array([leader.row for leader in leaders], int) for leaders in self.leaders]
        self.embedded = EmbeddedSeries(summaries, log_floors, np.unique(np.concatenate(linked)))
        self.calendar = detect_calendar(self.data.id_table)
        # Names of holidays are withheld as rare values, so the marks come from the full table.
        self.marked_days = find_marked_days(summaries.data, self.calendar) if self.calendar else {}
        self.dendrogram = None
        if result.tree and result.structure != "none":
            n_leaves = max(k + 1, min(choose_leaf_count(result), _MAX_LEAVES))
            self.dendrogram = build_dendrogram(result, n_leaves)
        self.attributes = collect_attributes(self.data, self.calendar)
        self.comovement = None
        if summaries.shows_movement:
            self.comovement = compute_comovement(summaries, self.channels[0])

    @property
    def branches(self) -> Array | None:
        """Each series' leaf in the tree, for ``serialize_member_table``."""
        return self.dendrogram.linkage.labels if self.dendrogram else None

    def build_context(self) -> Context:
        """Build every section. Call this once, because sections add to the payload."""
        summaries, result, timeline = self.summaries, self.result, self.summaries.timeline
        has_times = timeline.kind not in ("steps", "shares")
        notes = [chart.note for panel in self.panels for chart in self.charts[panel]]
        list_panel = self.panels[0]._replace(units="values", aggregation=summaries.aggregations[0])
        confidences = result.scores.confidence[self.uncertain_rows] if result.scores else ()
        return {
            "method": result.method,
            "comparison": result.comparison,
            "input_details": self.data.reading,
            "shape": self.data.values.shape,
            "time_range": f"{timeline.format_step(0)} to {timeline.format_step(-1)}"
            if has_times
            else "",
            "time_zone": timeline.axis.zone_name,
            "is_stretched": timeline.kind == "shares",
            "has_scores": bool(result.scores),
            "warning": result.scores.warning if result.scores else "",
            "period": result.scores.reason_formatter.format_period() if result.scores else "",
            "names": get_cluster_names(result),
            "shape_channels": [get_channel_name(self.data, channel) for channel in result.by_shape],
            "panels": self.panels,
            "is_imputed": any("gaps" in note for note in notes),
            "n_card_channels": len(self.channels),
            "n_viewer_channels": len({panel.channel for panel in self.viewer_panels}),
            "sparkline_title": summaries.format_title(list_panel),
            "overlays": self._build_overlays(),
            "cards": self._build_cards(),
            "comovement": self._build_comovement(),
            "tables": self._build_attribute_tables(),
            "calendar": self.calendar,
            "marked_day_names": list(self.marked_days),
            "statistics": ClusterStatistics(summaries).format_columns()
            if summaries.n_clusters > 1
            else [],
            "representatives": build_representative_section(result, self.payload),
            "has_increments": bool(self.data.counter_channels),
            "map": self._build_map(),
            "k_selection": self._build_k_selection(),
            "tree": self._build_tree(),
            "outliers": self._build_outliers(),
            "n_outliers": len(self.outlier_rows),
            "unlabelled": self._build_entries(self.unlabelled_rows),
            "n_unlabelled": np.count_nonzero(result.labels < 0),
            "uncertain": list(
                zip(self._build_entries(self.uncertain_rows), confidences, strict=True)
            ),
            "size_drift": self._build_size_drift(),
            "changes": self._build_changes(),
            "n_embedded": len(self.embedded.rows),
            "n_neighbour_candidates": self.embedded.n_neighbour_candidates,
            "viewer_payload": self._serialize_viewer(),
            **self.payload.serialize_payload(),
        }

    def _build_entries(self, rows: Array) -> list[SeriesEntry]:
        series = self.summaries.read_series(rows)[:, self.channels[0]]
        curves = self.summaries.aggregations[0].aggregate_series(series)
        id_columns = [] if self.data.id_table is None else self.data.id_table.columns
        attributes = [
            attribute
            for attribute in self.attributes
            if attribute.kind == "text" and attribute.name not in id_columns
        ][:2]
        entries, ids = [], format_ids(self.data, rows)
        for row, series_id, values, curve in zip(rows.tolist(), ids, series, curves, strict=True):
            cluster = int(self.result.clusters[row])
            description = " · ".join(
                text
                for attribute in attributes
                if cluster >= 0 and (text := attribute.format_value(row))
            ) or format_range(np.fmin.reduce(values), np.fmax.reduce(values))
            sparkline = format_sparkline_path(curve, self.n_points // 4)
            entries.append(SeriesEntry(row, series_id, cluster, sparkline, description))
        return entries

    def _build_overlays(self) -> list[ChartReference]:
        """Add the overlay charts of up to three panels, taken round-robin from the channels."""
        channels, k = [panel.channel for panel in self.panels], self.summaries.n_clusters
        ranks = [channels[:index].count(channel) for index, channel in enumerate(channels)]
        count = 0 if k == 1 else 3 if k <= 6 else 2
        panels = [self.panels[index] for index in sorted(np.argsort(ranks, kind="stable")[:count])]
        return [self.payload.add_chart(self.overlays[panel], self.n_points) for panel in panels]

    def _build_cards(self) -> list[ClusterCard]:
        summaries, k = self.summaries, self.summaries.n_clusters
        descriptions = describe_each_cluster(
            summaries, self.channels, self.attributes, self.comovement
        )
        exemplars = iter(self._build_entries(np.concatenate(summaries.exemplar_rows)))
        return [
            ClusterCard(
                summaries.cluster_numbers[cluster],
                summaries.format_heading(cluster),
                int(summaries.cluster_sizes[cluster]),
                int(summaries.sample_counts[cluster]),
                [self.charts[panel][cluster] for panel in self.panels],
                descriptions[cluster].differences,
                compare_with_rest(summaries, self.channels, cluster),
                descriptions[cluster].attribute_facts,
                [next(exemplars) for _ in summaries.exemplar_rows[cluster]],
                descriptions[cluster].leads_with_attributes,
                self._build_leaders(self.leaders[cluster]),
            )
            for cluster in range(k)
        ]

    def _build_leaders(self, leaders: Sequence[Leader]) -> list[tuple[SeriesEntry, Leader]]:
        rows = np.array([leader.row for leader in leaders], int)
        return list(zip(self._build_entries(rows), leaders, strict=True)) if leaders else []

    def _build_comovement(self) -> Context | None:
        if self.comovement is None:
            return None
        largest = _select_largest(self.summaries.cluster_sizes, _MAX_MATRIX_SIZE)
        matrix = self.comovement.correlations[np.ix_(largest, largest)]
        chart = build_common_movement_chart(self.summaries, self.comovement.channel)
        return {
            "chart": self.payload.add_chart(chart),
            "clusters": self.result.numbers[largest].tolist(),
            "matrix": matrix.tolist(),
            "max_magnitude": max(float(np.nan_to_num(abs(matrix)).max()), 0.1),
        }

    def _build_attribute_tables(self) -> list[Context]:
        """Build stacked bars of clusters by category, by descending mutual information."""
        cluster_numbers, k = self.summaries.cluster_numbers, self.summaries.n_clusters
        tables: list[Context] = []
        for name, categories, codes, kind in self.attributes if k > 1 else ():
            counts = count_by_category(codes, len(categories), self.result.labels, k)[:-1]
            totals, bars = counts.sum(axis=1), []
            order = _select_largest(totals, min(_MAX_BARS, int(np.count_nonzero(totals))))
            if kind == "text":  # Unordered categories are grouped by their modal cluster.
                order = order[np.argsort(counts[order].argmax(axis=1), kind="stable")]
            for code in order:
                largest = _select_largest(counts[code], _MAX_BAR_SEGMENTS).tolist()
                segments = [(cluster_numbers[index], int(counts[code, index])) for index in largest]
                # The remaining clusters share one segment, as cluster -1.
                segments.append((-1, int(totals[code] - counts[code, largest].sum())))
                segments = [(cluster, count) for cluster, count in segments if count]
                bars.append((categories[code], int(totals[code]), segments))
            n_hidden, score = (
                np.count_nonzero(totals) - len(bars),
                compute_mutual_information(counts),
            )
            tables.append({"name": name, "bars": bars, "n_hidden": n_hidden, "score": score})
        return sorted(tables, key=lambda table: -table["score"])[:_MAX_TABLES]

    def _build_map(self) -> Context:
        rows, clusters = self.map_rows, self.result.clusters[self.map_rows]
        features = self.embedded.features[np.searchsorted(self.embedded.labelled_rows, rows)]
        points = compute_embedding(features)
        points = points - points.min(axis=0)
        ranges = points.max(axis=0)
        points = np.where(ranges > 0, points / np.where(ranges > 0, ranges, 1), 0.5)
        points = np.round(points.astype(float) * [920, -720] + [40, 760], 1)  # To the SVG viewBox.
        columns = rows.tolist(), format_ids(self.data, rows), clusters.tolist(), points.tolist()
        anchors = iter_label_anchors(points, clusters)
        return {
            "points": list(zip(*columns, strict=True)),
            "anchors": [(cluster, *point.tolist()) for cluster, point in anchors],
        }

    def _build_k_selection(self) -> Context | None:
        if not self.result.has_k_scores:
            return None
        return {
            "candidates": list_k_candidates(self.result),
            "scored_ks": sorted(get_k_scores(self.result)),
            "charts": [self.payload.add_chart(chart) for chart in build_k_charts(self.result)],
        }

    def _build_tree(self) -> Context | None:
        summaries = self.summaries
        if (dendrogram := self.dendrogram) is None:
            return None
        linkage, leaves = dendrogram.linkage, []
        curves = interpolate_short_gaps(summaries.transform_sample(self.panels[0]))
        sample_leaves = linkage.labels[summaries.sample_rows]
        for leaf in dendrogram.leaf_order:
            median = compute_column_medians(impute_by_median_change(curves[sample_leaves == leaf]))
            cluster = summaries.cluster_numbers[linkage.clusters[leaf]]
            leaves.append((cluster, linkage.sizes[leaf].item(), format_sparkline_path(median, 60)))
        return {
            "layout": dendrogram,
            "leaves": leaves,
            "leaf_groups": number_groups(self.result, linkage, len(leaves))[
                dendrogram.leaf_order
            ].tolist(),
            "leaf_ids": [
                format_ids(self.data, np.flatnonzero(linkage.labels == leaf))[0]
                if linkage.sizes[leaf] == 1
                else ""
                for leaf in dendrogram.leaf_order
            ],
            "group_counts": self._list_group_counts(),
            "cuts": list(describe_adjacent_cuts(self.result, linkage)),
            "explained_variance": linkage.explained_variance[-1],
        }

    def _list_group_counts(self) -> list[int]:
        """List the cuts of the tree that the page can open."""
        n_leaves = len(self.dendrogram.leaf_order) if self.dendrogram else 0
        return list(range(max(2, n_leaves - _MAX_LEAVES), n_leaves + 1))

    def _serialize_cuts(self) -> Context | None:
        if self.dendrogram is None:
            return None
        linkage = self.dendrogram.linkage
        return {
            "sizes": linkage.sizes.tolist(),
            "clusters": self.result.numbers[linkage.clusters].tolist(),
            "groups": {
                count: number_groups(self.result, linkage, count).tolist()
                for count in self._list_group_counts()
            },
        }

    def _build_outliers(self) -> list[Context]:
        if (scores := self.result.scores) is None:
            return []
        rows = self.outlier_rows[:_MAX_OUTLIER_CHARTS]
        anomalies = locate_anomalies(self.summaries, rows)
        return [
            {
                "row": anomaly.row,
                "id": series_id,
                "cluster": self.result.clusters[anomaly.row],
                "score": float(scores.outlier_score[anomaly.row]),
                "reason": scores.reason[anomaly.row],
                "chart": self.payload.add_chart(build_outlier_chart(self.summaries, anomaly)),
            }
            for anomaly, series_id in zip(anomalies, format_ids(self.data, rows), strict=True)
        ]

    def _build_size_drift(self) -> list[tuple[int, float, float, int]]:
        """For an assignment, list (cluster, training fraction, current fraction, current size)."""
        summaries, training_sizes = self.summaries, self.result.training_sizes or {}
        sizes = dict(zip(summaries.cluster_numbers, summaries.cluster_sizes.tolist(), strict=True))
        n_training, n_current = sum(training_sizes.values()), sum(sizes.values())
        return [
            (cluster, size / n_training, sizes.get(cluster, 0) / n_current, sizes.get(cluster, 0))
            for cluster, size in training_sizes.items()
        ]

    def _build_changes(self) -> Context | None:
        if not (changes := self.result.changes):
            return None
        previous_clusters = changes.previous.clusters[self.moved_rows]
        entries = self._build_entries(self.moved_rows)
        return {
            "summary": str(changes),
            "transitions": list(changes.moves.items())[:_MAX_TRANSITIONS],
            "n_moved": changes.counts["moved"],
            "moved": list(zip(entries, previous_clusters, strict=True)),
        }

    def _serialize_viewer(self) -> str:
        """Serialise the data that viewer.js needs to show any embedded series."""
        source_panels, names = list(self.embedded.log_floors), get_cluster_names(self.result)
        outlier_rows = np.intersect1d(self.outlier_rows, self.embedded.rows)
        viewer = self.embedded.add_to_payload(self.payload) | {
            "panels": [
                {
                    "channel": panel.channel,
                    "cycle": panel.aggregation.cycle,
                    "isShape": panel.units == "shape",
                    "source": source_panels.index(get_source_panel(panel)),
                    "charts": [chart.chart_index for chart in self.charts[panel]],
                }
                for panel in self.viewer_panels
            ],
            "clusters": [
                (cluster, name, format_colour_style(cluster))
                for cluster, name in (*names.items(), (-1, ""))
            ],
            "anomalies": {
                anomaly.row: (anomaly.channel, anomaly.cycle, anomaly.interval)
                for anomaly in locate_anomalies(self.summaries, outlier_rows)
            },
            "nValues": int(np.prod(self.data.values.shape[1:])),
            "calendar": self.calendar and (self.calendar.column, self.calendar.period),
            "markedDays": list(self.marked_days.items()),
            "cuts": self._serialize_cuts(),
            "examples": [
                (row, name)
                for row in self.result.example_rows
                if (name := names.get(self.result.clusters[row]))
            ],
        }
        return compress_json(viewer)


def _select_largest(counts: Array, max_count: int) -> Array:
    """Return the indices of the ``max_count`` largest counts, in ascending order of index."""
    return np.sort(np.argsort(-counts, kind="stable")[:max_count])
