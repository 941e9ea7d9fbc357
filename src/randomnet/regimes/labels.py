"""Array operations on label sequences."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float64Array, Int64Array
from randomnet.compute.jit import kernel


def compute_class_means(
    points: NDArray[Any], labels: Int64Array
) -> tuple[Float64Array, Int64Array]:
    """Return the mean point and the number of points for each label."""
    sizes = np.bincount(labels)
    sums = np.zeros((len(sizes), points.shape[1]))
    _sum_by_label(np.ascontiguousarray(points), labels, sums)
    return sums / sizes[:, None], sizes


@kernel
def _sum_by_label(points: NDArray[Any], labels: Int64Array, sums: Float64Array) -> None:
    for row in range(len(labels)):
        point, total = points[row], sums[labels[row]]
        for column in range(len(point)):
            total[column] += point[column]


def compute_rolling_sums(rows: NDArray[Any], radius: int) -> Float64Array:
    """Return centred sums of ``2 * radius + 1`` rows, with zero padding."""
    totals = np.zeros((len(rows) + 2 * radius + 1, rows.shape[1]))
    totals[radius + 1 : radius + 1 + len(rows)] = rows
    _accumulate_rows(totals)
    return totals[2 * radius + 1 :] - totals[: len(rows)]


@kernel
def _accumulate_rows(rows: Float64Array) -> None:
    """In-place ``cumsum`` along axis 0. NumPy's is slower, as it iterates column by column."""
    for row in range(1, len(rows)):
        for column in range(rows.shape[1]):
            rows[row, column] += rows[row - 1, column]


def make_labels_consecutive(labels: Int64Array) -> Int64Array:
    """Renumber the labels that occur as 0, 1, 2, ..., preserving their order."""
    is_used = np.bincount(labels) > 0
    return labels if is_used.all() else np.asarray((is_used.cumsum() - 1)[labels])


def find_switches(labels: NDArray[Any]) -> Int64Array:
    """Return the indices whose label differs from the previous one."""
    return np.flatnonzero(labels[1:] != labels[:-1]) + 1


def find_segment_starts(*sequences: NDArray[Any]) -> Int64Array:
    """Return index 0 and the indices at which any of the sequences changes value."""
    is_start = np.zeros(len(sequences[0]), bool)
    is_start[0] = True
    for labels in sequences:
        is_start[1:] |= labels[1:] != labels[:-1]
    return np.flatnonzero(is_start)


def count_label_pairs(
    first: Int64Array, second: Int64Array, n_labels: int, weights: Float64Array | None = None
) -> Float64Array:
    """Return the optionally weighted contingency table, of shape (n_labels, n_labels)."""
    counts = np.bincount(first * n_labels + second, weights, n_labels * n_labels)
    return counts.reshape(n_labels, n_labels).astype(float)


def compute_adjusted_rand_indices(first: Int64Array, second: Int64Array) -> Float64Array:
    """Return the ARI of each row of ``first`` with each row of ``second``."""
    table = np.empty((first.max(initial=0) + 1, second.max(initial=0) + 1), np.int64)
    indices = np.empty((len(first), len(second)))
    _compare_labellings(np.ascontiguousarray(first), np.ascontiguousarray(second), table, indices)
    return indices


@kernel
def _compare_labellings(
    first: Int64Array, second: Int64Array, table: Int64Array, indices: Float64Array
) -> None:
    n_points = first.shape[1]
    for left in range(len(first)):
        for right in range(len(second)):
            table[:] = 0
            for point in range(n_points):
                table[first[left, point], second[right, point]] += 1
            joint_pairs = first_pairs = second_pairs = -float(n_points)
            for row in range(table.shape[0]):
                size = 0
                for column in range(table.shape[1]):
                    size += table[row, column]
                    joint_pairs += table[row, column] ** 2
                first_pairs += size**2
            for column in range(table.shape[1]):
                size = 0
                for row in range(table.shape[0]):
                    size += table[row, column]
                second_pairs += size**2
            expected = first_pairs * second_pairs / max(n_points * (n_points - 1), 1)
            maximum = (first_pairs + second_pairs) / 2
            indices[left, right] = (joint_pairs - expected) / max(maximum - expected, 1)
