"""The timing similarity: compares the series' values at the same time steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from randomnet._typing import BoolArray, Float32Array, Int64Array
from randomnet.features.components import StepComponents, fit_step_components
from randomnet.features.signals import downsample_mean, standardise_series
from randomnet.preprocessing.preprocessor import Matching, Preprocessor
from randomnet.series.time_axis import TimeAxis
from randomnet.similarity.base import MAX_Z_SCORE, EncodedSeries, FittedEncoder

# Longer series are downsampled to this many steps.
MAX_PROFILE_STEPS = 1024
# A series' feature norm grows with its distance from the mean, and saturates at about the square
# root of this many typical distances.
TIMING_NORM_SATURATION = 10.0


@dataclass(frozen=True)
class TimingEncoder:
    preprocessor: Preprocessor
    n_steps: int
    max_z_score: float  # Series are z-normalised and clipped to this. 0 disables both.
    components: StepComponents
    channels: Int64Array | None = None  # The subset that is compared, if not all.

    @property
    def by_shape(self) -> BoolArray:
        return self.preprocessor.scaling.by_series | (self.max_z_score > 0)

    @property
    def matching(self) -> Matching:
        return self.preprocessor.matching

    def transform(self, values: NDArray[Any], axis: TimeAxis) -> EncodedSeries:
        series, _, usable = self.preprocessor.transform(values)
        profiles = _compute_profiles(series, self.channels, self.n_steps, self.max_z_score)
        return EncodedSeries(self.components.transform(profiles), usable)


def fit_timing(
    preprocessor: Preprocessor,
    series: Float32Array,
    is_normalised: bool,
    rng: np.random.Generator,
    channels: Int64Array | None = None,
    n_steps: int = MAX_PROFILE_STEPS,
) -> FittedEncoder:
    """Fit principal components on the downsampled series.

    Parameters
    ----------
    preprocessor : Preprocessor
    series : array of shape (n_landmarks, n_channels, n_steps)
        The landmarks, transformed by ``preprocessor``.
    is_normalised : bool
        Whether to z-normalise and clip each series after downsampling.
    rng : numpy.random.Generator
    channels : array of int, optional
        The channels to compare; by default all.
    n_steps : int
        Longer series are averaged over this many windows.

    Returns
    -------
    FittedEncoder
    """
    max_z_score = MAX_Z_SCORE if is_normalised else 0.0
    profiles = _compute_profiles(series, channels, n_steps, max_z_score)
    components = fit_step_components(profiles, TIMING_NORM_SATURATION, rng)
    encoder = TimingEncoder(preprocessor, n_steps, max_z_score, components, channels)
    features = components.transform(profiles)
    return FittedEncoder(encoder, features, profiles, (features.shape[1],))


def _compute_profiles(
    series: Float32Array, channels: Int64Array | None, n_steps: int, max_z_score: float
) -> Float32Array:
    profiles = downsample_mean(series if channels is None else series[:, channels], n_steps)
    return standardise_series(profiles, max_z_score) if max_z_score else profiles
