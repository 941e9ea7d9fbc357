"""Viterbi decoding of window labels, with a constant cost for each switch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float64Array, Int64Array
from randomnet.compute.jit import kernel
from randomnet.regimes.labels import find_segment_starts


def compute_centre_costs(points: NDArray[Any], centres: NDArray[Any]) -> Float64Array:
    """Return squared distances of shape (n_points, n_centres), minus each point's squared norm."""
    costs: Float64Array = np.dot(points, -2 * centres.T)  # For one column, @ avoids BLAS.
    costs += (centres * centres).sum(axis=1)
    return costs


def decode_labels(
    costs: NDArray[Any], run_indices: Int64Array, switch_cost: float, max_cost: float = np.inf
) -> Int64Array:
    """Find the label sequence of minimum total cost with the Viterbi algorithm.

    Parameters
    ----------
    costs : array of shape (n_windows, n_labels)
    run_indices : array of shape (n_windows,)
        The run of each window. A switch between two runs costs nothing.
    switch_cost : float
        The cost of a change of label within a run.
    max_cost : float
        The limit of a window's costs above its lowest, so that a spike cannot force a switch.

    Returns
    -------
    labels : array of shape (n_windows,)
    """
    labels = np.empty(len(costs), np.int64)
    costs = np.ascontiguousarray(costs, float)
    keeps_label, path_costs = np.empty(costs.shape, np.bool_), np.zeros(costs.shape[1])
    limits = float(switch_cost), float(max_cost)
    _run_viterbi(costs, run_indices, *limits, keeps_label, path_costs, labels)
    return labels


def remove_transition_segments(
    labels: Int64Array, run_indices: Int64Array, max_length: int
) -> Int64Array:
    """Split up to ``max_length`` windows between two different regimes evenly among the two.

    A window that spans a switch is a mixture of both sides, and may resemble a third regime.
    """
    starts = find_segment_starts(labels, run_indices)
    stops, runs = np.append(starts[1:], len(labels)), run_indices[starts]
    if (stops - starts).min() > max_length:
        return labels
    is_interior = np.zeros(len(starts), bool)
    is_interior[1:-1] = (runs[1:-1] == runs[:-2]) & (runs[1:-1] == runs[2:])
    retained = np.flatnonzero((stops - starts > max_length) | ~is_interior)
    left, right = retained[:-1], retained[1:]
    lengths = starts[right] - stops[left]
    is_transition = (lengths > 0) & (lengths <= max_length)
    is_transition &= labels[starts[left]] != labels[starts[right]]
    labels = labels.copy()
    for start, stop in zip(stops[left[is_transition]], starts[right[is_transition]], strict=True):
        midpoint = (start + stop) // 2
        labels[start:midpoint], labels[midpoint:stop] = labels[start - 1], labels[stop]
    return labels


@kernel
def _run_viterbi(
    costs: Float64Array, run_indices: Int64Array, switch_cost: float, max_cost: float,
    keeps_label: BoolArray, path_costs: Float64Array, labels: Int64Array,
) -> None:  # fmt: skip
    best_label = 0
    for step in range(len(costs)):
        labels[step] = best_label  # The backpointer for a switch at this step.
        is_same_run = step > 0 and run_indices[step] == run_indices[step - 1]
        switched_cost = path_costs[best_label] + (switch_cost if is_same_run else 0.0)
        min_cost = baseline = np.inf
        for label in range(len(path_costs)):
            baseline = min(baseline, costs[step, label])
        for label in range(len(path_costs)):
            keeps_label[step, label] = path_costs[label] <= switched_cost
            cost = costs[step, label] - baseline
            if cost > max_cost:  # It still increases, so that the nearer label wins a tie.
                cost = max_cost * (1.001 - 0.001 * np.sqrt(max_cost / cost))
            path_costs[label] = min(path_costs[label], switched_cost) + cost
            if path_costs[label] < min_cost:
                best_label, min_cost = label, path_costs[label]
    for step in range(len(costs) - 1, -1, -1):
        previous_label = best_label if keeps_label[step, best_label] else labels[step]
        labels[step], best_label = best_label, previous_label
