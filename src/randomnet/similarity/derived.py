"""Views of derived series: a counter's increments, and a product's values while it is on sale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray
from randomnet.preprocessing.preprocessor import Matching, fit_preprocessor
from randomnet.series.counters import compute_increments, detect_counters
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import EncodedSeries, Encoder, FittedEncoder
from randomnet.similarity.timing import fit_timing

_DETECTION_SAMPLE_SIZE = 64


@dataclass(frozen=True)
class DerivedEncoder:
    derivation: str  # "increments" or "active"
    inner_encoder: Encoder

    @property
    def by_shape(self) -> BoolArray:
        return self.inner_encoder.by_shape

    @property
    def matching(self) -> Matching:
        return self.inner_encoder.matching

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        return self.inner_encoder.transform(_derive_series(values, self.derivation), axis)


def list_derivations(values: NDArray[Any]) -> list[str]:
    """Return the derivations that apply to landmarks of shape (n_series, n_channels, n_steps)."""
    sample = values[:_DETECTION_SAMPLE_SIZE]
    if sample.shape[2] < 8:
        return []
    applies = {
        "increments": detect_counters(sample).all(),
        "active": (sample[..., [0, -1]] == 0).any() and _find_inactive_steps(sample).mean() > 0.03,
    }
    return [name for name in applies if applies[name]]


def fit_derived(
    values: NDArray[Any], derivation: str, scaling: str, rng: np.random.Generator
) -> FittedEncoder:
    """Fit the timing of the series that ``derivation`` makes from the raw landmarks."""
    derived, is_normalised = _derive_series(values, derivation), scaling != "level"
    # With times, so that series that end early are not stretched.
    steps = TimeAxis(derived.shape[2], np.arange(derived.shape[2]).astype("m8[s]"))
    preprocessor = fit_preprocessor(derived, steps, "shape" if is_normalised else "level")
    fitted = fit_timing(preprocessor, preprocessor.transform(derived).series, is_normalised, rng)
    return fitted._replace(encoder=DerivedEncoder(derivation, fitted.encoder))


def _derive_series(values: NDArray[Any], derivation: str) -> NDArray[Any]:
    if derivation == "increments":
        return compute_increments(values.astype(float))
    return np.where(_find_inactive_steps(values)[:, None], np.nan, values)


def _find_inactive_steps(values: NDArray[Any]) -> BoolArray:
    """Mark zeros at either end that last over twice as long as any run of zeros in between."""
    is_active, steps = ((values != 0) & (values == values)).any(axis=1), np.arange(values.shape[2])
    first, n_trailing = (
        is_active.argmax(axis=1)[:, None],
        is_active[:, ::-1].argmax(axis=1)[:, None],
    )
    previous = np.maximum.accumulate(np.where(is_active, steps, first), axis=1)
    is_after = steps >= len(steps) - n_trailing
    limit = 2 * np.where(is_after, 0, steps - previous).max(axis=1, keepdims=True) + 1
    is_inactive = ((steps < first) & (first > limit)) | (is_after & (n_trailing > limit))
    # One sale, or a few, is no period on sale.
    return np.asarray(is_inactive & (is_active.sum(axis=1, keepdims=True) > 3))
