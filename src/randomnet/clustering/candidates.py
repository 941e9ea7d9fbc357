"""Candidate partitions: each blend of views has a kNN graph, which is cut in several ways."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int32Array
from randomnet.clustering.kmeans import POINTS_PER_BLOCK, run_kmeans_batch
from randomnet.clustering.spectral import compute_eigenpairs
from randomnet.compute.blocks import allocate_aligned, round_up
from randomnet.compute.parallel import ThreadPool
from randomnet.compute.simd import LANES
from randomnet.features.components import project_on_sketch
from randomnet.neighbours.knn_graph import (
    Graph,
    ViewNeighbours,
    build_knn_graph,
    choose_neighbour_count,
    find_view_neighbours,
)
from randomnet.similarity.base import FittedEncoder
from randomnet.similarity.views import BLENDS

CUT_KINDS = ("spectral", "smoothed", "centroid", "leading")
# The spectral cut uses this many eigenvectors beyond k, weighted by a heat kernel of this rate.
EXTRA_EIGENVECTORS = 8
HEAT_KERNEL_RATE = 0.7
# The smoothed cut applies this many steps of a lazy random walk to the principal components.
SMOOTHING_STEPS = 3
# For more clusters, eigenvectors and k-means on them would take a minute.
MAX_SPECTRAL_CLUSTERS = 250


class ViewSpace(NamedTuple):
    """Views of one set of series. A view has one or more parts, each with its own neighbours."""

    parts: list[tuple[str, int]]  # Each part's view, and its index in that view.
    features: Float32Array  # (n_series, n_features). A part has total variance 1, or is all 0.
    part_ends: Int32Array  # (n_parts,): the end of each part's columns.
    blend_weights: dict[str, Float32Array]  # For each blend, its parts' weights, which sum to 1.
    neighbours: ViewNeighbours  # For each part, and then for each blend of several parts.
    joint_indices: dict[str, int]  # The index in ``neighbours`` of each such blend.

    def compute_column_gains(self, blend: str) -> Float32Array:
        """Return the factor of each column of ``features`` in the blend, or 0 if it is unused."""
        return np.repeat(np.sqrt(self.blend_weights[blend]), np.diff(self.part_ends, prepend=0))


class Embedding(NamedTuple):
    """One blend's graph, and the coordinates that k-means is run on."""

    blend: str
    graph: Graph
    eigenvalues: Float64Array  # Of the normalised Laplacian, ascending, and padded with ones.
    eigenvectors: Float32Array  # (n_series, n_eigenvectors)
    components: Float32Array  # (n_series, a multiple of LANES): principal component scores.
    smoothed: Float32Array  # The same shape: smoothed over the graph, with rows of unit length.


def build_view_space(
    views: Mapping[str, FittedEncoder], blends: Sequence[str], n_clusters: int, threads: ThreadPool
) -> ViewSpace:
    """Standardise the views' features, and find the nearest neighbours in each part and blend.

    Parameters
    ----------
    views : mapping of str to FittedEncoder
        Fitted on the same two or more series.
    blends : sequence of str
        Keys of ``BLENDS``. Those whose views are absent or constant are omitted, except the first.
    n_clusters : int
        The expected number, which sets the number of neighbours.
    threads : ThreadPool

    Returns
    -------
    ViewSpace
    """
    parts = [
        (name, index) for name, view in views.items() for index in range(len(view.view_widths))
    ]
    widths = np.array([width for view in views.values() for width in view.view_widths], np.int32)
    part_ends = np.cumsum(widths, dtype=np.int32)
    features = np.hstack([view.features for view in views.values()])
    features -= features.mean(axis=0)
    variances = np.add.reduceat(np.einsum("ij,ij->j", features, features), part_ends - widths)
    variances = np.where(variances > 1e-4 * len(features), variances / len(features), 0)
    features *= np.repeat(np.where(variances > 0, variances, np.inf) ** -0.5, widths)

    # Within a view, a part's weight is its fraction of the view's variance.
    is_part_of = np.array([[name == view for name, _ in parts] for view in views])
    fractions = is_part_of * variances / ((is_part_of @ variances)[:, None] + 1e-12)
    blend_weights = {}
    for blend in blends:
        weights = np.array([BLENDS[blend].get(view, 0) for view in views]) @ fractions
        if weights.any() or blend == blends[0]:
            weights = weights if weights.any() else np.ones(len(parts))
            blend_weights[blend] = (weights / weights.sum()).astype(np.float32)
    joint = [blend for blend, weights in blend_weights.items() if np.count_nonzero(weights) > 1]
    joint_weights = np.array([blend_weights[blend] for blend in joint], np.float32)
    n_neighbours = choose_neighbour_count(len(features), n_clusters)
    neighbours = find_view_neighbours(
        features, part_ends, joint_weights.reshape(-1, len(parts)), n_neighbours, threads
    )
    joint_indices = {blend: len(parts) + index for index, blend in enumerate(joint)}
    return ViewSpace(parts, features, part_ends, blend_weights, neighbours, joint_indices)


def embed_blends(
    space: ViewSpace, blends: Sequence[str], max_clusters: int, n_iterations: int, seed: int
) -> list[Embedding]:
    """Build each blend's graph, with the eigenvectors and components for up to ``max_clusters``."""
    graphs = [
        build_knn_graph(space.neighbours, space.blend_weights[name], space.joint_indices.get(name))
        for name in blends
    ]
    # The solver works on whole SIMD vectors, and needs two spare columns.
    needed = max_clusters + EXTRA_EIGENVECTORS // 2 if max_clusters <= MAX_SPECTRAL_CLUSTERS else 30
    spectra, bases = compute_eigenpairs(graphs, round_up(needed + 2, LANES) - 2, seed, n_iterations)
    spectra = np.hstack([spectra, np.ones((len(blends), max_clusters + EXTRA_EIGENVECTORS))])

    embeddings = []
    for blend, graph, eigenvalues, eigenvectors in zip(blends, graphs, spectra, bases, strict=True):
        gains = space.compute_column_gains(blend)
        columns = np.flatnonzero(gains)
        if len(columns) > round_up(eigenvectors.shape[1], LANES):
            # The directions in which the features vary smoothly over the graph.
            span = slice(columns[0], columns[-1] + 1)
            features = project_on_sketch(space.features[:, span], gains[span], eigenvectors)
        else:
            features = space.features[:, columns] * gains[columns]
        components = allocate_aligned(len(features), round_up(features.shape[1], LANES))
        components[:, : features.shape[1]], components[:, features.shape[1] :] = features, 0
        smoothed = graph.smooth_values(components, SMOOTHING_STEPS, 0.5)
        smoothed /= np.sqrt(np.einsum("ij,ij->i", smoothed, smoothed))[:, None] + np.float32(1e-9)
        embeddings.append(Embedding(blend, graph, eigenvalues, eigenvectors, components, smoothed))
    return embeddings


def cut_embeddings(
    embeddings: Sequence[Embedding], kind: str, k: int, n_starts: int, rng: np.random.Generator
) -> Int32Array:
    """Run k-means on one kind of coordinates of each embedding, in a single batch.

    Parameters
    ----------
    embeddings : sequence of Embedding
        Of the same series, with equally many eigenvectors.
    kind : str
        "spectral" is the Ng-Jordan-Weiss cut, with more than ``k`` eigenvectors, which stabilises
        it where clusters touch. "leading" uses only ``k``, which keeps a small cluster apart
        rather than split a large one. "centroid" and "smoothed" use the components.
    k, n_starts : int
    rng : numpy.random.Generator

    Returns
    -------
    array of shape (n_embeddings, n_series)
    """
    n_series = len(embeddings[0].components)
    if is_spectral := kind in ("spectral", "leading"):
        count = k + EXTRA_EIGENVECTORS * (kind == "spectral")
        arrays = [embedding.eigenvectors[:, :count] for embedding in embeddings]
    else:
        arrays = [item.smoothed if kind == "smoothed" else item.components for item in embeddings]
    width = max(array.shape[1] for array in arrays)
    points = np.zeros((len(arrays), round_up(n_series, POINTS_PER_BLOCK), width), np.float32)
    for target, array in zip(points, arrays, strict=True):
        target[:n_series, : array.shape[1]] = array
    if kind == "spectral":
        spectra = np.array([item.eigenvalues[: max(width, k) + 1] for item in embeddings])
        times = np.maximum(spectra[:, :width], spectra[:, 1:2]) / (spectra[:, k : k + 1] + 1e-6)
        points *= np.exp(-HEAT_KERNEL_RATE * times).astype(np.float32)[:, None]
    if is_spectral:
        points /= np.sqrt(np.einsum("ijk,ijk->ij", points, points))[..., None] + np.float32(1e-12)

    blocks = allocate_aligned(
        len(points), points.shape[1] // POINTS_PER_BLOCK, width, POINTS_PER_BLOCK
    )
    blocks[:] = points.reshape(len(points), -1, POINTS_PER_BLOCK, width).swapaxes(2, 3)
    variates = rng.random((n_starts * len(points), k, 2 + int(np.log(k))))
    runs = run_kmeans_batch(blocks, n_series, variates)
    best_starts = runs.inertia.reshape(n_starts, -1).argmin(axis=0)
    return np.asarray(runs.labels[best_starts * len(points) + np.arange(len(points))], np.int32)
