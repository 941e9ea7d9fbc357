"""Proposals: candidate labellings of the windows of one length, from many regimes down to two."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float64Array, Int64Array
from randomnet.clustering.kmeans import fit_kmeans
from randomnet.regimes import tuning
from randomnet.regimes.decoding import (
    compute_centre_costs,
    decode_labels,
    remove_transition_segments,
)
from randomnet.regimes.discriminant import LabelRegression, compute_interior_means
from randomnet.regimes.labels import (
    compute_class_means,
    compute_rolling_sums,
    count_label_pairs,
    find_segment_starts,
    make_labels_consecutive,
)
from randomnet.regimes.recordings import WindowGrid
from randomnet.regimes.views import (
    View,
    compute_statistic_weights,
    extract_slow_features,
    scale_to_noise,
)
from randomnet.regimes.window_features import WindowFeatures

_HOPS = tuning.HOPS_PER_WINDOW
_SWITCH_COST = tuning.PROPOSAL_SWITCH_COST * _HOPS


class Proposal(NamedTuple):
    """A candidate labelling of the windows of one length."""

    windows: WindowFeatures
    view: View
    labels: Int64Array  # Consecutive, of at least two regimes.
    costs: Float64Array  # (n_windows, n_regimes), under the view's discriminant.
    switch_cost: float
    # The fraction of the pairs of regimes that the discriminant separates better than chance.
    above_chance: float = 1.0

    @property
    def n_regimes(self) -> int:
        return int(self.costs.shape[1])


def generate_proposals(
    windows: WindowFeatures, n_regimes: int | None, rng: np.random.Generator
) -> list[Proposal]:
    """Cluster the windows in each view.

    Parameters
    ----------
    windows : WindowFeatures
    n_regimes : int or None
        The required number of regimes. None accepts any number.
    rng : numpy.random.Generator

    Returns
    -------
    list of Proposal
        Within a view, from the most regimes to the fewest.
    """
    if n_regimes == 1:
        return []
    proposals = _generate_statistic_proposals(windows, "slopes", n_regimes, rng)
    if n_regimes or not windows.is_slope_dominated:
        proposals += _generate_statistic_proposals(windows, "steps", n_regimes, rng)
        if windows.encoder.filters:
            proposals += _generate_slow_feature_proposals(windows, n_regimes, rng)
    if n_regimes:
        proposals += _generate_kmeans_proposals(windows, n_regimes, rng)
    return proposals


def _generate_slow_feature_proposals(
    windows: WindowFeatures, n_regimes: int | None, rng: np.random.Generator
) -> list[Proposal]:
    """Agglomerate the slow features, and refine each labelling by held-out regression."""
    points, grid = extract_slow_features(windows), windows.grid
    smoothed = compute_rolling_sums(points, _HOPS)
    seeds = fit_kmeans(smoothed, min(_count_seeds(n_regimes), len(points)), rng, n_starts=1)[0]
    centres = compute_class_means(points, make_labels_consecutive(seeds))[0]
    # A high switch cost leaves too few regimes if n_regimes exceeds the well-separated ones.
    for switch_cost in (_SWITCH_COST, _SWITCH_COST / 8) if n_regimes else (_SWITCH_COST,):
        labellings = _iter_labellings(points, grid, centres, switch_cost, is_robust=False)
        if selected := _select_labellings(windows, labellings, n_regimes):
            break
    else:
        return []
    regression, switch_cost, proposals = LabelRegression(windows), tuning.SWITCH_COST * _HOPS, []
    for labels in selected:
        held_out = regression.predict_held_out(labels)
        refined = decode_labels(held_out.costs, grid.run_indices, switch_cost)
        refined = make_labels_consecutive(refined)
        if refined.max() == labels.max() and (refined != labels).any():
            labels, held_out = refined, regression.predict_held_out(refined)
        above_chance = held_out.is_above_chance.sum() / (labels.max() * (labels.max() + 1))
        proposals.append(
            Proposal(windows, "slow", labels, held_out.costs, switch_cost, above_chance)
        )
    return proposals


def _generate_statistic_proposals(
    windows: WindowFeatures, view: View, n_regimes: int | None, rng: np.random.Generator
) -> list[Proposal]:
    """Agglomerate weighted statistics, whose regimes may be any distance apart."""
    weights = compute_statistic_weights(windows, view)
    if not weights.any():
        return []
    points = (windows.statistics * scale_to_noise(windows, weights)).compress(weights > 0, axis=1)
    # Windows that span a large switch would take all the seeds, so each block gives its steadiest.
    block_size = min(max(len(points) // 48, 1), 2 * _HOPS)
    changes = compute_rolling_sums((np.diff(points, axis=0) ** 2).sum(axis=1)[:, None], 2)
    blocks = changes[: len(changes) // block_size * block_size].reshape(-1, block_size)
    steady = points[blocks.argmin(axis=1) + block_size * np.arange(len(blocks))]
    centres = fit_kmeans(steady, min(_count_seeds(n_regimes), len(steady)), rng, n_starts=1)[1]
    labellings = _iter_labellings(points, windows.grid, centres, _SWITCH_COST, is_robust=True)
    return [
        _make_centroid_proposal(windows, view, points, labels, _SWITCH_COST)
        for labels in _select_labellings(windows, labellings, n_regimes)
    ]


def _generate_kmeans_proposals(
    windows: WindowFeatures, n_regimes: int, rng: np.random.Generator
) -> list[Proposal]:
    """Run k-means on the plain statistics, and smooth it by each switch cost that keeps k."""
    points = windows.statistics * scale_to_noise(
        windows, compute_statistic_weights(windows, "plain")
    )
    if len(points) < n_regimes:
        return []
    costs = compute_centre_costs(points, fit_kmeans(points, n_regimes, rng, n_starts=3)[1])
    proposals: list[Proposal] = []
    for switch_cost in _SWITCH_COST * np.array([8, 1, 1 / 8, 1 / 512]):
        labels = decode_labels(costs, windows.grid.run_indices, switch_cost, tuning.MAX_COST)
        if np.count_nonzero(np.bincount(labels)) == n_regimes:
            proposals.append(_make_centroid_proposal(windows, "plain", points, labels, switch_cost))
        if proposals and switch_cost <= _SWITCH_COST:
            break
    return proposals


def _make_centroid_proposal(
    windows: WindowFeatures, view: View, points: Float64Array, labels: Int64Array,
    switch_cost: float,
) -> Proposal:  # fmt: skip
    costs = compute_centre_costs(points, compute_interior_means(points, labels))
    return Proposal(windows, view, labels, costs, float(switch_cost))


def _count_seeds(n_regimes: int | None) -> int:
    return max(tuning.MAX_AUTO_REGIMES, (n_regimes or 0) + 4)


def _iter_labellings(
    points: Float64Array, grid: WindowGrid, centres: Float64Array, switch_cost: float,
    is_robust: bool,
) -> Iterator[Int64Array]:  # fmt: skip
    """Alternate Viterbi decoding with merging two regimes.

    With ``is_robust``, spikes force no switch and windows that span a switch move no centre.
    """
    max_cost = tuning.MAX_COST if is_robust else np.inf

    def compute_centres(labels: Int64Array) -> Float64Array:
        if is_robust:
            return compute_interior_means(points, labels)
        return compute_class_means(points, labels)[0]

    while len(centres) > 1:
        for _ in range(2):
            costs = compute_centre_costs(points, centres)
            labels = decode_labels(costs, grid.run_indices, switch_cost, max_cost)
            centres = compute_centres(labels := make_labels_consecutive(labels))
        if len(centres) == 1:
            return
        yield labels
        # Ward's merge cost, minus the cost of the switches that the merge removes.
        sizes = np.bincount(labels)
        costs = ((centres[:, None] - centres) ** 2).sum(axis=2) / (1 / sizes[:, None] + 1 / sizes)
        transitions = count_label_pairs(labels[:-1], labels[1:], len(sizes))
        costs -= switch_cost * (transitions + transitions.T)
        np.fill_diagonal(costs, np.inf)
        target, source = divmod(int(costs.argmin()), len(sizes))
        merged = np.where(labels == source, target, labels)
        centres = compute_centres(make_labels_consecutive(merged))


def _select_labellings(
    windows: WindowFeatures, labellings: Iterator[Int64Array], n_regimes: int | None
) -> list[Int64Array]:
    """Return the labelling with ``n_regimes``, or with None those that are not degenerate."""
    if n_regimes:
        labels = next((labels for labels in labellings if labels.max() < n_regimes), None)
        return [labels] if labels is not None and labels.max() + 1 == n_regimes else []
    selected = []
    for labels in labellings:
        labels = remove_transition_segments(labels, windows.grid.run_indices, _HOPS)
        labels = make_labels_consecutive(labels)
        if labels.any() and compute_dwells(labels).min() >= tuning.MIN_DWELL:
            selected.append(labels)
    return selected


def compute_dwells(labels: Int64Array) -> Float64Array:
    """Return each regime's mean segment length, in window lengths."""
    return np.bincount(labels) / np.bincount(labels[find_segment_starts(labels)]) / _HOPS
