"""The table with a row for each cluster, which ``describe_clusters`` and the page share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from randomnet.analysis.named_statistics import (
    Separation,
    compute_named_statistics,
    compute_separation,
    find_peak_steps,
    unwrap_steps,
)
from randomnet.compute.parallel import limit_blas_threads
from randomnet.preprocessing.resampling import stretch_series
from randomnet.report.attributes import collect_attributes
from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.report.comovement import compute_comovement
from randomnet.report.descriptions import describe_each_cluster
from randomnet.report.disclosure import redact_collection
from randomnet.report.embedding import iter_row_chunks
from randomnet.report.facts import Statement
from randomnet.report.sentences import compare_with_rest
from randomnet.report.statistics import VALUES_PER_BLOCK, Array
from randomnet.report.validation import resolve_result
from randomnet.series.formatting import format_numbers, format_percent, get_channel_name
from randomnet.series.periods import detect_calendar
from randomnet.series.statistics import compute_group_quantiles

if TYPE_CHECKING:
    import polars as pl

# Of a larger collection, the statistics are those of the report's sample.
_MAX_UNSAMPLED_VALUES = 40_000_000
_MAX_PAGE_COLUMNS, _MAX_NAMED_STATISTICS = 8, 3
# A statistic is named as separating from this AUC, or this fraction of its ranks' variance.
_MIN_AUC, _MIN_SEPARATION = 0.75, 0.2


class StatisticColumn(NamedTuple):
    channel: str  # Its name, or "" if the data has one channel.
    statistic: str
    medians: list[Any]  # For each cluster: a number, a formatted time, or None.
    separation: Separation

    @property
    def name(self) -> str:
        return f"{self.channel}_{self.statistic}" if self.channel else self.statistic


class PageColumn(NamedTuple):
    title: str
    separation: float
    cells: list[str]


class ClusterStatistics:
    """The clusters' medians of the named statistics, in ``columns``, channel by channel."""

    def __init__(self, summaries: ClusterSummaries) -> None:
        self.summaries, data, k = summaries, summaries.data, summaries.n_clusters
        # The first cycle, if the page has any: a peak time is then that of a typical day or year.
        self._peak_view = max(summaries.aggregations, key=lambda view: bool(view.cycle))
        is_sampled = np.prod(data.shape) > _MAX_UNSAMPLED_VALUES
        rows = summaries.sample_rows if is_sampled else np.flatnonzero(summaries.result.labels >= 0)
        labels = summaries.result.labels[rows]
        weights = (summaries.cluster_sizes / np.bincount(labels))[labels]
        blocks: Iterable[Array] = iter_row_chunks(data, rows, VALUES_PER_BLOCK)
        if is_sampled and summaries.timeline.kind != "shares":  # The sample is as it was read.
            blocks = np.array_split(
                summaries.sample, min(len(rows), summaries.sample.size // VALUES_PER_BLOCK + 1)
            )
        with limit_blas_threads():
            chunks = list(map(self._compute_chunk, blocks))
        timeline, self.columns = self._peak_view.timeline, []
        n_steps = len(timeline.coordinates)
        is_cyclic = bool(self._peak_view.cycle) or timeline.axis.period is not None
        for channel in range(summaries.n_channels):
            name = get_channel_name(data, channel) if summaries.n_channels > 1 else ""
            for statistic in chunks[0]:
                values = np.concatenate([chunk[statistic][:, channel] for chunk in chunks])
                if statistic == "peak_time" and is_cyclic:  # 23:00 is near 01:00.
                    for cluster in range(k):
                        values[labels == cluster] = unwrap_steps(values[labels == cluster], n_steps)
                medians = compute_group_quantiles(values, labels, k, 0.5).tolist()
                cells: list[Any] = [median if median == median else None for median in medians]
                if statistic == "peak_time":
                    values %= n_steps
                    cells = [
                        None if step is None else timeline.format_step(int(step % n_steps))
                        for step in cells
                    ]
                separation = compute_separation(values, labels, weights, k)
                self.columns.append(StatisticColumn(name, statistic, cells, separation))
        self.ranked_columns = sorted(self.columns, key=lambda column: -column.separation.overall)

    def format_columns(self) -> list[PageColumn]:
        """Format the statistics that best separate the clusters, for the page."""
        page_columns = []
        for channel, statistic, medians, separation in self.ranked_columns[:_MAX_PAGE_COLUMNS]:
            if not (
                separation.overall and (cells := [cell for cell in medians if cell is not None])
            ):
                continue
            if statistic.endswith(("fraction", "factor")):
                cells = list(map(format_percent, cells))
            elif statistic != "peak_time":
                cells = format_numbers(*cells)
            texts, title = iter(cells), statistic.replace("_", " ")
            cells = ["" if median is None else next(texts) for median in medians]
            title = f"{channel}: {title}" if channel else title.capitalize()
            page_columns.append(PageColumn(title, separation.overall, cells))
        return page_columns

    def list_best_separators(self) -> str:
        columns = self.ranked_columns[:_MAX_NAMED_STATISTICS]
        return ", ".join(
            item.name for item in columns if item.separation.overall >= _MIN_SEPARATION
        )

    def list_distinguishing_statistics(self, cluster: int) -> str:
        """Return a phrase such as "high night_fraction, early peak_time"."""
        ranked = sorted(self.columns, key=lambda item: -abs(item.separation.aucs[cluster] - 0.5))
        phrases = []
        for column in ranked[:_MAX_NAMED_STATISTICS]:
            auc = column.separation.aucs[cluster]
            if max(auc, 1 - auc) >= _MIN_AUC:
                words = ("early", "late") if column.statistic == "peak_time" else ("low", "high")
                phrases.append(f"{words[int(auc > 0.5)]} {column.name}")
        return ", ".join(phrases)

    def _compute_chunk(self, chunk: Array) -> dict[str, Array]:
        """Return each statistic of a chunk's series, with shape (n_series, n_channels)."""
        summaries, n_steps = self.summaries, chunk.shape[2]
        statistics = compute_named_statistics(chunk.reshape(-1, n_steps), summaries.data.axis)
        if summaries.timeline.kind == "shares":
            chunk = stretch_series(chunk, n_steps)
        curves = self._peak_view.aggregate_series(chunk.reshape(-1, n_steps))
        statistics["peak_time"] = find_peak_steps(curves)
        return {name: values.reshape(len(chunk), -1) for name, values in statistics.items()}


def build_summary_table(data: Any, model: Any) -> pl.DataFrame:
    """Build the table of ``describe_clusters``. The arguments are as in ``write_report``."""
    import polars as pl

    summaries = ClusterSummaries(data, resolve_result(model))
    result, statistics = summaries.result, ClusterStatistics(summaries)
    clusters = range(summaries.n_clusters)
    columns = [
        pl.Series("cluster", result.numbers),
        *[pl.Series("name", result.names, pl.String).replace("", None)] * any(result.names),
        pl.Series("series_count", result.sizes),
        pl.Series("series_fraction", result.sizes / len(result.labels)),
        pl.Series("description", _list_sentences(summaries), pl.String),
    ]
    for column in statistics.columns:
        dtype = pl.String if column.statistic == "peak_time" else pl.Float64
        columns.append(pl.Series(column.name, column.medians, dtype))
    return pl.DataFrame(columns).with_columns(
        distinguished_by=pl.Series(list(map(statistics.list_distinguishing_statistics, clusters))),
        best_separators=pl.lit(statistics.list_best_separators()),
    )


def _list_sentences(summaries: ClusterSummaries) -> list[str]:
    """Return the first statement of each cluster's card."""
    channels = sorted({panel.channel for panel in summaries.select_panels()})
    data = redact_collection(summaries.data)
    attributes = collect_attributes(data, detect_calendar(data.id_table))
    comovement = compute_comovement(summaries, channels[0]) if summaries.shows_movement else None
    sentences = []
    for cluster, description in enumerate(
        describe_each_cluster(summaries, channels, attributes, comovement)
    ):
        statements = description.differences or compare_with_rest(summaries, channels, cluster)
        if description.leads_with_attributes:
            statements = [Statement("", *description.attribute_facts[0])]
        channel, claim, evidence = statements[0] if statements else ("", "", "")
        sentences.append(f"{channel}: " * bool(channel) + claim + f" ({evidence})" * bool(evidence))
    return sentences
