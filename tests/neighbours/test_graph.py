import numpy as np
import pytest
from numpy.testing import assert_allclose

from randomnet.compute.parallel import ThreadPool
from randomnet.neighbours import knn_graph
from randomnet.neighbours.knn_graph import (
    DISTANCE_FLOOR,
    EDGE_DECAY_RATE,
    EDGE_WEIGHT_EXPONENT,
    EDGE_WEIGHT_FLOOR,
    JOINT_VIEW_WEIGHT,
    MIN_EDGE_WEIGHT,
    build_knn_graph,
    find_view_neighbours,
)
from tests import reference

VIEWS = [slice(0, 8), slice(8, 24)]
VIEW_WEIGHTS = np.array([0.25, 0.75], np.float32)


def build_graph(features, n_neighbours, threads):
    ends = np.array([view.stop for view in VIEWS], np.int32)
    neighbours = find_view_neighbours(features, ends, VIEW_WEIGHTS[None], n_neighbours, threads)
    return build_knn_graph(neighbours, VIEW_WEIGHTS, joint_index=len(VIEWS))


def build_exact_graph(features, n_neighbours):
    by_view = [reference.compute_squared_distances(*[features[:, view]] * 2) for view in VIEWS]
    weights = [*(1 - JOINT_VIEW_WEIGHT) * VIEW_WEIGHTS, JOINT_VIEW_WEIGHT]
    rank_weights = 1 - np.arange(n_neighbours) / n_neighbours
    adjacency = np.zeros((len(features),) * 2)
    for distances, weight in zip(
        [*by_view, np.tensordot(VIEW_WEIGHTS, by_view, 1)], weights, strict=True
    ):
        floor = DISTANCE_FLOOR * np.sort(distances)[:, 1 : n_neighbours + 1].mean()
        for node, row in enumerate(distances):
            nearest = row.argsort()[1 : n_neighbours + 1]
            excess = np.maximum(
                row[nearest] / (row[nearest[min(1, n_neighbours - 1)]] + floor) - 1, 0
            )
            decay = np.exp(-EDGE_DECAY_RATE * excess) + EDGE_WEIGHT_FLOOR
            adjacency[node, nearest] += weight * rank_weights * decay
    adjacency += adjacency.T
    return (adjacency * (adjacency > MIN_EDGE_WEIGHT)) ** EDGE_WEIGHT_EXPONENT


@pytest.mark.parametrize(("n_series", "n_neighbours"), [(2, 1), (9, 8), (37, 4), (64, 5)])
def test_graph_is_exact_with_a_bucket_per_series(monkeypatch, rng, n_series, n_neighbours):
    monkeypatch.setattr(knn_graph, "BUCKETS_PER_NEIGHBOUR", n_series)
    features = rng.normal(size=(n_series, 24)).astype(np.float32)
    graph = build_graph(features, n_neighbours, ThreadPool())
    assert_allclose(reference.to_dense(graph), build_exact_graph(features, n_neighbours), 1e-3)


def test_approximate_graph_is_symmetric_and_retains_most_edge_weight(rng):
    features = rng.normal(size=(600, 24)).astype(np.float32)
    actual = reference.to_dense(build_graph(features, 15, ThreadPool(2)))
    exact = build_exact_graph(features, 15)
    assert_allclose(actual, actual.T, 1e-5)
    assert np.minimum(actual, exact).sum() > 0.9 * exact.sum()


def test_smoothing_matches_the_dense_random_walk(rng):
    directed = rng.random((40, 40)) ** 60 + 1e-3
    adjacency = directed + directed.T
    graph, values = reference.to_graph(adjacency), rng.normal(size=(40, 19))
    walk = 0.25 * np.eye(40) + 0.75 * adjacency / adjacency.sum(axis=1)[:, None]
    assert_allclose(graph.smooth_values(values, 2, 0.25), walk @ walk @ values, atol=1e-5)
