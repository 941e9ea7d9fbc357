"""The scorer of proposals, which selects the window length, the view and the number of regimes.

It is an ensemble of small neural networks, fitted offline by benchmarks/fit_regime_scorer.py.
"""

import math
from functools import cache
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple

import numpy as np

from randomnet._typing import Float32Array, Float64Array
from randomnet.clustering.scorer import Ensemble
from randomnet.regimes import tuning
from randomnet.regimes.autocorrelation import compute_autocorrelation_z_score
from randomnet.regimes.encoding import STATISTICS
from randomnet.regimes.indices import PairIndices
from randomnet.regimes.labels import (
    compute_adjusted_rand_indices,
    compute_class_means,
    make_labels_consecutive,
)
from randomnet.regimes.proposals import Proposal
from randomnet.regimes.views import VIEWS
from randomnet.regimes.window_features import WindowFeatures

SCORER_PATH = Path(__file__).with_name("scorer.npz")
# Proposals are compared on at most this many windows.
_MAX_COMPARED_WINDOWS = 256


class LengthProposals(NamedTuple):
    """The proposals of one window length, and the result of ``compute_indices`` for them."""

    windows: WindowFeatures
    proposals: list[Proposal]
    indices: list[list[float]]


class RegimeScorer(NamedTuple):
    ensemble: Ensemble
    input_bounds: Float32Array  # (2, n_inputs): inputs are clipped to the range seen in training.

    def score_proposals(self, inputs: Float32Array) -> Float32Array:
        """Predict each proposal's advantage in ARI over a single regime, which scores 0."""
        return self.ensemble.predict(inputs.clip(*self.input_bounds))[:, 0]


@cache
def load_scorer(path: Path = SCORER_PATH) -> RegimeScorer:
    with np.load(path) as arrays:
        ensemble = Ensemble(*(arrays[field] for field in Ensemble._fields))
        return RegimeScorer(ensemble, arrays["input_bounds"])


def build_scorer_inputs(
    lengths: list[LengthProposals], period: int, is_k_given: bool
) -> Float32Array:
    """Extend each proposal's indices by its relation to the others and to the recording.

    Parameters
    ----------
    lengths : list of LengthProposals
        From the shortest window to the longest, with at least one proposal in all.
    period : int
        The recording's strongest period in steps, or 0.
    is_k_given : bool

    Returns
    -------
    inputs : array of shape (n_proposals, n_inputs)
    """
    proposals = [proposal for length in lengths for proposal in length.proposals]
    indices = np.array([row for length in lengths for row in length.indices])
    counts = np.array([proposal.n_regimes for proposal in proposals])
    views = np.array([VIEWS.index(proposal.view) for proposal in proposals])
    sizes = [len(length.proposals) for length in lengths]
    length_indices = np.repeat(np.arange(len(lengths)), sizes)

    agreement = _compare_proposals(lengths)
    np.fill_diagonal(agreement, 0)
    is_other_length = length_indices[:, None] != length_indices
    has_same_k, has_same_view = counts[:, None] == counts, views[:, None] == views
    supports = [
        (agreement * mask).max(axis=1)
        for mask in (is_other_length & has_same_k, is_other_length, ~has_same_view)
    ]
    by_length = np.maximum.reduceat(agreement * has_same_k, np.unique(length_indices, True)[1], 1)
    total_support = (by_length.clip(0) ** 2).sum(axis=1)

    # A coarse split of high contrast looks good on its own, so it is shown the next finer one.
    pair_indices = np.c_[indices[:, : len(PairIndices._fields)], supports[0]]
    has_finer = (np.diff(counts, prepend=0) < 0) & (np.diff(views, prepend=-1) == 0)
    has_finer &= np.diff(length_indices, prepend=-1) == 0
    finer = np.roll(pair_indices, 1, axis=0) * has_finer[:, None]
    # The separation, discounted if the switches are gradual or no other length agrees.
    columns = dict(zip(PairIndices._fields, indices.T, strict=False))
    contrast = columns["min_separation"].clip(0) * columns["min_abruptness"].clip(0, 1) ** 2
    contrast *= 1 + supports[0].clip(0)
    best_contrasts = [
        (contrast * mask).max(axis=1) for mask in (counts[:, None] < counts, has_same_k)
    ]

    z_scores = np.arcsinh([compute_autocorrelation_z_score(length.windows) for length in lengths])
    shortest = lengths[0].windows
    length_features = np.array([
        [
            math.log(len(windows.points)),
            math.log(windows.encoder.window),
            np.clip(math.log(windows.encoder.window / period), -3, 3) if period else 0,
            period > 0,
            math.log(len(windows.step_scores) / len(STATISTICS)),
            windows.step_scores.max(),
            shortest.step_scores.max(),
            math.asinh(10 * windows.autocovariance),
            windows.is_slope_dominated,
            z_score,
            z_scores.max(),
            is_k_given,
        ]
        for (windows, *_), z_score in zip(lengths, z_scores, strict=True)
    ])  # fmt: skip
    step_variances = [_explain_step_variance(length, shortest) for length in lengths]
    return np.column_stack([
        indices, np.eye(len(VIEWS))[views], *supports, total_support, agreement.mean(axis=1), finer,
        has_finer, contrast, *best_contrasts, np.full(len(contrast), contrast.max()),
        np.concatenate(step_variances), length_features[length_indices],
    ]).astype(np.float32)  # fmt: skip


def _compare_proposals(lengths: list[LengthProposals]) -> Float64Array:
    """Return the ARI of each pair of proposals, over the steps that both cover."""
    lengths = [length for length in lengths if length.proposals]
    labels = [np.array([proposal.labels for proposal in length.proposals]) for length in lengths]
    edges = np.cumsum([0, *map(len, labels)])
    agreement = np.zeros((edges[-1], edges[-1]))
    for shorter, longer in combinations_with_replacement(range(len(lengths)), 2):
        midpoints = lengths[shorter].windows.grid.midpoints
        rows = np.arange(0, len(midpoints), -(-len(midpoints) // _MAX_COMPARED_WINDOWS))
        nearest, is_covered = lengths[longer].windows.grid.find_nearest_windows(midpoints[rows])
        block = compute_adjusted_rand_indices(
            labels[shorter][:, rows[is_covered]], labels[longer][:, nearest[is_covered]]
        )
        first, second = (slice(*edges[index : index + 2]) for index in (shorter, longer))
        agreement[first, second], agreement[second, first] = block, block.T
    return agreement


def _explain_step_variance(length: LengthProposals, shortest: WindowFeatures) -> list[float]:
    """Return each proposal's best R² on a statistic of ``shortest``, times its squared step score.

    Long windows smooth such steps, and cannot distinguish them from drift.
    """
    midpoints = shortest.grid.midpoints[:: tuning.HOPS_PER_WINDOW]
    nearest, is_covered = length.windows.grid.find_nearest_windows(midpoints)
    if not is_covered.any():
        return [0.0] * len(length.proposals)
    statistics = shortest.statistics[:: tuning.HOPS_PER_WINDOW][is_covered]
    statistics -= statistics.mean(axis=0)
    weights, nearest = (
        shortest.step_scores**2 / ((statistics**2).sum(axis=0) + 1e-12),
        nearest[is_covered],
    )
    explained = []
    for proposal in length.proposals:
        means, sizes = compute_class_means(
            statistics, make_labels_consecutive(proposal.labels[nearest])
        )
        explained.append(float((sizes @ means**2 * weights).max()))
    return explained
