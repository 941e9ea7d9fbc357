"""RandomNet, the default method, as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from randomnet import editing
from randomnet.estimators.alternatives import Alternative, label_alternatives, restore_alternatives
from randomnet.estimators.base import LandmarkClusterer
from randomnet.estimators.changes import read_previous_labels
from randomnet.estimators.suggestions import Suggestions, suggest_examples
from randomnet.io.inputs import to_collection
from randomnet.io.tables.examples import read_labelled_examples
from randomnet.model import Clustering
from randomnet.pipeline import MAX_AUTO_CLUSTERS, fit_model


class RandomNet(LandmarkClusterer):
    """Cluster time series, in the sense of "alike" that they bear out best.

    Parameters
    ----------
    n_clusters : int or "auto"
        With "auto" the number is chosen from the data, and is 1 where it has no groups.
    similarity : {"auto", "pattern", "timing", "movement", "cycle", "level"}
        Series are alike when they hold the same shapes, wherever in time ("pattern"); are high and
        low at the same times ("timing"); change together, once the common move is removed
        ("movement"); have the same typical day, week or year ("cycle"); or have the same mean,
        deviation and roughness ("level"). "auto" chooses or blends these.
    scaling : {"auto", "level", "shape"}
        "shape" z-normalises each series, so that only shapes are compared. "level" keeps the
        differences in level and size between series. "auto" generates candidates under both
        scalings, and compresses isolated spikes.
    channel_weights : dict or list, optional
        How much each channel counts, by name or by index. The default is 1, and 0 leaves a channel
        out. Ratios are applied to within a tenth, up to 16 to 1.
    max_clusters : int
        The most clusters that "auto" considers, up to 100.
    random_state : int or None
        The same seed gives the same result, for any ``n_jobs``.
    n_jobs : int or None
        Threads; -1 uses every core.

    Attributes
    ----------
    labels_ : array of shape (series,)
        Cluster 0 is the largest. A series with too little data gets -1.
    n_clusters_ : int
    cluster_names_ : list of str
        Each cluster's name from the ``examples`` or from ``rename_clusters``, or "".
    example_positions_ : array of int
        The rows of the ``examples``.
    cluster_centers_ : array of shape (cluster, channel, time)
        The median curves, in the input's units.
    channel_importances_ : array of shape (channel,)
        How much each channel separates the clusters. They sum to 1, unless all are 0.
    similarity_ : str
        The similarity that was used, or that counted most.
    similarity_weights_ : dict from name to float
        The share of each similarity that was used.
    structure_ : {"groups", "continuum", "none"}
        Whether the clusters are distinct, are ranges of series that shade into each other, or
        would only slice noise. With "auto", the last gives one cluster.
    confidence_, outlier_scores_, odd_ : arrays of shape (series,)
        What ``assign`` gives for the training series.
    exemplars_ : list of arrays
        For each cluster, the positions of up to three typical training series, the best first.
    k_scores_, elbow_ : dict from k to float
        With "auto", each k's score (the highest is selected) and the fraction of the features'
        variance that it leaves unexplained. Empty otherwise.

    Examples
    --------
    >>> import numpy as np
    >>> time = np.linspace(0, 12, 64)
    >>> noise = np.random.default_rng(0).normal(0, 0.1, (9, 64))
    >>> series = np.array([np.sin(time)] * 5 + [time / 6 - 1] * 4) + noise
    >>> RandomNet().fit(series).labels_
    array([0, 0, 0, 0, 0, 1, 1, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        similarity: str = "auto",
        scaling: str = "auto",
        channel_weights: Any = None,
        max_clusters: int = MAX_AUTO_CLUSTERS,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.similarity = similarity
        self.scaling = scaling
        self.channel_weights = channel_weights
        self.max_clusters = max_clusters
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, *, examples: Any = None, previous: Any = None) -> Self:
        """Cluster the series.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            An array has shape (n_series, n_steps) or (n_series, n_channels, n_steps), with NaN in
            gaps. Memory maps and Dask arrays are read in chunks.
        y : ignored
        examples : dict, data frame or path, optional
            The names of a few series by their ids, or by index where there are none. Each name
            becomes a cluster, and groups that no example covers get clusters without a name.
        previous : path or data frame, optional
            A previous labels table. Clusters then keep the numbers of their best matches in it.

        Returns
        -------
        self
        """
        data = to_collection(X, None if self.similarity == "auto" else self.similarity == "cycle")
        clustering = fit_model(
            data,
            self.n_clusters,
            similarity=self.similarity,
            scaling=self.scaling,
            channel_weights=self.channel_weights,
            max_clusters=self.max_clusters,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            examples=None if examples is None else read_labelled_examples(examples, data),
            previous=read_previous_labels(previous, data),
        )
        self._set_fitted_attributes(clustering)
        return self

    def alternatives(self, X: Any) -> list[Alternative]:
        """Return the best candidate partitions that group the series differently.

        They come from the fit, so this only encodes ``X``. A loaded model repeats the fit on ``X``.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            The training series.

        Returns
        -------
        list of Alternative
            At most three, the best first. Each has ``labels`` and a ``description``.
        """
        clustering = self._get_clustering()
        data = to_collection(X, clustering.model.keeps_dates)
        return label_alternatives(clustering, data, self.n_jobs)

    def suggest_examples(self, X: Any, count: int = 10, *, exclude: Any = ()) -> Suggestions:
        """Return the series whose names would tell most about the groups that you mean.

        The first are typical series that cover the data. Once the model has as many examples as
        clusters, they are those on which the views and candidates that fit the names disagree.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            The training series.
        count : int
            Fewer are returned if too few series are left.
        exclude : list of ids, optional
            Series that you cannot name. The model's own examples are never suggested.

        Returns
        -------
        Suggestions
            Their ``positions`` and ``ids``, the most informative first.
        """
        clustering = self._get_clustering()
        data = to_collection(X, clustering.model.keeps_dates)
        return suggest_examples(clustering, data, count, exclude, self.n_jobs)

    def merge_clusters(self, clusters: Iterable[int]) -> Self:
        """Return a new fitted model in which ``clusters`` are one, with the lowest of the numbers.

        It takes the first of their names. The other clusters keep their numbers and members.
        """
        return self._wrap_clustering(editing.merge_clusters(self._get_clustering(), clusters))

    def split_cluster(self, cluster: int, count: int = 2) -> Self:
        """Return a new fitted model in which ``cluster`` is split into ``count`` parts.

        The largest keeps its number and name, and the others follow the highest number.
        """
        return self._wrap_clustering(editing.split_cluster(self._get_clustering(), cluster, count))

    def rename_clusters(self, names: Mapping[int, str]) -> Self:
        """Return a new fitted model with these ``names`` by cluster number. "" removes a name."""
        return self._wrap_clustering(editing.rename_clusters(self._get_clustering(), names))

    def select_alternative(self, X: Any, index: int) -> Self:
        """Return a new fitted model with the clusters of ``alternatives(X)[index]``, unnamed.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            The training series.
        index : int

        Returns
        -------
        RandomNet
        """
        clustering = self._get_clustering()
        data = to_collection(X, clustering.model.keeps_dates)
        editing.check_training_data(clustering, data)
        clustering = restore_alternatives(clustering, data, self.n_jobs)
        return self._wrap_clustering(
            editing.select_alternative(clustering, data, index, self.n_jobs)
        )

    def _wrap_clustering(self, clustering: Clustering) -> Self:
        estimator: Self = clone(self)
        estimator._set_fitted_attributes(clustering)
        return estimator

    def _set_fitted_attributes(self, clustering: Clustering) -> None:
        self.example_positions_ = np.zeros(0, np.int64)  # Unless the diagnostics have any.
        super()._set_fitted_attributes(clustering)
