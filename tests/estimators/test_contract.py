"""The contract that RandomNet and ClassicRandomNet share."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from randomnet import ClassicRandomNet, InputError, RandomNet, SeriesCollection, read
from tests.shapes import make_clusters

parametrize_estimators = pytest.mark.parametrize("estimator_class", [RandomNet, ClassicRandomNet])


@parametrize_with_checks([RandomNet(), RandomNet(3), ClassicRandomNet(n_branches=100)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_estimators
def test_pipeline_clone_and_pickle(estimator_class):
    series, classes = make_clusters([20, 20, 20])
    pipeline = clone(make_pipeline(FunctionTransformer(np.negative), estimator_class(3)))
    assert ari(classes, pipeline.fit_predict(series)) > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(pipeline))[-1].labels_, pipeline[-1].labels_)


@parametrize_estimators
def test_channels_are_scaled_separately_and_input_is_not_modified(estimator_class):
    series, classes = make_clusters([20, 20, 20])
    values = np.stack([series * 1e-6, np.ones_like(series), series[:, ::-1] + 1e6], axis=1)
    values[0, 0, 0] = np.nan
    values.flags.writeable = False
    assert ari(classes, estimator_class(3).fit_predict(values)) > 0.9


@parametrize_estimators
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    values=arrays(
        np.int8, st.tuples(st.integers(2, 14), st.integers(1, 6)), elements=st.integers(-2, 2)
    ),
    k=st.integers(1, 6),
)
def test_fit_returns_exactly_k_clusters_or_raises(estimator_class, values, k):
    distinct, distinct_indices = np.unique(values, axis=0, return_inverse=True)
    model = estimator_class(
        k, **({"scaling": "level"} if estimator_class is RandomNet else {"n_branches": 20})
    )
    if k > len(distinct):
        with pytest.raises(InputError, match="Ask for at most"):
            model.fit(values)
        return
    labels = model.fit_predict(values)
    sizes = np.bincount(labels)
    assert len(sizes) == k
    assert sizes.min() > 0
    assert (np.diff(sizes) <= 0).all()
    assert len(set(zip(distinct_indices.ravel(), labels, strict=True))) == len(distinct)


@parametrize_estimators
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "no series"),
        (np.empty((0, 5)), "no series"),
        (np.ones((1, 5)), "at least 2 series"),
        (np.arange(5.0), "Reshape"),
        (np.ones((9, 5)), "2 clusters of 1 distinct"),
        ([[1, 2], [3, np.inf]], "Series 1 holds an infinity at step 1"),
        ([["a", "b"], ["c", "d"]], "not text"),
        ([np.ones((2, 5)), np.ones((3, 5))], "same channels"),
        ("meters.csv", "randomnet.read"),
        (np.broadcast_to(0.0, (2, 3_000_000)), "at most 2,000,000 values"),
    ],
)
def test_invalid_input(estimator_class, values, message):
    with pytest.raises(InputError, match=message):
        estimator_class(2).fit(values)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RandomNet(0), "1 or more"),
        (RandomNet(2.5), "1 or more"),
        (RandomNet(scaling="z"), "scaling must be"),
        (RandomNet(n_jobs=0), "n_jobs"),
        (RandomNet(random_state=-1), "seed"),
        (RandomNet(max_clusters=0), "max_clusters"),
        (ClassicRandomNet("auto"), "only RandomNet chooses"),
        (ClassicRandomNet(n_steps=65), "n_steps"),
        (ClassicRandomNet(selection_rate=0), "selection_rate"),
        (ClassicRandomNet(size_bounds=(2, 1)), "size_bounds"),
    ],
)
def test_invalid_parameters(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(make_clusters([5, 5])[0])


def test_classic_is_independent_of_n_jobs_and_treats_nan_as_zero():
    series, _ = make_clusters([70, 70], noise=3)
    series[::3, 9] = np.nan
    labels = ClassicRandomNet(4, n_jobs=1).fit_predict(series)
    assert_array_equal(ClassicRandomNet(4, n_jobs=3).fit_predict(np.nan_to_num(series)), labels)


def test_classic_rejects_input_too_large_for_memory():
    with pytest.raises(InputError, match="Use the default method"):
        ClassicRandomNet().fit(np.broadcast_to(0.0, (10**9, 100)))


def test_only_classic_requires_pymetis(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)
    series, classes = make_clusters([6, 5])
    assert_array_equal(RandomNet(2).fit_predict(series), classes)
    with pytest.raises(ImportError, match="needs PyMetis"):
        ClassicRandomNet(2).fit(series)


@parametrize_estimators
def test_every_layout_and_format_gives_the_same_labels(estimator_class, tmp_path):
    series = make_clusters([15, 15], length=20, noise=2)[0].round(3)
    ids, days = [f"m{index:02}" for index in range(30)], pd.date_range("2026-01-13", periods=20)
    by_row = pd.DataFrame(series, pd.Index(ids, name="meter"), days.strftime("%Y-%m-%d"))
    by_column = by_row.T.rename_axis("date").reset_index()
    long_table = by_row.rename_axis(columns="date").stack().rename("kwh").reset_index()
    inputs = [
        by_row,
        by_column,
        long_table,
        pl.from_pandas(long_table),
        long_table.set_index(["meter", "date"]),
    ]
    for index, table in enumerate([by_row.reset_index(), by_column, long_table]):
        for suffix, write_table in [
            ("csv", table.to_csv),
            ("parquet", table.to_parquet),
            ("xlsx", table.to_excel),
        ]:
            write_table(tmp_path / f"{index}.{suffix}", index=False)
            inputs.append(read(tmp_path / f"{index}.{suffix}"))
    expected = estimator_class(4).fit_predict(
        SeriesCollection(series[:, None], times=days.to_numpy())
    )
    for data in inputs:
        assert_array_equal(estimator_class(4).fit_predict(data), expected)


def test_pandas_output_has_a_row_for_each_series():
    series = make_clusters([12, 12], length=24)[0]
    ids = pd.Index([f"meter {index}" for index in range(24)], name="meter")
    by_row = pd.DataFrame(series, ids, pd.date_range("2026-01-13", periods=24, name="date"))
    long_table = by_row.stack().rename("kwh").reset_index()
    model = RandomNet(2).set_output(transform="pandas")
    for data in (by_row, by_row.T, long_table, read(long_table)):
        assert model.fit_transform(data).index.tolist() == ids.tolist()
        assert model.transform(data).columns.tolist() == model.get_feature_names_out().tolist()
    assert model.fit_transform(pd.DataFrame(series, range(5, 29))).index[0] == 5
    assert model.set_output(transform="polars").fit_transform(long_table).height == 24


def test_grid_search_splits_a_collection():
    series, classes = make_clusters([12, 12, 12])
    data = read(pd.DataFrame(series, [f"m{index}" for index in range(36)]))
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(
        RandomNet(), {"n_clusters": [2, 3]}, scoring="adjusted_rand_score", cv=folds
    )
    assert search.fit(data, classes).best_params_ == {"n_clusters": 3}
    assert data[[4, 1]].ids == ["m4", "m1"]
    assert_array_equal(data[2:5].values, data.values[2:5])
    with pytest.raises(InputError, match="a slice or a list"):
        data[0]
