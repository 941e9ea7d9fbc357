"""Each cluster's statements, with the one that distinguishes it most in the lead."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from randomnet.report.attributes import Attribute, find_attribute_facts
from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.report.comovement import Comovement
from randomnet.report.embedding import compute_row_features
from randomnet.report.facts import Fact, Statement
from randomnet.report.sentences import compare_with_nearest, rank_nearest_clusters
from randomnet.series.sampling import sample_members

# A feature is the best of thousands, so its AUC is optimistic against an attribute's by about this.
_FEATURE_AUC_BIAS = 0.1
_MAX_CENTROID_MEMBERS = 200


class ClusterDescription(NamedTuple):
    differences: list[Statement]
    attribute_facts: list[Fact]
    leads_with_attributes: bool


def describe_each_cluster(
    summaries: ClusterSummaries,
    channels: Sequence[int],
    attributes: Sequence[Attribute],
    comovement: Comovement | None,
) -> list[ClusterDescription]:
    """Describe each cluster by its curves in ``channels`` and by its members' ``attributes``."""
    result, k = summaries.result, summaries.n_clusters
    if k == 1:
        return [ClusterDescription([], [], False)]
    sample_size = _MAX_CENTROID_MEMBERS * k
    indices = np.concatenate(
        sample_members(summaries.sample_labels, k, sample_size, _MAX_CENTROID_MEMBERS)
    )
    features = compute_row_features(summaries.data, result, summaries.sample_rows[indices])
    neighbours = rank_nearest_clusters(features, summaries.sample_labels[indices], k)
    comparisons = compare_with_nearest(summaries, channels, neighbours, comovement)
    scored_facts = find_attribute_facts(attributes, result.labels, k)
    descriptions = []
    for (statements, rest_auc), facts in zip(comparisons, scored_facts, strict=True):
        # A rule is a binary feature, whose AUC is a half plus half its support margin.
        leads = bool(facts and 0.5 + facts[0][0] / 2 >= rest_auc - _FEATURE_AUC_BIAS)
        descriptions.append(ClusterDescription(statements, [fact for _, fact in facts], leads))
    return descriptions
