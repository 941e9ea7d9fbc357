"""Comparing labels with a previous labels table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import randomnet
from randomnet import ClassicRandomNet, InputError, RandomNet, SeriesCollection
from randomnet.io.tables.labels import write_labels
from tests.shapes import make_clusters

IDS = ["007", "=1+1", "", "a,b", "NA", *(f"M{index}" for index in range(5, 40))]


def make_collection(series, rows, column="meter"):
    return SeriesCollection(series[rows, None], pl.DataFrame({column: [IDS[row] for row in rows]}))


@pytest.fixture(scope="module")
def months():
    """The second month drops two series, adds three, and moves M6 to the third class."""
    first, second = (make_clusters([18, 12, 10], seed=seed)[0] for seed in (0, 1))
    second[6] = second[39] + 0.01
    second_rows = [row for row in range(39, -1, -1) if row not in (7, 20)]
    return make_collection(first, range(37)), make_collection(second, second_rows)


@pytest.mark.parametrize(
    "table_format", ["csv", "tsv.gz", "parquet", "semicolons", "polars", "pandas"]
)
def test_changes_count_same_moved_new_and_gone(months, table_format, tmp_path):
    model = RandomNet(3).fit(months[0])
    first_assignment = model.assign(months[0])
    previous = tmp_path / f"labels.{table_format}"
    if table_format in ("polars", "pandas"):
        previous = (
            first_assignment.to_frame()
            if table_format == "polars"
            else first_assignment.to_frame().to_pandas()
        )
    elif table_format == "semicolons":
        previous = tmp_path / "labels.csv"
        first_assignment.to_frame().rename(str.upper).write_csv(
            previous, separator=";", include_bom=True
        )
    else:
        write_labels(previous, months[0], first_assignment.columns())
    assignment = model.assign(months[1], previous=previous)
    assert assignment.changes.counts == {"same": 34, "moved": 1, "new": 3, "gone": 2}
    assert assignment.changes.moves == {(0, 2): 1}
    assert assignment.changes.gone.rows() == [("M7", 0), ("M20", 1)]
    table = assignment.to_frame()
    assert table.columns[:7] == [
        "meter", "cluster", "confidence", "outlier_score", "odd", "reason", "previous_cluster",
    ]  # fmt: skip
    rows = {row[0]: row[1:] for row in table["meter", "previous_cluster", "change"].rows()}
    assert (rows["M39"], rows["M6"], rows["=1+1"]) == ((None, "new"), (0, "moved"), (0, "same"))


@pytest.mark.parametrize("column", ["cluster", "reason", "=id"])
def test_id_column_with_a_reserved_or_formula_name(column, tmp_path):
    data = make_collection(make_clusters([20, 20])[0], range(40), column)
    model = RandomNet(2).fit(data)
    write_labels(tmp_path / "labels.csv", data, model.assign(data).columns())
    assert model.assign(data, previous=tmp_path / "labels.csv").changes.counts["same"] == 40


@pytest.mark.parametrize("estimator_class", [RandomNet, ClassicRandomNet])
def test_refit_keeps_the_cluster_numbers(estimator_class):
    series, classes = make_clusters([15, 15, 15])
    previous_labels = np.array([5, 0, 2])[classes]
    previous = pd.DataFrame({"series": range(45), "cluster": previous_labels})
    model = estimator_class(3).fit(series, previous=previous)
    assert np.mean(model.labels_ == previous_labels) > 0.95
    assert model.cluster_numbers_.tolist() == [0, 2, 5]


def test_new_cluster_gets_an_unused_number_that_is_saved(tmp_path):
    series, classes = make_clusters([20, 12, 8])
    previous = pl.DataFrame({"series": [*range(20, 40), 99], "cluster": [3] * 12 + [1] * 8 + [4]})
    RandomNet(3).fit(series, previous=previous).save(tmp_path / "model.npz")
    model, expected = randomnet.load(tmp_path / "model.npz"), np.array([5, 3, 1])[classes]
    assert_array_equal(model.labels_, expected)
    assert_array_equal(model.predict(series), expected)
    assert_array_equal(model.cluster_numbers_[model.predict_proba(series).argmax(axis=1)], expected)
    assert [expected[rows[0]] for rows in model.exemplars_] == [1, 3, 5]
    titles = [axes.get_title("left") for axes in randomnet.plot_clusters(series, model).axes]
    assert [title.partition(",")[0] for title in titles] == [
        "Cluster 1: 8 series", "Cluster 3: 12 series", "Cluster 5: 20 series",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,cluster\nM5,0\n", "no column 'meter'"),
        ("meter,group\nM5,0\n", "no column 'cluster'"),
        ("meter,cluster\nM5,shop\n", "'shop' as a cluster"),
        ("meter,cluster\nM5,0.5\n", "'0.5' as a cluster"),
        ("meter,cluster\nM5,0\nM5,1\n", "M5 more than once"),
        ("", "damaged"),
    ],
)
def test_invalid_previous_table(months, text, message, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        RandomNet(3).fit(months[0], previous=tmp_path / "labels.csv")


def test_to_frame_ends_with_the_attributes(months):
    attributes = pl.DataFrame({"region": ["north"] * 37, "cluster": ["A"] * 37})
    data = replace(months[0], attributes=attributes)
    table = RandomNet(3).fit(data).assign(data).to_frame()
    assert table.columns[-3:] == ["reason", "region", "cluster_attribute"]
    assert table.row(0)[:2] + table.row(0)[-2:] == ("007", 0, "north", "A")


def test_assignment_matches_the_fitted_attributes(months):
    model = RandomNet(3).fit(months[0])
    assignment = model.assign(months[0])
    assert_array_equal(assignment.cluster, model.labels_)
    assert_array_equal(assignment.confidence, model.confidence_)
    assert_array_equal(assignment.outlier_score, model.outlier_scores_)
