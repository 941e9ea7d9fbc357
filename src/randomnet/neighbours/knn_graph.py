"""The weighted k-nearest-neighbour graph of the landmarks, summed over the views."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Float64Array, Int32Array, Int64Array
from randomnet.compute.blocks import (
    add_products,
    allocate_aligned,
    from_blocks,
    round_up,
    to_blocks,
)
from randomnet.compute.jit import kernel, subkernel
from randomnet.compute.parallel import ThreadPool, make_slices
from randomnet.compute.simd import (
    LANES,
    REGISTER_TILE_ROWS,
    broadcast_rows,
    broadcast_tile,
    broadcast_vector,
    load,
    load_tile,
    replace_low_bits,
    simd_max,
    simd_min,
    store,
)

# Each view gives a node NEIGHBOUR_COUNT_FACTOR * sqrt(n_series / n_clusters) edges, in this range.
NEIGHBOUR_COUNT_FACTOR = 1.6
NEIGHBOUR_COUNT_RANGE = (4, 60)
# Keeping only the nearest of each bucket needs no branch. With this many buckets it misses about
# one neighbour in sixteen, mostly far ones.
BUCKETS_PER_NEIGHBOUR = 8
# The fraction of the edge weight that goes to the concatenated views. Single views divide the rest.
JOINT_VIEW_WEIGHT = 0.35
# How fast an edge's weight decays with distance beyond the second-nearest neighbour's, and to what.
EDGE_DECAY_RATE = 0.3
EDGE_WEIGHT_FLOOR = 0.01
# This fraction of the mean squared distance is added to that neighbour's, so that in a view of few
# dimensions a chance coincidence does not isolate a pair.
DISTANCE_FLOOR = 0.05
# Summed weights are raised to this power, so that an edge from a single view counts little.
EDGE_WEIGHT_EXPONENT = 2.5
# Smaller sums are then negligible, and are pruned to save time.
MIN_EDGE_WEIGHT = 0.08

_PADDING_DISTANCE = 1e30
_SERIES_PER_TASK = 128


@dataclass(frozen=True)
class Graph:
    """A symmetric weighted adjacency matrix in CSR format. Every node has an edge."""

    row_offsets: Int32Array  # (n_nodes + 1,)
    columns: Int32Array  # (n_edges,)
    weights: Float32Array  # (n_edges,)

    def __len__(self) -> int:
        return len(self.row_offsets) - 1

    @cached_property
    def rows(self) -> Int32Array:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.row_offsets))

    @cached_property
    def degrees(self) -> Float32Array:
        return np.add.reduceat(self.weights, self.row_offsets[:-1])

    @cached_property
    def transition_matrix(self) -> Graph:
        probabilities = self.weights / np.repeat(self.degrees, np.diff(self.row_offsets))
        return Graph(self.row_offsets, self.columns, probabilities.astype(np.float32, copy=False))

    def apply_polynomial(self, buffers: Float32Array, steps: Float64Array) -> Float32Array:
        """Apply a three-term recurrence in the adjacency matrix A to ``buffers[0]``.

        Parameters
        ----------
        buffers : ndarray of shape (2, n_nodes, a multiple of LANES)
            Both halves are overwritten, and end with the last two terms.
        steps : ndarray of shape (n_steps, 3)
            ``(shift, gain, decay)`` gives ``gain * (A - shift) @ current - decay * previous``.

        Returns
        -------
        ndarray
            The half of ``buffers`` that holds the last term.
        """
        _apply_recurrence(self.row_offsets, self.columns, self.weights, buffers, steps)
        result: Float32Array = buffers[len(steps) % 2]
        return result

    def smooth_values(
        self, values: NDArray[Any], n_iterations: int = 1, self_weight: float = 0.0
    ) -> Float32Array:
        """Apply steps of a lazy random walk to ``values`` of shape (n_nodes, n_columns)."""
        n_nodes, n_columns = values.shape
        buffers = allocate_aligned(2, n_nodes, round_up(n_columns, LANES))
        buffers[0, :, :n_columns], buffers[0, :, n_columns:] = values, 0
        steps = np.array([(self_weight / (self_weight - 1), 1 - self_weight, 0)] * n_iterations)
        return self.transition_matrix.apply_polynomial(buffers, steps)[:, :n_columns]

    def compute_cut_fractions(self, labels: Int64Array, n_clusters: int) -> Float64Array:
        """Return each cluster's cut weight over its volume, or 1 for an empty cluster."""
        node_cuts = np.empty(len(self), np.float32)
        _sum_cut_weights(self.row_offsets, self.columns, self.weights, labels, node_cuts)
        cuts = np.bincount(labels, node_cuts, n_clusters)
        volumes = np.bincount(labels, self.degrees, n_clusters)
        return np.divide(cuts, volumes, out=np.ones(n_clusters), where=volumes > 0)


class ViewNeighbours(NamedTuple):
    """Arrays of shape (n_blocks, n_views, n_neighbours, LANES), the nearest neighbour first."""

    targets: Int32Array
    squared_distances: Float32Array
    weights: Float32Array  # They decay with the rank and the distance.
    n_series: int


def choose_neighbour_count(n_series: int, n_clusters: int) -> int:
    count = NEIGHBOUR_COUNT_FACTOR * np.sqrt(n_series / n_clusters)
    return min(n_series - 1, int(np.clip(count, *NEIGHBOUR_COUNT_RANGE)))


def find_view_neighbours(
    features: Float32Array,
    view_ends: Int32Array,
    joint_weights: Float32Array,
    n_neighbours: int,
    threads: ThreadPool,
) -> ViewNeighbours:
    """Find approximate nearest neighbours in each view, and in weighted joins of the views.

    Candidates are assigned to buckets, round robin, and only the nearest of each bucket is ranked.

    Parameters
    ----------
    features : ndarray of shape (n_series, n_features)
    view_ends : ndarray of shape (n_views,)
        The end of each view's columns.
    joint_weights : ndarray of shape (n_joins, n_views)
        The squared distance of a join is the sum of the views', with these weights.
    n_neighbours : int
    threads : ThreadPool

    Returns
    -------
    ViewNeighbours
        For the views, and then for the joins.
    """
    n_series, n_padded = len(features), round_up(len(features), REGISTER_TILE_ROWS)
    squared_norms = np.add.reduceat(features * features, np.r_[0, view_ends[:-1]], axis=1)
    queries, query_norms = to_blocks(features), to_blocks(squared_norms)
    references = to_blocks(-2 * features, REGISTER_TILE_ROWS)
    reference_norms = to_blocks(squared_norms, REGISTER_TILE_ROWS)
    reference_norms[-1, :, REGISTER_TILE_ROWS - (n_padded - n_series) :] = _PADDING_DISTANCE
    n_tiles = min(-(-BUCKETS_PER_NEIGHBOUR * n_neighbours // REGISTER_TILE_ROWS), len(references))
    # A distance carries its series' index in its low bits, so sorting needs no second array.
    index_mask = (1 << n_padded.bit_length()) - 1
    tags = np.append(np.arange(n_padded), index_mask).astype(np.int32).view(np.float32)
    n_lists = len(view_ends) + len(joint_weights)
    ranked = allocate_aligned(len(queries), n_lists, n_neighbours + 1, LANES)

    def search_blocks(blocks: slice) -> None:
        _search_views(
            queries[blocks], query_norms[blocks], references, reference_norms, view_ends,
            joint_weights, tags, allocate_aligned(n_lists, n_tiles, REGISTER_TILE_ROWS, LANES),
            allocate_aligned(len(view_ends), REGISTER_TILE_ROWS, LANES), ranked[blocks],
        )  # fmt: skip

    threads.map(search_blocks, make_slices(len(queries), _SERIES_PER_TASK // LANES))
    distances = ranked[:, :, 1:]  # Rank 0 is the series itself, or a duplicate.
    scales = distances[:, :, min(1, n_neighbours - 1), None] + np.float32(1e-6)
    means = from_blocks(distances.mean(axis=2), n_series).mean(axis=0)
    scales += DISTANCE_FLOOR * means[:, None, None]
    weights: Float32Array = np.divide(distances, scales, dtype=np.float32)
    weights -= 1
    np.clip(weights, 0, 100, out=weights)
    weights *= -EDGE_DECAY_RATE
    np.exp(weights, out=weights)
    weights += EDGE_WEIGHT_FLOOR
    weights *= (1 - np.arange(n_neighbours, dtype=np.float32) / n_neighbours)[:, None]
    return ViewNeighbours(distances.view(np.int32) & index_mask, distances, weights, n_series)


def build_knn_graph(
    neighbours: ViewNeighbours, view_weights: Float32Array, joint_index: int | None
) -> Graph:
    """Sum the views' kNN graphs, and that of their join if there is one, and symmetrise.

    Parameters
    ----------
    neighbours : ViewNeighbours
    view_weights : ndarray of shape (n_views,)
        They sum to 1.
    joint_index : int or None
        The index of the views' join in ``neighbours``.

    Returns
    -------
    Graph
    """
    n_series, indices = neighbours.n_series, np.flatnonzero(view_weights)
    gains = view_weights[indices]
    if joint_index is not None:
        indices = np.append(indices, joint_index)
        gains = np.append((1 - JOINT_VIEW_WEIGHT) * gains, np.float32(JOINT_VIEW_WEIGHT))
    shape = len(neighbours.targets), -1, LANES
    targets = neighbours.targets.take(indices, axis=1).reshape(shape)
    weights = (neighbours.weights.take(indices, axis=1) * gains[:, None, None]).reshape(shape)
    capacity = n_series * min(targets.shape[1], n_series)
    row_offsets = np.zeros((3, n_series + 2), np.int32)
    columns, sums = np.empty(4 * capacity + 1, np.int32), np.empty(4 * capacity + 1, np.float32)
    dense_row = np.zeros(n_series, np.float32)
    _sum_edges(targets, weights, MIN_EDGE_WEIGHT, dense_row, row_offsets, columns, sums)
    n_edges = row_offsets[2, n_series]
    edge_weights = sums[:n_edges] ** np.float32(EDGE_WEIGHT_EXPONENT)
    return Graph(row_offsets[2, :-1], columns[:n_edges].copy(), edge_weights)


@kernel
def _search_views(
    queries: Float32Array, query_norms: Float32Array, references: Float32Array,
    reference_norms: Float32Array, view_ends: Int32Array, joint_weights: Float32Array,
    tags: Float32Array, buckets: Float32Array, tiles: Float32Array, ranked: Float32Array,
) -> None:  # fmt: skip
    """Rank by squared distance in each view, and then in each join, in one pass."""
    width, n_views, n_tiles = queries.shape[1], len(view_ends), buckets.shape[1]
    n_ranks = ranked.shape[2]
    for block in range(len(queries)):
        for bucket in range(len(buckets) * n_tiles):
            store(buckets, bucket * REGISTER_TILE_ROWS * LANES, broadcast_tile(np.inf))
        bucket = 0
        for tile in range(len(references)):
            start = 0
            for view in range(n_views):
                total = broadcast_rows(
                    reference_norms, (tile * n_views + view) * REGISTER_TILE_ROWS
                )
                total += load(query_norms, (block * n_views + view) * LANES)
                i, j = (block * width + start) * LANES, (tile * width + start) * REGISTER_TILE_ROWS
                total = add_products(total, queries, i, view_ends[view] - start, references, j)
                start = view_ends[view]
                store(tiles, view * REGISTER_TILE_ROWS * LANES, total)
                _update_buckets(total, tags, tile, buckets, view * n_tiles + bucket)
            for join in range(len(joint_weights)):
                total = broadcast_tile(0)
                for view in range(n_views):
                    if joint_weights[join, view] > 0:
                        distances = load_tile(tiles, view * REGISTER_TILE_ROWS * LANES)
                        total += distances * joint_weights[join, view]
                _update_buckets(total, tags, tile, buckets, (n_views + join) * n_tiles + bucket)
            bucket = bucket + 1 if bucket + 1 < n_tiles else 0
        for view in range(len(buckets)):
            source = view * n_tiles * REGISTER_TILE_ROWS * LANES
            target = (block * len(buckets) + view) * n_ranks * LANES
            _select_smallest(buckets, source, n_tiles * REGISTER_TILE_ROWS, ranked, target, n_ranks)


@subkernel
def _update_buckets(
    distances: Float32Array, tags: Float32Array, tile: int, buckets: Float32Array, bucket: int
) -> None:
    # Rounding error can make the squared distance to a duplicate negative.
    entries = replace_low_bits(
        simd_max(distances, 1e-7),
        tags[len(tags) - 1],
        broadcast_rows(tags, tile * REGISTER_TILE_ROWS),
    )
    offset = bucket * REGISTER_TILE_ROWS * LANES
    store(buckets, offset, simd_min(entries, load_tile(buckets, offset)))


@subkernel
def _select_smallest(
    entries: Float32Array, source: int, n_entries: int, ranked: Float32Array, target: int,
    n_ranks: int,
) -> None:  # fmt: skip
    """Keep the ``n_ranks`` smallest in each lane, by insertion sort of two entries at a time."""
    for rank in range(n_ranks):
        store(ranked, target + rank * LANES, broadcast_vector(np.inf))
    for entry in range(0, n_entries, 2):
        first = load(entries, source + entry * LANES)
        second = load(entries, source + (entry + 1) * LANES)
        for rank in range(min(n_ranks, entry + 2)):
            current = load(ranked, target + rank * LANES)
            current, first = simd_min(current, first), simd_max(current, first)
            store(ranked, target + rank * LANES, simd_min(current, second))
            second = simd_max(current, second)


@kernel
def _sum_edges(
    targets: Int32Array, weights: Float32Array, min_weight: float, dense_row: Float32Array,
    row_offsets: Int32Array, columns: Int32Array, sums: Float32Array,
) -> None:  # fmt: skip
    """Build three CSR matrices in one buffer: the directed A, A.T, and at the front A + A.T."""
    n_series, capacity = len(dense_row), len(columns) // 4
    forward, backward, both = row_offsets[0], row_offsets[1], row_offsets[2]
    end = forward[0] = 3 * capacity
    for node in range(n_series):
        for edge in range(targets.shape[1]):
            index = node // LANES, edge, node % LANES
            end = _scatter_edge(targets[index], weights[index], dense_row, columns, end)
        end = forward[node + 1] = _gather_row(dense_row, columns, sums, forward[node], end, 0.0)
    for edge in range(forward[0], end):
        backward[columns[edge] + 2] += 1
    backward[0] = backward[1] = 2 * capacity
    for node in range(n_series):
        backward[node + 2] += backward[node + 1]
    for node in range(n_series):
        for edge in range(np.uint32(forward[node]), np.uint32(forward[node + 1])):
            cursor = np.uint32(columns[edge] + 1)
            offset = np.uint32(backward[cursor])
            columns[offset], sums[offset] = node, sums[edge]
            backward[cursor] += 1
    end = 0
    for node in range(n_series):
        for offsets in (forward, backward):
            for edge in range(np.uint32(offsets[node]), np.uint32(offsets[node + 1])):
                end = _scatter_edge(columns[edge], sums[edge], dense_row, columns, end)
        end = both[node + 1] = _gather_row(dense_row, columns, sums, both[node], end, min_weight)


@subkernel
def _scatter_edge(
    column: int, weight: float, dense_row: Float32Array, columns: Int32Array, end: int
) -> int:
    """Add a positive ``weight`` to ``dense_row``, and append ``column`` if it is new."""
    previous = dense_row[np.uint32(column)]
    columns[np.uint32(end)], dense_row[np.uint32(column)] = column, previous + weight
    return end + int(previous == 0)


@subkernel
def _gather_row(
    dense_row: Float32Array, columns: Int32Array, sums: Float32Array, start: int, end: int,
    min_weight: float,
) -> int:  # fmt: skip
    """Move the entries of ``dense_row`` above ``min_weight`` to ``sums``. Return the new end."""
    offset = start
    for edge in range(np.uint32(start), np.uint32(end)):
        column = np.uint32(columns[edge])
        total, dense_row[column] = dense_row[column], 0
        columns[np.uint32(offset)], sums[np.uint32(offset)] = column, total
        offset += int(total > min_weight)
    return offset


@kernel
def _apply_recurrence(
    row_offsets: Int32Array, columns: Int32Array, weights: Float32Array, buffers: Float32Array,
    steps: Float64Array,
) -> None:  # fmt: skip
    for step in range(len(steps)):
        _multiply_csr(
            row_offsets, columns, weights, buffers[step % 2], buffers[1 - step % 2],
            steps[step, 0], steps[step, 1], steps[step, 2],
        )  # fmt: skip


@subkernel
def _multiply_csr(
    row_offsets: Int32Array, columns: Int32Array, weights: Float32Array, current: Float32Array,
    previous: Float32Array, shift: float, gain: float, previous_gain: float,
) -> None:  # fmt: skip
    n_nodes, width = current.shape
    for node in range(n_nodes):
        for lane in range(0, width, LANES):
            even, odd = load(current, node * width + lane) * -shift, broadcast_vector(0)
            edge, end = np.uint64(row_offsets[node]), np.uint64(row_offsets[node + 1])
            step = np.uint64(1)
            while edge + step < end:
                even += load(current, columns[edge] * width + lane) * weights[edge]
                odd += load(current, columns[edge + step] * width + lane) * weights[edge + step]
                edge += step + step
            if edge < end:
                even += load(current, columns[edge] * width + lane) * weights[edge]
            result = (even + odd) * gain
            if previous_gain:
                result -= load(previous, node * width + lane) * previous_gain
            store(previous, node * width + lane, result)


@kernel
def _sum_cut_weights(
    row_offsets: Int32Array, columns: Int32Array, weights: Float32Array, labels: Int64Array,
    node_cuts: Float32Array,
) -> None:  # fmt: skip
    for node in range(len(node_cuts)):
        total = np.float32(0)
        for edge in range(np.uint64(row_offsets[node]), np.uint64(row_offsets[node + 1])):
            total += weights[edge] * np.float32(labels[np.uint32(columns[edge])] != labels[node])
        node_cuts[node] = total
