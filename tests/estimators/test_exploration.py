"""Exploring a fitted model: ``cut``, ``cluster_centers_``, ``similar`` and ``plot_tree``."""

import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import InputError, RandomNet, SeriesCollection, plot_tree
from randomnet.clustering.hierarchy import ClusterTree
from tests.shapes import make_clusters

RELEASED_DIRECTORY = Path(__file__).parent / "released"


def is_refinement(fine, coarse):
    return len(set(zip(fine, coarse, strict=True))) == len(set(fine))


@pytest.fixture(scope="module")
def fitted_meters():
    series, classes = make_clusters([16, 12, 8, 6])
    series[3] = np.nan
    ids = pl.DataFrame({"meter": [f"M{index:02}" for index in range(len(series))]})
    data = SeriesCollection(series[:, None], ids, attributes=pl.DataFrame({"kind": classes}))
    return data, RandomNet(4).fit(data)


def test_cuts_are_nested_and_include_the_fitted_labels(fitted_meters):
    model = fitted_meters[1]
    cuts = [model.cut(k) for k in range(1, 42)]
    assert_array_equal(cuts[3], model.labels_)
    assert all(is_refinement(fine, coarse) for coarse, fine in pairwise(cuts))
    for k, labels in enumerate(cuts, 1):
        sizes = np.bincount(labels[labels >= 0]).tolist()
        assert (len(sizes), np.flatnonzero(labels < 0).tolist()) == (k, [3])
        assert sizes == sorted(sizes, reverse=True)
    with pytest.raises(InputError, match="at most 41"):
        model.cut(42)


@pytest.mark.parametrize("k", [0, 2.5, "auto", True])
def test_cut_requires_a_positive_integer(fitted_meters, k):
    with pytest.raises(InputError, match="n_clusters"):
        fitted_meters[1].cut(k)


def test_unfitted_model_has_no_centres_or_cuts():
    assert not hasattr(RandomNet(), "cluster_centers_")
    with pytest.raises(NotFittedError):
        RandomNet().cut(2)


def test_tree_matches_ward_linkage_and_explained_variance():
    points = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    indices = np.arange(20)
    singleton_tree = ClusterTree(points, np.eye(20, dtype=np.float32), indices, indices)
    for k, expected in zip(
        range(20, 0, -1), hierarchy.cut_tree(hierarchy.ward(points)).T, strict=True
    ):
        assert adjusted_rand_score(singleton_tree.cut(k), expected) == 1
    tree = ClusterTree(points, np.eye(4, dtype=np.float32)[indices % 4], indices % 4, indices)
    cuts = [tree.cut(k) for k in range(1, 21)]
    within_cluster_variance = np.array(
        [
            sum(points[labels == k].var(axis=0).sum() * sum(labels == k) for k in set(labels))
            for labels in cuts
        ]
    )
    assert_allclose(
        tree.build_linkage(20).explained_variance,
        1 - within_cluster_variance / within_cluster_variance[0],
        atol=1e-5,
    )


def test_cut_never_separates_duplicates():
    series = np.repeat(make_clusters([3, 3])[0], 4, axis=0)
    model = RandomNet(2).fit(series)
    assert is_refinement(np.arange(24) // 4, model.cut(6))
    with pytest.raises(InputError, match="at most 6"):
        model.cut(7)


def test_cut_labels_non_landmarks_and_survives_serialization(monkeypatch, tmp_path):
    monkeypatch.setattr("randomnet.neighbours.landmarks.DEFAULT_LANDMARK_COUNT", 150)
    series, classes = make_clusters([400, 300, 200, 200, 100])
    model = RandomNet(2).fit(series)
    assert len(model.model_.index.rows) < 200
    assert adjusted_rand_score(classes, model.cut(5)) == 1
    assert is_refinement(model.cut(40), model.cut(5))
    model.save(tmp_path / "model")
    for restored in (randomnet.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(restored.cut(40), model.cut(40))
        assert_array_equal(restored.cluster_centers_, model.cluster_centers_)
    medians = [np.median(series[model.labels_ == k], axis=0) for k in range(2)]
    assert np.median(abs(model.cluster_centers_[:, 0] - medians)) < 0.1


def test_cut_keeps_previous_cluster_numbers(fitted_meters):
    data, model = fitted_meters
    previous = model.assign(data).to_frame().filter(pl.col("cluster") >= 0)
    refitted = RandomNet(4).fit(data, previous=previous.with_columns(cluster=9 - pl.col("cluster")))
    assert_array_equal(refitted.cut(4), refitted.labels_)
    assert is_refinement(refitted.cut(6), refitted.labels_)
    assert is_refinement(refitted.labels_, refitted.cut(2))
    assert_array_equal(refitted.cluster_centers_, model.cluster_centers_[::-1])


def test_format_1_supports_coarser_cuts_and_similar():
    model = randomnet.load(RELEASED_DIRECTORY / "randomnet-1.npz")
    assert set(model.cut(2)) == {0, 1}
    assert is_refinement(model.labels_, model.cut(2))
    assert len(plot_tree(model).axes[0].get_yticks()) == model.n_clusters_
    with np.load(RELEASED_DIRECTORY / "expected-1.npz") as expected:
        assert len(model.similar(expected["series"], 0, 2).ids) == 2
    with pytest.raises(InputError, match="coarser groups only"):
        model.cut(model.n_clusters_ + 1)
    with pytest.raises(AttributeError, match="Fit it again"):
        _ = model.cluster_centers_


def test_centres_are_medians_of_the_fit_input_in_its_units_and_channel_order():
    series, _ = make_clusters([15, 10])
    values = np.stack([1000 + 50 * series, series, -series], axis=1)
    values[::3, :, 5:9] = np.nan
    model = RandomNet(2).fit(SeriesCollection(values, None, ("c", "a", "b")))
    expected = [np.nanmedian(values[model.labels_ == k], axis=0) for k in range(2)]
    values[:] = 0
    assert isinstance(pickle.loads(pickle.dumps(model))._clustering.lazy_centres, np.ndarray)
    assert_allclose(model.cluster_centers_, expected)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_similar_is_exact_across_chunks(fitted_meters, n_jobs):
    model = pickle.loads(pickle.dumps(fitted_meters[1])).set_params(n_jobs=n_jobs)
    series, _ = make_clusters([700, 700], seed=1)
    series[1300], series[5] = series[9], np.nan
    features = model.transform(series).astype(float)
    distances = np.linalg.norm(features - features[1300], axis=1)
    neighbours = model.similar(series, 1300, n=2000)
    assert neighbours.ids == [
        row for row in np.argsort(distances, kind="stable") if row not in (5, 1300)
    ]
    assert_allclose(neighbours.distances, distances[neighbours.positions])
    assert model.similar(series, 1300, n=1).to_frame().rows() == [(9, 0.0)]


def test_similar_by_id_with_attributes(fitted_meters):
    data, model = fitted_meters
    neighbours = model.similar(data, "M17")
    assert neighbours.ids == [data.ids[row] for row in neighbours.positions]
    assert neighbours.to_frame().columns == ["meter", "distance", "kind"]
    assert neighbours.to_frame()["kind"].to_list() == [1] * 5
    id_table = pl.DataFrame(
        {"site": ["", "a"] * 21, "meter": [str(index // 2) for index in range(42)]}
    )
    two_column_data = SeriesCollection(data.values, id_table)
    for query_id in (("a", "8"), ("a", 8), "a / 8"):
        assert_array_equal(model.similar(two_column_data, query_id).positions, neighbours.positions)
    assert model.similar(two_column_data, "8").ids == model.similar(two_column_data, ("", "8")).ids


@pytest.mark.parametrize(
    ("to", "n", "message"),
    [
        ("m17", 5, "such as 'M17'"),
        (17, 5, "No series"),
        ("M03", 5, "too little"),
        ("M01", 0, "n must"),
    ],
)
def test_similar_rejects_invalid_arguments(fitted_meters, to, n, message):
    with pytest.raises(InputError, match=message):
        fitted_meters[1].similar(fitted_meters[0], to, n)


@pytest.mark.parametrize("to", ["M17", 42, -1, 1.5])
def test_similar_requires_a_valid_index_for_arrays(fitted_meters, to):
    with pytest.raises(InputError, match="from 0 to 41"):
        fitted_meters[1].similar(fitted_meters[0].values, to)


def test_plotted_leaves_match_the_cut(fitted_meters):
    model = fitted_meters[1]
    tick_labels = {text.get_text() for text in plot_tree(model, 7).axes[0].get_yticklabels()}
    leaf_labels = [model.labels_[model.cut(7) == leaf] for leaf in range(7)]
    assert tick_labels == {
        f"{leaf}: {len(labels)} series of cluster {labels[0]}"
        for leaf, labels in enumerate(leaf_labels)
    }
