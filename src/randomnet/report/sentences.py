"""The statements on a cluster's card: against its nearest cluster, and against all the rest."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from randomnet.report.cluster_summaries import ClusterSummaries
from randomnet.report.comovement import Comovement, describe_comovement
from randomnet.report.descriptive_features import Difference, FeatureFamily, iter_feature_families
from randomnet.report.facts import ClusterContrast, Fact, Statement
from randomnet.report.statistics import Array
from randomnet.series.formatting import format_percent, get_channel_name
from randomnet.series.statistics import compute_quantiles

# A feature must be defined for this fraction of both clusters' members.
_MIN_COVERAGE = 0.7
# A second statement needs this AUC. A first statement below it is qualified with "only".
_STRONG_AUC = 0.8
# Above this AUC the score mostly saturates, so that the effect size, which a plot shows, decides.
_SATURATION_AUC, _EFFECT_SIZE_WEIGHT = 0.9, 0.06
_SHORTLIST_SIZE, _MAX_FACTS = 3, 3
# The best few features are reordered with their AUC against all other clusters, at this weight.
_N_FINALISTS, _REST_WEIGHT = 8, 0.2
_MAX_RIVAL_RANK = 10
# Among more clusters no two sentences single one out, so each is compared with its nearest only.
_MAX_DISTINGUISHED_CLUSTERS = 50


class _Candidate(NamedTuple):
    score: float
    auc: float
    channel: int
    family: FeatureFamily
    difference: Difference


class Comparison(NamedTuple):
    statements: list[Statement]
    rest_auc: float  # How well the first statement's feature separates it from all other clusters.


def rank_nearest_clusters(features: Array, labels: Array, n_clusters: int) -> Array:
    """Sort the other clusters by centroid distance, with shape (n_clusters, n_clusters - 1)."""
    sums = np.zeros((n_clusters, features.shape[1]))
    np.add.at(sums, labels, features)
    centroids = sums / np.maximum(np.bincount(labels, minlength=n_clusters), 1)[:, None]
    distances = (centroids**2).sum(axis=1) - 2 * centroids @ centroids.T
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances.argsort(axis=1, kind="stable")[:, :-1])


def compare_with_nearest(
    summaries: ClusterSummaries,
    channels: Sequence[int],
    neighbours: Array,
    comovement: Comovement | None,
) -> list[Comparison]:
    """State the features that best separate each cluster from its nearest, ranked by AUC.

    Where the first statement is as true of another nearby cluster, the second is against that one.

    Parameters
    ----------
    summaries : ClusterSummaries
    channels : sequence of int
    neighbours : array of shape (n_clusters, n_clusters - 1)
        From ``rank_nearest_clusters``.
    comovement : Comovement or None
        A difference in correlation holds for most clusters alike, so it is stated last, unless no
        feature separates the cluster well.

    Returns
    -------
    list of Comparison
        With up to three statements for each cluster.
    """
    families = [
        (channel, family)
        for channel in channels
        for family in iter_feature_families(summaries, channel)
    ]
    nearest = dict(enumerate(neighbours[:, 0].tolist()))
    rankings = _rank_candidates(summaries, families, nearest)
    rivals = {
        cluster: rival
        for cluster, ranked in rankings.items()
        if ranked
        and summaries.n_clusters <= _MAX_DISTINGUISHED_CLUSTERS
        and (rival := _find_rival(summaries, ranked[0], neighbours[cluster])) is not None
    }
    rival_rankings, comparisons = _rank_candidates(summaries, families, rivals), []
    for cluster, ranked in rankings.items():
        complementary = [
            candidate
            for candidate in ranked[1:]
            if candidate.auc >= _STRONG_AUC
            and (candidate.channel, candidate.family.kind)
            != (ranked[0].channel, ranked[0].family.kind)
        ]
        complementary.sort(key=lambda candidate: candidate.family.kind != "span")
        selected = [*ranked[:1], *(rival_rankings.get(cluster) or complementary)[:1]]
        statements = [_describe_candidate(summaries, candidate) for candidate in selected]
        other, label = nearest[cluster], summaries.format_label(nearest[cluster])
        if comovement and (fact := describe_comovement(comovement, cluster, other, label)):
            index = len(statements) if ranked and ranked[0].auc >= _STRONG_AUC else 0
            statements.insert(index, _make_statement(summaries, comovement.channel, fact))
        fallback = Statement("", f"No level, timing or texture tells it from {label}", "")
        rest_auc = _compute_rest_auc(summaries, cluster, ranked[0]) if ranked else 0.5
        comparisons.append(Comparison(statements or [fallback], rest_auc))
    return comparisons


def compare_with_rest(
    summaries: ClusterSummaries, channels: Sequence[int], cluster: int
) -> list[Statement]:
    """State a cluster's one-versus-rest facts, taken round-robin from ``channels``."""
    result, is_member = summaries.result, summaries.sample_labels == cluster
    weights = (summaries.cluster_sizes / summaries.sample_counts)[summaries.sample_labels]
    ranked: list[tuple[int, Statement]] = []
    for channel in channels:
        facts: list[Fact] = []
        for aggregation in sorted(summaries.aggregations, key=lambda view: bool(view.cycle)):
            statistics = summaries.get_statistics(channel, aggregation)
            contrast = ClusterContrast(statistics, is_member, weights, aggregation.timeline)
            view_facts = list(contrast.describe_extremum_times())
            if not aggregation.cycle:
                if constant := next(contrast.describe_constant(), None):
                    facts.append(Fact(constant.claim + aggregation.suffix, constant.evidence))
                    break
                if result.folding:  # The model compared folded cycles, not dates.
                    continue
                view_facts += contrast.describe_trend(channel not in result.by_shape)
                view_facts += contrast.describe_period()
            facts += [Fact(claim + aggregation.suffix, evidence) for claim, evidence in view_facts]
        ranked += enumerate(_make_statement(summaries, channel, fact) for fact in facts)
    return [statement for _, statement in sorted(ranked, key=lambda pair: pair[0])[:_MAX_FACTS]]


def _rank_candidates(
    summaries: ClusterSummaries,
    families: Sequence[tuple[int, FeatureFamily]],
    others: Mapping[int, int],
) -> dict[int, list[_Candidate]]:
    """Rank the features that separate each cluster in ``others`` from the one that it maps to."""
    rankings: dict[int, list[_Candidate]] = {cluster: [] for cluster in others}
    for channel, family in families if others else ():
        for cluster, candidate in _score_features(summaries, channel, family, others):
            rankings[cluster].append(candidate)
    for cluster, ranked in rankings.items():
        ranked.sort(key=lambda candidate: -candidate.score)
        if 2 < summaries.n_clusters <= _MAX_DISTINGUISHED_CLUSTERS:
            ranked[:_N_FINALISTS] = sorted(
                ranked[:_N_FINALISTS],
                key=lambda candidate: (
                    -candidate.score
                    - _REST_WEIGHT * _compute_rest_auc(summaries, cluster, candidate)
                ),
            )
    return rankings


def _get_signed_values(candidate: _Candidate) -> Array:
    """Return a feature's values, negated if the cluster's are the lower ones."""
    values = candidate.family.values[:, candidate.difference.feature]
    return values if candidate.difference.is_greater else -values


def _compute_rest_auc(summaries: ClusterSummaries, cluster: int, candidate: _Candidate) -> float:
    values, is_member = _get_signed_values(candidate), summaries.sample_labels == cluster
    return _compute_auc(values[is_member], values[~is_member])


def _find_rival(
    summaries: ClusterSummaries, candidate: _Candidate, neighbours: Array
) -> int | None:
    """Find the closest other cluster of which a statement against the nearest is about as true."""
    values, slices = _get_signed_values(candidate), summaries.cluster_slices
    for other in neighbours[1:_MAX_RIVAL_RANK].tolist():
        auc = _compute_auc(values[slices[other]], values[slices[neighbours[0]]])
        if auc >= min(candidate.auc, _STRONG_AUC):
            return int(other)
    return None


def _describe_candidate(summaries: ClusterSummaries, candidate: _Candidate) -> Statement:
    claim, medians = candidate.family.describe(candidate.difference)
    qualifier = "" if candidate.auc >= _STRONG_AUC else "only "
    evidence = f"typically {medians}; true of {qualifier}{format_percent(candidate.auc)} of pairs"
    return _make_statement(summaries, candidate.channel, Fact(claim, evidence))


def _score_features(
    summaries: ClusterSummaries, channel: int, family: FeatureFamily, others: Mapping[int, int]
) -> Iterator[tuple[int, _Candidate]]:
    """Shortlist each cluster's features by their quartiles, then score those by AUC."""
    slices, values = summaries.cluster_slices, family.values
    nearest = np.array([others.get(cluster, cluster) for cluster in range(len(slices))])
    is_defined = (values == values) & (True if family.is_covered is None else family.is_covered)
    defined_counts = np.add.reduceat(is_defined, [rows.start for rows in slices], dtype=int)
    is_usable = defined_counts >= _MIN_COVERAGE * summaries.sample_counts[:, None]
    if not (is_usable := is_usable & is_usable[nearest]).any():
        return
    quartiles = [compute_quantiles(values[rows], [0.25, 0.5, 0.75]) for rows in slices]
    low, medians, high = np.stack(quartiles, 1)
    distances = np.where(is_usable, abs(medians - medians[nearest]), 0)
    # Among features that separate equally well, this term favours the largest distance.
    regulariser = 0.3 * distances.max(axis=1, keepdims=True) + 1e-300
    separation = np.nan_to_num(distances / (high - low + (high - low)[nearest] + regulariser))
    # The relative thresholds exclude rounding error.
    min_distance = np.maximum(1e-9 * abs(medians), max(1e-5 * family.scale, family.min_difference))
    is_large = distances > min_distance
    if family.min_ratio:
        is_large &= distances >= (family.min_ratio - 1) * np.minimum(medians, medians[nearest])
    separation *= is_large * np.power(family.priority, 4)
    shortlists = np.argsort(-separation, axis=1, kind="stable")[:, :_SHORTLIST_SIZE]

    priorities = np.broadcast_to(family.priority, values.shape[1])
    for cluster, other in others.items():
        rows, other_rows, label = slices[cluster], slices[other], summaries.format_label(other)
        for feature in shortlists[cluster][separation[cluster, shortlists[cluster]] > 0]:
            median, other_median = medians[[cluster, other], feature].tolist()
            sign = 1 if median > other_median else -1
            aucs = [
                _compute_auc(sign * table[rows, feature], sign * table[other_rows, feature])
                for table in (values, family.model_values)
                if table is not None
            ]
            distance = distances[cluster, feature]
            effect_size = np.tanh(distance / (2 * family.scale)) if family.scale else 0.5
            saturated_auc = min(aucs) - 0.7 * max(min(aucs) - _SATURATION_AUC, 0)
            score = (saturated_auc - 0.5 + _EFFECT_SIZE_WEIGHT * effect_size) * priorities[feature]
            if aucs[0] > 0.5:
                difference = Difference(feature, median, other_median, label)
                yield cluster, _Candidate(score, aucs[0], channel, family, difference)


def _compute_auc(first: Array, second: Array) -> float:
    """Return the fraction of pairs with ``first > second``, ignoring NaN. Ties count as 0."""
    first, second = first[first == first], np.sort(second[second == second])
    return float(np.searchsorted(second, first).sum() / max(len(first) * len(second), 1))


def _make_statement(summaries: ClusterSummaries, channel: int, fact: Fact) -> Statement:
    name = get_channel_name(summaries.data, channel) if summaries.n_channels > 1 else ""
    return Statement(name, *fact)
