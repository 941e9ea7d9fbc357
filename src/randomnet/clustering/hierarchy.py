"""A hierarchy through the fitted clusters: Ward linkage above them, bisecting k-means below."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.clustering.kmeans import fit_kmeans
from randomnet.errors import InputError
from randomnet.validation import MAX_CLUSTERS


class Linkage(NamedTuple):
    """The top of a hierarchy. From k clusters to k + 1, branch k splits from ``parents[k]``.

    So the k clusters are branches 0 to k - 1, and any other branch belongs to its ancestor among
    them.
    """

    parents: Int64Array  # The first is 0.
    explained_variance: Float64Array  # At k - 1, the fraction that k clusters explain.
    clusters: Int64Array  # The fitted cluster that each branch is, or was split from.
    labels: Int64Array  # Each series' branch, or -1.

    @property
    def sizes(self) -> Int64Array:
        return np.bincount(self.labels + 1, minlength=len(self.parents) + 1)[1:]

    @property
    def leaf_order(self) -> list[int]:
        """The order of the branches in which no lines of a dendrogram cross."""
        order = [0]
        for branch, parent in enumerate(self.parents.tolist()[1:], 1):
            order.insert(order.index(parent) + 1, branch)
        return order

    def find_ancestors(self, n_clusters: int) -> Int64Array:
        """Map each branch to its cluster in the cut into ``n_clusters``."""
        return find_ancestors(self.parents, n_clusters)

    def number_branches(self, n_clusters: int) -> Int64Array:
        """As ``find_ancestors``, but with the clusters numbered by descending size."""
        ancestors = self.find_ancestors(n_clusters)
        order = np.argsort(-np.bincount(ancestors, self.sizes), kind="stable")
        return np.argsort(order)[ancestors]


@dataclass(frozen=True, eq=False)
class ClusterTree:
    """A deterministic hierarchy that is built on demand, and only to the requested depth."""

    points: Float32Array  # (n_landmarks, n_features)
    memberships: Float32Array  # (n_landmarks, n_clusters), in the fitted clusters.
    labels: Int64Array  # Each training series' fitted cluster, or -1.
    nearest_landmarks: Int64Array | None  # For each training series. None disables splitting.

    @property
    def n_clusters(self) -> int:
        return int(self.memberships.shape[1])

    def cut(self, n_clusters: int) -> Int64Array:
        """Return the fitted labels for the fitted ``n_clusters``; else labels sorted by size."""
        if n_clusters == self.n_clusters:
            return self.labels.copy()
        linkage = self.build_linkage(n_clusters)
        if (n_leaves := len(linkage.parents)) < n_clusters:
            remedy = f"Ask for at most {n_leaves}."
            if self.nearest_landmarks is None:
                remedy = "Models saved by 0.1.0 give coarser groups only; fit again for finer ones."
            raise InputError(
                f"The tree ends at {n_leaves} clusters, so it cannot be cut into {n_clusters}. "
                + remedy
            )
        return np.append(linkage.number_branches(n_clusters), -1)[linkage.labels]

    def build_linkage(self, max_leaves: int) -> Linkage:
        """Link the fitted clusters, and split them until ``max_leaves`` or until none can split."""
        landmark_labels, n_clusters = self.memberships.argmax(axis=1), self.n_clusters
        points: NDArray[Any] = self.points - self.points.mean(axis=0, dtype=np.float64)
        sizes = np.bincount(landmark_labels, minlength=n_clusters).astype(float) + 1e-9
        sums = [points[landmark_labels == cluster].sum(axis=0) for cluster in range(n_clusters)]
        clusters, parents, gains = compute_ward_linkage(np.array(sums) / sizes[:, None], sizes)
        cluster_to_branch = np.append(np.argsort(clusters), -1)
        landmark_branches = cluster_to_branch[landmark_labels]
        series_branches = cluster_to_branch[self.labels]
        if self.nearest_landmarks is not None and max_leaves > n_clusters:
            n_splits = min(max_leaves, MAX_CLUSTERS) - n_clusters
            for parent, members, gain in islice(_iter_splits(points, landmark_branches), n_splits):
                landmark_branches[members] = len(parents)
                parents.append(parent)
                clusters.append(clusters[parent])
                gains.append(gain)
            # A series whose nearest landmark is in another cluster stays in the larger part.
            is_same_cluster = landmark_labels[self.nearest_landmarks] == self.labels
            nearest_branches = landmark_branches[self.nearest_landmarks]
            series_branches = np.where(is_same_cluster, nearest_branches, series_branches)
        explained_variance = np.cumsum(gains) / (np.vdot(points, points) or 1)
        return Linkage(np.array(parents), explained_variance, np.array(clusters), series_branches)


def find_ancestors(parents: Int64Array, n_clusters: int) -> Int64Array:
    """Map each branch to its nearest ancestor, or itself, among the first ``n_clusters``."""
    ancestors = np.arange(len(parents))
    for branch in range(n_clusters, len(ancestors)):
        ancestors[branch] = ancestors[parents[branch]]
    return ancestors


def compute_ward_linkage(
    means: Float64Array, sizes: Float64Array
) -> tuple[list[int], list[int], list[float]]:
    """Merge clusters agglomeratively by Ward's criterion.

    Parameters
    ----------
    means : array of shape (n_clusters, n_features)
    sizes : array of shape (n_clusters,)

    Returns
    -------
    clusters, parents, gains : lists of length n_clusters
        For each branch, numbered as in ``Linkage``: its row in ``means``, its parent branch, and
        the decrease in the sum of squares when it splits from the parent.
    """
    n_clusters, means, sizes = len(means), means.copy(), sizes.copy()
    is_merged = np.zeros(n_clusters, bool)

    def compute_merge_costs(cluster: int) -> Float64Array:
        squared_distances = ((means - means[cluster]) ** 2).sum(axis=1)
        costs = np.where(is_merged, np.inf, squared_distances / (1 / sizes + 1 / sizes[cluster]))
        costs[cluster] = np.inf
        return costs

    costs, merges = np.array([compute_merge_costs(cluster) for cluster in range(n_clusters)]), []
    for _ in range(n_clusters - 1):
        target, source = pair = sorted(divmod(int(costs.argmin()), n_clusters))
        merges.append((source, target, float(costs[target, source])))
        means[target] = np.average(means[pair], axis=0, weights=sizes[pair])
        sizes[target] += sizes[source]
        is_merged[source], costs[source], costs[:, source] = True, np.inf, np.inf
        costs[target] = costs[:, target] = compute_merge_costs(target)
    clusters, targets, gains = map(list, zip((0, 0, 0.0), *reversed(merges), strict=True))
    return clusters, np.argsort(clusters)[targets].tolist(), gains


def _iter_splits(
    points: Float64Array, branches: Int64Array
) -> Iterator[tuple[int, Int64Array, float]]:
    """Bisecting k-means, best gain first. Yield the branch, its smaller part and the gain."""
    heap: list[tuple[float, int, Int64Array, Int64Array]] = []

    def add_split(branch: int, members: Int64Array) -> None:
        member_points = points[members]
        if (member_points == member_points[:1]).all():
            return
        labels, _ = fit_kmeans(member_points, 2, np.random.default_rng(0))
        in_minority = labels == (2 * labels.sum() <= len(labels))
        shift = member_points[in_minority].mean(axis=0) - member_points[~in_minority].mean(axis=0)
        gain = float(shift @ shift * in_minority.sum() * (1 - in_minority.mean()))
        heapq.heappush(heap, (-gain, branch, members[~in_minority], members[in_minority]))

    n_branches = int(branches.max()) + 1
    for branch in range(n_branches):
        add_split(branch, np.flatnonzero(branches == branch))
    while heap:
        negative_gain, branch, majority, minority = heapq.heappop(heap)
        yield branch, minority, -negative_gain
        add_split(branch, majority)
        add_split(n_branches, minority)
        n_branches += 1
