"""These tests skip unless aeon or sktime is installed."""

import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from randomnet import RandomNet
from randomnet.errors import MissingDependencyError
from tests.shapes import make_clusters

# The libraries use functions that NumPy and pandas have deprecated.
pytestmark = pytest.mark.filterwarnings("ignore")


def import_adapter(library):
    pytest.importorskip(library)
    return import_module(f"randomnet.adapters.{library}").RandomNetClusterer


def make_ragged_series():
    """Two channels of unequal lengths, with gaps."""
    series, _ = make_clusters([8, 8])
    series[::3, 20] = np.nan
    return [np.array([row, -row])[:, : 64 - index % 5] for index, row in enumerate(series)]


def test_aeon_checks_and_pipeline():
    clusterer = import_adapter("aeon")
    from aeon.pipeline import make_pipeline
    from aeon.testing.estimator_checking import check_estimator
    from aeon.transformations.collection.compose import CollectionId

    assert set(check_estimator(clusterer, raise_exceptions=True).values()) == {"PASSED"}
    series = make_ragged_series()
    labels = make_pipeline(CollectionId(), clusterer(2)).fit(series).predict(series)
    assert_array_equal(labels, RandomNet(2).fit_predict(series))


def test_sktime_pipeline():
    clusterer = import_adapter("sktime")
    from sktime.transformations.compose import Id

    series = make_ragged_series()
    frame = pd.concat({index: pd.DataFrame(item.T) for index, item in enumerate(series)})
    labels = (Id() * clusterer(2)).fit(frame).predict(frame)
    assert_array_equal(labels, RandomNet(2).fit_predict(series))


def test_sktime_checks():
    clusterer = import_adapter("sktime")
    # sktime's checks import its forecasters, which need a scikit-learn that it supports.
    pytest.importorskip("sktime.utils.stats", exc_type=ImportError)
    from sktime.utils.estimator_checks import check_estimator

    assert set(check_estimator(clusterer, raise_exceptions=True, verbose=False).values()) == {
        "PASSED"
    }


@pytest.mark.parametrize("library", ["aeon", "sktime"])
def test_missing_library_is_named(library, monkeypatch):
    monkeypatch.setitem(sys.modules, f"{library}.clustering.base", None)
    monkeypatch.delitem(sys.modules, f"randomnet.adapters.{library}", raising=False)
    with pytest.raises(MissingDependencyError, match=f"pip install {library}"):
        import_module(f"randomnet.adapters.{library}")
