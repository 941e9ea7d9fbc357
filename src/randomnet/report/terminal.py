"""The summary of clusters, outliers and label changes that commands print to standard error."""

import shutil
import sys
from collections.abc import Mapping

import numpy as np

from randomnet.errors import escape_control_characters
from randomnet.estimators.result import Result, to_cluster_indices
from randomnet.report.statistics import Array, downsample_to_bins, interpolate_short_gaps
from randomnet.report.summary import get_cluster_names
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids, format_percent, format_range, get_channel_name
from randomnet.series.sampling import read_rows, sample_members
from randomnet.series.statistics import (
    compute_nanrange,
    compute_quantiles,
    has_disparate_amplitudes,
    z_normalise,
)

MAX_TABLE_ROWS = 20
_MAX_LIST_ENTRIES = 5
_MAX_SAMPLE_VALUES, _MAX_SAMPLE_PER_CLUSTER = 500_000, 50
_MAX_CHANNELS = 3
_MAX_NAME_LENGTH = 20
_UNICODE_GLYPHS, _ASCII_GLYPHS = "▁▂▃▄▅▆▇█", "_.-=+*#@"


def print_summary(
    data: SeriesCollection, labels: Array, names: Mapping[int, str] | None = None
) -> None:
    """Print each cluster's size, a sparkline of its median and some ids to standard error.

    Parameters
    ----------
    data : SeriesCollection
        Only a sample of each cluster is read.
    labels : array of shape (n_series,)
        Cluster numbers. Series labelled -1 are omitted.
    names : mapping from cluster number to str, optional
    """
    clusters, sizes = np.unique(labels[labels >= 0], return_counts=True)
    if not len(sizes):
        return
    order = np.argsort(-sizes, kind="stable")
    size_ranks = np.append(np.argsort(order), -1)[to_cluster_indices(labels, clusters)]
    clusters, sizes = clusters[order], sizes[order]
    _, n_channels, n_steps = data.values.shape
    n_rows, max_sampled = (
        min(len(sizes), MAX_TABLE_ROWS),
        _MAX_SAMPLE_VALUES // (n_channels * n_steps),
    )
    members = sample_members(size_ranks, n_rows, max_sampled, _MAX_SAMPLE_PER_CLUSTER)
    channels, width = range(min(n_channels, _MAX_CHANNELS)), 24 if n_channels == 1 else 14

    titles = [_escape_text(get_channel_name(data, channel))[:width] for channel in channels]
    median_headers = [f"median {titles[0]}"[:width], "range"] if n_channels == 1 else titles
    table = [["cluster", "series", "share", *median_headers, "such as"]]
    for rank, rows in enumerate(members):
        sample = read_rows(data.values, rows)
        sparklines = [_render_sparkline(sample[:, channel], width) for channel in channels]
        table.append(
            [
                str(clusters[rank]),
                f"{sizes[rank]:,}",
                format_percent(sizes[rank] / len(labels)),
                *(sparklines[0] if n_channels == 1 else [line for line, _ in sparklines]),
                _escape_text(", ".join(format_ids(data, rows[:3]))),
            ]
        )
    if names and any(names.values()):
        cells = [_escape_text(names.get(cluster, ""))[:_MAX_NAME_LENGTH] for cluster in clusters]
        for row, cell in zip(table, ["name", *cells], strict=False):
            row.insert(3, cell)
    lines = _align_columns(table)
    if len(omitted_sizes := sizes[MAX_TABLE_ROWS:]):
        lines.append(f"and {len(omitted_sizes):,} more, with {omitted_sizes.sum():,} series in all")
    print("\n".join(lines), file=sys.stderr)


def print_diagnostics(data: SeriesCollection, result: Result) -> None:
    """Print the top outliers, the label changes and the unlabelled count to standard error."""
    lines, scores, n_series = [], result.scores, len(data)
    if scores and (period := scores.reason_formatter.format_period()):
        lines.append(period)
    if scores and len(outliers := np.flatnonzero(scores.odd)):
        order = np.argsort(-scores.outlier_score[outliers], kind="stable")
        rows = outliers[order[:_MAX_LIST_ENTRIES]]
        lines += [f"Warning: {warning}"] if (warning := scores.warning) else []
        suffix = ". The oddest" if len(outliers) > len(rows) else ""
        lines.append(f"Odd: {len(outliers):,} of {n_series:,} series{suffix}:")
        entries = zip(format_ids(data, rows), scores.reason[rows], strict=True)
        lines += [f"  {series_id}: {reason}" for series_id, reason in entries]
    elif scores and result.n_clusters:
        lines.append("No series is odd.")
    if changes := result.changes:
        lines.append(f"Since the previous labels: {changes}.")
        transitions = list(changes.moves.items())[:_MAX_LIST_ENTRIES]
        names = {key: f" ({name})" for key, name in get_cluster_names(result).items() if name}
        lines += [
            f"  {count:,} from cluster {old}{names.get(old, '')} to {new}{names.get(new, '')}"
            for (old, new), count in transitions
        ]
        if changes.counts["new"] == n_series:
            lines.append("No id is in both. Check that the previous labels are of these series.")
    if count := np.count_nonzero(result.labels < 0):
        lines.append(f"Too little data in {count:,} of {n_series:,} series: their cluster is -1.")
    for line in lines:
        print(_escape_text(line), file=sys.stderr)


def _render_sparkline(series: Array, width: int) -> tuple[str, str]:
    """Return the median as ``width`` glyphs, and its value range as text."""
    glyphs = _UNICODE_GLYPHS if _escape_text(_UNICODE_GLYPHS) == _UNICODE_GLYPHS else _ASCII_GLYPHS
    is_mixed_scale = has_disparate_amplitudes(compute_nanrange(series), series.shape[1])
    series = downsample_to_bins(z_normalise(series) if is_mixed_scale else series, 4 * width)
    quartiles = compute_quantiles(interpolate_short_gaps(series), [0.25, 0.5, 0.75])
    low, median, high = downsample_to_bins(quartiles, width)
    # Scaling to the quartiles keeps a median of pure noise flat.
    bottom, top = np.fmin.reduce(low), np.fmax.reduce(high)
    heights = (median - bottom) / ((top - bottom) or 1) * (len(glyphs) - 1)
    line = "".join(" " if np.isnan(height) else glyphs[round(height)] for height in heights)
    value_range = format_range(np.fmin.reduce(median), np.fmax.reduce(median))
    return line, "sizes vary" if is_mixed_scale else value_range


def _align_columns(table: list[list[str]]) -> list[str]:
    """Right-align three columns, left-align the others, and truncate the last to the terminal."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
    terminal_width = shutil.get_terminal_size((100, 24)).columns
    last_width, lines = max(10, terminal_width - sum(widths) - 2 * len(widths) - 1), []
    for *cells, last_cell in table:
        padded = [
            cell.rjust(width) if column < 3 else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        if len(last_cell) > last_width:
            last_cell = last_cell[: last_width - 3] + "..."
        lines.append("  ".join([*padded, last_cell]))
    return lines


def _escape_text(text: str) -> str:
    """Escape control characters, and replace those that standard error cannot encode with "?"."""
    encoding = getattr(sys.stderr, "encoding", None) or "utf-8"
    return escape_control_characters(text).encode(encoding, "replace").decode(encoding)
