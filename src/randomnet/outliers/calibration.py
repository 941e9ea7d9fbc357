"""From leave-one-out anomalies to tail probabilities, one score, and a conformal threshold."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from randomnet._typing import Float32Array, Float64Array
from randomnet.features.components import N_VIEW_COMPONENTS
from randomnet.outliers.anomaly_kernels import EXCURSION, FEATURE_DISTANCE, FIRST_PROFILE
from randomnet.outliers.masking import MAX_RARE_FRACTION
from randomnet.outliers.summaries import SPIKE
from randomnet.series.statistics import compute_median

# Added to the distance from the median to the 0.9 quantile, which a small or uniform sample
# underestimates. Sound series have spikes and runs by chance, so their tails are longer.
PRIOR_SPREAD = 0.15
EVENT_PRIOR_SPREAD = 0.7
# In the mean, level and scale have this weight, and a profile and the features have the weight 1.
MOMENT_WEIGHT = 0.3
MAXIMUM_WEIGHT = 0.07
# The false alarm rate that the threshold is set for, and the threshold's bounds.
FALSE_ALARM_RATE = 0.02
MIN_THRESHOLD, MAX_THRESHOLD = 3.0, 9.0
MIN_GAP_RATIO = 1.5


class Rule(Protocol):
    def combine_anomalies(self, log_ratios: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Score series from the logarithms of their anomalies over the median anomalies.

        Parameters
        ----------
        log_ratios : ndarray of shape (n_series, n_channels, n_types)

        Returns
        -------
        scores : ndarray of shape (n_series,)
        contributions : ndarray of shape (n_series, n_channels, n_types)
            What each anomaly adds to the score if it is the largest.
        """


@dataclass(frozen=True)
class TailRule:
    """Combines tail probabilities by the methods of Fisher (mean) and Tippett (maximum).

    Squared anomalies are modelled as Laplace distributed around their median. Unlike a rank, that
    extrapolates beyond the training series.
    """

    scales: Float64Array  # (n_channels, n_types), as is the next.
    mean_weights: Float64Array
    max_weight: float

    def combine_anomalies(self, log_ratios: Float64Array) -> tuple[Float64Array, Float64Array]:
        excesses = np.expm1(2 * log_ratios) / self.scales
        # Minus the logarithm of the tail probability.
        surprisals = np.maximum(excesses, 0) - np.log1p(-np.exp(np.minimum(excesses, 0)) / 2)
        scores = (surprisals * self.mean_weights).reshape(len(surprisals), -1).sum(axis=1)
        scores += self.max_weight * surprisals.max(axis=(1, 2))
        return scores, self.max_weight * excesses


def fit_tail_rule(log_ratios: Float64Array) -> TailRule:
    """Fit the rule to the landmarks' leave-one-out ``log_ratios``. Their median score is 1."""
    n_series, n_channels, n_types = log_ratios.shape
    weights = np.zeros((n_channels, n_types))
    weights[:, :SPIKE], weights[:, FIRST_PROFILE:EXCURSION] = MOMENT_WEIGHT, 1
    weights[:, FEATURE_DISTANCE] = 1
    priors = np.full(n_types, PRIOR_SPREAD)
    priors[SPIKE:FIRST_PROFILE] = EVENT_PRIOR_SPREAD
    # The features combine all channels, so their distance is stored only in channel 0.
    weights[0, FEATURE_DISTANCE], weights[1:, FEATURE_DISTANCE] = n_channels, 0
    # Components that are fitted to few series separate those more than they separate new series.
    weights[0, FEATURE_DISTANCE] *= n_series / (n_series + N_VIEW_COMPONENTS / 2)
    # The rank is rounded down, to avoid interpolating with a gross outlier.
    rank = int(0.9 * (n_series - 1))
    spreads = np.maximum(np.partition(log_ratios, rank, axis=0)[rank], 0) + priors
    # The square doubles the spread, over which the tail probability falls from 0.5 to 0.1.
    rule = TailRule(2 * spreads / math.log(5), weights / weights.sum(), MAXIMUM_WEIGHT)
    median = compute_median(rule.combine_anomalies(log_ratios)[0])
    return replace(
        rule, mean_weights=rule.mean_weights / median, max_weight=MAXIMUM_WEIGHT / median
    )


def compute_threshold(scores: Float32Array) -> float:
    """Return the conformal quantile of leave-one-out ``scores``, or the largest if they are few.

    Scores above ``MAX_THRESHOLD`` are faults among the training series, and do not raise it. Nor
    does a rare group of high scores that a gap separates from the rest.
    """
    inlier_scores = np.sort(scores[scores <= MAX_THRESHOLD])
    starts = np.arange(
        len(inlier_scores) - int(MAX_RARE_FRACTION * len(scores)), len(inlier_scores) - 5
    )
    starts = starts[starts > 0]
    if len(starts := starts[inlier_scores[starts] > MIN_GAP_RATIO * inlier_scores[starts - 1]]):
        inlier_scores = inlier_scores[: starts[0]]
    rank = math.ceil((len(inlier_scores) + 1) * (1 - FALSE_ALARM_RATE))
    return max(float(inlier_scores[:rank][-1]), MIN_THRESHOLD)
