"""Algorithm 3 of Li, Xi and Lin (2024): METIS on the bipartite graph of series and clusters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from randomnet._typing import Int64Array
from randomnet.errors import MissingDependencyError

# METIS needs about 80 bytes per edge and cannot be interrupted, so its input is limited.
MAX_EDGES = 1_000_000


def import_metis() -> Any:
    """Return the ``pymetis`` module, or raise ``MissingDependencyError``."""
    try:
        import pymetis
    except ImportError:
        raise MissingDependencyError(
            "ClassicRandomNet needs PyMetis, which has no wheel for Windows, Arm Linux or Python "
            "3.15. Use the default method, or compile it with `pip install pymetis`."
        ) from None
    return pymetis


def partition_bipartite_graph(partitions: NDArray[Any], n_clusters: int, seed: int) -> Int64Array:
    """Combine partitions into one by the hybrid bipartite graph formulation (HBGF).

    Parameters
    ----------
    partitions : array of shape (n_partitions, n_series)
        The label of each series in each partition.
    n_clusters : int
    seed : int

    Returns
    -------
    labels : array of shape (n_series,)
        METIS may leave a cluster empty.
    """
    n_partitions, n_series = partitions.shape
    sample_size = max(MAX_EDGES // n_partitions, 20 * n_clusters)
    if n_series <= sample_size:
        return _run_metis(partitions, n_clusters, seed)[:n_series]
    # Partition the cluster vertices on a sample, then put each series where it cuts fewest edges.
    sample = np.random.default_rng(seed).choice(n_series, sample_size, replace=False)
    cluster_parts = _run_metis(partitions[:, sample], n_clusters, seed)[sample_size:]
    edge_counts = np.zeros(n_series * n_clusters, np.int32)
    row_offsets = np.arange(n_series) * n_clusters
    for parts, clusters in zip(cluster_parts.reshape(-1, n_clusters), partitions, strict=True):
        edge_counts[row_offsets + parts.take(clusters)] += 1
    labels: Int64Array = edge_counts.reshape(n_series, n_clusters).argmax(axis=1)
    return labels


def _run_metis(partitions: NDArray[Any], n_clusters: int, seed: int) -> Int64Array:
    """Return the part of each vertex: the series, then each partition's clusters."""
    metis = import_metis()
    n_partitions, n_series = partitions.shape
    clusters = (partitions.T + np.arange(n_partitions, dtype=np.int32) * n_clusters).ravel()
    indptr = np.arange(n_series + 1, dtype=np.int32) * n_partitions
    shape = (n_series, n_partitions * n_clusters)
    members = csr_array((np.ones(len(clusters), np.int8), clusters, indptr), shape=shape).tocsc()
    dtype = metis.zero_copy_dtype()
    graph = metis.CSRAdjacency(
        np.concatenate([indptr, members.indptr[1:].astype(dtype) + len(clusters)], dtype=dtype),
        np.concatenate([clusters + n_series, members.indices], dtype=dtype),
    )
    # With equal edge weights, random matching and one refinement pass give as good a cut, faster.
    options = metis.Options(seed=seed, ctype=metis.CType.RM, niter=1)
    result = metis.part_graph(n_clusters, graph, recursive=True, options=options)
    return np.array(result.vertex_part, np.int64)
