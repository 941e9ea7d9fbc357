"""A 2-D t-SNE embedding of a sample of the series, which the report calls the map."""

from collections.abc import Iterator

import numpy as np

from randomnet.compute.parallel import limit_blas_threads
from randomnet.estimators.result import Result
from randomnet.report.cluster_summaries import MAX_SAMPLE_VALUES
from randomnet.report.statistics import Array, compute_column_medians, downsample_to_bins
from randomnet.series.collection import SeriesCollection
from randomnet.series.sampling import read_rows, sample_members
from randomnet.series.statistics import z_normalise

MAX_MAP_POINTS = 600
_MAX_LABELS = 40
_N_NEIGHBOURS = 30
_N_ITERATIONS, _N_EXAGGERATED_ITERATIONS = 200, 60
# For a method without an encoder, the features are the values, downsampled to this many.
_MAX_FALLBACK_FEATURES = 512


def select_map_rows(data: SeriesCollection, result: Result) -> Array:
    """Sample the rows to embed, stratified by cluster."""
    _, n_channels, n_steps = data.values.shape
    max_rows = min(MAX_MAP_POINTS, MAX_SAMPLE_VALUES // (n_channels * n_steps))
    members = sample_members(result.labels, result.n_clusters, max_rows)
    # The cost is quadratic in the points, so with very many clusters each one's sample is capped.
    exceeds_limit = sum(map(len, members)) > MAX_MAP_POINTS
    max_per_cluster = max(MAX_MAP_POINTS // result.n_clusters, 1) if exceeds_limit else None
    return np.concatenate([rows[:max_per_cluster] for rows in members])


def iter_label_anchors(points: Array, clusters: Array) -> Iterator[tuple[int, Array]]:
    """Yield the number and label position of the first clusters, if there are several."""
    cluster_numbers = np.unique(clusters)
    for cluster in cluster_numbers[:_MAX_LABELS].tolist() if len(cluster_numbers) > 1 else ():
        # The member nearest the median, as a scattered cluster's mean may lie in another cluster.
        members = points[clusters == cluster]
        yield cluster, members[abs(members - compute_column_medians(members)).sum(axis=1).argmin()]


def compute_row_features(data: SeriesCollection, result: Result, rows: Array) -> Array:
    """Return the model's features of labelled ``rows``, reusing those of the landmarks."""
    # New series are no landmarks, format 1 lacks their rows, and a projection alters distances.
    index = result.model and result.model.index
    if not index or result.training_sizes or index.rows.min() < 0 or index.projection:
        return _encode_rows(data, result, rows)
    landmark_rows, landmark_features = index.rows, index.points
    order = np.argsort(landmark_rows)
    indices = order[np.searchsorted(landmark_rows[order], rows).clip(max=len(order) - 1)]
    if (landmark_rows[indices] != rows).any():
        return _encode_rows(data, result, rows)
    return np.asarray(landmark_features[indices])


def _encode_rows(data: SeriesCollection, result: Result, rows: Array) -> Array:
    n_channels = data.values.shape[1]
    if not result.model:
        n_bins = max(_MAX_FALLBACK_FEATURES // n_channels, 8)
        chunks = [downsample_to_bins(chunk, n_bins) for chunk in iter_row_chunks(data, rows)]
        by_channel = np.concatenate(chunks).transpose(1, 0, 2)
        scaled = z_normalise(by_channel.reshape(n_channels, -1)).reshape(by_channel.shape)
        return np.asarray(np.nan_to_num(np.hstack(list(scaled))), np.float32)
    predictor = result.model.create_predictor(data)
    chunks = [predictor.transform_chunk(chunk, 0) for chunk in iter_row_chunks(data, rows)]
    return np.asarray(np.nan_to_num(np.concatenate(chunks)))


def iter_row_chunks(
    data: SeriesCollection, rows: Array, max_values: int = MAX_SAMPLE_VALUES
) -> Iterator[Array]:
    """Read ``rows`` in chunks of at most ``max_values`` values, or of one row."""
    chunk_size = max(1, max_values // (data.values.shape[1] * data.values.shape[2]))
    for offset in range(0, len(rows), chunk_size):
        yield read_rows(data.values, rows[offset : offset + chunk_size])


def compute_embedding(features: Array) -> Array:
    """Run exact t-SNE, with affinities of 1 / neighbour rank and PCA initialisation.

    At this size, dense matrix products are several times faster than scikit-learn's Barnes-Hut.

    Parameters
    ----------
    features : array of shape (n_points, n_features)

    Returns
    -------
    array of shape (n_points, 2)
    """
    with limit_blas_threads():
        n_points, features = len(features), features.astype(float)
        centred = features - features.mean(axis=0)
        gram = centred @ centred.T
        if n_points < 3 or not gram.any():
            return np.column_stack([centred[:, 0], np.zeros(n_points)])
        n_neighbours = min(_N_NEIGHBOURS, n_points - 1)
        distances = gram.diagonal() - 2 * gram
        np.fill_diagonal(distances, np.inf)
        affinity = np.zeros((n_points, n_points), np.float32)
        weights = 1 / np.arange(1, n_neighbours + 1)
        np.put_along_axis(affinity, np.argsort(distances)[:, :n_neighbours], weights, axis=1)
        affinity = (affinity + affinity.T) / (2 * affinity.sum())

        points = 0.01 * np.linalg.eigh(gram)[1][:, :-3:-1].astype(np.float32)
        velocity, rng = np.zeros_like(points), np.random.default_rng(0)
        for iteration in range(_N_ITERATIONS):
            if iteration == _N_EXAGGERATED_ITERATIONS:  # Coincident points never separate.
                points += 0.05 * rng.standard_normal(points.shape, np.float32)
            squared_norms, ones = (points**2).sum(axis=1), np.ones(n_points, np.float32)
            left = np.column_stack([-2 * points, squared_norms + 1, ones])
            student_t = 1 / (left @ np.column_stack([points, ones, squared_norms]).T)
            # Clusters form during early exaggeration, and expand afterwards.
            exaggeration = 6 if iteration < _N_EXAGGERATED_ITERATIONS else 1
            normaliser = student_t.sum() - n_points
            forces = (exaggeration * affinity - student_t / normaliser) * student_t
            gradient = (forces @ ones)[:, None] * points - forces @ points
            velocity = 0.8 * velocity - n_points / 2 / exaggeration * gradient
            points += velocity
        return points
