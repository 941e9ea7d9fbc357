"""From scored candidates to the final partition: its structure, consensus and memberships."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Int64Array
from randomnet.clustering.candidates import SMOOTHING_STEPS, Embedding
from randomnet.clustering.labels import compute_cluster_means, repair_labels
from randomnet.clustering.scorer import STRUCTURES, Structure
from randomnet.clustering.selection import Candidate

# A candidate's weight in the consensus is exp(score / CONSENSUS_TEMPERATURE).
CONSENSUS_TEMPERATURE = 0.07
# At its centroid, a series' odds of another cluster are exp(-MARGIN_SHARPNESS).
MARGIN_SHARPNESS = 7
# The structure is "none" from these odds: one cluster hides real groups, while ranges of noise
# are at least not called groups.
MIN_NONE_ODDS = 3
_CONSENSUS_ITERATIONS, _MAX_CONSENSUS_SIZE = 8, 16


class Partition(NamedTuple):
    memberships: Float32Array  # (n_series, k). A row sums to 1, and its argmax is the label.
    structure: Structure
    k_scores: dict[int, float]  # Relative to the best candidate's score.
    elbow: dict[int, float]  # The unexplained variance at each k.

    @classmethod
    def from_single_cluster(cls, n_series: int) -> Partition:
        return cls(np.ones((n_series, 1), np.float32), "none", {1: 0.0}, {1: 1.0})


def build_partition(
    best: Candidate,
    candidates: Sequence[Candidate],
    embedding: Embedding,
    first_rows: Int64Array,
    allow_single_cluster: bool,
) -> Partition:
    """Classify the structure of ``best``, and combine the candidates that have its k.

    Parameters
    ----------
    best : Candidate
        The best of the selected blend's sweep over k.
    candidates : sequence of Candidate
        That sweep, and any probes of the same series.
    embedding : Embedding
        Of the selected blend.
    first_rows : array of shape (n_series,)
        The first series with the same features as each. Equal series get one label.
    allow_single_cluster : bool
        Whether the structure "none" gives one cluster.

    Returns
    -------
    Partition
    """
    structure, single_cluster_score = classify_structure(best)
    winners = {
        item.k: item
        for item in sorted(candidates, key=lambda item: (item.k, item.score))
        if item.blend == best.blend and item.score <= best.score
    }
    k_scores = {1: single_cluster_score} | {
        k: item.score - best.score for k, item in winners.items()
    }
    elbow = {1: 1.0} | {k: item.unexplained_variance for k, item in winners.items()}
    if structure == "none" and allow_single_cluster:
        return Partition(np.ones((len(first_rows), 1), np.float32), structure, k_scores, elbow)
    labels, votes = combine_candidates([item for item in candidates if item.k == best.k])
    memberships = compute_memberships(votes, repair_labels(labels, first_rows, best.k), embedding)
    return Partition(memberships[first_rows], structure, k_scores, elbow)


def combine_candidates(candidates: Sequence[Candidate]) -> tuple[Int64Array, Float32Array]:
    """Find the consensus of candidates with the same k, weighted by their scores.

    This is k-means on their concatenated one-hot labels, started from the best candidate, which
    minimises the weighted squared error against the co-association matrix's factor.

    Returns
    -------
    labels : array of shape (n_series,)
    votes : array of shape (n_series, k)
        The weighted fraction of a series' co-members in the candidates that lie in each cluster.
    """
    ranked = sorted(candidates, key=lambda candidate: -candidate.score)[:_MAX_CONSENSUS_SIZE]
    k, labels = ranked[0].k, ranked[0].labels.astype(np.int64)
    scores = np.array([candidate.score for candidate in ranked])
    weights = np.exp((scores - scores[0]) / CONSENSUS_TEMPERATURE).astype(np.float32)
    weights /= weights.sum()
    one_hot = np.eye(k, dtype=np.float32)[np.column_stack([item.labels for item in ranked])]
    points = (one_hot * np.sqrt(weights)[:, None]).reshape(len(labels), -1)
    for _ in range(_CONSENSUS_ITERATIONS if len(ranked) > 1 else 0):
        centres = compute_cluster_means(points, labels, k)
        updated = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        if (updated == labels).all() or not np.bincount(updated, minlength=k).all():
            break
        labels = updated
    one_hot = one_hot.reshape(len(labels), -1)
    overlaps = one_hot.T @ np.eye(k, dtype=np.float32)[labels]
    overlaps *= (np.repeat(weights, k) / np.maximum(overlaps.sum(axis=1), 1))[:, None]
    return labels, one_hot @ overlaps


def compute_memberships(
    votes: Float32Array, labels: Int64Array, embedding: Embedding
) -> Float32Array:
    """Add the smoothed ``votes`` and a softmax of the margins between spectral centroids.

    The votes fall where candidates disagree, and the margins towards a cut through a continuum.
    Each row sums to 1, and its argmax is the series' label.
    """
    rows, k = np.arange(len(labels)), votes.shape[1]
    memberships = embedding.graph.smooth_values(votes, SMOOTHING_STEPS, self_weight=0.5)
    if k <= embedding.eigenvectors.shape[1]:
        # The random walk's eigenvectors, which are constant on a separate cluster.
        points = embedding.eigenvectors[:, :k].copy()
        points /= np.sqrt(embedding.graph.degrees)[:, None]
        centres = compute_cluster_means(points, labels, k)
        norms = (centres**2).sum(axis=1)
        distances = norms - 2 * points @ centres.T
        separations = norms[:, None] + norms - 2 * centres @ centres.T
        # 0 on the bisector of the own centroid and another, and 1 at the own centroid.
        margins = (distances - distances[rows, labels, None]) / (abs(separations[labels]) + 1e-12)
        odds = np.exp(-MARGIN_SHARPNESS * np.maximum(margins, 0) ** 2)
        memberships = memberships + 2 * odds / odds.sum(axis=1, keepdims=True)
    memberships[rows, labels] = 1.001 * memberships.max(axis=1)
    return np.asarray(memberships / memberships.sum(axis=1, keepdims=True), np.float32)


def classify_structure(candidate: Candidate) -> tuple[Structure, float]:
    """Return the structure, and the score of one cluster relative to the candidate's.

    That score is the log of the odds of "none" over ``MIN_NONE_ODDS``, on the scale of the
    consensus weights. So it is positive exactly if the structure is "none".
    """
    groups, continuum, none = candidate.structure_probabilities.tolist()
    log_odds = float(np.log((none + 1e-6) / (groups + continuum + 1e-6) / MIN_NONE_ODDS))
    structure = STRUCTURES[2 if log_odds > 0 else int(max(continuum, none) > groups)]
    return structure, CONSENSUS_TEMPERATURE * log_odds
