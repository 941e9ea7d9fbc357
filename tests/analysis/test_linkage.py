import numpy as np
import polars as pl
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from randomnet import InputError, RandomNet, SeriesCollection, load, plot_tree, write_report
from randomnet.analysis import linkage
from randomnet.estimators import base
from tests.shapes import make_clusters


@pytest.mark.parametrize("max_leaves", [1000, 9])
def test_cuts_of_the_linkage_are_those_of_the_model(max_leaves, monkeypatch):
    monkeypatch.setattr(base, "MAX_CLUSTERS", max_leaves)
    series, _ = make_clusters([20, 15, 10], noise=0.6)
    series[3], series[7] = series[4], np.nan
    model = RandomNet(3).fit(series)
    matrix, is_labelled = model.to_linkage(series), model.labels_ >= 0
    assert matrix.shape == (43, 4) and matrix[-1, 2:].tolist() == [1, 44]
    assert hierarchy.is_valid_linkage(matrix) and hierarchy.is_monotonic(matrix)
    features = model.transform(series)[is_labelled].astype(float)
    for k in (2, 3, 4, 9, 30)[: 5 if max_leaves > 9 else 4]:
        labels = hierarchy.fcluster(matrix, k, "maxclust")
        assert adjusted_rand_score(labels, model.cut(k)[is_labelled]) == 1
        within = sum(
            features[labels == c].var(axis=0).sum() * np.mean(labels == c) for c in set(labels)
        )
        assert matrix[-k, 2] == pytest.approx(within / features.var(axis=0).sum(), rel=1e-3)


def test_too_many_series_are_refused(monkeypatch):
    monkeypatch.setattr(linkage, "MAX_LINKAGE_SERIES", 9)
    series, _ = make_clusters([5, 5])
    with pytest.raises(InputError, match="at most 9 series; the model has 10"):
        RandomNet(2).fit(series).to_linkage(series)


def test_leaves_of_a_small_tree_are_named_by_id(tmp_path):
    ids = [f"site {index}" for index in range(14)]
    data = SeriesCollection(make_clusters([8, 6])[0][:, None], pl.DataFrame({"id": ids}))
    model = RandomNet(2).fit(data)
    model.save(tmp_path / "model.npz")
    expected = {
        f"{leaf}: {name} in cluster {cluster}"
        for leaf, name, cluster in zip(model.cut(14), ids, model.labels_, strict=True)
    }
    for figure in (plot_tree(model), plot_tree(load(tmp_path / "model.npz"), data=data)):
        assert {label.get_text() for label in figure.axes[0].get_yticklabels()} == expected
    tree_section = write_report(None, data, model).html.split('id="tree"')[1].split("</section>")[0]
    assert all(f">{name}</a>" in tree_section for name in ids)
