"""The movement similarity: compares the series' changes after removing their common factor."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Float64Array
from randomnet.features.components import StepComponents, fit_step_components
from randomnet.features.signals import (
    compute_smoothed_differences,
    downsample_mean,
    remove_common_factor,
)
from randomnet.preprocessing.preprocessor import ArtefactFilter, Matching, Preprocessor
from randomnet.series.calendar import DAY, WEEK
from randomnet.series.cycles import find_cycle
from randomnet.series.statistics import compute_nanmean, count_values
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import MAX_Z_SCORE, EncodedSeries, FittedEncoder
from randomnet.similarity.timing import TIMING_NORM_SATURATION

# Longer series are downsampled to this many values, which bounds the size of the model.
MAX_SERIES_VALUES = 32_768
# As TIMING_NORM_SATURATION. This small value retains little more than the features' direction.
MOVEMENT_NORM_SATURATION = 0.5
# The decay per step in the exponential smoothing of changes, which tolerates small lags.
CHANGE_DECAY = 0.65
# The change across a gap of up to this many steps is distributed evenly over them.
MAX_INTERPOLATED_GAP = 4
# Changes are logarithmic unless more than this fraction of the values is negative: a few negative
# values among counts are corrections.
MAX_NEGATIVE_FRACTION = 0.01
# This fraction of a series' mean is added before taking the logarithm, because of zeros.
LOG_OFFSET = 0.1
# Changes with a cycle of this strength are assumed to recur in other periods.
MIN_CHANGE_CYCLE_STRENGTH = 0.15


@dataclass(frozen=True)
class ChangeExtractor:
    """Computes exponentially smoothed first differences of raw values, with NaN in long gaps."""

    artefact_filter: ArtefactFilter
    n_steps: int
    is_logarithmic: BoolArray  # Per channel, whether the logarithm is differenced,
    log_offset: float  # after adding this fraction of the series' mean.
    scales: Float64Array | None  # Per channel, if amplitudes are kept. None z-normalises instead.
    decay: float
    max_gap: int
    max_z_score: float

    def transform(self, values: NDArray[Any]) -> Float32Array:
        values = downsample_mean(self.artefact_filter.transform(values), self.n_steps)
        minima = np.fmin.reduce(values, axis=2, keepdims=True).astype(float)
        # In float64 until the offset is removed: float32 would lose small changes.
        shifted = values - minima
        if self.scales is not None:
            return compute_smoothed_differences(
                shifted / self.scales[:, None], self.decay, self.max_gap, 0
            )
        shifted_means = compute_nanmean(shifted)[..., None]
        # A new series may be negative although the training series were not.
        baselines = np.maximum(minima, 0) * (1 + self.log_offset) + self.log_offset * shifted_means
        is_logarithmic = self.is_logarithmic[:, None]
        divisors = np.where(is_logarithmic, baselines, shifted_means) + 1e-300
        series = np.divide(shifted, divisors, out=np.empty(values.shape, np.float32))
        np.log1p(series, out=series, where=True if is_logarithmic.all() else is_logarithmic)
        return compute_smoothed_differences(series, self.decay, self.max_gap, self.max_z_score)


@dataclass(frozen=True)
class MovementEncoder:
    change_extractor: ChangeExtractor
    common_factor: Float32Array  # (n_channels, n_steps): the mean of the landmarks' changes.
    components: StepComponents
    min_values: int
    is_ragged: bool
    requires_same_dates: bool

    @property
    def by_shape(self) -> BoolArray:
        return np.full(len(self.common_factor), self.change_extractor.scales is None)

    @property
    def matching(self) -> Matching:
        if self.requires_same_dates:
            return Matching.SAME_DATES
        return Matching.PADDED if self.is_ragged else Matching.STEPS

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        residuals = remove_common_factor(
            self.change_extractor.transform(values), self.common_factor
        )
        usable = count_values(values == values) >= self.min_values
        return EncodedSeries(self.components.transform(residuals), usable)


def fit_movement(
    preprocessor: Preprocessor,
    extractor: ChangeExtractor,
    changes: Float32Array,
    removes_factor: bool,
    rng: np.random.Generator,
) -> FittedEncoder:
    """Fit principal components on the changes, or on their residuals from a one-factor model.

    Parameters
    ----------
    preprocessor : Preprocessor
        Fitted on the landmarks. Its imputation is not used, because imputed changes would correlate
        a series with the templates.
    extractor : ChangeExtractor
    changes : array of shape (n_landmarks, n_channels, n_steps)
        The landmarks in random order, transformed by ``extractor``.
    removes_factor : bool
        Whether to subtract each series' multiple of the mean change.
    rng : numpy.random.Generator

    Returns
    -------
    FittedEncoder
        Its curves are the residuals. See also :func:`restrict_to_training_dates`.
    """
    if removes_factor:
        residuals, common_factor = fit_common_factor(changes.copy())
    else:
        common_factor = np.zeros(changes.shape[1:], np.float32)
        residuals = remove_common_factor(changes.copy(), common_factor)
    saturation = MOVEMENT_NORM_SATURATION if extractor.scales is None else TIMING_NORM_SATURATION
    components = fit_step_components(residuals, saturation, rng)
    encoder = MovementEncoder(
        extractor,
        common_factor,
        components,
        preprocessor.min_values,
        preprocessor.is_ragged,
        requires_same_dates=False,
    )
    features = components.transform(residuals)
    return FittedEncoder(encoder, features, residuals, (features.shape[1],))


def fit_change_extractor(
    preprocessor: Preprocessor, values: NDArray[Any], scaling: str
) -> ChangeExtractor:
    """Choose between logarithmic and linear changes for each channel of ``values``."""
    negative_counts = np.array([np.count_nonzero(channel < 0) for channel in values.swapaxes(0, 1)])
    return ChangeExtractor(
        preprocessor.artefact_filter,
        n_steps=max(MAX_SERIES_VALUES // values.shape[1], 64),
        is_logarithmic=negative_counts / values[:, 0].size <= MAX_NEGATIVE_FRACTION,
        log_offset=LOG_OFFSET,
        scales=preprocessor.scaling.scale if scaling == "level" else None,
        decay=CHANGE_DECAY,
        max_gap=MAX_INTERPOLATED_GAP,
        max_z_score=MAX_Z_SCORE,
    )


def fit_common_factor(changes: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Regress out the mean over series, in place. Return the residuals and that mean."""
    common_factor = np.nan_to_num(compute_nanmean(changes, axis=0)).astype(np.float32)
    return remove_common_factor(changes, common_factor), common_factor


def restrict_to_training_dates(
    fitted: FittedEncoder, values: NDArray[Any], axis: TimeAxis
) -> FittedEncoder:
    """Make a movement encoder reject other periods if the changes are aperiodic, as for prices."""
    assert isinstance(fitted.encoder, MovementEncoder)
    # A single day or week is probably one of many.
    if not axis.is_dated or (axis.step < DAY and axis.span < 2 * WEEK):
        return fitted
    cycle = find_cycle(np.diff(values[:64].astype(float)), axis.take_steps(slice(1, None)), 2)
    is_aperiodic = cycle is None or cycle.strength < MIN_CHANGE_CYCLE_STRENGTH
    return fitted._replace(encoder=replace(fitted.encoder, requires_same_dates=is_aperiodic))
