"""The best candidates that group the series differently from the result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import Float32Array, Int64Array
from randomnet.clustering.consensus import classify_structure
from randomnet.clustering.labels import sort_clusters_by_size
from randomnet.clustering.scorer import Structure
from randomnet.clustering.selection import Candidate, CandidateSearch
from randomnet.similarity.base import Encoder
from randomnet.similarity.description import describe_similarity
from randomnet.similarity.views import TrainingData, fit_blend, get_main_similarity

# An alternative scores within this of the best probe of the result's blend.
MAX_SCORE_DEFICIT = 0.25
# Its adjusted Rand index with the result, and with each better alternative, is at most this.
MAX_AGREEMENT = 0.6
# Distinct groups are an alternative at any score if that index is at most this.
MAX_UNRELATED_AGREEMENT = 0.2
_MAX_ALTERNATIVES = 3


class AlternativeModel(NamedTuple):
    """A partition of the sample, with the encoder by which other series follow their nearest."""

    similarity: str
    comparison: str
    structure: Structure
    encoder: Encoder
    features: Float32Array  # (n_sample_series, n_features)
    labels: Int64Array  # (n_sample_series,). Cluster 0 is the largest.

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1


def select_alternatives(
    ranking: Sequence[Candidate],
    result_blend: str,
    result_labels: Int64Array,
    search: CandidateSearch,
    sample_data: TrainingData,
) -> list[AlternativeModel]:
    """Select the best candidates that differ from the result and from each other.

    Parameters
    ----------
    ranking : sequence of Candidate
        The probes, the best first.
    result_blend : str
    result_labels : array of shape (n_sample_series,)
    search : CandidateSearch
    sample_data : TrainingData

    Returns
    -------
    list of AlternativeModel
        In descending order of score.
    """
    alternatives: list[AlternativeModel] = []
    partitions = [result_labels]
    min_score = (
        next(item.score for item in ranking if item.blend == result_blend) - MAX_SCORE_DEFICIT
    )
    for candidate in ranking:
        structure, _ = classify_structure(candidate)
        is_rival = candidate.score >= min_score and result_labels.any() and structure != "none"
        has_empty_cluster = not np.bincount(candidate.labels, minlength=candidate.k).all()
        if not (is_rival or structure == "groups") or has_empty_cluster:
            continue
        max_agreement = MAX_AGREEMENT if is_rival else MAX_UNRELATED_AGREEMENT
        if compute_ari(np.array(partitions), candidate.labels).max() > max_agreement:
            continue
        (encoder, features, *_), weights = fit_blend(candidate.blend, search.views, sample_data)
        labels, _ = sort_clusters_by_size(candidate.labels.astype(np.int64), candidate.k)
        similarity = get_main_similarity(candidate.blend)
        comparison = describe_similarity(weights, encoder, sample_data.axis)
        alternatives.append(
            AlternativeModel(similarity, comparison, structure, encoder, features, labels)
        )
        partitions.append(labels)
        if len(alternatives) == _MAX_ALTERNATIVES:
            break
    return alternatives


def compute_ari(partitions: NDArray[Any], classes: NDArray[Any]) -> Float32Array:
    """Compute the adjusted Rand index of each row of ``partitions``."""
    shape = len(partitions), partitions.max() + 1, classes.max() + 1
    cells = (np.arange(shape[0])[:, None] * shape[1] + partitions) * shape[2] + classes
    tables, n = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape), len(classes)
    both, rows, columns = (
        (counts.reshape(shape[0], -1) ** 2.0).sum(axis=1) - n
        for counts in (tables, tables.sum(axis=2), tables.sum(axis=1))
    )
    expected = rows * columns / max(n * (n - 1), 1)
    return np.asarray((both - expected) / ((rows + columns) / 2 - expected + 1e-9), np.float32)
