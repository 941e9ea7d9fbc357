"""The level similarity: compares each series' mean, standard deviation or roughness."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float64Array
from randomnet.features.components import StepComponents, fit_step_components
from randomnet.preprocessing.preprocessor import (
    ArtefactFilter,
    Matching,
    Preprocessor,
    measure_series,
)
from randomnet.series.statistics import count_values
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import EncodedSeries, FittedEncoder
from randomnet.similarity.timing import TIMING_NORM_SATURATION

# In the order of the result of ``measure_series``.
LEVEL_VIEWS = ("mean", "deviation", "roughness")
# A statistic is ignored unless it varies by this fraction of the series' mean standard deviation.
MIN_RELATIVE_SPREAD = 0.01


@dataclass(frozen=True)
class LevelEncoder:
    """Encodes one statistic of each channel, on a scale that is logarithmic above ``units``."""

    artefact_filter: ArtefactFilter
    statistic: int  # An index into the result of ``measure_series``.
    units: Float64Array  # (n_channels,), as are the next two.
    centres: Float64Array
    gains: Float64Array
    components: StepComponents
    min_values: int
    is_ragged: bool
    is_stretched: bool

    @property
    def by_shape(self) -> BoolArray:
        return np.zeros(len(self.units), bool)

    @property
    def matching(self) -> Matching:
        if self.is_stretched:
            return Matching.STRETCHED
        return Matching.PADDED if self.is_ragged else Matching.STEPS

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        statistics = measure_series(self.artefact_filter.transform(values))[self.statistic]
        scores = np.nan_to_num((np.arcsinh(statistics / self.units) - self.centres) * self.gains)
        usable = count_values(values == values) >= self.min_values
        return EncodedSeries(self.components.transform(scores.astype(np.float32)), usable)


def fit_level(
    preprocessor: Preprocessor,
    statistics: Float64Array,
    statistic: int,
    curves: NDArray[Any],
    rng: np.random.Generator,
) -> FittedEncoder:
    """Fit principal components over the channels on one standardised statistic.

    Parameters
    ----------
    preprocessor : Preprocessor
    statistics : array of shape (3, n_landmarks, n_channels)
        From ``measure_series``, after the preprocessor's artefact filter.
    statistic : int
        0 for the mean, 1 for the standard deviation and 2 for the roughness.
    curves : array of shape (n_landmarks, n_channels, n_steps)
        Passed on to the result.
    rng : numpy.random.Generator

    Returns
    -------
    FittedEncoder
    """
    # The unit is a small series' magnitude or, for a deviation, a tenth of a small deviation.
    sizes = np.nan_to_num(statistics[1] / 10 if statistic else np.hypot(*statistics[:2]))
    units = np.sort(np.where(sizes > 0, sizes, sizes.max(axis=0)), axis=0)[len(sizes) // 10]
    units[units == 0] = 1
    logs = np.arcsinh(statistics[statistic] / units)
    centres, deviations, _ = np.nan_to_num(measure_series(logs.T[None])[:, 0])
    # Series that were normalised beforehand differ in a statistic only by rounding.
    spreads = np.nan_to_num(measure_series(statistics[statistic].T[None])[1, 0])
    is_varying = spreads > MIN_RELATIVE_SPREAD * np.nan_to_num(statistics[1]).mean(axis=0)
    gains = 1 / np.where(is_varying & (deviations > 0), deviations, np.inf)
    centred = np.nan_to_num(logs - centres)
    scores = (centred * gains).astype(np.float32)
    components = fit_step_components(scores, TIMING_NORM_SATURATION, rng)
    encoder = LevelEncoder(
        preprocessor.artefact_filter,
        statistic,
        units,
        centres,
        gains,
        components,
        preprocessor.min_values,
        preprocessor.is_ragged,
        preprocessor.is_stretched,
    )
    features = components.transform(scores)
    return FittedEncoder(encoder, features, curves, (features.shape[1],))
