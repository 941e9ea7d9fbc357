"""Fitting with ``examples``: series whose cluster name is given."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import randomnet
from randomnet import InputError, RandomNet
from tests.shapes import make_clusters

HOURS = np.linspace(0, 24, 96)


def select_examples(classes, n_per_class, names="abcdefgh"):
    """Map the first ``n_per_class`` indices of each class to the name of that class."""
    return {
        int(index): names[label]
        for label in np.unique(classes)
        for index in np.flatnonzero(classes == label)[:n_per_class]
    }


def get_series_names(model):
    return np.array(model.cluster_names_)[model.labels_]


def make_factorial_days(n_series=240, seed=0):
    """Return daily profiles with three independent binary factors, and the factors by name."""
    rng = np.random.default_rng(seed)
    peak, ripple, level = rng.integers(2, size=(3, n_series, 1))
    days = 2 * np.exp(-(((HOURS - 8 - 10 * peak) / 2.5) ** 2))
    days += 0.25 * rng.normal(size=(n_series, 96))
    days += 0.35 * ripple * np.sin(4 * HOURS + 7 * rng.random((n_series, 1))) + 0.6 * level
    return days, {"peak": peak.ravel(), "ripple": ripple.ravel(), "level": level.ravel()}


@pytest.mark.parametrize("factor", ["peak", "ripple", "level"])
def test_examples_select_the_factor_to_cluster_by(factor):
    days, factors = make_factorial_days()
    model = RandomNet(2).fit(days, examples=select_examples(factors[factor], 8))
    assert np.mean(get_series_names(model) == np.array(["a", "b"])[factors[factor]]) > 0.93
    new_days, new_factors = make_factorial_days(seed=1)
    assert np.mean(model.assign(new_days).name == np.array(["a", "b"])[new_factors[factor]]) > 0.9


@pytest.mark.parametrize("k", ["auto", 5])
@pytest.mark.parametrize("n_named", [1, 2, 4])
def test_classes_without_examples_are_recovered(k, n_named):
    series, classes = make_clusters([50, 40, 40, 30, 30])
    examples = {
        index: name
        for index, name in select_examples(classes, 2).items()
        if classes[index] < n_named
    }
    model = RandomNet(k).fit(series, examples=examples)
    assert adjusted_rand_score(classes, model.labels_) == 1
    assert sorted(model.cluster_names_) == [""] * (5 - n_named) + list("abcd"[:n_named])


@pytest.mark.parametrize("k", ["auto", 3])
def test_shared_name_merges_classes_and_an_unnamed_class_stays_separate(k):
    series, classes = make_clusters([40] * 4)
    examples = {
        index: name for index, name in select_examples(classes, 2, "aab ").items() if name != " "
    }
    assert np.array_equal(
        get_series_names(RandomNet(k).fit(series, examples=examples)),
        np.array(["a", "a", "b", ""])[classes],
    )


@pytest.mark.parametrize("pair", [(0, 1), (0, 2), (1, 2)])
def test_one_example_per_class_separates_distinct_classes(pair):
    series, classes = make_clusters([40] * 3)
    examples = {int(np.argmax(classes == label)): str(label) for label in pair}
    names = get_series_names(RandomNet(2).fit(series, examples=examples))
    assert all(set(names[classes == label]) == {str(label)} for label in pair)


@pytest.mark.parametrize("n_landmarks", [100, 2000])
def test_examples_keep_their_names(monkeypatch, n_landmarks):
    monkeypatch.setattr("randomnet.neighbours.landmarks.DEFAULT_LANDMARK_COUNT", n_landmarks)
    series, classes = make_clusters([300, 300])
    examples = select_examples(classes, 4) | {int(np.flatnonzero(classes == 0)[-1]): "b"}
    model = RandomNet().fit(series, examples=examples)
    assert get_series_names(model)[list(examples)].tolist() == list(examples.values())
    assert np.array_equal(model.predict(series), model.labels_)
    assert adjusted_rand_score(classes, model.labels_) > 0.9


@pytest.mark.parametrize("n_copies", [1, 4])
def test_duplicate_series_keep_different_names(n_copies):
    series, classes = make_clusters([20, 20])
    series = np.tile(np.vstack([series, series[:1]]), (n_copies, *[1] * (series.ndim - 1)))
    examples = select_examples(classes, 2) | {40: "c"}
    model = RandomNet(3).fit(series, examples=examples)
    assert get_series_names(model)[list(examples)].tolist() == list(examples.values())


def test_as_many_clusters_as_series():
    series, _ = make_clusters([3, 3])
    model = RandomNet(6).fit(series, examples={0: "a", 5: "b"})
    assert sorted(model.labels_) == list(range(6))
    assert get_series_names(model).tolist() == ["a", "", "", "", "", "b"]


def test_examples_limit_the_number_of_clusters():
    series, _ = make_clusters([2, 1])
    assert get_series_names(RandomNet().fit(series[1:], examples={0: "a", 1: "b"})).tolist() == [
        "a",
        "b",
    ]
    with pytest.raises(InputError, match="at most 2"):
        RandomNet(3).fit(series, examples={0: "a", 1: "a", 2: "b"})


def test_names_appear_in_the_table_the_model_file_and_the_report(tmp_path):
    series, classes = make_clusters([30, 20, 10])
    data = randomnet.read({f"M{index}": row.ravel() for index, row in enumerate(series)})
    examples = {
        f"M{index}": name
        for index, name in select_examples(classes, 2, ["home", "<shop>", ""]).items()
    }
    RandomNet().fit(data, examples=examples).save(tmp_path / "model.npz")
    model = randomnet.load(tmp_path / "model.npz")
    assert model.cluster_names_ == ["home", "<shop>", ""]
    frame = model.assign(data).to_frame()
    assert frame.columns[-3:] == ["odd", "reason", "name"]
    assert frame.filter(pl.col("name") == "<shop>").height == 20
    assert model.assign(series[classes == 1]).result().names == ["<shop>"]
    randomnet.write_report(tmp_path / "page.html", data, model)
    html = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;shop&gt;" in html and "<shop>" not in html


def test_y_is_ignored_and_a_fit_without_examples_has_no_names():
    series, classes = make_clusters([20, 20])
    model = RandomNet().fit(series, np.arange(40) % 2)
    assert adjusted_rand_score(classes, model.labels_) == 1
    assert model.cluster_names_ == ["", ""]
    assert "name" not in model.assign(series).to_frame().columns


@pytest.mark.parametrize(
    ("k", "examples", "message"),
    [
        (2, {1: "a", 2: "b", 3: "c"}, "3 names"),
        ("auto", {1: "a", 99: "b"}, "99"),
        ("auto", {1: "a", 0: "b"}, "too few values"),
        ("auto", {}, "names no series"),
    ],
)
def test_invalid_examples(k, examples, message):
    series, _ = make_clusters([20, 20])
    series[0, ..., 1:] = np.nan
    with pytest.raises(InputError, match=message):
        RandomNet(k).fit(series, examples=examples)
