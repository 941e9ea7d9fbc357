import doctest
import inspect

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from randomnet import InputError, UnbalancedKMeans
from randomnet.papers import unbalanced


def make_gaussian_clusters(sizes, n_dimensions, distance, seed=0):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    centres = distance * np.eye(len(sizes), n_dimensions, -1)
    return np.random.default_rng(seed).normal(centres[classes]), classes


def compute_mean_ari(estimator_class, sizes, n_dimensions, distance):
    scores = []
    for seed in range(10):
        points, classes = make_gaussian_clusters(sizes, n_dimensions, distance, seed)
        labels = estimator_class(len(sizes), random_state=seed).fit_predict(points)
        scores.append(adjusted_rand_score(classes, labels))
    return np.mean(scores)


@parametrize_with_checks([UnbalancedKMeans()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_docstring_example():
    assert doctest.testmod(inspect.getmodule(UnbalancedKMeans)) == (0, 4)


def test_recovers_small_clusters_that_k_means_misses():
    cases = [((950, 50), 2, 4), ((900, 70, 30), 2, 5), ((1900, 60, 40), 8, 6)]
    assert np.mean([compute_mean_ari(UnbalancedKMeans, *case) for case in cases]) >= 0.85
    assert np.mean([compute_mean_ari(KMeans, *case) for case in cases]) < 0.6


def test_matches_k_means_on_balanced_clusters():
    case = ((333, 333, 333), 2, 5)
    assert compute_mean_ari(UnbalancedKMeans, *case) >= compute_mean_ari(KMeans, *case) - 0.02


def test_labels_are_nearest_centres_ordered_by_cluster_size(monkeypatch):
    monkeypatch.setattr(unbalanced, "_CHUNK_VALUES", 100)
    points, _ = make_gaussian_clusters((30, 400, 90), 3, 12)
    model = UnbalancedKMeans(3).fit(points)
    assert np.bincount(model.labels_).tolist() == [400, 90, 30]
    np.testing.assert_allclose(model.cluster_centers_, 12 * np.eye(3, k=-1)[[1, 2, 0]], atol=0.6)
    np.testing.assert_array_equal(model.predict(points), model.labels_)


def test_result_depends_on_the_seed_and_not_on_y():
    points = np.random.default_rng(0).random((200, 3))
    expected = UnbalancedKMeans(5).fit(points).cluster_centers_
    with_classes = UnbalancedKMeans(5).fit(points, np.arange(200) % 5).cluster_centers_
    np.testing.assert_array_equal(with_classes, expected)
    assert (UnbalancedKMeans(5, random_state=1).fit(points).cluster_centers_ != expected).any()


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e10)])
def test_labels_are_invariant_to_scale_and_offset(scale, offset):
    points, classes = make_gaussian_clusters((200, 10), 2, 12)
    np.testing.assert_array_equal(UnbalancedKMeans(2).fit_predict(points * scale + offset), classes)


@pytest.mark.parametrize("seed", range(20))
def test_no_cluster_is_empty_with_many_duplicates(seed):
    points = np.random.default_rng(seed).integers(3, size=(40, 2)) / 10
    n_distinct = len(np.unique(points, axis=0))
    for k in (n_distinct - 1, n_distinct):
        model = UnbalancedKMeans(k, groups_per_cluster=1, random_state=seed).fit(points)
        assert len(np.unique(model.labels_)) == k


def test_centre_of_an_empty_cluster_is_relocated():
    points = np.array([[0.0], [1.0], [5.0]])
    labels, centres = unbalanced._fill_empty_clusters(points, np.array([[1.0], [50.0]]))
    assert (labels.tolist(), centres.tolist()) == ([0, 0, 1], [[1], [5]])


def test_subset_samples_groups_equally_except_tiny_ones():
    groups = np.random.default_rng(0).permutation(np.repeat([0, 2, 3, 4], [500, 2, 10, 40]))
    rows = unbalanced.sample_balanced_subset(groups, np.random.default_rng(0))
    assert np.bincount(groups[rows]).tolist() == [50, 0, 10, 50, 50]


def test_centres_are_matched_across_subsets_despite_an_outlying_subset():
    centres = np.array([[0.0, 0], [10, 0], [0, 10]])
    outlying_centres = np.array([[-1.0, 0], [1, 0], [5, 5]])
    subset_centres = np.array([outlying_centres, centres, centres[::-1], centres[[1, 2, 0]]])
    assert sorted(unbalanced.combine_centres(subset_centres).tolist()) == sorted(centres.tolist())


@pytest.mark.parametrize(
    ("parameters", "points", "message"),
    [
        ({"n_clusters": "auto"}, np.eye(4), "number of clusters"),
        ({"n_clusters": 5}, np.eye(4), "at most 4"),
        ({"n_clusters": 3}, np.tile([[0.1], [0.7]], (9, 1)), "2 distinct points"),
        ({"n_subsets": 0}, np.eye(4), "n_subsets"),
        ({"groups_per_cluster": 1.5}, np.eye(4), "groups_per_cluster"),
        ({"random_state": -1}, np.eye(4), "seed"),
        ({}, np.full((4, 2), np.nan), "NaN"),
    ],
)
def test_invalid_input(parameters, points, message):
    with pytest.raises(InputError, match=message):
        UnbalancedKMeans(**parameters).fit(points)
