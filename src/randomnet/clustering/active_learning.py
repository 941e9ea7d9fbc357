"""Active learning: select the landmarks whose names would most reduce the uncertainty."""

from collections.abc import Sequence

import numpy as np

from randomnet._typing import Float64Array, Int64Array
from randomnet.clustering.example_weighting import (
    NOISE_VARIANCE,
    Examples,
    Kernel,
    add_noise,
    compute_covariance,
    select_evenly,
)
from randomnet.clustering.semi_supervised import predict_class_scores

# A landmark's variance counts by exp(-MARGIN_DECAY * margin / mean margin).
MARGIN_DECAY = 3
# The time is quadratic in the landmarks that are compared, and cubic in the examples.
_POOL_SIZE, _MAX_CONDITIONING_EXAMPLES = 512, 1024


def select_queries(
    kernels: Sequence[Kernel],
    weights: Float64Array,
    examples: Examples,
    eligible: Int64Array,
    count: int,
    n_clusters: int,
) -> Int64Array:
    """Greedily minimise the posterior variance of the Gaussian process (an A-optimal design).

    Parameters
    ----------
    kernels : sequence of Kernel
    weights : array of shape (n_kernels,)
    examples : Examples
        There may be none.
    eligible : array of int
        The landmarks to select from, in random order.
    count : int
    n_clusters : int
        With fewer examples than this, the queries are typical of what is not yet covered. With
        more, variance counts most where the two best classes have a small margin, which is where
        the heavy kernels disagree.

    Returns
    -------
    array of int
        Up to ``count`` of ``eligible``, the most informative first.
    """
    pool, n_examples = (
        eligible[select_evenly(len(eligible), max(_POOL_SIZE, count))],
        len(examples.indices),
    )
    # The posterior without and with an intercept. A centred kernel takes the last of k groups as
    # implied by the others, so the k-th example is selected with the intercept.
    covariances = compute_covariance(kernels, weights, pool, pool) + np.array(
        [[[0]], [[1]]], np.float32
    )
    if len(labelled := examples.indices[:_MAX_CONDITIONING_EXAMPLES]):
        cross = compute_covariance(kernels, weights, labelled, pool)
        training = add_noise(compute_covariance(kernels, weights, labelled, labelled))
        for intercept, covariance in enumerate(covariances):
            solution = np.linalg.solve(training + intercept, cross + intercept)
            covariance -= (cross + intercept).T @ solution.astype(np.float32)
    importance = np.ones(len(pool), np.float32)
    if n_examples >= n_clusters and examples.n_classes > 1 and len(pool):
        scores = np.sort(predict_class_scores(kernels, weights, examples, pool), axis=1)
        deviations = np.sqrt(covariances[0].diagonal().clip(0) + NOISE_VARIANCE)
        margins = (scores[:, -1] - scores[:, -2]) / deviations
        importance[:] = np.exp(-MARGIN_DECAY * margins / (margins.mean() + 1e-9))

    selected: list[int] = []
    for number in range(n_examples + 1, n_examples + 1 + min(count, len(pool))):
        variances = covariances.diagonal(axis1=1, axis2=2).clip(0) + np.float32(NOISE_VARIANCE)
        intercept = int(number == n_clusters)
        gains = covariances[intercept] ** 2 @ importance / variances[intercept]
        gains[selected] = -1
        selected.append(best := int(gains.argmax()))
        for covariance, variance in zip(covariances, variances, strict=True):
            # The kernels are only nearly positive definite. Without the Cauchy-Schwarz bound, the
            # error would grow with each update until it overflows.
            bounds = np.sqrt(variance * variance[best])
            row = covariance[best].clip(-bounds, bounds)
            covariance -= np.outer(row, row / variance[best])
    return pool[selected]
