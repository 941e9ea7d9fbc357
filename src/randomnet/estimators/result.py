"""The results of a fit or a prediction, in one form for every method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Int64Array
from randomnet.clustering.alternatives import AlternativeModel
from randomnet.clustering.hierarchy import ClusterTree
from randomnet.clustering.scorer import Structure
from randomnet.compute.parallel import ThreadPool
from randomnet.estimators.changes import Changes, read_previous_labels
from randomnet.model import Clustering, Model, concatenate_predictions
from randomnet.outliers.reasons import OutlierReasonFormatter
from randomnet.preprocessing.preprocessor import Matching
from randomnet.series.collection import SeriesCollection
from randomnet.series.cycles import Folding
from randomnet.series.formatting import get_channel_name
from randomnet.similarity.cycle import CycleEncoder
from randomnet.similarity.description import describe_similarity

if TYPE_CHECKING:
    import polars as pl

    from randomnet.analysis.representatives import Representatives


@dataclass(frozen=True, eq=False)
class Assignment:
    """A model's prediction for each series.

    Attributes
    ----------
    cluster, confidence, outlier_score : arrays of shape (n_series,)
        -1, NaN and NaN for a series with too few values.
    odd : array of bool
        Whether the series is an outlier.
    reason : array of str
        Why a series is an outlier; empty for the others.
    name : array of str
        The cluster's name, where the model was fitted with examples and the cluster holds any.
    warning : str
        A sentence if most of the series are outliers, as with a wrong unit. Empty otherwise.
    changes : Changes or None
        With ``previous``: ``previous_cluster``, ``change``, ``counts``, ``moves`` and ``gone``.
    """

    cluster: Int64Array
    confidence: Float32Array
    outlier_score: Float32Array
    explanations: NDArray[Any] = field(repr=False)
    reason_formatter: OutlierReasonFormatter = field(repr=False)
    clustering: Clustering = field(repr=False)  # The fit that made the model.
    id_table: pl.DataFrame | None = field(default=None, repr=False)
    attributes: pl.DataFrame | None = field(default=None, repr=False)
    changes: Changes | None = field(default=None, repr=False)

    @cached_property
    def odd(self) -> BoolArray:
        is_outlier = np.zeros(len(self.cluster), bool)
        is_outlier[self.explanations["row"]] = True
        return is_outlier

    @cached_property
    def reason(self) -> NDArray[Any]:
        reasons = np.full(len(self.cluster), "", object)
        reasons[self.explanations["row"]] = self.reason_formatter.format_reasons(self.explanations)
        return reasons

    @cached_property
    def name(self) -> NDArray[Any]:
        names = np.array([*self.clustering.cluster_names, ""], object)
        return names[to_cluster_indices(self.cluster, self.clustering.cluster_numbers)]

    @property
    def warning(self) -> str:
        n_labelled = int(np.count_nonzero(self.cluster >= 0))
        return self.reason_formatter.format_warning(self.explanations, n_labelled)

    @property
    def period(self) -> str:
        """A sentence with the labelled dates if the input has other steps too. Empty otherwise."""
        return self.reason_formatter.format_period()

    def columns(self) -> dict[str, Any]:
        """Return the columns of the labels table, by name."""
        names = ["cluster", "confidence", "outlier_score", "odd", "reason"]
        names += ["name"] if any(self.clustering.cluster_names) else []
        columns = {name: getattr(self, name) for name in names}
        return columns | (self.changes.columns() if self.changes else {})

    def to_frame(self) -> pl.DataFrame:
        """Return the labels table as a Polars frame: the ids, the results, then any attributes."""
        from randomnet.io.tables.labels import build_labels_table

        return build_labels_table(self.id_table, self.columns(), self.attributes)

    def result(self) -> Result:
        """Return these series in the model's clusters, in the form that the report takes."""
        training, names = build_result(self.clustering), self.clustering.names_by_number
        numbers = np.unique(self.cluster[self.cluster >= 0])
        return replace(
            training,
            labels=to_cluster_indices(self.cluster, numbers),
            numbers=numbers,
            scores=self,
            names=[names[number] for number in numbers.tolist()] if names else (),
            exemplars=(),
            k_scores={},
            elbow={},
            structure=None,
            tree=None,
            alternatives=(),
            example_rows=(),
            series_ids=(),
            changes=self.changes,
            training_sizes=dict(
                zip(training.numbers.tolist(), training.sizes.tolist(), strict=True)
            ),
        )


@dataclass(frozen=True, eq=False)
class Result:
    """The input of the report and the terminal summary. The defaults describe labels alone."""

    method: str
    call: str  # The Python that repeats the fit.
    labels: Int64Array  # Indices into ``numbers``, or -1.
    numbers: Int64Array  # Each cluster's number: 0, 1, ... unless previous numbers were kept.
    model: Model | None = None
    scores: Assignment | None = None
    names: Sequence[str] = ()  # With examples: each cluster's name, or "" if it holds none.
    exemplars: Sequence[Int64Array] = ()  # For each cluster, the rows of typical series.
    tree: ClusterTree | None = None  # Coarser and finer clusters of the training series.
    k_scores: Mapping[int, float] = field(default_factory=dict)  # Empty where k was given.
    elbow: Mapping[int, float] = field(default_factory=dict)
    reached_max_clusters: bool = False  # k was selected, and is the largest that was allowed.
    structure: Structure | None = None
    alternatives: Sequence[AlternativeModel] = ()
    weights: Mapping[str, float] = field(default_factory=dict)  # Of the similarities.
    comparison: str = ""  # The phrase that follows "grouped", such as "by their typical week".
    channel_importances: Mapping[str, float] = field(default_factory=dict)  # If there are several.
    by_shape: Sequence[int] = ()  # The channels whose offsets and amplitudes were ignored.
    is_stretched: bool = False  # Series were resampled to one length.
    folding: Folding | None = None  # If mean cycles were compared.
    changes: Changes | None = None
    training_sizes: Mapping[int, int] | None = None  # For new series: the sizes at the fit.
    example_rows: Sequence[int] = ()  # The series that were named. Each has its cluster's name.
    series_ids: Sequence[str] = ()  # Of the training series, if they are few.
    representatives: Representatives | None = None  # If the clusters are those that they stand for.

    @property
    def n_clusters(self) -> int:
        return len(self.numbers)

    @property
    def sizes(self) -> Int64Array:
        return np.bincount(self.labels[self.labels >= 0], minlength=self.n_clusters)

    @cached_property
    def clusters(self) -> Int64Array:
        """Each series' cluster number."""
        return to_cluster_numbers(self.labels, self.numbers)

    @property
    def has_k_scores(self) -> bool:
        return len(self.k_scores) > 1

    def columns(self) -> dict[str, Any]:
        """Return the columns of the labels table, by name."""
        columns = self.scores.columns() if self.scores else {"cluster": self.clusters}
        return columns | (self.changes.columns() if self.changes else {})


def build_label_result(
    method: str, parameters: Mapping[str, Any], labels: Int64Array, numbers: Int64Array
) -> Result:
    """Describe a fit that has only ``labels``, which are elements of ``numbers`` or -1."""
    arguments = ", ".join(f"{name}={value!r}" for name, value in sorted(parameters.items()))
    call = f"randomnet.{method}({arguments}).fit(data)"
    return Result(method, call, to_cluster_indices(labels, numbers), numbers)


def build_result(clustering: Clustering) -> Result:
    """Describe a fit that has a model."""
    model, diagnostics = clustering.model, clustering.diagnostics
    result = build_label_result(
        clustering.method, clustering.parameters, clustering.labels, clustering.cluster_numbers
    )
    probe, encoder = model.create_probe(), model.encoder
    predictor = model.create_predictor(probe)
    channels = predictor.reindexer.channels or range(model.axes.n_channels)
    scores = clustering.labels, clustering.confidence, clustering.outlier_scores
    formatter = predictor.create_reason_formatter(probe)
    weights, k_scores = diagnostics.get("similarity_weights_", {}), diagnostics.get("k_scores_", {})
    importances = {}
    if model.axes.n_channels > 1 and clustering.channel_importances is not None:
        for index, importance in enumerate(clustering.channel_importances.tolist()):
            importances[get_channel_name(probe, index)] = importance
    max_clusters = clustering.parameters.get("max_clusters")
    return replace(
        result,
        model=model,
        scores=Assignment(*scores, clustering.explanations, formatter, clustering),
        names=list(clustering.names_by_number.values()),
        exemplars=clustering.exemplars,
        tree=ClusterTree(
            model.index.points,
            model.classifier.memberships,
            result.labels,
            clustering.nearest_landmarks,
        ),
        k_scores=k_scores,
        elbow=diagnostics.get("elbow_", {}),
        reached_max_clusters=bool(k_scores) and 1 < result.n_clusters == max_clusters,
        structure=diagnostics.get("structure_"),
        alternatives=clustering.alternatives or (),
        example_rows=list(map(int, diagnostics.get("example_positions_", ()))),
        series_ids=clustering.series_ids,
        weights=weights,
        comparison=describe_similarity(weights, encoder, model.axes.axis) if weights else "",
        channel_importances=importances,
        by_shape=sorted({channels[index] for index in np.flatnonzero(encoder.by_shape)}),
        is_stretched=encoder.matching is Matching.STRETCHED,
        folding=encoder.folding if isinstance(encoder, CycleEncoder) else None,
    )


def assign_series(
    clustering: Clustering, data: SeriesCollection, previous: Any, n_jobs: int | None
) -> Assignment:
    """Label ``data`` with a fitted model. ``previous`` is a labels table, or None."""
    predictor = clustering.model.create_predictor(data, clustering.method)
    previous_labels = read_previous_labels(previous, data)
    with ThreadPool(n_jobs) as threads:
        prediction = concatenate_predictions(predictor.iter_predictions(data, threads), len(data))
    clusters = to_cluster_numbers(prediction.cluster, clustering.cluster_numbers)
    return Assignment(
        clusters,
        prediction.confidence,
        prediction.outlier_score,
        prediction.explanations,
        predictor.create_reason_formatter(data),
        clustering,
        data.id_table,
        data.attributes,
        Changes(previous_labels, clusters) if previous_labels else None,
    )


def to_cluster_numbers(indices: Int64Array, numbers: Int64Array) -> Int64Array:
    """Map indices into the ascending ``numbers`` to those numbers, keeping -1."""
    is_identity = not len(numbers) or numbers[-1] == len(numbers) - 1
    return indices if is_identity else np.append(numbers, -1)[indices]


def to_cluster_indices(clusters: Int64Array, numbers: Int64Array) -> Int64Array:
    """The inverse of :func:`to_cluster_numbers`."""
    is_identity = not len(numbers) or numbers[-1] == len(numbers) - 1
    return clusters if is_identity else np.searchsorted(numbers, clusters, "right") - 1
