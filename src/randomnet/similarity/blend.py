"""A weighted blend of similarities: the concatenation of their scaled features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray
from randomnet.preprocessing.preprocessor import Matching
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import EncodedSeries, Encoder, FittedEncoder


@dataclass(frozen=True)
class BlendEncoder:
    """The encoders must take the same time steps and mark the same series as usable."""

    encoders: tuple[Encoder, ...]
    gains: tuple[float, ...]  # The factor for each encoder's features.

    @property
    def by_shape(self) -> BoolArray:
        return np.asarray(np.all([encoder.by_shape for encoder in self.encoders], axis=0))

    @property
    def matching(self) -> Matching:
        matchings = [encoder.matching for encoder in self.encoders]
        return Matching.SAME_DATES if Matching.SAME_DATES in matchings else matchings[0]

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        outputs = [encoder.transform(values, axis) for encoder in self.encoders]
        pairs = zip(outputs, self.gains, strict=True)
        features = np.hstack([output.features * np.float32(gain) for output, gain in pairs])
        return EncodedSeries(features, outputs[0].usable)


def blend_encoders(fits: Sequence[FittedEncoder], weights: Sequence[float]) -> FittedEncoder:
    """Combine encoders that were fitted on the same landmarks.

    Parameters
    ----------
    fits : sequence of FittedEncoder
    weights : sequence of float
        Each encoder's part of the features' mean squared norm is proportional to its weight.

    Returns
    -------
    FittedEncoder
        Its curves are those of the encoder with the largest weight.
    """
    if len(fits) == 1:
        return fits[0]
    squared_norms = [np.vdot(fit.features, fit.features) / len(fit.features) for fit in fits]
    gains = np.sqrt(np.divide(weights, sum(weights)) / np.maximum(squared_norms, 1e-3)).tolist()
    return FittedEncoder(
        BlendEncoder(tuple(fit.encoder for fit in fits), tuple(gains)),
        np.hstack([fit.features * np.float32(gain) for fit, gain in zip(fits, gains, strict=True)]),
        fits[weights.index(max(weights))].curves,
        tuple(width for fit in fits for width in fit.view_widths),
    )
