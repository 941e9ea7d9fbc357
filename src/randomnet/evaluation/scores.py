"""External clustering metrics: the agreement of cluster labels with ground-truth classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

SCORES = ("rand_index", "ari", "nmi", "accuracy", "f_score")


def score_labels(classes: NDArray[Any], labels: NDArray[Any]) -> dict[str, float]:
    """Compute the Rand index, ARI, NMI, accuracy and macro-averaged F-score.

    Accuracy and F-score use the Hungarian matching of clusters to classes.

    Parameters
    ----------
    classes : array of shape (n_series,)
    labels : array of shape (n_series,)
        Series labelled -1 form an additional cluster, which is matched to no class.

    Returns
    -------
    dict
        The value of each name in ``SCORES``.
    """
    table = metrics.cluster.contingency_matrix(classes, labels)
    class_sizes = table.sum(axis=1)
    table = table[:, np.unique(labels) >= 0]
    rows, columns = linear_sum_assignment(table, maximize=True)
    matched_counts = table[rows, columns]
    f_scores = 2 * matched_counts / (class_sizes[rows] + table.sum(axis=0)[columns])
    values = (
        metrics.rand_score(classes, labels),
        metrics.adjusted_rand_score(classes, labels),
        metrics.normalized_mutual_info_score(classes, labels),
        matched_counts.sum() / len(labels),
        f_scores.sum() / len(class_sizes),
    )
    return dict(zip(SCORES, map(float, values), strict=True))
