"""The migration from model format 2, which release 0.2.0 wrote, and that release's outlier rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from randomnet._typing import Float64Array

_RULE_KEYS = ("spreads", "shares", "extreme_shares", "convexity", "offset")


@dataclass(frozen=True)
class WeightedRule:
    """A weighted mean of standardised anomalies, plus their weighted maximum."""

    spreads: Float64Array  # (n_channels, n_types), as are the weights. Infinite if ignored.
    mean_weights: Float64Array
    max_weights: Float64Array
    convexity: float
    offset: float

    def combine_anomalies(self, log_ratios: Float64Array) -> tuple[Float64Array, Float64Array]:
        contributions = np.expm1(self.convexity * log_ratios)
        contributions *= self.max_weights / (self.convexity * self.spreads)
        terms = log_ratios * (self.mean_weights / self.spreads)
        scores = terms.sum(axis=(1, 2)) + contributions.max(axis=(1, 2)) + self.offset
        return np.maximum(scores, 0), contributions


def migrate_content(content: dict[str, Any]) -> dict[str, Any]:
    """Convert a file's content, whose arrays are resolved and whose parts are not yet built."""
    if scorer := content["model"].get("scorer"):
        scorer["rule"] = {"$part": "weighted rule"} | {key: scorer.pop(key) for key in _RULE_KEYS}
    return content
