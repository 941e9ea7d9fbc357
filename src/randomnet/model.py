"""The fitted model, its batch prediction, and the record of a fit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.clustering.alternatives import AlternativeModel
from randomnet.compute.parallel import ThreadPool, map_chunks
from randomnet.errors import InputError
from randomnet.neighbours.classifier import (
    Calibration,
    ClassProbabilities,
    NeighbourClassifier,
    calibrate_probabilities,
)
from randomnet.neighbours.landmarks import Landmarks
from randomnet.neighbours.search import NeighbourIndex, Neighbours
from randomnet.outliers.explanation import EXPLANATION_DTYPE, explain_outliers
from randomnet.outliers.reasons import OutlierReasonFormatter
from randomnet.outliers.scoring import OutlierScorer, OutlierScores
from randomnet.preprocessing.microaggregation import mask_median
from randomnet.preprocessing.preprocessor import Matching
from randomnet.series.collection import Axes, Reindexer, SeriesCollection
from randomnet.series.formatting import get_channel_name
from randomnet.series.matching import (
    StepMatch,
    align_time_zones,
    find_latest_span,
    is_different_period,
    match_latest_period,
    match_step_names,
)
from randomnet.series.statistics import check_finite, compute_quantiles
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import Encoder


class BatchPrediction(NamedTuple):
    """Arrays with an entry for each series; -1 or NaN for one with too few values."""

    cluster: Int64Array  # An index among the model's clusters.
    confidence: Float32Array
    outlier_score: Float32Array
    explanations: NDArray[Any]  # Of EXPLANATION_DTYPE, with an entry for each outlier only.
    nearest_landmarks: NDArray[Any]  # Within the series' cluster. It follows that one in a cut.


@dataclass(frozen=True)
class Model:
    """Everything that is needed to label a series. The field names are keys of the model file."""

    axes: Axes
    encoder: Encoder
    index: NeighbourIndex
    classifier: NeighbourClassifier
    scorer: OutlierScorer
    calibration: Calibration | None = None  # Format 1 has uncalibrated confidences.

    @property
    def keeps_dates(self) -> bool | None:
        """The argument ``keep_dates`` with which new data is converted to a collection."""
        return self.axes.axis.is_dated and (self.encoder.matching.reads_times or None)

    def create_predictor(self, data: SeriesCollection, name: str = "the model") -> ChunkPredictor:
        """Match the channels and steps of ``data`` to the training series, or raise InputError."""
        matching, training_axis = self.encoder.matching, self.axes.axis
        if matching is Matching.SAME_DATES and is_different_period(training_axis, data.axis):
            raise InputError(
                "The model groups series by how they moved together on its own dates, and the data "
                "is from another period. Give new series for those dates, or fit a new model."
            )
        steps = match_step_names(training_axis, data.axis)
        if not (steps or matching.uses_input_axis or matching is Matching.SAME_DATES):
            steps = match_latest_period(training_axis, data.axis)
        reindexer = self.axes.match_collection(
            data, bool(steps) or matching.uses_input_axis, matching is Matching.PADDED, name
        )
        if steps:
            reindexer = reindexer._replace(steps=steps, n_steps=training_axis.n_steps)
        axis = data.axis if matching.uses_input_axis and not steps else training_axis
        if matching is Matching.ANY_SPAN and training_axis.is_dated and axis.is_dated:
            axis = align_time_zones(training_axis, axis)[1]
            if span := find_latest_span(training_axis, axis):
                axis = axis.take_steps(span)
                steps = StepMatch(span, slice(None))
                reindexer = reindexer._replace(steps=steps, n_steps=axis.n_steps)
        return ChunkPredictor(self, reindexer, axis, self.scorer.summariser.assign_windows(axis))

    def create_probe(self) -> SeriesCollection:
        """Create a collection of one synthetic series with the training series' axes."""
        axes = self.axes
        values = np.sin(np.arange(axes.n_channels * axes.axis.n_steps))
        probe = SeriesCollection(values.reshape(1, axes.n_channels, -1), None, axes.channels)
        return probe.with_axis(axes.axis)

    def reorder_clusters(self, order: Int64Array) -> Model:
        """Return a copy in which cluster ``i`` is this model's cluster ``order[i]``."""
        memberships = np.ascontiguousarray(self.classifier.memberships[:, order])
        calibration = self.calibration
        return replace(
            self,
            classifier=replace(self.classifier, memberships=memberships),
            scorer=replace(self.scorer, cluster_levels=self.scorer.cluster_levels[order]),
            calibration=calibration
            and replace(calibration, intercepts=calibration.intercepts[order]),
        )

    def compute_confidence(self, votes: ClassProbabilities, scores: OutlierScores) -> Float64Array:
        if self.calibration is None:
            return np.asarray(votes.probabilities.max(axis=1))
        relative_scores = scores.scores.astype(np.float64) / self.scorer.threshold
        window_counts = scores.summaries.window_counts
        return self.calibration.compute_confidence(votes, window_counts, relative_scores)

    def predict_batch(
        self,
        neighbours: Neighbours,
        scores: OutlierScores,
        values: NDArray[Any],
        windows: Int64Array,
        usable: BoolArray,
    ) -> BatchPrediction:
        """Classify series from their nearest landmarks, and explain those that are outliers."""
        votes = self.classifier.predict_probabilities(neighbours)
        clusters = np.where(usable, votes.probabilities.argmax(axis=1), -1)
        confidence = self.compute_confidence(votes, scores).astype(np.float32)
        confidence[~usable] = scores.scores[~usable] = np.nan
        explanations = np.zeros(0, EXPLANATION_DTYPE)
        if len(outliers := np.flatnonzero(scores.scores > self.scorer.threshold)):
            explanations = explain_outliers(
                self.scorer,
                scores,
                outliers,
                clusters,
                values,
                windows,
                self.classifier.memberships,
            )
        nearest = self.classifier.find_nearest_members(clusters, neighbours)
        return BatchPrediction(clusters, confidence, scores.scores, explanations, nearest)


class ChunkPredictor(NamedTuple):
    """A model that is matched to one input. Its methods take a chunk and its first row's index."""

    model: Model
    reindexer: Reindexer
    axis: TimeAxis  # Of the reindexed values.
    windows: Int64Array  # Each step's window in the outlier scorer's profiles.
    skip_rows: Int64Array = np.zeros(0, np.int64)  # Sorted. ``predict_chunk`` omits these series.

    def transform_chunk(self, chunk: NDArray[Any], start: int) -> Float32Array:
        check_finite(chunk, start)
        features, usable = self.model.encoder.transform(self.reindexer.transform(chunk), self.axis)
        features[~usable] = np.nan
        return features

    def predict_probabilities(self, chunk: NDArray[Any], start: int) -> Float64Array:
        check_finite(chunk, start)
        neighbours, scores, usable = self._search_and_score(self.reindexer.transform(chunk))
        votes = self.model.classifier.predict_probabilities(neighbours)
        confidence = self.model.compute_confidence(votes, scores)
        probabilities = calibrate_probabilities(votes.probabilities, confidence)
        probabilities[~usable] = np.nan
        return probabilities

    def predict_chunk(
        self, chunk: NDArray[Any], start: int
    ) -> tuple[Int64Array, BatchPrediction] | None:
        """Return the rows that are not skipped and their predictions, or None if all are."""
        check_finite(chunk, start)
        values, rows = self.reindexer.transform(chunk), np.arange(start, start + len(chunk))
        skipped = self.skip_rows[slice(*self.skip_rows.searchsorted([start, start + len(chunk)]))]
        if len(skipped):
            values, rows = np.delete(values, skipped - start, 0), np.delete(rows, skipped - start)
        if not len(rows):
            return None
        neighbours, scores, usable = self._search_and_score(values)
        return rows, self.model.predict_batch(neighbours, scores, values, self.windows, usable)

    def iter_predictions(
        self, data: SeriesCollection, threads: ThreadPool
    ) -> Iterator[tuple[Int64Array, BatchPrediction]]:
        return filter(None, map_chunks(self.predict_chunk, data.values, threads, "Labelling"))

    def _search_and_score(
        self, values: NDArray[Any]
    ) -> tuple[Neighbours, OutlierScores, BoolArray]:
        """One neighbour search serves both the classifier and the outlier scorer."""
        model, scorer, count = self.model, self.model.scorer, self.model.scorer.n_neighbours
        features, usable = model.encoder.transform(values, self.axis)
        neighbours = model.index.find_neighbours(
            features, max(count, model.classifier.n_neighbours)
        )
        if scorer.index:  # A model of format 1 scores against its templates.
            references = scorer.index.find_neighbours(features, count)
        else:
            references = neighbours.take_nearest(count)
        summaries = scorer.summariser.summarise_series(values, self.windows)
        return neighbours, scorer.score_series(summaries, references), usable

    def create_reason_formatter(self, data: SeriesCollection) -> OutlierReasonFormatter:
        n_channels, model = data.values.shape[1], self.model
        names = [get_channel_name(data, index) for index in range(n_channels) if n_channels > 1]
        return OutlierReasonFormatter(
            data.axis,
            tuple(names),
            self.reindexer,
            model.scorer.summariser,
            model.axes.axis,
            model.axes.binning.get("cumulative", False),
        )


def apply_to_chunks(
    method: Callable[[ChunkPredictor, NDArray[Any], int], NDArray[Any]],
    predictor: ChunkPredictor,
    data: SeriesCollection,
    n_jobs: int | None = -1,
) -> NDArray[Any]:
    """Call a method of ``predictor`` on every chunk of ``data``, and concatenate the rows."""
    with ThreadPool(n_jobs) as threads:
        parts = map_chunks(partial(method, predictor), data.values, threads, "Labelling")
        return np.concatenate(list(parts))


def concatenate_predictions(
    batches: Iterable[tuple[Int64Array, BatchPrediction]], n_series: int
) -> BatchPrediction:
    """Scatter batches, each with its series' rows, into one prediction for the whole input."""
    clusters, nearest_landmarks = np.full(n_series, -1), np.zeros(n_series, np.int32)
    confidence, outlier_scores = np.full((2, n_series), np.nan, np.float32)
    explanation_parts = [np.zeros(0, EXPLANATION_DTYPE)]
    for rows, batch in batches:
        clusters[rows], confidence[rows], outlier_scores[rows] = batch[:3]
        nearest_landmarks[rows] = batch.nearest_landmarks
        explanation_parts.append(batch.explanations.copy())
        explanation_parts[-1]["row"] = rows[batch.explanations["row"]]
    explanations = np.concatenate(explanation_parts)
    explanations = explanations[np.argsort(explanations["row"])]
    return BatchPrediction(clusters, confidence, outlier_scores, explanations, nearest_landmarks)


@dataclass(frozen=True, eq=False)
class LazyCentres:
    """The clusters' median curves, computed on first use because few callers need them."""

    landmarks: Landmarks  # Their values are the fit's own copy.
    labels: Int64Array
    n_clusters: int
    channels: list[int] | None  # The input's index of each of the landmarks' channels.

    @cached_property
    def medians(self) -> Float64Array:
        from randomnet.analysis.alignment import align_if_out_of_step

        axes = self.landmarks.axes  # A channel of weight 0 stays NaN.
        medians = np.full((self.n_clusters, axes.n_channels, axes.axis.n_steps), np.nan)
        for cluster, median in enumerate(medians):
            members = align_if_out_of_step(self._select_members(cluster))
            median[self.channels or slice(None)] = compute_quantiles(members, [0.5])[0]
        return medians

    @cached_property
    def channel_importances(self) -> Float64Array:
        """Of the input's channels. They sum to 1, unless no channel separates the clusters."""
        if self.landmarks.axes.n_channels == 1:
            return np.ones(1)
        from randomnet.analysis.channel_importance import compute_channel_importances

        importances = np.zeros(self.landmarks.axes.n_channels)
        importances[self.channels or slice(None)] = compute_channel_importances(
            self.landmarks.values, self.labels
        )
        return np.asarray(importances / (importances.sum() or 1))

    def compute_masked_medians(self) -> Float64Array:
        """Return the curves that a file may hold. See ``mask_median``."""
        masked = np.full_like(self.medians, np.nan)
        for cluster, median in enumerate(self.medians[:, self.channels or slice(None)]):
            curve = mask_median(self._select_members(cluster), median)
            masked[cluster, self.channels or slice(None)] = curve
        return masked

    def _select_members(self, cluster: int) -> Float64Array:
        is_member, is_sampled = self.labels == cluster, self.landmarks.weights == 1
        # Distant landmarks would bias the median, but a rare cluster may have no others.
        if (is_member & is_sampled).any():
            is_member &= is_sampled
        return np.asarray(self.landmarks.values[is_member], float)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what a model file holds, rather than the training series."""
        return np.asarray, (self.compute_masked_medians(),)


@dataclass(frozen=True, eq=False)
class Clustering:
    """The record of a fit: the model, and its results for the training series."""

    model: Model
    labels: Int64Array  # Elements of ``cluster_numbers``, or -1.
    cluster_numbers: Int64Array  # Ascending; 0, 1, ... unless previous numbers were kept.
    cluster_names: list[str]  # "" for a cluster without examples.
    confidence: Float32Array
    outlier_scores: Float32Array
    explanations: NDArray[Any]
    exemplars: list[Int64Array]
    # Format 1 has neither of the next two.
    nearest_landmarks: NDArray[Any] | None
    lazy_centres: LazyCentres | Float64Array | None
    method: str = ""  # The estimator's class name,
    parameters: dict[str, Any] = field(default_factory=dict)  # its parameters,
    diagnostics: dict[str, Any] = field(default_factory=dict)  # and its further fitted attributes.
    alternatives: list[AlternativeModel] | None = None  # A model file has none,
    series_ids: Sequence[str] = ()  # nor these ids, which only a small collection keeps.
    saved_importances: Float64Array | None = None  # Of a loaded model, which has no landmarks.

    def __getstate__(self) -> dict[str, Any]:
        """A pickle lacks the landmarks' values, so it needs what is derived from them."""
        return vars(self) | {"saved_importances": self.channel_importances}

    @property
    def centres(self) -> Float64Array | None:
        """The median curves, of shape (n_clusters, n_channels, n_steps)."""
        centres = self.lazy_centres
        return centres.medians if isinstance(centres, LazyCentres) else centres

    @property
    def channel_importances(self) -> Float64Array | None:
        centres = self.lazy_centres
        return (
            centres.channel_importances
            if isinstance(centres, LazyCentres)
            else self.saved_importances
        )

    @property
    def names_by_number(self) -> dict[int, str]:
        """Empty if no cluster has a name."""
        names = self.cluster_names
        return dict(zip(self.cluster_numbers.tolist(), names, strict=True)) if any(names) else {}
