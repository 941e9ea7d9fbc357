"""Unbalanced k-means: k-means on balanced subsets, combined into one set of centres."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.clustering.kmeans import fit_kmeans
from randomnet.compute.parallel import make_slices
from randomnet.errors import InputError, Parameter
from randomnet.validation import check_enough_series

N_SUBSETS = 15
GROUPS_PER_CLUSTER = 3
# A subset draws SAMPLES_PER_GROUP points from each provisional group, but at most MAX_OVERSAMPLING
# times the group's size, so that a few outliers do not get the weight of a whole group.
SAMPLES_PER_GROUP = 50
MAX_OVERSAMPLING = 5
N_STARTS = 3
_MATCHING_ROUNDS = 3
_CHUNK_VALUES = 1 << 21


def fit_unbalanced_kmeans(
    points: NDArray[Any],
    n_clusters: int,
    rng: np.random.Generator,
    n_subsets: int = N_SUBSETS,
    groups_per_cluster: int = GROUPS_PER_CLUSTER,
) -> tuple[Int64Array, Float64Array]:
    """Cluster with the unbalanced k-means of Qiao and Cheng (2020).

    The majority class is unknown without labels, so each subset is balanced over an
    over-clustering. A small, distinct cluster gets a separate group, and thus equal weight.

    Parameters
    ----------
    points : array of shape (n_points, n_features)
    n_clusters : int
    rng : numpy.random.Generator
    n_subsets : int
        The number of balanced subsets whose centres are combined.
    groups_per_cluster : int
        The over-clustering has ``groups_per_cluster * n_clusters`` groups.

    Returns
    -------
    labels : array of shape (n_points,)
        The index of the nearest centre. No cluster is empty.
    centres : array of shape (n_clusters, n_features)
    """
    n_groups, subset_centres = min(groups_per_cluster * n_clusters, len(points)), []
    for _ in range(n_subsets):
        groups = fit_kmeans(points, n_groups, rng, n_starts=1)[0]
        subset = points[sample_balanced_subset(groups, rng)]
        subset_centres.append(fit_kmeans(subset, n_clusters, rng, N_STARTS)[1])
    return _fill_empty_clusters(points, combine_centres(np.array(subset_centres)))


def sample_balanced_subset(groups: Int64Array, rng: np.random.Generator) -> Int64Array:
    """Return the indices of equally many points from each group, drawn with replacement."""
    sizes = np.bincount(groups)
    counts = np.minimum(SAMPLES_PER_GROUP, MAX_OVERSAMPLING * sizes)
    sample_groups, starts = np.repeat(np.arange(len(sizes)), counts), np.cumsum(sizes) - sizes
    ranks = starts[sample_groups] + rng.integers(sizes[sample_groups])
    return np.argsort(groups, kind="stable")[ranks]


def combine_centres(subset_centres: Float64Array) -> Float64Array:
    """Align (n_subsets, n_clusters, n_features) centres by Hungarian matching; return medians."""
    combined: Float64Array = subset_centres[0]
    for _ in range(_MATCHING_ROUNDS):
        matched = [
            centres[linear_sum_assignment(_compute_scaled_distances(combined, centres))[1]]
            for centres in subset_centres
        ]
        # The median is robust to a subset that converged to another local optimum.
        combined = np.median(matched, axis=0)
    return combined


def find_nearest_centres(points: NDArray[Any], centres: Float64Array) -> Int64Array:
    """Return the index of each point's nearest centre."""
    chunks = make_slices(len(points), max(1, _CHUNK_VALUES // max(centres.shape)))
    return np.concatenate(
        [_compute_scaled_distances(points[rows], centres).argmin(axis=1) for rows in chunks]
    )


def compute_soft_memberships(points: Float32Array, centres: Float64Array) -> Float32Array:
    """Return memberships of shape (n_points, n_clusters), proportional to distance ** -4."""
    weights = (_compute_scaled_distances(points, centres) + 1e-30) ** -2
    memberships: Float32Array = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return memberships


def _compute_scaled_distances(points: NDArray[Any], centres: Float64Array) -> Float64Array:
    """Return squared distances, scaled by the centres' magnitude against over- and underflow."""
    scale = np.abs(centres).max() or np.float64(1)
    distances: Float64Array = cdist(points / scale, centres / scale, "sqeuclidean")
    return distances


def _fill_empty_clusters(
    points: NDArray[Any], centres: Float64Array
) -> tuple[Int64Array, Float64Array]:
    """Move the centre of each empty cluster to the point that is farthest from its centre."""
    # A centre that equals a point stays non-empty, so each centre moves at most once.
    for _ in range(len(centres) + 1):
        labels = find_nearest_centres(points, centres)
        sizes = np.bincount(labels, minlength=len(centres))
        if sizes.all():
            return labels, centres
        check_enough_series(len(centres), len(np.unique(points, axis=0)), "distinct points")
        centres[sizes.argmin()] = points[np.abs(points - centres[labels]).max(axis=1).argmax()]
    raise InputError(
        t"The points are too close together for {Parameter('n_clusters', len(centres))}. "
        t"Reduce the number of clusters."
    )
