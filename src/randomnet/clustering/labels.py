"""Operations on cluster labels: means, repair, ordering by size, and exemplars."""

from typing import TYPE_CHECKING

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.series.statistics import compute_quantiles

if TYPE_CHECKING:  # It loads Polars.
    from randomnet.io.tables.previous import PreviousLabels

EXEMPLAR_COUNT = 3
MAX_EXEMPLAR_CANDIDATES = 100


def compute_cluster_means(
    points: Float32Array, labels: Int64Array, n_clusters: int
) -> Float32Array:
    """Return the means, of shape (n_clusters, n_features). An empty cluster's mean is 0."""
    one_hot = (labels == np.arange(n_clusters)[:, None]).astype(np.float32)
    means: Float32Array = one_hot @ points / np.maximum(one_hot.sum(axis=1, keepdims=True), 1)
    return means


def repair_labels(labels: Int64Array, first_rows: Int64Array, n_clusters: int) -> Int64Array:
    """Give duplicates the same label, and each empty cluster a member.

    ``first_rows`` holds the index of each series' first occurrence. The member is taken from the
    cluster with the most distinct series.
    """
    labels = labels.copy()
    distinct_rows = np.flatnonzero(first_rows == np.arange(len(first_rows)))
    sizes = np.bincount(labels[distinct_rows], minlength=n_clusters)
    for empty_cluster in np.flatnonzero(sizes == 0):
        largest_cluster = np.bincount(labels[distinct_rows]).argmax()
        labels[distinct_rows[labels[distinct_rows] == largest_cluster][-1]] = empty_cluster
    return labels[first_rows]


def sort_clusters_by_size(labels: Int64Array, n_clusters: int) -> tuple[Int64Array, Int64Array]:
    """Renumber by descending size, keeping -1. Also return each new cluster's old number."""
    order = np.argsort(-np.bincount(labels + 1, minlength=n_clusters + 1)[1:], kind="stable")
    return np.append(np.argsort(order), -1)[labels], order


def number_clusters(
    labels: Int64Array, n_clusters: int, previous: PreviousLabels | None
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Number the clusters by descending size, or by a maximum matching with ``previous``.

    Returns
    -------
    labels : array of shape (n_series,)
    cluster_numbers : array of shape (n_clusters,)
        Ascending. A cluster without a match gets a number above all previous ones.
    order : array of shape (n_clusters,)
        The input's label for each of ``cluster_numbers``.
    """
    labels, order = sort_clusters_by_size(labels, n_clusters)
    if previous is None:
        return labels, np.arange(n_clusters), order
    from scipy.optimize import linear_sum_assignment

    is_in_both = previous.is_matched & (previous.clusters >= 0) & (labels >= 0)
    previous_numbers, columns = np.unique(previous.clusters[is_in_both], return_inverse=True)
    overlaps = np.zeros((n_clusters, len(previous_numbers)))
    np.add.at(overlaps, (labels[is_in_both], columns), 1)
    rows, columns = linear_sum_assignment(overlaps, maximize=True)
    numbers = np.full(n_clusters, -1)
    numbers[rows] = np.where(overlaps[rows, columns] > 0, previous_numbers[columns], -1)
    used = np.r_[-1, previous.clusters, previous.unmatched_rows["cluster"].to_numpy()]
    numbers[numbers < 0] = used.max() + 1 + np.arange(np.count_nonzero(numbers < 0))
    return np.append(numbers, -1)[labels], np.sort(numbers), order[np.argsort(numbers)]


def find_exemplars(
    features: Float32Array,
    curves: Float32Array,
    labels: Int64Array,
    n_clusters: int,
    moments: Float64Array | None = None,
) -> list[Int64Array]:
    """Among the members nearest to each centroid, find those nearest to the mean curve.

    Parameters
    ----------
    features : array of shape (n_series, n_features)
    curves : array of shape (n_series, n_channels, n_steps)
    labels : array of shape (n_series,)
        A series with the label -1 is ignored.
    n_clusters : int
    moments : array of shape (n_series, n_channels, 2), optional
        Raw means and standard deviations, in units that are at most a small deviation. Their
        distance from the cluster's medians counts too, because ``curves`` may be z-normalised.

    Returns
    -------
    list of arrays
        For each cluster, the indices of up to ``EXEMPLAR_COUNT`` members, the best first.
    """
    centroids = compute_cluster_means(features, labels, n_clusters)
    dot_products = (features @ centroids.T)[np.arange(len(labels)), labels]
    order = np.argsort(np.einsum("ij,ij->i", features, features) - 2 * dot_products, kind="stable")
    curves = curves.reshape(len(curves), -1)
    exemplars = []
    for cluster, mean_curve in enumerate(compute_cluster_means(curves, labels, n_clusters)):
        members = order[labels[order] == cluster]
        candidates = members[: min(max(EXEMPLAR_COUNT, len(members) // 2), MAX_EXEMPLAR_CANDIDATES)]
        squared_errors = ((curves[candidates] - mean_curve) ** 2).mean(axis=1)
        if moments is not None:
            medians = compute_quantiles(moments[members], [0.5])[0]
            offsets = (moments[candidates] - medians) / np.maximum(medians[:, 1:], 1)
            squared_errors = squared_errors + np.nansum(offsets**2, axis=(1, 2)) / len(medians)
        exemplars.append(candidates[np.argsort(squared_errors, kind="stable")[:EXEMPLAR_COUNT]])
    return exemplars
