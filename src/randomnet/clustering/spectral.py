"""The smallest eigenpairs of a graph's normalised Laplacian."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array
from randomnet.compute.blocks import allocate_aligned, round_up
from randomnet.compute.simd import LANES
from randomnet.neighbours.knn_graph import Graph

MAX_CHEBYSHEV_DEGREE = 24
# A residual norm may be this fraction of its eigenvalue, within these bounds. The error of the
# eigenvalue is far smaller.
RELATIVE_TOLERANCE, TOLERANCE_BOUNDS = 0.1, (2e-3, 1e-2)


class Eigenpairs(NamedTuple):
    """For each graph, eigenvalues of the normalised Laplacian in ascending order, and vectors."""

    values: Float64Array  # (n_graphs, count)
    vectors: Float32Array  # (n_graphs, n_nodes, count)


def compute_eigenpairs(
    graphs: Sequence[Graph], count: int, seed: int, max_iterations: int = 8
) -> Eigenpairs:
    """Compute the smallest eigenpairs by Chebyshev-filtered subspace iteration.

    Unlike the Lanczos method, a block method cannot miss a repeated eigenvalue, which
    well-separated clusters produce. Small graphs use a dense solver.

    Parameters
    ----------
    graphs : sequence of Graph
        With equally many nodes. They share NumPy's calls, but do not affect each other's results.
    count : int
        The number of eigenpairs, which is limited to the number of nodes.
    seed : int
        Of the initial subspace.
    max_iterations : int
        Two give the leading eigenpairs roughly.

    Returns
    -------
    Eigenpairs
    """
    n_nodes, block_size = len(graphs[0]), round_up(count + 2, LANES)
    # The transition matrix has the eigenvectors of the symmetric one, divided by these.
    scales = np.sqrt(np.array([graph.degrees for graph in graphs]))[..., None]
    if n_nodes <= 3 * block_size:
        dense = np.zeros((len(graphs), n_nodes, n_nodes))
        for matrix, graph in zip(dense, graphs, strict=True):
            matrix[graph.rows, graph.columns] = graph.weights
        values, eigenvectors = np.linalg.eigh(dense / scales / scales.mT)
        leading = eigenvectors[..., ::-1][..., :count].astype(np.float32)
        return Eigenpairs(np.maximum(1 - values[:, ::-1][:, :count], 0), leading)

    initial = np.random.default_rng(seed).random((n_nodes, block_size), np.float32) - 0.5
    vectors, values = np.tile(initial, (len(graphs), 1, 1)), np.full((len(graphs), block_size), 0.3)
    active = np.arange(len(graphs))
    for iteration in range(max_iterations):
        buffers = allocate_aligned(len(active), 2, n_nodes, block_size)
        np.divide(vectors[active], scales[active], out=buffers[:, 0])
        # The filter damps [-1, cutoff]. Its degree keeps the gain above within float32's precision.
        for index, buffer in zip(active.tolist(), buffers, strict=True):
            cutoff = min(max(values[index, -1], -0.5), 0.99)
            centre, radius = (cutoff - 1) / 2, (cutoff + 1) / 2
            half_degree = min(int(5 / math.acosh((1 - centre) / radius)), MAX_CHEBYSHEV_DEGREE // 2)
            steps = np.array([(centre, 2 / radius, 1)] * (2 * max(half_degree, 1) + 1))
            steps[0], steps[-1] = (centre, 1 / radius, 0), (0, 1, 0)
            graphs[index].transition_matrix.apply_polynomial(buffer, steps)
        buffers *= scales[active, None]
        basis, product = buffers[:, 0], buffers[:, 1]

        # Rayleigh-Ritz: orthonormalise the basis, and solve the projected problem in float64.
        both = buffers.astype(float)
        gram, projected = (both[:, :1].mT @ both).swapaxes(0, 1)
        gram += 1e-14 * np.einsum("gii->g", gram)[:, None, None] * np.eye(block_size)
        whitening = np.linalg.inv(np.linalg.cholesky(gram))
        ritz_values, rotation = np.linalg.eigh(whitening @ projected @ whitening.mT)
        rotation = (whitening.mT @ rotation[..., ::-1]).astype(np.float32)
        values[active], vectors[active] = ritz_values[:, ::-1], basis @ rotation
        if 0 < iteration < max_iterations - 1:
            residuals = product @ rotation - vectors[active] * values[active, None]
            errors = np.sqrt(np.einsum("gij,gij->gj", residuals, residuals))
            tolerances = np.clip(RELATIVE_TOLERANCE * (1 - values[active]), *TOLERANCE_BOUNDS)
            if not len(active := active[(errors >= tolerances)[:, :count].any(axis=1)]):
                break
    return Eigenpairs(np.maximum(1 - values[:, :count], 0), vectors[..., :count])
