"""Prevent masking: training series with the same fault must not make it look normal."""

import numpy as np

from randomnet._typing import Float64Array, Int64Array
from randomnet.neighbours.search import Neighbours
from randomnet.outliers.summaries import MISSING, SPIKE

# A rare cluster has at most this many landmarks, and these fractions of all and of a typical one's.
MAX_RARE_SIZE = 11
MAX_RARE_FRACTION = 0.05
MAX_RARE_RELATIVE_SIZE = 0.2
# Rare statistics within this factor of the common ones may be a legitimate small group's.
FENCE_RATIO = 10


def merge_rare_clusters(labels: Int64Array, neighbours: Neighbours) -> Int64Array:
    """Relabel each member of a rare cluster as its nearest landmark in another, common cluster.

    Parameters
    ----------
    labels : ndarray of shape (n_landmarks,)
    neighbours : Neighbours
        Of the landmarks, the nearest first.

    Returns
    -------
    ndarray of shape (n_landmarks,)
    """
    sizes = np.bincount(labels)[labels]
    max_size = min(MAX_RARE_FRACTION * len(labels), MAX_RARE_RELATIVE_SIZE * np.median(sizes))
    is_rare = sizes <= min(max_size, MAX_RARE_SIZE)
    rows = np.flatnonzero(is_rare)
    candidates, merged = neighbours.landmarks[rows], labels.copy()
    is_common = ~is_rare[candidates]
    nearest_labels = labels[candidates[np.arange(len(rows)), is_common.argmax(axis=1)]]
    merged[rows] = np.where(is_common.any(axis=1), nearest_labels, labels[sizes.argmax()])
    return merged


def replace_rare_statistics(statistics: Float64Array) -> Float64Array:
    """Replace ``statistics`` that are ``FENCE_RATIO`` times beyond the common range by its bound.

    Series with the same fault are each other's neighbours. If they are rare, they are then still
    compared with ordinary values.
    """
    is_present = statistics > MISSING
    ordered = np.sort(np.where(is_present, statistics, np.nan), axis=0)
    counts = is_present.sum(axis=0, keepdims=True)
    rare_counts = (MAX_RARE_FRACTION * counts).astype(int)
    low, high = (
        np.take_along_axis(ordered, ranks, axis=0)
        for ranks in (rare_counts, counts - 1 - rare_counts)
    )
    high[..., SPIKE:] = np.maximum(high[..., SPIKE:], 1)  # Any value is a run of one.
    # As in a comparison, magnitudes below the unit are all alike.
    lower = np.where(low > 0, (low + 1) / FENCE_RATIO - 1, (low - 1) * FENCE_RATIO + 1)
    upper = np.where(high < 0, (high - 1) / FENCE_RATIO + 1, (high + 1) * FENCE_RATIO - 1)
    is_beyond = is_present & ((statistics < lower) | (statistics > upper))
    return np.where(is_beyond, np.clip(statistics, low, high), statistics)
