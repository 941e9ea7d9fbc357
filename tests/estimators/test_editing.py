"""Merging, splitting and renaming clusters, and selecting an alternative."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import InputError, RandomNet
from tests.shapes import make_clusters

EDITS = {
    "merge": lambda model: model.merge_clusters([3, 1]),
    "split": lambda model: model.split_cluster(0, count=3),
    "rename": lambda model: model.rename_clusters({2: "<shops>"}),
    "all": lambda model: (
        model.merge_clusters([0, 2])
        .split_cluster(0)
        .rename_clusters({4: "b"})
        .merge_clusters([1, 4])
    ),
}


@pytest.fixture(scope="module", params=[2000, 100], ids=["all landmarks", "sampled landmarks"])
def walks(request):
    """Clusters that touch, so that many votes are close, and a series without a label."""
    series = np.random.default_rng(0).normal(size=(700, 24)).cumsum(axis=1)
    series[5] = np.nan
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("randomnet.neighbours.landmarks.DEFAULT_LANDMARK_COUNT", request.param)
        return series, RandomNet(4).fit(series)


@pytest.fixture(scope="module")
def two_factors():
    """Series whose shape and level vary independently."""
    series, shapes = make_clusters([60, 60])
    return series + 3 * (np.arange(120) % 2)[:, None], shapes


def test_a_merge_takes_the_lowest_number_and_moves_no_other_series(walks):
    _, model = walks
    labels = model.labels_.copy()
    merged = model.rename_clusters({3: "shops"}).merge_clusters([3, 1])
    assert np.array_equal(merged.labels_, np.where(labels == 3, 1, labels))
    assert merged.cluster_numbers_.tolist() == [0, 1, 2]
    assert merged.cluster_names_ == ["", "shops", ""]
    assert model.merge_clusters([0, 1]).cluster_numbers_.tolist() == [0, 2, 3]
    assert np.array_equal(model.labels_, labels) and model.cluster_names_ == [""] * 4


def test_a_split_recovers_merged_classes_and_the_largest_part_keeps_the_name():
    series, classes = make_clusters([40, 30, 20, 10])
    merged = RandomNet(4).fit(series).merge_clusters([0, 2, 3]).rename_clusters({0: "rest"})
    split = merged.split_cluster(0, count=3)
    assert np.array_equal(split.labels_, classes)
    assert split.cluster_names_ == ["rest", "", "", ""]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_model_predicts_its_labels_also_once_saved(walks, edit, tmp_path):
    series, model = walks
    edited = EDITS[edit](model)
    edited.save(tmp_path / "model.npz")
    for copy in (
        edited,
        randomnet.load(tmp_path / "model.npz"),
        pickle.loads(pickle.dumps(edited)),
    ):
        assert np.array_equal(copy.predict(series), edited.labels_)
        assert copy.cluster_names_ == edited.cluster_names_
    probabilities = np.delete(edited.predict_proba(series), 5, axis=0)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert np.array_equal(
        edited.cluster_numbers_[probabilities.argmax(axis=1)], np.delete(edited.labels_, 5)
    )
    landmarks = edited.model_.index.rows
    np.testing.assert_allclose(
        edited.confidence_[landmarks], edited.assign(series).confidence[landmarks], atol=0.01
    )
    for number, rows in zip(edited.cluster_numbers_, edited.exemplars_, strict=True):
        assert set(edited.labels_[rows]) == {number}


def test_new_series_of_the_other_clusters_keep_their_labels(walks):
    _, model = walks
    new = np.random.default_rng(1).normal(size=(3000, 24)).cumsum(axis=1)
    labels = model.predict(new)
    assert np.array_equal(EDITS["merge"](model).predict(new), np.where(labels == 3, 1, labels))
    parts = EDITS["split"](model).predict(new)
    assert set(parts) == set(range(6))
    assert np.array_equal(np.where(parts > 3, 0, parts), labels)


def test_an_edited_model_has_centres_cuts_plots_and_a_report(walks, tmp_path):
    series, model = walks
    edited = model.merge_clusters([0, 1]).split_cluster(3).rename_clusters({4: "<shops>"})
    assert edited.cluster_numbers_.tolist() == [0, 2, 3, 4]
    assert np.array_equal(edited.cluster_centers_[1], model.cluster_centers_[2])
    assert not np.array_equal(edited.cluster_centers_[0], model.cluster_centers_[0])
    assert len(set(edited.cut(6)) - {-1}) == 6
    assert randomnet.plot_clusters(series, edited).axes[0].get_title("left").startswith("Cluster 0")
    randomnet.write_report(tmp_path / "report.html", series[:], edited)
    assert "Cluster 4 (&lt;shops&gt;)" in (tmp_path / "report.html").read_text("utf-8")


def test_a_loaded_model_is_edited_alike_but_has_no_centres_for_changed_clusters(walks, tmp_path):
    _, model = walks
    model.save(tmp_path / "model.npz")
    edited = randomnet.load(tmp_path / "model.npz").split_cluster(1)
    assert np.array_equal(edited.labels_, model.split_cluster(1).labels_)
    assert np.isnan(edited.cluster_centers_).all(axis=(1, 2)).tolist() == [
        False,
        True,
        False,
        False,
        True,
    ]


def test_merging_all_clusters_and_splitting_again_gives_valid_confidences(walks):
    series, model = walks
    single = model.merge_clusters(range(4))
    assert set(np.delete(single.confidence_, 5)) == {1}
    split = single.split_cluster(0)
    assert np.array_equal(split.predict(series), split.labels_)
    assert (np.delete(split.confidence_, 5) >= 0.5).all() and np.isnan(split.confidence_[5])


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_selected_alternative_has_its_labels_and_predicts(two_factors, is_loaded, tmp_path):
    series, _ = two_factors
    model = RandomNet(2).fit(series)
    if is_loaded:
        model.save(tmp_path / "model.npz")
        model = randomnet.load(tmp_path / "model.npz")
    alternative = model.alternatives(series)[0]
    selected = model.select_alternative(series, 0)
    assert np.array_equal(selected.labels_, alternative.labels)
    assert adjusted_rand_score(selected.labels_, model.labels_) < 0.1
    assert selected.similarity_ == alternative.similarity
    selected.save(tmp_path / "selected.npz")
    noisy = series + np.random.default_rng(1).normal(0, 0.05, series.shape)
    assert np.array_equal(
        randomnet.load(tmp_path / "selected.npz").predict(noisy), selected.labels_
    )


def test_released_models_can_be_merged():
    paths = sorted(Path(__file__).with_name("released").rglob("*.npz"))
    models = [model for model in map(load_if_model, paths) if isinstance(model, RandomNet)]
    assert len(models) > 1
    for model in models:
        if model.n_clusters_ > 1:
            merged = model.merge_clusters(model.cluster_numbers_[:2])
            probe = model.model_.create_probe()
            assert merged.predict(probe)[0] in merged.cluster_numbers_
            assert merged.n_clusters_ == len(set(merged.labels_) - {-1}) == model.n_clusters_ - 1


def load_if_model(path):
    with np.load(path) as arrays:
        return "header.json" in arrays and randomnet.load(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model, _: model.merge_clusters([1, 1]), "two different clusters"),
        (lambda model, _: model.merge_clusters(1), "two different clusters"),
        (lambda model, _: model.merge_clusters([0, -1]), "no cluster -1. .* 0, 1"),
        (lambda model, _: model.split_cluster("0"), "no cluster '0'"),
        (lambda model, _: model.split_cluster(0, count=1), "from 2 to"),
        (lambda model, _: model.split_cluster(0, count=61), "at most 60"),
        (lambda model, _: model.rename_clusters({0: "a", 1: " a"}), "both be named 'a'"),
        (lambda model, _: model.rename_clusters({0: None}), "must be text"),
        (lambda model, _: model.rename_clusters(["a", "b"]), "must map"),
        (lambda model, series: model.select_alternative(series, -1), "from 0 to"),
        (lambda model, series: model.select_alternative(series[:9], 0), "fitted on 120"),
    ],
)
def test_invalid_edits(two_factors, edit, message):
    series, _ = two_factors
    with pytest.raises(InputError, match=message):
        edit(RandomNet(2).fit(series), series)


def test_an_unfitted_model_cannot_be_edited():
    with pytest.raises(NotFittedError):
        RandomNet().merge_clusters([0, 1])
