"""Microaggregation: a model stores the means of groups of similar series, never a single curve."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array, Int64Array
from randomnet.compute.blocks import check_kernel_inputs
from randomnet.compute.jit import kernel
from randomnet.series.statistics import compute_moments, compute_quantiles

GROUP_SIZE = 5
# Where members are constant or have gaps, a mean still needs this many values.
MIN_CONTRIBUTOR_COUNT = 3


def group_neighbours(
    neighbours: Int64Array, squared_distances: Float32Array, labels: Int64Array
) -> Int64Array:
    """Greedily form disjoint groups of neighbours that have the same label, the densest first.

    Overlapping groups would be a linear system from which their members could be solved.

    Parameters
    ----------
    neighbours, squared_distances : ndarray of shape (n_series, n_neighbours)
        Each series' nearest series, itself included.
    labels : ndarray of shape (n_series,)

    Returns
    -------
    ndarray of shape (n_groups, min(GROUP_SIZE, n_series))
        The members. Some series are in no group.
    """
    check_kernel_inputs(len(neighbours) == len(labels) > neighbours.max())
    size = min(GROUP_SIZE, len(labels))
    seeds = np.argsort(squared_distances[:, :size].max(axis=1), kind="stable")
    members = np.empty((len(labels) // size + 1, size), np.int64)
    return members[: _fill_groups(neighbours, labels, seeds, np.ones(len(labels), bool), members)]


@kernel
def _fill_groups(
    neighbours: Int64Array, labels: Int64Array, seeds: Int64Array, is_free: BoolArray,
    members: Int64Array,
) -> int:  # fmt: skip
    n_groups, size = 0, members.shape[1]
    for seed in seeds:
        count = 0
        for row in neighbours[seed]:
            if count < size and is_free[row] and labels[row] == labels[seed]:
                members[n_groups, count] = row
                count += 1
        if count == size:
            for row in members[n_groups]:
                is_free[row] = False
            n_groups += 1
    return n_groups


def average_shapes(
    shapes: NDArray[Any], is_present: BoolArray, is_varying: BoolArray
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Average z-normalised curves, in which no member dominates by its amplitude.

    Parameters
    ----------
    shapes : ndarray of shape (n_groups, group_size, ...)
    is_present, is_varying : ndarray, broadcastable to ``shapes``
        False in gaps, and for constant series. Neither hides another member's curve.

    Returns
    -------
    means, counts : ndarray of shape (n_groups, ...)
        Where fewer than ``MIN_CONTRIBUTOR_COUNT`` values remain, the count is 0. The mean is then
        0 if that is due to constant series, and otherwise minus infinity.
    """
    is_contributing = is_present & is_varying
    count_type = np.min_scalar_type(shapes.shape[1])
    counts = is_contributing.sum(axis=1, dtype=count_type)
    counts *= counts >= MIN_CONTRIBUTOR_COUNT
    means = np.where(is_contributing, shapes, 0).sum(axis=1) * (counts > 0) / np.maximum(counts, 1)
    has_values = is_present.sum(axis=1, dtype=count_type) >= MIN_CONTRIBUTOR_COUNT
    return np.where(has_values, means, -np.inf), counts


def average_series(groups: NDArray[Any]) -> NDArray[Any]:
    """Return each group's mean shape, at its median level and standard deviation.

    Parameters
    ----------
    groups : ndarray of shape (n_groups, group_size, n_channels, n_steps)
        With NaN in gaps.

    Returns
    -------
    ndarray of shape (n_groups, n_channels, n_steps)
        Constant where too few members contribute.
    """
    levels, deviations = (moment[..., None] for moment in compute_moments(groups))
    shapes = (groups - levels) / np.where(deviations > 0, deviations, 1)
    means, _ = average_shapes(shapes, shapes == shapes, deviations > 0)
    level, deviation = (
        compute_quantiles(moment.swapaxes(0, 1), [0.5])[0] for moment in (levels, deviations)
    )
    return np.asarray(level + deviation * np.where(means > -np.inf, means, 0), groups.dtype)


def mask_median(members: Float64Array, median: Float64Array) -> Float64Array:
    """Return a copy of the ``members``' median curve that discloses none of them.

    A median is one member's curve if that is always the middle one, as where levels differ widely.
    A channel in which one member supplies over ``1 / GROUP_SIZE`` of it gets their mean shape.

    Parameters
    ----------
    members : ndarray of shape (n_members, n_channels, n_steps)
    median : ndarray of shape (n_channels, n_steps)

    Returns
    -------
    ndarray of shape (n_channels, n_steps)
        NaN at steps with fewer than ``GROUP_SIZE`` values.
    """
    is_kept = (members == members).sum(axis=0) >= GROUP_SIZE
    if not is_kept.any():
        return np.full_like(median, np.nan)
    distances = abs(members - median)
    # The two middle values of an even count are equally far from the median, up to rounding.
    is_middle = (distances <= np.fmin.reduce(distances) * (1 + 1e-6)) & is_kept
    shares = (is_middle / np.maximum(is_middle.sum(axis=0), 1)).sum(axis=2)
    is_disclosing = GROUP_SIZE * shares.max(axis=0) > is_kept.sum(axis=1)
    if is_disclosing.any():
        # With one member beyond whole groups, subtracting the groups' means would leave that one.
        shape = average_series(members[None, len(members) % GROUP_SIZE :])[0]
        median = np.where(is_disclosing[:, None], shape, median)
    return np.where(is_kept, median, np.nan)
