"""Exact brute-force nearest-neighbour search, and the index of the landmarks' features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.compute.blocks import (
    allocate_aligned,
    check_kernel_inputs,
    compute_weighted_sums,
    from_blocks,
    to_blocks,
    to_weight_tiles,
)
from randomnet.compute.jit import kernel
from randomnet.compute.parallel import ThreadPool
from randomnet.compute.simd import (
    LANES,
    REGISTER_TILE_ROWS,
    broadcast_rows,
    broadcast_tile,
    broadcast_vector,
    compute_less_mask,
    load,
    select_if_less,
    simd_max,
    simd_min,
    store,
)
from randomnet.features.components import Components, compute_principal_axes
from randomnet.neighbours.knn_graph import find_view_neighbours

# The strength of the hubness correction. Below 1, a query that equals a landmark ranks it first.
HUBNESS_CORRECTION = 0.5

_QUERIES_PER_TASK = 512
# Squared distances below this fraction of a query's squared norm are dominated by rounding error.
_RELATIVE_TOLERANCE = 1e-3
# A query with this many neighbours within the tolerance may have others that the search missed.
_MAX_NEAR_DUPLICATES = 6


class Neighbours(NamedTuple):
    """Arrays of shape (n_queries, n_neighbours), sorted by hubness-corrected distance."""

    landmarks: Int64Array
    squared_distances: Float32Array  # Without the correction.

    def take_nearest(self, n_neighbours: int) -> Neighbours:
        return Neighbours._make(field[:, :n_neighbours].copy() for field in self)


@dataclass(frozen=True)
class NeighbourIndex:
    """The landmarks' features, with a hubness correction of their distances."""

    coordinates: Float32Array  # (n_landmarks, n_dimensions): the features after ``projection``.
    rows: Int64Array  # Each landmark's row in the training input, or -1 if it is unknown.
    hubness: Float32Array  # Its square is added to each squared distance to the landmark.
    projection: Components | None = None  # Onto orthonormal axes, if there are too many features.

    @cached_property
    def points(self) -> Float32Array:
        """The landmarks' features of shape (n_landmarks, n_features), as far as they are stored."""
        return self.coordinates @ self.projection.matrix.T if self.projection else self.coordinates

    @cached_property
    def _packed_points(self) -> Float32Array:
        return pack_references(np.column_stack([self.coordinates, self.hubness]))

    @cached_property
    def _packed_products(self) -> Float32Array:
        """The map from a query q to ``|p|^2 - 2 * p @ q``, which halves the work of a search."""
        points = np.column_stack([self.coordinates, self.hubness])
        packed = to_weight_tiles(-2 * points.T, np.einsum("ij,ij->i", points, points))
        if remainder := len(points) % REGISTER_TILE_ROWS:
            packed[-1, 0, remainder:] = np.inf
        return packed

    def find_neighbours(self, features: Float32Array, n_neighbours: int) -> Neighbours:
        """Find the nearest landmarks of ``features``, of shape (n_queries, n_features)."""
        return self._search(_project_features(features, self.projection), n_neighbours)

    def _search(self, coordinates: Float32Array, n_neighbours: int) -> Neighbours:
        queries = np.column_stack([coordinates, np.zeros(len(coordinates), np.float32)])
        n_neighbours = min(n_neighbours, len(self.coordinates))
        squared_norms = (queries * queries).sum(axis=1)[:, None]
        indices, squared_distances = find_nearest(
            queries, self._packed_products, n_neighbours, use_products=True
        )
        squared_distances += squared_norms - self.hubness[indices] ** 2

        # Only exact distances distinguish a landmark from its near duplicates.
        is_inexact = squared_distances < _RELATIVE_TOLERANCE * squared_norms + 1e-5
        if len(ambiguous := np.flatnonzero(is_inexact[:, :_MAX_NEAR_DUPLICATES][:, -1])):
            indices[ambiguous], _ = find_nearest(
                queries[ambiguous], self._packed_points, n_neighbours
            )
            is_inexact[ambiguous] = True
        rows, ranks = np.nonzero(is_inexact)
        differences = coordinates[rows] - self.coordinates[indices[rows, ranks]]
        squared_distances[rows, ranks] = (differences**2).sum(axis=1)
        return Neighbours(indices, squared_distances)

    def start_landmark_search(
        self, n_neighbours: int, threads: ThreadPool
    ) -> Callable[[], Neighbours]:
        """Start finding each landmark's neighbours, itself included. Call the result to wait."""
        return threads.submit_slices(
            lambda rows: self._search(self.coordinates[rows], n_neighbours),
            len(self.coordinates),
            _QUERIES_PER_TASK,
        )


def build_index(
    features: Float32Array, rows: Int64Array, threads: ThreadPool, max_dimensions: int | None = None
) -> NeighbourIndex:
    """Index the landmarks, with a hubness correction.

    A peripheral member of a diffuse cluster can be nearer to a dense cluster than to its own. So
    the distances to a landmark are increased by how much nearer its nearest neighbour is than the
    most isolated landmark's.

    Parameters
    ----------
    features : ndarray of shape (n_landmarks, n_features)
    rows : ndarray of shape (n_landmarks,)
        Each landmark's row in the training input, or -1.
    threads : Threads
    max_dimensions : int, optional
        More features than this are projected onto their principal axes.

    Returns
    -------
    NeighbourIndex
    """
    projection = None
    if max_dimensions and max_dimensions < features.shape[1]:
        axes, _ = compute_principal_axes(features, max_dimensions, np.random.default_rng(0))
        projection = Components(axes, np.zeros(axes.shape[1], np.float32))
    points = _project_features(features, projection)
    if len(points) == 1:
        return NeighbourIndex(points, rows, np.zeros(1, np.float32), projection)
    ends, no_joins = np.array(points.shape[1:], np.int32), np.zeros((0, 1), np.float32)
    neighbours = find_view_neighbours(points, ends, no_joins, 1, threads)
    nearest = neighbours.targets.ravel()[: len(points)]
    # A landmark is its own entry in ``nearest`` only if it has a duplicate, so 0 is correct there.
    differences = points - points[nearest]
    squared_distances = np.einsum("ij,ij->i", differences, differences)
    tolerances = _RELATIVE_TOLERANCE * np.einsum("ij,ij->i", points, points) / 2
    squared_distances[squared_distances < tolerances] = 0
    hubness = np.sqrt(HUBNESS_CORRECTION * (squared_distances.max() - squared_distances))
    return NeighbourIndex(points, rows, hubness, projection)


def _project_features(features: Float32Array, projection: Components | None) -> Float32Array:
    if projection is None:
        return features
    scores = from_blocks(projection.project_blocks(to_blocks(features)), len(features))
    return np.ascontiguousarray(scores[:, : len(projection.offsets)])


def pack_references(points: Float32Array) -> Float32Array:
    """Lay out ``points`` of shape (n_points, n_features) for :func:`find_nearest`."""
    references = to_blocks(points, REGISTER_TILE_ROWS)
    if remainder := len(points) % REGISTER_TILE_ROWS:
        references[-1, :, remainder:] = np.inf
    return references


def find_nearest(
    queries: Float32Array, references: Float32Array, n_neighbours: int, use_products: bool = False
) -> tuple[Int64Array, Float32Array]:
    """Find each query's nearest references by brute force, nearest first.

    Parameters
    ----------
    queries : ndarray of shape (n_queries, n_features)
    references : ndarray
        From :func:`pack_references`.
    n_neighbours : int
    use_products : bool
        If true, ``references`` is the affine map of a ``NeighbourIndex``. The distances then lack
        the query's squared norm, and are accurate only to its rounding error.

    Returns
    -------
    indices, squared_distances : ndarray of shape (n_queries, n_neighbours)
    """
    check_kernel_inputs(
        n_neighbours > 0
        and references.shape[1:] == (queries.shape[1] + use_products, REGISTER_TILE_ROWS)
    )
    blocks = to_blocks(queries)
    shape = len(blocks), n_neighbours, LANES
    distances, indices = allocate_aligned(*shape), allocate_aligned(*shape)
    distances[:], indices[:] = np.inf, 0
    _search_blocks(
        blocks,
        references,
        use_products,
        distances,
        indices,
        allocate_aligned(REGISTER_TILE_ROWS * LANES),
    )
    return from_blocks(indices, len(queries)).astype(np.int64), from_blocks(distances, len(queries))


def sum_weighted_rows(
    table: Float32Array, indices: Int64Array, weights: Float64Array
) -> Float64Array:
    """Return ``sum(weights[i, j] * table[indices[i, j]] for j in ...)`` for each query ``i``."""
    check_kernel_inputs(indices.max() < len(table))
    sums = np.zeros((len(indices), table[0].size))
    _accumulate_rows(np.ascontiguousarray(table.reshape(len(table), -1)), indices, weights, sums)
    return sums.reshape(len(indices), *table.shape[1:])


@kernel
def _accumulate_rows(
    table: Float32Array, indices: Int64Array, weights: Float64Array, sums: Float64Array
) -> None:
    for row in range(len(indices)):
        for rank in range(indices.shape[1]):
            for column in range(table.shape[1]):
                sums[row, column] += weights[row, rank] * table[indices[row, rank], column]


@kernel
def _search_blocks(
    queries: Float32Array, references: Float32Array, use_products: bool, distances: Float32Array,
    indices: Float32Array, tile_distances: Float32Array,
) -> None:  # fmt: skip
    width, n_neighbours = queries.shape[1], distances.shape[1]
    for block in range(len(queries)):
        first, last = block * n_neighbours * LANES, ((block + 1) * n_neighbours - 1) * LANES
        for tile in range(len(references)):
            if use_products:
                offset = tile * (1 + width) * REGISTER_TILE_ROWS
                total = compute_weighted_sums(
                    queries, block * width * LANES, width, references, offset
                )
            else:
                total = broadcast_tile(0)
                for feature in range(width):
                    difference = broadcast_rows(
                        references, (tile * width + feature) * REGISTER_TILE_ROWS
                    )
                    difference -= load(queries, (block * width + feature) * LANES)
                    total += difference * difference
            store(tile_distances, 0, total)
            for row in range(REGISTER_TILE_ROWS):
                distance = load(tile_distances, row * LANES)
                if not compute_less_mask(distance, load(distances, last)):
                    continue
                # An insertion sort in every lane at once, from the last rank to the first.
                index = broadcast_vector(tile * REGISTER_TILE_ROWS + row)
                current, current_index = load(distances, last), load(indices, last)
                offset = last
                while offset > first:
                    previous = load(distances, offset - LANES)
                    previous_index = load(indices, offset - LANES)
                    nearer_index = select_if_less(distance, current, index, current_index)
                    store(
                        indices,
                        offset,
                        select_if_less(distance, previous, previous_index, nearer_index),
                    )
                    store(distances, offset, simd_max(previous, simd_min(distance, current)))
                    current, current_index = previous, previous_index
                    offset -= LANES
                store(indices, first, select_if_less(distance, current, index, current_index))
                store(distances, first, simd_min(distance, current))
