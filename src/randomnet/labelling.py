"""From clustered landmarks to a fitted model and a label for every series."""

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from randomnet._typing import Float32Array
from randomnet.clustering.labels import find_exemplars, number_clusters
from randomnet.compute.parallel import ThreadPool
from randomnet.compute.progress import report_progress
from randomnet.model import Clustering, LazyCentres, Model, concatenate_predictions
from randomnet.neighbours.classifier import (
    DISTANCE_POWER,
    N_VOTERS,
    NeighbourClassifier,
    fit_calibration,
)
from randomnet.neighbours.landmarks import Landmarks
from randomnet.neighbours.search import build_index
from randomnet.outliers.scoring import OUTLIER_NEIGHBOUR_COUNT, fit_scorer
from randomnet.outliers.summaries import MISSING, N_STATISTICS, SPIKE, fit_summariser
from randomnet.preprocessing.preprocessor import Matching
from randomnet.series.collection import SeriesCollection
from randomnet.series.formatting import format_ids
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import FittedEncoder

if TYPE_CHECKING:  # These modules load Polars.
    from randomnet.io.tables.examples import LabelledExamples
    from randomnet.io.tables.previous import PreviousLabels

# A landmark could be reconstructed from as many features as it has values, or as there are
# landmarks. So the model stores at most this fraction of either, but enough to classify by.
MAX_STORED_FRACTION = 0.5
MIN_STORED_DIMENSIONS = 4
# Up to this many series, a fit keeps their ids in memory, to name the leaves of its tree.
_MAX_KEPT_IDS = 100


def label_collection(
    data: SeriesCollection,
    landmarks: Landmarks,
    fitted: FittedEncoder,
    memberships: Float32Array,
    confidence_coefficients: Iterable[float],
    threads: ThreadPool,
    examples: LabelledExamples | None = None,
    previous: PreviousLabels | None = None,
) -> Clustering:
    """Build a model from clustered landmarks, and stream all other series through it.

    Parameters
    ----------
    data : SeriesCollection
    landmarks : Landmarks
    fitted : FittedEncoder
    memberships : array of shape (n_landmarks, n_clusters)
        A row's argmax is the landmark's cluster. The examples' names come first.
    confidence_coefficients : iterable of float
        As in ``fit_calibration``.
    threads : ThreadPool
    examples, previous
        As in :func:`randomnet.pipeline.fit_model`.

    Returns
    -------
    Clustering
        Without the method's name, parameters and diagnostics.
    """
    values, n_clusters = landmarks.values, memberships.shape[1]
    matching = fitted.encoder.matching
    # Visits follow no cycle, and which are adjacent depends on the other series in their table.
    are_visits = matching is Matching.OWN_TIMES
    axis = TimeAxis(landmarks.axis.n_steps) if are_visits else landmarks.axis
    summariser = fit_summariser(values, axis, matching is Matching.STRETCHED, matching.reads_times)
    is_unreliable = np.tile(are_visits & (np.arange(N_STATISTICS) >= SPIKE), (values.shape[1], 1))
    windows = summariser.assign_windows(landmarks.axis)
    pending_summaries = summariser.start_summaries(values, windows, threads)
    max_dimensions = int(MAX_STORED_FRACTION * min(len(values), values[0].size))
    max_dimensions = max(max_dimensions, MIN_STORED_DIMENSIONS)
    index = build_index(fitted.features, landmarks.rows, threads, max_dimensions)
    n_neighbours = max(OUTLIER_NEIGHBOUR_COUNT + 1, N_VOTERS)
    neighbours, summaries = (
        index.start_landmark_search(n_neighbours, threads)(),
        pending_summaries(),
    )
    is_sampled = landmarks.weights == 1
    scorer, scores = fit_scorer(
        summariser, values, summaries, neighbours, memberships, is_sampled, threads, is_unreliable
    )
    model = Model(
        landmarks.axes,
        fitted.encoder,
        index,
        NeighbourClassifier(memberships * landmarks.weights[:, None], N_VOTERS, DISTANCE_POWER),
        scorer,
        fit_calibration(
            memberships.argmax(axis=1), n_clusters, summaries.window_counts, confidence_coefficients
        ),
    )
    usable = np.ones(len(values), bool)
    landmark_prediction = model.predict_batch(neighbours, scores, values, windows, usable)
    report_progress("Finding the groups", 1, 1)

    other_batches: Any = ()
    if not landmarks.is_exhaustive:
        predictor = model.create_predictor(data)._replace(skip_rows=np.sort(landmarks.rows))
        other_batches = predictor.iter_predictions(data, threads)
    batches = chain([(landmarks.rows, landmark_prediction)], other_batches)
    prediction = concatenate_predictions(batches, len(data))
    prediction.nearest_landmarks[landmarks.rows] = np.arange(len(values))
    if examples:  # Even two equal series keep the different names that they were given.
        prediction.cluster[examples.rows] = examples.labels
    labels, cluster_numbers, order = number_clusters(prediction.cluster, n_clusters, previous)

    # An outlier is no exemplar, unless its cluster has no other member.
    landmark_labels = memberships[:, order].argmax(axis=1)
    inlier_labels = landmark_labels.copy()
    inlier_labels[landmark_prediction.explanations["row"]] = -1
    eligible = np.where(np.isin(landmark_labels, inlier_labels), inlier_labels, landmark_labels)
    moments = summaries.statistics[..., :SPIKE]
    moments = np.where(moments > MISSING, moments, np.nan)
    exemplars = find_exemplars(fitted.features, fitted.curves, eligible, n_clusters, moments)
    names = examples.names if examples else []
    return Clustering(
        model.reorder_clusters(order),
        labels,
        cluster_numbers,
        [names[cluster] if cluster < len(names) else "" for cluster in order],
        prediction.confidence,
        prediction.outlier_score,
        prediction.explanations,
        [landmarks.rows[indices] for indices in exemplars],
        prediction.nearest_landmarks,
        LazyCentres(landmarks, landmark_labels, n_clusters, landmarks.channel_order),
        series_ids=format_ids(data, np.arange(len(data))) if len(data) <= _MAX_KEPT_IDS else (),
    )
