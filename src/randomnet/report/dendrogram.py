"""Dendrogram layout. A split's x coordinate is the fraction of variance explained after it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from randomnet.clustering.hierarchy import Linkage
from randomnet.estimators.result import Result
from randomnet.report.statistics import Array
from randomnet.report.summary import format_cluster_label

# A tree of up to this many series has a leaf for each.
_MAX_FULL_TREE_SERIES = 30


class Edge(NamedTuple):
    x: list[float]
    y: list[float]  # The leaves are at 0, 1, ...
    cluster: int  # The cluster number, or -1 above the fitted clusters.


class Dendrogram(NamedTuple):
    linkage: Linkage
    leaf_order: Array  # The branch index of each leaf.
    edges: list[Edge]
    cut_x: float  # Where a cut gives the fitted clusters.
    leaf_x: float


def choose_leaf_count(result: Result) -> int:
    n_series = int(result.sizes.sum())
    return n_series if n_series <= _MAX_FULL_TREE_SERIES else max(12, 2 * result.n_clusters)


def number_groups(result: Result, linkage: Linkage, n_groups: int) -> Array:
    """Return each branch's label in ``model.cut(n_groups)``."""
    if n_groups == result.n_clusters:
        return np.asarray(result.numbers[linkage.clusters])
    return linkage.number_branches(n_groups)


def build_dendrogram(result: Result, n_leaves: int) -> Dendrogram:
    """Lay out ``result.tree``, expanded to at most ``n_leaves`` leaves."""
    assert result.tree
    linkage, k = result.tree.build_linkage(n_leaves), result.n_clusters
    leaf_order, split_x = np.array(linkage.leaf_order), linkage.explained_variance.tolist()
    leaf_x = split_x[-1] * 1.05 or 1.0
    # Merge from the leaves to the root, tracking each branch's end point and cluster number.
    x, y = [leaf_x] * len(leaf_order), np.argsort(leaf_order).astype(float).tolist()
    clusters, edges = result.numbers[linkage.clusters].tolist(), []
    for branch in range(len(leaf_order) - 1, 0, -1):
        parent, merge_x = linkage.parents[branch], split_x[branch]
        merge_y = (y[parent] + y[branch]) / 2
        edges += [
            Edge([x[node], merge_x, merge_x], [y[node], y[node], merge_y], clusters[node])
            for node in (parent, branch)
        ]
        x[parent], y[parent] = merge_x, merge_y
        clusters[parent] = clusters[parent] if branch >= k else -1
    edges.append(Edge([x[0], 0], [y[0]] * 2, clusters[0]))
    cut_x = (split_x[k - 1] + [*split_x, leaf_x][k]) / 2
    return Dendrogram(linkage, leaf_order, edges, cut_x, leaf_x)


def describe_adjacent_cuts(result: Result, linkage: Linkage) -> Iterator[str]:
    """Describe the merge that gives k - 1 clusters and the split that gives k + 1."""
    k, parents, clusters = result.n_clusters, linkage.parents, linkage.clusters
    if k > 2:
        merged = sorted(clusters[[k - 1, parents[k - 1]]])
        first, second = (format_cluster_label(result, cluster) for cluster in merged)
        yield f"For {k - 1} groups, {first} joins {second}."
    if len(parents) > k:
        sizes = np.bincount(linkage.find_ancestors(k + 1), linkage.sizes).astype(int)
        yield (
            f"For {k + 1} groups, {format_cluster_label(result, clusters[k])} splits into "
            f"{sizes[parents[k]]:,} and {sizes[k]:,} series."
        )
