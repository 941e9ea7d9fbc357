"""Exact and near duplicates, which would otherwise form clusters of their own in a k-NN graph."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Int64Array
from randomnet.neighbours.search import find_nearest, pack_references

# Series are near duplicates if their squared distance is below this fraction of the squared
# distance to the neighbour of rank MAX_DUPLICATES.
DUPLICATE_TOLERANCE = 1e-4
MAX_DUPLICATES = 30
# Duplicates are merged if this fraction of the first PRETEST_SIZE series has any.
MIN_DUPLICATED_FRACTION = 0.15
PRETEST_SIZE = 64
# Fewer distinct series than this are no sample: each forms a cluster with its duplicates.
MIN_DISTINCT_SERIES = 8
PROJECTION_DIMENSIONS = 8


def find_near_duplicates(curves: Float32Array, min_distinct: int) -> Int64Array | None:
    """Find series that are equal up to rounding, by a k-NN search on a random projection.

    A series with far more duplicates than the others, such as an all-zero one, is a real cluster.
    Its duplicates are not merged.

    Parameters
    ----------
    curves : array of shape (n_series, n_channels, n_steps)
    min_distinct : int
        The number of series that must remain after merging.

    Returns
    -------
    array of shape (n_series,) or None
        The index of each series' first occurrence. None if duplicates are rare, or if too few
        series would remain.
    """
    n_series, points = len(curves), curves.reshape(len(curves), -1)
    directions = np.random.default_rng(0).random(
        (points.shape[1], PROJECTION_DIMENSIONS), np.float32
    )
    projected = points @ (directions - np.float32(0.5))
    references, n_neighbours = pack_references(projected), min(n_series, MAX_DUPLICATES + 1)

    _, distances = find_nearest(projected[:PRETEST_SIZE], references, n_neighbours)
    counts = (distances < DUPLICATE_TOLERANCE * distances[:, -1:]).sum(axis=1)
    if np.mean(counts > 1) < MIN_DUPLICATED_FRACTION:
        return None

    neighbours, distances = find_nearest(projected, references, n_neighbours)
    is_duplicate = distances < DUPLICATE_TOLERANCE * distances[:, -1:]
    counts, rows = is_duplicate.sum(axis=1), np.arange(n_series)
    first_rows = np.minimum(np.where(is_duplicate, neighbours, n_series).min(axis=1), rows)
    max_count = max(3 * np.median(counts[first_rows == rows]), MAX_DUPLICATES // 3)
    first_rows = np.where(counts > max_count, rows, first_rows)
    first_rows = np.where(first_rows[first_rows] == first_rows, first_rows, rows)
    n_distinct = count_distinct(first_rows)
    return first_rows if max(min_distinct, MIN_DISTINCT_SERIES) <= n_distinct < n_series else None


def find_first_occurrences(rows: NDArray[Any]) -> Int64Array:
    """Return, for each row, the index of the first row that equals it exactly."""
    rows = np.ascontiguousarray(rows.reshape(len(rows), -1) + 0.0)  # This turns -0.0 into 0.0.
    checksums = np.sort(rows.view(np.uint32).sum(axis=1, dtype=np.uint32))
    if (checksums[1:] > checksums[:-1]).all():
        return np.arange(len(rows))
    first_rows: dict[bytes, int] = {}
    return np.array([first_rows.setdefault(row.tobytes(), index) for index, row in enumerate(rows)])


def count_distinct(first_rows: Int64Array) -> int:
    """Count the rows that are their own first occurrence."""
    return int(np.count_nonzero(first_rows == np.arange(len(first_rows))))
