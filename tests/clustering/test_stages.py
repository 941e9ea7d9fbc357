import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from sklearn.metrics import adjusted_rand_score

from randomnet.clustering.kmeans import POINTS_PER_BLOCK, fit_kmeans, run_kmeans_batch
from randomnet.clustering.labels import repair_labels, sort_clusters_by_size
from randomnet.clustering.spectral import compute_eigenpairs
from randomnet.compute.blocks import to_blocks
from randomnet.neighbours.search import find_nearest, pack_references
from randomnet.papers import bipartite
from randomnet.papers.selection import select_partitions
from tests import reference


@pytest.mark.parametrize("n_candidates", [1, 3])
@pytest.mark.parametrize(
    ("n_points", "n_features", "n_clusters"), [(3, 1, 2), (17, 3, 4), (129, 24, 9), (301, 5, 1)]
)
def test_kmeans_batch_matches_the_reference(rng, n_points, n_features, n_clusters, n_candidates):
    points, variates = (
        rng.normal(size=(2, n_points, n_features)).astype(np.float32),
        rng.random((4, n_clusters, n_candidates)),
    )
    runs = run_kmeans_batch(
        np.stack([to_blocks(point_set, POINTS_PER_BLOCK) for point_set in points]),
        n_points,
        variates,
    )
    for run in range(4):
        labels, centres = reference.run_kmeans(points[run % 2], variates[run])
        assert np.array_equal(runs.labels[run], labels)
        assert np.array_equal(runs.sizes[run], np.bincount(labels))
        assert_allclose(runs.centres[run], centres, atol=1e-5)
        assert_allclose(runs.inertia[run], ((points[run % 2] - centres[labels]) ** 2).sum(), 1e-4)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-30), (0, 1e30)])
def test_kmeans_is_invariant_to_offset_and_scale(rng, offset, scale):
    groups = np.arange(90) % 3
    labels, centres = fit_kmeans(
        (10 * groups[:, None] + rng.normal(size=(90, 2))) * scale + offset, 3, rng
    )
    assert adjusted_rand_score(groups, labels) == 1
    assert_allclose(np.sort(centres[:, 0] - offset) / scale, [0, 10, 20], atol=0.6)


def test_kmeans_terminates_with_too_few_distinct_points(rng):
    labels, _ = fit_kmeans(np.repeat([[0.0], [1.0]], 5, axis=0), 4, rng)
    assert adjusted_rand_score(np.repeat([0, 1], 5), labels) == 1


@pytest.mark.parametrize(
    ("n_points", "n_references", "count"), [(1, 1, 1), (19, 9, 9), (35, 203, 13)]
)
def test_nearest_neighbours_match_the_reference(rng, n_points, n_references, count):
    queries, references = (
        rng.normal(size=(size, 7)).astype(np.float32) for size in (n_points, n_references)
    )
    nearest, distances = find_nearest(queries, pack_references(references), count)
    expected = reference.compute_squared_distances(queries, references)
    assert np.array_equal(nearest, expected.argsort(axis=1)[:, :count])
    assert_allclose(distances, np.sort(expected, axis=1)[:, :count], rtol=1e-5)


@pytest.mark.parametrize("size", [15, 101])
def test_eigenpairs_include_every_connected_component(rng, size):
    components = [rng.random((size, size)) ** 30 for _ in range(5)]
    dense = block_diag(*(component + component.T for component in components))
    graphs = [reference.to_graph(matrix) for matrix in (dense + dense[::-1, ::-1] ** 2, dense)]
    both, alone = compute_eigenpairs(graphs, 9, 0), compute_eigenpairs(graphs[1:], 9, 0)
    assert np.array_equal(both.vectors[1], alone.vectors[0])
    eigenpairs = both._replace(values=both.values[1], vectors=both.vectors[1])
    scale = dense.sum(axis=1) ** -0.5
    laplacian = np.eye(len(dense)) - dense * np.outer(scale, scale)
    assert_allclose(eigenpairs.values, np.linalg.eigvalsh(laplacian)[:9], atol=1e-3)
    assert_allclose(
        laplacian @ eigenpairs.vectors, eigenpairs.vectors * eigenpairs.values, atol=5e-3
    )
    assert_allclose(eigenpairs.vectors.T @ eigenpairs.vectors, np.eye(9), atol=1e-4)


def test_selection_takes_all_without_violation_or_else_the_best():
    sizes = np.array([[99, 1], [50, 50], [80, 20], [60, 40], [76, 24]])
    assert select_partitions(sizes, 0.2, (0.3, 1.5)).tolist() == [1, 3]
    assert select_partitions(sizes, 0.8, (0.3, 1.5)).tolist() == [1, 3, 4, 2]


@pytest.mark.parametrize("max_edges", [10**6, 60 * 70])
def test_bipartite_cut_follows_noisy_votes(rng, monkeypatch, max_edges):
    monkeypatch.setattr(bipartite, "MAX_EDGES", max_edges)
    pytest.importorskip("pymetis")
    groups = np.arange(120) % 3
    votes = np.array([rng.permutation(3)[groups] for _ in range(60)])
    votes = np.where(rng.random(votes.shape) < 0.3, rng.integers(3, size=votes.shape), votes)
    assert adjusted_rand_score(groups, bipartite.partition_bipartite_graph(votes, 3, 0)) > 0.9


def test_duplicates_share_a_label_and_no_cluster_is_empty():
    labels = repair_labels(np.array([0, 1, 0, 0]), np.array([0, 0, 2, 3]), 3)
    assert labels[0] == labels[1]
    assert set(labels) == {0, 1, 2}


def test_sorting_by_size_preserves_unlabelled_series():
    labels, order = sort_clusters_by_size(np.array([0, 2, -1, 2, 1, 2, 1]), 3)
    assert labels.tolist() == [2, 0, -1, 0, 1, 0, 1]
    assert order.tolist() == [2, 1, 0]
