"""The scorer's inputs: internal validity indices of each candidate partition.

A candidate is described in its own blend, and in every view of a sample of the series. Changing
any index here requires a refit of the scorer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array, Int32Array, Int64Array
from randomnet.clustering.candidates import CUT_KINDS, Embedding, ViewSpace
from randomnet.compute.blocks import allocate_aligned, round_up
from randomnet.compute.jit import kernel, reduction
from randomnet.compute.simd import LANES, broadcast_vector, load, store, sum_lanes
from randomnet.similarity.level import LEVEL_VIEWS
from randomnet.similarity.trajectory import TRAJECTORY_VIEWS
from randomnet.similarity.views import BLENDS

# The parts of views that have inputs of their own. The others count only within their blend.
SCORED_PARTS = (
    *(("value_pattern", index) for index in range(4)),
    *(("texture", index) for index in range(3)),
    *((name, index) for name in ("shape_pattern", "statistics") for index in range(2)),
    *((name, 0) for name in ("timing", "values", "trend", "movement", "changes", "cycle")),
    *((name, 0) for name in ("increments", "active", *LEVEL_VIEWS, *TRAJECTORY_VIEWS)),
)
# The scorer is fitted on series without dates, so it takes the mean day for the mean cycle.
SCORED_BLENDS = [blend for blend in BLENDS if blend != "day"]
PURITY_NEIGHBOURS = 5
# Added before the logarithm is taken. The first index is that of the unexplained variance.
INDEX_FLOOR = 0.003


class Sample(NamedTuple):
    """All views of a sample of the landmarks."""

    space: ViewSpace
    features: Float32Array  # Those of ``space``, padded to whole SIMD vectors.
    nearest: Int32Array  # (n_parts, n_ranks, n_series)
    log_distances: Float32Array  # (n_parts,): of the mean squared distance at the last rank.
    selection: Float32Array  # (n_parts, len(SCORED_PARTS)): maps the parts to the scorer's order.


def prepare_sample(space: ViewSpace) -> Sample:
    (n_series, n_features), n_parts = space.features.shape, len(space.parts)
    features = allocate_aligned(n_series, round_up(n_features, LANES))
    features[:, :n_features], features[:, n_features:] = space.features, 0
    n_ranks = max(1, min(space.neighbours.targets.shape[2], PURITY_NEIGHBOURS, n_series // 4))
    nearest, distances = (
        array[:, :n_parts, :n_ranks].transpose(1, 2, 0, 3).reshape(n_parts, n_ranks, -1)
        for array in (space.neighbours.targets, space.neighbours.squared_distances)
    )
    log_distances = np.log(distances[:, -1, :n_series].mean(axis=1) + np.float32(0.003))
    is_varying = np.add.reduceat(space.features.any(axis=0), np.r_[0, space.part_ends[:-1]]) > 0
    selection = np.array([[part == scored for scored in SCORED_PARTS] for part in space.parts])
    return Sample(
        space,
        features,
        np.ascontiguousarray(nearest[..., :n_series]),
        log_distances * is_varying,
        selection.astype(np.float32),
    )


def compute_validity_indices(
    labels: Int32Array,
    k: int,
    kinds: Sequence[str],
    embeddings: Sequence[Embedding],
    sample: Sample,
    sample_rows: Int64Array | slice,
) -> tuple[Float32Array, Float64Array]:
    """Describe candidate partitions without ground truth.

    Parameters
    ----------
    labels : array of shape (n_embeddings, n_kinds, n_series)
    k : int
    kinds : sequence of str
        Elements of ``CUT_KINDS``.
    embeddings : sequence of Embedding
    sample : Sample
    sample_rows : array of int, or slice
        The sample's indices among the embedded series.

    Returns
    -------
    indices : array of shape (n_embeddings * n_kinds, n_indices)
    smallest_sizes : array of shape (n_embeddings * n_kinds,)
        The size of each candidate's smallest cluster.
    """
    n_series, n_parts = labels.shape[2], len(sample.space.parts)
    sums = np.zeros((len(embeddings), len(kinds), 8, k))
    for embedding, own_labels, own_sums in zip(embeddings, labels, sums, strict=True):
        graph, centres = embedding.graph, allocate_aligned(k, embedding.components.shape[1])
        _sum_by_cluster(
            embedding.components, graph.row_offsets, graph.columns, graph.weights, own_labels,
            centres, own_sums,
        )  # fmt: skip
    sample_labels = np.ascontiguousarray(labels.reshape(-1, n_series)[:, sample_rows])
    by_part = np.empty((len(sample_labels), 2, n_parts), np.float32)
    _score_in_views(
        sample.features, sample.space.part_ends, sample.nearest, sample_labels,
        allocate_aligned(k, sample.features.shape[1]), np.empty(k), by_part,
    )  # fmt: skip

    # What is the same for all cuts of an embedding.
    weights = np.array([sample.space.blend_weights[item.blend] for item in embeddings])
    spectra = np.array([item.eigenvalues[: k + 4] for item in embeddings])
    variances = np.array([np.vdot(item.components, item.components) for item in embeddings]) + 1e-9
    blends = [SCORED_BLENDS.index(item.blend.replace("day", "cycle")) for item in embeddings]
    log_gaps = np.log(spectra[:, [k - 1, k]] + 0.008)
    by_embedding = np.column_stack([
        np.log(spectra[:, [1, 2, k - 1, k, k + 1, k + 3]] + 0.001),
        np.log(spectra[:, :k].mean(axis=1) + 0.003), log_gaps[:, 1] - log_gaps[:, 0],
        variances / n_series, weights @ sample.log_distances,
        np.tile([np.log(k), 1 / k, np.log(n_series)], (len(embeddings), 1)),
        np.eye(len(SCORED_BLENDS))[blends],
    ])  # fmt: skip

    sizes, volumes, cuts, inertia, silhouettes, borders, margins, squared_margins = sums.reshape(
        -1, 8, k
    ).swapaxes(0, 1)
    counts, fractions = np.maximum(sizes, 1), sizes / n_series
    conductances, collision = (cuts + 1e-9) / (volumes + 1e-9), (fractions**2).sum(axis=1)
    margin_variances = np.maximum(squared_margins / counts - (margins / counts) ** 2, 0)
    separations = margins / counts / np.sqrt(margin_variances + 0.001 + 0.05 / counts)
    total_inertia = inertia.sum(axis=1)
    positive_indices = np.column_stack([
        total_inertia / np.repeat(variances, len(kinds)),
        conductances.mean(axis=1), conductances.max(axis=1), conductances.min(axis=1),
        cuts.sum(axis=1) / (volumes.sum(axis=1) + 1e-9) / (1.001 - collision),
        borders.sum(axis=1) / n_series,
        (borders / counts).max(axis=1), (borders / counts).min(axis=1),
        (inertia / counts).max(axis=1) / (total_inertia / n_series + 1e-6) + 0.1,
        counts.min(axis=1), fractions.min(axis=1) * k + 0.01, fractions.max(axis=1) * k,
    ])  # fmt: skip
    indices = np.column_stack([
        np.log(positive_indices + INDEX_FLOOR),
        silhouettes.sum(axis=1) / n_series, (silhouettes / counts).min(axis=1),
        np.arcsinh(separations.min(axis=1)), np.arcsinh(separations.mean(axis=1)),
        -np.log(collision) / np.log(k),
        np.repeat(log_gaps[:, 1], len(kinds)) - np.log(conductances.mean(axis=1) + 0.008),
        np.einsum("isp,ip->is", by_part, np.repeat(weights, len(kinds), axis=0)),
        np.tile(np.eye(len(CUT_KINDS))[list(map(CUT_KINDS.index, kinds))], (len(embeddings), 1)),
        np.repeat(by_embedding, len(kinds), axis=0),
        (by_part @ sample.selection).reshape(len(by_part), -1),
    ])  # fmt: skip
    return indices.astype(np.float32), sizes.min(axis=1)


@reduction
def _compute_squared_distance(
    first: Float32Array, row: int, second: Float32Array, other_row: int
) -> np.float32:
    width, total = first.shape[1], broadcast_vector(0)
    for lane in range(0, width, LANES):
        difference = load(first, row * width + lane) - load(second, other_row * width + lane)
        total += difference * difference
    distance: np.float32 = sum_lanes(total)
    return distance


@reduction
def _sum_rows(
    points: Float32Array, labels: Int32Array, sums: Float32Array, sizes: Float64Array
) -> None:
    width = points.shape[1]
    for cluster in range(len(sums)):
        sizes[cluster] = 0
        for lane in range(cluster * width, (cluster + 1) * width, LANES):
            store(sums, lane, broadcast_vector(0))
    for row in range(len(points)):
        sizes[labels[row]] += 1
        for lane in range(0, width, LANES):
            offset = labels[row] * width + lane
            store(sums, offset, load(sums, offset) + load(points, row * width + lane))


@kernel
def _sum_by_cluster(
    points: Float32Array, row_offsets: Int32Array, columns: Int32Array, weights: Float32Array,
    all_labels: Int32Array, centres: Float32Array, all_sums: Float64Array,
) -> None:  # fmt: skip
    """Sum, by cluster: 1, degree, cut weight, inertia, silhouette, border, margin and its square.

    The margin is 1 at a point's centre, and 0 halfway to the next centre. The border weight is a
    Gaussian of the margin, so its sum estimates the density between the clusters.
    """
    for candidate in range(len(all_labels)):
        labels, sums = all_labels[candidate], all_sums[candidate]
        _sum_rows(points, labels, centres, sums[0])
        for cluster in range(len(centres)):
            for feature in range(centres.shape[1]):
                centres[cluster, feature] /= max(sums[0, cluster], 1)
        for row in range(len(points)):
            label, volume, cut = labels[row], np.float32(0), np.float32(0)
            for edge in range(np.uint64(row_offsets[row]), np.uint64(row_offsets[row + 1])):
                volume += weights[edge]
                cut += weights[edge] * np.float32(labels[np.uint32(columns[edge])] != label)
            inertia = _compute_squared_distance(points, row, centres, label)
            next_distance, next_label = np.float32(1e9), label
            for cluster in range(len(centres)):
                distance = _compute_squared_distance(points, row, centres, cluster)
                if distance < next_distance and cluster != label and sums[0, cluster] > 0:
                    next_distance, next_label = distance, cluster
            # Leave-one-out, or in many dimensions any partition would look separated.
            size = sums[0, label]
            distance = inertia * (size / (size - 1)) ** 2 if size > 1 else next_distance
            spacing = _compute_squared_distance(centres, label, centres, next_label)
            margin = min(max((next_distance - distance) / (spacing + 1e-9), -1.0), 3.0)
            sums[1, label] += volume
            sums[2, label] += cut
            sums[3, label] += inertia
            sums[4, label] += (next_distance - distance) / (max(next_distance, distance) + 1e-9)
            sums[5, label] += max(1 - (1.5 * max(margin, 0.0)) ** 2, 0.0) ** 4
            sums[6, label] += margin
            sums[7, label] += margin * margin


@kernel
def _score_in_views(
    features: Float32Array, part_ends: Int32Array, nearest: Int32Array, all_labels: Int32Array,
    sums: Float32Array, sizes: Float64Array, results: Float32Array,
) -> None:  # fmt: skip
    """Compute each part's explained variance and neighbour purity, both adjusted for chance."""
    n_series, n_ranks = len(features), nearest.shape[1]
    for candidate in range(len(all_labels)):
        labels, chance_purity, chance_variance = all_labels[candidate], 0.0, -1 / (n_series - 1)
        _sum_rows(features, labels, sums, sizes)
        for size in sizes:
            chance_purity += size * (size - 1) / (n_series * (n_series - 1))
            chance_variance += (size > 0) / (n_series - 1)
        start = 0
        for part in range(len(part_ends)):
            explained, matches = 0.0, 0
            for cluster in range(len(sums)):
                explained += _sum_squares(sums[cluster, start : part_ends[part]]) / max(
                    sizes[cluster], 1
                )
            for rank in range(n_ranks):
                for row in range(n_series):
                    matches += labels[np.uint32(nearest[part, rank, row])] == labels[row]
            purity, start = matches / (n_series * n_ranks), part_ends[part]
            is_varying = explained > 0
            results[candidate, 0, part] = (
                is_varying * (explained / n_series - chance_variance) / (1.001 - chance_variance)
            )
            results[candidate, 1, part] = (
                is_varying * (purity - chance_purity) / (1.001 - chance_purity)
            )


@reduction
def _sum_squares(values: Float32Array) -> np.float32:
    total = np.float32(0)
    for index in range(len(values)):
        total += values[index] * values[index]
    return total
