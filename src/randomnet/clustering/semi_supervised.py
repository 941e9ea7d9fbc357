"""Semi-supervised clustering: Gaussian process classification that keeps the unnamed clusters."""

from collections.abc import Sequence

import numpy as np

from randomnet._typing import Float64Array, Int64Array
from randomnet.clustering.example_weighting import (
    Examples,
    Kernel,
    add_noise,
    compute_covariance,
    select_evenly,
)
from randomnet.clustering.labels import compute_cluster_means

# More examples are divided into batches, whose predictions are summed, to bound time and memory.
_MAX_BATCH_SIZE = 1024
# The class means are estimated from about this many landmarks, for the same reason.
_MAX_REFERENCE_COUNT = 256


def match_clusters_to_classes(
    clusters: Int64Array, classes: Int64Array, n_clusters: int
) -> Int64Array | None:
    """Return each cluster's class, or -1 if it has no example; None if one has several classes.

    ``clusters`` and ``classes`` have an entry for each example.
    """
    cluster_classes = np.full(n_clusters, -1)
    cluster_classes[clusters] = classes
    return cluster_classes if (cluster_classes[clusters] == classes).all() else None


def classify_landmarks(
    kernels: Sequence[Kernel], weights: Float64Array, examples: Examples, rows: Int64Array
) -> Int64Array:
    """Predict the class of each of ``rows``, with one step of self-training.

    An example may be atypical of its class. So each score is reduced by the squared distance, under
    the kernel, from the mean of all landmarks that the first prediction puts in that class.
    """
    scores = predict_class_scores(kernels, weights, examples, rows)
    members = np.r_[examples.indices, rows]
    labels = np.r_[examples.labels, scores.argmax(axis=1)]
    first_of_each = np.unique(labels, return_index=True)[1]
    references = np.union1d(first_of_each, select_evenly(len(members), _MAX_REFERENCE_COUNT))
    covariance = compute_covariance(kernels, weights, members[references], members)
    products = compute_cluster_means(covariance, labels[references], examples.n_classes).T
    squared_norms = compute_cluster_means(
        products[references], labels[references], examples.n_classes
    ).diagonal()
    return np.asarray(
        (scores + 2 * products[len(examples.indices) :] - squared_norms).argmax(axis=1)
    )


def predict_class_scores(
    kernels: Sequence[Kernel], weights: Float64Array, examples: Examples, rows: Int64Array
) -> Float64Array:
    """Regress the examples' one-hot labels on the weighted kernels.

    Parameters
    ----------
    kernels : sequence of Kernel
    weights : array of shape (n_kernels,)
    examples : Examples
    rows : array of int
        The landmarks to predict.

    Returns
    -------
    array of shape (n_rows, n_classes)
        The largest entry of a row is its class.
    """
    scores, targets = np.zeros((len(rows), examples.n_classes)), examples.targets
    order, n_batches = (
        np.argsort(examples.labels, kind="stable"),
        -(-len(targets) // _MAX_BATCH_SIZE),
    )
    for batch in (order[start::n_batches] for start in range(n_batches)):
        columns = examples.indices[batch]
        # The added 1 is the kernel of each class's intercept.
        training = add_noise(1 + compute_covariance(kernels, weights, columns, columns))
        coefficients = np.linalg.solve(training, targets[batch])
        scores += (1 + compute_covariance(kernels, weights, rows, columns)) @ coefficients
    return scores
