"""Algorithm 2 of Li, Xi and Lin (2024): selection of partitions by their cluster sizes."""

import numpy as np

from randomnet._typing import Int64Array


def select_partitions(
    sizes: Int64Array, selection_rate: float, size_bounds: tuple[float, float]
) -> Int64Array:
    """Select the partitions whose cluster sizes violate the bounds least.

    Parameters
    ----------
    sizes : array of shape (n_partitions, n_clusters)
    selection_rate : float
        The minimum fraction to select. Partitions without a violation are always selected.
    size_bounds : (float, float)
        The lower and upper bound, as multiples of the mean cluster size.

    Returns
    -------
    indices : array of shape (n_selected,)
        In order of increasing violation.
    """
    mean_size = round(sizes[0].sum() / sizes.shape[1])
    clipped = np.clip(sizes, size_bounds[0] * mean_size, size_bounds[1] * mean_size)
    violations = np.abs(sizes - clipped).sum(axis=1)
    count = max(1, round(selection_rate * len(sizes)), int(np.count_nonzero(violations == 0)))
    return np.argsort(violations, kind="stable")[:count]
