"""The report's plots as Matplotlib figures. They leave pyplot and ``rcParams`` untouched."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from randomnet.clustering.hierarchy import Linkage
from randomnet.errors import InputError, Parameter
from randomnet.estimators.result import Result
from randomnet.report.charts import build_cluster_charts
from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.report.dendrogram import (
    build_dendrogram,
    choose_leaf_count,
    number_groups,
)
from randomnet.report.drawing import draw_chart, draw_dendrogram, draw_map
from randomnet.report.embedding import compute_embedding, compute_row_features, select_map_rows
from randomnet.report.k_selection import build_k_charts
from randomnet.report.summary import format_cluster_label, get_cluster_names
from randomnet.report.validation import resolve_collection, resolve_result
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids
from randomnet.series.subset import resolve_channels
from randomnet.validation import check_count


class _NotebookFigure(Figure):
    """Jupyter displays a base Figure only after pyplot has initialised its backend."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def plot_clusters(data: Any, model: Any, channels: Sequence[str | int] | None = None) -> Figure:
    """Plot each cluster's median, its middle 50% and 80%, and its most typical series.

    Parameters
    ----------
    data : array, list of arrays, data frame or SeriesCollection
        The training data. Only a sample of a large cluster is read.
    model : fitted estimator, or array of shape (n_series,)
        Plain labels, such as ``model.cut(6)``, are integers or names.
    channels : sequence of names or indices, optional
        By default, up to six: those in which the clusters differ most.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> from randomnet import RandomNet
    >>> series = np.random.default_rng(0).normal(size=(20, 30)).cumsum(axis=1)
    >>> len(plot_clusters(series, RandomNet(3).fit(series)).axes)
    3
    """
    summaries = ClusterSummaries(data, resolve_result(model))
    if channels is None:
        panels = summaries.select_panels()
    else:
        indices = resolve_channels(summaries.data.channels, summaries.n_channels, channels)
        panels = [panel for channel in indices for panel in summaries.list_channel_panels(channel)]
    panels, k = summaries.align_panels(panels), summaries.n_clusters
    n_columns = len(panels) if len(panels) > 1 else min(k, 2 if k == 4 else 3)
    n_rows = -(-k * len(panels) // n_columns)
    figure = _NotebookFigure((4.2 * n_columns, 2.7 * n_rows), layout="constrained")
    grid = figure.add_gridspec(n_rows, n_columns)
    panel_charts = [build_cluster_charts(summaries, panel)[0] for panel in panels]
    for cluster, size in enumerate(summaries.cluster_sizes):
        exemplar_ids = format_ids(summaries.data, summaries.exemplar_rows[cluster][:1])
        heading = f"{summaries.format_heading(cluster)}: {size:,} series"
        heading = ", like ".join([heading, *exemplar_ids])
        for index, charts in enumerate(panel_charts):
            axes = figure.add_subplot(grid[cluster * len(panels) + index])
            draw_chart(axes, charts[cluster], "" if index else heading)
    return figure


def plot_map(data: Any, model: Any) -> Figure:
    """Plot a sample of the series as points of a 2-D t-SNE embedding of their features.

    Parameters
    ----------
    data : array, list of arrays, data frame or SeriesCollection
        The training data.
    model : fitted estimator, or array of shape (n_series,)
        Plain labels, such as ``model.cut(6)``, are integers or names.

    Returns
    -------
    matplotlib.figure.Figure
    """
    result = resolve_result(model)
    collection = resolve_collection(data, result)
    rows = select_map_rows(collection, result)
    points = compute_embedding(compute_row_features(collection, result, rows))
    figure = _NotebookFigure((6, 5), layout="constrained")
    draw_map(figure.add_subplot(), points, result.clusters[rows], get_cluster_names(result))
    return figure


def plot_k(model: Any) -> Figure:
    """Plot the score that selected the number of clusters, and the elbow curve.

    Parameters
    ----------
    model : RandomNet
        Fitted with ``n_clusters="auto"``.

    Returns
    -------
    matplotlib.figure.Figure
    """
    result = resolve_result(model)
    if not result.has_k_scores:
        raise InputError(
            t"This model did not compare numbers of clusters. Fit RandomNet with "
            t"{Parameter('n_clusters', 'auto')} on at least four distinct series."
        )
    figure = _NotebookFigure((9, 3.2), layout="constrained")
    for index, chart in enumerate(build_k_charts(result), 1):
        draw_chart(figure.add_subplot(1, 2, index), chart)
    return figure


def plot_tree(model: Any, n_leaves: int | None = None, *, data: Any = None) -> Figure:
    """Plot the dendrogram of the clusters' merges into coarser groups and splits into finer ones.

    Each split is drawn at the fraction of the features' variance that is explained after it, and a
    dashed line crosses the fitted clusters. A long branch is a distinct group.

    Parameters
    ----------
    model : RandomNet or LSTMClusterer
    n_leaves : int, optional
        By default twice the fitted number of clusters, and at least 12; with up to 30 series, one
        for each. The leaves are numbered as in ``model.cut(n_leaves)``.
    data : array, list of arrays, data frame or SeriesCollection, optional
        The training data, whose ids name the leaves of single series. A model that was just
        fitted on up to 100 series does not need it.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> from randomnet import RandomNet
    >>> series = np.random.default_rng(0).normal(size=(20, 30)).cumsum(axis=1)
    >>> len(plot_tree(RandomNet(3).fit(series), 5).axes[0].get_yticks())
    5
    """
    result = resolve_result(model)
    if result.tree is None:
        raise InputError("model has no cluster tree. Pass a fitted RandomNet or LSTMClusterer.")
    k = result.n_clusters
    if n_leaves is not None:
        check_count("n_leaves", n_leaves)
        if n_leaves < k:
            raise InputError(f"n_leaves must be at least the model's {k} clusters; got {n_leaves}.")
    collection = None if data is None else resolve_collection(data, result)
    dendrogram = build_dendrogram(result, n_leaves or choose_leaf_count(result))
    linkage, n_leaves = dendrogram.linkage, len(dendrogram.leaf_order)
    groups = number_groups(result, linkage, n_leaves)
    leaf_labels = [
        f"{groups[leaf]}: " * (n_leaves > k) + _format_leaf(result, linkage, leaf, collection)
        for leaf in dendrogram.leaf_order
    ]
    figure = _NotebookFigure((7, 1.2 + 0.2 * min(n_leaves, 100)), layout="constrained")
    draw_dendrogram(figure.add_subplot(), dendrogram, leaf_labels)
    return figure


def _format_leaf(result: Result, linkage: Linkage, leaf: int, data: SeriesCollection | None) -> str:
    """Name a leaf by its size, or by its id if it is a single series whose id is known."""
    label, size = format_cluster_label(result, linkage.clusters[leaf]), linkage.sizes[leaf]
    if size != 1 or (data is None and not result.series_ids):
        return f"{size:,} series of {label}"
    row = int(np.argmax(linkage.labels == leaf))
    return f"{result.series_ids[row] if data is None else format_ids(data, [row])[0]} in {label}"
