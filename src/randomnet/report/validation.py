"""Validation of the ``data`` and ``model`` arguments of the report and the plots."""

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np

from randomnet.errors import InputError
from randomnet.estimators.result import Assignment, Result, to_cluster_indices
from randomnet.io.inputs import to_collection
from randomnet.series.collection import SeriesCollection
from randomnet.validation import MAX_CLUSTERS

_LABELS_METHOD = "Given labels"


def is_clusterer(model: Any) -> bool:
    """By duck typing, because importing the estimator classes would load scikit-learn."""
    return hasattr(model, "n_clusters") and hasattr(model, "result")


def resolve_result(model: Any) -> Result:
    """Return the ``Result`` of a fitted model or the like, without its empty clusters."""
    if hasattr(model, "reconstruct_channel"):  # By duck typing, as its module loads Polars.
        count = len(model.positions)
        exemplars = list(model.positions[:, None])
        return Result(
            "Representative periods",
            model.call,
            model.labels,
            np.arange(count),
            exemplars=exemplars,
            representatives=model,
        )
    if not isinstance(model, Assignment | Result) and not is_clusterer(model):
        return _convert_labels(model)
    if is_clusterer(model) and "labels_" not in vars(model):
        raise InputError("The model is not fitted. Call model.fit(data) first.")
    result: Result = model if isinstance(model, Result) else model.result()
    if result.sizes.all():
        return result
    # A fit leaves a cluster empty where the series are too similar to be separated.
    nonempty = np.flatnonzero(result.sizes)
    return replace(
        result,
        labels=to_cluster_indices(result.labels, nonempty),
        numbers=result.numbers[nonempty],
        names=[result.names[index] for index in nonempty.tolist() if len(result.names)],
        exemplars=[result.exemplars[index] for index in nonempty.tolist() if len(result.exemplars)],
        tree=None,
    )


def _convert_labels(labels: Any) -> Result:
    """Describe plain labels: integers with -1 for none, or names with "" or None for none."""
    is_sequence = hasattr(labels, "__len__") and not isinstance(labels, str | Mapping | Set)
    try:
        values = np.asarray(labels if is_sequence else ())
    except ValueError:  # A ragged list.
        values = np.zeros(0)
    items = values.tolist() if values.ndim == 1 and values.dtype.kind in "OU" else []
    names: list[str] = []
    if any(isinstance(item, str) for item in items):
        texts = ["" if item is None or item != item else str(item) for item in items]
        names = sorted(set(texts) - {""})
        indices = {name: index for index, name in enumerate(names)}
        values = np.array([indices.get(text, -1) for text in texts])
    is_numeric = values.ndim == 1 and len(values) and values.dtype.kind in "biuf"
    if (
        not is_numeric
        or not ((values >= -1) & (values < 2**31) & (values == np.floor(values))).all()
    ):
        raise InputError(
            "model must be a fitted RandomNet, ClassicRandomNet or LSTMClusterer, the return value "
            "of its assign, or a label for each series (integers from -1, or names); got "
            f"{type(labels).__name__}."
        )
    clusters = values.astype(np.int64)
    if len(numbers := np.unique(clusters[clusters >= 0])) > MAX_CLUSTERS:
        raise InputError(
            f"At most {MAX_CLUSTERS:,} clusters can be shown; the labels have {len(numbers):,}."
        )
    call = "randomnet.write_report(path, data, labels)"
    return Result(_LABELS_METHOD, call, to_cluster_indices(clusters, numbers), numbers, names=names)


def resolve_collection(data: Any, result: Result) -> SeriesCollection:
    """Convert ``data`` to a collection, and check that ``result`` has a label for each series."""
    if result.representatives:
        return result.representatives.periods
    collection = to_collection(data, result.model.keeps_dates if result.model else False)
    n_series, n_labels = len(collection), len(result.labels)
    if not result.n_clusters:
        raise InputError("No series has enough data to be labelled, so there is nothing to show.")
    if n_series == n_labels:
        return collection
    if result.method == _LABELS_METHOD:
        raise InputError(
            f"There are {n_labels:,} labels for {n_series:,} series. Pass one for each series."
        )
    if result.training_sizes:
        raise InputError(
            f"The assignment has labels for {n_labels:,} series, but the data has {n_series:,}. "
            "Pass the data that was passed to assign."
        )
    raise InputError(
        f"The model was fitted on {n_labels:,} series, but the data has {n_series:,}. "
        "Pass the data that it was fitted on."
    )
