"""The method of Li, Xi and Lin (2024), as published, as a scikit-learn estimator."""

from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from randomnet.estimators.changes import read_previous_labels
from randomnet.estimators.result import Result, build_label_result
from randomnet.io.inputs import to_collection
from randomnet.paper_pipelines import extract_branch_features, fit_classic


class ClassicRandomNet(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """The published RandomNet: k-means on each untrained branch, selection, then METIS.

    It is here to reproduce the paper. METIS cuts into equal parts, so prefer
    :class:`RandomNet` for real work. As in the paper, gaps and padding become 0 and series are
    not normalised; several channels are each standardised as a set.

    Parameters
    ----------
    n_clusters : int
    n_branches : int
    selection_rate : float
        At least this share of the branches' partitions enters the ensemble.
    size_bounds : (float, float)
        The sizes that a cluster may have without penalty, as multiples of the average.
    n_steps : int
        The LSTM takes the series as this many windows. The paper's figures come from 1; the
        series' length gives the textbook recurrence.
    random_state : int or None
    n_jobs : int or None
        Threads; -1 uses every core. The result does not depend on it.

    Attributes
    ----------
    labels_ : array of shape (series,)
        Cluster 0 is the largest.
    n_clusters_ : int
    n_selected_ : int
        How many partitions entered the ensemble.

    Examples
    --------
    >>> import numpy as np
    >>> time = np.linspace(0, 12, 64)
    >>> noise = np.random.default_rng(0).normal(0, 0.1, (8, 64))
    >>> series = np.array([np.sin(time)] * 4 + [time / 6 - 1] * 4) + noise
    >>> labels = ClassicRandomNet(n_clusters=2).fit_predict(series)
    >>> (labels == labels[0]).astype(int)
    array([1, 1, 1, 1, 0, 0, 0, 0])
    """

    _extract_features = staticmethod(extract_branch_features)  # Ablations override it.

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        n_branches: int = 800,
        selection_rate: float = 0.1,
        size_bounds: tuple[float, float] = (0.3, 1.5),
        n_steps: int = 1,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_branches = n_branches
        self.selection_rate = selection_rate
        self.size_bounds = size_bounds
        self.n_steps = n_steps
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any, y: Any = None, *, previous: Any = None) -> Self:
        """Cluster the series.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            An array has shape (n_series, n_steps) or (n_series, n_channels, n_steps), with NaN in
            gaps.
        y : ignored
        previous : path or data frame, optional
            A previous labels table. Clusters then keep the numbers of their best matches in it.

        Returns
        -------
        self
        """
        data = to_collection(X)
        self.labels_, self.cluster_numbers_, self.n_selected_, self._parameters = fit_classic(
            data,
            self.n_clusters,
            n_branches=self.n_branches,
            selection_rate=self.selection_rate,
            size_bounds=self.size_bounds,
            n_steps=self.n_steps,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            previous=read_previous_labels(previous, data),
            extract_features=self._extract_features,
        )
        self.n_clusters_, self.n_features_in_ = len(self.cluster_numbers_), data.values.shape[2]
        return self

    def result(self) -> Result:
        """Return the fit in the form that the report and the plots take."""
        check_is_fitted(self, "labels_")
        return build_label_result(
            "ClassicRandomNet", self._parameters, self.labels_, self.cluster_numbers_
        )
