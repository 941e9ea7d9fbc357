"""k-means: greedy k-means++ initialisation and Lloyd's algorithm, vectorised over points."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Float64Array, Int64Array
from randomnet.compute.blocks import allocate_aligned, to_blocks
from randomnet.compute.jit import kernel, subkernel
from randomnet.compute.simd import (
    LANES,
    REGISTER_TILE_ROWS,
    broadcast_tile,
    broadcast_vector,
    compute_less_mask,
    count_trailing_zeros,
    load,
    load_tile,
    select_if_less,
    simd_min,
    store,
    sum_lanes,
)

POINTS_PER_BLOCK = REGISTER_TILE_ROWS * LANES
MAX_ITERATIONS = 100
# A run has converged once at most this fraction of the points changes cluster.
CONVERGENCE_TOLERANCE = 0.002


class KMeansRuns(NamedTuple):
    labels: Float32Array  # (n_runs, n_points)
    centres: Float32Array  # (n_runs, n_clusters, n_features)
    sizes: Int64Array  # (n_runs, n_clusters)
    inertia: Float64Array  # (n_runs,)


def fit_kmeans(
    points: NDArray[Any], n_clusters: int, rng: np.random.Generator, n_starts: int = 10
) -> tuple[Int64Array, Float64Array]:
    """Run k-means ``n_starts`` times, and keep the run with the lowest inertia.

    Parameters
    ----------
    points : array of shape (n_points, n_features)
    n_clusters : int
    rng : numpy.random.Generator
    n_starts : int

    Returns
    -------
    labels : array of shape (n_points,)
    centres : array of shape (n_clusters, n_features)
    """
    # Centred and scaled first, so that float32 can represent the differences and their squares.
    mean = points.mean(axis=0, dtype=np.float64)
    centred = points - mean
    scale = float(np.abs(centred).max()) or 1.0
    n_candidates = 2 + int(np.log(n_clusters))
    variates = rng.random((n_starts, n_clusters, n_candidates))
    blocks = to_blocks(centred / scale, POINTS_PER_BLOCK)
    runs = run_kmeans_batch(blocks[None], len(points), variates)
    best = runs.inertia.argmin()
    return runs.labels[best].astype(np.int64), runs.centres[best] * np.float64(scale) + mean


def run_kmeans_batch(
    point_sets: Float32Array,
    n_points: int,
    variates: Float64Array,
    tolerance: float = CONVERGENCE_TOLERANCE,
) -> KMeansRuns:
    """Run k-means several times in one kernel call.

    Parameters
    ----------
    point_sets : array of shape (n_sets, n_blocks, n_features, POINTS_PER_BLOCK)
        Run ``i`` clusters set ``i % n_sets``.
    n_points : int
        The number of points in each set, without the padding of the last block.
    variates : array of shape (n_runs, n_clusters, n_candidates)
        Uniform random numbers in [0, 1), which select the k-means++ candidates.
    tolerance : float
        A run stops once at most this fraction of the points changes cluster.

    Returns
    -------
    KMeansRuns
        A cluster is empty only if there are too few distinct points.
    """
    n_runs, n_clusters, _ = variates.shape
    _, n_blocks, n_features, _ = point_sets.shape
    runs = KMeansRuns(
        allocate_aligned(n_runs, n_blocks * POINTS_PER_BLOCK),
        np.empty((n_runs, n_clusters, n_features), np.float32),
        np.zeros((n_runs, n_clusters + 1), np.int64),
        np.empty(n_runs),
    )
    # Every point starts in an extra cluster, which is dropped afterwards.
    runs.labels[:] = n_clusters
    sums = np.zeros((n_runs, n_clusters + 1, n_features))
    min_distances, buffer = (
        allocate_aligned(n_blocks * POINTS_PER_BLOCK),
        allocate_aligned(POINTS_PER_BLOCK),
    )
    max_reassigned = int(tolerance * n_points)
    _run_lloyd(point_sets, n_points, max_reassigned, variates, *runs, sums, min_distances, buffer)
    return runs._replace(labels=runs.labels[:, :n_points], sizes=runs.sizes[:, :-1])


@kernel
def _run_lloyd(
    point_sets: Float32Array,
    n_points: int,
    max_reassigned: int,
    variates: Float64Array,
    labels: Float32Array,
    centres: Float32Array,
    sizes: Int64Array,
    inertia: Float64Array,
    sums: Float64Array,
    min_distances: Float32Array,  # Each point's squared distance to its nearest centre.
    buffer: Float32Array,
) -> None:
    for run in range(len(variates)):
        points = point_sets[run % len(point_sets)]
        _initialize_centres(points, n_points, variates[run], centres[run], min_distances, buffer)
        for _ in range(MAX_ITERATIONS):
            n_reassigned = _assign_points(
                points, n_points, centres[run], labels[run], sizes[run], sums[run], min_distances,
                buffer,
            )  # fmt: skip
            has_relocated = _update_centres(
                points, n_points, centres[run], sizes[run], sums[run], min_distances
            )
            if n_reassigned <= max_reassigned and not has_relocated:
                break
        inertia[run] = 0.0
        for point in range(n_points):
            inertia[run] += min_distances[point]


@subkernel
def _compute_squared_distances(
    points: Float32Array, block: int, centres: Float32Array, cluster: int
) -> Any:
    n_features = points.shape[1]
    total = broadcast_tile(0)
    for feature in range(n_features):
        offset = (block * n_features + feature) * POINTS_PER_BLOCK
        difference = load_tile(points, offset) - centres[cluster, feature]
        total += difference * difference
    return total


@subkernel
def _set_centre(points: Float32Array, point: int, centres: Float32Array, cluster: int) -> None:
    block, lane = point // POINTS_PER_BLOCK, point % POINTS_PER_BLOCK
    for feature in range(points.shape[1]):
        centres[cluster, feature] = points[block, feature, lane]


@subkernel
def _sample_point(weights: Float32Array, n_points: int, target: float) -> int:
    """Return the index at which the cumulative sum of ``weights`` exceeds ``target``."""
    point = 0
    while point + LANES < n_points:
        vector_sum = sum_lanes(load(weights, point))
        if vector_sum > target:
            break
        target -= vector_sum
        point += LANES
    while point + 1 < n_points and weights[point] <= target:
        target -= weights[point]
        point += 1
    return point


@subkernel
def _initialize_centres(
    points: Float32Array,
    n_points: int,
    variates: Float64Array,
    centres: Float32Array,
    min_distances: Float32Array,
    buffer: Float32Array,
) -> None:
    """Greedy k-means++: each centre is the best of candidates sampled by squared distance."""
    for point in range(len(min_distances)):
        min_distances[point] = np.inf if point < n_points else 0.0
    potential = 0.0
    for cluster in range(len(centres)):
        best_point, best_potential = int(variates[0, 0] * n_points), np.inf
        n_trials = variates.shape[1] if cluster > 0 and variates.shape[1] > 1 else 0
        if cluster > 0:
            best_point = _sample_point(min_distances, n_points, variates[cluster, 0] * potential)
        # One more pass after the trials commits the best candidate.
        for trial in range(n_trials + 1):
            is_final = trial == n_trials
            point = best_point
            if not is_final:
                point = _sample_point(min_distances, n_points, variates[cluster, trial] * potential)
            _set_centre(points, point, centres, cluster)
            totals = broadcast_tile(0)
            for block in range(len(points)):
                distances = _compute_squared_distances(points, block, centres, cluster)
                distances = simd_min(distances, load_tile(min_distances, block * POINTS_PER_BLOCK))
                totals += distances
                if is_final:
                    store(min_distances, block * POINTS_PER_BLOCK, distances)
            store(buffer, 0, totals)
            lane_totals = broadcast_vector(0)
            for row in range(REGISTER_TILE_ROWS):
                lane_totals += load(buffer, row * LANES)
            trial_potential = sum_lanes(lane_totals)
            if is_final:
                potential = trial_potential
            elif trial_potential < best_potential:
                best_point, best_potential = point, trial_potential


@subkernel
def _assign_points(
    points: Float32Array,
    n_points: int,
    centres: Float32Array,
    labels: Float32Array,
    sizes: Int64Array,
    sums: Float64Array,
    min_distances: Float32Array,
    new_labels: Float32Array,
) -> int:
    """Assign points to their nearest centres. Only reassigned points update ``sums``."""
    n_reassigned = 0
    for block in range(len(points)):
        start = block * POINTS_PER_BLOCK
        best_distances, best_clusters = broadcast_tile(np.inf), broadcast_tile(0)
        for cluster in range(len(centres)):
            distances = _compute_squared_distances(points, block, centres, cluster)
            best_clusters = select_if_less(distances, best_distances, cluster, best_clusters)
            best_distances = simd_min(distances, best_distances)
        store(min_distances, start, best_distances)
        store(new_labels, 0, best_clusters)
        for offset in range(0, POINTS_PER_BLOCK, LANES):
            difference = load(new_labels, offset) - load(labels, start + offset)
            changed_mask = compute_less_mask(0, difference * difference)
            while changed_mask:
                lane = offset + count_trailing_zeros(changed_mask)
                changed_mask &= changed_mask - 1
                point = start + lane
                if point >= n_points:
                    break
                old_cluster, new_cluster = np.uint32(labels[point]), np.uint32(new_labels[lane])
                labels[point] = new_labels[lane]
                n_reassigned += 1
                sizes[new_cluster] += 1
                sizes[old_cluster] -= 1
                for feature in range(points.shape[1]):
                    value = points[block, feature, lane]
                    sums[new_cluster, feature] += value
                    sums[old_cluster, feature] -= value
    return n_reassigned


@subkernel
def _update_centres(
    points: Float32Array,
    n_points: int,
    centres: Float32Array,
    sizes: Int64Array,
    sums: Float64Array,
    min_distances: Float32Array,
) -> bool:
    """Set centres to their means. Return whether an empty one moved to the farthest point."""
    has_relocated = False
    for cluster in range(len(centres)):
        if sizes[cluster]:
            for feature in range(points.shape[1]):
                centres[cluster, feature] = sums[cluster, feature] / sizes[cluster]
            continue
        farthest = 0
        for point in range(n_points):
            if min_distances[point] > min_distances[farthest]:
                farthest = point
        if min_distances[farthest] > 0:
            _set_centre(points, farthest, centres, cluster)
            min_distances[farthest] = 0
            has_relocated = True
    return has_relocated
