"""UnbalancedKMeans: k-means that does not lose small clusters."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from randomnet._typing import Int64Array
from randomnet.clustering.labels import sort_clusters_by_size
from randomnet.errors import InputError
from randomnet.papers.unbalanced import (
    GROUPS_PER_CLUSTER,
    N_SUBSETS,
    find_nearest_centres,
    fit_unbalanced_kmeans,
)
from randomnet.validation import check_count, check_n_clusters, make_rng


class UnbalancedKMeans(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """k-means for clusters of very unequal size (Qiao and Cheng, 2020), on any feature matrix.

    The rows are cut into provisional groups. k-means runs on subsets that draw equally from every
    group, and the subsets' centres are matched and joined.

    Parameters
    ----------
    n_clusters : int
    n_subsets : int
    groups_per_cluster : int
        Provisional groups for each cluster. With more, a smaller cluster can win a group of its
        own, but has less say in each subset.
    random_state : int or None

    Attributes
    ----------
    labels_ : array of shape (rows,)
        Each row's nearest centre. Cluster 0 is the largest, and none is empty.
    cluster_centers_ : array of shape (n_clusters, features)

    Examples
    --------
    >>> import numpy as np
    >>> points = np.random.default_rng(0).normal(size=(1000, 2))
    >>> points[:20] += 6
    >>> np.bincount(UnbalancedKMeans(n_clusters=2).fit_predict(points))
    array([980,  20])
    """

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_subsets: int = N_SUBSETS,
        groups_per_cluster: int = GROUPS_PER_CLUSTER,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_subsets = n_subsets
        self.groups_per_cluster = groups_per_cluster
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters of ``X``, shaped (rows, features). ``y`` is ignored."""
        points = self._validate_points(X, reset=True)
        n_clusters = check_n_clusters(self.n_clusters, len(points))
        check_count("n_subsets", self.n_subsets)
        check_count("groups_per_cluster", self.groups_per_cluster)
        labels, centres = fit_unbalanced_kmeans(
            points, n_clusters, make_rng(self.random_state), self.n_subsets, self.groups_per_cluster
        )
        self.labels_, order = sort_clusters_by_size(labels, n_clusters)
        self.cluster_centers_ = centres[order]
        return self

    def predict(self, X: Any) -> Int64Array:
        """Each row's nearest centre."""
        check_is_fitted(self, "cluster_centers_")
        return find_nearest_centres(self._validate_points(X, reset=False), self.cluster_centers_)

    def _validate_points(self, X: Any, reset: bool) -> NDArray[Any]:
        try:
            points: NDArray[Any] = validate_data(
                self, X, reset=reset, dtype=[np.float64, np.float32]
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        return points
