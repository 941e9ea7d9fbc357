"""Cluster time series in seconds, with nothing to tune."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from randomnet.analysis.representatives import select_representatives as select_representatives
    from randomnet.compute.progress import on_progress as on_progress
    from randomnet.errors import InputError as InputError
    from randomnet.estimators.classic import ClassicRandomNet as ClassicRandomNet
    from randomnet.estimators.default import RandomNet as RandomNet
    from randomnet.estimators.loading import load as load
    from randomnet.estimators.lstm import LSTMClusterer as LSTMClusterer
    from randomnet.estimators.regimes import Regimes as Regimes
    from randomnet.estimators.unbalanced import UnbalancedKMeans as UnbalancedKMeans
    from randomnet.io.reading import read as read
    from randomnet.io.tables.attributes import join_attributes as join_attributes
    from randomnet.report.page import write_report as write_report
    from randomnet.report.plots import plot_clusters as plot_clusters
    from randomnet.report.plots import plot_k as plot_k
    from randomnet.report.plots import plot_map as plot_map
    from randomnet.report.plots import plot_tree as plot_tree
    from randomnet.review.charts import plot_suggestions as plot_suggestions
    from randomnet.series.collection import SeriesCollection as SeriesCollection

__version__ = "0.2.0"

# Imported on first use, so that `randomnet --help` does not wait for Numba or scikit-learn.
_MODULES = {
    "ClassicRandomNet": "estimators.classic",
    "InputError": "errors",
    "LSTMClusterer": "estimators.lstm",
    "RandomNet": "estimators.default",
    "Regimes": "estimators.regimes",
    "SeriesCollection": "series.collection",
    "UnbalancedKMeans": "estimators.unbalanced",
    "join_attributes": "io.tables.attributes",
    "load": "estimators.loading",
    "on_progress": "compute.progress",
    "plot_clusters": "report.plots",
    "plot_k": "report.plots",
    "plot_map": "report.plots",
    "plot_suggestions": "review.charts",
    "plot_tree": "report.plots",
    "read": "io.reading",
    "select_representatives": "analysis.representatives",
    "write_report": "report.page",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'randomnet' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"randomnet.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
