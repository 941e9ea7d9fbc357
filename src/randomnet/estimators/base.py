"""The scikit-learn interface of the methods that keep a model for new series."""

from os import PathLike
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.errors import InputError
from randomnet.estimators.result import Assignment, Result, assign_series, build_result
from randomnet.estimators.similar import Similar, find_similar
from randomnet.io.inputs import build_series_index, to_collection
from randomnet.model import ChunkPredictor, Clustering, apply_to_chunks
from randomnet.series.collection import SeriesCollection
from randomnet.validation import MAX_CLUSTERS, check_count

if TYPE_CHECKING:
    import polars as pl


class _FeatureWrapper(ClassNamePrefixFeaturesOutMixin, TransformerMixin):  # type: ignore[misc]
    """Applies ``set_output`` to features, rather than to an input whose rows may not be series."""

    def transform(self, X: Any) -> Any:
        return X  # scikit-learn wraps this method, and converts its result.


class LandmarkClusterer(_FeatureWrapper, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass's ``fit`` passes the result of its pipeline to ``_set_fitted_attributes``."""

    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _set_fitted_attributes(self, clustering: Clustering) -> None:
        self._clustering, self.model_ = clustering, clustering.model
        self.labels_, self.exemplars_ = clustering.labels, clustering.exemplars
        self.n_clusters_ = len(clustering.cluster_numbers)
        self.cluster_numbers_ = clustering.cluster_numbers
        self.cluster_names_ = clustering.cluster_names
        self.confidence_, self.outlier_scores_ = clustering.confidence, clustering.outlier_scores
        self.odd_ = np.zeros(len(clustering.labels), bool)
        self.odd_[clustering.explanations["row"]] = True
        self.n_features_in_ = clustering.model.axes.axis.n_steps
        self._n_features_out = clustering.model.index.points.shape[1]
        for name, value in clustering.diagnostics.items():
            setattr(self, name, value)

    def _get_clustering(self) -> Clustering:
        check_is_fitted(self, "model_")
        return self._clustering

    def _match_input(self, X: Any) -> tuple[ChunkPredictor, SeriesCollection]:
        model = self._get_clustering().model
        data = to_collection(X, model.keeps_dates)
        return model.create_predictor(data, self._clustering.method), data

    @property
    def cluster_centers_(self) -> Float64Array:
        """The median curves in the input's units, of shape (n_clusters, n_channels, n_steps).

        Where a cluster's members are out of step, they are aligned first.
        """
        if (centres := self._get_clustering().centres) is None:
            raise AttributeError("A model saved by 0.1.0 has no cluster_centers_. Fit it again.")
        return centres

    @property
    def channel_importances_(self) -> Float64Array:
        """How much each channel separates the clusters, of shape (n_channels,)."""
        if (importances := self._get_clustering().channel_importances) is None:
            raise AttributeError("This saved model has no channel_importances_. Fit it again.")
        return importances

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The column name of each step, if the training table had a series in each row."""
        if not (step_names := self._get_clustering().model.axes.axis.step_names):
            raise AttributeError("The training series had no column names.")
        return np.array(step_names, object)

    @property
    def reading_options(self) -> dict[str, Any]:
        """The options of :func:`randomnet.read` that binned the training series."""
        return self._get_clustering().model.axes.reading_options

    def result(self) -> Result:
        """Return the fit in the form that the report and the plots take."""
        return build_result(self._get_clustering())

    def assign(self, X: Any, *, previous: Any = None) -> Assignment:
        """Label series, with their confidence and outlier score, in one pass.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            With the training series' channels. Time steps are matched by time, name or index.
        previous : path or data frame, optional
            A previous labels table. The result's ``changes`` then compare the labels with it.

        Returns
        -------
        Assignment
            Each series' ``cluster``, ``confidence``, ``outlier_score``, ``odd`` and ``reason``.
        """
        clustering = self._get_clustering()
        data = to_collection(X, clustering.model.keeps_dates)
        return assign_series(clustering, data, previous, self.n_jobs)

    def predict(self, X: Any) -> Int64Array:
        """Return each series' cluster, of shape (n_series,); -1 where it has too few values."""
        return self.assign(X).cluster

    def outlier_score(self, X: Any) -> Float32Array:
        """Return each series' outlier score: about 1 for a typical one, with no upper bound."""
        return self.assign(X).outlier_score

    def predict_proba(self, X: Any) -> Float64Array:
        """Return probabilities of shape (n_series, n_clusters). The largest is the confidence."""
        predictor, data = self._match_input(X)
        return apply_to_chunks(ChunkPredictor.predict_probabilities, predictor, data, self.n_jobs)

    def transform(self, X: Any) -> Float32Array:
        """Return features of shape (n_series, n_features), for the Euclidean distance."""
        predictor, data = self._match_input(X)
        features = apply_to_chunks(ChunkPredictor.transform_chunk, predictor, data, self.n_jobs)
        output = super().transform(features)
        if hasattr(output, "iloc"):
            output.index = build_series_index(X, data)
        return cast(Float32Array, output)

    def cut(self, n_clusters: int) -> Int64Array:
        """Cut the cluster hierarchy at another level, without a new fit.

        Parameters
        ----------
        n_clusters : int
            The fitted number gives ``labels_``. Each cluster lies within one of any coarser cut.

        Returns
        -------
        array of shape (n_series,)
            The training series' labels. Cluster 0 is the largest, and -1 stays -1.
        """
        check_count("n_clusters", n_clusters)
        tree = self.result().tree
        assert tree
        return self.labels_.copy() if n_clusters == self.n_clusters_ else tree.cut(n_clusters)

    def describe_clusters(self, X: Any) -> pl.DataFrame:
        """Summarise each cluster in a row, with the sentence and statistics that the report has.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            The training series.

        Returns
        -------
        polars.DataFrame
            ``cluster``, any ``name``, ``series_count``, ``series_fraction``, ``description``, the
            members' median of each statistic in the input's units, and the statistics that best
            separate this cluster (``distinguished_by``) and all clusters (``best_separators``).
        """
        from randomnet.report.summary_table import build_summary_table

        return build_summary_table(X, self.result())

    def estimate_lags(self, X: Any, reference: Any = None) -> pl.DataFrame:
        """Estimate how far each series is shifted and stretched in time against its cluster.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            The training series.
        reference : id or int, optional
            Measure every series against this one, so that lags compare across clusters.

        Returns
        -------
        polars.DataFrame
            The ids, ``cluster``, ``lag`` in steps (negative for a series that leads), ``lag_time``
            if the steps have times, ``stretch`` (above 1 for a slower series) and the
            ``correlation`` once aligned. They are null for a constant or unlabelled series.
        """
        from randomnet.analysis.lags import build_lag_table
        from randomnet.report.validation import resolve_collection

        data = resolve_collection(X, self.result())
        return build_lag_table(data, self.labels_, reference, self.n_jobs)

    def to_linkage(self, X: Any) -> Float64Array:
        """Return the hierarchy over single series, for ``scipy.cluster.hierarchy``.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
            The training series: at most 10,000.

        Returns
        -------
        array of shape (n_labelled - 1, 4)
            Its leaves are the series with ``labels_ >= 0``, in order. Cutting it into k clusters
            gives the partition of ``cut(k)``. A height is the fraction of the features' variance
            that is unexplained after that merge.
        """
        from randomnet.analysis.linkage import MAX_LINKAGE_SERIES, build_linkage_matrix
        from randomnet.report.embedding import compute_row_features
        from randomnet.report.validation import resolve_collection

        result = self.result()
        if len(rows := np.flatnonzero(result.labels >= 0)) > MAX_LINKAGE_SERIES:
            raise InputError(
                f"to_linkage takes at most {MAX_LINKAGE_SERIES:,} series; the model has "
                f"{len(rows):,}. Use cut(k) or plot_tree, or fit a subset."
            )
        assert result.tree
        features = compute_row_features(resolve_collection(X, result), result, rows)
        return build_linkage_matrix(result.tree.build_linkage(MAX_CLUSTERS), features)

    def similar(self, X: Any, to: Any, n: int = 5) -> Similar:
        """Find the nearest neighbours of one series, by an exact search over chunks.

        Parameters
        ----------
        X : array, list of arrays, data frame or SeriesCollection
        to : id or int
            The query series' id, or its index if ``X`` has no ids.
        n : int
            The number of other series to return.

        Returns
        -------
        Similar
            Their ``positions``, ``ids`` and ``distances``, the nearest first.
        """
        check_count("n", n)
        return find_similar(*self._match_input(X), to, n, self.n_jobs)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to ``path`` as arrays and JSON, for :func:`randomnet.load`."""
        from randomnet.persistence.models import save_model

        save_model(path, self._get_clustering())
