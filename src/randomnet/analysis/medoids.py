"""A swap search for the periods that best reconstruct a recording and its duration curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.compute.jit import kernel

_MAX_SWEEPS = 10
# The weight of the duration curves' RMSE in the objective, against 1 for the series' RMSE.
_DURATION_WEIGHT = 0.5
# A shortlist has as many swaps as the values that one sweep may merge allow, within the limits.
_MIN_SHORTLIST_SIZE, _MAX_SHORTLIST_SIZE, _MAX_MERGED_VALUES = 4, 24, 400_000


def compute_squared_errors(periods: Float64Array, candidates: Float64Array) -> Float32Array:
    """Return sums of squared differences, (n_periods, n_candidates), skipping NaN in periods."""
    flat, targets = periods.reshape(len(periods), -1), candidates.reshape(len(candidates), -1)
    is_observed = flat == flat
    flat = np.where(is_observed, flat, 0)
    errors = flat @ (-2 * targets.T)
    errors += (flat**2).sum(axis=1)[:, None]
    errors += (targets**2).sum(axis=1) if is_observed.all() else is_observed @ (targets**2).T
    return errors.clip(0).astype(np.float32)


def search_medoids(
    periods: Float64Array, candidates: Float64Array, count: int, required: Sequence[int] = ()
) -> Int64Array:
    """Select candidates that minimise the RMSE of the series plus half that of its duration curves.

    This is partitioning around medoids (PAM): a greedy start, then swaps until none helps. A swap
    is costed from the removed medoid's members alone, and the duration curves are compared only
    for a shortlist of the swaps.

    Parameters
    ----------
    periods : array of shape (n_periods, n_channels, n_steps)
        Standardised, with NaN in gaps.
    candidates : array of shape (n_candidates, n_channels, n_steps)
        Without NaN.
    count : int
    required : sequence of int
        Candidates that must be selected.

    Returns
    -------
    int array of shape (count,)
        Indices into ``candidates``, starting with ``required``.
    """
    errors = compute_squared_errors(periods, candidates)
    rows, n_values = np.arange(len(periods)), np.count_nonzero(periods == periods)

    def sum_minima(subset: NDArray[Any], bounds: Float32Array) -> Float64Array:
        minima = np.minimum(errors[subset], bounds[subset, None])
        return np.asarray(minima.sum(axis=0, dtype=float))

    # totals[c] is the squared error if candidate c is added to the medoids.
    nearest = errors.max(axis=1)
    totals, selected = sum_minima(rows, nearest), list(required)
    for slot in range(count):
        if slot >= len(required):
            costs = totals.copy()
            costs[selected] = np.inf
            selected.append(int(costs.argmin()))
        changed = np.flatnonzero(errors[:, selected[slot]] < nearest)
        totals -= sum_minima(changed, nearest)
        nearest[changed] = errors[changed, selected[slot]]
        totals += sum_minima(changed, nearest)

    medoids = np.array(selected)
    labels, is_selected = errors[:, medoids].argmin(axis=1), np.isin(range(len(totals)), medoids)
    duration_curves = DurationCurves(periods, candidates)
    duration_curves.set_medoids(medoids)
    affordable_size = _MAX_MERGED_VALUES // (count**2 * periods[0].size)
    shortlist_size = np.clip(affordable_size, _MIN_SHORTLIST_SIZE, _MAX_SHORTLIST_SIZE)
    free_slots, n_unchanged = range(len(required), count), 0
    for slot in [*free_slots] * _MAX_SWEEPS:
        if (n_unchanged := n_unchanged + 1) > len(free_slots):
            break
        members = np.flatnonzero(labels == slot)
        member_errors = errors[members[:, None], medoids]
        member_errors[:, slot] = np.inf
        fallback, fallback_labels = nearest.copy(), labels.copy()
        fallback[members] = member_errors.min(axis=1)
        fallback_labels[members] = member_errors.argmin(axis=1)
        costs = totals - sum_minima(members, nearest) + sum_minima(members, fallback)
        ranked = costs.argsort(kind="stable")
        options = np.r_[medoids[slot], ranked[~is_selected[ranked]][:shortlist_size]]
        option_labels = np.where(fallback > errors[:, options].T, slot, fallback_labels)
        cells = option_labels + count * np.arange(len(options))[:, None]
        sizes = np.bincount(cells.ravel(), minlength=count * len(options)).reshape(-1, count)
        objective = np.sqrt(costs[options].clip(0) / n_values)
        objective += _DURATION_WEIGHT * duration_curves.compute_swap_errors(slot, options, sizes)
        if objective[best := objective.argmin()] < objective[0] - 1e-6:
            is_selected[options[[0, best]]] = False, True
            medoids[slot], labels, n_unchanged = options[best], option_labels[best], 1
            duration_curves.set_medoids(medoids)
            updated = np.minimum(errors[:, options[best]], fallback)
            changed = np.flatnonzero(updated != nearest)
            totals += sum_minima(changed, updated) - sum_minima(changed, nearest)
            nearest = updated
    return medoids


class DurationCurves:
    """Compares quantile functions through their integrals, so that only the medoids are sorted.

    Parameters are as in ``search_medoids``.
    """

    def __init__(self, periods: Float64Array, candidates: Float64Array) -> None:
        n_periods, n_channels, n_steps = periods.shape
        curves = np.sort(periods.swapaxes(0, 1).reshape(n_channels, -1))
        self.integrals = np.zeros((n_channels, n_periods * n_steps + 1))
        self.sorted_candidates, self.sum_of_squares = np.sort(candidates), 0.0
        for integral, curve in zip(self.integrals, curves, strict=True):
            if n_observed := np.count_nonzero(curve == curve):
                # Resampled to the full length, as if there were no gaps.
                complete = curve[np.arange(len(curve)) * n_observed // len(curve)]
                integral[1:] = complete.cumsum()
                self.sum_of_squares += float(complete @ complete)

    def set_medoids(self, medoids: Int64Array) -> None:
        _, n_channels, n_steps = self.sorted_candidates.shape
        values = self.sorted_candidates[medoids].swapaxes(0, 1).reshape(n_channels, -1)
        order = values.argsort()
        self._values, self._slots = np.take_along_axis(values, order, 1), order // n_steps

    def compute_swap_errors(
        self, slot: int, options: Int64Array, sizes: Int64Array
    ) -> Float64Array:
        """Return the RMSE with each option in ``slot``, given its row of cluster ``sizes``."""
        errors = np.full(len(options), self.sum_of_squares)
        incoming = self.sorted_candidates[options]
        _add_swap_errors(self._values, self._slots, slot, incoming, sizes, self.integrals, errors)
        return np.asarray(np.sqrt(errors.clip(0) / self.integrals[:, 1:].size))


@kernel
def _add_swap_errors(
    values: Float64Array,
    slots: Int64Array,
    slot: int,
    incoming: Float64Array,
    sizes: Int64Array,
    integrals: Float64Array,
    errors: Float64Array,
) -> None:
    """Merge each option's sorted values with the other medoids', and add the weighted terms."""
    n_options, n_channels, n_steps = incoming.shape
    n_values = values.shape[1]
    for channel in range(n_channels):
        integral = integrals[channel]
        for option in range(n_options):
            step, rank, area, total = 0, 0, 0.0, 0.0
            for index in range(n_values + 1):
                value = values[channel, index] if index < n_values else np.inf
                while step < n_steps and incoming[option, channel, step] <= value:
                    new_value, size = incoming[option, channel, step], sizes[option, slot]
                    step, rank = step + 1, rank + size
                    total += new_value * (new_value * size - 2 * (integral[rank] - area))
                    area = integral[rank]
                if index < n_values and slots[channel, index] != slot:
                    size = sizes[option, slots[channel, index]]
                    rank += size
                    total += value * (value * size - 2 * (integral[rank] - area))
                    area = integral[rank]
            errors[option] += total
