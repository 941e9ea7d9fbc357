"""Draw a bounded sample of each cluster's series, and read it from memory or from disk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float64Array
from randomnet.compute.parallel import CHUNK_VALUES, is_dask_array
from randomnet.series.storage import Values

MIN_SAMPLES_PER_CLUSTER = 4


def sample_members(
    labels: NDArray[Any], n_clusters: int, sample_size: int, max_per_cluster: int | None = None
) -> list[NDArray[np.intp]]:
    """Draw a stratified sample, with an equal quota for each cluster that exceeds it.

    Parameters
    ----------
    labels : int array of shape (n_series,)
    n_clusters : int
        Clusters 0 to ``n_clusters - 1`` are sampled.
    sample_size : int
        The approximate total. What a small cluster leaves of its quota goes to the others.
    max_per_cluster : int, optional

    Returns
    -------
    list of int arrays
        The sorted indices of each cluster's sampled series.
    """
    members = [np.flatnonzero(labels == cluster) for cluster in range(n_clusters)]
    quota = remaining = sample_size
    for n_allocated, size in enumerate(sorted(map(len, members))):
        quota = remaining // (n_clusters - n_allocated)
        if size > quota:
            break
        remaining -= size
    quota = max(MIN_SAMPLES_PER_CLUSTER, min(quota, max_per_cluster or quota))
    rng = np.random.default_rng(0)
    return [
        np.sort(rng.choice(rows, quota, replace=False)) if len(rows) > quota else rows
        for rows in members
    ]


def read_rows(values: Values, rows: NDArray[Any]) -> Float64Array:
    """Read the series at the indices ``rows``, in that order."""
    source: Any = values
    if isinstance(source, np.ndarray) or is_dask_array(source):
        return np.asarray(source[rows], np.float64)
    series = np.empty((len(rows), *values.shape[1:]))
    if not len(rows):
        return series
    # Nearby rows are coalesced into one read.
    order = np.argsort(rows)
    blocks = rows[order] // max(1, CHUNK_VALUES // 16 // series[0].size)
    for indices in np.split(order, np.flatnonzero(np.diff(blocks)) + 1):
        first, last = int(rows[indices[0]]), int(rows[indices[-1]])
        series[indices] = np.asarray(values[first : last + 1])[rows[indices] - first]
    return series
